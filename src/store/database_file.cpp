#include <cmath>
#include <map>

#include "problem/fail.hpp"
#include "store/tables.hpp"
#include "strop/database.hpp"

namespace strop {
namespace {

using namespace detail;
using sqlite::Connection;

namespace fs = std::filesystem;

/// Runs `step`, and names the file in what it throws.
template <class Step>
auto naming(const fs::path& path, ErrorCode code, Step step) {
  try {
    return step();
  } catch (const std::runtime_error& error) {
    fail(code, "{}: {}", path.string(), error.what());
  }
}

std::vector<Subject> subjects(Connection& connection, const HistoryFilter& filter) {
  auto row = connection.query(
      "SELECT problem, device FROM subjects WHERE instr(problem, ?) AND instr(device, ?) ORDER BY device, kind, "
      "volume, problem",
      filter.problem, filter.device);
  std::vector<Subject> found;
  while (row.executeStep()) found.emplace_back(row.getColumn(0).getString(), row.getColumn(1).getString());
  return found;
}

/// Why a record could not have come from a search; empty if it could.
std::string fault_of(const Record& record) {
  const Measurement& measured = record.measurement;
  if (family_of(measured.kernel).empty()) return "it names no family";
  try {
    config_of(measured.kernel);
  } catch (const Error& error) {
    return error.what();
  }
  for (const double number : {measured.us, measured.spread, record.estimate_us}) {
    if (!std::isfinite(number) || number < 0) return fmt::format("it has a time or a spread of {}", number);
  }
  return {};
}

bool is_doomed(const Record& record, std::span<const Record> all, const Pruning& pruning) {
  const double days =
      (static_cast<double>(microseconds_since_1970()) - static_cast<double>(record.tuned_at)) / 86'400e6;
  // Of a search that was cut short before its finals, any record may be the winner.
  const auto outranks = [&](const Record& other) {
    const bool faster = other.measurement.us <= record.measurement.us;
    return other.finalist && (other.tuned_at == record.tuned_at || (other.tuned_at > record.tuned_at && faster));
  };
  return (pruning.older_than_days && days > *pruning.older_than_days) ||
         (pruning.losers && record.measurement.ok() && !record.finalist && std::ranges::any_of(all, outranks)) ||
         (pruning.superseded && is_superseded(record, all));
}

/// A winner counts only if it has met the default, so the families that it has beaten must stay known.
void mark_beaten(Connection& connection, const Subject& subject, std::span<const Record> all,
                 std::span<const Record> kept) {
  const auto passed = [](std::span<const Record> records) {
    std::map<std::string_view, std::vector<double>> times;
    for (const Record& record : records) {
      if (record.measurement.ok()) times[family_of(record.measurement.kernel)].push_back(record.measurement.us);
    }
    return times;
  };
  auto left = passed(kept);
  for (const auto& [family, times] : passed(all)) {
    const auto beats = [best = std::ranges::min(times)](const Record& record) {
      return record.finalist && record.measurement.us <= finalist_factor * best;
    };
    if (left[family].size() < times.size() && std::ranges::any_of(kept, beats))
      tables::add_search(connection, subject, pruned_mark(family));
  }
}

std::size_t prune_subject(Connection& connection, const Subject& subject, const Pruning& pruning) {
  const std::vector<Record> all = tables::records(connection, subject);
  std::vector<Record> kept = all;
  std::erase_if(kept, [&](const Record& record) { return is_doomed(record, all, pruning); });
  if (kept.size() == all.size()) return 0;

  // A search counts as done only while its winners are there.
  const auto finalists = [](const std::vector<Record>& records) {
    return std::ranges::count_if(records, &Record::finalist);
  };
  const Pruning without_age{pruning.superseded, pruning.losers};
  const bool expired = std::ranges::any_of(all, [&](const Record& record) {
    return record.finalist && is_doomed(record, all, pruning) && !is_doomed(record, all, without_age);
  });
  const auto erase = [&](const char* sql) { connection.query(sql, subject.problem, subject.device).executeStep(); };
  if (expired || finalists(kept) == 0) {
    erase("DELETE FROM searches WHERE subject = (SELECT id FROM subjects WHERE problem = ? AND device = ?)");
  }
  erase("DELETE FROM measurements WHERE subject = (SELECT id FROM subjects WHERE problem = ? AND device = ?)");
  if (kept.empty()) {
    erase("DELETE FROM subjects WHERE problem = ? AND device = ?");
  } else {
    tables::add_records(connection, subject, kept, false);
    mark_beaten(connection, subject, all, kept);
  }
  return all.size() - kept.size();
}

}  // namespace

DatabaseFile::DatabaseFile(const fs::path& path, Mode mode) : path_(path) {
  if (path.empty()) reject("none of --db, STROP_DB, STROP_CACHE_DIR, XDG_CACHE_HOME and HOME gives a database");
  naming(path, ErrorCode::invalid_argument, [&] {
    if (!fs::exists(path)) {
      if (mode != Mode::create) reject("there is no such file");
      tables::create_file(path);
    }
    // Even a reader may have to roll back what a killed writer left, where the file allows that.
    connection_ = std::make_shared<Connection>(path, Connection::Mode::write);
    if (mode == Mode::read) connection_->exec("PRAGMA query_only = 1");
    if (fs::file_size(path) == 0) {
      if (mode != Mode::create) reject("it is empty");
      tables::initialize(*connection_);
    }
    tables::check_format(*connection_, path);
  });
  try {
    tables::take_in_waiting(path, true);
  } catch (const std::runtime_error&) {
    return;  // The results go on waiting, for a process that may write.
  }
}

void DatabaseFile::for_each(const HistoryFilter& filter, const std::function<void(History)>& visit) const {
  for (const Subject& subject : naming(path_, ErrorCode::io_failed, [&] { return subjects(*connection_, filter); })) {
    visit(naming(path_, ErrorCode::io_failed, [&] {
      History history{subject.problem, subject.device, tables::records(*connection_, subject),
                      tables::searches(*connection_, subject)};
      sort_by_trust(history.records);
      return history;
    }));
  }
}

std::size_t DatabaseFile::add(const std::vector<History>& histories) {
  for (const History& history : histories) {
    if (history.problem.empty() || history.device.empty()) reject("a history lacks its problem or its device");
    for (const Record& record : history.records) {
      const std::string fault = fault_of(record);
      if (!fault.empty()) reject("the record '{}' of {}: {}", record.measurement.kernel, history.problem, fault);
    }
  }
  std::size_t taken = 0;
  naming(path_, ErrorCode::io_failed, [&] {
    connection_->transaction([&] {
      for (const auto& [problem, device, records, searches] : histories) {
        if (records.empty()) continue;
        taken += tables::add_records(*connection_, {problem, device}, records, true);
        for (const std::string& scope : searches) tables::add_search(*connection_, {problem, device}, scope);
      }
    });
  });
  return taken;
}

std::size_t DatabaseFile::prune(const HistoryFilter& filter, const Pruning& pruning) {
  if (!(pruning.older_than_days.value_or(0) >= 0)) reject("an age in days cannot be negative");
  std::size_t removed = 0;
  naming(path_, ErrorCode::io_failed, [&] {
    connection_->transaction([&] {
      for (const Subject& subject : subjects(*connection_, filter))
        removed += prune_subject(*connection_, subject, pruning);
    });
    if (removed != 0) connection_->exec("VACUUM");
  });
  return removed;
}

std::vector<std::string> DatabaseFile::check() const {
  std::vector<std::string> faults;
  try {
    for (auto row = connection_->query("PRAGMA integrity_check"); row.executeStep();) {
      if (row.getColumn(0).getString() != "ok") faults.push_back(row.getColumn(0).getString());
    }
    if (connection_->query("PRAGMA foreign_key_check").executeStep())
      faults.emplace_back("some rows belong to no problem");
    for (auto row = connection_->query("SELECT DISTINCT outcome FROM measurements"); row.executeStep();) {
      if (!parse_outcome(row.getColumn(0).getString()))
        faults.push_back(fmt::format("'{}' is not an outcome", row.getColumn(0).getString()));
    }
    for_each({}, [&](const History& history) {
      for (const Record& record : history.records) {
        const std::string fault = fault_of(record);
        if (!fault.empty())
          faults.push_back(fmt::format("'{}' of {}: {}", record.measurement.kernel, history.problem, fault));
      }
    });
  } catch (const std::runtime_error& error) {
    faults.emplace_back(error.what());
  }
  return faults;
}

}  // namespace strop
