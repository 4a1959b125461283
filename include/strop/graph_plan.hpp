#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "strop/device.hpp"

namespace strop {

class Graph;

using TensorId = std::int64_t;

/// The addresses of element 0 of a graph's inputs and outputs, on the plan's device.
using Pointers = std::unordered_map<TensorId, const void*>;

/// One problem of those that a graph comes to.
struct GraphStep {
  std::string name;                ///< Of the tensor that it writes.
  std::vector<std::string> nodes;  ///< Those fused into it. None where it folds factors for a later step.
  Problem problem;
  bool once = false;                 ///< It reads only constants, so `prepare` runs it and `execute` does not.
  std::optional<Plan> plan{};        ///< In a built graph.
  std::vector<std::string> notes{};  ///< Why its nodes have not joined others.
};

namespace detail {
struct BuiltGraph;
struct Prepared;
}  // namespace detail

/// A built graph. Immutable, cheap to copy and safe to share between threads; it may outlive its graph and its context.
class STROP_API GraphPlan {
 public:
  explicit GraphPlan(std::shared_ptr<const detail::BuiltGraph> built,
                     std::shared_ptr<const detail::Prepared> prepared = {})
      : built_(std::move(built)), prepared_(std::move(prepared)) {}

  const Graph& graph() const;
  std::span<const GraphStep> steps() const;
  /// How many steps each `execute` runs.
  std::size_t launches() const;
  /// What was fused and chosen, a line for each step but those that fold constant factors, and why
  /// the rest was not fused.
  std::string explain() const;

  /// For the intermediates and the kernels' scratch, aligned to 16 bytes. It may hold anything on entry.
  std::size_t workspace_bytes() const;

  /// For what is computed from the constants, aligned to 16 bytes.
  std::size_t prepared_bytes() const;
  /// Enqueues the work on the constants, and gives the plan that uses its results. A graph with constants executes only
  /// through such a plan. Without a `buffer` this allocates one, which that plan owns.
  [[nodiscard]] GraphPlan prepare(const Pointers& pointers, void* buffer = nullptr, Stream stream = nullptr) const;

  /// Checks all the pointers, then enqueues every step. It adds no lock or wait to those of its kernels, and no
  /// allocation for up to 512 outputs. Calls that run at the same time need workspaces of their own.
  void execute(const Pointers& pointers, void* workspace = nullptr, Stream stream = nullptr) const;

  /// Checks each step against the device's reference, and then a whole run against the steps. Inputs that `data` names
  /// are taken from it and the rest are random; outputs that it names are filled in.
  Measurement verify(HostData* data = nullptr) const;

  /// The graph, the choices and their binaries, but no tensor's values.
  std::string to_json() const;
  /// Builds a saved graph with its stored kernels, neither compiling nor tuning. Where the file has none for this model
  /// of device, or `options` rule one out, it selects as `Graph::build` does. Binaries are code: load only trusted
  /// files.
  static GraphPlan from_json(std::string_view text, const Device& device, const PlanOptions& options = {});
  static GraphPlan load(const std::filesystem::path& file, const Device& device, const PlanOptions& options = {});

  const std::shared_ptr<const detail::BuiltGraph>& built() const { return built_; }

 private:
  std::shared_ptr<const detail::BuiltGraph> built_;
  std::shared_ptr<const detail::Prepared> prepared_;
};

}  // namespace strop
