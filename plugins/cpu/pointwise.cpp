// The pointwise family. A strip of each input is gathered into f32, the arithmetic runs over whole strips, and the
// result is scattered back.
#include <algorithm>
#include <array>
#include <functional>

#include "common/arithmetic.hpp"
#include "cpu/activation.hpp"
#include "cpu/cpu.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

class PointwiseKernel final : public plugin::Kernel {
 public:
  PointwiseKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<Threads> threads)
      : problem_(problem), count_(problem_.count()), grain_(grain), threads_(std::move(threads)) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const std::int64_t end = std::min(count_, (index + 1) * grain_);
      for (std::int64_t first = index * grain_; first < end; first += strip) {
        compute(arguments, first, std::min(strip, end - first));
      }
    };
    threads_->run(ceil_div(count_, grain_), std::cref(job));  // By reference, so that nothing is allocated.
  }

 private:
  static constexpr std::int64_t strip = 1024;

  /// Calls `visit(position, offset)` for the elements from `first` on, where the position counts from 0.
  template <class Visit>
  static void walk(const Tensor& tensor, std::int64_t first, std::int64_t count, Visit visit) {
    const std::size_t last = tensor.shape.size() - 1;
    std::array<std::int64_t, max_rank> index{};
    std::int64_t offset = 0;
    for (std::size_t dim = last + 1; dim-- > 0; first /= tensor.shape[dim]) {
      index[dim] = first % tensor.shape[dim];
      offset += index[dim] * tensor.strides[dim];
    }
    const std::int64_t step = tensor.strides[last];
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t length = std::min(count - done, tensor.shape[last] - index[last]);
      for (std::int64_t i = 0; i < length; ++i) visit(done + i, offset + i * step);
      done += length;
      index[last] += length;
      offset += length * step;
      for (std::size_t dim = last; dim > 0 && index[dim] == tensor.shape[dim]; --dim) {
        offset += tensor.strides[dim - 1] - std::exchange(index[dim], 0) * tensor.strides[dim];
        ++index[dim - 1];
      }
    }
  }

  /// Gives the body its type as a constant, so that its loop has no branch.
  template <class Body>
  static void with_dtype(DType dtype, Body body) {
    if (dtype == f32) return body(std::integral_constant<DType, f32>{});
    if (dtype == f16) return body(std::integral_constant<DType, f16>{});
    body(std::integral_constant<DType, bf16>{});
  }

  static void gather(const plugin::Operand& from, const void* data, std::int64_t first, std::span<float> to) {
    with_dtype(from.dtype, [&](auto dtype) {
      walk(from, first, std::ssize(to),
           [=](std::int64_t i, std::int64_t at) { to[i] = plugin::load_element(dtype, data, at); });
    });
  }

  static void scatter(const plugin::Operand& to, void* data, std::int64_t first, std::span<const float> from) {
    with_dtype(to.dtype, [&](auto dtype) {
      walk(to, first, std::ssize(from),
           [=](std::int64_t i, std::int64_t at) { plugin::store_element(dtype, data, at, from[i]); });
    });
  }

  void compute(const plugin::Arguments& arguments, std::int64_t first, std::int64_t count) const {
    std::array<float, 2 * strip> storage;
    const std::span values(storage.data(), count);
    const std::span others(storage.data() + strip, count);
    const auto apply = [&](auto function) { std::ranges::transform(values, values.begin(), function); };
    const auto combine = [&](const std::optional<plugin::Operand>& operand, auto function) {
      if (!operand) return;
      gather(*operand, operand->address(arguments), first, others);
      std::transform(values.begin(), values.end(), others.begin(), values.begin(), function);
    };
    const float alpha = problem_.alpha.value(arguments);
    const float epsilon = problem_.epsilon.value(arguments);
    const float slope = problem_.slope.value(arguments);

    gather(problem_.x, problem_.x.address(arguments), first, values);
    if (alpha != 1) apply([=](float value) { return alpha * value; });
    combine(problem_.scale, std::multiplies{});
    combine(problem_.variance, [=](float value, float variance) { return value / std::sqrt(variance + epsilon); });
    combine(problem_.bias, std::plus{});
    if (problem_.activation == relu) {
      apply([](float value) { return activate(relu, value, 0.F); });
    } else if (problem_.activation != Activation::none) {
      apply([&](float value) { return activate(problem_.activation, value, slope); });
    }
    scatter(problem_.out, problem_.out.address(arguments), first, values);
  }

  plugin::Pointwise problem_;
  std::int64_t count_;
  std::int64_t grain_;
  std::shared_ptr<Threads> threads_;
};

class PointwiseFamily final : public plugin::Family {
 public:
  explicit PointwiseFamily(std::shared_ptr<Threads> threads) : threads_(std::move(threads)) {}

  plugin::Description description() const override {
    return {.name = "cpu_pointwise",
            .summary = "strips of elements in f32; any shape, strides and types",
            .platform = "cpu",
            .operations = "pointwise",
            .priority = 10};
  }

  std::string version() const override { return source_version(); }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  /// `grain` is the elements of one thread's job.
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& problem) const override {
    std::vector<Config> configs;
    for (const std::int64_t grain : {1 << 12, 1 << 15, 1 << 18}) {
      configs.push_back({{"grain", grain}});
      if (grain >= plugin::Pointwise(problem).count()) break;
    }
    return configs;
  }

  // About three cycles for an element, and a fixed price for each job and for waking the threads.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const std::int64_t count = plugin::Pointwise(problem).count();
    const std::int64_t grain = config.integer("grain");
    const std::int64_t jobs = ceil_div(count, grain);
    const std::int64_t rounds = ceil_div(jobs, target.units);
    const double cycles = static_cast<double>(rounds) * static_cast<double>(3 * std::min(count, grain) + 300);
    return {.us = (jobs > 1 ? 5 : 0.1) + cycles / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<PointwiseKernel>(problem, config.integer("grain"), threads_);
  }

 private:
  std::shared_ptr<Threads> threads_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise(std::shared_ptr<Threads> threads) {
  return std::make_unique<PointwiseFamily>(std::move(threads));
}

}  // namespace strop::cpu
