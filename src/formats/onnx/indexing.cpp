// Lookups, updates, padding and sums along an axis.
#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;

Dims inserted(Dims shape, std::int64_t place, std::int64_t size) {
  shape.insert(shape.begin() + place, size);
  return shape;
}

Value gathered_along(const Value& x, const Value& indices, std::int64_t axis) {
  if (const Known* index = x.known() == nullptr && indices.rank() == 0 ? indices.known() : nullptr) {
    const long double place = index->numbers[0] + (index->numbers[0] < 0 ? x.size(axis) : 0);
    if (is_real(indices.dtype()) || place < 0 || place >= x.size(axis))
      reject("the index {} is out of range for a size of {}", index->numbers[0], x.size(axis));
    Dims shape = x.shape();
    shape.erase(shape.begin() + x.axis(axis));
    return x.sliced(axis, static_cast<std::int64_t>(place), static_cast<std::int64_t>(place) + 1).reshaped(shape);
  }
  return x.builder().node("gather", {x, indices}, {{"axis", {axis}}, {"checked", {1}}});
}

Value scattered_along(const Value& x, const Value& indices, const Value& updates, std::int64_t axis) {
  const Values both = x.builder().alike({x, updates});
  return x.builder().node("scatter", {both[0], indices, both[1]}, {{"axis", {axis}}, {"checked", {1}}});
}

Values gather_elements(const Call& call) {
  Value x = call[0];
  const std::int64_t axis = x.axis(call.integer("axis", 0));
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) x = dim == axis ? x : x.sliced(dim, 0, call[1].size(dim));
  return {call.builder().node("gather", {x, call[1]}, {{"axis", {axis}}, {"elements", {1}}, {"checked", {1}}})};
}

void require_plain_update(const Call& call) {
  if (const std::string reduction = call.text("reduction", "none"); reduction != "none")
    lack("the reduction {}", reduction);
}

/// Coordinates in the first dimensions of `x`, as one index into all of those. One that is out of range stays so.
struct Flattened {
  Value x, indices;

  static Flattened of(const Value& x, const Value& coordinates) {
    const std::int64_t depth = coordinates.size(-1);
    if (depth < 1 || depth > x.rank())
      reject("its indices have {} coordinates, but its input has the shape {}", depth, x.shape());
    const Dims outer(coordinates.shape().begin(), coordinates.shape().end() - 1);
    Dims shape(x.shape().begin() + depth - 1, x.shape().end());
    shape[0] = volume(x.shape(), 0, depth);
    const Value beyond = coordinates.as(DType::i64).like(shape[0]);
    Value flat = beyond.like(0);
    for (std::int64_t dim = 0; dim < depth; ++dim) {
      const Value given = coordinates.sliced(-1, dim, dim + 1).reshaped(outer).as(DType::i64);
      const Value size = given.like(x.size(dim));
      const Value place = choose(given < 0, given + size, given);
      flat = choose(applied("logical_and", {place > -1, place < size}), flat * size + place, beyond);
    }
    return {x.reshaped(shape), flat};
  }
};

Values gather_nd(const Call& call) {
  if (call.integer("batch_dims", 0) != 0) lack("batch_dims");
  const auto [x, indices] = Flattened::of(call[0], call[1]);
  return {gathered_along(x, indices, 0)};
}

Values scatter_nd(const Call& call) {
  require_plain_update(call);
  const auto [x, indices] = Flattened::of(call[0], call[1]);
  Dims shape = x.shape();
  shape[0] = indices.count();
  return {scattered_along(x, indices.reshaped({shape[0]}), call[2].reshaped(shape), 0).reshaped(call[0].shape())};
}

Values scatter_elements(const Call& call) {
  require_plain_update(call);
  return {scattered_along(call[0], call[1], call[2], call.integer("axis", 0))};
}

Values tensor_scatter(const Call& call) {
  const std::int64_t axis = call[0].axis(call.integer("axis", -2));
  const auto along = [&](const Value& vector, std::int64_t dim) {
    Dims shape(call[0].rank(), 1);
    shape[dim] = vector.count();
    return vector.reshaped(shape);
  };
  Value places = along(call.builder().node("range", {}, {{"count", {call[1].size(axis)}}}), axis);
  if (call.optional(2)) places = places + along(call[2], 0);
  if (call.text("mode", "linear") == "circular")
    places = applied("remainder", {places, places.like(call[0].size(axis))});
  return {scattered_along(call[0], places, call[1], axis)};
}

Values pad(const Call& call) {
  Value x = call[0];
  const Dims pads = call.list(1, "pads");
  const Dims axes = call.optional(3) ? call.list(3) : counting(0, x.rank());
  if (pads.size() != 2 * axes.size()) reject("it has {} pads for {} axes", pads.size(), axes.size());
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return {x};
  Dims before(x.rank());
  Dims after(x.rank());
  for (std::size_t at = 0; at < axes.size(); ++at)
    before[x.axis(axes[at])] = pads[at], after[x.axis(axes[at])] = pads[axes.size() + at];
  const std::string mode = call.text("mode", "constant");
  for (std::int64_t dim = 0; dim < x.rank() && mode != "constant"; ++dim) {  // What is cut off is not repeated.
    x = x.sliced(dim, std::max<std::int64_t>(-before[dim], 0),
                 std::max<std::int64_t>(x.size(dim) + std::min<std::int64_t>(after[dim], 0), 0));
    for (Dims* amounts : {&before, &after}) (*amounts)[dim] = std::max<std::int64_t>((*amounts)[dim], 0);
  }
  const Numbers given = call.numbers(2);
  const long double value = given.empty() ? call.real("value", 0) : given[0];
  if (!is_real(x.dtype()) && static_cast<float>(value) != value) lack("the value {} for integers", value);
  const Attributes settings{{"mode", {}, mode}, {"before", before}, {"after", after}};
  return {call.builder().node("pad", {x}, settings, {{"value", static_cast<double>(value)}})};
}

Values one_hot(const Call& call) {
  const Dims depth = call.list(1);
  if (depth.size() != 1) reject("it needs one depth");
  const Dims shape = call[0].shape();
  const std::int64_t given = call.integer("axis", -1);
  const std::int64_t axis = call[0].reshaped(inserted(shape, 0, 1)).axis(given);
  const Value indices = call[0].as(DType::i64).reshaped(inserted(shape, axis, 1));
  const Value places =
      call.builder().node("range", {}, {{"count", depth}}).reshaped(inserted(Dims(shape.size(), 1), axis, depth[0]));
  const Value is_on = applied("equal", {choose(indices < 0, indices + indices.like(depth[0]), indices), places});
  return {choose(is_on, call[2].sliced(0, 1, 2), call[2].sliced(0, 0, 1))};
}

Values eye_like(const Call& call) {
  const std::optional<DType> type = call.has("dtype") ? dtype_of(call.integer("dtype", 0)) : call[0].dtype();
  if (!type) lack("the type {}", name_of_type(call.integer("dtype", 0)));
  if (call[0].rank() != 2) reject("it needs a matrix");
  const auto places = [&](std::int64_t axis) {
    return call.builder().node("range", {}, {{"count", {call[0].size(axis)}}});
  };
  const Value rows = places(0).reshaped({call[0].size(0), 1});
  return {applied("equal", {rows + rows.like(call.integer("k", 0)), places(1)}).as(*type)};
}

Values triangle(const Call& call) {
  const Dims diagonal = call.list(1);
  return {call.builder().node("triangle", {call[0]},
                              {{"upper", {call.integer("upper", 1) != 0 ? 1 : 0}}, {"diagonal", diagonal}})};
}

Values cumulative_sum(const Call& call) {
  Builder& builder = call.builder();
  const Dims axes = call.list(1);
  if (axes.size() != 1) reject("it needs one axis");
  const std::int64_t axis = call[0].axis(axes[0]);
  const auto turned = [&](const Value& x) {
    return call.integer("reverse", 0) != 0 ? builder.node("flip", {x}, {{"axes", axes}}) : x;
  };
  Value x = turned(call[0]);
  if (call.integer("exclusive", 0) != 0 && x.count() != 0) {
    Dims before(x.rank());
    Dims after(x.rank());
    before[axis] = 1, after[axis] = -1;
    x = builder.node("pad", {x}, {{"before", before}, {"after", after}});
  }
  return {turned(builder.node("cumsum", {x}, {{"axis", {axis}}})).as(x.dtype())};
}

}  // namespace

void add_indexing(Operators& operators) {
  operators.insert(
      operators.end(),
      {{"Gather", 2, "axis ",
        [](const Call& call) { return Values{gathered_along(call[0], call[1], call.integer("axis", 0))}; }},
       {"GatherElements", 2, "axis ", gather_elements},
       {"GatherND", 2, "batch_dims ", gather_nd},
       {"ScatterND", 3, "reduction ", scatter_nd},
       {"ScatterElements", 3, "axis reduction ", scatter_elements},
       {"TensorScatter", 3, "axis mode ", tensor_scatter},
       {"Pad", 4, "mode pads value ", pad, 0b1110},
       {"OneHot", 3, "axis ", one_hot, 0b10},
       {"EyeLike", 1, "dtype k ", eye_like},
       {"Trilu", 2, "upper ", triangle, 0b10},
       {"CumSum", 2, "exclusive reverse ", cumulative_sum, 0b10}});
}

}  // namespace strop::formats::onnx
