#pragma once

#include "runtime/settings.hpp"
#include "tune/sqlite.hpp"

namespace strop::detail {

/// Whose measurements: a problem's on a model of device. Every ordinal of that model shares them.
struct Subject {
  Subject(const Problem& problem, const Target& target);

  std::string problem;
  std::string device;
};

struct Record {
  Measurement measurement;
  std::string version;        ///< Of the candidate's family when it was measured.
  bool finalist = false;      ///< Timed again beside the other best, which makes its time the one to trust.
  std::int64_t tuned_at = 0;  ///< When its search began, in microseconds since 1970.
};

/// The user's tuning database over the site's. It never fails: a file that cannot be used gets one warning, and what
/// would have gone into it lasts as long as the process.
class Database {
 public:
  explicit Database(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}

  /// Finalists first, then the fastest; failures last.
  std::vector<Record> records(const Subject& subject);
  void store(const Subject& subject, std::span<const Record> records);

  /// Whether a search among the candidates that `scope` stands for has run to its end.
  bool searched(const Subject& subject, const std::string& scope);
  void mark_searched(const Subject& subject, const std::string& scope);

 private:
  struct Layer {
    std::filesystem::path path;
    std::optional<sqlite::Connection> connection{};
    bool readable = true;
    bool writable = false;
  };

  void open(Layer& layer, bool create);
  void read(const std::function<void(const sqlite::Connection&)>& query);
  void write(const std::function<void(const sqlite::Connection&)>& change);
  void give_up(Layer& layer, const std::exception& error);

  std::shared_ptr<const Settings> settings_;
  std::mutex mutex_;
  std::optional<sqlite::Connection> memory_;
  Layer user_{.path = settings_->database, .writable = !settings_->read_only};
  Layer site_{.path = settings_->site_database};
};

}  // namespace strop::detail
