#include "gpu/reference/spec.hpp"

#include <numeric>

#include "common/bound_definitions.hpp"
#include "gpu/shared/plain_reference.hpp"

namespace strop::gpu {
namespace reference {
namespace {

/// Brings a tensor to `rank` dimensions by adding ones of size 1 before dimension `at`.
ReferenceTensor padded(const std::optional<Operand>& operand, std::size_t rank, std::size_t at) {
  ReferenceTensor tensor{};
  if (!operand) return tensor;
  tensor.dtype = operand->dtype;
  std::ranges::fill(tensor.shape, 1);
  for (std::size_t dim = 0; dim < operand->shape.size(); ++dim) {
    const std::size_t to = dim < at ? dim : dim + rank - operand->shape.size();
    tensor.shape[to] = operand->shape[dim];
    tensor.strides[to] = operand->strides[dim];
  }
  return tensor;
}

struct Operands {
  Operand a, b, out;
  plugin::Epilogue epilogue;
  std::string_view kind;
};

Operands operands_of(const plugin::Problem& problem) {
  if (problem.operation() == "gemm") {
    const plugin::Gemm gemm(problem);
    return {gemm.a, gemm.b, gemm.d, gemm.epilogue, "gemm"};
  }
  const plugin::Conv conv(problem);
  if (conv.direction == plugin::Direction::data) return {conv.y, conv.w, conv.x, conv.epilogue, "data"};
  if (conv.direction == plugin::Direction::weight) return {conv.x, conv.y, conv.w, conv.epilogue, "weight"};
  return {conv.x, conv.w, conv.y, conv.epilogue, "forward"};
}

ReferenceParams params_of(const plugin::Problem& problem) {
  const auto [a, b, out, epilogue, kind] = operands_of(problem);
  const bool conv = kind != "gemm";
  const auto pad = [conv](const std::optional<Operand>& operand) {
    return conv ? padded(operand, 5, 2) : padded(operand, exact_rank, 0);
  };
  ReferenceParams params{};
  params.a = pad(a);
  params.b = pad(b);
  params.addend = pad(epilogue.addend);
  params.out = pad(out);
  params.activation = plugin::op_of(epilogue.activation);
  params.program = epilogue.program;
  params.adds = epilogue.addend && !epilogue.program_has_addend;
  params.addend_after_activation = epilogue.addend_after_activation;
  params.groups = problem.integer("groups", 1);
  std::ranges::fill(params.stride, 1);
  std::ranges::copy_backward(problem.integers("stride"), std::end(params.stride));
  std::ranges::copy_backward(problem.integers("padding"), std::end(params.padding));
  std::ranges::copy_backward(problem.integers("dilation"), std::end(params.dilation));
  Dims threads = out.shape;
  if (!conv) threads.end()[-2] = ceil_div(threads.end()[-2], reference_rows(epilogue.gated));
  params.threads = std::accumulate(threads.begin(), threads.end(), i64{1}, std::multiplies{});
  return params;
}

class ReferenceKernel final : public plugin::Kernel {
 public:
  static std::string spec(const plugin::Problem& problem) {
    const Operands operands = operands_of(problem);
    return fmt::format(
        "ReferenceSpec{{.kind = ReferenceKind::{}, .a = {}, .b = {}, .gated = {}, .scaled = {}, .affine = {}, "
        ".summarised = {}}}",
        operands.kind, name_of(operands.a.dtype), name_of(operands.b.dtype), operands.epilogue.gated,
        problem.find("x_scale").has_value(), problem.find("x_affine").has_value(),
        problem.find("statistics").has_value());
  }

  ReferenceKernel(const Target& target, const plugin::Problem& problem, const std::shared_ptr<const Module>& module)
      : operands_(operands_of(problem)),
        checked_(problem),
        params_(params_of(problem)),
        a_scale_(problem.find("x_scale")),
        a_affine_(problem.find("x_affine")),
        statistics_(problem.find("statistics")),
        rounded_(problem.scalar("output_type", 0)),
        launch_(module, target, "reference", {.blocks = blocks_for(params_.threads, 256)}),
        summarise_(module, target, "summarise",
                   {.blocks = blocks_for(statistics_ ? count_of(*statistics_) / 2 : 0, 256)}) {
    params_.a_activation = plugin::op_of(problem.activation("x_activation"));
  }

  void run(const Arguments& arguments) const override {
    const plugin::Epilogue& epilogue = operands_.epilogue;
    ReferenceParams params = params_;
    params.a.data = operands_.a.address(arguments);
    params.b.data = operands_.b.address(arguments);
    params.out.data = operands_.out.address(arguments);
    if (epilogue.addend) params.addend.data = epilogue.addend->address(arguments);
    params.scale = checked_.tensor(epilogue.scale, arguments);
    params.bias = checked_.tensor(epilogue.bias, arguments);
    std::ranges::transform(epilogue.operands, params.vectors, [&](const Operand& operand) {
      return operand.shape.size() == 1 ? checked_.tensor(operand, arguments) : ExactTensor{};
    });
    params.out.magnitudes = checked_.tensor(operands_.out, arguments).magnitudes;
    params.alpha = epilogue.alpha.value(arguments);
    params.beta = epilogue.beta.value(arguments);
    params.slope = epilogue.slope.value(arguments);
    params.tolerance = checked_.tolerance(arguments);
    params.a_scale = checked_.tensor(a_scale_, arguments);
    if (a_affine_) params.a_affine = static_cast<const float*>(a_affine_->address(arguments));
    launch_(params, arguments.stream);
    if (!statistics_) return;
    params.statistics = {checked_.tensor(statistics_, arguments), {}};
    std::ranges::copy(statistics_->shape, params.statistics.shape);
    params.rounded = static_cast<DType>(static_cast<int>(rounded_.value(arguments)));
    summarise_(params, arguments.stream);
  }

 private:
  Operands operands_;
  Checked checked_;
  ReferenceParams params_;
  std::optional<Operand> a_scale_;
  std::optional<Operand> a_affine_;
  std::optional<Operand> statistics_;
  plugin::Scalar rounded_;
  Launcher launch_;
  Launcher summarise_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<plugin::Family> make_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "reference",
                                        .summary = "each output by its definition, in double precision",
                                        .operations = every_contraction,
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = "program,gated,x_scale,x_affine,x_activation,statistics"};
  return std::make_unique<PlainReference<reference::ReferenceKernel>>(runtime, description);
}

}  // namespace strop::gpu
