#include "gpu/rms_norm/spec.hpp"

#include <bit>

#include "gpu/runtime/family.hpp"

namespace strop::gpu {
namespace rms_norm {
namespace {

static_assert(RmsNormParams::most_rank == max_rank - 1);

constexpr int widest_team = 512;
constexpr int most_held = 4;

int widest_vector(const plugin::RmsNorm& norm) {
  int width = full_alignment / size_of(norm.x.dtype);
  for (const Operand* operand : {&norm.x, &norm.y, norm.weight ? &*norm.weight : &norm.y}) {
    if (operand->strides.back() != 1) return 1;
    Dims multiples = operand->strides;
    multiples.back() = norm.columns();
    width = vector_width(*operand, width, multiples);
  }
  return width;
}

RmsNormSpec spec_of(const plugin::RmsNorm& norm, const Config& config) {
  const int vector = widest_vector(norm);
  const int team = integer(config, "row_threads");
  const std::int64_t passes = ceil_div(norm.columns(), team * vector);
  return {.x = norm.x.dtype,
          .weight = norm.weight ? norm.weight->dtype : f32,
          .y = norm.y.dtype,
          .has_weight = norm.weight.has_value(),
          .vector = vector,
          .row_threads = team,
          .held = narrow(std::clamp<std::int64_t>(passes, 1, most_held)),
          .streams = passes > most_held};
}

class RmsNormKernel final : public plugin::Kernel {
 public:
  RmsNormKernel(const Target& target, plugin::RmsNorm norm, const RmsNormSpec& spec,
                std::shared_ptr<const Module> module)
      : norm_(std::move(norm)),
        launch_(std::move(module), target, "rms_norm",
                {blocks_for(norm_.rows(), spec.rows()), spec.threads(), spec.shared_bytes()}) {
    const auto rows_of = [&](const Dims& values, i64* to) {
      std::reverse_copy(values.data(), values.data() + norm_.row_rank(), to);
    };
    rows_of(norm_.x.shape, params_.sizes);
    rows_of(norm_.x.strides, params_.x.strides);
    rows_of(norm_.y.strides, params_.y.strides);
    params_.x.column_stride = norm_.x.strides.back();
    params_.y.column_stride = norm_.y.strides.back();
    if (norm_.weight) params_.weight_stride = norm_.weight->strides[0];
    if (norm_.inverse_deviation) {
      rows_of(norm_.inverse_deviation->strides, params_.inverse_deviation.strides);
      params_.inverse_type = norm_.inverse_deviation->dtype;
    }
    params_.rows = norm_.rows();
    params_.columns = norm_.columns();
    params_.rank = static_cast<int>(norm_.row_rank());
    params_.share = static_cast<float>(1 / std::max(real(norm_.columns()), 1.0));
  }

  void run(const Arguments& arguments) const override {
    RmsNormParams params = params_;
    params.x.data = norm_.x.address(arguments);
    params.y.data = norm_.y.address(arguments);
    if (norm_.weight) params.weight = norm_.weight->address(arguments);
    if (norm_.inverse_deviation) params.inverse_deviation.data = norm_.inverse_deviation->address(arguments);
    params.eps = norm_.eps.value(arguments);
    launch_(params, arguments.stream);
  }

 private:
  plugin::RmsNorm norm_;
  RmsNormParams params_{};
  Launcher launch_;
};

class RmsNormFamily final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  /// From the team with a vector for each thread, down to the smallest that holds the row.
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& raw) const override {
    const plugin::RmsNorm norm(raw);
    const std::int64_t vectors = norm.columns() / widest_vector(norm);
    std::vector<Config> configs;
    auto team = static_cast<int>(std::bit_ceil<unsigned>(std::min<std::int64_t>(vectors, widest_team)));
    do {
      configs.push_back({{"row_threads", team}});
      team /= 2;
    } while (team >= 4 && team * most_held >= vectors);
    return configs;
  }

  // A launch, and a pass over the memory. That runs at full speed only with enough bytes in flight, so many rows want
  // two vectors or more for each thread, and few rows want many threads.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const plugin::RmsNorm norm(raw);
    const RmsNormSpec spec = spec_of(norm, config);
    const double bytes =
        real(norm.rows()) * real(norm.columns()) * (size_of(spec.x) * (spec.streams ? 2 : 1) + size_of(spec.y));
    return {.us = 1.5 + 0.05 * spec.held + bytes / target.bandwidth * 1e6 * (spec.held == 1 ? 1.15 : 1)};
  }

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& config) const override {
    return "RmsNormSpec" + initialiser(spec_of(plugin::RmsNorm(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::RmsNorm norm(problem);
    return std::make_unique<RmsNormKernel>(target, norm, spec_of(norm, config), std::move(module));
  }
};

}  // namespace
}  // namespace rms_norm

std::unique_ptr<plugin::Family> make_rms_norm(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "rms_norm",
      .summary = "a team of threads holds each row in registers; any strides and types",
      .operations = "rms_norm",
      .priority = 10,
      .understands = "inverse_deviation"};
  return std::make_unique<rms_norm::RmsNormFamily>(runtime, description);
}

}  // namespace strop::gpu
