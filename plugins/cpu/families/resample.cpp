// Pooling and resizing, an axis at a time, with the channels in the vectors' lanes. For a tile of one output row, the
// input's rows are blended into one, and then that row's pixels are.
#include "cpu/copy.hpp"
#include "cpu/families/grained.hpp"
#include "cpu/lines.hpp"

namespace strop::cpu {
namespace {

class ResampleKernel final : public plugin::Kernel {
 public:
  ResampleKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : machine_(std::move(machine)), problem_(problem), job_tiles_(ceil_div(grain, tile_cost())) {}

  Work work() const {
    return {ceil_div(tiles_, job_tiles_),
            cost::real(std::min(job_tiles_, tiles_)) *
                (4 * cost::call + cost::copying(machine_->simd(), cost::real(tile_cost()), packed_x_))};
  }

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      Columns columns;
      for (std::int64_t tile = index * job_tiles_; tile < std::min(tiles_, (index + 1) * job_tiles_); ++tile)
        compute(arguments, tile, columns);
    };
    machine_->threads().run(ceil_div(tiles_, job_tiles_), std::cref(job));
  }

 private:
  static constexpr std::int64_t most_columns = 128;
  static constexpr std::int64_t tile_values = 1 << 13;
  /// A longer sum goes in pieces, so that its error does not grow with its length.
  static constexpr long long longest_chain = 64;

  /// The taps of a tile's columns, which lie from `begin` up to `end`. A job's next tile mostly has the same.
  struct Columns {
    std::int64_t first = -1;
    std::int64_t count = 0;
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::array<LineTaps, most_columns> taps;
  };

  std::int64_t tile_cost() const {
    return width_ * columns_ * (1 + std::min<std::int64_t>(problem_.most_taps(), 1 << 30));
  }
  std::int64_t distance(int axis) const { return tap_distance(problem_.sampling, problem_.axes[axis]); }
  LineTaps taps_at(int axis, std::int64_t output) const {
    return plugin::taps_of<float>(problem_.sampling, problem_.axes[axis], output);
  }

  void move_to(Columns& columns, std::int64_t first) const {
    if (std::exchange(columns.first, first) == first) return;
    columns.count = std::min<std::int64_t>(columns_, problem_.axes[2].outputs - first);
    columns.begin = problem_.axes[2].size;
    columns.end = 0;
    for (std::int64_t at = 0; at < columns.count; ++at) {
      const LineTaps taps = columns.taps[at] = taps_at(2, first + at);
      if (taps.count == 0) continue;
      columns.begin = std::min<std::int64_t>(columns.begin, taps.first);
      columns.end = std::max<std::int64_t>(columns.end, taps.first + (taps.count - 1) * distance(2) + 1);
    }
    columns.begin = std::min(columns.begin, columns.end);
  }

  /// Blends the taps of one output.
  void blend_in_pieces(Blend blend, LineTaps taps, float* to) const {
    do {
      const LineTaps piece{taps.first, std::min(taps.count, longest_chain), taps.first_weight, taps.weight};
      blend.taps = {&piece, 1};
      lines_.blend(fold_, blend, to);
      blend.onto = true;
      taps = {taps.first + piece.count * blend.distance, taps.count - piece.count, taps.weight, taps.weight};
    } while (taps.count > 0);
  }

  /// Gives `pixels` packed pixels of `width` channels.
  const float* blended_rows(Source image, LineTaps deep, LineTaps high, std::int64_t pixels, std::int64_t width) const {
    const Dims& strides = problem_.x.strides;
    float* const row = scratch(Scratch::a, pixels * width);
    float* const staged = scratch(Scratch::b, pixels * width);
    Blend blend{staged, pixels * width, 0, {}};
    if (deep.count * high.count == 0) blend_in_pieces(blend, {}, row);
    for (std::int64_t layer = 0; layer < deep.count; ++layer) {
      const Source plane = image + (deep.first + layer * distance(0)) * strides[2];
      const float weight = layer == 0 ? deep.first_weight : deep.weight;
      if (packed_x_) {
        const auto* const lines = static_cast<const float*>(plane.address());
        if (deep.count * high.count == 1 && weight * high.first_weight == 1) return lines + high.first * strides[3];
        blend_in_pieces({lines, pixels * width, strides[3], {}, distance(1), 0, layer != 0},
                        {high.first, high.count, weight * high.first_weight, weight * high.weight}, row);
        continue;
      }
      for (std::int64_t tap = 0; tap < high.count; ++tap, blend.onto = true) {
        copy(machine_->simd(), plane + (high.first + tap * distance(1)) * strides[3], {staged}, one_point,
             {pixels, strides[4], width}, {width, strides[1], 1});
        if (deep.count * high.count == 1 && weight * high.first_weight == 1) return staged;
        blend_in_pieces(blend, {0, 1, weight * (tap == 0 ? high.first_weight : high.weight), 0}, row);
      }
    }
    return row;
  }

  void compute(const plugin::Arguments& arguments, std::int64_t tile, Columns& columns) const {
    const auto& [x, y, sampling, largest, axes] = problem_;
    const auto digit = [&tile](std::int64_t base) { return std::exchange(tile, tile / base) % base; };
    const std::int64_t row = digit(y.shape[3]);
    move_to(columns, digit(ceil_div(y.shape[4], columns_)) * columns_);
    const std::int64_t layer = digit(y.shape[2]);
    const std::int64_t channel = digit(ceil_div(y.shape[1], width_)) * width_;
    const std::int64_t width = std::min(width_, y.shape[1] - channel);

    const Source image =
        source_of(x, arguments) + tile * x.strides[0] + channel * x.strides[1] + columns.begin * x.strides[4];
    const Blend pixels{blended_rows(image, taps_at(0, layer), taps_at(1, row), columns.end - columns.begin, width),
                       width,
                       width,
                       std::span(columns.taps).first(columns.count),
                       distance(2),
                       columns.begin};
    const Destination out{y.address(arguments), y.dtype,
                          tile * y.strides[0] + channel * y.strides[1] + layer * y.strides[2] + row * y.strides[3] +
                              columns.first * y.strides[4]};
    float* const to = packed_y_ ? static_cast<float*>(out.address()) : scratch(Scratch::sums, columns.count * width);
    if (axes[2].most_taps <= longest_chain) {
      lines_.blend(fold_, pixels, to);
    } else {
      for (std::int64_t at = 0; at < columns.count; ++at) blend_in_pieces(pixels, columns.taps[at], to + at * width);
    }
    if (!packed_y_)
      copy(machine_->simd(), {to}, out, one_point, {columns.count, width, y.strides[4]}, {width, 1, y.strides[1]});
  }

  static bool has_packed_pixels(const Tensor& image) {
    return image.dtype == f32 && image.strides[1] == 1 && image.strides[4] == image.shape[1];
  }

  std::shared_ptr<const Machine> machine_;
  const Lines& lines_ = lines_for(machine_->simd().name);
  plugin::Resample problem_;
  Fold fold_ = problem_.largest ? Fold::max : Fold::sum;
  std::int64_t channels_ = std::max<std::int64_t>(problem_.x.shape[1], 1);
  std::int64_t width_ = std::min<std::int64_t>(channels_, problem_.x.strides[1] == 1 ? tile_values : 16);
  std::int64_t columns_ =
      std::clamp<std::int64_t>(tile_values / width_, 1, std::min(most_columns, problem_.y.shape[4]));
  bool packed_x_ = width_ == channels_ && has_packed_pixels(problem_.x);
  bool packed_y_ = width_ == channels_ && has_packed_pixels(problem_.y);
  std::int64_t tiles_ = problem_.y.shape[0] * ceil_div(channels_, width_) * count_of(problem_.y, 2, 4) *
                        ceil_div(problem_.y.shape[4], columns_);
  std::int64_t job_tiles_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_resample(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_resample",
      .summary = "an axis at a time, with channels in the vectors; any strides and types",
      .operations = "pool,resize",
      .priority = 10};
  return std::make_unique<GrainedFamily<ResampleKernel>>(std::move(machine), "families/resample", description);
}

}  // namespace strop::cpu
