#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "strop/buffer.hpp"
#include "strop/conv.hpp"
#include "strop/selection.hpp"
#include "strop/target.hpp"

namespace strop {

struct KernelSpec;

namespace detail {
class Dispatcher;
}

/// A handle to a device, or to an architecture alone. Cheap to copy, and safe to use from many threads.
class STROP_API Device {
 public:
  explicit Device(std::shared_ptr<detail::Dispatcher> dispatcher) : dispatcher_(std::move(dispatcher)) {}

  /// "cpu", "cuda:0", or an architecture's name.
  const std::string& id() const;
  const Target& target() const;

  /// False where its kernels need a compiler that is missing, so that only cached and saved ones can run.
  bool can_compile() const;

  /// Selects and builds a kernel. Asking again returns the cached plan.
  Plan plan(const Problem& problem, const PlanOptions& options = {}) const;
  /// The same for `Conv`, `Gemm` and their kin, which are not validated again while their plan is cached.
  Plan plan(const detail::Typed auto& operation, const PlanOptions& options = {}) const {
    return plan_front(detail::Front(operation), options);
  }

  /// What `plan` would choose, and why. It builds and times nothing, so it needs no device.
  Explanation explain(const Problem& problem, const PlanOptions& options = {}) const;

  /// Fills the compile cache with the choice, or under `Select::tune` with all that a search would try. It needs no
  /// device. Returns the candidates.
  std::vector<Candidate> compile(const Problem& problem, const PlanOptions& options = {}) const;

  /// Checks, times and stores the candidates within the budget that the database lacks, on buffers of its own.
  Tuning tune(const Problem& problem, const PlanOptions& options = {}) const;

  /// Builds a user's own kernel with its stored config, else its default; `Select::tune` searches first. Each call
  /// builds, so keep the plan. Its `run` takes the arrays and scalars by name.
  Plan plan(const KernelSpec& spec, const PlanOptions& options = {}) const;
  Tuning tune(const KernelSpec& spec, const PlanOptions& options = {}) const;
  /// Compiles what `plan` would build without a search. It needs no device.
  Candidate compile(const KernelSpec& spec, const PlanOptions& options = {}) const;

  /// Runs a plan once between guard bytes and compares it with the device's reference. Inputs that `data` names are
  /// taken from it and the rest are random; outputs that it names are filled in.
  Measurement verify(const Plan& plan, HostData* data = nullptr) const;

  /// Verifies plans, then times them afresh in alternation.
  std::vector<Measurement> benchmark(std::span<const Plan> plans) const;

  /// The larger of FLOPs over the peak rate and least bytes over the copy bandwidth.
  double floor_us(const Problem& problem) const;

  Buffer allocate(std::size_t bytes) const;
  void synchronize(Stream stream = nullptr) const;

  detail::Dispatcher& dispatcher() const { return *dispatcher_; }

 private:
  Plan plan_front(const detail::Front& front, const PlanOptions& options) const;

  std::shared_ptr<detail::Dispatcher> dispatcher_;
};

}  // namespace strop
