// How Strop uses SQLiteCpp. Every failure is a `std::runtime_error` with SQLite's message.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <sqlite3.h>

#include <filesystem>

namespace strop::detail::sqlite {

/// Whether another process has held its lock for too long.
inline bool is_lock(const std::exception& error) {
  const auto* own = dynamic_cast<const SQLite::Exception*>(&error);
  return own != nullptr && own->getErrorCode() == SQLITE_BUSY;
}

class Connection : public SQLite::Database {
 public:
  enum class Mode { read = SQLITE_OPEN_READONLY, write = SQLITE_OPEN_READWRITE, create = write | SQLITE_OPEN_CREATE };

  Connection(const std::filesystem::path& path, Mode mode)
      : Database(path.c_str(), static_cast<int>(mode), patience_ms) {}

  /// Whether it waits a while for another process's lock, as it does at first.
  void set_patient(bool patient) { setBusyTimeout(patient ? patience_ms : 0); }

  template <class... Values>
  SQLite::Statement query(const char* sql, const Values&... values) const {
    SQLite::Statement statement(*this, sql);
    if constexpr (sizeof...(values) != 0) SQLite::bind(statement, values...);
    return statement;
  }

  /// Runs `body` under the write lock, and keeps all that it wrote or nothing.
  template <class Body>
  void transaction(Body body) {
    SQLite::Transaction all(*this, SQLite::TransactionBehavior::IMMEDIATE);
    body();
    all.commit();
  }

 private:
  static constexpr int patience_ms = 10'000;  ///< Writers hold the lock for milliseconds.
};

}  // namespace strop::detail::sqlite
