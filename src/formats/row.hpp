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
  Config columns;               ///< As read, with the defaults filled in.
};

struct RowDefaults {
  std::optional<bool> constant{};  ///< By default a convolution's weights are constant and a GEMM's B is not.
};

/// Every column that some operation reads.
std::span<const std::string_view> known_columns();

Row read_row(Cells& cells, const std::string& default_name, const RowDefaults& defaults);

}  // namespace strop::formats
