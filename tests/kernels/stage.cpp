#include "kernels/stage.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/arithmetic.hpp"

namespace strop::test {

// An address is only as well aligned as its tensor promises.
Stage::Slot::Slot(const Device& device, const Tensor& tensor, std::int64_t guard_bytes,
                  std::span<const std::byte> contents)
    : reach_(footprint(tensor)),
      origin_(round_up(guard_bytes - reach_.begin, 256) + (guard_bytes != 0 ? 1 : 0) * full_alignment +
              tensor.alignment % full_alignment),
      initial_(origin_ + reach_.end + guard_bytes, poison),
      memory_(device.allocate(initial_.size())) {
  std::ranges::copy(contents, initial_.begin() + origin_ + reach_.begin);
  reset();
}

void* Stage::Slot::origin() const { return static_cast<std::byte*>(memory_.data()) + origin_; }

void Stage::Slot::reset() { memory_.upload(initial_.data(), initial_.size()); }

std::vector<std::byte> Stage::Slot::read(const std::string& name, bool writable) const {
  std::vector<std::byte> now(initial_.size());
  memory_.download(now.data(), now.size());
  const auto require_same = [&](std::int64_t begin, std::int64_t end, const std::string& place) {
    if (begin == end || std::memcmp(&now[begin], &initial_[begin], end - begin) == 0) return;
    const auto changed = std::mismatch(now.begin() + begin, now.begin() + end, initial_.begin() + begin).first;
    throw std::runtime_error("writes " + place + name + ", at byte " + std::to_string(changed - now.begin() - origin_));
  };
  require_same(0, origin_ + reach_.begin, "before ");
  require_same(origin_ + reach_.end, std::ssize(now), "beyond ");
  if (!writable) require_same(origin_ + reach_.begin, origin_ + reach_.end, "to its input ");
  return {now.begin() + origin_ + reach_.begin, now.begin() + origin_ + reach_.end};
}

Stage::Stage(Device device, const Problem& problem, const HostData& inputs, std::int64_t guard_bytes,
             const std::map<std::string, std::string>& owners)
    : device_(std::move(device)), guard_bytes_(guard_bytes) {
  for (const auto& [name, tensor, output] : problem.operands()) {
    if (owners.contains(name)) continue;
    if (output) output_ = name;
    std::span<const std::byte> contents;
    if (!output) contents = inputs.at(name);
    for (const auto& [input, owner] : owners) {
      if (owner == name) contents = inputs.at(input);
    }
    slots_.try_emplace(name, device_, tensor, guard_bytes_, contents);
  }
  for (const Operand& operand : problem.operands()) {
    const std::string& owner = owners.contains(operand.name) ? owners.at(operand.name) : operand.name;
    bindings_.push_back({operand.name, slots_.at(owner).origin()});
  }
}

Stage::Slot Stage::scratch(std::size_t bytes, std::byte junk) const {
  return {device_, Tensor{DType::u8, {static_cast<std::int64_t>(bytes)}}, bytes == 0 ? 0 : guard_bytes_,
          std::vector(bytes, junk)};
}

std::vector<std::byte> Stage::run(const Plan& plan, std::span<const Scalar> scalars, std::byte junk) {
  const Slot workspace = scratch(plan.workspace_bytes(), junk);
  const Slot prepared = scratch(plan.prepared_bytes(), junk);
  slots_.at(output_).reset();
  std::vector<Binding> bindings = bindings_;
  if (plan.prepared_bytes() != 0) {
    Binding& weights = *std::ranges::find(bindings, plan.problem().operation() == "gemm" ? "b" : "w", &Binding::name);
    plan.prepare(std::exchange(weights.data, nullptr), prepared.origin());
  }
  plan.run({bindings, scalars, prepared.origin()}, workspace.origin());
  device_.synchronize();
  try {
    workspace.read("the workspace", true);
    prepared.read("the prepared buffer", true);
    for (const auto& [name, slot] : slots_) {
      if (name != output_) slot.read(name, false);
    }
  } catch (const std::runtime_error&) {
    for (auto& [name, slot] : slots_) slot.reset();  // The next kernel is not to blame.
    throw;
  }
  return slots_.at(output_).read(output_, true);
}

}  // namespace strop::test
