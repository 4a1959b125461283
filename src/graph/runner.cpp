#include "graph/runner.hpp"

#include "dispatch/choice.hpp"
#include "dispatch/dispatcher.hpp"
#include "graph/arena.hpp"
#include "strop/graph.hpp"

namespace strop::detail {
namespace {

/// A bundle would hide its runs from `STROP_RECORD`.
bool pays_to_bundle(const GraphPlan& plan) {
  constexpr std::size_t fewest_launches = 4;
  return plan.launches() >= fewest_launches && std::ranges::all_of(plan.steps(), [](const GraphStep& step) {
           const Choice& choice = step.plan->choice();
           return step.once || (choice.kernel->is_platforms_own() && !choice.runs);
         });
}

}  // namespace

GraphRunner::GraphRunner(Device device, GraphPlan plan, std::vector<TensorId> changing, Pointers constants)
    : device_(std::move(device)),
      plan_(std::move(plan)),
      changing_(std::move(changing)),
      constants_(std::move(constants)),
      bundles_(pays_to_bundle(plan_)) {}

GraphRunner::GraphRunner(Device device, GraphPlan plan, std::vector<TensorId> changing, const Constants& constants,
                         Stream stream)
    : GraphRunner(std::move(device), std::move(plan), std::move(changing), constants.on_device) {
  if (constants.on_device.empty() && constants.on_host.empty()) return;
  Arena arena(1);
  const std::size_t prepared = arena.add({plan_.prepared_bytes(), 0, 0});
  std::map<TensorId, std::size_t> offsets;
  for (const auto& [id, bytes] : constants.on_host) offsets[id] = arena.add({bytes.size(), 0, 0});
  memory_ = device_.allocate(arena.bytes());
  auto* const start = static_cast<std::byte*>(memory_.data());

  const Processor& processor = *device_.dispatcher().processor();
  if (!constants.on_device.empty() && !processor.is_capturing(stream)) processor.synchronize(stream);
  const std::shared_ptr<void> own = processor.create_stream();
  for (const auto& [id, bytes] : constants.on_host) {
    processor.copy(start + offsets[id], bytes.data(), bytes.size(), own.get());
    constants_[id] = start + offsets[id];
  }
  plan_ = plan_.prepare(constants_, start + prepared, own.get());
  processor.synchronize(own.get());
}

void GraphRunner::execute(std::span<const void* const> addresses, void* workspace, Stream stream) const {
  Pointers pointers = constants_;
  pointers.reserve(constants_.size() + changing_.size());
  for (std::size_t at = 0; at < changing_.size(); ++at) pointers[changing_[at]] = addresses[at];
  plan_.execute(pointers, workspace, stream);
}

std::shared_ptr<void> GraphRunner::bundle_for(std::span<const void* const> addresses, void* workspace) {
  constexpr std::size_t most_sightings = 16;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(sightings_, [&](const Sighting& each) {
    return each.workspace == workspace && std::ranges::equal(each.addresses, addresses);
  });
  if (found != sightings_.end()) {
    sightings_.splice(sightings_.begin(), sightings_, found);
  } else {
    sightings_.push_front({{addresses.begin(), addresses.end()}, workspace});
  }
  if (sightings_.size() > most_sightings) {
    const Sighting& oldest = sightings_.back();
    if (oldest.bundle && oldest.count < 4 * patience_) patience_ *= 2;  // It did not pay.
    sightings_.pop_back();
  }
  Sighting& latest = sightings_.front();
  if (++latest.count >= patience_ && !latest.bundle) {
    latest.bundle = device_.dispatcher().processor()->bundle([&] { execute(addresses, workspace, nullptr); });
    bundles_ = latest.bundle != nullptr;
  }
  return latest.bundle;
}

void GraphRunner::run(std::span<const void* const> addresses, void* workspace, Stream stream) {
  const Processor& processor = *device_.dispatcher().processor();
  if (processor.is_capturing(stream)) {
    captured_ = true;
  } else if (const std::shared_ptr<void> bundle = bundles_ ? bundle_for(addresses, workspace) : nullptr) {
    ++bundled_runs_;
    return processor.launch(bundle.get(), stream);
  }
  execute(addresses, workspace, stream);
}

}  // namespace strop::detail
