// Transposes a matrix through shared memory, so that reads and writes both run along rows. A block moves one square
// tile, and each of its threads moves block_size_x / block_size_y elements.
//
// The tuner defines block_size_x, block_size_y and padding, and the type T.

template <class Element>
__global__ void transpose(Element* __restrict__ out, const Element* __restrict__ in, int rows, int columns) {
  constexpr int side = block_size_x;
  __shared__ Element tile[side][side + padding];  // Padding moves a column's elements to different banks.
  const int top = blockIdx.y * side;
  const int left = blockIdx.x * side;
  const int x = threadIdx.x;

#pragma unroll
  for (int y = threadIdx.y; y < side; y += block_size_y) {
    if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  }
  __syncthreads();
#pragma unroll
  for (int y = threadIdx.y; y < side; y += block_size_y) {
    if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
  }
}
