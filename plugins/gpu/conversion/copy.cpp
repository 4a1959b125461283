#include "gpu/conversion/copy.hpp"

#include <bit>
#include <ranges>

namespace strop::gpu {
namespace {

using Axes = std::vector<Copy::Axis>;

constexpr int vector_bytes = 16;
constexpr int line_bytes = 128;
constexpr int longest_short_row = 16;

/// As few axes as can be, innermost first; always at least one.
Axes joined(const Axes& axes) {
  Axes result;
  for (const Copy::Axis& axis : std::views::reverse(axes)) {
    if (axis.size == 1) continue;
    if (!result.empty() && axis.stride == result.back().size * result.back().stride) {
      result.back().size *= axis.size;
    } else {
      result.push_back(axis);
    }
  }
  return result.empty() ? Axes{{1, 0}} : result;
}

CopySide side_of(const Axes& axes, int element_bytes, int tile, int tile_stride) {
  CopySide side{1, tile, tile_stride, narrow(std::ssize(axes)), {}, {}};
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
  for (const Copy::Axis& axis : std::span(along).subspan(1)) multiples.push_back(axis.stride);
  for (const Copy::Axis& axis : across) multiples.push_back(axis.stride);
  return vector_width(tensor, vector_bytes / size_of(tensor.dtype), multiples);
}

/// All but the addresses.
CopyJob job_of(const Copy& copy) {
  constexpr int threads = CopyParams::threads;
  const int element = size_of(copy.tensor.dtype);
  const Axes rows = joined(copy.row_axes);
  const Axes columns = joined(copy.column_axes);
  const auto distance = [](const Axes& axes) {
    return axes[0].stride == 0 ? HUGE_VAL : std::abs(real(axes[0].stride));
  };

  CopyJob job{};
  job.along_rows = distance(rows) < distance(columns);
  job.access_elements =
      job.along_rows ? access_elements(copy.tensor, rows, columns) : access_elements(copy.tensor, columns, rows);
  job.access_bytes = job.access_elements * element;
  job.piece_bytes = job.along_rows ? element : job.access_bytes;

  // Rows come in eights, so that even a tile of short rows starts on a vector.
  const int steps = CopyParams::steps(job.access_bytes);
  const int widest = job.along_rows ? line_bytes / element : threads / 2 * job.access_elements;
  const int tile_columns = narrow(std::min<std::int64_t>(copy.pitch(), widest));
  const int most_rows = job.along_rows
                            ? threads / ceil_div(tile_columns, steps) * job.access_elements
                            : std::min(threads / (tile_columns / job.access_elements) * steps, CopyParams::most_across);
  const int tile_rows = most_rows / 8 * 8;
  job.along = side_of(rows, element, tile_rows, tile_columns * element);
  job.across = side_of(columns, element, tile_columns, element);
  if (!job.along_rows) std::swap(job.along, job.across);
  job.lanes = Divisor(job.along.tile / job.access_elements);
  job.lines = Divisor(std::min(threads / job.lanes.value, CopyParams::most_across / steps));
  job.steps = steps;
  const auto lane_bytes = static_cast<unsigned>(std::max(job.access_elements * job.along.tile_stride, line_bytes));
  job.swizzle_shift = std::countr_zero(std::bit_floor(lane_bytes) / vector_bytes);

  job.pitch = copy.pitch() * element;
  job.matrix_bytes = copy.rows * job.pitch;
  job.column_tiles = Divisor(ceil_div(copy.pitch(), tile_columns));
  job.tiles = narrow(ceil_div(copy.rows, tile_rows)) * job.column_tiles.value;
  job.tile_vectors = tile_rows * tile_columns * element / vector_bytes;
  job.row_vectors = Divisor(job.column_tiles.value == 1 ? job.tile_vectors : tile_columns * element / vector_bytes);
  return job;
}

}  // namespace

std::int64_t Copy::pitch() const {
  return columns <= longest_short_row ? columns : round_up(columns, vector_bytes / size_of(tensor.dtype));
}

std::size_t Copy::bytes() const { return round_up(rows * pitch() * size_of(tensor.dtype), 2 * line_bytes); }

bool Copy::is_feasible() const { return rows < 0x7fff0000 && columns < 1 << 28 && real(rows) * real(columns) < 0x1p36; }

double copies_us(const Target& target, std::span<const Copy> copies) {
  double bytes = 0;
  for (const Copy& copy : copies) bytes += 2 * real(copy.bytes());
  return copies.empty() ? 0 : 1.5 + 1.1e6 * bytes / target.bandwidth;
}

Copier::Copier(const std::shared_ptr<const Module>& module, const Target& target, Way way,
               std::span<const Copy> copies) {
  while (places_.size() < copies.size()) {
    Grid grid{.blocks = 0, .threads = CopyParams::threads, .shared_bytes = CopyParams::shared_bytes};
    CopyParams params{};
    for (int index = 0; index < CopyParams::most_jobs && places_.size() < copies.size(); ++index) {
      const Copy& copy = copies[places_.size()];
      params.jobs[index] = job_of(copy);
      grid.blocks += params.jobs[index].tiles;
      places_.push_back({copy.tensor.slot, copy.offset});
    }
    launches_.emplace_back(params, Launcher(module, target, way == Way::to_matrix ? "to_matrix" : "from_matrix", grid));
  }
}

void Copier::operator()(const Arguments& arguments, void* buffer) const {
  auto place = places_.begin();
  for (const auto& [unbound, launch] : launches_) {
    CopyParams params = unbound;
    for (int index = 0; index < CopyParams::most_jobs && place != places_.end(); ++index, ++place) {
      params.jobs[index].tensor = static_cast<char*>(arguments.tensors[place->slot]);
      params.jobs[index].matrix = static_cast<char*>(buffer) + place->offset;
    }
    launch(params, arguments.stream);
  }
}

void Copier::redirect(std::span<void*> addresses, void* buffer) const {
  for (const auto& [slot, offset] : places_) addresses[slot] = static_cast<char*>(buffer) + offset;
}

}  // namespace strop::gpu
