#pragma once

#include <map>

#include "check/guarded_array.hpp"
#include "runtime/family.hpp"

namespace strop::detail {

/// A problem's data on the device, on which kernels are checked and timed. It never touches a caller's buffers.
/// Subclasses fill the operands, and know what the outputs should be.
class Workbench {
 public:
  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;
  virtual ~Workbench() = default;

  /// Runs the kernel once and holds what it wrote against what it should have. `us` is the time of that one run.
  Measurement check(const Kernel& kernel) const;

  /// The same for a kernel of another device, which gets copies of the operands and their guards. It is not timed.
  Measurement check_elsewhere(const Kernel& kernel) const;

  /// What the last check left in an operand.
  std::vector<std::byte> read(std::size_t operand) const { return operands_[operand].read(); }

  /// Launches of a kernel that rotate through buffer sets, which together are larger than the device's cache.
  class Loop {
   public:
    /// Makes about `duration_us` of launches, for a kernel that takes roughly `kernel_us`.
    Loop(Workbench& bench, const Kernel& kernel, double kernel_us, double duration_us);

    /// The time of one launch.
    double sample() const { return recording_.replay() / static_cast<double>(launches_); }

   private:
    std::size_t launches_;
    GuardedArray workspace_;
    GuardedArray prepared_;
    Recording recording_;
  };

  /// Whether kernels are timed on data that their last run has left in the cache.
  bool times_warm() const { return processor_->target().cache_bytes == 0; }

 protected:
  /// The addresses and scalars of one run.
  struct Call {
    std::vector<void*> tensors;
    std::vector<double> scalars;

    strop_arguments arguments(void* prepared, void* workspace, Stream stream) const {
      return {sizeof(strop_arguments), tensors.data(), scalars.data(), prepared, workspace, stream};
    }
  };

  Workbench(std::shared_ptr<const Processor> processor, Problem problem, std::int64_t guard_bytes);

  /// Copies the filled inputs, so that a kernel that writes to them is caught and the next one finds them whole.
  void keep_inputs();
  /// Puts the outputs in the state in which a kernel finds them.
  virtual void reset_outputs() const = 0;
  virtual Measurement judge_outputs() const = 0;

  const std::shared_ptr<const Processor>& processor() const { return processor_; }
  const Problem& problem() const { return problem_; }
  Stream stream() const { return stream_.get(); }
  const GuardedArray& operand(std::size_t index) const { return operands_[index]; }
  Call call() const { return call_on(operands_, 0); }

 private:
  Call call_on(const std::vector<GuardedArray>& operands, std::size_t set) const;
  Measurement judge_run(const GuardedArray& workspace, const GuardedArray& prepared) const;
  /// Mends the inputs that a kernel has damaged, and names the first.
  std::optional<std::string> mend_inputs() const;
  /// The calls to rotate through, whose buffers are made on first use.
  const std::vector<Call>& rotation();

  std::shared_ptr<const Processor> processor_;
  Problem problem_;
  std::int64_t guard_bytes_;
  std::shared_ptr<void> stream_;
  std::vector<GuardedArray> operands_;
  std::map<std::size_t, GuardedArray> originals_;
  std::vector<GuardedArray> copies_;
  std::vector<Call> rotation_;
};

}  // namespace strop::detail
