// Attention, read from its tensors and attributes into one plain struct.
#pragma once

#include <algorithm>

#include "strop/plugin/band.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::plugin {

/// `q`, `k`, `v` and `y` are batch, heads, length, depth, and the mask is batch, heads, queries, keys. With `pages`,
/// the first dimension of `k` and `v` is the page. Every size, and the queries of all heads together, are below 2^30.
///
/// A key whose score is minus infinity is not seen: its values have no effect, even if they are not finite.
struct Attention {
  Operand q, k, v;
  std::optional<Operand> mask, lengths, pages;
  Operand y;
  std::optional<Operand> log_sum_exp;
  Scalar scale;
  bool banded;  ///< It is causal or has a window.
  Band band{};

  explicit Attention(const Problem& problem)
      : q(problem.operand("q")),
        k(problem.operand("k")),
        v(problem.operand("v")),
        mask(problem.find("mask")),
        lengths(problem.find("lengths")),
        pages(problem.find("pages")),
        y(problem.operand("y")),
        log_sum_exp(problem.find("log_sum_exp")),
        scale(problem.scalar("scale", 1)),
        banded(problem.flag("causal") || problem.flag("window")) {
    const auto reach = static_cast<int>(problem.integer("window", std::max(queries(), keys()) + 1) - 1);
    band = {queries(), reach, problem.flag("causal") ? 0 : reach, problem.text("causal") == "bottom_right" ? 1 : 0};
  }

  int batch() const { return static_cast<int>(q.shape[0]); }
  /// Sequence `i` has the mask `i % mask_period()`.
  int mask_period() const { return std::max(mask ? static_cast<int>(mask->shape[0]) : batch(), 1); }
  int heads() const { return static_cast<int>(q.shape[1]); }
  /// The heads of `q` that share one of `k` and `v`.
  int group() const { return k.shape[1] != 0 ? static_cast<int>(q.shape[1] / k.shape[1]) : 1; }
  int queries() const { return static_cast<int>(q.shape[2]); }
  /// The most that a sequence can have.
  int keys() const { return static_cast<int>(k.shape[2] * (pages ? pages->shape[1] : 1)); }
  int depth() const { return static_cast<int>(q.shape[3]); }
  int value_depth() const { return static_cast<int>(v.shape[3]); }
};

}  // namespace strop::plugin
