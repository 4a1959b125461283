#include "formats/workload/spelling.hpp"

#include "formats/row.hpp"
#include "formats/schema_row.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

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

}  // namespace

std::string_view nearest_name(std::string_view word, std::span<const std::string_view> known) {
  for (const std::size_t distance : {1, 2}) {
    for (const std::string_view name : known) {
      // Short names lie close to many innocent words.
      const bool long_enough = name.size() >= (distance == 1 ? 3 : 7);
      const bool like_length = word.size() <= name.size() + distance && name.size() <= word.size() + distance;
      if (long_enough && like_length && edit_distance(word, name) <= distance) return name;
    }
  }
  return {};
}

std::string column_name(std::string_view heading) {
  std::string name = lower_case(trimmed(heading));
  std::ranges::replace_if(
      name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

bool is_known_column(std::string_view column) {
  return std::ranges::count(known_columns(), column) != 0 || std::ranges::count(schema_columns(), column) != 0;
}

std::string intended_column(const std::string& column) {
  if (column.starts_with("padding")) return "pad" + column.substr(7);
  if (column == "activation" || column == "bias") return "epilogue";
  if (column == "batch_size") return "n or batch";
  if (column == "transa" || column == "transb" || column == "trans_a" || column == "trans_b") return "layout";
  const std::string_view nearest = nearest_name(column, known_columns());
  return std::string(nearest == "name" ? "" : nearest);  // A name changes no problem.
}

std::string required_column(std::string_view name) {
  std::string column = column_name(name);
  if (is_known_column(column)) return column;
  const std::string meant = intended_column(column);
  detail::reject("there is no column '{}'{}", name, meant.empty() ? "" : "; did you mean " + meant + "?");
}

}  // namespace strop::formats
