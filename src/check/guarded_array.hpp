#pragma once

#include "runtime/processor.hpp"

namespace strop::detail {

/// Copies of one tensor in device memory, each in a slot of its own between guard bytes. Every byte starts as 0xff,
/// which is NaN in each floating-point type.
class GuardedArray {
 public:
  static constexpr std::uint8_t poison_byte = 0xff;
  static constexpr std::int64_t usual_guard_bytes = 1024;

  GuardedArray(std::shared_ptr<const Processor> processor, const Tensor& tensor, std::size_t copies, Stream stream,
               std::int64_t guard_bytes = usual_guard_bytes);
  /// Plain bytes, such as a workspace.
  GuardedArray(std::shared_ptr<const Processor> processor, std::size_t bytes, std::size_t copies, Stream stream);

  /// The address of element 0. It is no better aligned than the tensor says.
  std::byte* origin(std::size_t copy = 0) const { return slot(copy) + origin_; }
  std::byte* slot(std::size_t copy = 0) const { return static_cast<std::byte*>(memory_.data()) + copy * slot_bytes_; }
  std::size_t slot_bytes() const { return slot_bytes_; }

  /// These act on the first copy.
  void poison() const;
  void write(std::span<const std::byte> bytes) const;
  std::vector<std::byte> read() const;
  bool guards_intact() const;
  /// Bit for bit and guards included, with an array of the same tensor.
  bool equals(const GuardedArray& other) const;
  /// Fills the footprint by repeating `pattern`.
  void tile(std::span<const std::byte> pattern) const;

  /// Makes every copy equal to the first one of `source`, which has the same tensor and may be this array.
  void replicate(const GuardedArray& source) const;

 private:
  std::vector<std::byte> download(const std::byte* from, std::size_t bytes) const;
  /// Repeats the first `filled` bytes at `data` up to `total`.
  void repeat(std::byte* data, std::size_t filled, std::size_t total) const;

  std::shared_ptr<const Processor> processor_;
  Stream stream_;
  Footprint footprint_;
  std::int64_t origin_;
  std::size_t slot_bytes_;
  Buffer memory_;
};

}  // namespace strop::detail
