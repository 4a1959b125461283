// Ranges and cumulative sums. The sums are in double precision, so they do not drift.
#include "cpu/families/grained.hpp"
#include "cpu/strips.hpp"

namespace strop::cpu {
namespace {

class RangeKernel final : public plugin::Kernel {
 public:
  RangeKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem), grain_(grain), machine_(std::move(machine)) {}

  Work work() const { return {ceil_div(count_, grain_), cost::real(std::min(count_, grain_))}; }

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const auto [start, step, stride] = std::array{problem_.start, problem_.step, problem_.y.strides[0]};
      const DType dtype = problem_.y.dtype;
      void* const y = problem_.y.address(arguments);
      for (std::int64_t at = index * grain_, end = std::min(count_, at + grain_); at < end; ++at)
        plugin::store_integer(dtype, y, at * stride, start + at * step);
    };
    machine_->threads().run(ceil_div(count_, grain_), std::cref(job));
  }

 private:
  plugin::Range problem_;
  std::int64_t count_ = count_of(problem_.y);
  std::int64_t grain_;
  std::shared_ptr<const Machine> machine_;
};

/// Neighbouring rows go side by side: many where they lie close together, and else enough to hide an addition's wait.
class CumsumKernel final : public plugin::Kernel {
 public:
  CumsumKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem),
        together_(problem_.rows_are_closer() ? most_together : 4),
        rows_in_job_(round_up(ceil_div(grain, std::max<std::int64_t>(problem_.columns(), 1)), together_)),
        machine_(std::move(machine)) {}

  Work work() const { return {jobs(), 2 * cost::real(std::min(rows_in_job_, problem_.rows()) * problem_.columns())}; }

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const DType from = problem_.x.dtype;
      const DType to = problem_.y.dtype;
      const void* const x = problem_.x.address(arguments);
      void* const y = problem_.y.address(arguments);
      if (from == f32 && to == f32) {
        sum<double>(
            index, [x](std::int64_t at) { return static_cast<const float*>(x)[at]; },
            [y](std::int64_t at, double sum) { static_cast<float*>(y)[at] = static_cast<float>(sum); });
      } else if (is_real(from)) {
        sum<double>(
            index, [=](std::int64_t at) { return plugin::load_element(from, x, at); },
            [=](std::int64_t at, double sum) { plugin::store_element(to, y, at, static_cast<float>(sum)); });
      } else {
        sum<std::uint64_t>(
            index, [=](std::int64_t at) { return plugin::load_integer(from, x, at); },
            [=](std::int64_t at, std::uint64_t sum) { plugin::store_integer(to, y, at, static_cast<long long>(sum)); });
      }
    };
    machine_->threads().run(jobs(), std::cref(job));
  }

 private:
  static constexpr std::int64_t most_together = 256;

  std::int64_t jobs() const { return problem_.columns() == 0 ? 0 : ceil_div(problem_.rows(), rows_in_job_); }

  template <class Total, class Load, class Store>
  void sum(std::int64_t job, Load load, Store store) const {
    const auto& [x, y] = problem_;
    const std::int64_t columns = problem_.columns();
    const std::int64_t height = x.shape.end()[-2];
    const auto [x_pitch, x_step, y_pitch, y_step] =
        std::array{x.strides.end()[-2], x.strides.back(), y.strides.end()[-2], y.strides.back()};
    const std::int64_t end = std::min(problem_.rows(), (job + 1) * rows_in_job_);
    std::array<Total, most_together> totals;
    for (std::int64_t row = job * rows_in_job_, count = 0; row < end; row += count) {
      count = std::min({together_, end - row, height - row % height});
      std::fill_n(totals.begin(), count, Total{});
      std::int64_t from = offset_at(x, row * columns);
      std::int64_t to = offset_at(y, row * columns);
      for (std::int64_t column = 0; column < columns; ++column, from += x_step, to += y_step) {
        for (std::int64_t at = 0; at < count; ++at) store(to + at * y_pitch, totals[at] += load(from + at * x_pitch));
      }
    }
  }

  plugin::Cumsum problem_;
  std::int64_t together_;
  std::int64_t rows_in_job_;
  std::shared_ptr<const Machine> machine_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_range(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_range", .summary = "a run of elements for each job", .operations = "range", .priority = 10};
  return std::make_unique<GrainedFamily<RangeKernel>>(std::move(machine), "families/counting", description);
}

std::unique_ptr<plugin::Family> make_cumsum(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_cumsum",
                                        .summary = "some rows side by side; any strides and types",
                                        .operations = "cumsum",
                                        .priority = 10};
  return std::make_unique<GrainedFamily<CumsumKernel>>(std::move(machine), "families/counting", description);
}

}  // namespace strop::cpu
