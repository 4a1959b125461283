// A runtime describes the same layers again and again, and recognising one costs a tenth of validating it.
#pragma once

#include <unordered_map>

#include "problem/hash.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// The problem of `given`, validated now or, for an equal description, on this thread a short while ago.
/// The shapes of `first` and `second`, two of its tensors, narrow the search.
template <class Description>
Problem recent_problem(const Description& given, const Tensor& first, const Tensor& second) {
  constexpr std::size_t most_kept = 256;
  thread_local std::unordered_multimap<std::size_t, std::pair<Description, Problem>> recent;

  Hash hash;
  hash.mix_all(first.shape);
  hash.mix_all(second.shape);
  for (auto [at, end] = recent.equal_range(hash.value); at != end; ++at) {
    if (at->second.first == given) return at->second.second;
  }
  Problem problem = given;
  if (recent.size() == most_kept) recent.clear();
  recent.emplace(hash.value, std::pair(given, problem));
  return problem;
}

}  // namespace strop::detail
