// Constants, and the operators that only rearrange elements.
#include <cmath>
#include <numeric>

#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;

Values constant_node(const Call& call) {
  if (const std::optional<Value> tensor = call.tensor("value")) return {*tensor};
  if (call.node().attributes.size() != 1) reject("it needs one value");
  const NodeAttribute& value = call.node().attributes[0];
  const bool whole = value.name.starts_with("value_int");
  Numbers numbers =
      whole ? Numbers(value.integers.begin(), value.integers.end()) : Numbers(value.reals.begin(), value.reals.end());
  if (!value.name.ends_with('s')) numbers.resize(1);
  const Dims shape = value.name.ends_with('s') ? Dims{std::ssize(numbers)} : Dims{};
  return {call.builder().known({whole ? DType::i64 : f32, shape, std::move(numbers)})};
}

Values constant_of_shape(const Call& call) {
  const std::optional<Value> given = call.tensor("value");
  return {(given ? given->reshaped({}) : call.builder().known({f32, {}, {0}})).expanded(call.list(0))};
}

Values range(const Call& call) {
  const auto scalar = [&](std::size_t input) {
    if (call[input].count() != 1) reject("its input {} is no scalar", input);
    return call.numbers(input)[0];
  };
  const long double start = scalar(0);
  const long double step = scalar(2);
  const long double length = std::ceil((scalar(1) - start) / step);
  if (!(length <= 0x1p33L)) reject("it would have {} elements", length);
  const auto count = static_cast<std::int64_t>(std::max(length, 0.0L));
  const Value places = count <= Known::most_elements ? call.builder().integers(counting(0, count))
                                                     : call.builder().node("range", {}, {{"count", {count}}});
  const DType dtype = call[0].dtype();
  const Value wide = places.as(is_compute_type(dtype) ? f32 : dtype);
  return {(wide * wide.like(step) + wide.like(start)).as(dtype)};
}

Values shape_of(const Call& call) {
  const Value x = call[0];
  return {call.builder().integers(x.shape()).sliced(0, call.integer("start", 0), call.integer("end", x.rank()))};
}

Values reshape(const Call& call) {
  const Value x = call[0];
  Dims shape = call.list(1);
  double others = 1;
  for (std::int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] == 0 && call.integer("allowzero", 0) == 0) shape[dim] = x.size(dim);
    others *= shape[dim] == -1 ? 1 : static_cast<double>(shape[dim]);
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end() && others >= 1) *open = static_cast<std::int64_t>(static_cast<double>(x.count()) / others);
  return {x.reshaped(shape)};
}

Values flatten(const Call& call) {
  const Value x = call[0];
  const std::int64_t axis = call.integer("axis", 1) == x.rank() ? x.rank() : x.axis(call.integer("axis", 1));
  return {x.reshaped({volume(x.shape(), 0, axis), volume(x.shape(), axis, x.rank())})};
}

Values squeeze(const Call& call) {
  const Value x = call[0];
  Dims shape = x.shape();
  const Dims axes = call.list(1, "axes");
  for (const std::int64_t axis : axes) {
    if (x.size(axis) != 1) reject("its input has the shape {}, so axis {} cannot go", x.shape(), axis);
    shape[x.axis(axis)] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return {x.reshaped(shape)};
}

Values unsqueeze(const Call& call) {
  Dims shape = call[0].shape();
  Dims axes = call.list(1, "axes");
  for (std::int64_t& axis : axes) axis += axis < 0 ? std::ssize(shape) + std::ssize(axes) : 0;
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) {
    if (axis < 0 || axis > std::ssize(shape))
      reject("its input has the shape {}, so it cannot gain the axes {}", call[0].shape(), axes);
    shape.insert(shape.begin() + axis, 1);
  }
  return {call[0].reshaped(shape)};
}

Values transpose(const Call& call) {
  Dims reversed = counting(0, call[0].rank());
  std::ranges::reverse(reversed);
  return {call[0].transposed(call.integers("perm", reversed))};
}

Values split(const Call& call) {
  const Value x = call[0];
  const std::int64_t axis = call.integer("axis", 0);
  const auto count = std::max<std::int64_t>(std::ssize(call.node().outputs), 1);
  Dims sizes = call.list(1, "split");
  if (sizes.empty()) {
    sizes.assign(count, (x.size(axis) + count - 1) / count);
    sizes.back() = x.size(axis) - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count || std::ranges::min(sizes) < 0 ||
      std::reduce(sizes.begin(), sizes.end()) != x.size(axis))
    reject("the sizes {} do not split {} in {}", sizes, x.size(axis), count);
  Values pieces;
  for (std::int64_t begin = 0; const std::int64_t size : sizes) {
    pieces.push_back(x.sliced(axis, begin, begin + size));
    begin += size;
  }
  return pieces;
}

Values slice(const Call& call) {
  Value x = call[0];
  const Dims starts = call.list(1, "starts");
  const Dims ends = call.list(2, "ends");
  const Dims axes = call.optional(3) || call.has("axes") ? call.list(3, "axes") : counting(0, std::ssize(starts));
  const Dims steps = call.optional(4) ? call.list(4) : Dims(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    reject("its starts, ends, axes and steps differ in number");
  for (std::size_t at = 0; at < starts.size(); ++at) {
    if (steps[at] >= 0) {
      x = x.sliced(axes[at], starts[at], ends[at], steps[at]);
      continue;
    }
    const std::int64_t size = x.size(axes[at]);
    const auto from_the_end = [size](std::int64_t index, std::int64_t least) {
      return size - 1 - std::min(std::max(index < 0 ? index + size : index, least), size - 1);
    };
    x = call.builder()
            .node("flip", {x}, {{"axes", {axes[at]}}})
            .sliced(axes[at], from_the_end(starts[at], 0), from_the_end(ends[at], -1), -steps[at]);
  }
  return {x};
}

Values tile(const Call& call) {
  Value x = call[0];
  const Dims repeats = call.list(1);
  if (std::ssize(repeats) != x.rank()) reject("it has {} repeats for the shape {}", repeats.size(), x.shape());
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    if (repeats[dim] == 1) continue;
    Dims shape = x.shape();
    Dims spaced = shape;
    spaced.insert(spaced.begin() + dim, 1);
    x = x.reshaped(spaced);
    spaced[dim] = repeats[dim];
    x = x.expanded(spaced);
    shape[dim] *= repeats[dim];
    x = x.reshaped(shape);
  }
  return {x};
}

/// Its sizes, and then the side of a block.
std::array<std::int64_t, 5> blocked_image(const Call& call) {
  const Value x = call[0];
  const std::int64_t block = call.integer("blocksize", 0);
  if (x.rank() != 4 || block < 1 || block > 1 << 14)
    reject("it has blocks of {}, and an input of shape {}", block, x.shape());
  return {x.size(0), x.size(1), x.size(2), x.size(3), block};
}

Values depth_to_space(const Call& call) {
  const auto [n, c, h, w, block] = blocked_image(call);
  const std::int64_t depth = c / (block * block);
  const Value blocks = call.text("mode", "DCR") == "DCR"
                           ? call[0].reshaped({n, block, block, depth, h, w}).transposed({0, 3, 4, 1, 5, 2})
                           : call[0].reshaped({n, depth, block, block, h, w}).transposed({0, 1, 4, 2, 5, 3});
  return {blocks.reshaped({n, depth, h * block, w * block})};
}

Values space_to_depth(const Call& call) {
  const auto [n, c, h, w, block] = blocked_image(call);
  const Dims order = call.text("mode", "DCR") == "DCR" ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4};
  return {call[0]
              .reshaped({n, c, h / block, block, w / block, block})
              .transposed(order)
              .reshaped({n, c * block * block, h / block, w / block})};
}

}  // namespace

void add_shapes(Operators& operators) {
  operators.insert(
      operators.end(),
      {{"Constant", 0, "value value_float value_floats value_int value_ints ", constant_node},
       {"ConstantOfShape", 1, "value ", constant_of_shape, 0b1},
       {"Range", 3, "stash_type ", range, 0b111},
       {"Shape", 1, "start end ", shape_of},
       {"Size", 1, "",
        [](const Call& call) { return Values{call.builder().integers({call[0].count()}).reshaped({})}; }},
       {"Reshape", 2, "allowzero ", reshape, 0b10},
       {"Flatten", 1, "axis ", flatten},
       {"Squeeze", 2, "axes ", squeeze, 0b10},
       {"Unsqueeze", 2, "axes ", unsqueeze, 0b10},
       {"Transpose", 1, "perm ", transpose},
       {"Concat", SIZE_MAX, "axis ",
        [](const Call& call) { return Values{joined(call.all(), call.integer("axis", 0))}; }},
       {"Split", 2, "axis split num_outputs ", split, 0b10},
       {"Slice", 5, "starts ends axes ", slice, 0b11110},
       {"Expand", 2, "", [](const Call& call) { return Values{call[0].expanded(call.list(1))}; }, 0b10},
       {"Tile", 2, "", tile, 0b10},
       {"DepthToSpace", 1, "blocksize mode ", depth_to_space},
       {"SpaceToDepth", 1, "blocksize mode ", space_to_depth},
       {"If", 1, "then_branch else_branch ", &Call::all, 0b1}});  // Its inputs are then the results of one branch.
}

}  // namespace strop::formats::onnx
