// Holds an output against the reference's, and reports the first element that fails.
#include "gpu/device/compare.hpp"
#include "gpu/device/element.cuh"

namespace strop::gpu {

__forceinline__ bool passes(const CompareParams& p, i64 index) {
  const int size = size_of(p.dtype);
  const auto* actual = static_cast<const unsigned char*>(p.actual) + index * size;
  const auto* expected = static_cast<const unsigned char*>(p.expected) + index * size;
  bool same = true;
  bool written = false;
  for (int byte = 0; byte < size; ++byte) {
    written = written || actual[byte] != 0xff;
    same = same && (p.magnitude != nullptr || actual[byte] == expected[byte]);
  }
  if (p.magnitude == nullptr) return same;
  if (__float_as_uint(p.magnitude[index]) == ~0U) return !written;
  return written && plugin::within_tolerance(p.dtype, load_real(p.dtype, p.actual, index), load<f32>(p.expected, index),
                                             p.magnitude[index], p.tolerance);
}

extern "C" __global__ void compare(CompareParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 index = i64{blockIdx.x} * blockDim.x + threadIdx.x; index < p.count; index += i64{gridDim.x} * blockDim.x) {
    if (passes(p, index)) continue;
    atomicMin(p.first_failure, static_cast<u64>(index));
    return;
  }
}

}  // namespace strop::gpu
