// The pointwise reference: each output by its definition, in double precision.
#include "common/exact.hpp"
#include "cpu/plain_reference.hpp"
#include "cpu/sweep.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

class PointwiseReferenceKernel final : public plugin::Kernel {
 public:
  PointwiseReferenceKernel(const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
      : problem_(problem), sweep_(problem, std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    sweep_.run(arguments, problem_.count(), 2 * Sweep::output_cost, [&](std::int64_t position) {
      const auto load = [&](const plugin::Operand& from) -> double {
        return plugin::load_element(from.dtype, from.address(arguments), offset_at(from, position));
      };
      double term = problem_.alpha.value(arguments) * load(problem_.x);
      if (problem_.scale) term *= load(*problem_.scale);
      if (problem_.variance) term /= std::sqrt(load(*problem_.variance) + problem_.epsilon.value(arguments));
      const double bias = problem_.bias ? load(*problem_.bias) : 0;
      const Sum sum{exact(plugin::op_of(problem_.activation), term + bias, problem_.slope.value(arguments)),
                    std::abs(term) + std::abs(bias)};
      const auto operand = [&](unsigned which) { return load(problem_.operands[which]); };
      sweep_.store(arguments, offset_at(problem_.out, position),
                   through(problem_.program, sum, sweep_.tolerance(arguments), operand));
    });
  }

 private:
  static std::int64_t offset_at(const Tensor& tensor, std::int64_t position) {
    std::int64_t sum = 0;
    for (std::size_t dim = tensor.shape.size(); dim-- > 0; position /= tensor.shape[dim]) {
      sum += position % tensor.shape[dim] * tensor.strides[dim];
    }
    return sum;
  }

  plugin::Pointwise problem_;
  Sweep sweep_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise_reference(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_pointwise_reference",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = "pointwise",
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = "program"};
  return std::make_unique<PlainReference<PointwiseReferenceKernel>>(std::move(machine), "pointwise_reference",
                                                                    description);
}

}  // namespace strop::cpu
