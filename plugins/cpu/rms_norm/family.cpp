// A job takes some rows. Packed rows of one type are read and written where they lie; others pass through f32.
#include <functional>

#include "cpu/copy.hpp"
#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"
#include "cpu/rms_norm/row.hpp"

namespace strop::cpu {
namespace {

bool lies_in_place(const plugin::RmsNorm& norm) {
  return norm.x.dtype == norm.y.dtype && norm.x.strides.back() == 1 && norm.y.strides.back() == 1;
}

/// `grain` is about the elements of one job.
std::int64_t rows_in_job(const plugin::RmsNorm& norm, const Config& config) {
  return ceil_div(config.integer("grain"), norm.columns() + 1);
}

class RmsNormKernel final : public plugin::Kernel {
 public:
  RmsNormKernel(const plugin::Problem& problem, const Config& config, std::shared_ptr<const Machine> machine)
      : norm_(problem),
        job_rows_(rows_in_job(norm_, config)),
        machine_(std::move(machine)),
        normalise_(row_normaliser(machine_->simd().name, lies_in_place(norm_) ? norm_.x.dtype : f32)) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const float* const weight = weight_in_f32(arguments);
      const std::int64_t end = std::min(norm_.rows(), (index + 1) * job_rows_);
      for (std::int64_t row = index * job_rows_; row < end; ++row) compute(arguments, weight, row);
    };
    machine_->threads().run(ceil_div(norm_.rows(), job_rows_), std::cref(job));
  }

 private:
  float* staged(Scratch use, Source from, std::int64_t step) const {
    float* const values = scratch(use, norm_.columns());
    copy(machine_->simd(), from, {values}, one_point, {norm_.columns(), step, 1});
    return values;
  }

  const float* weight_in_f32(const plugin::Arguments& arguments) const {
    if (!norm_.weight) return nullptr;
    const Source weight = source_of(*norm_.weight, arguments);
    const std::int64_t step = norm_.weight->strides[0];
    return weight.type == f32 && step == 1 ? static_cast<const float*>(weight.data)
                                           : staged(Scratch::scale, weight, step);
  }

  void compute(const plugin::Arguments& arguments, const float* weight, std::int64_t row) const {
    const auto& [x, _, y, deviations, eps] = norm_;
    const Source from = source_of(x, arguments) + norm_.start_of(x, row);
    const Destination to{y.address(arguments), y.dtype, norm_.start_of(y, row)};
    float inverse = 0;
    if (lies_in_place(norm_)) {
      inverse = normalise_(from.address(), weight, to.address(), norm_.columns(), eps.value(arguments));
    } else {
      float* const values = staged(Scratch::a, from, x.strides.back());
      inverse = normalise_(values, weight, values, norm_.columns(), eps.value(arguments));
      copy(machine_->simd(), {values}, to, one_point, {norm_.columns(), 1, y.strides.back()});
    }
    if (deviations)
      plugin::store_element(deviations->dtype, deviations->address(arguments), norm_.start_of(*deviations, row),
                            inverse);
  }

  plugin::RmsNorm norm_;
  std::int64_t job_rows_;
  std::shared_ptr<const Machine> machine_;
  NormaliseRow normalise_;
};

class RmsNormFamily final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& problem) const override {
    const plugin::RmsNorm norm(problem);
    std::vector<Config> configs;
    for (const std::int64_t grain : {1 << 13, 1 << 15, 1 << 17}) {
      configs.push_back({{"grain", grain}});
      if (rows_in_job(norm, configs.back()) >= norm.rows()) break;
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::RmsNorm norm(problem);
    const std::int64_t rows = std::min(norm.rows(), rows_in_job(norm, config));
    const std::int64_t jobs = ceil_div(norm.rows(), rows_in_job(norm, config));
    const double row = cost::call + cost::copying(simd(), 2 * cost::real(norm.columns()), lies_in_place(norm));
    const double cycles = cost::real(ceil_div(jobs, target.units)) * (cost::job + cost::real(rows) * row);
    return {.us = cost::run_us + (cycles + (jobs > 1 ? cost::fork : 0)) / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<RmsNormKernel>(problem, config, machine());
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_rms_norm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_rms_norm",
      .summary = "two passes over each row, the second from the cache; any strides and types",
      .operations = "rms_norm",
      .priority = 10,
      .understands = "inverse_deviation"};
  return std::make_unique<RmsNormFamily>(std::move(machine), "rms_norm", description);
}

}  // namespace strop::cpu
