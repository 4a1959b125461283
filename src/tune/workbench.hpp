#pragma once

#include "runtime/family.hpp"
#include "tune/guarded_array.hpp"

namespace strop::detail {

/// A problem's data and its reference result on the device, on which kernels are checked and timed. It never touches
/// a caller's buffers.
class Workbench {
 public:
  /// Inputs that `given` names are taken from it; the others are random.
  Workbench(std::shared_ptr<const Processor> processor, Problem problem, const Family& reference,
            const HostData* given = nullptr);

  /// Runs the kernel once and holds its output against the reference. `us` is the time of that one run.
  Measurement check(const Kernel& kernel) const;

  /// The output that the last check left.
  std::vector<std::byte> output() const { return operands_[output_].read(); }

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

 private:
  /// The addresses and scalars of one run.
  struct Call {
    std::vector<void*> tensors;
    std::vector<double> scalars;

    strop_arguments arguments(void* prepared, void* workspace, Stream stream) const {
      return {sizeof(strop_arguments), tensors.data(), scalars.data(), prepared, workspace, stream};
    }
  };

  Stream stream() const { return stream_.get(); }
  Call call_on(const std::vector<GuardedArray>& operands, std::size_t set) const;
  void compute_reference(const Family& reference);
  Measurement compare() const;
  /// The calls to rotate through, whose buffers are made on first use.
  const std::vector<Call>& rotation();

  std::shared_ptr<const Processor> processor_;
  Problem problem_;
  std::shared_ptr<void> stream_;
  std::vector<GuardedArray> operands_;
  std::size_t output_ = 0;
  Buffer expected_;   ///< One f32 for each element of the output's slot, guards and gaps included.
  Buffer magnitude_;  ///< Likewise.
  std::vector<GuardedArray> copies_;
  std::vector<Call> rotation_;
};

}  // namespace strop::detail
