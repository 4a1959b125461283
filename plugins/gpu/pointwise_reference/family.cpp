#include "gpu/pointwise_reference/spec.hpp"

#include "common/reference_family.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {
namespace pointwise_reference {
namespace {

class PointwiseReferenceKernel final : public plugin::Kernel {
 public:
  PointwiseReferenceKernel(const Target& target, const plugin::Problem& problem, std::shared_ptr<const Module> module)
      : problem_(problem),
        magnitude_(problem.find("magnitude")),
        launch_(std::move(module), target, "pointwise_reference", {.blocks = blocks_for(problem_.count(), 256)}) {}

  void run(const Arguments& arguments) const override {
    const auto bound = [&](const Operand& operand) {
      ReferenceTensor tensor{operand.address(arguments), operand.dtype, {}, {}};
      std::ranges::copy(operand.shape, tensor.shape);
      std::ranges::copy(operand.strides, tensor.strides);
      return tensor;
    };
    const auto if_present = [&](const std::optional<Operand>& operand) {
      return operand ? bound(*operand) : ReferenceTensor{};
    };
    launch_(PointwiseReferenceParams{.x = bound(problem_.x),
                                     .scale = if_present(problem_.scale),
                                     .variance = if_present(problem_.variance),
                                     .bias = if_present(problem_.bias),
                                     .out = bound(problem_.out),
                                     .magnitude = if_present(magnitude_),
                                     .count = problem_.count(),
                                     .rank = static_cast<int>(problem_.out.shape.size()),
                                     .activation = problem_.activation,
                                     .alpha = problem_.alpha.value(arguments),
                                     .epsilon = problem_.epsilon.value(arguments),
                                     .slope = problem_.slope.value(arguments)},
            arguments.stream);
  }

 private:
  plugin::Pointwise problem_;
  std::optional<Operand> magnitude_;
  Launcher launch_;
};

class PointwiseReference final : public ReferenceFamily<JitFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& /*problem*/,
                   const Config& /*config*/) const override {
    return "PointwiseReferenceSpec{}";
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<PointwiseReferenceKernel>(target, problem, std::move(module));
  }
};

}  // namespace
}  // namespace pointwise_reference

std::unique_ptr<plugin::Family> make_pointwise_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "pointwise_reference",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = "pointwise",
                                        .flags = STROP_FAMILY_REFERENCE};
  return std::make_unique<pointwise_reference::PointwiseReference>(runtime, description);
}

}  // namespace strop::gpu
