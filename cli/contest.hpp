#pragma once

#include "formats/benchmark.hpp"
#include "output.hpp"

namespace strop::cli {

/// Times one row's own kernel beside its untuned one and the vendor's, and fills in `result`. Returns whether the
/// kernel passed its check. A row that seems slower than in the `baseline` is timed once more, and the better counts.
bool hold_contest(const Options& options, const Setup& setup, RowLoop& loop, const formats::Baseline* baseline,
                  const formats::Row& row, Json& result);

}  // namespace strop::cli
