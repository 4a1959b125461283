#include "check/guarded_array.hpp"

#include <algorithm>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

/// Slots start as aligned as allocations do, so that every copy is as fast as the first.
std::int64_t padded(std::int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

GuardedArray::GuardedArray(std::shared_ptr<const Processor> processor, const Tensor& tensor, std::size_t copies,
                           Stream stream, std::int64_t guard_bytes)
    : processor_(std::move(processor)),
      stream_(stream),
      footprint_(footprint(tensor)),
      origin_(padded(guard_bytes - footprint_.begin) + tensor.alignment % full_alignment),
      slot_bytes_(padded(origin_ + footprint_.end + guard_bytes)),
      memory_(processor_, slot_bytes_ * copies) {
  processor_->fill(memory_.data(), poison_byte, memory_.size(), stream_);
}

GuardedArray::GuardedArray(std::shared_ptr<const Processor> processor, std::size_t bytes, std::size_t copies,
                           Stream stream)
    : GuardedArray(std::move(processor), Tensor{DType::u8, {static_cast<std::int64_t>(bytes)}}, copies, stream) {}

void GuardedArray::poison() const { processor_->fill(slot(), poison_byte, slot_bytes_, stream_); }

void GuardedArray::write(std::span<const std::byte> bytes) const {
  processor_->copy(origin() + footprint_.begin, bytes.data(), bytes.size(), stream_);
  processor_->synchronize(stream_);
}

std::vector<std::byte> GuardedArray::read() const { return download(origin() + footprint_.begin, footprint_.bytes()); }

bool GuardedArray::guards_intact() const {
  const auto intact = [this](const std::byte* begin, const std::byte* end) {
    return std::ranges::all_of(download(begin, end - begin), [](std::byte b) { return b == std::byte{poison_byte}; });
  };
  return intact(slot(), origin() + footprint_.begin) && intact(origin() + footprint_.end, slot(1));
}

bool GuardedArray::equals(const GuardedArray& other) const {
  const auto words = static_cast<std::int64_t>(slot_bytes_ / sizeof(std::uint32_t));
  return processor_->compare({sizeof(strop_comparison), "u32", words, slot(), other.slot(), nullptr, 0, 0}, stream_) <
         0;
}

void GuardedArray::tile(std::span<const std::byte> pattern) const {
  const std::size_t first = std::min<std::size_t>(pattern.size(), footprint_.bytes());
  write(pattern.first(first));
  repeat(origin() + footprint_.begin, first, footprint_.bytes());
}

void GuardedArray::replicate(const GuardedArray& source) const {
  if (&source != this) processor_->copy(slot(), source.slot(), slot_bytes_, stream_);
  repeat(slot(), slot_bytes_, memory_.size());
}

std::vector<std::byte> GuardedArray::download(const std::byte* from, std::size_t bytes) const {
  std::vector<std::byte> host(bytes);
  processor_->copy(host.data(), from, bytes, stream_);
  processor_->synchronize(stream_);
  return host;
}

void GuardedArray::repeat(std::byte* data, std::size_t filled, std::size_t total) const {
  for (; filled < total; filled *= 2) processor_->copy(data + filled, data, std::min(filled, total - filled), stream_);
}

}  // namespace strop::detail
