#include "store/database.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "problem/fail.hpp"
#include "store/key_features.hpp"

namespace strop::detail {

namespace fs = std::filesystem;
using sqlite::Connection;

Database::~Database() {
  if (user_.locked) catch_up(true);
}

void Database::open(Layer& layer, bool create) {
  if (layer.connection) layer.connection->set_patient(!layer.locked);
  if (layer.connection || layer.path.empty()) return;
  if (!fs::exists(layer.path)) {
    if (&layer == &site_) fail(ErrorCode::io_failed, "there is no such file");
    if (!create) return;
    tables::create_file(layer.path);
  }
  const bool empty = fs::file_size(layer.path) == 0;
  Connection connection(layer.path, layer.writable ? Connection::Mode::write : Connection::Mode::read);
  connection.set_patient(!layer.locked);
  if (empty) {
    settings_->log.warn(fmt::format("the tuning database {} is empty", layer.path.string()));
    if (!create) return;
    tables::initialize(connection);
  }
  try {
    tables::check_format(connection, layer.path);
  } catch (const std::runtime_error& error) {
    if (!sqlite::is_lock(error)) layer.readable = false;
    throw;
  }
  layer.connection = std::move(connection);
}

void Database::give_up(Layer& layer, const std::exception& error) {
  settings_->log.warn(fmt::format("the tuning database {} is left as it is, and nothing more is stored in it: {}",
                                  layer.path.string(), error.what()));
  layer.writable = false;
}

void Database::note_lock(Layer& layer) {
  settings_->log.warn(fmt::format(
      "the tuning database {} is locked; what is measured meanwhile is stored once it is free", layer.path.string()));
  layer.locked = true;
}

bool Database::has_waiting() try {
  if (waiting_.readable) open(waiting_, false);
  return waiting_.readable && waiting_.connection && !tables::is_empty(*waiting_.connection);
} catch (const std::runtime_error&) {
  return false;  // Reading it gives the warning.
}

void Database::catch_up(bool patient) try {
  if (!user_.writable || !has_waiting()) return;
  tables::take_in_waiting(user_.path, patient);
  user_.locked = false;
} catch (const std::runtime_error&) {
  return;  // The results go on waiting, and are read where they are.
}

void Database::read(const std::function<void(Connection&)>& query) {
  const std::scoped_lock lock(mutex_);
  if (memory_) query(*memory_);
  catch_up(false);
  for (Layer* layer : {&waiting_, &user_, &site_}) {
    if (!layer->readable) continue;
    try {
      open(*layer, false);
      if (layer->connection) query(*layer->connection);
      // One that can be read may still be locked against writing.
      if (layer->locked && !has_waiting()) layer->locked = false;
    } catch (const std::runtime_error& error) {
      if (sqlite::is_lock(error)) {
        note_lock(*layer);
        continue;
      }
      // A layer that failed a write has had its warning.
      if (layer->writable || !memory_ || layer == &site_) give_up(*layer, error);
      layer->readable = false;
    }
  }
}

bool Database::write(Layer& layer, const std::function<void(Connection&)>& change) {
  if (!layer.writable) return false;
  try {
    open(layer, true);
    // What waits is older, so it goes first.
    if (&layer == &user_ && has_waiting()) tables::take_in_waiting(layer.path, !layer.locked);
    Connection& connection = layer.connection.value();
    connection.transaction([&] { change(connection); });
    layer.locked = false;
    return true;
  } catch (const std::runtime_error& error) {
    sqlite::is_lock(error) ? note_lock(layer) : give_up(layer, error);
  }
  return false;
}

void Database::write(const std::function<void(Connection&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (user_.writable && user_.path.empty()) {
    settings_->log.warn(
        "tuning results are not stored, since none of STROP_DB, STROP_CACHE_DIR, XDG_CACHE_HOME and "
        "HOME gives a place for tuning.db");
  } else if (write(user_, change) || (user_.writable && write(waiting_, change))) {
    return;
  }
  if (!memory_) tables::initialize(memory_.emplace(":memory:", Connection::Mode::create));
  change(*memory_);
}

std::vector<Record> Database::records(const Subject& subject) {
  std::vector<Record> found;
  std::set<std::pair<std::string, std::string>> seen;  // An upper layer hides the same record in a lower one.
  read([&](Connection& connection) {
    for (Record& record : tables::records(connection, subject)) {
      if (seen.emplace(record.measurement.kernel, record.version).second) found.push_back(std::move(record));
    }
  });
  sort_by_trust(found);
  return found;
}

void Database::store(const Subject& subject, std::span<const Record> records) {
  if (records.empty()) return;
  write([&](Connection& connection) { tables::add_records(connection, subject, records, false); });
}

bool Database::searched(const Subject& subject, const std::string& scope) {
  bool found = false;
  read([&](Connection& connection) { found |= std::ranges::count(tables::searches(connection, subject), scope) != 0; });
  return found;
}

void Database::mark_searched(const Subject& subject, const std::string& scope) {
  write([&](Connection& connection) { tables::add_search(connection, subject, scope); });
}

std::vector<Subject> Database::neighbours(const Subject& subject, double ratio, std::string_view family) {
  const std::vector<double> own = KeyFeatures(subject.problem).sizes;
  const double reach = std::log2(ratio) + 1e-9;
  std::set<std::pair<double, Subject>> by_distance;
  read([&](Connection& connection) {
    for (Subject& other : tables::relatives(connection, subject, reach * static_cast<double>(own.size()), family)) {
      const std::vector<double> sizes = KeyFeatures(other.problem).sizes;
      if (other == subject || sizes.size() != own.size()) continue;
      double distance = other.device == subject.device ? 0 : 1;
      bool within = true;
      for (std::size_t index = 0; index < own.size(); ++index) {
        distance += std::abs(sizes[index] - own[index]);
        within &= std::abs(sizes[index] - own[index]) <= reach;
      }
      if (within) by_distance.emplace(distance, std::move(other));
    }
  });
  std::vector<Subject> found;
  found.reserve(by_distance.size());
  for (const auto& [distance, other] : by_distance) found.push_back(other);
  return found;
}

std::vector<Subject> Database::tuned_neighbours(const Subject& subject, std::string_view family) {
  constexpr double largest_ratio = 2;
  constexpr std::size_t most_found = 8;
  std::vector<Subject> found;
  for (Subject& other : neighbours(subject, largest_ratio, family)) {
    if (other.device == subject.device && found.size() < most_found) found.push_back(std::move(other));
  }
  return found;
}

}  // namespace strop::detail
