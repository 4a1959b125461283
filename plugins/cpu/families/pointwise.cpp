// The pointwise family. A strip of each input is gathered into f32, the program runs over whole strips, and the
// result is scattered back.
#include <algorithm>
#include <array>
#include <functional>

#include "common/arithmetic.hpp"
#include "cpu/copy.hpp"
#include "cpu/cpu.hpp"
#include "cpu/program.hpp"

namespace strop::cpu {
namespace {

class PointwiseKernel final : public plugin::Kernel {
 public:
  PointwiseKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem), count_(problem_.count()), grain_(grain), machine_(std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const std::int64_t end = std::min(count_, (index + 1) * grain_);
      for (std::int64_t first = index * grain_; first < end; first += strip_) {
        compute(arguments, first, std::min(strip_, end - first));
      }
    };
    machine_->threads().run(ceil_div(count_, grain_), std::cref(job));  // By reference, so that nothing is allocated.
  }

 private:
  /// Calls `visit(position, offset, length)` for each line of the elements from `first` on. Positions count from 0.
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
      visit(done, offset, length);
      done += length;
      index[last] += length;
      offset += length * step;
      for (std::size_t dim = last; dim > 0 && index[dim] == tensor.shape[dim]; --dim) {
        offset += tensor.strides[dim - 1] - std::exchange(index[dim], 0) * tensor.strides[dim];
        ++index[dim - 1];
      }
    }
  }

  void gather(const plugin::Operand& from, const plugin::Arguments& arguments, std::int64_t first, std::int64_t count,
              float* to) const {
    walk(from, first, count, [&](std::int64_t position, std::int64_t offset, std::int64_t length) {
      machine_->simd().copy({(source_of(from, arguments) + offset).address(), from.dtype, 0, from.strides.back()},
                            {to + position, f32, 0, 1}, 1, length);
    });
  }

  void compute(const plugin::Arguments& arguments, std::int64_t first, std::int64_t count) const {
    const Simd& simd = machine_->simd();
    const std::int64_t vectors = ceil_div(count, simd.lanes);
    alignas(64) std::array<float, program_values> values;
    StepBlocks blocks;
    for (int i = 0; i < program_.size; ++i) {
      const plugin::Step& step = program_.steps[i];
      float* const own = &values[i * strip_];
      const bool uniform = step.op == plugin::Op::scalar || step.op == plugin::Op::constant;
      blocks[i] = {own, 0, uniform ? 0 : 1};
      if (uniform) {
        std::fill_n(own, simd.lanes, value_of(step, scalars_of(problem_, arguments)));
      } else if (arity(step.op) == 0) {
        std::fill(own + count, own + vectors * simd.lanes, 0.0F);
        gather(*operands_of(problem_)[step.value], arguments, first, count, own);
      }
    }
    evaluate(simd, program_, ~plugin::StepSet{}, blocks, 1, vectors);
    const float* const result = blocks[program_.size - 1].data;
    const plugin::Operand& out = problem_.out;
    walk(out, first, count, [&](std::int64_t position, std::int64_t offset, std::int64_t length) {
      simd.copy({result + position, f32, 0, 1},
                {Destination{out.address(arguments), out.dtype, offset}.address(), out.dtype, 0, out.strides.back()}, 1,
                length);
    });
  }

  plugin::Pointwise problem_;
  plugin::Program program_ = program_of(problem_);
  std::int64_t strip_ = std::bit_floor(static_cast<std::uint64_t>(program_values / program_.size));
  std::int64_t count_;
  std::int64_t grain_;
  std::shared_ptr<const Machine> machine_;
};

class PointwiseFamily final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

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
    return std::make_unique<PointwiseKernel>(problem, config.integer("grain"), machine());
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_pointwise",
                                        .summary = "strips of elements in f32; any shape, strides and types",
                                        .operations = "pointwise",
                                        .priority = 10,
                                        .understands = "program"};
  return std::make_unique<PointwiseFamily>(std::move(machine), "families/pointwise", description);
}

}  // namespace strop::cpu
