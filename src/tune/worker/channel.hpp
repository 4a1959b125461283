#pragma once

#include <mutex>

#include "search/deadline.hpp"
#include "tune/worker/protocol.hpp"

namespace strop::detail {

/// Owns one end of a socket, and carries whole messages over it.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int socket() const { return socket_; }

  /// Any thread may send. That the other end has gone shows at the next `receive`.
  void send(const Message& message);
  /// Waits until there is something to receive, or the other end has gone. False if the deadline comes first.
  bool wait(const Deadline& deadline) const;
  /// Gives nothing if the other end has gone or the deadline has passed.
  std::optional<Message> receive(const Deadline& deadline) const;

 private:
  bool write(std::string_view bytes) const;
  bool read(std::string& bytes, std::size_t count, const Deadline& deadline) const;

  int socket_;
  std::mutex sending_;
};

}  // namespace strop::detail
