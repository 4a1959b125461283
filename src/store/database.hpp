#pragma once

#include "runtime/settings.hpp"
#include "store/tables.hpp"

namespace strop::detail {

/// The user's tuning database over the site's. It never fails: a file that cannot be used gets one warning, and what
/// would have gone into it lasts as long as the process. While the user's is locked, results wait in a file beside it.
class Database {
 public:
  explicit Database(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  /// Finalists first, then the fastest; failures last.
  std::vector<Record> records(const Subject& subject);
  void store(const Subject& subject, std::span<const Record> records);

  /// Whether a search among the candidates that `scope` stands for has run to its end.
  bool searched(const Subject& subject, const std::string& scope);
  void mark_searched(const Subject& subject, const std::string& scope);

  /// What else has been tuned, nearest first: problems that differ only in their sizes, each by at most `ratio`, and
  /// this problem on other models of device. A `family` leaves out those for which it has not been tried.
  std::vector<Subject> neighbours(const Subject& subject, double ratio, std::string_view family = {});
  /// The few neighbours on this model of device that are close enough for their winners to be used untried.
  std::vector<Subject> tuned_neighbours(const Subject& subject, std::string_view family);

 private:
  struct Layer {
    std::filesystem::path path;
    std::optional<sqlite::Connection> connection{};
    bool readable = true;
    bool writable = false;
    bool locked = false;  ///< It has been waited for in vain, and is only tried until it is free.
  };

  void open(Layer& layer, bool create);
  void read(const std::function<void(sqlite::Connection&)>& query);
  void write(const std::function<void(sqlite::Connection&)>& change);
  bool write(Layer& layer, const std::function<void(sqlite::Connection&)>& change);
  bool has_waiting();
  void catch_up(bool patient);
  void note_lock(Layer& layer);
  void give_up(Layer& layer, const std::exception& error);

  std::shared_ptr<const Settings> settings_;
  ForkSafeMutex mutex_;
  std::optional<sqlite::Connection> memory_;
  Layer user_{.path = settings_->database, .writable = !settings_->read_only};
  Layer waiting_{.path = tables::waiting_path(user_.path), .writable = user_.writable};
  Layer site_{.path = settings_->site_database};
};

}  // namespace strop::detail
