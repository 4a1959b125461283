#include "cuda/families/conversion.hpp"

#include <bit>
#include <ranges>

namespace strop::cuda {
namespace {

using Axes = std::vector<Conversion::Axis>;

constexpr int vector_bytes = 16;
constexpr int line_bytes = 128;
constexpr int longest_short_row = 16;

int narrow(std::int64_t value) { return static_cast<int>(value); }

/// As few axes as can be, innermost first; always at least one.
Axes joined(const Axes& axes) {
  Axes result;
  for (const Conversion::Axis& axis : std::views::reverse(axes)) {
    if (axis.size == 1) continue;
    if (!result.empty() && axis.stride == result.back().size * result.back().stride) {
      result.back().size *= axis.size;
    } else {
      result.push_back(axis);
    }
  }
  return result.empty() ? Axes{{1, 0}} : result;
}

ConvertSide side_of(const Axes& axes, int element_bytes, int tile, int tile_stride) {
  ConvertSide side{1, tile, tile_stride, narrow(std::ssize(axes)), {}, {}};
  for (int axis = 0; axis < side.rank; ++axis) {
    side.count *= narrow(axes[axis].size);
    side.sizes[axis] = Divisor(axes[axis].size);
    side.strides[axis] = axes[axis].stride * element_bytes;
  }
  return side;
}

int access_elements(const Tensor& tensor, const Axes& along, const Axes& across) {
  if (along.front().stride != 1) return 1;
  Dims multiples{along.front().size};
  for (const Conversion::Axis& axis : std::span(along).subspan(1)) multiples.push_back(axis.stride);
  for (const Conversion::Axis& axis : across) multiples.push_back(axis.stride);
  return vector_width(tensor, vector_bytes / size_of(tensor.dtype), multiples);
}

/// All but the addresses.
ConvertJob job_of(const Conversion& conversion) {
  constexpr int threads = ConvertParams::threads;
  const int element = size_of(conversion.tensor.dtype);
  const Axes rows = joined(conversion.row_axes);
  const Axes columns = joined(conversion.column_axes);
  const auto distance = [](const Axes& axes) {
    return axes[0].stride == 0 ? HUGE_VAL : std::abs(real(axes[0].stride));
  };

  ConvertJob job{};
  job.along_rows = distance(rows) < distance(columns);
  job.access_elements = job.along_rows ? access_elements(conversion.tensor, rows, columns)
                                       : access_elements(conversion.tensor, columns, rows);
  job.access_bytes = job.access_elements * element;
  job.piece_bytes = job.along_rows ? element : job.access_bytes;

  // Rows come in eights, so that even a tile of short rows starts on a vector.
  const int steps = ConvertParams::steps(job.access_bytes);
  const int widest = job.along_rows ? line_bytes / element : threads / 2 * job.access_elements;
  const int tile_columns = narrow(std::min<std::int64_t>(conversion.pitch(), widest));
  const int most_rows =
      job.along_rows ? threads / ceil_div(tile_columns, steps) * job.access_elements
                     : std::min(threads / (tile_columns / job.access_elements) * steps, ConvertParams::most_across);
  const int tile_rows = most_rows / 8 * 8;
  job.along = side_of(rows, element, tile_rows, tile_columns * element);
  job.across = side_of(columns, element, tile_columns, element);
  if (!job.along_rows) std::swap(job.along, job.across);
  job.lanes = Divisor(job.along.tile / job.access_elements);
  job.lines = Divisor(std::min(threads / job.lanes.value, ConvertParams::most_across / steps));
  job.steps = steps;
  const auto lane_bytes = static_cast<unsigned>(std::max(job.access_elements * job.along.tile_stride, line_bytes));
  job.swizzle_shift = std::countr_zero(std::bit_floor(lane_bytes) / vector_bytes);

  job.pitch = conversion.pitch() * element;
  job.matrix_bytes = conversion.rows * job.pitch;
  job.column_tiles = Divisor(ceil_div(conversion.pitch(), tile_columns));
  job.tiles = narrow(ceil_div(conversion.rows, tile_rows)) * job.column_tiles.value;
  job.tile_vectors = tile_rows * tile_columns * element / vector_bytes;
  job.row_vectors = Divisor(job.column_tiles.value == 1 ? job.tile_vectors : tile_columns * element / vector_bytes);
  return job;
}

}  // namespace

std::int64_t Conversion::pitch() const {
  return columns <= longest_short_row ? columns : round_up(columns, vector_bytes / size_of(tensor.dtype));
}

std::size_t Conversion::bytes() const { return round_up(rows * pitch() * size_of(tensor.dtype), 2 * line_bytes); }

bool Conversion::is_feasible() const {
  return rows < 0x7fff0000 && columns < 1 << 28 && real(rows) * real(columns) < 0x1p36;
}

double conversion_us(const Target& target, std::span<const Conversion> conversions) {
  double bytes = 0;
  for (const Conversion& conversion : conversions) bytes += 2 * real(conversion.bytes());
  return conversions.empty() ? 0 : 1.5 + 1.1e6 * bytes / target.bandwidth;
}

Converter::Converter(const std::shared_ptr<const Module>& module, const Target& target, Way way,
                     std::span<const Conversion> conversions) {
  Grid grid{.blocks = 0, .threads = ConvertParams::threads, .shared_bytes = ConvertParams::shared_bytes};
  for (const Conversion& conversion : conversions) {
    ConvertJob& job = params_.jobs[places_.size()];
    job = job_of(conversion);
    grid.blocks += job.tiles;
    places_.push_back({conversion.tensor.slot, conversion.offset});
  }
  if (!places_.empty()) launch_.emplace(module, target, way == Way::to_matrix ? "to_matrix" : "from_matrix", grid);
}

void Converter::operator()(const Arguments& arguments, void* buffer) const {
  if (!launch_) return;
  ConvertParams params = params_;
  for (std::size_t index = 0; index < places_.size(); ++index) {
    params.jobs[index].tensor = static_cast<char*>(arguments.tensors[places_[index].slot]);
    params.jobs[index].matrix = static_cast<char*>(buffer) + places_[index].offset;
  }
  (*launch_)(params, arguments.stream);
}

void Converter::redirect(std::span<void*> addresses, void* buffer) const {
  for (const auto& [slot, offset] : places_) addresses[slot] = static_cast<char*>(buffer) + offset;
}

}  // namespace strop::cuda
