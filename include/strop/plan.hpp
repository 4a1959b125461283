#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "strop/candidate.hpp"
#include "strop/problem.hpp"
#include "strop/stream.hpp"

namespace strop {

struct AttentionArguments;
struct ConvArguments;
struct ConvBackwardDataArguments;
struct ConvBackwardWeightArguments;
struct GemmArguments;
struct IndexArguments;
struct MergeArguments;
struct NormArguments;
struct PointwiseArguments;
struct QuantiseArguments;

/// For an operation with one input and one output, such as a reduction or a pooling.
struct UnaryArguments {
  const void* x = nullptr;
  void* y = nullptr;
};

/// How a candidate came to be chosen.
enum class Source { database, heuristic, priority, named };

STROP_API std::string_view name_of(Source source);

/// The address of an operand's element 0.
struct Binding {
  std::string_view name{};
  const void* data = nullptr;
};

/// Arguments for any operation, by name. Scalars that are left out keep the problem's values.
struct Arguments {
  std::span<const Binding> operands{};
  std::span<const Scalar> scalars{};
  const void* prepared = nullptr;
};

namespace detail {
struct Choice;
}

/// A built candidate. Immutable, cheap to copy and safe to share between threads; it may outlive its context.
class STROP_API Plan {
 public:
  Plan(Problem problem, std::shared_ptr<const detail::Choice> choice);

  const Problem& problem() const { return problem_; }
  const Candidate& candidate() const;
  Source source() const;

  /// Scratch memory that `run` needs, aligned to 16 bytes. It may hold anything on entry.
  std::size_t workspace_bytes() const;

  /// The size of this kernel's own form of the constant operand, or 0 if it reads the operand as it is.
  std::size_t prepared_bytes() const;
  /// Fills `buffer`, aligned to 16 bytes, from the constant weights. Does nothing if `prepared_bytes()` is 0;
  /// otherwise `run` no longer needs the weights themselves, whose address may then be null.
  void prepare(const void* weights, void* buffer, Stream stream = nullptr) const;

  /// Checks the pointers and enqueues the work. It never compiles; on a GPU a native kernel neither allocates, locks
  /// nor synchronises.
  void run(const Arguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const ConvArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const ConvBackwardDataArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const ConvBackwardWeightArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const GemmArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const QuantiseArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const MergeArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const PointwiseArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const NormArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const AttentionArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const IndexArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;
  void run(const UnaryArguments& arguments, void* workspace = nullptr, Stream stream = nullptr) const;

  const detail::Choice& choice() const { return *choice_; }
  const std::shared_ptr<const detail::Choice>& shared_choice() const { return choice_; }

 private:
  Problem problem_;
  std::shared_ptr<const detail::Choice> choice_;
};

}  // namespace strop
