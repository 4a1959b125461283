#include "formats/workload.hpp"

#include <numeric>
#include <sstream>

#include "problem/fail.hpp"
#include "runtime/text_file.hpp"

namespace strop::formats {
namespace {

using detail::reject;

constexpr std::size_t longest_record = 65'536;

/// Yields a table's records. Quoted cells may hold delimiters, doubled quotes and line ends.
class Records {
 public:
  Records(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  bool done() const { return rest_.empty(); }
  /// Where the last record began, from 1.
  std::size_t line() const { return line_; }

  std::vector<std::string> next() {
    line_ = next_line_++;
    std::vector<std::string> cells(1);
    bool quoted = false;
    std::size_t at = 0;
    for (; at < rest_.size() && (quoted || rest_[at] != '\n'); ++at) {
      const char letter = rest_[at];
      if (at == longest_record) reject("the row is longer than the limit of {} bytes", longest_record);
      if (letter == '\n') ++next_line_;
      if (quoted && rest_.substr(at).starts_with("\"\"")) {
        cells.back() += rest_[at++];
      } else if (letter == '"' && (quoted || trimmed(cells.back()).empty())) {
        quoted = !quoted;
      } else if (letter == delimiter_ && !quoted) {
        cells.emplace_back();
      } else {
        cells.back() += letter;
      }
    }
    if (quoted) reject("a quote is never closed");
    rest_.remove_prefix(std::min(rest_.size(), at + 1));
    return cells;
  }

 private:
  std::string_view rest_;
  char delimiter_;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
};

std::string column_name(std::string_view heading) {
  std::string name = lower_case(trimmed(heading));
  std::ranges::replace_if(
      name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

bool is_known(std::string_view column) { return std::ranges::count(known_columns(), column) != 0; }

/// Counts insertions, deletions, changes and swaps of neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      cost[i][j] = i == 0 || j == 0 ? i + j
                                    : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                                                cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

/// The known column that an unknown one was probably meant to be, or empty.
std::string intended(const std::string& column) {
  if (column.starts_with("padding")) return "pad" + column.substr(7);
  if (column == "activation" || column == "bias") return "epilogue";
  if (column == "batch_size") return "n or batch";
  for (const std::size_t distance : {1, 2}) {
    for (const std::string_view known : known_columns()) {
      // Short names lie close to many innocent words, and `name` changes no problem.
      const bool long_enough = known.size() >= (distance == 1 ? 3 : 7) && known != "name";
      if (long_enough && column.size() <= known.size() + distance && edit_distance(column, known) <= distance) {
        return std::string(known);
      }
    }
  }
  return {};
}

/// Comments count as blank, and so does the fence around a table that was pasted from a page.
bool is_blank(const std::vector<std::string>& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return trimmed(cell).empty(); }) ||
         trimmed(cells.front()).starts_with('#') || trimmed(cells.front()).starts_with("```");
}

bool is_header(const std::vector<std::string>& cells) {
  return !is_blank(cells) &&
         std::ranges::count_if(cells, [](const std::string& cell) { return is_known(column_name(cell)); }) >= 3;
}

/// The delimiter that makes one of the first lines a header.
std::optional<char> find_delimiter(std::string_view text) {
  constexpr std::size_t latest_header = 100;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    try {
      for (Records records(text, delimiter); !records.done() && records.line() < latest_header;) {
        if (is_header(records.next())) return delimiter;
      }
    } catch (const Error&) {
      continue;  // With the wrong delimiter, quotes need not pair up.
    }
  }
  return std::nullopt;
}

/// The columns' names, with an empty one for each that is not Strop's.
std::vector<std::string> read_header(const std::vector<std::string>& cells, const std::string& source,
                                     Workload& workload) {
  std::vector<std::string> columns;
  for (const std::string& cell : cells) {
    std::string column = column_name(cell);
    if (is_known(column) && std::ranges::count(columns, column) != 0) reject("the column {} stands twice", column);
    if (!column.empty() && !is_known(column)) {
      if (const std::string meant = intended(column); !meant.empty()) {
        reject("there is no column '{}'; did you mean {}?", trimmed(cell), meant);
      }
      workload.warnings.push_back(fmt::format("{}: the column '{}' is ignored", source, trimmed(cell)));
      column.clear();
    }
    columns.push_back(std::move(column));
  }
  return columns;
}

Workload parse_table(std::string_view text, char delimiter, const std::string& source, const RowDefaults& defaults) {
  Workload workload;
  Records records(text, delimiter);
  try {
    std::vector<std::string> header = records.next();
    while (!is_header(header)) header = records.next();
    const std::vector<std::string> columns = read_header(header, source, workload);
    std::size_t named = columns.size();
    while (columns[named - 1].empty()) --named;
    while (!records.done()) {
      const std::vector<std::string> values = records.next();
      if (is_blank(values) || values == header) continue;
      if (values.size() < named) {  // A lost delimiter shifts every later cell, and a file may have been cut short.
        workload.warnings.push_back(
            fmt::format("{}:{}: the row has {} cells, but the header has {}; the rest take their defaults", source,
                        records.line(), values.size(), columns.size()));
      }
      Cells cells(delimiter != ',');
      for (std::size_t index = 0; index < values.size(); ++index) {
        if (index >= columns.size() && !trimmed(values[index]).empty()) {
          reject("the row has {} cells, but the header has {}", values.size(), columns.size());
        }
        if (index < columns.size() && !columns[index].empty()) cells.add(columns[index], values[index]);
      }
      workload.rows.push_back(read_row(cells, fmt::format("row{}", workload.rows.size() + 1), defaults));
    }
  } catch (const Error& error) {
    reject("{}:{}: {}", source, records.line(), error.what());
  }
  return workload;
}

Row parse_words(const std::string& line, const RowDefaults& defaults) {
  Cells cells;
  std::string operation = "problem";
  std::istringstream words(line);
  bool first = true;
  for (std::string word; words >> word; first = false) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos && first) {
      cells.add("op", operation = lower_case(word));
      continue;
    }
    if (equals == std::string::npos || equals + 1 == word.size()) reject("'{}' is not column=value", word);
    const std::string column = column_name(word.substr(0, equals));
    if (!is_known(column)) {
      const std::string meant = intended(column);
      reject("there is no column '{}'{}", column, meant.empty() ? "" : "; did you mean " + meant + "?");
    }
    cells.add(column, word.substr(equals + 1));
  }
  return read_row(cells, operation, defaults);
}

Workload parse_lines(std::string_view text, const std::string& source, const RowDefaults& defaults) {
  Workload workload;
  for (Records records(text, '\n'); !records.done();) {
    try {
      const std::vector<std::string> line = records.next();
      if (is_blank(line)) continue;
      if (line.front().find('=') == std::string::npos) {
        reject(
            "this is neither a CSV header with columns such as op, m, n and k, nor a problem such as "
            "'gemm m=64 n=64 k=64'");
      }
      workload.rows.push_back(parse_words(line.front(), defaults));
    } catch (const Error& error) {
      reject("{}:{}: {}", source, records.line(), error.what());
    }
  }
  return workload;
}

}  // namespace

Workload parse_workload(std::string_view text, const std::string& source, const RowDefaults& defaults) {
  const std::optional<char> delimiter = find_delimiter(text);
  Workload workload = delimiter ? parse_table(text, *delimiter, source, defaults) : parse_lines(text, source, defaults);
  if (workload.rows.empty()) reject("{}: it holds no problem", source);
  return workload;
}

Workload read_workload(std::span<const std::string> arguments, const RowDefaults& defaults) {
  const auto is_word = [](const std::string& argument) {
    std::error_code ignored;
    return argument.find('=') != std::string::npos && !std::filesystem::exists(argument, ignored);
  };
  if (std::ranges::any_of(arguments, is_word)) {
    return {{parse_words(fmt::to_string(fmt::join(arguments, " ")), defaults)}, {}};
  }
  Workload all;
  for (const std::string& path : arguments) {
    Workload one = parse_workload(detail::read_text_file(path), path == "-" ? "standard input" : path, defaults);
    std::ranges::move(one.rows, std::back_inserter(all.rows));
    std::ranges::move(one.warnings, std::back_inserter(all.warnings));
  }
  return all;
}

}  // namespace strop::formats
