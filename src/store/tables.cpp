#include "store/tables.hpp"

#include <algorithm>
#include <chrono>
#include <random>

#include "problem/fail.hpp"
#include "runtime/held_signals.hpp"
#include "store/key_features.hpp"

namespace strop::detail {

Subject::Subject(const Problem& problem, const Target& target)
    : problem(problem.key()), device(fmt::format("{}|{}|{}", target.architecture, target.units, target.model)) {}

void sort_by_trust(std::vector<Record>& records) {
  std::ranges::stable_sort(records, {}, [](const Record& record) {
    return std::tuple(!record.measurement.ok(), !record.finalist, record.measurement.us);
  });
}

bool is_superseded(const Record& record, std::span<const Record> all) {
  return std::ranges::any_of(all, [&](const Record& other) {
    return other.tuned_at > record.tuned_at && other.version != record.version &&
           family_of(other.measurement.kernel) == family_of(record.measurement.kernel);
  });
}

std::int64_t microseconds_since_1970() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

namespace tables {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t application_id = 0x53747270;  // "Strp"
constexpr std::int64_t format_version = 1;
/// On each side of a problem's volume.
constexpr std::int64_t most_relatives = 64;

// The journal stays SQLite's default, not WAL: that works on network file systems and from read-only directories.
constexpr const char* schema = R"(
  CREATE TABLE IF NOT EXISTS subjects (
    id INTEGER PRIMARY KEY, problem TEXT NOT NULL, device TEXT NOT NULL, kind TEXT NOT NULL, volume REAL NOT NULL,
    UNIQUE (problem, device));
  CREATE INDEX IF NOT EXISTS subjects_by_volume ON subjects (kind, device, volume);
  CREATE TABLE IF NOT EXISTS measurements (
    subject INTEGER NOT NULL REFERENCES subjects, candidate TEXT NOT NULL, version TEXT NOT NULL,
    outcome TEXT NOT NULL, reason TEXT NOT NULL, us REAL NOT NULL, spread REAL NOT NULL,
    workspace_bytes INTEGER NOT NULL, finalist INTEGER NOT NULL, tuned_at INTEGER NOT NULL, estimate_us REAL NOT NULL,
    PRIMARY KEY (subject, candidate, version)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS searches (
    subject INTEGER NOT NULL REFERENCES subjects, scope TEXT NOT NULL,
    PRIMARY KEY (subject, scope)) WITHOUT ROWID;
)";

// The waiting file is emptied and not removed, since other processes may have it open.
constexpr const char* move_waiting = R"(
  BEGIN EXCLUSIVE;
  INSERT OR IGNORE INTO main.subjects SELECT NULL, problem, device, kind, volume FROM waiting.subjects;
  INSERT OR REPLACE INTO main.measurements
    SELECT own.id, candidate, version, outcome, reason, us, spread, workspace_bytes, finalist, tuned_at, estimate_us
    FROM waiting.measurements JOIN waiting.subjects AS other ON subject = other.id
    JOIN main.subjects AS own USING (problem, device);
  INSERT OR IGNORE INTO main.searches
    SELECT own.id, scope FROM waiting.searches JOIN waiting.subjects AS other ON subject = other.id
    JOIN main.subjects AS own USING (problem, device);
  DELETE FROM waiting.measurements;
  DELETE FROM waiting.searches;
  DELETE FROM waiting.subjects;
  COMMIT;
)";

/// The subject's row, which is made if need be.
std::int64_t enrol(Connection& connection, const Subject& subject) {
  const KeyFeatures features(subject.problem);
  connection
      .query("INSERT OR IGNORE INTO subjects VALUES (NULL, ?, ?, ?, ?)", subject.problem, subject.device, features.kind,
             features.volume())
      .executeStep();
  auto row =
      connection.query("SELECT id FROM subjects WHERE problem = ? AND device = ?", subject.problem, subject.device);
  row.executeStep();
  return row.getColumn(0).getInt64();
}

}  // namespace

void initialize(Connection& connection) {
  connection.transaction([&] {
    connection.exec(schema);
    connection.exec(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, format_version).c_str());
  });
}

// Publishes the file whole, so that a process that races this one never finds it empty.
void create_file(const fs::path& path) {
  const fs::path directory = fs::absolute(path).parent_path();
  if (fs::create_directories(directory)) fs::permissions(directory, fs::perms::owner_all);
  const fs::path draft = fmt::format("{}.{:x}.new", path.string(), std::random_device{}());
  const auto make = [](const fs::path& file) {
    Connection connection(file, Connection::Mode::create);
    initialize(connection);
  };
  const HeldSignals held;
  std::error_code error;
  try {
    make(draft);
    fs::create_hard_link(draft, path, error);
    if (error && !fs::exists(path)) make(path);  // No hard links here.
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
  fs::remove(draft, error);
}

void check_format(Connection& connection, const fs::path& path) {
  if (connection.execAndGet("PRAGMA application_id").getInt64() != application_id) {
    fail(ErrorCode::io_failed, "it is not a Strop database");
  }
  if (const std::int64_t version = connection.execAndGet("PRAGMA user_version").getInt64(); version != format_version) {
    fail(ErrorCode::io_failed, "it has format version {}, but this release knows {}", version, format_version);
  }
  // SQLite notices missing pages, but reads the missing end of the last one as zeros.
  if (fs::file_size(path) % connection.execAndGet("PRAGMA page_size").getInt64() != 0)
    fail(ErrorCode::io_failed, "it is cut short");
}

fs::path waiting_path(const fs::path& path) {
  std::error_code unreachable;
  fs::path real = fs::weakly_canonical(path, unreachable);
  return real.empty() ? real : real += "-waiting";
}

bool is_empty(Connection& connection) { return !connection.query("SELECT 1 FROM subjects LIMIT 1").executeStep(); }

void take_in_waiting(const fs::path& path, bool patient) {
  const fs::path waiting = waiting_path(path);
  if (!fs::exists(waiting)) return;
  Connection source(waiting, Connection::Mode::write);
  check_format(source, waiting);
  if (is_empty(source)) return;
  Connection connection(path, Connection::Mode::write);
  connection.set_patient(patient);
  check_format(connection, path);
  connection.query("ATTACH ? AS waiting", waiting.string()).executeStep();
  connection.exec(move_waiting);
}

std::vector<Record> records(Connection& connection, const Subject& subject) {
  auto row = connection.query(
      "SELECT candidate, outcome, reason, us, spread, workspace_bytes, version, finalist, tuned_at, estimate_us "
      "FROM subjects JOIN measurements ON subject = id WHERE problem = ? AND device = ?",
      subject.problem, subject.device);
  std::vector<Record> found;
  while (row.executeStep()) {
    const Outcome outcome = parse_outcome(row.getColumn(1).getString()).value_or(Outcome::run_failed);
    found.push_back({{row.getColumn(0).getString(), outcome, row.getColumn(2).getString(), row.getColumn(3).getDouble(),
                      row.getColumn(4).getDouble(), static_cast<std::size_t>(row.getColumn(5).getInt64())},
                     row.getColumn(6).getString(),
                     row.getColumn(7).getInt64() != 0,
                     row.getColumn(8).getInt64(),
                     row.getColumn(9).getDouble()});
  }
  return found;
}

std::vector<std::string> searches(Connection& connection, const Subject& subject) {
  auto row =
      connection.query("SELECT scope FROM subjects JOIN searches ON subject = id WHERE problem = ? AND device = ?",
                       subject.problem, subject.device);
  std::vector<std::string> scopes;
  while (row.executeStep()) scopes.push_back(row.getColumn(0).getString());
  return scopes;
}

std::size_t add_records(Connection& connection, const Subject& subject, std::span<const Record> records,
                        bool keep_later) {
  const std::int64_t id = enrol(connection, subject);
  auto insert = connection.query(
      "INSERT OR REPLACE INTO measurements SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11 "
      "WHERE NOT (?12 AND EXISTS (SELECT 1 FROM measurements "
      "WHERE subject = ?1 AND candidate = ?2 AND version = ?3 AND tuned_at >= ?10))");
  std::size_t taken = 0;
  for (const auto& [measured, version, finalist, tuned_at, estimate_us] : records) {
    insert.reset();
    SQLite::bind(insert, id, measured.kernel, version, std::string(name_of(measured.outcome)), measured.reason,
                 measured.us, measured.spread, static_cast<std::int64_t>(measured.workspace_bytes),
                 std::int64_t{finalist ? 1 : 0}, tuned_at, estimate_us, std::int64_t{keep_later ? 1 : 0});
    taken += insert.exec();
  }
  return taken;
}

void add_search(Connection& connection, const Subject& subject, const std::string& scope) {
  connection.query("INSERT OR IGNORE INTO searches VALUES (?, ?)", enrol(connection, subject), scope).executeStep();
}

std::vector<Subject> relatives(Connection& connection, const Subject& subject, double widest_gap,
                               std::string_view family) {
  const KeyFeatures features(subject.problem);
  const std::string sql = fmt::format(
      "SELECT * FROM ({0} AND volume >= ?3 AND volume <= ?3 + ?4 ORDER BY volume LIMIT ?5) UNION ALL "
      "SELECT * FROM ({0} AND volume < ?3 AND volume >= ?3 - ?4 ORDER BY volume DESC LIMIT ?5) UNION ALL "
      "SELECT problem, device FROM subjects WHERE problem = ?6 AND device != ?2",
      "SELECT problem, device FROM subjects WHERE kind = ?1 AND device = ?2 AND (?7 = '' "
      "OR EXISTS (SELECT 1 FROM measurements WHERE subject = id AND candidate BETWEEN ?7 AND ?7 || ';') "
      "OR EXISTS (SELECT 1 FROM searches WHERE subject = id AND scope = ?8))");
  auto row = connection.query(sql.c_str(), features.kind, subject.device, features.volume(), widest_gap, most_relatives,
                              subject.problem, std::string(family), pruned_mark(family));
  std::vector<Subject> found;
  while (row.executeStep()) found.emplace_back(row.getColumn(0).getString(), row.getColumn(1).getString());
  return found;
}

}  // namespace tables
}  // namespace strop::detail
