#include "dispatch/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "dispatch/workload_format.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"

namespace strop::detail {
namespace {

constexpr std::string_view record_closing = "\n]}\n";

std::string record_entry(const Problem& problem, std::int64_t count) {
  Json entry{{"count", count}};
  entry.update(to_json(problem));
  return ",\n" + entry.dump();
}

/// A workload that ends as a recorder leaves it, locked for as long as this lives.
class RecordFile {
 public:
  explicit RecordFile(const std::filesystem::path& path)
      : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    require(descriptor_ >= 0);
  }
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  ~RecordFile() {
    lock(F_UNLCK);  // Closing would not release it while a forked child holds the descriptor.
    close(descriptor_);
  }

  /// Each of the entries starts with a comma.
  void append(std::string_view entries) const {
    while (!lock(F_WRLCK)) require(errno == EINTR);
    const off_t size = lseek(descriptor_, 0, SEEK_END);
    require(size >= 0);
    const off_t end = size == 0 ? 0 : size - std::ssize(record_closing);
    if (size != 0 && !(holds(0, workload_opening) && holds(end, record_closing))) {
      fail(ErrorCode::io_failed, "it is not a recorded workload, and is left as it is");
    }
    const std::string text = size == 0 ? fmt::format("{}{}{}", workload_opening, entries.substr(1), record_closing)
                                       : fmt::format("{}{}", entries, record_closing);
    errno = ENOSPC;  // For a write that is cut short.
    if (put(end, text)) return;
    const int cause = errno;
    if (ftruncate(descriptor_, size) == 0 && size != 0) put(end, record_closing);
    fail(ErrorCode::io_failed, "{}", std::strerror(cause));
  }

 private:
  static void require(bool succeeded) {
    if (!succeeded) fail(ErrorCode::io_failed, "{}", std::strerror(errno));
  }

  bool lock(short type) const {
    struct flock whole {};
    whole.l_type = type;
    return fcntl(descriptor_, F_OFD_SETLKW, &whole) == 0;
  }

  bool holds(off_t offset, std::string_view wanted) const {
    std::string bytes(wanted.size(), '\0');
    return pread(descriptor_, bytes.data(), bytes.size(), offset) == std::ssize(bytes) && bytes == wanted;
  }

  bool put(off_t offset, std::string_view bytes) const {
    return pwrite(descriptor_, bytes.data(), bytes.size(), offset) == std::ssize(bytes);
  }

  int descriptor_;
};

/// Saves the counts of the contexts that a program never destroys.
struct LiveRecorders {
  ~LiveRecorders() {
    for (const std::weak_ptr<Recorder>& each : all) {
      if (const std::shared_ptr<Recorder> recorder = each.lock()) recorder->save_counts();
    }
  }

  ForkSafeMutex mutex;
  std::vector<std::weak_ptr<Recorder>> all;
};

}  // namespace

std::shared_ptr<Recorder> Recorder::open(const std::shared_ptr<const Settings>& settings) {
  if (settings->record.empty()) return nullptr;
  static LiveRecorders live;
  auto recorder = std::make_shared<Recorder>(settings);
  const std::scoped_lock lock(live.mutex);
  std::erase_if(live.all, std::mem_fn(&std::weak_ptr<Recorder>::expired));
  live.all.push_back(recorder);
  return recorder;
}

std::string Recorder::Tally::take_entry() {
  const std::int64_t count = *runs;
  if (count <= saved || process != getpid()) return {};
  return record_entry(problem, count - std::exchange(saved, count));
}

std::shared_ptr<Recorder::Counter> Recorder::note(const Problem& problem) {
  const std::scoped_lock lock(mutex_);
  if (tallies_.size() >= most_tallies_) forget_idle();
  const auto [tally, fresh] = tallies_.try_emplace(problem.key(), Tally{problem, getpid()});
  if (fresh) append(record_entry(problem, 1));
  const std::shared_ptr<Counter>& runs = tally->second.runs;
  using Owners = std::pair<std::shared_ptr<Recorder>, std::shared_ptr<Counter>>;
  return {std::make_shared<Owners>(shared_from_this(), runs), runs.get()};
}

void Recorder::forget_idle() {
  std::string entries;
  for (auto at = tallies_.begin(); at != tallies_.end();) {
    const auto tally = at++;
    if (tally->second.runs.use_count() > 1) continue;
    entries += tally->second.take_entry();
    tallies_.erase(tally);
  }
  append(entries);
  most_tallies_ = tallies_.size() + std::max(most_idle, tallies_.size() / 4);
}

void Recorder::save_counts() noexcept try {
  const std::scoped_lock lock(mutex_);
  std::string entries;
  for (auto& [key, tally] : tallies_) entries += tally.take_entry();
  append(entries);
} catch (const std::exception& error) {
  settings_->log.warn(error.what());
}

void Recorder::append(const std::string& entries) const {
  if (entries.empty()) return;
  try {
    RecordFile(settings_->record).append(entries);
  } catch (const Error& error) {
    settings_->log.warn(fmt::format("nothing is recorded in {}: {}", settings_->record.string(), error.what()));
  }
}

}  // namespace strop::detail
