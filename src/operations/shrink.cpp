#include "operations/shrink.hpp"

#include <set>

#include "operations/list.hpp"

namespace strop::detail {
namespace {

constexpr double few_flops = 0x1p24;
constexpr double few_bytes = 0x1p20;

/// A large size keeps its remainder, and with it the vectors that divide it and the tile that it leaves ragged.
std::int64_t smaller_size(std::int64_t size) { return size >= 128 ? size / 128 * 64 + size % 64 : size - size / 2; }

/// The dimensions outside it close up.
void shorten(Tensor& tensor, std::size_t dim, std::int64_t size) {
  const std::int64_t before = std::exchange(tensor.shape[dim], size);
  const std::int64_t span = std::abs(tensor.strides[dim]) * before;
  for (std::int64_t& stride : tensor.strides) {
    if (before > 1 && span != 0 && std::abs(stride) >= span && stride % before == 0) stride = stride / before * size;
  }
}

/// Shortens every dimension of this size in the inputs. The outputs do the same, or else take the shapes that follow.
std::optional<Problem> with_less_of(const Problem& problem, std::int64_t size, bool infers) try {
  Description less = Description::of(problem);
  for (auto& [name, tensor, output] : less.operands) {
    for (std::size_t dim = 0; dim < tensor.shape.size() && !(output && infers); ++dim) {
      if (tensor.shape[dim] == size) shorten(tensor, dim, smaller_size(size));
    }
  }
  if (!infers) return make_problem(less);

  Description inputs = less;
  std::erase_if(inputs.operands, [](const Operand& operand) { return operand.output; });
  const Problem inferred = make_problem(inputs);
  for (auto& [name, tensor, output] : less.operands) {
    const Operand* known = output ? inferred.find(name) : nullptr;
    for (std::size_t dim = 0; known != nullptr && dim < std::min(tensor.shape.size(), known->tensor.shape.size());
         ++dim)
      shorten(tensor, dim, known->tensor.shape[dim]);
  }
  return make_problem(less);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Problem shrunk(Problem problem, const std::function<bool(const Problem&)>& allows) {
  std::set<std::int64_t> fixed;
  while (problem.flops() > few_flops || problem.least_bytes() > few_bytes) {
    std::int64_t largest = 2;
    for (const Operand& operand : problem.operands()) {
      for (const std::int64_t size : operand.tensor.shape)
        largest = operand.output || fixed.contains(size) ? largest : std::max(largest, size);
    }
    if (largest == 2) break;
    std::optional<Problem> less = with_less_of(problem, largest, false);
    if (!less) less = with_less_of(problem, largest, true);
    if (less && allows(*less)) {
      problem = *std::move(less);
    } else {
      fixed.insert(largest);
    }
  }
  return problem;
}

}  // namespace strop::detail
