// mma.sync. It touches only registers, so it is built without the sanitizers, under which it would be most of a test.
#include <array>
#include <bit>
#include <cstring>

#include "cuda/emulator/block.hpp"

namespace strop::emulator {
namespace {

float from_f16(unsigned bits) {
  const unsigned sign = (bits & 0x8000U) << 16U;
  const unsigned rest = (bits & 0x7fffU) << 13U;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | rest);
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

/// A word's two values along the depth. A TF32 value stands for the second, and zero for the first.
std::array<float, 2> values_of(Format format, unsigned word) {
  if (format == Format::f16) return {from_f16(word & 0xffffU), from_f16(word >> 16U)};
  if (format == Format::bf16) return {std::bit_cast<float>(word << 16U), std::bit_cast<float>(word & 0xffff0000U)};
  return {0, std::bit_cast<float>(word & 0xffffe000U)};
}

}  // namespace

void multiply(Format format, float* sums, const unsigned* operands, unsigned depth) {
  using Held = std::array<std::array<float, 2>, 6>;
  static_assert(sizeof(Held) == sizeof(Message));
  Held own{};
  for (std::size_t word = 0; word < own.size(); ++word) own[word] = values_of(format, operands[word]);
  const Message* lanes = exchange(&own, sizeof own);
  const auto value = [lanes](unsigned line, unsigned word, unsigned k) {
    float held = 0;
    std::memcpy(&held, lanes[line * 4 + k % 8 / 2].bytes + (2 * word + k % 2) * sizeof held, sizeof held);
    return held;
  };
  const unsigned lane = position.thread.x % 32;
  for (unsigned k = 0; k < depth; ++k) {
    for (unsigned i = 0; i < 4; ++i)
      sums[i] += value(lane / 4, k / 8 * 2 + i / 2, k) * value(lane % 4 * 2 + i % 2, 4 + k / 8, k);
  }
}

}  // namespace strop::emulator
