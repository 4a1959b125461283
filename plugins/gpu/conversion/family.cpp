#include "gpu/conversion/family.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <utility>

#include "common/host_digest.hpp"
#include "common/last_answer.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::gpu {
namespace {

/// In both the workspace and the prepared buffer, the copies come first and then what the inner kernel needs.
class ConvertingKernel final : public plugin::Kernel {
 public:
  ConvertingKernel(const Target& target, const Conversion& conversion, const std::shared_ptr<const Module>& module,
                   std::unique_ptr<plugin::Kernel> inner)
      : inner_(std::move(inner)),
        tensor_count_(conversion.problem().raw().tensor_count),
        prepared_bytes_(conversion.prepared_bytes),
        workspace_bytes_(conversion.workspace_bytes),
        constants_(module, target, Copier::Way::to_matrix, conversion.constants),
        inputs_(module, target, Copier::Way::to_matrix, conversion.inputs),
        outputs_(module, target, Copier::Way::from_matrix, conversion.outputs) {}

  std::size_t workspace_bytes() const override { return workspace_bytes_ + inner_->workspace_bytes(); }
  std::size_t prepared_bytes() const override { return prepared_bytes_ + inner_->prepared_bytes(); }

  void prepare(const Arguments& arguments) const override {
    Addresses addresses{};
    constants_(arguments, arguments.prepared);
    if (inner_->prepared_bytes() != 0) inner_->prepare(redirected(arguments, addresses));
  }

  void run(const Arguments& arguments) const override {
    Addresses addresses{};
    inputs_(arguments, arguments.workspace);
    inner_->run(redirected(arguments, addresses));
    outputs_(arguments, arguments.workspace);
  }

 private:
  /// A convolution's three tensors, its formula's three, its statistics, and its program's.
  using Addresses = std::array<void*, 7 + Program::most_operands>;

  Arguments redirected(Arguments arguments, Addresses& addresses) const {
    std::copy_n(std::exchange(arguments.tensors, addresses.data()), tensor_count_, addresses.begin());
    if (void* prepared = arguments.prepared) {
      constants_.redirect(addresses, prepared);
      arguments.prepared = static_cast<char*>(prepared) + prepared_bytes_;
    }
    if (void* workspace = arguments.workspace) {
      inputs_.redirect(addresses, workspace);
      outputs_.redirect(addresses, workspace);
      arguments.workspace = static_cast<char*>(workspace) + workspace_bytes_;
    }
    return arguments;
  }

  std::unique_ptr<plugin::Kernel> inner_;
  std::size_t tensor_count_;
  std::size_t prepared_bytes_;
  std::size_t workspace_bytes_;
  Copier constants_;
  Copier inputs_;
  Copier outputs_;
};

/// Two binaries as one, which starts with the length of the first.
plugin::Binary join(const plugin::Binary& first, const plugin::Binary& second) {
  const std::uint64_t length = first.size();
  return plugin::Binary(reinterpret_cast<const char*>(&length), sizeof length) + first + second;
}

std::pair<std::string_view, std::string_view> split(std::string_view joined) {
  std::uint64_t length = 0;
  if (joined.size() >= sizeof length) std::memcpy(&length, joined.data(), sizeof length);
  if (length == 0 || length >= joined.size() - sizeof length) {
    throw Error(ErrorCode::invalid_argument, "the binary lacks the kernel that converts this problem's tensors");
  }
  return {joined.substr(sizeof length, length), joined.substr(sizeof length + length)};
}

class Converting final : public plugin::Family {
 public:
  Converting(std::shared_ptr<Runtime> runtime, std::unique_ptr<plugin::Family> inner, Forms forms, bool optional)
      : runtime_(std::move(runtime)), inner_(std::move(inner)), forms_(forms), optional_(optional) {}

  plugin::Description description() const override { return inner_->description(); }

  std::string version() const override {
    static const std::string own = source_digest(Copier::program + host_digest("gpu/conversion"));
    return fmt::format("{:.8}{}", own, inner_->version());
  }

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    std::string reason = inner_->refusal(target, problem);
    return reason.empty() || conversion_for(target, problem) ? "" : reason;
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    return listed(&Family::space, target, problem);
  }

  std::vector<Config> untuned_space(const Target& target, const plugin::Problem& problem) const override {
    return listed(&Family::untuned_space, target, problem);
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto conversion = conversion_for(target, problem, config);
    if (!conversion) return inner_->estimate(target, problem, config);
    Estimate estimate = inner_->estimate(target, conversion->problem(), config);
    if (estimate.us) *estimate.us += copies_us(target, conversion->inputs) + copies_us(target, conversion->outputs);
    estimate.workspace_bytes += conversion->workspace_bytes;
    return estimate;
  }

  std::string binary_key(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto conversion = conversion_for(target, problem, config);
    if (!conversion) return inner_->binary_key(target, problem, config);
    return Copier::program + inner_->binary_key(target, conversion->problem(), config);
  }

  plugin::Binary compile(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto conversion = conversion_for(target, problem, config);
    if (!conversion) return inner_->compile(target, problem, config);
    const plugin::Binary inner = inner_->compile(target, conversion->problem(), config);
    return join(runtime_->compiler.compile(target, Copier::program), inner);
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::string_view binary) const override {
    const auto conversion = conversion_for(target, problem, config);
    if (!conversion) return inner_->load(target, problem, config, binary);
    const auto [own, inner] = split(binary);
    return std::make_unique<ConvertingKernel>(target, *conversion, runtime_->modules.load(target.ordinal, own),
                                              inner_->load(target, conversion->problem(), config, inner));
  }

 private:
  std::vector<Config> listed(decltype(&Family::space) list, const Target& target,
                             const plugin::Problem& problem) const {
    const auto inner_list = [&](const plugin::Problem& form) { return (*inner_.*list)(target, form); };
    const auto conversion = conversion_for(target, problem);
    if (!conversion) return inner_list(problem);
    if (!inner_->refusal(target, problem).empty()) return inner_list(conversion->problem());
    std::vector<Config> configs;
    for (const int convert : {0, 1}) {
      for (Config& config : inner_list(convert != 0 ? conversion->problem() : problem)) {
        config.set("convert", convert);
        configs.push_back(std::move(config));
      }
    }
    return configs;
  }

  /// Null if the inner family needs no other form of the problem, or takes none.
  std::shared_ptr<const Conversion> search(const Target& target, const plugin::Problem& problem) const {
    const bool accepted = !optional_ && inner_->refusal(target, problem).empty();
    for (const Form& form : forms_(plugin::Conv(problem))) {
      if (accepted && !form.rivals_original) continue;
      if (problem.find("statistics") && form.filters != problem.operand("y").shape[1]) continue;
      for (const bool with_output : {false, true}) {
        if (optional_ && !with_output) continue;
        auto conversion = std::make_shared<const Conversion>(problem, form, with_output);
        if (conversion->is_useful() && inner_->refusal(target, conversion->problem()).empty()) return conversion;
      }
    }
    return nullptr;
  }

  std::shared_ptr<const Conversion> conversion_for(const Target& target, const plugin::Problem& problem) const {
    if (!problem.operation().starts_with("conv") || problem.find("x_scale") || problem.find("x_affine")) return nullptr;
    return last_answer(problem.key().append(name_).append(target.architecture).append(target.model),
                       [&] { return search(target, problem); });
  }

  std::shared_ptr<const Conversion> conversion_for(const Target& target, const plugin::Problem& problem,
                                                   const Config& config) const {
    const bool declined = config.find("convert") != nullptr && config.integer("convert") == 0;
    return declined ? nullptr : conversion_for(target, problem);
  }

  std::shared_ptr<Runtime> runtime_;
  std::unique_ptr<plugin::Family> inner_;
  Forms forms_;
  bool optional_;
  std::string name_ = inner_->description().name;
};

}  // namespace

std::unique_ptr<plugin::Family> converting(std::shared_ptr<Runtime> runtime, std::unique_ptr<plugin::Family> inner,
                                           Forms forms) {
  return std::make_unique<Converting>(std::move(runtime), std::move(inner), forms, false);
}

std::unique_ptr<plugin::Family> optionally_converting(std::shared_ptr<Runtime> runtime,
                                                      std::unique_ptr<plugin::Family> inner) {
  return std::make_unique<Converting>(std::move(runtime), std::move(inner), channels_last_forms, true);
}

}  // namespace strop::gpu
