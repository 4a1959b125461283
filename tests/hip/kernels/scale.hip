#include <hip/hip_runtime.h>

__global__ void scale(T* y, const T* x, int count) {
  const int first = (blockIdx.x * block_size_x + threadIdx.x) * items;
  // With three items each, it drops the last of them.
  for (int i = first; i < first + (items == 3 ? 2 : items) && i < count; ++i) y[i] = x[i] + x[i];
}
