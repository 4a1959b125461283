// The definitions of scaled and grouped GEMMs, and of quantising. See definitions.hpp.
#pragma once

#include "common/exact.hpp"
#include "strop/plugin/fp8.hpp"
#include "strop/plugin/groups.hpp"
#include "strop/plugin/positions.hpp"

namespace strop {

/// A block of values on its way to 8 bits. Each comes with how far a correct kernel's may be from it.
struct ExactBlock {
  DType type;
  plugin::Tolerance tolerance;
  Bounded top{};  ///< The largest magnitude.
  double nans = 0;

  Bounded bounds_of(Sum sum) const { return {sum.value, tolerance.per_magnitude * sum.magnitude + tolerance.absolute}; }

  void add(Bounded each) {
    top = {larger(top.value, fabs(each.value)), larger(top.error, each.error)};
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    if (each.value != each.value) nans = each.value;
  }

  template <class Team>
  void join(const Team& team) {
    top = {team.largest(top.value), team.largest(top.error)};
    nans = team.sum(nans);
  }

  Bounded scale() const {
    const double value = plugin::scale_for(type, static_cast<float>(top.value + nans));
    return {value, top.error / plugin::largest_finite(type) + 0x1p-22 * value};
  }

  template <class Team>
  void write(const Team& team, const ExactTensor& to, long long at, Bounded value, Bounded by) const {
    const double quotient = value.value / by.value;
    const double error = (value.error + fabs(quotient) * by.error) / fabs(by.value) + 0x1p-21 * fabs(quotient);
    if (type != DType::i8) return team.write(to, at, as_sum({saturated(type, quotient), error}, tolerance));
    const double doubt = fabs(rint(quotient + error) - rint(quotient - error));
    write_integer(to, at, plugin::to_byte(type, static_cast<float>(quotient)), doubt == doubt ? doubt : 0);
  }
};

/// An item is a block.
struct QuantiseDefinition : Items {
  ExactShape shape, scale_shape;
  ExactTensor x, y, scale;
  DType type;
  bool is_given;
  long long rows, block_rows, block_columns;

  template <class Team>
  void compute(long long item, const Team& team) const {
    const long long columns = shape.sizes[shape.rank - 1];
    const long long across = scale_shape.sizes[shape.rank - 1];
    const auto for_each_element = [&](auto visit) {
      for (long long term = team.rank; term < terms; term += team.size) {
        const long long row = item / across * block_rows + term / block_columns;
        const long long column = item % across * block_columns + term % block_columns;
        if (row < rows && column < columns) visit(row * columns + column);
      }
    };
    const auto element = [&](long long place) { return Bounded{team.read(x, shape.offset(x, place))}; };
    ExactBlock block{type, tolerance};
    for_each_element([&](long long place) { block.add(element(place)); });
    block.join(team);
    const long long own = scale_shape.offset(scale, item);
    const Bounded by = is_given ? Bounded{team.read(scale, own)} : block.scale();
    if (!is_given && team.rank == 0) team.write(scale, own, as_sum(by, tolerance));
    for_each_element([&](long long place) { block.write(team, y, shape.offset(y, place), element(place), by); });
  }
};

/// As `plugin::Factor`.
struct ExactFactor {
  ExactTensor values, scale, zero;
  long long line_block, depth_block;
  bool packed;
};

/// An item is a square of sums, or as many of them as share the output's scales.
struct ScaledGemmDefinition : Items {
  static constexpr int side = 4;
  static constexpr int output_block = 128;
  /// Sums of fp8 may be kept in few bits over this depth. What they lose grows with their size.
  static constexpr int narrow_depth = 128;

  ExactShape batches;
  long long m, n, k;
  ExactFactor a, b;
  ExactTensor bias, addend, d, d_scale, ends, rows, operands[plugin::Program::most_operands];
  long long a_rows;
  DType type;  ///< Of d.
  plugin::Op activation;
  bool gates;
  unsigned vectors;  ///< A bit for each of the program's operands that has a value for each column.
  double alpha, beta, slope;
  plugin::Program program;

  static constexpr int columns_of_item(bool scales, bool gated) {
    return scales ? output_block * (gated ? 2 : 1) : side;
  }

  template <class Team>
  void compute(long long item, const Team& team) const {
    const int width = columns_of_item(d_scale.data != nullptr, gates);
    const long long across = ceil_div(n, width);
    const long long down = ceil_div(m, side);
    const long long row = item / across % down * side;
    Region region{item / across / down, row, smaller(row + side, m), item % across * width};
    region.end_column = smaller(region.column + width, n);
    if (ends.data == nullptr) return write(team, region);

    long long start = 0;
    for (long long group = 0; group < batches.sizes[0]; ++group) {
      const long long stop = plugin::stop_of_group(start, integer(ends, group * ends.strides[0]), m);
      const Region part{group, larger(start, row), smaller(stop, region.end_row), region.column, region.end_column};
      if (part.row < part.end_row) write(team, part);
      start = stop;
    }
    for (long long rest = larger(start, row); rest < region.end_row; ++rest) {
      for (long long column = region.column / parts(); column < region.end_column / parts(); ++column)
        store(team, place(d, 0, rest, column), {});
    }
  }

  struct Region {
    long long batch, row, end_row, column, end_column = 0;
  };

  int parts() const { return gates ? 2 : 1; }

  static long long integer(const ExactTensor& from, long long at) {
    return plugin::load_integer(from.dtype, from.data, at);
  }

  long long place(const ExactTensor& tensor, long long batch, long long row, long long column) const {
    return (batches.rank != 0 ? batches.offset(tensor, batch) : 0) + row * tensor.strides[batches.rank] +
           column * tensor.strides[batches.rank + 1];
  }

  /// A line of a factor, over a depth in which its scale and its zero point stay the same.
  struct Stretch {
    long long start;
    double scale, zero;
  };

  template <class Team>
  Stretch stretch(const Team& team, const ExactFactor& of, long long batch, long long line, long long depth) const {
    if (line < 0) return {place(of.values, batch, 0, 0), 0, 0};
    const auto in_block = [&](const ExactTensor& tensor) {
      return place(tensor, batch, line / of.line_block, depth / of.depth_block);
    };
    return {place(of.values, batch, line, 0), of.scale.data != nullptr ? team.read(of.scale, in_block(of.scale)) : 1,
            static_cast<double>(of.zero.data != nullptr ? integer(of.zero, in_block(of.zero))
                                : of.packed             ? 8
                                                        : 0)};
  }

  template <class Team>
  double value(const Team& team, const ExactFactor& of, const Stretch& line, long long depth) const {
    const long long at = line.start + (of.packed ? depth >> 1 : depth) * of.values.strides[batches.rank + 1];
    if (of.values.dtype != DType::i8 && of.values.dtype != DType::u8) return team.read(of.values, at) * line.scale;
    const int byte = static_cast<const unsigned char*>(of.values.data)[at];
    const int code = of.packed                      ? byte >> (depth & 1) * 4 & 15
                     : of.values.dtype == DType::u8 ? byte
                                                    : (byte ^ 128) - 128;
    return (code - line.zero) * line.scale;
  }

  template <class Team>
  void multiply(const Team& team, const Region& region, long long column, Sum (&sums)[side][side]) const {
    long long sources[side];
    for (int i = 0; i < side; ++i) {
      sources[i] = smaller(region.row + i, region.end_row - 1);
      if (rows.data != nullptr) sources[i] = plugin::position_of(integer(rows, sources[i] * rows.strides[0]), a_rows);
    }
    const double growth = is_fp8(a.values.dtype) && is_fp8(b.values.dtype) ? 16 : 0;
    for (long long depth = 0; depth < k;) {
      const auto end_of = [depth](long long block) { return (depth / block + 1) * block; };
      const long long end =
          smaller(smaller(k, end_of(narrow_depth)), smaller(end_of(a.depth_block), end_of(b.depth_block)));
      Stretch lines[2][side];
      double before[side][side];
      for (int i = 0; i < side; ++i) {
        lines[0][i] = stretch(team, a, region.batch, sources[i], depth);
        lines[1][i] = stretch(team, b, region.batch, smaller(column + i, n - 1), depth);
        for (int j = 0; j < side; ++j) before[i][j] = sums[i][j].value;
      }
      for (; depth < end; ++depth) {
        double values[2][side];
        for (int i = 0; i < side; ++i) {
          values[0][i] = sources[i] >= 0 ? value(team, a, lines[0][i], depth) : 0;
          values[1][i] = value(team, b, lines[1][i], depth);
        }
        for (int i = 0; i < side * side; ++i) sums[i / side][i % side].add(values[0][i / side], values[1][i % side]);
      }
      for (int i = 0; growth != 0 && i < side * side; ++i)
        sums[i / side][i % side].magnitude +=
            growth * fabs(sums[i / side][i % side].value - before[i / side][i % side]);
    }
  }

  /// The output whose first sum is in this column.
  template <class Team>
  Sum finish(const Team& team, const Sum* sums, long long batch, long long row, long long column) const {
    const auto biased = [&](int part) {
      Sum sum{sums[part].value * alpha, sums[part].magnitude * fabs(alpha)};
      if (bias.data != nullptr) sum.add(team.read(bias, (column + part) * bias.strides[0]));
      return sum;
    };
    if (gates) return gated(activation, slope, biased(0), biased(1), tolerance);
    Sum sum = biased(0);
    if (beta != 0) sum.add(team.read(addend, place(addend, batch, row, column)), beta);
    sum.value = exact(activation, sum.value, slope);
    return through(program, sum, tolerance, [&](unsigned which) {
      const ExactTensor& from = operands[which];
      return team.read(from, (vectors >> which & 1U) != 0 ? column * from.strides[0] : place(from, batch, row, column));
    });
  }

  template <class Team>
  void store(const Team& team, long long at, Sum sum) const {
    if (type == DType::i32) return write_integer(d, at, static_cast<long long>(sum.value), 0.0);
    team.write(d, at, {is_fp8(type) ? saturated(type, sum.value) : sum.value, sum.magnitude});
  }

  /// With scales, the first pass finds them.
  template <class Team>
  void write(const Team& team, const Region& region) const {
    const bool scales = d_scale.data != nullptr;
    ExactBlock blocks[side] = {{type, tolerance}, {type, tolerance}, {type, tolerance}, {type, tolerance}};
    for (int pass = scales ? 0 : 1; pass < 2; ++pass) {
      for (long long first = region.column; first < region.end_column; first += side) {
        Sum sums[side][side];
        multiply(team, region, first, sums);
        for (long long row = region.row; row < region.end_row; ++row) {
          ExactBlock& block = blocks[row - region.row];
          for (long long column = first; column < smaller(first + side, n); column += parts()) {
            const Sum sum = finish(team, &sums[row - region.row][column - first], region.batch, row, column);
            const long long at = place(d, region.batch, row, column / parts());
            if (pass == 0) block.add(block.bounds_of(sum));
            if (pass == 1)
              scales ? block.write(team, d, at, block.bounds_of(sum), block.scale()) : store(team, at, sum);
          }
        }
      }
    }
    for (long long row = region.row; scales && row < region.end_row; ++row) {
      team.write(d_scale, place(d_scale, region.batch, row, region.column / parts() / output_block),
                 as_sum(blocks[row - region.row].scale(), tolerance));
    }
  }
};

}  // namespace strop
