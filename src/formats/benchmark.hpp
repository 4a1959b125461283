// A benchmark's results, as `strop bench --json` prints them: reading them back, comparing two, and their other forms.
#pragma once

#include <map>

#include "runtime/json.hpp"

namespace strop::formats {

/// The start of every such document.
Json benchmark_document();

bool is_benchmark(std::string_view text);
/// `source` names the text in messages.
Json parse_benchmark(std::string_view text, const std::string& source);

/// One page that needs no other file.
std::string format_report(const Json& benchmark);
/// A line for each row. A text that a spreadsheet would take for a formula gains an apostrophe.
std::string format_csv(const Json& benchmark);

/// Earlier results, against which rows are judged.
class Baseline {
 public:
  /// A change below `tolerance`, a fraction of the time, never counts.
  Baseline(Json benchmark, std::string source, double tolerance);

  const Json& benchmark() const { return benchmark_; }
  /// Whether it has a time for this row's `key`, or, where either lacks keys, for its `name`.
  bool covers(const Json& row) const { return find(row).has_value(); }
  bool is_slower(Json row) const;

  /// Gives each row a `verdict`, and the document a `comparison`. Returns how many rows are slower, or have failed.
  std::size_t judge(Json& benchmark) const;

 private:
  std::optional<std::size_t> find(const Json& row) const;
  void judge_row(Json& row) const;

  Json benchmark_;
  std::string source_;
  double tolerance_;
  std::map<std::pair<std::string, std::string>, std::size_t> by_key_and_name_;
  std::map<std::string, std::size_t> by_name_;
};

}  // namespace strop::formats
