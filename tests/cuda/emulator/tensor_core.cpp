// mma.sync. It touches only registers, so it is built without the sanitizers, under which it would be most of a test.
#include "cuda/emulator/tensor_core.hpp"

#include <array>
#include <bit>
#include <cstring>

#include "strop/plugin/element.hpp"

namespace strop::emulator {
namespace {

/// A word's two values along the depth. A TF32 value stands for the second, and zero for the first.
std::array<float, 2> values_of(DType type, unsigned word) {
  if (type == f32) return {0, std::bit_cast<float>(word & 0xffffe000U)};
  const auto halves = std::bit_cast<std::array<std::uint16_t, 2>>(word);
  return {plugin::load_element(type, halves.data(), 0), plugin::load_element(type, halves.data(), 1)};
}

}  // namespace

void multiply(DType type, float* sums, const unsigned* operands, unsigned depth) {
  using Held = std::array<std::array<float, 2>, 6>;
  static_assert(sizeof(Held) <= sizeof(Message));
  Held own{};
  for (std::size_t word = 0; word < own.size(); ++word) own[word] = values_of(type, operands[word]);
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

void multiply_integers(DType a, DType b, int* sums, const unsigned* operands) {
  const Message* lanes = exchange(operands, 6 * sizeof *operands);
  const auto value = [lanes](DType type, unsigned line, unsigned word, unsigned k) -> int {
    const auto byte = static_cast<std::uint8_t>(lanes[line * 4 + k % 16 / 4].bytes[4 * word + k % 4]);
    return type == DType::i8 && byte >= 128 ? byte - 256 : byte;
  };
  const unsigned lane = position.thread.x % 32;
  for (unsigned k = 0; k < 32; ++k) {
    for (unsigned i = 0; i < 4; ++i) {
      __builtin_add_overflow(
          sums[i], value(a, lane / 4, k / 16 * 2 + i / 2, k) * value(b, lane % 4 * 2 + i % 2, 4 + k / 16, k), &sums[i]);
    }
  }
}

}  // namespace strop::emulator
