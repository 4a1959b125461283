// Reads workloads: the CSV, and problems written as words.
#pragma once

#include "formats/row.hpp"

namespace strop::formats {

struct Workload {
  std::vector<Row> rows;
  std::vector<std::string> warnings;
};

/// `source` names the text in messages.
Workload parse_workload(std::string_view text, const std::string& source, const RowDefaults& defaults = {});

/// From a command's arguments: files, `-`, or the words of one problem, such as `gemm m=64 n=64 k=64`.
Workload read_workload(std::span<const std::string> arguments, const RowDefaults& defaults = {});

}  // namespace strop::formats
