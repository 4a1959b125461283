// The operand that strop/plugin/statistics.hpp describes.
#pragma once

#include <numeric>

#include "problem/builder.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/statistics.hpp"

namespace strop::detail {

/// With the widest cells that divide a group. Nothing if the image is not made of whole runs.
inline std::optional<Tensor> statistics_of(const Tensor& image, std::int64_t group_channels) {
  if (element_count(image) == 0) return std::nullopt;
  const std::int64_t pixels = element_count(image) / image.shape[0] / image.shape[1];
  if (pixels % plugin::pixels_in_run != 0) return std::nullopt;
  const std::int64_t cell = std::gcd(group_channels, plugin::widest_cell);
  return row_major(f32, {image.shape[0], pixels / plugin::pixels_in_run, image.shape[1] / cell, 2});
}

/// Adds the operand, if it is given.
inline void add_statistics(ProblemBuilder& problem, const Tensor& image, std::int64_t group_channels) {
  if (!problem.given().has("statistics")) return;
  const Tensor given = problem.given().tensor("statistics");
  for (std::int64_t cell = 1; cell <= plugin::widest_cell && group_channels % cell == 0; cell *= 2) {
    std::array forms{statistics_of(image, cell).value_or(Tensor{DType::u8}), given};
    std::ranges::for_each(forms, canonicalize);
    if (forms[0] == forms[1]) return problem.add("statistics", given);
  }
  reject(
      "{}: statistics has shape {}, but for an image of {} must be f32, packed and aligned, with a pair for every {} "
      "pixels and every 1, 2, 4 or 8 channels of a group",
      problem.given().operation, given.shape, image.shape, plugin::pixels_in_run);
}

}  // namespace strop::detail
