#include "cpu/patch.hpp"

#include "cpu/machine.hpp"

namespace strop::cpu {
namespace {

std::int64_t span_of(const Window& window, std::int64_t pixels, std::int64_t taps) {
  return (pixels - 1) * window.stride + (taps - 1) * window.dilation + 1;
}

/// Along one dimension, the pixels of a patch that lie in the input.
struct Stretch {
  std::int64_t count;
  std::int64_t step;  ///< In the input.
  std::int64_t from;
  std::int64_t to;
  bool whole;
};

/// Zeros all of a slab but what the stretches fill, which have these steps in it.
void clear_around(float* slab, std::int64_t size, std::span<const Stretch> filled,
                  std::span<const std::int64_t> steps) {
  float* inner = std::fill_n(slab, filled[0].to, 0.0F);
  std::fill(inner + filled[0].count * steps[0], slab + size, 0.0F);
  for (std::int64_t at = 0; filled.size() > 1 && at < filled[0].count; ++at, inner += steps[0]) {
    clear_around(inner, steps[0], filled.subspan(1), steps.subspan(1));
  }
}

}  // namespace

bool Patch::lies_in_place(const Nest& nest) {
  return nest.problem.a.dtype == f32 && volume(nest.depth) > 0 && (nest.channel_step == 1 || nest.depth[3] == 1) &&
         nest.stays_inside() && !nest.problem.a_scale;
}

Patch::Patch(const Nest& nest, const Quad& row_block, const Quad& depth_block)
    : row_block_(row_block), run_block_(depth_block) {
  const bool in_place = lies_in_place(nest);
  std::int64_t step = depth_block[3];
  for (int dim = 2; dim >= 0; --dim) {
    const Window& window = nest.windows[dim];
    const std::int64_t pixels = row_block[dim + 1];
    const std::int64_t span = span_of(window, pixels, depth_block[dim]);
    spread_[dim] = !in_place && span > pixels * depth_block[dim];
    pixel_steps_[dim] = in_place ? nest.image_steps[dim + 1] : step;
    // A step that is never made is left at 0, as it could overflow.
    if (pixels > 1) row_steps_[dim + 1] = pixel_steps_[dim] * (spread_[dim] ? 1 : window.stride);
    if (depth_block[dim] > 1) tap_steps_[dim] = pixel_steps_[dim] * (spread_[dim] ? pixels : window.dilation);
    step *= std::min(span, pixels * depth_block[dim]);
  }
  row_steps_[0] = in_place ? nest.image_steps[0] : step;
  size_ = in_place ? 0 : step * row_block[0];
  joins_taps_ = depth_block[3] == nest.depth[3] && tap_steps_[2] == depth_block[3];
  run_block_[3] = 1;
  if (joins_taps_) run_block_[2] = 1;
}

void Patch::index() {
  rows_ = offsets_of(row_block_, row_steps_);
  runs_ = offsets_of(run_block_, tap_steps_);
}

PanelProduct Patch::fetch(const Simd& simd, const Nest& nest, Source a, const Box& rows, const Box& depth) const {
  const std::int64_t joined = joins_taps_ ? depth.size[2] : 1;
  PanelProduct product{};
  product.rows = std::span(rows_).first(volume(rows.size));
  if (volume(depth.size) > 0)
    product.runs = std::span(runs_).first(depth.size[0] * depth.size[1] * (joins_taps_ ? 1 : depth.size[2]));
  product.run_length = joined * depth.size[3];
  a = a + rows.begin[0] * nest.image_steps[0] + depth.begin[3] * nest.channel_step;
  if (size_ != 0) {
    float* const patch = scratch(Scratch::a, size_);
    if (!product.runs.empty()) stage(simd, nest, a, rows, depth, patch);
    product.a = patch;
    return product;
  }
  for (int dim = 0; dim < 3; ++dim)
    a = a + nest.windows[dim].pixel(rows.begin[dim + 1], depth.begin[dim]) * pixel_steps_[dim];
  product.a = static_cast<const float*>(a.address());
  return product;
}

bool Patch::is_plain(const Simd& simd, const PanelProduct& fetched) const {
  if (size_ != 0) return simd.are_plain(fetched.a, size_);
  return std::ranges::all_of(fetched.rows, [&](std::int64_t row) {
    return std::ranges::all_of(
        fetched.runs, [&](std::int64_t run) { return simd.are_plain(fetched.a + row + run, fetched.run_length); });
  });
}

bool Patch::has_edge_lines(const Nest& nest) {
  constexpr std::int64_t shortest = 7;
  return nest.windows[1].padding > 0 && nest.rows[3] >= shortest && nest.depth[0] == 1 &&
         nest.depth[2] * nest.depth[3] >= 16;
}

void Patch::multiply_inside(const Simd& simd, const Nest& nest, const PanelProduct& whole, const Sink& sink,
                            const Box& rows, const Box& depth) {
  const Window& down = nest.windows[1];
  const std::int64_t lines = rows.size[0] * rows.size[1] * rows.size[2];
  const std::int64_t runs_in_tap = std::ssize(whole.runs) / depth.size[1];
  const Range all{rows.begin[2], rows.size[2]};
  const auto taps_of = [&](std::int64_t y) {
    return within(down.pixel(y, depth.begin[1]), down.dilation, depth.size[1], down.input);
  };
  for (std::int64_t line = 0, y = all.begin; line < lines; y = y == all.end() ? all.begin : y) {
    const Range taps = taps_of(y);
    const std::int64_t first_row = line * rows.size[3];
    do ++line, ++y;
    while (y < all.end() && taps_of(y) == taps);

    PanelProduct part = whole;
    part.rows = whole.rows.subspan(first_row, line * rows.size[3] - first_row);
    part.runs = whole.runs.subspan(taps.begin * runs_in_tap, taps.size * runs_in_tap);
    part.b += taps.begin * runs_in_tap * whole.run_length * whole.b_pitch;
    if (taps.size != depth.size[1]) part.next_b = part.b;
    if (whole.carried != nullptr) part.carried += first_row * whole.vectors * simd.lanes;
    simd.multiply(part, sink.from_row(first_row));
  }
}

void Patch::scale(const Simd& simd, const Nest& nest, const plugin::Arguments& arguments, const Box& rows,
                  const Box& depth) const {
  const plugin::Operand& scale = *nest.problem.a_scale;
  const std::int64_t pixels = nest.problem.m() / scale.shape[0];
  const std::int64_t vectors = depth.size[3] / simd.lanes;
  for (std::int64_t row = 0, count = 0; row < rows.size[3]; row += count) {
    const auto [image, pixel] = std::div(rows.begin[3] + row, pixels);
    count = std::min(pixels - pixel, rows.size[3] - row);
    const Block lines{scratch(Scratch::a, size_) + row * pixel_steps_[2], pixel_steps_[2]};
    const Block factors{static_cast<float*>(scale.address(arguments)) + image * scale.strides[0] + depth.begin[3], 0};
    simd.apply(plugin::Op::multiply, {lines, factors, lines}, lines, count, vectors);
    for (std::int64_t at = vectors * simd.lanes; at < depth.size[3]; ++at) {
      for (std::int64_t line = 0; line < count; ++line) *lines.at(line, at) *= factors.data[at];
    }
  }
}

void Patch::stage(const Simd& simd, const Nest& nest, Source a, const Box& rows, const Box& depth, float* patch) const {
  const auto stretch = [&](int dim, std::int64_t tap) {
    const Window& window = nest.windows[dim];
    const std::int64_t start = window.pixel(rows.begin[dim + 1], depth.begin[dim] + tap);
    const std::int64_t step = spread_[dim] ? window.stride : 1;
    const std::int64_t count = spread_[dim] ? rows.size[dim + 1] : span_of(window, rows.size[dim + 1], depth.size[dim]);
    const Range inside = within(start, step, count, window.input);
    if (inside.size == 0) return Stretch{};
    return Stretch{inside.size, step * nest.image_steps[dim + 1],
                   (start + inside.begin * step) * nest.image_steps[dim + 1],
                   tap * tap_steps_[dim] + inside.begin * pixel_steps_[dim], inside.size == count};
  };
  const auto stretches = [&](int dim) { return spread_[dim] ? depth.size[dim] : 1; };

  bool padded = false;
  for (int dim = 0; dim < 3; ++dim)
    padded = padded || !stretch(dim, 0).whole || !stretch(dim, stretches(dim) - 1).whole;
  if (padded && stretches(0) * stretches(1) * stretches(2) > 1) {
    std::fill_n(patch, size_, 0.0F);
  } else if (padded) {
    const std::array filled{stretch(0, 0), stretch(1, 0), stretch(2, 0)};
    for (std::int64_t image = 0; image < rows.size[0]; ++image)
      clear_around(patch + image * row_steps_[0], row_steps_[0], filled, pixel_steps_);
  }
  for (std::int64_t t = 0; t < stretches(0); ++t) {
    for (std::int64_t r = 0; r < stretches(1); ++r) {
      for (std::int64_t s = 0; s < stretches(2); ++s) {
        const auto [d, h, w] = std::array{stretch(0, t), stretch(1, r), stretch(2, s)};
        copy(simd, a + d.from + h.from + w.from, Destination{patch} + d.to + h.to + w.to,
             {{rows.size[0], d.count, h.count, w.count},
              {nest.image_steps[0], d.step, h.step, w.step},
              {row_steps_[0], pixel_steps_[0], pixel_steps_[1], pixel_steps_[2]}},
             {depth.size[3], nest.channel_step, 1});
      }
    }
  }
}

}  // namespace strop::cpu
