// Attention as a workload's row.
#pragma once

#include <array>

#include "formats/cells.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

inline constexpr auto attention_columns =
    std::to_array<std::string_view>({"heads", "kv_heads", "queries", "keys", "head_dim", "value_dim", "causal",
                                     "window", "scale", "mask", "lengths", "page_size", "log_sum_exp"});

Problem read_attention_row(Cells& cells);
void describe_attention_row(const Problem& problem, Cells& cells);

}  // namespace strop::formats
