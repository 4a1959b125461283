// The weight gradient of a depthwise convolution, which as a GEMM would have one column. A job owns a block of channels
// and walks all images line by line, so the order of its sums does not depend on the threads.
#include <fmt/format.h>

#include "cpu/copy.hpp"
#include "cpu/families/family.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/nest.hpp"

namespace strop::cpu {
namespace {

/// A line of the input or of dy that must be converted has at most this many pixels, and a filter this many taps.
constexpr std::int64_t longest_line = 1 << 14;

/// The contraction's rows are the filter's taps, and its depth is the pixels of dy and then the images.
class Gradient {
 public:
  Gradient(const Machine& machine, Contraction problem, const Config& config)
      : simd_(machine.simd()),
        nest_(std::move(problem)),
        channels_(nest_.problem.batch.front()),
        jobs_({1, {1, 1, 1, 1}, channels_.size}, 1, config.integer("block_channels"), simd_.lanes, split_of(config),
              machine.threads().count()) {}

  void index() {}
  const Jobs& jobs() const { return jobs_; }
  static std::int64_t prepared_size() { return 0; }
  void prepare(const plugin::Arguments& /*arguments*/, float* /*buffer*/) const {}

  void compute(const plugin::Arguments& arguments, const float* /*prepared*/, const Jobs::Job& job) const {
    const Contraction& problem = nest_.problem;
    const Range channels = job.columns;
    const Quad steps = packed_steps(nest_.rows, round_up(channels.size, simd_.lanes));
    float* const sums = scratch(Scratch::sums, steps[0]);
    std::fill_n(sums, steps[0], 0.0F);
    // Rows of padding add nothing unless dy is not finite, which the other rows show if they have met all of it.
    const bool met_all = add_lines(arguments, channels, sums, Rows::inside);
    if (!met_all || !simd_.all_finite(sums, steps[0] / simd_.lanes))
      add_lines(arguments, channels, sums, Rows::padding);
    copy(simd_, {sums}, Destination{problem.out.address(arguments), problem.out.dtype, channels.begin * channels_.out},
         {nest_.rows, steps, nest_.out_steps}, {channels.size, 1, channels_.out});
  }

  double cycles() const {
    const double lines = cost::real(nest_.depth[0] * nest_.depth[1] * nest_.depth[3] * nest_.rows[1] * nest_.rows[2]);
    const double products = nest_.problem.flops() / 2 / simd_.lanes;
    return 2 * products + lines * cost::real(jobs_.across()) * 2 * cost::call;
  }

 private:
  struct Line {
    const float* data;
    std::int64_t step;
  };

  enum class Rows : char { inside, padding };

  /// Adds the products of dy with those rows of x. Gives whether each line of dy met one.
  bool add_lines(const plugin::Arguments& arguments, Range channels, float* sums, Rows wanted) const {
    const auto& [front, down, across] = nest_.windows;
    const auto& [planes, lines, pixels, images] = nest_.depth;
    const std::int64_t pitch = round_up(channels.size, simd_.lanes);
    const Quad steps = packed_steps(nest_.rows, pitch);
    LongSums long_sums(sums, steps[0]);
    bool met_all = true;

    const Source x = source_of(nest_.problem.a, arguments) + channels.begin * channels_.a;
    const Source dy = source_of(nest_.problem.b, arguments) + channels.begin * channels_.b;
    const Grid all({images, planes, lines, 1}, {1, 1, 1, 1});
    for (std::int64_t index = 0; index < all.count(); ++index) {
      const auto [image, plane, line, unused] = all[index].begin;
      const Line gradients = fetch(dy + dot({plane, line, 0, image}, nest_.b_steps), {pixels, nest_.b_steps[2], pitch},
                                   {channels.size, channels_.b, 1}, Scratch::b);
      bool met = false;
      for (std::int64_t t = 0; t < nest_.rows[1]; ++t) {
        for (std::int64_t r = 0; r < nest_.rows[2]; ++r) {
          const Quad at{0, front.pixel(t, plane), down.pixel(r, line), 0};
          const bool inside = at[1] >= 0 && at[1] < front.input && at[2] >= 0 && at[2] < down.input;
          if (inside != (wanted == Rows::inside)) continue;
          met = true;
          const Line inputs =
              inside ? fetch(x + image * nest_.channel_step + dot(at, nest_.image_steps),
                             {across.input, nest_.image_steps[3], pitch}, {channels.size, channels_.a, 1}, Scratch::a)
                     : Line{};
          simd_.correlate({.x = inputs.data,
                           .x_step = inputs.step,
                           .width = inside ? across.input : 0,
                           .dy = gradients.data,
                           .dy_step = gradients.step,
                           .pixels = pixels,
                           .left = -across.padding,
                           .stride = across.dilation,
                           .dilation = across.stride,
                           .taps = nest_.rows[3],
                           .vectors = pitch / simd_.lanes,
                           .sums = sums + t * steps[1] + r * steps[2]});
        }
      }
      met_all = met_all && met;
      long_sums.count(ceil_div(pixels, longest_chain));
    }
    long_sums.finish();
    return met_all;
  }

  /// In place if it is whole vectors of f32.
  Line fetch(Source from, const Loop& pixels, const Loop& channels, Scratch use) const {
    if (from.type == f32 && channels.from == 1 && channels.size == pixels.to)
      return {static_cast<const float*>(from.address()), pixels.from};
    float* const staged = scratch(use, pixels.size * pixels.to);
    copy(simd_, from, {staged}, one_point, pixels, channels);
    return {staged, pixels.to};
  }

  const Simd& simd_;
  Nest nest_;
  Axis channels_;
  Jobs jobs_;
};

class DepthwiseGradient final : public PhasedFamily<Gradient> {
 public:
  using PhasedFamily::PhasedFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Nest nest(contraction_of(raw));
    const Contraction& problem = nest.problem;
    if (problem.batch.empty() || problem.n() != 1 || problem.rows.front().size != 1)
      return "needs several groups of one channel and one filter";
    if (std::ranges::count(problem.a.shape, 0) != 0) return "needs tensors that are not empty";
    if (std::max({nest.windows[2].input, nest.depth[2], problem.m()}) > longest_line)
      return fmt::format("needs lines of at most {} pixels, and as few taps", longest_line);
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    std::vector<Config> configs;
    for (const std::int64_t channels : useful({16, 64}, contraction_of(problem).batches())) {
      configs.push_back({{"block_channels", channels}, {"split", target.units == 1 ? "none" : "columns"}});
    }
    return configs;
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_depthwise_gradient(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_depthwise_gradient",
      .summary = "a depthwise filter's gradient, with channels side by side in a vector",
      .operations = "conv_backward_weight",
      .priority = 20};
  return std::make_unique<DepthwiseGradient>(std::move(machine), "families/depthwise_gradient", description);
}

}  // namespace strop::cpu
