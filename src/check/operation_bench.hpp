#pragma once

#include "check/rule.hpp"
#include "check/workbench.hpp"
#include "problem/problem_data.hpp"

namespace strop::detail {

/// Holds an operation's kernels against the device's reference: each output bit for bit if it is exact, else by the
/// rule of rule.hpp.
class OperationBench final : public Workbench {
 public:
  using Proceed = std::function<bool()>;
  /// What random data may give. A reference that is NaN would agree with any kernel, so a search needs `finite`.
  enum class Results : char { finite, any };

  /// Inputs that `given` names are taken from it; the others are random. `proceed` is asked between the slices of a
  /// reference that has them. Once it says no, the outputs that are left need only be written, and be numbers.
  OperationBench(std::shared_ptr<const Processor> device, const Problem& solved, const Family& reference,
                 const HostData* given = nullptr, const Proceed& proceed = {}, Results results = Results::finite);

 private:
  /// One f32 for each element of a rounded output's slot, guards and gaps included.
  struct Expected {
    Buffer values;
    Buffer magnitudes;
  };

  bool descending() const { return problem().data().attribute("descending") != nullptr; }

  void take_input(std::size_t index, std::span<const std::byte> bytes) const;
  void make_input(std::size_t index) const;
  void compute_reference(const Family& reference, const Proceed& proceed);
  void require_finite(std::size_t index) const;
  void reset_outputs() const override;
  Measurement judge_outputs() const override;
  Measurement judge_exact(std::size_t index, const GuardedArray& expected) const;
  /// An integer that is cut from a float, or compares two, may be off by as much as the reference allows for it.
  bool is_within_doubt(std::size_t index, const GuardedArray& expected) const;
  Measurement judge_rounded(std::size_t index) const;
  Measurement judge_bias(std::size_t index) const;

  bool callers_data_ = false;
  std::vector<std::size_t> outputs_;
  plugin::Tolerance tolerance_ = tolerance_of(problem());
  std::map<std::size_t, GuardedArray> exact_;  ///< The reference's outputs, by their places.
  std::map<std::size_t, Expected> rounded_;
};

}  // namespace strop::detail
