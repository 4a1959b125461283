// Pooling and resizing.
#include <cmath>

#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

Values pool(const Call& call, const char* function) {
  if (call.wants(1)) lack("the indices of a maximum");
  const Dims window = call.integers("kernel_shape");
  const auto [before, after] = padding_of(call, window);
  const bool rounds_up = call.integer("ceil_mode", 0) != 0 && call.text("auto_pad", "NOTSET") == "NOTSET";
  const bool counts_padding = call.integer("count_include_pad", 0) != 0;
  if (rounds_up && counts_padding &&
      std::ranges::any_of(call.integers("dilations"), [](std::int64_t each) { return each > 1; }))
    lack("dilations with ceil_mode and count_include_pad, on which ONNX's implementations disagree");
  const Value x = size_of(call[0].dtype()) == 1 ? call[0].as(f16) : call[0];
  const Attributes settings{{"function", {}, function},
                            {"window", window},
                            {"stride", call.integers("strides", {1})},
                            {"padding", before},
                            {"padding_after", after},
                            {"dilation", call.integers("dilations")},
                            {"ceil_mode", {rounds_up ? 1 : 0}},
                            {"count_padding", {counts_padding ? 1 : 0}}};
  return {call.builder().node("pool", {x}, settings).as(call[0].dtype())};
}

Values global_pool(const Call& call, const char* function) {
  return {call.builder().node("pool", {call[0]}, {{"function", {}, function}, {"size", {1}}})};
}

/// A sum over a window is its average with the padding written out, times its size.
Values lp_pool(const Call& call, bool global) {
  const auto order = static_cast<double>(call.integer("p", 2));
  const Value powers = applied("power", {applied("abs", {call[0].as(f32)}), call[0].as(f32).like(order)});
  const auto root = [&](const Value& sums) {
    return applied("power", {sums, sums.like(1 / order)}).as(call[0].dtype());
  };
  if (global) return {root(reduced("sum", powers, counting(2, powers.rank())))};
  if (call.integer("ceil_mode", 0) != 0) lack("ceil_mode here");
  const Dims window = call.integers("kernel_shape");
  const auto [before, after] = padding_of(call, window);
  const Attributes settings{
      {"function", {}, "average"}, {"window", window},       {"stride", call.integers("strides", {1})},
      {"padding", before},         {"padding_after", after}, {"dilation", call.integers("dilations")},
      {"count_padding", {1}}};
  return {root(call.builder().node("pool", {powers}, settings) *
               static_cast<double>(volume(window, 0, std::ssize(window))))};
}

Values local_response_norm(const Call& call) {
  const Value x = call[0].as(f32);
  const std::int64_t size = call.integer("size", 1);
  const Value squares = (x * x).reshaped({x.size(0), 1, x.size(1), volume(x.shape(), 2, x.rank())});
  const Attributes window{
      {"function", {}, "average"},      {"window", {size, 1}}, {"stride", {1}}, {"padding", {(size - 1) / 2, 0}},
      {"padding_after", {size / 2, 0}}, {"count_padding", {1}}};
  const Value mean = call.builder().node("pool", {squares}, window).reshaped(x.shape());
  const Value base = mean * call.real("alpha", 1e-4F) + call.real("bias", 1);
  return {(x * applied("power", {base, base.like(-call.real("beta", 0.75))})).as(call[0].dtype())};
}

/// One dimension of a resizing.
struct Stretch {
  std::int64_t from, to;
  double numerator = 1, denominator = 1;  ///< Of its scale. They are kept apart, so that ratios of sizes stay exact.

  /// Where in the input a pixel of the output lies.
  double source_of(std::int64_t pixel, std::string_view mode) const {
    const auto x = static_cast<double>(pixel);
    const auto size = static_cast<double>(from);
    const double length = size * numerator / denominator;
    const double centred = (x + 0.5) * denominator / numerator - 0.5;
    if (mode == "asymmetric") return x * denominator / numerator;
    if (mode == "half_pixel") return centred;
    if (mode == "pytorch_half_pixel") return to > 1 ? centred : 0;
    if (mode == "half_pixel_symmetric") return centred + size / 2 * (1 - static_cast<double>(to) / length);
    if (mode == "align_corners" && length < size && length != static_cast<double>(to))
      lack("align_corners with a scale that shrinks to no whole size, on which ONNX's versions disagree");
    if (mode == "align_corners") return to > 1 ? x * (size - 1) / static_cast<double>(to - 1) : 0;
    lack("the coordinate_transformation_mode {}", mode);
  }
};

std::vector<Stretch> stretches_of(const Call& call) {
  const Value x = call[0];
  if (call.opset() < 11) lack("Resize before opset 11");
  if (const std::string policy = call.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch")
    lack("the policy {}", policy);
  std::vector<Stretch> stretches;
  for (const std::int64_t size : x.shape()) stretches.push_back({size, size});
  const Dims axes = call.integers("axes", counting(0, x.rank()));
  const Dims sizes = call.list(3);
  const Numbers scales = call.numbers(2);
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size())
    detail::reject("it needs a scale or a size for each of {} axes", axes.size());
  for (std::size_t at = 0; at < axes.size(); ++at) {
    Stretch& stretch = stretches[x.axis(axes[at])];
    stretch.numerator = sizes.empty() ? static_cast<double>(scales[at]) : static_cast<double>(sizes[at]);
    stretch.denominator = sizes.empty() ? 1 : static_cast<double>(stretch.from);
    const double length =
        sizes.empty() ? static_cast<float>(stretch.from) * static_cast<float>(scales[at]) : stretch.numerator;
    if (std::isnan(length) || length < 1 || length > 0x1p24 || stretch.from == 0)
      lack("a length of {} from one of {}", length, stretch.from);
    stretch.to = static_cast<std::int64_t>(length);
  }
  return stretches;
}

/// The pixels that each output reads along one axis, and their weights.
class Sampler {
 public:
  explicit Sampler(const Call& call)
      : mode_(call.text("mode", "nearest")),
        coordinates_(call.text("coordinate_transformation_mode", "half_pixel")),
        rounding_(call.text("nearest_mode", "round_prefer_floor")),
        bend_(call.real("cubic_coeff_a", -0.75)) {
    if (call.integer("antialias", 0) != 0) lack("antialias");
    if (call.integer("exclude_outside", 0) != 0 && mode_ == "cubic") lack("exclude_outside");
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") lack("the mode {}", mode_);
  }

  /// Whether a graph's own resizing gives the same.
  bool is_like(std::string_view theirs, bool corners, const Stretch& stretch) const {
    const Stretch exact{stretch.from, stretch.to, static_cast<double>(stretch.to), static_cast<double>(stretch.from)};
    if (!theirs.starts_with(mode_)) return false;
    for (std::int64_t pixel = 0; pixel < stretch.to; ++pixel) {
      const double ours = stretch.source_of(pixel, coordinates_);
      const std::int64_t picked = (2 * pixel + (theirs == "nearest" ? 0 : 1)) * stretch.from / (2 * stretch.to);
      const bool same = mode_ == "nearest"
                            ? within(nearest(ours), stretch) == picked
                            : std::abs(ours - exact.source_of(pixel, corners ? "align_corners" : "half_pixel")) < 1e-6;
      if (!same) return false;
    }
    return true;
  }

  Value resampled(const Value& x, std::int64_t axis, const Stretch& stretch) const {
    const int reach = mode_ == "cubic" ? 2 : 1;
    std::optional<Value> sum;
    for (int tap = 1 - reach; tap <= (mode_ == "nearest" ? 0 : reach); ++tap) {
      Dims places;
      Known weights{f32, Dims(x.rank() - axis, 1), {}};
      weights.shape[0] = stretch.to;
      for (std::int64_t pixel = 0; pixel < stretch.to; ++pixel) {
        const double source = stretch.source_of(pixel, coordinates_);
        const double place = mode_ == "nearest" ? nearest(source) : std::floor(source) + tap;
        places.push_back(within(place, stretch));
        weights.numbers.push_back(weight_at(std::abs(place - source)));
      }
      const Value picked = x.builder().node("gather", {x, x.builder().integers(places)}, {{"axis", {axis}}});
      if (mode_ == "nearest") return picked;
      const Value term = picked.as(f32) * x.builder().known(std::move(weights));
      sum = sum ? *sum + term : term;
    }
    if (!is_real(x.dtype())) lack("the interpolation of integers");
    return sum.value().as(x.dtype());
  }

 private:
  static std::int64_t within(double place, const Stretch& stretch) {
    return static_cast<std::int64_t>(std::clamp(place, 0.0, static_cast<double>(stretch.from - 1)));
  }

  double nearest(double source) const {
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  double weight_at(double distance) const {
    if (mode_ == "linear") return 1 - distance;
    if (distance <= 1) return ((bend_ + 2) * distance - (bend_ + 3)) * distance * distance + 1;
    return bend_ * (((distance - 5) * distance + 8) * distance - 4);
  }

  std::string mode_, coordinates_, rounding_;
  double bend_;
};

Values resize(const Call& call) {
  Value x = call[0];
  const std::vector<Stretch> stretches = stretches_of(call);
  const Sampler sampler(call);
  const auto stays = [](const Stretch& each) { return each.numerator == each.denominator; };
  const bool is_image =
      x.rank() >= 3 && x.rank() <= 5 && is_compute_type(x.dtype()) && stays(stretches[0]) && stays(stretches[1]);
  using Kind = std::pair<const char*, bool>;
  for (const Kind& kind : {Kind{"nearest", false}, {"nearest_exact", false}, {"linear", false}, {"linear", true}}) {
    const auto suits = [&](const Stretch& each) { return sampler.is_like(kind.first, kind.second, each); };
    if (!is_image || !std::all_of(stretches.begin() + 2, stretches.end(), suits)) continue;
    Dims size;
    for (const Stretch& stretch : std::span(stretches).subspan(2)) size.push_back(stretch.to);
    return {call.builder().node("resize", {x},
                                {{"size", size}, {"mode", {}, kind.first}, {"align_corners", {kind.second ? 1 : 0}}})};
  }
  for (std::int64_t axis = 0; axis < x.rank(); ++axis)
    x = stays(stretches[axis]) ? x : sampler.resampled(x, axis, stretches[axis]);
  return {x};
}

}  // namespace

void add_resampling(Operators& operators) {
  operators.insert(operators.end(),
                   {{"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides ",
                     [](const Call& call) { return pool(call, "max"); }},
                    {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides ",
                     [](const Call& call) { return pool(call, "average"); }},
                    {"GlobalMaxPool", 1, "", [](const Call& call) { return global_pool(call, "max"); }},
                    {"GlobalAveragePool", 1, "", [](const Call& call) { return global_pool(call, "average"); }},
                    {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides ",
                     [](const Call& call) { return lp_pool(call, false); }},
                    {"GlobalLpPool", 1, "p ", [](const Call& call) { return lp_pool(call, true); }},
                    {"LRN", 1, "alpha beta bias size ", local_response_norm},
                    {"Resize", 4,
                     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
                     "keep_aspect_ratio_policy mode nearest_mode ",
                     resize, 0b1100}});
}

}  // namespace strop::formats::onnx
