// Operations by their definitions, in double precision, for the references of the host and the device. Each splits its
// work into items, and a team computes an item: one thread on the host, and on a device as many as it has terms for.
//
// A `Team` has a `rank` and a `size`; `sum` and `largest`, which all its members call; `read(tensor, offset)`; and
// `write(tensor, offset, Sum)`.
#pragma once

#include "common/attention_definition.hpp"
#include "common/exact.hpp"
#include "common/scaled_definitions.hpp"
#include "strop/plugin/positions.hpp"
#include "strop/plugin/statistics.hpp"
#include "strop/plugin/taps.hpp"

namespace strop {

struct PointwiseDefinition : Items {
  ExactShape shape;
  ExactTensor x, scale, variance, bias, out, operands[plugin::Program::most_operands];
  plugin::Op activation;
  double alpha, epsilon, slope;
  plugin::Program program;

  template <class Team>
  void compute(long long item, const Team& team) const {
    const auto element = [&](const ExactTensor& from) { return team.read(from, shape.offset(from, item)); };
    double term = alpha * element(x);
    if (scale.data != nullptr) term *= element(scale);
    if (variance.data != nullptr) term /= sqrt(element(variance) + epsilon);
    const double shift = bias.data != nullptr ? element(bias) : 0;
    const Sum sum{exact(activation, term + shift, slope), fabs(term) + fabs(shift)};
    team.write(out, shape.offset(out, item),
               through(program, sum, tolerance, [&](unsigned which) { return element(operands[which]); }));
  }
};

/// A pointwise program with integers. Each value is kept both as an integer and as a float.
struct IntegersDefinition : Items {
  ExactShape shape;
  ExactTensor x, out, operands[plugin::Program::most_operands];
  plugin::Program program;

  template <class Team>
  void compute(long long item, const Team& team) const {
    using plugin::Op;
    const plugin::StepSet integers = plugin::integer_steps(program);
    Bounded reals[plugin::Program::most_steps];
    long long wholes[plugin::Program::most_steps] = {};
    for (int i = 0; i < program.size; ++i) {
      const plugin::Step& step = program.steps[i];
      const bool whole = plugin::has(integers, i);
      if (step.op == Op::input || step.op == Op::operand) {
        const ExactTensor& from = i == 0 ? x : operands[step.value];
        if (whole) wholes[i] = plugin::load_integer(from.dtype, from.data, shape.offset(from, item));
        if (!whole) reals[i].value = team.read(from, shape.offset(from, item));
      } else if (step.op == Op::constant) {
        reals[i].value = __builtin_bit_cast(float, step.value);
      } else if (whole) {
        wholes[i] =
            plugin::integer_step(step, reals[step.a].value != 0, wholes[step.a], wholes[step.b], wholes[step.c]);
        reals[i].error = doubt_of(step, reals);
      } else {
        reals[i] = bounded(step.op, reals[step.a], reals[step.b], reals[step.c]);
      }
      if (whole && step.op != Op::constant) reals[i].value = static_cast<float>(wholes[i]);
      if (!whole || step.op == Op::constant) wholes[i] = plugin::truncated(reals[i].value);
    }

    const Bounded result = reals[program.size - 1];
    const long long at = shape.offset(out, item);
    if (is_real(out.dtype)) return team.write(out, at, as_sum(result, tolerance));
    const plugin::Step cast{.op = Op::to_integer, .type = out.dtype};
    write_integer(out, at, plugin::integer_step(cast, result.value != 0, wholes[program.size - 1]),
                  doubt_of(cast, &result));
  }

  /// An integer step is exact, unless it reads a float that may lie on the other side of a whole number.
  static double doubt_of(const plugin::Step& step, const Bounded* reals) {
    const auto is_open = [](Bounded each) { return each.may_be(rint(each.value)); };
    const int count = arity(step.op);
    const bool open =
        is_open(reals[step.a]) || (count > 1 && is_open(reals[step.b])) || (count > 2 && is_open(reals[step.c]));
    return open ? Bounded::anywhere : 0;
  }
};

/// An item is a set.
struct NormDefinition : Items {
  ExactShape shape, set_shape;
  ExactTensor x, residual, weight, bias, y, sum, inverse_deviation, statistics,
      operands[plugin::Program::most_operands];
  bool centres, exponential, logarithm, affine;
  plugin::Op activation;
  double eps, slope;
  plugin::Program program;
  long long runs, cells;  ///< Of one set's statistics.
  ExactTensor y_scale;
  DType type;       ///< Of y.
  long long block;  ///< The terms that share a scale.

  template <class Team>
  void compute(long long item, const Team& team) const {
    const auto place = [&](const ExactTensor& tensor, long long term) {
      return shape.offset(tensor, item * terms + term);
    };
    const auto element = [&](const ExactTensor& from, long long term, double absent = 0) {
      return from.data != nullptr ? team.read(from, place(from, term)) : absent;
    };
    const auto input = [&](long long term) { return element(x, term) + element(residual, term); };
    // Two samples, a deviation below a mean and above it, stand for a cell of the statistics.
    const long long samples = statistics.data != nullptr ? 2 * runs * cells : terms;
    const auto sample = [&](long long term) {
      if (statistics.data == nullptr) return input(term);
      const long long* const strides = statistics.strides;
      const long long at = item / shape.sizes[1] * strides[0] + term / 2 / cells * strides[1] +
                           (item % shape.sizes[1] * cells + term / 2 % cells) * strides[2];
      return team.read(statistics, at) + (term % 2 == 0 ? 1 : -1) * team.read(statistics, at + strides[3]);
    };
    const auto mean = [&](auto function) {
      double total = 0;
      for (long long term = team.rank; term < samples; term += team.size) total += function(sample(term));
      return team.sum(total) / static_cast<double>(larger(samples, 1LL));
    };

    double centre = -0x1p1023;
    for (long long term = team.rank; exponential && term < terms; term += team.size)
      centre = larger(centre, input(term));
    centre = exponential ? team.largest(centre) : centres ? mean([](double value) { return value; }) : 0;
    // A mean is as exact as its terms are large.
    const double doubt = centres ? mean([](double value) { return fabs(value); }) : 0;
    const double spread =
        mean([&](double value) { return exponential ? exp(value - centre) : (value - centre) * (value - centre); });
    const double inverse = 1 / (exponential ? spread * static_cast<double>(terms) : sqrt(spread + eps));

    for (long long channel = team.rank; affine && channel < shape.sizes[2]; channel += team.size) {
      const long long term = channel * (terms / shape.sizes[2]);
      const long long pair = 2 * (item * shape.sizes[2] + channel);
      const double factor = terms == 0 ? 0 : element(weight, term, 1) * inverse;
      const double shift = terms == 0 ? 0 : element(bias, term);
      team.write(y, pair, {factor, fabs(factor) * (1 + doubt * inverse)});
      team.write(y, pair + 1, {shift - centre * factor, fabs(shift) + doubt * fabs(factor) * (2 + doubt * inverse)});
    }
    const auto output = [&](long long term) {
      const double value = input(term);
      const double distance = value - centre;
      Sum unit{distance * inverse, (fabs(value) + doubt) * inverse};
      // An exponential magnifies the rounding of its argument, and may flush what is subnormal.
      if (exponential)
        unit = {exp(distance) * inverse, exp(distance) * inverse * (2 + smaller(-distance, 128.0) / 8) + 0x1p-106};
      if (logarithm) unit = {distance + log(inverse), 1 - distance - log(inverse)};
      const double factor = element(weight, term, 1);
      const double shift = element(bias, term);
      const Sum result{exact(activation, unit.value * factor + shift, slope),
                       unit.magnitude * fabs(factor) + fabs(shift)};
      if (sum.data != nullptr) team.write(sum, place(sum, term), {value, fabs(value)});
      return through(program, result, tolerance, [&](unsigned which) { return element(operands[which], term); });
    };
    for (long long term = team.rank; !affine && y_scale.data == nullptr && term < terms; term += team.size)
      team.write(y, place(y, term), output(term));
    for (long long index = 0; y_scale.data != nullptr && index * block < larger(terms, 1LL); ++index) {
      ExactBlock all{type, tolerance};
      const long long end = smaller((index + 1) * block, terms);
      for (long long term = index * block + team.rank; term < end; term += team.size)
        all.add(all.bounds_of(output(term)));
      all.join(team);
      for (long long term = index * block + team.rank; term < end; term += team.size)
        all.write(team, y, place(y, term), all.bounds_of(output(term)), all.scale());
      if (team.rank == 0)
        team.write(y_scale, set_shape.offset(y_scale, item) + index * y_scale.strides[set_shape.rank],
                   as_sum(all.scale(), tolerance));
    }
    if (inverse_deviation.data != nullptr && team.rank == 0)
      team.write(inverse_deviation, set_shape.offset(inverse_deviation, item), {inverse, inverse});
  }
};

/// An item is an output.
struct ReduceDefinition : Items {
  ExactShape shape, kept_shape;
  ExactTensor x, y;
  bool averages, squares;
  double sign;  ///< 1 for a maximum, -1 for a minimum, and 0 for a sum.

  template <class Team>
  void compute(long long item, const Team& team) const {
    const auto input = [&](long long term) { return team.read(x, shape.offset(x, item * terms + term)); };
    const double infinity = __builtin_bit_cast(double, 0x7ffULL << 52U);
    Sum total;
    double best = -infinity;
    double nans = 0;
    for (long long term = team.rank; term < terms; term += team.size) {
      const double value = input(term);
      total.add(value, squares ? value : 1);
      best = larger(best, sign * value);
      if (value != value) ++nans;
    }
    total = {team.sum(total.value), team.sum(total.magnitude)};
    best = sign * team.largest(best);
    nans = team.sum(nans);
    if (averages) total = {total.value / static_cast<double>(terms), total.magnitude / static_cast<double>(terms)};
    if (squares) total = {sqrt(total.value), sqrt(total.value)};
    if (sign != 0) total = {nans != 0 ? total.value : best, 0};
    if (y.dtype != DType::i64) return team.rank == 0 ? team.write(y, kept_shape.offset(y, item), total) : void();

    long long first = team.rank;
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    while (first < terms && (nans != 0 ? input(first) == input(first) : input(first) != best)) first += team.size;
    first = static_cast<long long>(-team.largest(-static_cast<double>(first)));
    if (team.rank == 0) static_cast<long long*>(y.data)[kept_shape.offset(y, item)] = first;
  }
};

/// An item is an output.
struct ResampleDefinition : Items {
  ExactShape shape;
  ExactTensor x, y;
  plugin::Sampling sampling;
  bool largest;
  plugin::ResampleAxis axes[3];

  template <class Team>
  void compute(long long item, const Team& team) const {
    plugin::Taps<long long, double> taps[3];
    long long image = item;
    for (int dim = 2; dim >= 0; image /= axes[dim--].outputs)
      taps[dim] = taps_of<double>(sampling, axes[dim], image % axes[dim].outputs);
    const long long origin = image / shape.sizes[1] * x.strides[0] + image % shape.sizes[1] * x.strides[1];

    Sum total;
    double best = __builtin_bit_cast(double, 0xfffULL << 52U);
    for (long long term = team.rank; term < taps[0].count * taps[1].count * taps[2].count; term += team.size) {
      long long offset = origin;
      double weight = 1;
      long long rest = term;
      for (int dim = 2; dim >= 0; rest /= taps[dim--].count) {
        const long long tap = rest % taps[dim].count;
        offset += (taps[dim].first + tap * tap_distance(sampling, axes[dim])) * x.strides[dim + 2];
        weight *= tap == 0 ? taps[dim].first_weight : taps[dim].weight;
      }
      const double value = team.read(x, offset);
      total.add(largest && value == value ? 0 : value, weight);  // A maximum learns of a NaN from it.
      best = larger(best, value);
    }
    total = {team.sum(total.value), team.sum(total.magnitude)};
    if (largest) total = {total.value + team.largest(best), 0};
    if (team.rank == 0) team.write(y, shape.offset(y, item), total);
  }
};

/// Copies an element of any type. Without a source it writes zeros.
inline void move_element(const ExactTensor& to, long long at, const void* from, long long from_at) {
  const int size = size_of(to.dtype);
  for (int byte = 0; byte < size; ++byte)
    static_cast<char*>(to.data)[at * size + byte] =
        from != nullptr ? static_cast<const char*>(from)[from_at * size + byte] : char{};
}

/// A gather or, with `updates`, a scatter. An item is an output, and its terms are the updates that may reach it.
struct IndexDefinition : Items {
  ExactShape shape;  ///< Without the axis, which is the last dimension of each tensor.
  ExactTensor x, indices, updates, y;
  long long size, outputs;  ///< Along the axis, of x and of y.
  bool gathers;

  template <class Team>
  void compute(long long item, const Team& team) const {
    if (team.rank != 0) return;
    const auto place = [&](const ExactTensor& tensor, long long along) {
      return shape.offset(tensor, item / outputs) + along * tensor.strides[shape.rank];
    };
    const auto position = [&](long long along) {
      return plugin::position_of(plugin::load_integer(indices.dtype, indices.data, place(indices, along)), size);
    };
    const long long own = item % outputs;
    const long long from = gathers ? position(own) : own;
    long long last = terms - 1;
    while (last >= 0 && position(last) != own) --last;
    if (last >= 0) return move_element(y, place(y, own), updates.data, place(updates, last));
    move_element(y, place(y, own), from >= 0 ? x.data : nullptr, place(x, from));
  }
};

/// An item is an output.
struct PadDefinition : Items {
  ExactShape shape;
  ExactTensor x, y;
  long long sizes[exact_rank], before[exact_rank];
  plugin::Border border;
  long long fill;  ///< Its bits.

  template <class Team>
  void compute(long long item, const Team& /*team*/) const {
    long long from = 0;
    bool inside = true;
    long long rest = item;
    for (int dim = shape.rank - 1; dim >= 0; rest /= shape.sizes[dim--]) {
      const long long position = plugin::position_of(border, rest % shape.sizes[dim] - before[dim], sizes[dim]);
      inside &= position >= 0;
      from += position * x.strides[dim];
    }
    move_element(y, shape.offset(y, item), inside ? x.data : &fill, inside ? from : 0);
  }
};

struct RangeDefinition : Items {
  ExactTensor y;
  long long start, step;

  template <class Team>
  void compute(long long item, const Team& /*team*/) const {
    write_integer(y, item * y.strides[0], start + item * step, 0);
  }
};

/// An item is a row.
struct CumsumDefinition : Items {
  ExactShape shape;
  ExactTensor x, y;

  template <class Team>
  void compute(long long item, const Team& team) const {
    Sum real;
    unsigned long long whole = 0;
    for (long long term = 0; team.rank == 0 && term < terms; ++term) {
      const long long from = shape.offset(x, item * terms + term);
      const long long to = shape.offset(y, item * terms + term);
      if (is_real(x.dtype)) {
        real.add(team.read(x, from));
        team.write(y, to, real);
      } else {
        whole += plugin::load_integer(x.dtype, x.data, from);
        write_integer(y, to, static_cast<long long>(whole), 0);
      }
    }
  }
};

}  // namespace strop
