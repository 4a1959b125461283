#pragma once

#include <future>
#include <thread>

#include "commands.hpp"

namespace strop::cli {

/// Fills the compile cache for the searches to come, with the cores that idle while a GPU times the current one.
class Lookahead {
 public:
  /// Does nothing where that cannot help, or would run a plug-in of someone else's outside the worker.
  Lookahead(const Setup& setup, std::span<const formats::Row> rows);

  /// Before each row's search, which would otherwise compile the same kernels beside it.
  void await_next();

 private:
  std::vector<std::future<void>> compiled_;
  std::size_t next_ = 0;
  std::jthread thread_;
};

}  // namespace strop::cli
