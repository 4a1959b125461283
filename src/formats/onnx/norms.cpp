// Norms, softmax and reductions.
#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

Scalars epsilon_of(const Call& call) { return {{"eps", call.real("epsilon", 1e-5F)}}; }

Values batch_norm(const Call& call) {
  if (call.integer("training_mode", 0) != 0 || call.wants(1)) lack("a batch norm for training");
  return {call.builder().node("batch_norm", {call[0], call[1], call[2], call[3], call[4]}, {},
                              {{"epsilon", call.real("epsilon", 1e-5F)}})};
}

/// Exporters write a group norm as an instance norm whose vectors do nothing, and the graph knows it without those.
Values group_norm(const Call& call, std::int64_t groups) {
  const Value x = call[0];
  const auto per_channel = [&](const Value& vector, long double neutral) -> std::optional<Value> {
    if (vector.is_all(neutral)) return std::nullopt;
    if (vector.count() != groups || groups == 0) return vector;
    return vector.reshaped({groups, 1}).expanded({groups, x.size(1) / groups}).reshaped({x.size(1)});
  };
  const Value image = x.rank() >= 3 && x.rank() <= 5
                          ? x
                          : x.reshaped({x.size(0), x.size(1), volume(x.shape(), x.axis(1) + 1, x.rank())});
  return {call.builder()
              .node("group_norm", {image, per_channel(call[1], 1), per_channel(call[2], 0)}, {{"groups", {groups}}},
                    epsilon_of(call))
              .reshaped(x.shape())};
}

/// The axes from this one on become one.
Value as_rows(const Value& x, std::int64_t axis) {
  Dims shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(volume(x.shape(), axis, x.rank()));
  return x.reshaped(shape);
}

Values row_norm(const Call& call, const char* op) {
  const Value x = call[0];
  const std::int64_t axis = x.axis(call.integer("axis", -1));
  const Dims row(x.shape().begin() + axis, x.shape().end());
  const auto is_row = [&](std::size_t input) { return !call.optional(input) || call[input].shape() == row; };
  std::vector<std::optional<Value>> operands{as_rows(x, axis)};
  for (std::size_t input = 1; is_row(1) && is_row(2) && call.optional(input); ++input)
    operands.emplace_back(as_rows(call[input], 0));
  Value y = call.builder().node(op, operands, {}, epsilon_of(call)).reshaped(x.shape());
  if (operands.size() == 1) y = call.optional(2) ? y * call[1] + call[2] : y * call[1];
  if (!call.wants(1) && !call.wants(2)) return {y};
  const Value mean = reduced("mean", x.as(f32), counting(axis, x.rank()));
  const Value centred = x.as(f32) - mean;
  return {
      y, mean,
      applied("rsqrt", {reduced("mean", centred * centred, counting(axis, x.rank())) + call.real("epsilon", 1e-5F)})};
}

Values lp_normalization(const Call& call) {
  const Dims axes{call.integer("axis", -1)};
  const Value norm =
      call.integer("p", 2) == 1 ? reduced("sum", applied("abs", {call[0]}), axes) : reduced("norm", call[0], axes);
  return {choose(applied("equal", {norm, norm.like(0)}), norm, call[0] / norm)};
}

Values softmax(const Call& call, bool log) {
  const bool by_rows = call.opset() < 13;
  const std::int64_t axis = call[0].axis(call.integer("axis", by_rows ? 1 : -1));
  const Value x = by_rows ? as_rows(call[0], axis) : call[0];
  return {call.builder().node("softmax", {x}, {{"axis", {axis}}, {"log", {log ? 1 : 0}}}).reshaped(call[0].shape())};
}

Values hardmax(const Call& call) {
  const bool by_rows = call.opset() < 13;
  const std::int64_t axis = call[0].axis(call.integer("axis", by_rows ? 1 : -1));
  const Value x = by_rows ? as_rows(call[0], axis) : call[0];
  Dims along(x.rank(), 1);
  along[axis] = x.size(axis);
  const Value places = call.builder().node("range", {}, {{"count", {x.size(axis)}}}).reshaped(along);
  const Value first = call.builder().node("argmax", {x}, {{"axis", {axis}}, {"keep_dims", {1}}});
  return {applied("equal", {places, first}).as(x.dtype()).reshaped(call[0].shape())};
}

Values standardised(const Call& call) {
  const Dims axes = call.integers("axes", {0, 2, 3});
  const Value centred = call[0].as(f32) - reduced("mean", call[0].as(f32), axes);
  return {(centred / (applied("sqrt", {reduced("mean", centred * centred, axes)}) + 1e-9)).as(call[0].dtype())};
}

/// A graph reduces only floats. Integers that are few along the axes, as sizes are, take an elementwise node for each.
Value reduced_exactly(const char* op, Value x, const Dims& axes) {
  const std::string_view function = op;
  if (x.dtype() == DType::boolean && x.known() == nullptr && x.count() != 0)
    return reduced(function == "minimum" ? "min" : "max", x.as(f16), axes).as(DType::boolean);
  for (const std::int64_t axis : axes) {
    const std::int64_t size = x.size(axis);
    if (function == "add" && x.known() == nullptr && size != 0) {
      x = x.builder().node("cumsum", {x}, {{"axis", {axis}}}).sliced(axis, size - 1, size).as(x.dtype());
      continue;
    }
    if (size == 0 || size > max_rank) lack("this reduction over {} elements", size);
    Value total = x.sliced(axis, 0, 1);
    for (std::int64_t at = 1; at < size; ++at) total = applied(op, {total, x.sliced(axis, at, at + 1)});
    x = total;
  }
  return x;
}

Value summed(const Value& x, const Dims& axes) {
  return axes.empty() ? x : is_real(x.dtype()) ? reduced("sum", x, axes) : reduced_exactly("add", x, axes);
}

Value extreme(bool largest, const Value& x, const Dims& axes) {
  if (axes.empty()) return x;
  return is_real(x.dtype()) && x.known() == nullptr ? reduced(largest ? "max" : "min", x, axes)
                                                    : reduced_exactly(largest ? "maximum" : "minimum", x, axes);
}

Value log_sum_exp(const Value& given, const Dims& axes) {
  const Value x = given.as(is_compute_type(given.dtype()) ? f32 : given.dtype());
  const Value top = extreme(true, x, axes);
  const Value shift = choose(applied("abs", {top}) < INFINITY, top, top.like(0));
  return (applied("log", {summed(applied("exp", {x - shift}), axes)}) + shift).as(given.dtype());
}

Operator reduction(const char* name, Value (*reduce)(const Value&, const Dims&)) {
  const auto translate = [reduce](const Call& call) {
    const Value x = call[0];
    Dims axes = call.list(1, "axes");
    if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0) axes = counting(0, x.rank());
    Dims shape = x.shape();
    for (const std::int64_t axis : axes) shape[x.axis(axis)] = call.integer("keepdims", 1) != 0 ? 1 : -1;
    std::erase(shape, -1);
    return Values{reduce(x, axes).reshaped(shape)};
  };
  return {name, 2, "axes keepdims noop_with_empty_axes ", translate, 0b10};
}

/// Floats whose largest lies where that of these integers does. Each half of an i32 is exact in f32.
Value ordered_as_floats(const Value& x, std::int64_t axis) {
  if (is_real(x.dtype()) || size_of(x.dtype()) > 4) return x;
  const Value unit = x.as(DType::i64).like(65536);
  const Value high = applied("floor_divide", {x.as(DType::i64), unit}).as(f32);
  return choose(high < reduced("max", high, {axis}), high.like(-1),
                applied("remainder", {x.as(DType::i64), unit}).as(f32));
}

Values place_of_extreme(const Call& call, bool largest) {
  Builder& builder = call.builder();
  const std::int64_t axis = call.integer("axis", 0);
  const bool last = call.integer("select_last_index", 0) != 0;
  const Value given = largest ? ordered_as_floats(call[0], axis) : applied("negate", {call[0]});
  const Value x = last ? builder.node("flip", {given}, {{"axes", {axis}}}) : given;
  const Value place =
      builder.node("argmax", {x}, {{"axis", {axis}}, {"keep_dims", {call.integer("keepdims", 1) != 0 ? 1 : 0}}});
  return {last ? place.like(x.size(axis) - 1) - place : place};
}

}  // namespace

void add_norms(Operators& operators) {
  operators.insert(
      operators.end(),
      {{"BatchNormalization", 5, "epsilon momentum training_mode ", batch_norm},
       {"InstanceNormalization", 3, "epsilon ", [](const Call& call) { return group_norm(call, call[0].size(1)); }},
       {"GroupNormalization", 3, "epsilon num_groups stash_type ",
        [](const Call& call) { return group_norm(call, call.integer("num_groups", 1)); }},
       {"LayerNormalization", 3, "axis epsilon stash_type ",
        [](const Call& call) { return row_norm(call, "layer_norm"); }},
       {"RMSNormalization", 2, "axis epsilon stash_type ", [](const Call& call) { return row_norm(call, "rms_norm"); }},
       {"LpNormalization", 1, "axis p ", lp_normalization},
       {"MeanVarianceNormalization", 1, "axes ", standardised},
       {"Hardmax", 1, "axis ", hardmax},
       {"Softmax", 1, "axis ", [](const Call& call) { return softmax(call, false); }},
       {"LogSoftmax", 1, "axis ", [](const Call& call) { return softmax(call, true); }},
       {"ArgMax", 1, "axis keepdims select_last_index ", [](const Call& call) { return place_of_extreme(call, true); }},
       {"ArgMin", 1, "axis keepdims select_last_index ",
        [](const Call& call) { return place_of_extreme(call, false); }},
       reduction("ReduceSum", summed),
       reduction("ReduceMean",
                 [](const Value& x, const Dims& axes) { return axes.empty() ? x : reduced("mean", x, axes); }),
       reduction("ReduceMax", [](const Value& x, const Dims& axes) { return extreme(true, x, axes); }),
       reduction("ReduceMin", [](const Value& x, const Dims& axes) { return extreme(false, x, axes); }),
       reduction("ReduceProd", [](const Value& x, const Dims& axes) { return reduced_exactly("multiply", x, axes); }),
       reduction("ReduceL1", [](const Value& x, const Dims& axes) { return summed(applied("abs", {x}), axes); }),
       reduction("ReduceL2",
                 [](const Value& x, const Dims& axes) {
                   return axes.empty() ? applied("abs", {x}) : reduced("norm", x, axes);
                 }),
       reduction("ReduceSumSquare", [](const Value& x, const Dims& axes) { return summed(x * x, axes); }),
       reduction("ReduceLogSum", [](const Value& x, const Dims& axes) { return applied("log", {summed(x, axes)}); }),
       reduction("ReduceLogSumExp", log_sum_exp)});
}

}  // namespace strop::formats::onnx
