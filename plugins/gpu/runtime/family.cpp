#include "gpu/runtime/family.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/host_digest.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::gpu {

JitFamily::JitFamily(std::shared_ptr<Runtime> runtime, const plugin::Description& description)
    : runtime_(std::move(runtime)), description_(description) {
  const bool portable = *description.platform == '\0';
  folder_ = fmt::format("{}/{}", portable ? "gpu" : description.platform, description.name);
  name_ = portable ? fmt::format("{}_{}", vendor::platform(), description.name) : description.name;
  description_.name = name_.c_str();
  description_.platform = vendor::platform();
}

std::string JitFamily::program(const std::string& spec, const Words& baked) const {
  return fmt::format(
      "#include \"{0}/spec.hpp\"\n"
      "namespace strop::gpu {{ constexpr auto spec = {1}; constexpr Baked<{2}> baked; }}\n"
      "#include \"{0}/kernel.cuh\"\n",
      folder_, spec, fmt::join(baked, ", "));
}

std::string JitFamily::version() const {
  std::call_once(versioned_, [this] {
    version_ = fmt::format("{:.16}+{}", source_digest(program(host_digest(folder_))), vendor::compiler_version());
  });
  return version_;
}

plugin::Binary JitFamily::compile(const Target& target, const plugin::Problem& problem, const Config& config) const {
  const Words baked = is_specialised(config) ? sizes(target, problem, config) : Words{};
  return runtime_->compiler.compile(target, program(spec(target, problem, config), baked));
}

std::unique_ptr<plugin::Kernel> JitFamily::load(const Target& target, const plugin::Problem& problem,
                                                const Config& config, std::string_view binary) const {
  return bind(target, problem, config, runtime_->modules.load(target.ordinal, binary));
}

EpilogueSpec epilogue_spec(const plugin::Epilogue& epilogue, const Operand& out) {
  const auto dtype = [](const std::optional<Operand>& operand) { return operand ? operand->dtype : f32; };
  return {.out = out.dtype,
          .scale = dtype(epilogue.scale),
          .bias = dtype(epilogue.bias),
          .addend = dtype(epilogue.addend),
          .has_alpha = epilogue.alpha.slot.has_value(),
          .has_scale = epilogue.scale.has_value(),
          .has_bias = epilogue.bias.has_value(),
          .has_addend = epilogue.addend.has_value(),
          .addend_after_activation = epilogue.addend_after_activation,
          .activation = epilogue.activation};
}

EpilogueParams epilogue_params(const plugin::Epilogue& epilogue, const Operand& out, const Arguments& arguments) {
  const auto address = [&](const std::optional<Operand>& operand) {
    return operand ? operand->address(arguments) : nullptr;
  };
  const float beta = epilogue.beta.value(arguments);
  return {.out = out.address(arguments),
          .scale = address(epilogue.scale),
          .bias = address(epilogue.bias),
          .addend = beta != 0 ? address(epilogue.addend) : nullptr,
          .scale_stride = epilogue.scale ? epilogue.scale->strides[0] : 0,
          .bias_stride = epilogue.bias ? epilogue.bias->strides[0] : 0,
          .alpha = epilogue.alpha.value(arguments),
          .beta = beta,
          .slope = epilogue.slope.value(arguments)};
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

std::string refusal_of_types(const Tensor& a, const Tensor& b, bool tf32) {
  if (a.dtype == b.dtype && (size_of(a.dtype) == 2 || tf32)) return {};
  return fmt::format("needs both inputs in f16 or both in bf16, got {} and {}", name_of(a.dtype), name_of(b.dtype));
}

}  // namespace strop::gpu
