// Merges two sorted arrays of `KEY`. Each thread finds where its part of the output begins in them, by a binary search
// along a diagonal, and then takes `items_per_thread` keys. As C++, a loop stands in for the grid.
#ifdef __CUDACC__
#define DEVICE __device__
#else
#define DEVICE
#endif

DEVICE void merge_part(KEY* out, const KEY* a, const KEY* b, int size, int first) {
  int low = first > size ? first - size : 0;
  for (int high = first < size ? first : size; low < high;) {
    const int middle = (low + high) / 2;
    if (a[middle] <= b[first - 1 - middle]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  for (int i = low, j = first - low; i + j < first + items_per_thread && i + j < 2 * size;) {
    const int at = i + j;
    out[at] = j == size || (i < size && a[i] <= b[j]) ? a[i++] : b[j++];
  }
}

#ifdef __CUDACC__
__global__ void merge(KEY* out, const KEY* a, const KEY* b, int size) {
  const int first = (blockIdx.x * block_size_x + threadIdx.x) * items_per_thread;
  if (first < 2 * size) merge_part(out, a, b, size, first);
}
#else
void merge(KEY* out, const KEY* a, const KEY* b, int size) {
  for (int first = 0; first < 2 * size; first += items_per_thread) merge_part(out, a, b, size, first);
}
#endif
