// A device as the core sees it: its platform's table, behind C++ calls.
#pragma once

#include "runtime/plugin.hpp"

namespace strop::detail {

class Processor {
 public:
  /// A device; or, if `ordinal` is -1, an architecture alone.
  Processor(std::shared_ptr<const Plugin> plugin, int ordinal, const std::string& architecture);

  const std::string& id() const { return id_; }
  const Target& target() const { return target_; }
  const strop_target* raw_target() const { return raw_target_; }
  const strop_platform& platform() const { return *platform_; }

  /// Throws for an architecture alone.
  void require_device() const;

  void* allocate(std::size_t bytes) const;
  void release(void* memory) const noexcept;
  void copy(void* destination, const void* source, std::size_t bytes, Stream stream) const;
  void fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream stream) const;
  void synchronize(Stream stream) const;
  bool is_capturing(Stream stream) const;
  std::int64_t compare(const strop_comparison& comparison, Stream stream) const;

  /// A stream that does not wait for the default one. It must not outlive this.
  std::shared_ptr<void> create_stream() const;

  bool is_from(const Plugin& plugin) const { return &plugin == plugin_.get(); }

  /// What `enqueue` launches of the platform's own kernels, for `launch`. Null if it makes no bundles. It must not
  /// outlive this.
  std::shared_ptr<void> bundle(std::function<void()> enqueue) const;
  void launch(void* bundle, Stream stream) const;

  /// Makes the device current on this thread while it lives.
  class Scope {
   public:
    explicit Scope(const Processor& processor);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Processor& processor_;
    void* token_ = nullptr;
  };

  /// Runs a clean-up with the device current. If the device is lost, so is whatever it would have freed.
  template <class Action>
  void clean_up(Action action) const noexcept {
    try {
      const Scope scope(*this);
      action();
    } catch (const Error&) {
      return;
    }
  }

 private:
  std::shared_ptr<const Plugin> plugin_;
  const strop_platform* platform_;
  const strop_target* raw_target_ = nullptr;
  Target target_;
  std::string id_;
};

/// Work that can be run and timed again and again.
class Recording {
 public:
  Recording(const Processor& processor, Stream stream, std::function<void()> enqueue);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Returns microseconds.
  double replay() const;

 private:
  const Processor& processor_;
  std::function<void()> enqueue_;
  void* handle_ = nullptr;
};

}  // namespace strop::detail
