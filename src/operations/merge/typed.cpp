#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/merge.hpp"
#include "strop/plan.hpp"

namespace strop {

void Merge::describe(detail::Parts& parts) const {
  parts.operation("merge");
  parts.tensor("keys1", keys1);
  parts.tensor("keys2", keys2);
  parts.optional("values1", values1);
  parts.optional("values2", values2);
  parts.optional("keys", keys);
  parts.optional("values", values);
  parts.flag("descending", descending);
}

Merge::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const MergeArguments& arguments, void* workspace, Stream stream) const {
  const auto& [keys1, keys2, values1, values2, keys, values] = arguments;
  const auto operands = std::to_array<Binding>({{"keys1", keys1},
                                                {"keys2", keys2},
                                                {"values1", values1},
                                                {"values2", values2},
                                                {"keys", keys},
                                                {"values", values}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
