#include "support/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iterator>
#include <sstream>
#include <utility>

namespace strop::test {

std::ostream& operator<<(std::ostream& stream, const Finished& finished) {
  return stream << "status " << finished.status << "\nstdout: " << finished.out << "\nstderr: " << finished.err;
}

Process::Process(std::vector<std::string> words, std::string_view input) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t index = 0; index < words.size(); ++index) pointers[index] = words[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, streams_.write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams_.write("err", "").c_str(), O_WRONLY, 0);
  const int error = posix_spawnp(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words.front());
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

Finished Process::wait() {
  int status = 0;
  if (id_ == 0 || waitpid(std::exchange(id_, 0), &status, 0) < 0) throw std::logic_error("no process to wait for");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), streams_.read("out"), streams_.read("err")};
}

Process start_strop(const Sandbox& sandbox, std::vector<std::string> arguments, std::string_view input) {
  const ScopedVariable database("STROP_DB", sandbox.database());
  const ScopedVariable cache("STROP_CACHE_DIR", shared_cache_directory());
  arguments.insert(arguments.begin(), binary_directory() / "strop");
  return Process(std::move(arguments), input);
}

Finished run_strop(const Sandbox& sandbox, std::string_view line, const std::vector<std::string>& more,
                   std::string_view input) {
  std::istringstream words{std::string(line)};
  std::vector<std::string> arguments(std::istream_iterator<std::string>(words), {});
  arguments.insert(arguments.end(), more.begin(), more.end());
  return start_strop(sandbox, std::move(arguments), input).wait();
}

}  // namespace strop::test
