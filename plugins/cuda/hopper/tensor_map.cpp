#include "cuda/hopper/tensor_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "cuda/driver.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cuda {
namespace {

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

/// Coordinates are signed 32-bit numbers, and tiles overhang.
constexpr std::int64_t largest_size = (std::int64_t{1} << 31U) - 1024;

bool is_stride(std::int64_t elements, DType dtype) {
  const std::int64_t bytes = elements * size_of(dtype);
  return bytes >= 0 && bytes % 16 == 0 && bytes < std::int64_t{1} << 40U;
}

CUtensorMapDataType type_of(DType dtype, MapUse use) {
  if (is_byte_type(dtype)) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  const auto wide = use == MapUse::factor ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  return plugin::for_type(dtype, wide, CU_TENSOR_MAP_DATA_TYPE_UINT16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
}

CUtensorMapSwizzle swizzle_for(int row_bytes) {
  return row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                           : CU_TENSOR_MAP_SWIZZLE_32B;
}

/// Memory gives more in longer bursts, as long as the rest of the burst is wanted too.
CUtensorMapL2promotion promotion_for(std::int64_t contiguous_bytes) {
  return contiguous_bytes >= 256 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
}

void* placeholder_address() { return std::bit_cast<void*>(std::uintptr_t{1024}); }

}  // namespace

bool Boxed::reachable(int alignment) const {
  return alignment >= 16 && (strides[0] == 1 || sizes[0] == 1) && std::ranges::max(sizes) <= largest_size &&
         std::all_of(strides.begin() + 1, strides.end(),
                     [this](std::int64_t stride) { return is_stride(stride, dtype); });
}

TensorMap box_map(DType dtype, MapUse use, const std::vector<BoxAxis>& axes, bool swizzled) {
  const int element = size_of(dtype);
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> box;
  std::vector<cuuint32_t> steps;
  for (const BoxAxis& axis : axes) {
    sizes.push_back(axis.size);
    strides.push_back(axis.stride * element);
    box.push_back(axis.box);
    steps.push_back(axis.step);
  }
  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(&map, type_of(dtype, use), axes.size(), placeholder_address(), sizes.data(),
                                        &strides[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        swizzled ? swizzle_for(axes[0].box * element) : CU_TENSOR_MAP_SWIZZLE_NONE,
                                        promotion_for(axes[0].size * element), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor to the copy engine");
  return std::bit_cast<TensorMap>(map);
}

TensorMap tiled_map(const Boxed& tensor, MapUse use, int inner, int outer, bool swizzled) {
  const auto& [dtype, sizes, strides] = tensor;
  return box_map(dtype, use,
                 {{sizes[0], 1, inner}, {sizes[1], strides[1], outer}, {sizes[2], strides[2]}, {sizes[3], strides[3]}},
                 swizzled);
}

std::string Windowed::refusal() const {
  const auto& [dtype, shape, strides] = std::tie(image.dtype, image.shape, image.strides);
  const int vector = 16 / size_of(dtype);
  if (shape[1] % vector != 0) return fmt::format("needs channels in multiples of {}, got {}", vector, shape[1]);
  if (strides[1] != 1) return "needs the input with its channels last";
  if (image.alignment < 16) return fmt::format("needs the input aligned to 16 bytes, got {}", image.alignment);
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if ((dim != 1 && !is_stride(strides[dim], dtype)) || shape[dim] > largest_size) {
      return fmt::format(
          "needs the input's strides in positive multiples of 16 bytes and its sizes below 2^31, got {} and {}",
          strides[dim] * size_of(dtype), shape[dim]);
    }
  }
  // The corners and the taps' offsets share 16 bits among the dimensions.
  const std::int64_t limit = std::int64_t{1} << (16 / slides.size() - 1);
  for (const Slide& slide : slides) {
    if (slide.stride > 8) return fmt::format("needs strides of at most 8, got {}", slide.stride);
    const auto [lowest, highest] = std::minmax({-slide.padding, slide.beyond});
    if (lowest < -limit || highest >= limit || slide.reach >= 2 * limit) {
      return fmt::format("needs the padding and the filter's reach within {} pixels, got {} and {}", limit,
                         std::max(slide.padding, slide.beyond + slide.reach), slide.reach);
    }
  }
  return {};
}

TensorMap im2col_map(const Windowed& input, MapUse use, int channels, int pixels) {
  const Tensor& x = input.image;
  const int element = size_of(x.dtype);
  std::vector<cuuint64_t> sizes{static_cast<cuuint64_t>(x.shape[1])};
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> steps{1};
  std::vector<int> lower;
  std::vector<int> upper;
  // Every list runs from the innermost dimension outwards, the corners too, although cuda.h says otherwise.
  for (std::size_t dim = x.shape.size(); const Slide& slide : input.slides) {
    sizes.push_back(x.shape[--dim]);
    strides.push_back(x.strides[dim] * element);
    steps.push_back(slide.stride);
    lower.push_back(static_cast<int>(-slide.padding));
    upper.push_back(static_cast<int>(slide.beyond));
  }
  sizes.push_back(x.shape[0]);
  strides.push_back(x.strides[0] * element);
  steps.push_back(1);
  CUtensorMap map;
  check(driver().cuTensorMapEncodeIm2col(&map, type_of(x.dtype, use), sizes.size(), placeholder_address(), sizes.data(),
                                         strides.data(), lower.data(), upper.data(), channels, pixels, steps.data(),
                                         CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_for(channels * element),
                                         promotion_for(x.shape[1] * element), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a convolution's input to the copy engine");
  return std::bit_cast<TensorMap>(map);
}

void set_address(TensorMap& map, const void* address) {
  auto raw = std::bit_cast<CUtensorMap>(map);
  check(driver().cuTensorMapReplaceAddress(&raw, const_cast<void*>(address)),
        "give a tensor's address to the copy engine");
  map = std::bit_cast<TensorMap>(raw);
}

}  // namespace strop::cuda
