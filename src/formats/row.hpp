// One problem of a workload, from the words of the workload CSV.
#pragma once

#include "formats/cells.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

struct Row {
  std::string name;
  std::int64_t count;  ///< How often the model runs it.
  Problem problem;
  std::optional<Problem> bare;  ///< A convolution without its epilogue, which the benchmark's peer may run instead.
  std::string columns;          ///< The others, with the defaults filled in, as `op=gemm,m=64,...`.
  bool exact = false;           ///< Whether `problem` has more to it than the columns can say.
};

struct RowDefaults {
  std::optional<bool> constant{};  ///< By default a convolution's weights are constant and a GEMM's B is not.
};

/// Every column that some operation reads, but for `schema_columns`.
std::span<const std::string_view> known_columns();

bool is_operation(std::string_view word);

/// A row without a name gets an empty one.
Row read_row(Cells& cells, const RowDefaults& defaults);

/// The row for a problem, with the columns that come nearest to it.
Row row_of(const Problem& problem);

/// Whether the keys and the scalars are equal.
bool identical(const Problem& first, const Problem& second);

/// Calls `visit(column, value)` for each of a row's `columns`.
template <class Visit>
void for_each_column(std::string_view columns, Visit visit) {
  while (!columns.empty()) {
    const std::string_view pair = columns.substr(0, columns.find(','));
    const std::size_t equals = pair.find('=');
    visit(pair.substr(0, equals), pair.substr(equals + 1));
    columns.remove_prefix(std::min(columns.size(), pair.size() + 1));
  }
}

}  // namespace strop::formats
