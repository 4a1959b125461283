#include "tune/worker/worker.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "runtime/fork.hpp"
#include "runtime/plugin.hpp"

namespace strop::detail {
namespace {

/// A driver's first start on a cold machine can be very slow.
constexpr double start_patience_seconds = 120;
/// A killed process lingers until its device lets go. After this long it is left to the system.
constexpr double exit_patience_seconds = 30;
constexpr double pulse_seconds = 0.2;

std::string describe_exit(int status) {
  if (WIFSIGNALED(status)) return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return fmt::format("exit status {}", WEXITSTATUS(status));
}

}  // namespace

Worker::Worker(std::shared_ptr<const Settings> settings, Target target)
    : settings_(std::move(settings)), target_(std::move(target)) {}

bool Worker::running() const { return process_ != 0 && parent_ == getpid(); }

// It gets a process group of its own, so that Ctrl-C is not taken for a kernel's crash and so that its compilers die
// with it. What its kernels print goes to standard error.
void Worker::spawn() {
  const ForkDelay delay;  // A child that held the worker's end of the socket would hide its death.
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    fail(ErrorCode::io_failed, "there is no socket for the tuning worker: {}", std::strerror(errno));
  }
  channel_.emplace(sockets[0]);
  const Channel theirs(sockets[1]);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.socket(), worker_socket);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::string program = directory_beside_library() / "strop-worker";
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t process = 0;
  const int error = posix_spawn(&process, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail(ErrorCode::io_failed, "the tuning worker {} does not start: {}", program, std::strerror(error));
  process_ = process;
  parent_ = getpid();
}

void Worker::start() {
  if (running()) return;
  spawn();
  const WorkerSettings settings{
      target_.platform,           target_.ordinal,
      settings_->cache_directory, {settings_->plugin_path.begin(), settings_->plugin_path.end()},
      settings_->read_only,       settings_->never_compile,
      settings_->log.threshold(), settings_->timeout_seconds};
  try {
    call(Message(Topic::start, settings), start_patience_seconds);
  } catch (const Lost& lost) {
    fail(ErrorCode::device_failed, "the tuning worker does not start: it {}", lost.reason);
  } catch (const Error& error) {
    stop();
    fail(error.code(), "the tuning worker does not start: {}", error.what());
  }
  settings_->log.info(fmt::format("started a tuning worker, process {}", process_));
}

std::string Worker::stop() {
  int status = 0;
  pid_t reaped = 0;
  if (running()) {
    kill(-process_, SIGKILL);
    const Deadline deadline(exit_patience_seconds);
    while ((reaped = waitpid(process_, &status, WNOHANG)) == 0 && !deadline.passed()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  channel_.reset();
  process_ = 0;
  return reaped > 0 ? describe_exit(status) : "an unknown status";
}

std::optional<Message> Worker::receive(const Deadline& deadline) try {
  do {
    if (pulse_) pulse_();
  } while (!channel_->wait(Deadline(std::min(pulse_seconds, deadline.remaining()))) && !deadline.passed());
  return channel_->receive(deadline);
} catch (...) {
  stop();  // Its answer would be taken for the next request's.
  throw;
}

Message Worker::call(const Message& request, double patience, const Deadline& deadline) {
  channel_.value().send(request);
  for (;;) {
    const Deadline silence(std::min(patience, deadline.remaining()));
    std::optional<Message> message = receive(silence);
    if (!message && silence.passed()) {
      stop();
      throw Lost{Outcome::timed_out, fmt::format("does not finish within {:.3g} s", patience)};
    }
    if (!message) throw Lost{Outcome::crashed, "ends its process with " + stop()};
    const auto topic = message->take<Topic>();
    if (topic == Topic::done) return *std::move(message);
    if (topic == Topic::failed) {
      const auto code = message->take<ErrorCode>();
      throw Error(code, message->take<std::string>());
    }
    if (topic == Topic::log) {
      const auto level = message->take<LogLevel>();
      // A warning keeps its text, so that it is given once whichever process meets it.
      settings_->log.write(level, (level == LogLevel::warning ? "" : "worker: ") + message->take<std::string>());
    }
  }
}

}  // namespace strop::detail
