// What the author of a whole device implements. plugin.h gives the contract of each function.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "strop/plugin.h"
#include "strop/stream.hpp"
#include "strop/target.hpp"

namespace strop::plugin {

class Recording {
 public:
  virtual ~Recording() = default;

  /// Returns microseconds.
  virtual double replay() = 0;
};

class Bundle {
 public:
  virtual ~Bundle() = default;

  virtual void launch(Stream stream) = 0;
};

class Platform {
 public:
  virtual ~Platform() = default;

  virtual const char* name() const = 0;
  virtual int count() = 0;
  virtual Target describe_device(int ordinal) = 0;
  /// Throws `unsupported` for an architecture that is not this platform's.
  virtual Target describe_architecture(std::string_view architecture) = 0;
  virtual void* enter(int /*ordinal*/) { return nullptr; }
  virtual void leave(void* /*token*/) noexcept {}
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual Stream create_stream() { return nullptr; }
  virtual void destroy_stream(Stream /*stream*/) noexcept {}
  virtual void copy(void* destination, const void* source, std::size_t bytes, Stream stream) = 0;
  virtual void fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream stream) = 0;
  virtual void synchronize(Stream /*stream*/) {}
  virtual bool is_capturing(Stream /*stream*/) noexcept { return false; }
  virtual std::unique_ptr<Recording> record(std::function<void()> enqueue, Stream stream) = 0;
  virtual std::int64_t compare(const strop_comparison& comparison, Stream stream) = 0;
  virtual std::unique_ptr<Bundle> bundle(const std::function<void()>& /*enqueue*/) { return nullptr; }
};

}  // namespace strop::plugin
