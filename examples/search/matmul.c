// c = a * b for square matrices, a register tile at a time. The tuner defines tile_rows, tile_columns and depth.

void matmul(float* restrict c, const float* restrict a, const float* restrict b, int n) {
  for (int first = 0; first < n; first += depth) {
    for (int left = 0; left < n; left += tile_columns) {
      for (int top = 0; top < n; top += tile_rows) {
        float sums[tile_rows][tile_columns] = {0};
        for (int k = first; k < first + depth; ++k) {
          for (int i = 0; i < tile_rows; ++i) {
            for (int j = 0; j < tile_columns; ++j) sums[i][j] += a[(top + i) * n + k] * b[k * n + left + j];
          }
        }
        for (int i = 0; i < tile_rows; ++i) {
          float* row = c + (top + i) * n + left;
          for (int j = 0; j < tile_columns; ++j) row[j] = sums[i][j] + (first == 0 ? 0 : row[j]);
        }
      }
    }
  }
}
