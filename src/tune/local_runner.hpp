#pragma once

#include "check/workbench.hpp"
#include "tune/runner.hpp"

namespace strop::detail {

/// The runner that does the work. A worker holds one too.
class LocalRunner final : public Runner {
 public:
  /// `pulse` is called between one run on the device and the next, as a sign of life. It may throw, but no `Error`.
  LocalRunner(std::shared_ptr<const Processor> processor, std::span<const Family> families, Experiment experiment,
              std::function<void()> pulse = {});

  /// Makes the data and the reference's result, if that has not been done. A reference in slices gets half of the time.
  Workbench& bench(const Deadline& deadline);

  void build(std::span<const Trial> trials, const Deadline& deadline) override;
  std::optional<Measurement> measure(const Trial& trial, double best_us, const Deadline& deadline,
                                     bool needed) override;
  std::optional<std::vector<Measurement>> compare(std::span<const Trial> trials, std::vector<Measurement> earlier,
                                                  const Deadline& deadline) override;

 private:
  struct Built {
    std::shared_ptr<const Kernel> kernel{};
    std::string error{};
  };

  const Family& family(const std::string& name) const;
  const Built& built(const Trial& trial, Built& slot) const;
  Measurement run(const Kernel& kernel, double best_us, const Deadline& deadline);
  bool proceed(const Deadline& deadline) const;

  std::shared_ptr<const Processor> processor_;
  std::span<const Family> families_;
  Experiment experiment_;
  std::function<void()> pulse_;
  std::map<std::string, Built> built_;
  std::unique_ptr<Workbench> bench_;
};

/// Throws the error for a user's kernel whose reference config cannot be trusted.
[[noreturn]] void fail_reference(const Trial& reference, ErrorCode code, std::string_view reason);

}  // namespace strop::detail
