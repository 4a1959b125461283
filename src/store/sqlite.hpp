// Owning handles for SQLite. Every failure is an Error with SQLite's message.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "strop/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace strop::detail::sqlite {

/// Another process has held its lock for too long.
class Locked : public Error {
 public:
  Locked() : Error(ErrorCode::io_failed, "database is locked") {}
};

class Statement {
 public:
  Statement(sqlite3* connection, const char* sql);

  /// Starts the statement afresh.
  template <class... Values>
  Statement& bind(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind_at(++index, values), ...);
    return *this;
  }

  /// Returns whether there is a row.
  bool step();

  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  void reset();
  void bind_at(int index, std::int64_t value);
  void bind_at(int index, double value);
  void bind_at(int index, std::string_view value);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

class Connection {
 public:
  enum class Mode { read, write, create };

  Connection(const std::filesystem::path& path, Mode mode);

  /// Whether it waits a while for another process's lock, as it does at first.
  void set_patient(bool patient) const;

  void execute(const char* sql) const;

  template <class... Values>
  Statement query(const char* sql, const Values&... values) const {
    Statement statement(handle_.get(), sql);
    statement.bind(values...);
    return statement;
  }

  /// The first column of the first row.
  std::int64_t integer(const char* sql) const;

  /// How many rows the last statement wrote or removed.
  std::size_t changes() const;

  /// Runs `body` under the write lock, and keeps all that it wrote or nothing.
  template <class Body>
  void transaction(Body body) const {
    execute("BEGIN IMMEDIATE");
    try {
      body();
      execute("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

 private:
  void roll_back() const noexcept;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace strop::detail::sqlite
