// A group norm with channels last. A job takes a run of an image's pixels, once for the statistics of each group, which
// go to the workspace, and once more to normalise them.
#include <numeric>

#include "common/channels_last.hpp"
#include "cpu/families/grained.hpp"
#include "cpu/norm/family.hpp"

namespace strop::cpu {
namespace {

class ChannelNormKernel final : public plugin::Kernel {
 public:
  ChannelNormKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : machine_(std::move(machine)),
        image_(problem),
        job_pixels_(
            round_up(std::max(ceil_div(grain, channels_), ceil_div(image_.pixels(), most_parts)), tile_pixels_)) {}

  static std::string refusal(const plugin::Problem& problem) { return ChannelsLast::refusal(problem); }

  Work work() const {
    const double pixel = cost::call / 4 + cost::real(channels_) * (0.2 + ends_.cost(machine_->simd(), 2));
    return {jobs(), pixel * cost::real(std::min(job_pixels_, image_.pixels())) +
                        20 * cost::real(channels_ + image_.groups * parts_)};
  }

  std::size_t workspace_bytes() const override { return jobs() * image_.groups * sizeof(Moments); }

  void run(const plugin::Arguments& arguments) const override {
    const auto first = [&](std::int64_t job) { gather(arguments, job); };
    const auto second = [&](std::int64_t job) { normalise(arguments, jobs() - 1 - job); };
    machine_->threads().run(jobs(), std::cref(first));
    machine_->threads().run(jobs(), std::cref(second));
  }

 private:
  static constexpr std::int64_t most_parts = 64;

  std::int64_t jobs() const { return image_.images() * parts_; }

  std::span<Moments> groups_of(const plugin::Arguments& arguments, std::int64_t job) const {
    return {static_cast<Moments*>(arguments.workspace) + job * image_.groups, static_cast<std::size_t>(image_.groups)};
  }

  /// Calls `visit(strip, pixels, x)` with packed pixels.
  template <class Visit>
  void for_each_tile(const plugin::Arguments& arguments, std::int64_t job, Visit visit) const {
    float* const buffer = scratch(Scratch::a, tile_pixels_ * channels_);
    const std::int64_t end = std::min(image_.pixels(), (job % parts_ + 1) * job_pixels_);
    for (std::int64_t pixel = job % parts_ * job_pixels_; pixel < end; pixel += tile_pixels_) {
      const std::int64_t count = std::min(tile_pixels_, end - pixel);
      const Strip strip{machine_->simd(), arguments, (job / parts_ * image_.pixels() + pixel) * channels_,
                        count * channels_};
      visit(strip, count, ends_.input(strip, buffer, is_plain(norm_.x) && norm_.x.strides[1] == channels_));
    }
  }

  void gather(const plugin::Arguments& arguments, std::int64_t job) const {
    const std::span<Moments> groups = groups_of(arguments, job);
    std::ranges::fill(groups, Moments());
    float* const means = scratch(Scratch::scale, channels_);
    float* const spreads = scratch(Scratch::bias, channels_);
    for_each_tile(arguments, job, [&](const Strip& /*strip*/, std::int64_t pixels, const float* x) {
      lines_.column_moments(x, pixels, channels_, channels_, means, spreads);
      const std::int64_t size = image_.group_channels;
      for (std::int64_t group = 0; group < image_.groups; ++group) {
        const std::span own(means + group * size, size);
        Moments tile{cost::real(pixels * size), std::reduce(own.begin(), own.end(), 0.0) / cost::real(size)};
        for (std::int64_t at = 0; at < size; ++at)
          tile.spread +=
              spreads[group * size + at] + cost::real(pixels) * (own[at] - tile.mean) * (own[at] - tile.mean);
        groups[group].merge(tile);
      }
    });
  }

  void normalise(const plugin::Arguments& arguments, std::int64_t job) const {
    float* const centres = scratch(Scratch::channels, 2 * channels_);
    float* const factors = centres + channels_;
    for (std::int64_t group = 0; group < image_.groups; ++group) {
      Moments set;
      for (std::int64_t part = 0; part < parts_; ++part)
        set.merge(groups_of(arguments, job / parts_ * parts_ + part)[group]);
      const std::int64_t size = image_.group_channels;
      std::fill_n(centres + group * size, size, static_cast<float>(set.mean));
      std::fill_n(factors + group * size, size,
                  static_cast<float>(1 / std::sqrt(set.spread / set.count + norm_.eps.value(arguments))));
    }
    const Strip first_pixel{machine_->simd(), arguments, 0, channels_};
    const Line weight = line_of(norm_.weight, first_pixel, Scratch::scale, 1);
    const Line bias = line_of(norm_.bias, first_pixel, Scratch::bias, 0);

    float* const buffer = scratch(Scratch::b, tile_pixels_ * channels_);
    for_each_tile(arguments, job, [&](const Strip& strip, std::int64_t pixels, const float* x) {
      if (norm_.sum) strip.scatter(x, *norm_.sum);
      float* const to = ends_.destination(strip, buffer, norm_.y.strides[1] == channels_);
      for (std::int64_t at = 0; at < pixels * channels_; at += channels_)
        lines_.affine(x + at, to + at, channels_, {centres}, {factors}, weight, bias);
      if (to == buffer) ends_.finish(strip, buffer);
    });
  }

  std::shared_ptr<const Machine> machine_;
  const Lines& lines_ = lines_for(machine_->simd().name);
  ChannelsLast image_;
  NormEnds ends_{image_.norm, lines_};
  const plugin::Norm& norm_ = ends_.norm;
  std::int64_t channels_ = image_.channels();
  std::int64_t tile_pixels_ = std::clamp<std::int64_t>((1 << 15) / channels_, 1, 32);
  std::int64_t job_pixels_;
  std::int64_t parts_ = ceil_div(image_.pixels(), job_pixels_);
};

}  // namespace

std::unique_ptr<plugin::Family> make_channel_norm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_channel_norm",
                                        .summary = "group norms with channels last, in two passes over the pixels",
                                        .operations = "group_norm",
                                        .priority = 20,
                                        .understands = "program"};
  return std::make_unique<GrainedFamily<ChannelNormKernel>>(std::move(machine), "norm", description);
}

}  // namespace strop::cpu
