#include "store/sqlite.hpp"

#include <sqlite3.h>

namespace strop::detail::sqlite {
namespace {

/// How long to wait for another process's lock. Writers hold it for milliseconds.
constexpr int lock_timeout_ms = 10'000;

void check(sqlite3* connection, int status) {
  if (status == SQLITE_BUSY) throw Locked();
  if (status != SQLITE_OK) throw Error(ErrorCode::io_failed, sqlite3_errmsg(connection));
}

}  // namespace

Statement::Statement(sqlite3* connection, const char* sql) : handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  check(connection, sqlite3_prepare_v2(connection, sql, -1, &statement, nullptr));
  handle_.reset(statement);
}

void Statement::reset() { sqlite3_reset(handle_.get()); }

bool Statement::step() {
  const int status = sqlite3_step(handle_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) check(sqlite3_db_handle(handle_.get()), status);
  return status == SQLITE_ROW;
}

std::int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

double Statement::real(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string Statement::text(int column) const {
  const unsigned char* text = sqlite3_column_text(handle_.get(), column);
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

void Statement::bind_at(int index, std::int64_t value) {
  check(sqlite3_db_handle(handle_.get()), sqlite3_bind_int64(handle_.get(), index, value));
}

void Statement::bind_at(int index, double value) {
  check(sqlite3_db_handle(handle_.get()), sqlite3_bind_double(handle_.get(), index, value));
}

void Statement::bind_at(int index, std::string_view value) {
  check(sqlite3_db_handle(handle_.get()), sqlite3_bind_text(handle_.get(), index, value.empty() ? "" : value.data(),
                                                            static_cast<int>(value.size()), SQLITE_TRANSIENT));
}

Connection::Connection(const std::filesystem::path& path, Mode mode) : handle_(nullptr, sqlite3_close_v2) {
  const int flags = mode == Mode::read ? SQLITE_OPEN_READONLY
                                       : SQLITE_OPEN_READWRITE | (mode == Mode::create ? SQLITE_OPEN_CREATE : 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &connection, flags, nullptr);
  handle_.reset(connection);
  check(connection, status);
  set_patient(true);
}

void Connection::set_patient(bool patient) const { sqlite3_busy_timeout(handle_.get(), patient ? lock_timeout_ms : 0); }

void Connection::execute(const char* sql) const {
  check(handle_.get(), sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr));
}

std::int64_t Connection::integer(const char* sql) const {
  Statement statement = query(sql);
  return statement.step() ? statement.integer(0) : 0;
}

std::size_t Connection::changes() const { return sqlite3_changes(handle_.get()); }

void Connection::roll_back() const noexcept { sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

}  // namespace strop::detail::sqlite
