#include "tune/database.hpp"

#include <unistd.h>

#include <algorithm>
#include <random>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

namespace fs = std::filesystem;
using sqlite::Connection;

constexpr std::int64_t application_id = 0x53747270;  // "Strp"
constexpr std::int64_t format_version = 1;

// The journal stays SQLite's default, not WAL: that works on network file systems and from read-only directories.
constexpr const char* schema = R"(
  CREATE TABLE IF NOT EXISTS measurements (
    problem TEXT NOT NULL, device TEXT NOT NULL, candidate TEXT NOT NULL, version TEXT NOT NULL,
    outcome TEXT NOT NULL, reason TEXT NOT NULL, us REAL NOT NULL, spread REAL NOT NULL,
    workspace_bytes INTEGER NOT NULL, finalist INTEGER NOT NULL, tuned_at INTEGER NOT NULL,
    PRIMARY KEY (problem, device, candidate, version)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS searches (
    problem TEXT NOT NULL, device TEXT NOT NULL, scope TEXT NOT NULL,
    PRIMARY KEY (problem, device, scope)) WITHOUT ROWID;
)";

void initialize(const Connection& connection) {
  connection.transaction([&] {
    connection.execute(schema);
    connection.execute(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, format_version).c_str());
  });
}

/// Publishes the file whole, so that a process that races this one never finds it empty.
void create_file(const fs::path& path) {
  if (fs::create_directories(path.parent_path())) fs::permissions(path.parent_path(), fs::perms::owner_all);
  const fs::path draft = fmt::format("{}.{:x}.new", path.string(), std::random_device{}());
  std::error_code error;
  try {
    initialize(Connection(draft, Connection::Mode::create));
    fs::create_hard_link(draft, path, error);
    if (error && !fs::exists(path)) initialize(Connection(path, Connection::Mode::create));  // No hard links here.
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
  fs::remove(draft, error);
}

void check_format(const Connection& connection) {
  if (connection.integer("PRAGMA application_id") != application_id) {
    fail(ErrorCode::io_failed, "it is not a Strop database");
  }
  if (const std::int64_t version = connection.integer("PRAGMA user_version"); version != format_version) {
    fail(ErrorCode::io_failed, "it has format version {}, but this release knows {}", version, format_version);
  }
}

Outcome outcome_named(const std::string& name) {
  for (const Outcome outcome : {Outcome::ok, Outcome::wrong_result, Outcome::out_of_bounds, Outcome::build_failed}) {
    if (name_of(outcome) == name) return outcome;
  }
  return Outcome::run_failed;
}

}  // namespace

Subject::Subject(const Problem& problem, const Target& target)
    : problem(problem.key()), device(fmt::format("{}|{}|{}", target.architecture, target.units, target.model)) {}

void Database::open(Layer& layer, bool create) {
  if (layer.connection || layer.path.empty()) return;
  if (!fs::exists(layer.path)) {
    if (&layer == &site_) fail(ErrorCode::io_failed, "there is no such file");
    if (!create) return;
    create_file(layer.path);
  }
  const bool empty = fs::file_size(layer.path) == 0;
  Connection connection(layer.path, layer.writable ? Connection::Mode::write : Connection::Mode::read);
  if (empty) {
    settings_->log.warn(fmt::format("the tuning database {} is empty", layer.path.string()));
    if (!create) return;
    initialize(connection);
  }
  try {
    check_format(connection);
  } catch (const Error&) {
    layer.readable = false;
    throw;
  }
  layer.connection = std::move(connection);
}

void Database::give_up(Layer& layer, const std::exception& error) {
  settings_->log.warn(fmt::format("the tuning database {} is left as it is, and nothing more is stored in it: {}",
                                  layer.path.string(), error.what()));
  layer.writable = false;
}

void Database::read(const std::function<void(const Connection&)>& query) {
  const std::scoped_lock lock(mutex_);
  if (memory_) query(*memory_);
  for (Layer* layer : {&user_, &site_}) {
    if (!layer->readable) continue;
    try {
      open(*layer, false);
      if (layer->connection) query(*layer->connection);
    } catch (const std::runtime_error& error) {
      // A layer that failed a write has had its warning.
      if (layer->writable || !memory_ || layer == &site_) give_up(*layer, error);
      layer->readable = false;
    }
  }
}

void Database::write(const std::function<void(const Connection&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (user_.writable && user_.path.empty()) {
    settings_->log.warn(
        "tuning results are not stored, since none of STROP_DB, STROP_CACHE_DIR, XDG_CACHE_HOME and "
        "HOME gives a place for tuning.db");
  } else if (user_.writable) {
    try {
      open(user_, true);
      const Connection& connection = user_.connection.value();
      connection.transaction([&] { change(connection); });
      return;
    } catch (const std::runtime_error& error) {
      give_up(user_, error);
    }
  }
  if (!memory_) initialize(memory_.emplace(":memory:", Connection::Mode::create));
  change(*memory_);
}

std::vector<Record> Database::records(const Subject& subject) {
  std::vector<Record> found;
  std::set<std::pair<std::string, std::string>> seen;  // An upper layer hides the same record in a lower one.
  read([&](const Connection& connection) {
    auto row = connection.query(
        "SELECT candidate, outcome, reason, us, spread, workspace_bytes, version, finalist, tuned_at "
        "FROM measurements WHERE problem = ? AND device = ?",
        subject.problem, subject.device);
    while (row.step()) {
      if (!seen.emplace(row.text(0), row.text(6)).second) continue;
      found.push_back({{row.text(0), outcome_named(row.text(1)), row.text(2), row.real(3), row.real(4),
                        static_cast<std::size_t>(row.integer(5))},
                       row.text(6),
                       row.integer(7) != 0,
                       row.integer(8)});
    }
  });
  std::ranges::stable_sort(found, {}, [](const Record& record) {
    return std::tuple(!record.measurement.ok(), !record.finalist, record.measurement.us);
  });
  return found;
}

void Database::store(const Subject& subject, std::span<const Record> records) {
  if (records.empty()) return;
  write([&](const Connection& connection) {
    for (const auto& [measured, version, finalist, tuned_at] : records) {
      connection
          .query("INSERT OR REPLACE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", subject.problem,
                 subject.device, measured.kernel, version, name_of(measured.outcome), measured.reason, measured.us,
                 measured.spread, static_cast<std::int64_t>(measured.workspace_bytes), std::int64_t{finalist ? 1 : 0},
                 tuned_at)
          .step();
    }
  });
}

bool Database::searched(const Subject& subject, const std::string& scope) {
  bool found = false;
  read([&](const Connection& connection) {
    found |= connection
                 .query("SELECT 1 FROM searches WHERE problem = ? AND device = ? AND scope = ?", subject.problem,
                        subject.device, scope)
                 .step();
  });
  return found;
}

void Database::mark_searched(const Subject& subject, const std::string& scope) {
  write([&](const Connection& connection) {
    connection.query("INSERT OR IGNORE INTO searches VALUES (?, ?, ?)", subject.problem, subject.device, scope).step();
  });
}

}  // namespace strop::detail
