// What the norms' families share.
#pragma once

#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"
#include "cpu/lines.hpp"
#include "cpu/strips.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {

/// A weight or a bias along a strip within one row.
inline Line line_of(const std::optional<plugin::Operand>& vector, const Strip& strip, Scratch use, float absent) {
  if (!vector) return {.value = absent};
  if (vector->strides.back() != 0) return {strip.line_of(*vector, scratch(use, strip.count))};
  return {.value =
              plugin::load_element(vector->dtype, vector->address(strip.arguments), offset_at(*vector, strip.first))};
}

/// A norm's way in and out, a strip at a time.
class NormEnds {
 public:
  NormEnds(plugin::Norm given, const Lines& lines) : norm(std::move(given)), lines_(lines) {}

  /// `x + residual`, in `buffer` unless it is a plain x, which only a strip within a row may be.
  const float* input(const Strip& strip, float* buffer, bool within_row) const {
    const float* x = buffer;
    within_row ? void(x = strip.line_of(norm.x, buffer)) : strip.gather(norm.x, buffer);
    if (!norm.residual) return x;
    float* const residual = scratch(Scratch::addend, strip.count);
    strip.gather(*norm.residual, residual);
    lines_.affine(x, buffer, strip.count, {}, {.value = 1}, {.value = 1}, {residual});
    return buffer;
  }

  /// Where the values after the bias should go: into y, if nothing follows.
  float* destination(const Strip& strip, float* buffer, bool within_row) const {
    const bool direct = within_row && tail_.empty() && is_plain(norm.y);
    return direct ? static_cast<float*>(norm.y.address(strip.arguments)) + offset_at(norm.y, strip.first) : buffer;
  }

  /// For values that are not in y yet.
  void finish(const Strip& strip, float* values) const {
    if (tail_.empty()) return strip.scatter(values, norm.y);
    strip.run(tail_, operands_of(norm), scalars_of(norm, strip.arguments), values, norm.y);
  }

  /// In cycles, for each element, and each reading.
  double cost(const Simd& simd, int readings) const {
    const double staging = is_plain(norm.x) ? 0 : cost::copying(simd, 1, norm.x.strides.back() == 1);
    const double gathering = std::abs(norm.x.strides.back()) > 1
                                 ? 2 + std::min<double>(cost::real(std::abs(norm.x.strides.back())) / 4, 8)
                                 : 0;
    return (readings + 1) * (staging + gathering) + (5.0 + 4 * tail_.size) / simd.lanes;
  }

  const plugin::Norm norm;

 private:
  const Lines& lines_;
  plugin::Program tail_ = program_of(norm, From::activation);
};

}  // namespace strop::cpu
