// Operations by their definitions, in double precision, for the references of the host and the device. Each splits its
// work into items, and a team computes an item: one thread on the host, and on a device as many as it has terms for.
//
// A `Team` has a `rank` and a `size`; `sum` and `largest`, which all its members call; `read(tensor, offset)`; and
// `write(tensor, offset, Sum)`.
#pragma once

#include "common/exact.hpp"
#include "strop/plugin/taps.hpp"

namespace strop {

struct ExactShape {
  long long sizes[exact_rank];
  int rank;

  /// Where the element lies that has this place in row-major order.
  long long offset(const ExactTensor& tensor, long long position) const {
    long long sum = 0;
    for (int dim = rank - 1; dim > 0; position /= sizes[dim--]) sum += position % sizes[dim] * tensor.strides[dim];
    return sum + position * tensor.strides[0];
  }
};

/// What every definition starts with.
struct Items {
  long long items;
  long long terms;  ///< Of each.
  plugin::Tolerance tolerance;
};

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

/// An item is a set.
struct NormDefinition : Items {
  ExactShape shape, set_shape;
  ExactTensor x, residual, weight, bias, y, sum, inverse_deviation, operands[plugin::Program::most_operands];
  bool centres, exponential, logarithm;
  plugin::Op activation;
  double eps, slope;
  plugin::Program program;

  template <class Team>
  void compute(long long item, const Team& team) const {
    const auto place = [&](const ExactTensor& tensor, long long term) {
      return shape.offset(tensor, item * terms + term);
    };
    const auto element = [&](const ExactTensor& from, long long term, double absent = 0) {
      return from.data != nullptr ? team.read(from, place(from, term)) : absent;
    };
    const auto input = [&](long long term) { return element(x, term) + element(residual, term); };
    const auto mean = [&](auto function) {
      double total = 0;
      for (long long term = team.rank; term < terms; term += team.size) total += function(input(term));
      return team.sum(total) / static_cast<double>(larger(terms, 1LL));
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

    for (long long term = team.rank; term < terms; term += team.size) {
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
      team.write(y, place(y, term),
                 through(program, result, tolerance, [&](unsigned which) { return element(operands[which], term); }));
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

}  // namespace strop
