#include "tune/worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace strop::detail {

Channel::~Channel() { close(socket_); }

bool Channel::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

void Channel::send(const Message& message) {
  const std::size_t size = message.bytes().size();
  const std::scoped_lock lock(sending_);
  if (write({reinterpret_cast<const char*>(&size), sizeof size})) write(message.bytes());
}

bool Channel::wait(const Deadline& deadline) const {
  pollfd watched{socket_, POLLIN, 0};
  while (poll(&watched, 1, static_cast<int>(std::clamp(deadline.remaining() * 1e3 + 1, 0.0, 1e9))) <= 0) {
    if (deadline.passed()) return false;
  }
  return true;
}

// The buffer grows with what arrives, since a worker that a kernel has corrupted may announce any size.
bool Channel::read(std::string& bytes, std::size_t count, const Deadline& deadline) const {
  constexpr std::size_t block = 1U << 18U;
  while (bytes.size() < count) {
    if (!wait(deadline)) return false;
    const std::size_t had = bytes.size();
    bytes.resize(had + std::min(block, count - had));
    const ssize_t got = recv(socket_, &bytes[had], bytes.size() - had, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    bytes.resize(had + std::max<ssize_t>(got, 0));
  }
  return true;
}

std::optional<Message> Channel::receive(const Deadline& deadline) const {
  std::string header;
  std::string body;
  if (!read(header, sizeof(std::size_t), deadline)) return std::nullopt;
  if (!read(body, Message(std::move(header)).take<std::size_t>(), deadline)) return std::nullopt;
  return Message(std::move(body));
}

}  // namespace strop::detail
