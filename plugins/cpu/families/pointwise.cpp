#include "cpu/families/grained.hpp"
#include "cpu/strips.hpp"

namespace strop::cpu {
namespace {

class PointwiseKernel final : public plugin::Kernel {
 public:
  PointwiseKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem), grain_(grain), machine_(std::move(machine)) {}

  Work work() const { return {ceil_div(count_, grain_), 3 * cost::real(std::min(count_, grain_))}; }

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      const Strip strip{machine_->simd(), arguments, index * grain_, std::min(grain_, count_ - index * grain_)};
      if (problem_.integers) return strip.run_with_integers(program_, operands_of(problem_), problem_.out);
      strip.run(program_, operands_of(problem_), scalars_of(problem_, arguments), nullptr, problem_.out);
    };
    machine_->threads().run(ceil_div(count_, grain_), std::cref(job));  // By reference, so that nothing is allocated.
  }

 private:
  plugin::Pointwise problem_;
  plugin::Program program_ = program_of(problem_);
  std::int64_t count_ = problem_.count();
  std::int64_t grain_;
  std::shared_ptr<const Machine> machine_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_pointwise",
                                        .summary = "strips of elements in f32; any shape, strides and types",
                                        .operations = "pointwise",
                                        .priority = 10,
                                        .understands = "program,integers"};
  return std::make_unique<GrainedFamily<PointwiseKernel>>(std::move(machine), "families/pointwise", description);
}

}  // namespace strop::cpu
