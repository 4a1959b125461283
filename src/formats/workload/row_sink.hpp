#pragma once

#include <functional>
#include <set>

#include "formats/workload.hpp"
#include "strop/error.hpp"

namespace strop::formats {

/// Of a row, or of a command with its continued lines.
inline constexpr std::size_t longest_line = std::size_t{1} << 20U;

/// `source:line`, or the source alone for line 0.
std::string place_of(const std::string& source, std::size_t line);

/// Where a reader puts what it finds in one file.
class RowSink {
 public:
  RowSink(Workload& workload, std::string source, const RowDefaults& defaults)
      : workload_(workload), source_(std::move(source)), defaults_(defaults) {}

  /// Runs `read` for one line. If that finds its problem `unsupported`, the line is skipped; any other error gains the
  /// file and the line.
  void at(std::size_t line, const std::function<void()>& read);

  void add(Cells& cells) { add(read_row(cells, defaults_)); }
  void add(Row row) { workload_.add(std::move(row)); }
  void skip(std::string reason) { workload_.skips.push_back({source_, line_, std::move(reason)}); }
  /// For a row of another tool's, which need not even be well formed.
  void skip(const Error& error) {
    workload_.skips.push_back({source_, line_, std::string(error.what()).substr(0, 1000), error.code()});
  }
  const RowDefaults& defaults() const { return defaults_; }
  void warn(std::string_view message);
  /// For what is likely to recur on every line.
  void warn_once(const std::string& message);
  bool has_warned(const std::string& message) const { return warned_.contains(message); }

 private:
  Workload& workload_;
  std::string source_;
  RowDefaults defaults_;
  std::size_t line_ = 0;
  std::set<std::string> warned_;
};

/// Yields a text's lines.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  /// Of the line that `next` will give, from 1.
  std::size_t number() const { return number_; }
  std::string_view next();

 private:
  std::string_view rest_;
  std::size_t number_ = 1;
};

/// Refuses a length beyond `longest_line`.
void require_short_line(std::size_t length);

}  // namespace strop::formats
