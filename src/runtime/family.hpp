// Families and their kernels as the core sees them: a plug-in's tables, behind C++ calls.
#pragma once

#include "runtime/processor.hpp"

namespace strop::detail {

/// A problem on a processor, in the ABI's form.
class STROP_API Task {
 public:
  Task(std::shared_ptr<const Processor> processor, Problem problem);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  const std::shared_ptr<const Processor>& processor() const { return processor_; }
  const Problem& problem() const { return problem_; }
  const strop_problem* raw() const { return &raw_; }

 private:
  std::shared_ptr<const Processor> processor_;
  Problem problem_;
  std::vector<strop_tensor> tensors_;
  std::vector<strop_attribute> attributes_;
  std::vector<const strop_tensor*> tensor_list_;
  std::vector<const strop_attribute*> attribute_list_;
  std::vector<const char*> scalar_names_;
  strop_problem raw_{};
};

class Kernel {
 public:
  Kernel(std::shared_ptr<const Plugin> plugin, const Task& task, const strop_kernel* table, Engine engine);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  const Processor& processor() const { return *processor_; }
  const std::shared_ptr<const Processor>& shared_processor() const { return processor_; }
  bool is_platforms_own() const { return processor_->is_from(*plugin_); }
  std::size_t workspace_bytes() const { return table_->workspace_bytes; }
  std::size_t prepared_bytes() const { return table_->prepared_bytes; }
  std::string_view prepared_form() const {
    return table_->size >= sizeof(strop_kernel) && table_->prepared_form != nullptr ? table_->prepared_form : "";
  }
  void prepare(const strop_arguments& arguments) const;
  STROP_API void run(const strop_arguments& arguments) const;

 private:
  void enqueue(decltype(strop_kernel::run) work, const strop_arguments& arguments) const;

  std::shared_ptr<const Plugin> plugin_;
  std::shared_ptr<const Processor> processor_;
  const strop_kernel* table_;
  bool may_lock_;  ///< As a vendor's library does.
  bool empty_;
};

class Family {
 public:
  Family(std::shared_ptr<const Plugin> plugin, const strop_family* table);

  const FamilyInfo& info() const { return info_; }
  const std::shared_ptr<const Plugin>& plugin() const { return plugin_; }
  bool is_reference() const { return (table_->flags & STROP_FAMILY_REFERENCE) != 0; }

  STROP_API std::string version() const;
  /// The first part of the problem that is neither in its base form nor declared by the family. Empty if none is.
  std::string undeclared(const Problem& problem) const;
  /// Empty if the family serves the task.
  STROP_API std::string refusal(const Task& task) const;
  STROP_API std::vector<Config> space(const Task& task) const;
  /// It may lack the configs that are only for tuning.
  STROP_API std::vector<Config> untuned_space(const Task& task) const;
  /// Many at once, since entering the device takes locks that all threads share.
  STROP_API std::vector<Candidate> candidates(const Task& task, std::vector<Config> configs) const;
  /// Equal for tasks that share a binary. Empty if the family does not tell.
  std::string binary_key(const Task& task, const Config& config) const;
  std::string compile(const Task& task, const Config& config) const;
  std::shared_ptr<const Kernel> load(const Task& task, const Config& config, std::string_view binary) const;
  /// Compiles and loads.
  STROP_API std::shared_ptr<const Kernel> build(const Task& task, const Config& config) const;

 private:
  std::vector<Config> listed(decltype(strop_family::space) list, const Task& task) const;

  std::shared_ptr<const Plugin> plugin_;
  const strop_family* table_;
  FamilyInfo info_;
  std::vector<std::string> understands_;
};

/// A candidate, with the family that can build it.
struct Contender {
  const Family* family;
  Candidate candidate;
};

/// The same with the problem's sizes baked in; nothing if the family does not offer that.
std::optional<Contender> specialised_form(const Contender& general);

}  // namespace strop::detail
