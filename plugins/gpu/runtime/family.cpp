#include "gpu/runtime/family.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/formula.hpp"
#include "common/host_digest.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::gpu {

JitFamily::JitFamily(std::shared_ptr<Runtime> runtime, const plugin::Description& description)
    : runtime_(std::move(runtime)), description_(description) {
  const bool portable = *description.platform == '\0';
  folder_ = fmt::format("{}/{}", portable ? "gpu" : description.platform, description.name);
  const bool names_its_card = std::string_view(description.name).starts_with("sm");
  name_ = names_its_card ? description.name : fmt::format("{}_{}", vendor::platform(), description.name);
  description_.name = name_.c_str();
  description_.platform = vendor::platform();
}

std::string JitFamily::program(const std::string& spec, const Words& baked) const {
  return fmt::format(
      "#include \"{0}/spec.hpp\"\n"
      "namespace strop::gpu {{ constexpr auto spec = {1}; [[maybe_unused]] constexpr Baked<{2}> baked; }}\n"
      "#include \"{0}/kernel.cuh\"\n",
      folder_, spec, fmt::join(baked, ", "));
}

std::string JitFamily::version() const {
  std::call_once(versioned_, [this] {
    version_ = fmt::format("{:.16}+{}", source_digest(program(host_digest(folder_))), vendor::compiler_version());
  });
  return version_;
}

std::string JitFamily::binary_key(const Target& target, const plugin::Problem& problem, const Config& config) const {
  return program(spec(target, problem, config), is_specialised(config) ? sizes(target, problem, config) : Words{});
}

plugin::Binary JitFamily::compile(const Target& target, const plugin::Problem& problem, const Config& config) const {
  return runtime_->compiler.compile(target, binary_key(target, problem, config));
}

std::unique_ptr<plugin::Kernel> JitFamily::load(const Target& target, const plugin::Problem& problem,
                                                const Config& config, std::string_view binary) const {
  return bind(target, problem, config, runtime_->modules.load(target.ordinal, binary));
}

EpilogueSpec epilogue_spec(const plugin::Epilogue& epilogue, const Operand& out) {
  return {.out = out.dtype,
          .addend = epilogue.addend ? epilogue.addend->dtype : f32,
          .has_addend = epilogue.addend.has_value(),
          .has_beta = epilogue.beta.slot.has_value(),
          .program = program_of(epilogue),
          .gated = epilogue.gated,
          .gate = epilogue.gated ? plugin::op_of(epilogue.activation) : Op::identity};
}

EpilogueParams epilogue_params(const plugin::Epilogue& epilogue, const Operand& out, const Arguments& arguments) {
  EpilogueParams params{};
  params.out = out.address(arguments);
  if (epilogue.beta.value(arguments) != 0) params.addend = epilogue.addend->address(arguments);
  std::ranges::copy(scalars_of(epilogue, arguments), params.scalars);
  std::ranges::transform(vectors_of(epilogue), params.vectors, [&](const Operand* vector) {
    return vector != nullptr ? EpilogueParams::Vector{vector->address(arguments), vector->strides[0]}
                             : EpilogueParams::Vector{};
  });
  return params;
}

int vector_width(const Tensor& tensor, int most, const Dims& multiples) {
  int width = most;
  while (tensor.alignment % std::min(width * size_of(tensor.dtype), full_alignment) != 0 ||
         std::ranges::any_of(multiples, [width](std::int64_t value) { return value % width != 0; })) {
    width /= 2;
  }
  return width;
}

std::string refusal_of_mma(const Target& target, const Tensor& a, const Tensor& b, bool tf32) {
  return vendor::capabilities(target).mma_rate == 0
             ? "needs the tensor cores of a newer GPU than " + target.architecture
             : refusal_of_types(a, b, tf32);
}

bool yields_to_vendor(const Target& target, const Contraction& problem) {
  const bool grouped = problem.batches() > 1 && (!problem.windows.empty() || problem.channels_per_batch != 0);
  return vendor::capabilities(target).unused_tensor_cores && !grouped &&
         refusal_of_types(problem.a, problem.b, false).empty();
}

std::string refusal_of_types(const Tensor& a, const Tensor& b, bool tf32) {
  if (a.dtype == b.dtype && (size_of(a.dtype) == 2 || tf32)) return {};
  return fmt::format("needs both inputs in f16 or both in bf16, got {} and {}", name_of(a.dtype), name_of(b.dtype));
}

}  // namespace strop::gpu
