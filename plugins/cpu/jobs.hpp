#pragma once

#include <cstdlib>
#include <numeric>

#include "cpu/box.hpp"

namespace strop::cpu {

/// How the output's blocks are dealt out. Each thread starts with a stretch of the outer dimension: with `rows` it
/// reads all the weights and its own part of the input, and with `columns` the other way round.
enum class Split { none, rows, columns };

/// The output as blocks of rows by blocks of columns, for each batch. Each is one job.
class Jobs {
 public:
  struct Job {
    std::int64_t batch;
    Box rows;
    Range columns;
  };

  struct Sizes {
    std::int64_t batches;
    Quad rows;
    std::int64_t columns;
  };

  /// Blocks shrink from the given sizes until they are even, and the threads get equally many.
  Jobs(const Sizes& sizes, std::int64_t block_rows, std::int64_t block_columns, std::int64_t column_unit, Split split,
       int threads)
      : sizes_(sizes),
        split_(split),
        rows_(sizes.rows, block_of(sizes.rows, block_rows)),
        block_columns_(even_part(sizes.columns, block_columns, column_unit)) {
    const auto evened = [&](std::int64_t parts, std::int64_t others) {
      return round_up(parts, threads / std::gcd<std::int64_t>(threads, others * sizes.batches));
    };
    if (count() == 0 || count() % threads == 0) return;
    if (split == Split::rows) {
      const std::int64_t parts = evened(rows_.count(), across());
      rows_ = Grid(sizes.rows, block_of(sizes.rows, std::max<std::int64_t>(1, ceil_div(volume(sizes.rows), parts))));
    } else if (split == Split::columns) {
      block_columns_ = round_up(ceil_div(sizes.columns, evened(across(), rows_.count())), column_unit);
    }
  }

  std::int64_t count() const { return sizes_.batches * rows_.count() * across(); }
  const Quad& row_block() const { return rows_.block(); }
  /// The rows and columns that the busiest of the blocks has, over those of an average one.
  double imbalance() const {
    if (count() == 0 || volume(sizes_.rows) == 0) return 1;
    return static_cast<double>(volume(row_block()) * down()) / static_cast<double>(volume(sizes_.rows)) *
           static_cast<double>(std::min(block_columns_, sizes_.columns) * across()) /
           static_cast<double>(sizes_.columns);
  }
  Split split() const { return split_; }
  std::int64_t down() const { return rows_.count(); }
  std::int64_t block_columns() const { return block_columns_; }
  std::int64_t across() const { return ceil_div(sizes_.columns, block_columns_); }

  Job operator[](std::int64_t index) const {
    const bool columns_outside = split_ == Split::columns;
    const auto [outer, inner] = std::div(index, columns_outside ? down() : across());
    const auto [batch, middle] = std::div(outer, columns_outside ? across() : down());
    const std::int64_t column = (columns_outside ? middle : inner) * block_columns_;
    return {
        batch, rows_[columns_outside ? inner : middle], {column, std::min(block_columns_, sizes_.columns - column)}};
  }

 private:
  Sizes sizes_;
  Split split_;
  Grid rows_;
  std::int64_t block_columns_;
};

}  // namespace strop::cpu
