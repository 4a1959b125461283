// Runs a built graph again and again, at the least cost to the host.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>

#include "strop/graph_plan.hpp"

namespace strop::detail {

/// A caller's allocator tends to give the same addresses call after call. Once it has, all the launches become one.
/// Threads may share a runner.
class STROP_API GraphRunner {
 public:
  struct Constants {
    Pointers on_device{};  ///< They outlive the runner. The stream's earlier work may still be writing them.
    std::map<TensorId, std::span<const std::byte>> on_host{};
  };

  /// `changing` are the inputs and outputs whose addresses each run gives. This waits until the constants are prepared,
  /// on a stream of its own, so it may be called during a capture of `stream`.
  GraphRunner(Device device, GraphPlan plan, std::vector<TensorId> changing, const Constants& constants, Stream stream);

  /// For a plan that is prepared already.
  GraphRunner(Device device, GraphPlan plan, std::vector<TensorId> changing, Pointers constants);

  void run(std::span<const void* const> addresses, void* workspace, Stream stream);

  /// The device's memory that it owns.
  std::size_t bytes() const { return memory_.size(); }
  /// Whether a caller's CUDA graph may use that memory at any later time.
  bool is_captured() const { return captured_; }
  std::size_t bundled_runs() const { return bundled_runs_; }

 private:
  struct Sighting {
    std::vector<const void*> addresses;
    void* workspace;
    std::size_t count = 0;
    std::shared_ptr<void> bundle{};
  };

  void execute(std::span<const void* const> addresses, void* workspace, Stream stream) const;
  /// Null until these addresses have come often enough.
  std::shared_ptr<void> bundle_for(std::span<const void* const> addresses, void* workspace);

  Device device_;
  GraphPlan plan_;
  std::vector<TensorId> changing_;
  Pointers constants_;
  Buffer memory_;
  std::atomic<bool> captured_ = false;
  std::atomic<bool> bundles_;
  std::atomic<std::size_t> bundled_runs_ = 0;
  std::mutex mutex_;
  std::list<Sighting> sightings_;  ///< The latest first.
  std::size_t patience_ = 3;       ///< The sightings that earn a bundle, which costs a few runs to make.
};

}  // namespace strop::detail
