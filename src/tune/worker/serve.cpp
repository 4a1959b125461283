// The worker's side: it answers requests with a runner of its own.
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "strop/plugin/abi.hpp"
#include "tune/local_runner.hpp"
#include "tune/worker/channel.hpp"

namespace strop::detail {
namespace {

class Server {
 public:
  void run() {
    while (std::optional<Message> request = channel_.receive(Deadline())) {
      last_pulse_ = clock_.elapsed();
      try {
        channel_.send(answer(*request));
      } catch (const Error& error) {
        channel_.send(Message(Topic::failed, error.code(), std::string_view(error.what())));
      } catch (const std::bad_alloc&) {
        channel_.send(Message(Topic::failed, ErrorCode::out_of_memory, std::string_view("out of host memory")));
      }
    }
  }

 private:
  Message answer(Message& request) {
    switch (request.take<Topic>()) {
      case Topic::start: start(request.take<WorkerSettings>()); break;
      case Topic::begin: runner_.emplace(processor_, families_, request.take<Experiment>(), [this] { pulse(); }); break;
      case Topic::set_up: runner_.value().bench(Deadline(request.take<double>())); break;
      case Topic::build: {
        const auto trials = request.take<std::vector<Trial>>();
        runner_.value().build(trials, Deadline(request.take<double>()));
        break;
      }
      case Topic::measure: {
        const auto trial = request.take<Trial>();
        const auto best_us = request.take<double>();
        const Deadline deadline(request.take<double>());
        return Message(Topic::done, runner_.value().measure(trial, best_us, deadline, true).value());
      }
      case Topic::compare: {
        const auto trials = request.take<std::vector<Trial>>();
        const auto earlier = request.take<std::vector<Measurement>>();
        const auto results = runner_.value().compare(trials, earlier, Deadline(request.take<double>()));
        return Message(Topic::done, results.value_or(std::vector<Measurement>{}));
      }
      default: runner_.reset();
    }
    return Message(Topic::done);
  }

  void start(const WorkerSettings& given) {
    const auto settings = std::make_shared<const Settings>(Context::Options{
        .cache_directory = given.cache_directory,
        .plugin_path = {given.plugin_path.begin(), given.plugin_path.end()},
        .read_only = given.read_only,
        .never_compile = given.never_compile,
        .log_level = given.log_level,
        .log = [this](LogLevel level, std::string_view text) { channel_.send(Message(Topic::log, level, text)); },
        .isolate = false,
        .timeout_seconds = given.timeout_seconds});
    pulse_seconds_ = given.timeout_seconds / 10;
    for (const auto& [info, plugin] : load_plugins(settings)) {
      if (!plugin) continue;
      const strop_plugin& table = plugin->table();
      for (const strop_family* family : std::span(table.families, table.family_count)) {
        families_.emplace_back(plugin, family);
      }
      if (!processor_ && table.platform != nullptr && table.platform->name == given.platform) {
        std::int32_t count = 0;
        plugin::call(table.platform->count, table.platform->self, &count);
        processor_ = std::make_shared<Processor>(plugin, given.ordinal, "");
      }
    }
    if (!processor_) fail(ErrorCode::unsupported, "no plug-in offers the platform {}", given.platform);
  }

  /// Seldom, since waking the tuner would disturb a CPU's timing.
  void pulse() {
    if (clock_.elapsed() - last_pulse_ < pulse_seconds_) return;
    last_pulse_ = clock_.elapsed();
    channel_.send(Message(Topic::pulse));
  }

  Channel channel_{worker_socket};
  Deadline clock_;
  std::atomic<double> last_pulse_ = 0;
  double pulse_seconds_ = 0;
  std::vector<Family> families_;
  std::shared_ptr<const Processor> processor_;
  std::optional<LocalRunner> runner_;
};

/// Ends this process and its compilers once the tuner has gone, even while a kernel hangs.
[[noreturn]] void follow_tuner() {
  pollfd watched{worker_socket, POLLRDHUP, 0};
  while (poll(&watched, 1, -1) <= 0) continue;
  kill(-getpid(), SIGKILL);
  _exit(0);
}

}  // namespace
}  // namespace strop::detail

/// The whole of the program strop-worker.
extern "C" STROP_API int strop_worker_main() {
  using namespace strop::detail;
  if (fcntl(worker_socket, F_SETFD, FD_CLOEXEC) != 0) {
    (void)std::fputs("strop-worker: this is a part of libstrop, which starts it when it tunes\n", stderr);
    return 2;
  }
  // Crashes are routine here. And a terminal must not stop a kernel for printing from the background.
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  (void)std::signal(SIGTTOU, SIG_IGN);
  std::thread(follow_tuner).detach();
  Server server;
  server.run();
  follow_tuner();
}
