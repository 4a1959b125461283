// Runs programs, `strop` above all. They inherit the environment, which ScopedVariable changes.
#pragma once

#include <sys/types.h>

#include <ostream>
#include <vector>

#include "support/sandbox.hpp"

namespace strop::test {

struct Finished {
  int status;  ///< As a shell gives it: the exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Finished& finished);

/// A running program. It is killed if nobody waits for it.
class Process {
 public:
  /// The first word is the program, looked for on PATH unless it has a slash.
  explicit Process(std::vector<std::string> words, std::string_view input = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  Finished wait();

 private:
  TemporaryDirectory streams_;
  pid_t id_ = 0;
};

/// Starts the `strop` beside this executable, with the sandbox's database and compile cache.
Process start_strop(const Sandbox& sandbox, std::vector<std::string> arguments, std::string_view input = {});
/// Runs it to its end. `line` is split at spaces, and `more` follows as it is.
Finished run_strop(const Sandbox& sandbox, std::string_view line, const std::vector<std::string>& more = {},
                   std::string_view input = {});

}  // namespace strop::test
