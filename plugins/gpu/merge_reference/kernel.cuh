// The GPU's merge reference: each element counts those of the other input that go before it, which gives its place.
#include "instructions.cuh"
#include "strop/plugin/order.hpp"

namespace strop::gpu {

__forceinline__ char* element_at(const MergeArray& array, i64 index, int bytes) {
  return static_cast<char*>(array.data) + index * array.stride * bytes;
}

extern "C" __global__ void __launch_bounds__(256, 1) merge_reference(MergeReferenceParams const __grid_constant__ p) {
  const MergeOperands& operands = p.operands;
  isa::await_earlier_grids();
  for (i64 position = i64{blockIdx.x} * blockDim.x + threadIdx.x; position < operands.size1 + operands.size2;
       position += i64{gridDim.x} * blockDim.x) {
    const bool second = position >= operands.size1;
    const i64 index = second ? position - operands.size1 : position;
    const i64 before = plugin::with_key_order(p.key, p.descending, [&](auto rank) {
      using Key = typename decltype(rank)::Key;
      const auto rank_at = [&](bool of_second, i64 at) {
        const MergeArray& keys = of_second ? operands.keys.second : operands.keys.first;
        return rank(*reinterpret_cast<const Key*>(element_at(keys, at, sizeof(Key))));
      };
      const Key own = rank_at(second, index);
      i64 low = 0;
      for (i64 high = second ? operands.size1 : operands.size2; low < high;) {
        const i64 middle = (low + high) / 2;
        const Key other = rank_at(!second, middle);
        if (second ? own < other : !(other < own)) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      return low;
    });
    const auto move = [&](const MergeColumn& column, int bytes) {
      const char* from = element_at(second ? column.second : column.first, index, bytes);
      char* to = element_at(column.out, index + before, bytes);
      for (int byte = 0; byte < bytes; ++byte) to[byte] = from[byte];
    };
    move(operands.keys, size_of(p.key));
    move(operands.values, p.value_bytes);
  }
}

}  // namespace strop::gpu
