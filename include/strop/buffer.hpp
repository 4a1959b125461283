#pragma once

#include <cstddef>
#include <memory>

#include "strop/export.hpp"
#include "strop/stream.hpp"

namespace strop {
namespace detail {
class Processor;
}

/// Owns device memory, aligned to 256 bytes. A convenience: plans take any pointer that the device can use.
class STROP_API Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<const detail::Processor> processor, std::size_t bytes);

  void* data() const { return memory_.get(); }
  std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }

  /// Both copy after the stream's earlier work, and return when the copy is done.
  void upload(const void* source, std::size_t bytes, Stream stream = nullptr);
  void download(void* destination, std::size_t bytes, Stream stream = nullptr) const;

 private:
  struct Release {
    std::shared_ptr<const detail::Processor> processor;
    std::size_t bytes;

    void operator()(void* memory) const noexcept;
  };

  void copy(void* destination, const void* source, std::size_t bytes, Stream stream) const;

  std::unique_ptr<void, Release> memory_;
};

}  // namespace strop
