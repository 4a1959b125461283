// Strop's CSV, as people and spreadsheets save it.
#include "formats/schema_row.hpp"
#include "formats/workload/readers.hpp"
#include "formats/workload/spelling.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::reject;

using Fields = std::vector<std::string>;

/// Yields a table's records. Quoted cells may hold delimiters, doubled quotes and line ends.
class Records {
 public:
  Records(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  std::string_view rest() const { return rest_; }
  /// Where the next record begins, from 1.
  std::size_t line() const { return line_; }

  /// Valid until the next call.
  const Fields& next() {
    ++line_;
    cells_.assign(1, {});
    bool quoted = false;
    std::size_t at = 0;
    for (; at < rest_.size() && at <= longest_line && (quoted || rest_[at] != '\n'); ++at) {
      const char letter = rest_[at];
      if (letter == '\n') ++line_;
      if (quoted && rest_.substr(at).starts_with("\"\"")) {
        cells_.back() += rest_[at++];
      } else if (letter == '"' && (quoted || trimmed(cells_.back()).empty())) {
        quoted = !quoted;
      } else if (letter == delimiter_ && !quoted) {
        cells_.emplace_back();
      } else {
        cells_.back() += letter;
      }
    }
    if (quoted) reject("a quote is never closed");
    require_short_line(at);
    rest_.remove_prefix(std::min(rest_.size(), at + 1));
    return cells_;
  }

 private:
  std::string_view rest_;
  char delimiter_;
  std::size_t line_ = 1;
  Fields cells_;
};

/// Comments count as blank, and so does the fence around a table that was pasted from a page.
bool is_blank(const Fields& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return trimmed(cell).empty(); }) ||
         trimmed(cells.front()).starts_with('#') || trimmed(cells.front()).starts_with("```");
}

bool is_header(const Fields& cells) {
  return !is_blank(cells) &&
         std::ranges::count_if(cells, [](const std::string& cell) { return is_known_column(column_name(cell)); }) >= 3;
}

/// The columns' names, with an empty one for each that is not Strop's.
Fields read_header(const Fields& cells, RowSink& sink) {
  Fields columns;
  for (const std::string& cell : cells) {
    std::string column = column_name(cell);
    if (is_known_column(column)) {
      if (std::ranges::count(columns, column) != 0) reject("the column {} stands twice", column);
    } else if (!column.empty()) {
      if (const std::string meant = intended_column(column); !meant.empty()) {
        reject("there is no column '{}'; did you mean {}?", trimmed(cell), meant);
      }
      sink.warn(fmt::format("the column '{}' is ignored", trimmed(cell)));
      column.clear();
    }
    columns.push_back(std::move(column));
  }
  return columns;
}

/// A spreadsheet's sums would pass for sizes. A problem that is merely named so says which operation it is.
bool is_total(const Fields& values, const Fields& columns) {
  const std::string label = column_name(values.front());
  const auto op = static_cast<std::size_t>(std::ranges::find(columns, "op") - columns.begin());
  return (label == "total" || label == "totals" || label == "grand_total") && op < columns.size() &&
         (op == 0 || op >= values.size() || trimmed(values[op]).empty());
}

void read_record(const Fields& values, const Fields& columns, bool decimal_comma, RowSink& sink) {
  if (is_total(values, columns)) return sink.warn("the row of totals is ignored");
  Cells cells(decimal_comma);
  bool is_short = false;
  for (std::size_t index = 0; index < std::max(values.size(), columns.size()); ++index) {
    if (index >= columns.size()) {
      if (trimmed(values[index]).empty()) continue;
      reject("the row has {} cells, but the header has {}", values.size(), columns.size());
    }
    if (columns[index].empty()) continue;
    is_short |= index >= values.size();
    if (!is_short) cells.add(columns[index], values[index]);
  }
  excuse_schema_columns(cells);
  if (is_short) {  // A lost delimiter shifts every later cell, and a file may have been cut short.
    sink.warn(fmt::format("the row has {} cells, but the header has {}; the rest take their defaults", values.size(),
                          columns.size()));
  }
  sink.add(cells);
}

}  // namespace

std::optional<char> table_delimiter(std::string_view text) {
  constexpr std::size_t latest_header = 100;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    try {
      for (Records records(text, delimiter); !records.rest().empty() && records.line() <= latest_header;) {
        const std::string_view above = text.substr(0, text.size() - records.rest().size());
        const Fields& cells = records.next();
        if (!is_header(cells)) continue;
        // The BLAS benchmarks print tables of their own, with m, n, k and transA, among their commands.
        const bool is_blas = std::ranges::any_of(cells, [](const auto& cell) { return column_name(cell) == "transa"; });
        return is_log(is_blas ? text : above) ? std::nullopt : std::optional(delimiter);
      }
    } catch (const Error&) {
      continue;  // With the wrong delimiter, quotes need not pair up.
    }
  }
  return std::nullopt;
}

void read_table(std::string_view text, char delimiter, RowSink& sink) {
  Fields header;
  Fields columns;
  for (Records records(text, delimiter); !records.rest().empty();) {
    sink.at(records.line(), [&] {
      const Fields& values = records.next();
      if (header.empty() && is_header(values)) {
        header = values;
        columns = read_header(header, sink);
      } else if (!header.empty() && !is_blank(values) && values != header) {
        read_record(values, columns, delimiter != ',', sink);
      }
    });
  }
}

}  // namespace strop::formats
