// Highway includes this file again for each instruction set. The plain loops are left to the compiler's vectoriser.
#include "cpu/scaled/codes.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "cpu/simd/targets.hpp"
#include "strop/plugin/element.hpp"
#include "strop/plugin/integers.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scaled/codes.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {

// clang-format off
#include "cpu/simd/vector-inl.hpp"
// clang-format on

namespace of_codes {

// clang-format off
#include "cpu/scaled/words-inl.hpp"
// clang-format on

void decode_nibbles(const std::uint8_t* bytes, std::int64_t count, float zero, float scale, float* to) {
  std::int64_t at = 0;
  if constexpr (lanes >= 4) {
    const auto places = hn::Iota(ints, 0);
    const auto shifts = hn::ShiftLeft<2>(hn::And(places, hn::Set(ints, 7)));
    for (; at + lanes <= count; at += lanes) {
      std::array<std::int32_t, 2> words{};
      std::memcpy(words.data(), bytes + at / 2, lanes / 2);
      auto spread = hn::Set(ints, words[0]);
      if constexpr (lanes > 8) spread = hn::IfThenElse(hn::FirstN(ints, 8), spread, hn::Set(ints, words[1]));
      const auto codes = hn::And(hn::Shr(spread, shifts), hn::Set(ints, 15));
      store(hn::Mul(hn::Sub(hn::ConvertTo(floats, codes), splat(zero)), splat(scale)), to + at);
    }
  }
  for (; at < count; ++at) to[at] = (static_cast<float>(bytes[at / 2] >> (at % 2 * 4) & 15U) - zero) * scale;
}

/// What each byte of an fp8 type stands for.
const std::array<float, 256>& values_of(DType type) {
  static constexpr auto tables = [] {
    std::array<std::array<float, 256>, 2> both{};
    for (int code = 0; code < 512; ++code)
      both[code / 256][code % 256] = plugin::from_fp8(code < 256 ? DType::e4m3 : DType::e5m2, code % 256);
    return both;
  }();
  return tables[type == DType::e4m3 ? 0 : 1];
}

void decode_block(const CodedLine& line, Range depth, float zero, float scale, float* to) {
  const auto* const bytes = static_cast<const std::uint8_t*>(line.values.address());
  const auto fill = [&, step = line.step](auto value_at) HWY_ATTR {
    if (step == 1) {
      for (std::int64_t at = 0; at < depth.size; ++at) to[at] = (value_at(depth.begin + at) - zero) * scale;
    } else {
      for (std::int64_t at = 0; at < depth.size; ++at) to[at] = (value_at((depth.begin + at) * step) - zero) * scale;
    }
  };
  const DType type = line.values.type;
  if (line.packed && line.step == 1 && depth.begin % 2 == 0) {
    decode_nibbles(bytes + depth.begin / 2, depth.size, zero, scale, to);
  } else if (line.packed) {
    for (std::int64_t k = depth.begin; k < depth.end(); ++k)
      *to++ = (static_cast<float>(bytes[k / 2 * line.step] >> (k % 2 * 4) & 15U) - zero) * scale;
  } else if (type == DType::u8) {
    fill([bytes](std::int64_t at) { return static_cast<float>(bytes[at]); });
  } else if (type == DType::i8) {
    fill([bytes](std::int64_t at) { return static_cast<float>(static_cast<std::int8_t>(bytes[at])); });
  } else if (is_fp8(type)) {
    fill([bytes, &values = values_of(type)](std::int64_t at) { return values[bytes[at]]; });
  } else {
    fill([bytes, type](std::int64_t at) { return plugin::load_element(type, bytes, at); });
  }
}

void decode(const CodedLine& line, Range depth, float* to) {
  for (std::int64_t block = depth.begin / line.block, k = depth.begin; k < depth.end(); ++block) {
    const std::int64_t count = std::min(depth.end(), (block + 1) * line.block) - k;
    const Source& scales = line.scales;
    const Source& zeros = line.zeros;
    const float scale = scales.data == nullptr
                            ? 1
                            : plugin::load_element(scales.type, scales.data, scales.offset + block * line.scale_step);
    const auto zero = zeros.data != nullptr
                          ? plugin::load_integer(zeros.type, zeros.data, zeros.offset + block * line.zero_step)
                      : line.packed ? 8
                                    : 0;
    decode_block(line, {k, count}, static_cast<float>(zero), scale, to + k - depth.begin);
    k += count;
  }
}

void correct(const Correction& by, std::int32_t* row, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    Words sums = hn::LoadU(ints, row + at);
    if (by.a_zero != 0) sums = hn::Sub(sums, hn::Mul(hn::Set(ints, by.a_zero), hn::LoadU(ints, by.b_totals + at)));
    if (by.b_zeros != nullptr)
      sums = hn::Sub(sums, hn::Mul(hn::Set(ints, by.a_total), hn::LoadU(ints, by.b_zeros + at)));
    if (by.b_scales != nullptr)
      sums =
          hn::BitCast(ints, hn::Mul(hn::Mul(hn::ConvertTo(floats, sums), splat(by.a_scale)), load(by.b_scales + at)));
    hn::StoreU(sums, ints, row + at);
  }
}

// Magnitudes are in the order of their bits, in which NaN comes last.
float largest_magnitude(const float* values, std::int64_t count) {
  std::uint32_t largest = 0;
  for (std::int64_t at = 0; at < count; ++at)
    largest = std::max(largest, std::bit_cast<std::uint32_t>(values[at]) & 0x7fffffffU);
  return std::bit_cast<float>(largest);
}

template <DType type>
void quantise_to(const float* values, std::int64_t count, float scale, std::uint8_t* to) {
  for (std::int64_t at = 0; at < count; ++at) to[at] = plugin::to_byte(type, values[at] / scale);
}

void quantise(const float* values, std::int64_t count, float scale, DType type, std::uint8_t* to) {
  (type == DType::i8     ? quantise_to<DType::i8>
   : type == DType::e4m3 ? quantise_to<DType::e4m3>
                         : quantise_to<DType::e5m2>)(values, count, scale, to);
}

}  // namespace of_codes

const Codes& own_codes() {
  using namespace of_codes;
  static const Codes codes{word_kernels(), decode, correct, largest_magnitude, quantise};
  return codes;
}

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const strop::cpu::Codes& strop::cpu::codes_for(std::string_view instruction_set) {
  return STROP_FOR_SET(instruction_set, own_codes)();
}
#endif
