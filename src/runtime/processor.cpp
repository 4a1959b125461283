#include "runtime/processor.hpp"

#include "problem/fail.hpp"
#include "runtime/fork.hpp"
#include "strop/plugin/abi.hpp"

namespace strop::detail {

using plugin::call;

Processor::Processor(std::shared_ptr<const Plugin> plugin, int ordinal, const std::string& architecture)
    : plugin_(std::move(plugin)), platform_(plugin_->table().platform) {
  const ForkDelay delay;
  call(platform_->describe, platform_->self, ordinal, architecture.c_str(), &raw_target_);
  target_ = plugin::from_abi(*raw_target_);
  if (ordinal < 0) {
    id_ = target_.architecture;
  } else {
    id_ = target_.platform == "cpu" ? "cpu" : fmt::format("{}:{}", target_.platform, ordinal);
  }
}

void Processor::require_device() const {
  if (target_.ordinal < 0) reject("{} is an architecture, not a device: it can only explain and compile", id_);
}

void* Processor::allocate(std::size_t bytes) const {
  require_device();
  const Scope scope(*this);
  void* memory = nullptr;
  call(platform_->allocate, platform_->self, bytes, &memory);
  return memory;
}

void Processor::release(void* memory) const noexcept {
  clean_up([&] { platform_->release(platform_->self, memory); });
}

void Processor::copy(void* destination, const void* source, std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  if (bytes != 0) call(platform_->copy, platform_->self, destination, source, bytes, stream);
}

void Processor::fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  if (bytes != 0) call(platform_->fill, platform_->self, destination, byte, bytes, stream);
}

void Processor::synchronize(Stream stream) const {
  require_device();
  const Scope scope(*this);
  call(platform_->synchronize, platform_->self, stream);
}

bool Processor::is_capturing(Stream stream) const {
  const Scope scope(*this);
  return platform_->is_capturing(platform_->self, stream) != 0;
}

std::int64_t Processor::compare(const strop_comparison& comparison, Stream stream) const {
  const Scope scope(*this);
  std::int64_t first = -1;
  call(platform_->compare, platform_->self, &comparison, stream, &first);
  return first;
}

std::shared_ptr<void> Processor::create_stream() const {
  require_device();
  const Scope scope(*this);
  Stream stream = nullptr;
  call(platform_->create_stream, platform_->self, &stream);
  return {stream, [this](Stream own) { clean_up([&] { platform_->destroy_stream(platform_->self, own); }); }};
}

std::shared_ptr<void> Processor::bundle(std::function<void()> enqueue) const {
  if (platform_->size < sizeof(strop_platform) || platform_->bundle == nullptr) return nullptr;
  const strop_enqueue callback = [](void* user, void* /*stream*/, strop_error* error) {
    return plugin::guarded(error, *static_cast<std::function<void()>*>(user));
  };
  const Scope scope(*this);
  void* bundle = nullptr;
  call(platform_->bundle, platform_->self, callback, static_cast<void*>(&enqueue), &bundle);
  if (bundle == nullptr) return nullptr;
  return {bundle, [this](void* own) { clean_up([&] { platform_->discard_bundle(platform_->self, own); }); }};
}

void Processor::launch(void* bundle, Stream stream) const {
  const Scope scope(*this);
  call(platform_->launch_bundle, platform_->self, bundle, stream);
}

Processor::Scope::Scope(const Processor& processor) : processor_(processor) {
  const strop_platform& platform = processor.platform();
  if (processor.target_.ordinal >= 0) call(platform.enter, platform.self, processor.target_.ordinal, &token_);
}

Processor::Scope::~Scope() {
  const strop_platform& platform = processor_.platform();
  if (processor_.target_.ordinal >= 0) platform.leave(platform.self, token_);
}

Recording::Recording(const Processor& processor, Stream stream, std::function<void()> enqueue)
    : processor_(processor), enqueue_(std::move(enqueue)) {
  const strop_enqueue callback = [](void* user, void* /*stream*/, strop_error* error) {
    return plugin::guarded(error, static_cast<Recording*>(user)->enqueue_);
  };
  const Processor::Scope scope(processor_);
  call(processor_.platform().record, processor_.platform().self, callback, static_cast<void*>(this), stream, &handle_);
}

Recording::~Recording() {
  processor_.clean_up([this] { processor_.platform().discard(processor_.platform().self, handle_); });
}

double Recording::replay() const {
  const Processor::Scope scope(processor_);
  double us = 0;
  call(processor_.platform().replay, processor_.platform().self, handle_, &us);
  return us;
}

}  // namespace strop::detail
