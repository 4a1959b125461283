// Depthwise convolution, and groups too small to fill a vector. Many groups lie side by side in each vector, and a job
// computes some rows of the output for a block of channels. An f32, channels-last input is read where it lies; any
// other is first converted, block by block. The padding is never written out, and the kernels skip it.
#include <fmt/format.h>

#include <cmath>

#include "cpu/families/family.hpp"
#include "cpu/output.hpp"

namespace strop::cpu {
namespace {

/// Limits on what one job holds in scratch memory.
constexpr std::int64_t most_taps = 1024;
constexpr std::int64_t most_buffered = 1 << 20;

/// The groups' filters as the columns of one product.
Contraction side_by_side(Contraction problem) {
  problem.columns.size *= problem.batches();
  problem.batch.clear();
  return problem;
}

class Channels {
 public:
  Channels(const Machine& machine, Contraction problem, const Config& config)
      : simd_(machine.simd()),
        l1_bytes_(machine.l1_bytes),
        groups_(problem.batch.front()),
        filters_(problem.n()),
        nest_(side_by_side(std::move(problem))),
        group_(nest_.depth[3]),
        tile_(static_cast<int>(config.integer("tile_w"))),
        jobs_({1, nest_.rows, nest_.problem.n()}, config.integer("block_pixels"), config.integer("block_channels"),
              simd_.lanes, split_of(config), machine.threads().count()) {
    for (const int taps : {3, 5, 7}) {
      const Window& across = nest_.windows[2];
      if (group_ == 1 && across.dilation == 1 && across.stride == 1 && nest_.depth[2] % taps == 0) slide_taps_ = taps;
    }
  }

  /// Whether the stencil kernel can compute this many pixels of a line, in tiles of this width.
  static bool fits_stencil(const Nest& nest, std::int64_t pixels, std::int64_t tile) {
    const auto& [front, down, across] = nest.windows;
    const auto& [t, r, s, group] = nest.depth;
    return tile > 0 && pixels >= tile &&
           (pixels % tile == 0 || !nest.problem.epilogue.addend) &&  // The addend may be the output.
           t == 1 && r == s && (s == 3 || (group == 1 && (s == 5 || s == 7))) && down.dilation == 1 &&
           across.dilation == 1 && down.stride == across.stride && across.stride <= 2 && across.padding <= s / 2 &&
           across.pixel(nest.rows[3] - 1, s / 2) < across.input && front.padding <= 0 &&
           front.pixel(nest.rows[1] - 1, 0) < front.input;
  }

  void index() {}
  const Jobs& jobs() const { return jobs_; }

  /// For each vector of channels, each tap and each rotation.
  std::int64_t prepared_size() const { return nest_.problem.b.constant ? packed_size(nest_.problem.n()) : 0; }
  void prepare(const plugin::Arguments& arguments, float* buffer) const {
    pack(arguments, {0, nest_.problem.n()}, buffer);
  }

  void compute(const plugin::Arguments& arguments, const float* prepared, const Jobs::Job& job) const {
    const auto weights = [&]() -> const float* {
      if (prepared != nullptr) return prepared + packed_size(job.columns.begin);
      float* const packed = scratch(Scratch::b, packed_size(job.columns.size));
      pack(arguments, job.columns, packed);
      return packed;
    }();
    const Output output(simd_, nest_, arguments, 0, job.columns);
    const Source x = source_of(nest_.problem.a, arguments);
    const std::int64_t direct = lies_in_place() ? job.columns.size / simd_.lanes * simd_.lanes : 0;
    if (direct > 0) {
      const Box whole{{}, {nest_.rows[0], nest_.windows[0].input, nest_.windows[1].input, nest_.windows[2].input}};
      convolve({static_cast<const float*>(x.data) + job.columns.begin, whole, nest_.image_steps}, weights, job.rows,
               {job.columns.begin, direct}, output);
    }
    if (const Range rest{job.columns.begin + direct, job.columns.size - direct}; rest.size > 0) {
      convolve(stage(x, job.rows, rest), weights + packed_size(direct), job.rows, rest, output);
    }
    if (padded_ && !simd_.all_finite(weights, packed_size(job.columns.size) / simd_.lanes))
      multiply_padding(weights, job, output);
  }

  /// In elements, for a whole block.
  double staged_size() const {
    if (lies_in_place() && nest_.problem.n() % simd_.lanes == 0) return 0;
    auto size = static_cast<double>(jobs_.row_block()[0] * (lies_in_place() ? simd_.lanes : jobs_.block_columns()));
    for (int dim = 0; dim < 3; ++dim) {
      const Window& window = nest_.windows[dim];
      size *= static_cast<double>(std::min(
          window.input, window.pixel(jobs_.row_block()[dim + 1] - 1, nest_.depth[dim] - 1) + window.padding + 1));
    }
    return size;
  }

  /// Of the input, the weights and the output, in elements.
  double largest_buffer() const {
    const std::int64_t columns = jobs_.block_columns();
    return std::max({staged_size(), cost::real(packed_size(columns)), cost::real(volume(jobs_.row_block()) * columns)});
  }

  double cycles() const {
    using cost::real;
    const Quad& block = jobs_.row_block();
    const bool stencil = fits_stencil(nest_, block[3], tile_);
    const std::int64_t width = stencil ? tile_ : 8;
    const std::int64_t lines = stencil && group_ == 1 ? round_up(block[2], 2) : block[2];
    const auto tiles = real(jobs_.down() * block[0] * block[1] * lines * ceil_div(block[3], width));
    const auto vectors = real(ceil_div(nest_.problem.n(), simd_.lanes));
    const auto products = real(volume(nest_.depth) * width);
    const std::int64_t taps = stencil ? nest_.depth[2] : slide_taps_;
    const double loads = products *
                         real(stencil ? (width - 1) * nest_.windows[2].stride + 2 * taps : width - 1 + 2 * taps) /
                         real(width * taps);
    double cycles =
        tiles * vectors * (cost::step(products, loads, 2 * loads) + (stencil ? 0 : products / 2) + 2 * real(width));
    cycles += real(jobs_.across()) * tiles * (stencil ? 15 : 15 + 3 * cost::call / real(ceil_div(block[3], width)));
    cycles += real(jobs_.count()) * (2 * cost::call + cost::copying(simd_, staged_size(), groups_.a == group_));
    // Each rotation reads a tile's pixels again, which fails to find them in L1 if they crowd into a few of its sets.
    const std::int64_t window = ((width - 1) * nest_.windows[2].stride + nest_.depth[2]) * nest_.depth[1];
    const std::int64_t apart = std::gcd(nest_.image_steps[3] * std::int64_t{sizeof(float)}, std::int64_t{4096});
    if (lies_in_place() && group_ > 1 && window * apart > l1_bytes_) cycles += tiles * vectors * loads;
    // A block of some channels reads a piece of every pixel, which the prefetchers follow badly.
    if (jobs_.across() > 1) cycles += 4 * cost::fetch(real(element_count(nest_.problem.a)));
    if (jobs_.split() == Split::columns) cycles += 4 * cost::fetch(real(element_count(nest_.problem.a)));
    // Each tile reads the weights of all the block's channels.
    const auto weights = real(packed_size(jobs_.block_columns()));
    if (weights * sizeof(float) > real(l1_bytes_) / 2) cycles += tiles * cost::fetch(weights) * real(jobs_.across());
    if (prepared_size() == 0) cycles += real(jobs_.count()) * weights * 2;
    return cycles;
  }

 private:
  /// Part of the input, as f32 with its channels last. `data` is at the box's corner.
  struct Image {
    const float* data;
    Box box;
    Quad steps;
  };

  std::int64_t packed_size(std::int64_t columns) const { return round_up(columns, simd_.lanes) * volume(nest_.depth); }

  bool lies_in_place() const {
    // A large group reads each input many times, and pixels a power of two apart crowd into a few sets of L1.
    const bool crowded = group_ >= 16 && nest_.image_steps[3] % 256 == 0;
    return !crowded && nest_.problem.a.dtype == f32 && filters_ == group_ && groups_.a == group_ &&
           (group_ == 1 || nest_.channel_step == 1);
  }

  /// Calls `use(column, count, group, filter, filters)` for parts of `columns` that are some filters of one group, or
  /// `count` whole groups.
  template <class Use>
  void for_each_part(Range columns, Use use) const {
    for (std::int64_t column = columns.begin; column < columns.end();) {
      const std::int64_t left = columns.end() - column;
      const auto [group, filter] = std::div(column, filters_);
      const std::int64_t filters = std::min(filters_ - filter, left);
      const std::int64_t count = filters == filters_ ? left / filters_ : 1;
      use(column - columns.begin, count, group, filter, filters);
      column += count * filters;
    }
  }

  void pack(const plugin::Arguments& arguments, Range columns, float* to) const {
    const Source w = source_of(nest_.problem.b, arguments) + nest_.problem.origin.b;
    const std::int64_t lanes = simd_.lanes;
    const std::int64_t filter_step = nest_.problem.columns.b;
    const Quad taps{nest_.depth[0], nest_.depth[1], nest_.depth[2], 1};
    const Quad& steps = nest_.b_steps;
    for (std::int64_t first = columns.begin; first < columns.end(); first += lanes, to += packed_size(1)) {
      if (first + lanes > columns.end()) std::fill_n(to, packed_size(1), 0.0F);
      for_each_part({first, std::min(lanes, columns.end() - first)}, [&](std::int64_t lane, std::int64_t count,
                                                                         std::int64_t group, std::int64_t filter,
                                                                         std::int64_t filters) {
        const Source from = w + group * groups_.b + filter * filter_step;
        const auto copy_taps = [&](std::int64_t offset, std::int64_t at, const Loop& inner) {
          copy(simd_, from + offset, {to + at}, {taps, steps, packed_steps(taps, group_ * lanes)},
               {count, groups_.b, filters_}, inner);
        };
        if (group_ == 1) return copy_taps(0, lane, {filters, filter_step, 1});
        // A rotation is a diagonal of the group's matrix, which wraps around.
        for (std::int64_t turn = 0; turn < group_; ++turn) {
          copy_taps(turn * filter_step, turn * lanes + lane, {group_ - turn, filter_step + steps[3], 1});
          copy_taps((group_ - turn) * steps[3], turn * lanes + lane + group_ - turn, {turn, filter_step + steps[3], 1});
        }
      });
    }
  }

  /// With several filters for a channel, it stands once for each.
  Image stage(Source x, const Box& rows, Range columns) const {
    Box box{{rows.begin[0]}, {rows.size[0]}};
    for (int dim = 0; dim < 3; ++dim) {
      const Window& window = nest_.windows[dim];
      const std::int64_t last = window.pixel(rows.begin[dim + 1] + rows.size[dim + 1] - 1, nest_.depth[dim] - 1);
      box.begin[dim + 1] = std::clamp<std::int64_t>(window.pixel(rows.begin[dim + 1], 0), 0, window.input);
      box.size[dim + 1] = std::clamp(last + 1, box.begin[dim + 1], window.input) - box.begin[dim + 1];
    }
    const Quad steps = packed_steps(box.size, round_up(columns.size, simd_.lanes));
    float* const staged = scratch(Scratch::a, box.size[0] * steps[0]);
    if (volume(box.size) == 0) return {staged, box, steps};
    const Quad& from = nest_.image_steps;
    for_each_part(columns, [&](std::int64_t at, std::int64_t count, std::int64_t group, std::int64_t /*filter*/,
                               std::int64_t filters) {
      copy(simd_, x + dot(box.begin, from) + group * groups_.a, {staged + at}, {box.size, from, steps},
           {count, groups_.a, filters_}, {filters, group_ == 1 ? 0 : nest_.channel_step, 1});
    });
    return {staged, box, steps};
  }

  void convolve(const Image& image, const float* packed, const Box& rows, Range columns, const Output& output) const {
    const ChannelWeights weights{packed, packed_size(1), ceil_div(columns.size, simd_.lanes), static_cast<int>(group_)};
    if (!fits_stencil(nest_, rows.size[3], tile_)) return slide(image, weights, rows, columns, output);
    const auto& [front, down, across] = nest_.windows;
    const auto& [n, d, h, w] = rows.size;
    float* const buffer = scratch(Scratch::sums, h * w * weights.vectors * simd_.lanes);
    for (std::int64_t index = 0; index < n * d; ++index) {
      const Box plane{{rows.begin[0] + index / d, rows.begin[1] + index % d, rows.begin[2], rows.begin[3]},
                      {1, 1, h, w}};
      const Quad& corner = image.box.begin;
      const StencilPlane stencil{
          .x = image.data + dot({plane.begin[0] - corner[0], front.pixel(plane.begin[1], 0) - corner[1]}, image.steps),
          .line_step = image.steps[2],
          .step = image.steps[3],
          .height = image.box.size[2],
          .width = image.box.size[3],
          .top = down.pixel(rows.begin[2], 0) - corner[2],
          .left = across.pixel(rows.begin[3], 0) - corner[3],
          .filter = static_cast<int>(nest_.depth[2]),
          .stride = static_cast<int>(across.stride),
          .lines = h,
          .pixels = w,
          .tile = tile_};
      output.produce(plane, columns, buffer, [&](const Sink& sink) { simd_.stencil(stencil, weights, sink); });
    }
  }

  void slide(const Image& image, const ChannelWeights& weights, const Box& rows, Range columns,
             const Output& output) const {
    const auto& [front, down, across] = nest_.windows;
    const auto& [t, r, s, group_size] = nest_.depth;
    const std::int64_t tap = group_ * simd_.lanes;
    const std::int64_t elements = rows.size[3] - 1 + slide_taps_;

    // One row of the filter's slides, then those for each row that meets the input.
    thread_local std::vector<Slide> all;
    all.resize(std::max<std::size_t>(all.size(), (t * r + 1) * s));
    Slide* first = all.data();
    for (std::int64_t at = 0; at < s; at += slide_taps_) {
      const std::int64_t start = across.pixel(rows.begin[3], at) - image.box.begin[3];
      const Range inside = within(start, across.stride, elements, image.box.size[3]);
      if (inside.size > 0) *first++ = {start * image.steps[3], at * tap, inside.begin, inside.end()};
    }
    const std::span<const Slide> pattern(all.data(), first);

    SlidingLine row{image.data, across.stride * image.steps[3], {}, slide_taps_, rows.size[3]};
    float* const buffer = scratch(Scratch::sums, row.pixels * weights.vectors * simd_.lanes);
    const Grid lines(rows.size, {1, 1, 1, rows.size[3]});
    for (std::int64_t index = 0; index < lines.count(); ++index) {
      Box line = lines[index];
      for (int dim = 0; dim < 4; ++dim) line.begin[dim] += rows.begin[dim];
      const std::int64_t z = front.pixel(line.begin[1], 0) - image.box.begin[1];
      const std::int64_t y = down.pixel(line.begin[2], 0) - image.box.begin[2];
      const Range planes = within(z, front.dilation, t, image.box.size[1]);
      const Range filter_rows = within(y, down.dilation, r, image.box.size[2]);
      Slide* last = first;
      for (std::int64_t plane = planes.begin; plane < planes.end(); ++plane) {
        for (std::int64_t at = filter_rows.begin; at < filter_rows.end(); ++at) {
          const std::int64_t x = dot(
              {line.begin[0] - image.box.begin[0], z + plane * front.dilation, y + at * down.dilation, 0}, image.steps);
          for (const Slide& slide : pattern)
            *last++ = {x + slide.x, (plane * r + at) * s * tap + slide.w, slide.begin, slide.end};
        }
      }
      row.slides = {first, last};
      output.produce(line, columns, buffer, [&](const Sink& sink) { simd_.slide(row, weights, sink); });
    }
  }

  /// Where a weight that is not finite meets the padding, the sum is NaN.
  void multiply_padding(const float* packed, const Jobs::Job& job, const Output& output) const {
    float* const buffer = scratch(Scratch::sums, simd_.lanes);
    const Grid terms(nest_.depth, {1, 1, 1, 1});  // A tap and a rotation.
    const Grid pixels(job.rows.size, {1, 1, 1, 1});
    for (std::int64_t index = 0; index < packed_size(job.columns.size); ++index) {
      if (std::isfinite(packed[index])) continue;
      const Quad term = terms[index % packed_size(1) / simd_.lanes].begin;
      const std::int64_t channel = job.columns.begin + index / packed_size(1) * simd_.lanes + index % simd_.lanes;
      const std::int64_t filter = channel / group_ * group_ + (channel + term[3]) % group_;
      for (std::int64_t pixel = 0; pixel < pixels.count(); ++pixel) {
        Quad at = pixels[pixel].begin;
        for (int dim = 0; dim < 4; ++dim) at[dim] += job.rows.begin[dim];
        if (nest_.is_inside(at, term)) continue;
        output.produce_buffered({at, {1, 1, 1, 1}}, {filter, 1}, buffer, [&](const Sink& sink) {
          std::fill_n(buffer, simd_.lanes, NAN);
          simd_.drain(sink, 1, 1);
        });
      }
    }
  }

  const Simd& simd_;
  std::int64_t l1_bytes_;
  Axis groups_;
  std::int64_t filters_;  ///< Of each group.
  Nest nest_;
  std::int64_t group_;  ///< Input channels of each.
  int tile_;
  Jobs jobs_;
  int slide_taps_ = 1;
  bool padded_ = !nest_.stays_inside();
};

class Channelwise final : public PhasedFamily<Channels> {
 public:
  using PhasedFamily::PhasedFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    const std::int64_t group = problem.depth.back().size;
    if (problem.batch.empty()) return "needs more than one group";
    if (std::ranges::count(problem.a.shape, 0) != 0 || problem.n() == 0) return "needs tensors that are not empty";
    if (group != 1 && (group != problem.n() || group == 0 || simd().lanes % group != 0)) {
      return fmt::format(
          "needs groups of 1 channel, or of as many channels as filters in a number that divides {}; got {} and {}",
          simd().lanes, group, problem.n());
    }
    const Dims& w = problem.b.shape;
    if (std::accumulate(w.begin() + 2, w.end(), std::int64_t{1}, std::multiplies()) > most_taps)
      return fmt::format("needs at most {} taps", most_taps);
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    const Nest nest(problem);
    Dims tiles;
    for (const int tile : simd().stencil_tiles) {
      if (Channels::fits_stencil(nest, nest.rows[3], tile)) tiles.push_back(tile);
    }
    if (tiles.empty()) tiles = {0};
    std::vector<Config> configs;
    for (const std::string& split : splits_for(target, problem)) {
      for (const std::int64_t tile : tiles) {
        for (const std::int64_t pixels : useful({64, 256, 1024, 4096}, problem.m())) {
          for (const std::int64_t channels : useful({16, 32, 64, 256, 1024}, problem.batches() * problem.n())) {
            Config config{{"tile_w", tile}, {"block_pixels", pixels}, {"block_channels", channels}, {"split", split}};
            if (Channels(*machine(), problem, config).largest_buffer() <= most_buffered)
              configs.push_back(std::move(config));
          }
        }
      }
    }
    return configs;
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_channelwise(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_channelwise",
                                        .summary = "depthwise and small groups, side by side in a vector",
                                        .operations = "conv,conv_transpose,conv_backward_data",
                                        .priority = 20,
                                        .understands = "program"};
  return std::make_unique<Channelwise>(std::move(machine), "families/channelwise", description);
}

}  // namespace strop::cpu
