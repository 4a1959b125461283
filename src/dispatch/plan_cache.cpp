#include "dispatch/plan_cache.hpp"

#include <algorithm>
#include <bit>

#include "problem/hash.hpp"
#include "problem/parts.hpp"
#include "problem/problem_data.hpp"

namespace strop::detail {
namespace {

/// The options that can change a choice.
auto request(const PlanOptions& options) {
  return std::tie(options.select, options.kernel, options.engines, options.kernel_set, options.workspace_limit,
                  options.allow_nondeterministic, options.allow_narrow_accumulator, options.allow_unstable,
                  options.allow_dropped_nan, options.strict_nonfinite, options.budget.evaluations, options.strategy,
                  options.seed);
}

/// Spells a typed struct's fields in integers. Names are literals, so their addresses stand for them.
struct Signer final : Parts {
  explicit Signer(Dims& words) : words(words) { words.clear(); }

  void operation(std::string_view name) override { put(name); }
  void usual(std::string_view name) override { put(name), words.push_back(-1); }
  void scalar(std::string_view name, float value) override { put(name), words.push_back(std::bit_cast<int>(value)); }

  void tensor(std::string_view name, const Tensor& given) override {
    put(name), put_all(given.shape), put_all(given.strides);
    words.insert(words.end(), {static_cast<int>(given.dtype), 2L * given.alignment + (given.constant ? 1 : 0)});
  }

  void attribute(std::string_view name, std::span<const std::int64_t> values, std::string_view text) override {
    put(name), put_all(values), put_all(text);
  }

  void put(std::string_view name) { words.push_back(reinterpret_cast<std::intptr_t>(name.data())); }
  void put_all(const auto& values) {
    words.push_back(std::ssize(values));
    std::ranges::copy(values, std::back_inserter(words));
  }

  Dims& words;
};

/// Valid until this thread's next call.
const Dims& signature_of(const Front& front) {
  thread_local Dims words;
  Signer signer(words);
  front.describe(signer);
  return words;
}

std::size_t hash_of(const Dims& signature) {
  Hash hash;
  hash.mix_all(signature);
  return hash.value;
}

}  // namespace

template <class Matches>
PlanCache::Entry* PlanCache::look_up(const Index& index, std::size_t hash, const PlanOptions& options,
                                     Matches matches) {
  for (auto [at, end] = index.equal_range(hash); at != end; ++at) {
    const auto entry = at->second;
    if (!matches(*entry) || request(entry->options) != request(options)) continue;
    entries_.splice(entries_.begin(), entries_, entry);
    return &*entry;
  }
  return nullptr;
}

std::shared_ptr<const Choice> PlanCache::find(const Problem& problem, const PlanOptions& options) {
  const std::scoped_lock lock(mutex_);
  const Entry* entry =
      look_up(by_problem_, problem.data().hash, options, [&](Entry& each) { return each.problem == problem; });
  return entry != nullptr ? entry->choice : nullptr;
}

std::optional<Plan> PlanCache::find(const Front& front, const PlanOptions& options) {
  const Dims& signature = signature_of(front);
  const std::size_t hash = hash_of(signature);
  const std::scoped_lock lock(mutex_);
  const Entry* entry = look_up(by_signature_, hash, options, [&](Entry& each) { return each.signature == signature; });
  return entry != nullptr ? std::optional<Plan>({entry->problem, entry->choice}) : std::nullopt;
}

void PlanCache::label(const Front& front, const Problem& problem, const PlanOptions& options) {
  const Dims& signature = signature_of(front);
  const std::scoped_lock lock(mutex_);
  Entry* entry =
      look_up(by_problem_, problem.data().hash, options, [&](Entry& each) { return each.problem == problem; });
  if (entry == nullptr) return;
  unlist(by_signature_, hash_of(entry->signature), entries_.begin());
  entry->problem = problem;
  entry->signature = signature;
  by_signature_.emplace(hash_of(signature), entries_.begin());
}

void PlanCache::insert(const Problem& problem, const PlanOptions& options, std::shared_ptr<const Choice> choice) {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  entries_.push_front({problem, options, std::move(choice)});
  entries_.front().options.progress = nullptr;
  by_problem_.emplace(problem.data().hash, entries_.begin());
  if (entries_.size() > capacity_) remove(std::prev(entries_.end()), removed);
}

void PlanCache::erase(const Problem& problem) {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (const auto current = entry++; current->problem == problem) remove(current, removed);
  }
}

void PlanCache::unlist(Index& index, std::size_t hash, Entries::iterator entry) {
  const auto [first, end] = index.equal_range(hash);
  const auto found = std::ranges::find(first, end, entry, &Index::value_type::second);
  if (found != end) index.erase(found);
}

void PlanCache::remove(Entries::iterator entry, Entries& removed) {
  unlist(by_problem_, entry->problem.data().hash, entry);
  unlist(by_signature_, hash_of(entry->signature), entry);
  removed.splice(removed.end(), entries_, entry);
}

}  // namespace strop::detail
