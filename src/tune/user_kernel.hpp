#pragma once

#include "search/expression.hpp"
#include "store/tables.hpp"
#include "strop/kernel_spec.hpp"
#include "tune/candidate_set.hpp"

namespace strop::detail {

/// The length of an argument's data and of its answer, in whichever width they are given.
inline std::size_t data_size(const KernelSpec::Argument& argument) {
  return argument.data.size() + argument.wide_data.size();
}
inline std::size_t answer_size(const KernelSpec::Argument& argument) {
  return argument.answer.size() + argument.wide_answer.size();
}

inline bool is_scalar(const KernelSpec::Argument& argument) {
  return argument.size.empty() && data_size(argument) == 0;
}

/// A spec, checked and worked out for one device: its source as it is now, its arrays, and each config's launches.
class UserKernel {
 public:
  /// `family` builds it. It, the spec and any script must outlive this.
  UserKernel(const KernelSpec& spec, const Target& target, const Family& family, const Script* script = nullptr);

  const Subject& subject() const { return subject_; }
  /// Lasts as long as this.
  CandidateSet set() const;
  /// Without the data, which only a search needs.
  const Experiment& outline() const { return outline_; }
  Experiment experiment() const;
  /// The config that is used where none has been tuned.
  Point reference() const;

 private:
  void add_arguments();
  void add_source();
  Trial trial(Point point) const;
  Trial scripted_trial(Point point) const;
  bool needs_reference() const;
  Fixture fixture(const KernelSpec::Argument& argument, const Tensor& tensor, std::size_t seed) const;

  const KernelSpec& spec_;
  const Family& family_;
  const Script* script_;
  std::string name_;
  Space space_;
  Variables variables_;
  Experiment outline_;
  Subject subject_;
  std::string version_;
};

/// What a spec's expressions can name, but for the parameters.
Config constants_of(const KernelSpec& spec, const Target& target);

/// What an array's size can name. An array serves every config, so it sees a parameter as the list of its values.
Variables array_variables(const Config& constants, std::span<const Parameter> parameters);

/// Of an argument or an entry of `types`.
DType type_named(const KernelSpec& spec, const std::string& name);

/// "cuda", "hip", "c" or "c++".
std::string language_of(const KernelSpec& spec);

/// Throws for a spec that cannot be run, whatever the device.
void validate(const KernelSpec& spec);

}  // namespace strop::detail
