#include "cpu/packing.hpp"

#include <algorithm>
#include <array>

#include "cpu/activation.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

using Position = std::array<std::int64_t, 3>;

/// Calls `use(index, element)` for `count` elements that lie `stride` apart.
template <class Use>
void for_each_element(DType dtype, const void* data, std::int64_t offset, std::int64_t stride, std::int64_t count,
                      Use use) {
  if (dtype == f32 && stride == 1) {  // The common case, in a form that compilers vectorise.
    const float* values = static_cast<const float*>(data) + offset;
    for (std::int64_t index = 0; index < count; ++index) use(index, values[index]);
  } else {
    for (std::int64_t index = 0; index < count; ++index) {
      use(index, plugin::load_element(dtype, data, offset + index * stride));
    }
  }
}

/// A stretch of the depth within one filter tap, along which only the channel moves.
struct Run {
  Range depth;  ///< Counted from the block's start.
  Axis offsets;
  Position shift;  ///< From an output's first tap, in each window.
};

const std::vector<Run>& runs_of(const Contraction& problem, Range depth) {
  thread_local std::vector<Run> runs;
  runs.clear();
  const std::int64_t channels = problem.depth.back().size;
  for (std::int64_t at = 0; at < depth.size; at += runs.back().depth.size) {
    const std::int64_t k = depth.begin + at;
    Run run{{at, std::min(depth.size - at, channels - k % channels)}, Contraction::offsets(problem.depth, k), {}};
    std::int64_t tap = k / channels;
    for (std::size_t dim = problem.windows.size(); dim-- > 0; tap /= problem.depth[dim].size) {
      run.shift[dim] = tap % problem.depth[dim].size * problem.windows[dim].dilation;
    }
    runs.push_back(run);
  }
  return runs;
}

Position first_tap(const Contraction& problem, std::int64_t row) {
  Position position{};
  for (std::size_t dim = problem.windows.size(); dim-- > 0; row /= problem.rows[dim + 1].size) {
    position[dim] = row % problem.rows[dim + 1].size * problem.windows[dim].stride - problem.windows[dim].padding;
  }
  return position;
}

bool inside(const Contraction& problem, const Position& origin, const Position& shift) {
  for (std::size_t dim = 0; dim < problem.windows.size(); ++dim) {
    const std::int64_t position = origin[dim] + shift[dim];
    if (position < 0 || position >= problem.windows[dim].input) return false;
  }
  return true;
}

void activate_all(Activation activation, float slope, std::span<float> values) {
  if (activation == relu) {  // Cheap enough that the choice must stay out of the loop.
    for (float& value : values) value = activate(relu, value, slope);
  } else if (activation != Activation::none) {
    for (float& value : values) value = activate(activation, value, slope);
  }
}

}  // namespace

void pack_a(const Contraction& problem, const void* a, std::int64_t batch, Range rows, Range depth, float* packed) {
  const std::vector<Run>& runs = runs_of(problem, depth);
  const std::int64_t base = problem.a_origin + Contraction::offsets(problem.batch, batch).a;
  for (std::int64_t row = rows.begin; row < rows.begin + rows.size; ++row, packed += depth.size) {
    const std::int64_t offset = base + Contraction::offsets(problem.rows, row).a;
    const Position origin = first_tap(problem, row);
    for (const Run& run : runs) {
      float* to = packed + run.depth.begin;
      if (inside(problem, origin, run.shift)) {
        for_each_element(problem.a.dtype, a, offset + run.offsets.a, problem.depth.back().a, run.depth.size,
                         [to](std::int64_t index, float value) { to[index] = value; });
      } else {
        std::fill_n(to, run.depth.size, 0.0F);
      }
    }
  }
}

void pack_b(const Contraction& problem, const void* b, std::int64_t batch, Range columns, Range depth, int width,
            float* packed) {
  const std::vector<Run>& runs = runs_of(problem, depth);
  const std::int64_t across = problem.columns.b;
  const std::int64_t down = problem.depth.back().b;
  for (std::int64_t first = 0; first < columns.size; first += width, packed += width * depth.size) {
    const std::int64_t count = std::min<std::int64_t>(width, columns.size - first);
    if (count < width) std::fill_n(packed, width * depth.size, 0.0F);
    for (const Run& run : runs) {
      const std::int64_t corner =
          Contraction::offsets(problem.batch, batch).b + (columns.begin + first) * across + run.offsets.b;
      float* to = packed + run.depth.begin * width;
      // Read along whichever direction is contiguous.
      for (std::int64_t k = 0; across == 1 && k < run.depth.size; ++k) {
        for_each_element(problem.b.dtype, b, corner + k * down, 1, count,
                         [&](std::int64_t column, float value) { to[k * width + column] = value; });
      }
      for (std::int64_t column = 0; across != 1 && column < count; ++column) {
        for_each_element(problem.b.dtype, b, corner + column * across, down, run.depth.size,
                         [&](std::int64_t k, float value) { to[k * width + column] = value; });
      }
    }
  }
}

void store_block(const Contraction& problem, const plugin::Arguments& arguments, std::int64_t batch, Range rows,
                 Range columns, float* sums, std::int64_t pitch) {
  const plugin::Epilogue& epilogue = problem.epilogue;
  const float alpha = epilogue.alpha.value(arguments);
  const float beta = epilogue.beta.value(arguments);
  const Axis base = Contraction::offsets(problem.batch, batch);
  const std::int64_t channel = batch * problem.channels_per_batch + columns.begin;
  const auto per_channel = [&](const std::optional<plugin::Operand>& vector, auto use) {
    if (!vector) return;
    const std::int64_t stride = vector->strides[0];
    for_each_element(vector->dtype, vector->address(arguments), channel * stride, stride, columns.size, use);
  };
  for (std::int64_t row = rows.begin; row < rows.begin + rows.size; ++row, sums += pitch) {
    const Axis at = Contraction::offsets(problem.rows, row);
    const std::span values(sums, columns.size);
    const auto add_addend = [&] {
      if (!epilogue.addend || beta == 0) return;
      for_each_element(epilogue.addend->dtype, epilogue.addend->address(arguments),
                       base.addend + at.addend + columns.begin * problem.columns.addend, problem.columns.addend,
                       columns.size, [=](std::int64_t index, float value) { sums[index] += beta * value; });
    };
    for (float& value : values) value *= alpha;
    per_channel(epilogue.scale, [=](std::int64_t index, float value) { sums[index] *= value; });
    per_channel(epilogue.bias, [=](std::int64_t index, float value) { sums[index] += value; });
    if (!epilogue.addend_after_activation) add_addend();
    activate_all(epilogue.activation, epilogue.slope.value(arguments), values);
    if (epilogue.addend_after_activation) add_addend();

    void* out = problem.out.address(arguments);
    const std::int64_t offset = base.out + at.out + columns.begin * problem.columns.out;
    if (problem.out.dtype == f32 && problem.columns.out == 1) {
      std::ranges::copy(values, static_cast<float*>(out) + offset);
      continue;
    }
    for (std::int64_t index = 0; index < columns.size; ++index) {
      plugin::store_element(problem.out.dtype, out, offset + index * problem.columns.out, sums[index]);
    }
  }
}

}  // namespace strop::cpu
