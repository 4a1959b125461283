// The rows of GEMMs: plain, scaled and grouped.
#pragma once

#include "formats/cells.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

/// `constant` is B's default.
Problem read_gemm_row(Cells& cells, bool constant);
Problem read_grouped_gemm_row(Cells& cells, bool constant);

/// All but the epilogue, and the types of A and of the output.
void describe_gemm_row(const Problem& problem, Cells& cells);

}  // namespace strop::formats
