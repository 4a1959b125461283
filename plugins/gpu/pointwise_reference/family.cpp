#include "gpu/pointwise_reference/spec.hpp"

#include "gpu/shared/exact.hpp"

namespace strop::gpu {
namespace {

class PointwiseReferenceKernel final : public plugin::Kernel {
 public:
  PointwiseReferenceKernel(const Target& target, const plugin::Problem& problem, std::shared_ptr<const Module> module)
      : problem_(problem),
        magnitude_(problem.find("magnitude")),
        tolerance_(problem),
        launch_(std::move(module), target, "pointwise_reference", {.blocks = blocks_for(problem_.count(), 256)}) {}

  void run(const Arguments& arguments) const override {
    const auto bound = [&](const std::optional<Operand>& operand) { return exact_tensor(operand, arguments); };
    PointwiseReferenceParams params{.x = bound(problem_.x),
                                    .scale = bound(problem_.scale),
                                    .variance = bound(problem_.variance),
                                    .bias = bound(problem_.bias),
                                    .out = bound(problem_.out),
                                    .operands = {},
                                    .magnitude = magnitudes(magnitude_, arguments),
                                    .shape = {},
                                    .count = problem_.count(),
                                    .rank = narrow(std::ssize(problem_.out.shape)),
                                    .activation = plugin::op_of(problem_.activation),
                                    .alpha = problem_.alpha.value(arguments),
                                    .epsilon = problem_.epsilon.value(arguments),
                                    .slope = problem_.slope.value(arguments),
                                    .program = problem_.program,
                                    .tolerance = tolerance_.value(arguments)};
    std::ranges::transform(problem_.operands, params.operands, bound);
    std::ranges::copy(problem_.out.shape, params.shape);
    launch_(params, arguments.stream);
  }

 private:
  plugin::Pointwise problem_;
  std::optional<Operand> magnitude_;
  GivenTolerance tolerance_;
  Launcher launch_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "pointwise_reference",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = "pointwise",
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = "program"};
  return std::make_unique<PlainReference<PointwiseReferenceKernel>>(runtime, description);
}

}  // namespace strop::gpu
