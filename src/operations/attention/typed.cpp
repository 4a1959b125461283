#include <array>

#include "operations/list.hpp"
#include "problem/parts.hpp"
#include "strop/attention.hpp"
#include "strop/plan.hpp"

namespace strop {

void Attention::describe(detail::Parts& parts) const {
  constexpr auto alignments = std::to_array<std::string_view>({"none", "top_left", "bottom_right"});
  parts.operation("attention");
  parts.tensor("q", q);
  parts.tensor("k", k);
  parts.tensor("v", v);
  parts.optional("mask", mask);
  parts.optional("lengths", lengths);
  parts.optional("pages", pages);
  parts.optional("y", y);
  parts.optional("log_sum_exp", log_sum_exp);
  if (causal != Causal::none) parts.attribute("causal", {}, detail::name_in(alignments, causal));
  parts.integer("window", window, 0);
  if (scale) parts.scalar("scale", *scale);
}

Tensor Attention::output() const { return detail::output_of(detail::Front(*this)); }

Attention::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const AttentionArguments& arguments, void* workspace, Stream stream) const {
  const auto& [q, k, v, mask, lengths, pages, y, log_sum_exp] = arguments;
  const auto operands = std::to_array<Binding>({{"q", q},
                                                {"k", k},
                                                {"v", v},
                                                {"mask", mask},
                                                {"lengths", lengths},
                                                {"pages", pages},
                                                {"y", y},
                                                {"log_sum_exp", log_sum_exp}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
