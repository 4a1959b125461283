#include "strop/buffer.hpp"

#include "problem/fail.hpp"
#include "runtime/processor.hpp"

namespace strop {

Buffer::Buffer(std::shared_ptr<const detail::Processor> processor, std::size_t bytes) {
  if (bytes == 0) return;
  void* memory = processor->allocate(bytes);
  memory_ = {memory, Release{std::move(processor), bytes}};
}

void Buffer::Release::operator()(void* memory) const noexcept { processor->release(memory); }

void Buffer::upload(const void* source, std::size_t bytes, Stream stream) { copy(data(), source, bytes, stream); }

void Buffer::download(void* destination, std::size_t bytes, Stream stream) const {
  copy(destination, data(), bytes, stream);
}

void Buffer::copy(void* destination, const void* source, std::size_t bytes, Stream stream) const {
  if (bytes > size()) detail::reject("buffer: cannot copy {} bytes, since it holds {}", bytes, size());
  if (bytes == 0) return;
  if (destination == nullptr || source == nullptr)
    detail::reject("buffer: cannot copy {} bytes at a null address", bytes);
  const detail::Processor& processor = *memory_.get_deleter().processor;
  processor.copy(destination, source, bytes, stream);
  processor.synchronize(stream);
}

}  // namespace strop
