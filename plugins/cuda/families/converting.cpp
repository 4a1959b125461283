#include "cuda/families/converting.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <utility>

#include "common/last_answer.hpp"
#include "cuda/sources.hpp"

namespace strop::cuda {
namespace {

/// In both the workspace and the prepared buffer, the copies come first and then what the inner kernel needs.
class ConvertingKernel final : public plugin::Kernel {
 public:
  ConvertingKernel(const Target& target, const Rewriting& rewriting, const std::shared_ptr<const Module>& module,
                   std::unique_ptr<plugin::Kernel> inner)
      : inner_(std::move(inner)),
        tensor_count_(rewriting.problem().raw().tensor_count),
        prepared_bytes_(rewriting.prepared_bytes),
        workspace_bytes_(rewriting.workspace_bytes),
        constants_(module, target, Converter::Way::to_matrix, rewriting.constants),
        inputs_(module, target, Converter::Way::to_matrix, rewriting.inputs),
        outputs_(module, target, Converter::Way::from_matrix, rewriting.outputs) {}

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
  /// A convolution's three tensors, and its epilogue's.
  using Addresses = std::array<void*, 6>;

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
  Converter constants_;
  Converter inputs_;
  Converter outputs_;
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
    static const std::string own = source_digest(Converter::program);
    return fmt::format("{:.8}{}", own, inner_->version());
  }

  std::string refusal(const Target& target, const plugin::Problem& problem) const override {
    std::string reason = inner_->refusal(target, problem);
    return reason.empty() || rewriting_for(target, problem) ? "" : reason;
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const auto rewriting = rewriting_for(target, problem);
    if (!rewriting) return inner_->space(target, problem);
    if (!inner_->refusal(target, problem).empty()) return inner_->space(target, rewriting->problem());
    std::vector<Config> configs;
    for (const int convert : {0, 1}) {
      for (Config& config : inner_->space(target, convert != 0 ? rewriting->problem() : problem)) {
        config.set("convert", convert);
        configs.push_back(std::move(config));
      }
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto rewriting = rewriting_for(target, problem, config);
    if (!rewriting) return inner_->estimate(target, problem, config);
    Estimate estimate = inner_->estimate(target, rewriting->problem(), config);
    if (estimate.us)
      *estimate.us += conversion_us(target, rewriting->inputs) + conversion_us(target, rewriting->outputs);
    estimate.workspace_bytes += rewriting->workspace_bytes;
    return estimate;
  }

  plugin::Binary compile(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto rewriting = rewriting_for(target, problem, config);
    if (!rewriting) return inner_->compile(target, problem, config);
    const plugin::Binary inner = inner_->compile(target, rewriting->problem(), config);
    return join(runtime_->compiler.compile(target, Converter::program), inner);
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::string_view binary) const override {
    const auto rewriting = rewriting_for(target, problem, config);
    if (!rewriting) return inner_->load(target, problem, config, binary);
    const auto [own, inner] = split(binary);
    return std::make_unique<ConvertingKernel>(target, *rewriting, runtime_->modules.load(target.ordinal, own),
                                              inner_->load(target, rewriting->problem(), config, inner));
  }

 private:
  /// Null if the inner family needs no other form of the problem, or takes none.
  std::shared_ptr<const Rewriting> search(const Target& target, const plugin::Problem& problem) const {
    const bool accepted = !optional_ && inner_->refusal(target, problem).empty();
    for (const Form& form : forms_(plugin::Conv(problem))) {
      if (accepted && !form.rivals_original) continue;
      for (const bool with_output : {false, true}) {
        if (optional_ && !with_output) continue;
        auto rewriting = std::make_shared<const Rewriting>(problem, form, with_output);
        if (rewriting->is_useful() && inner_->refusal(target, rewriting->problem()).empty()) return rewriting;
      }
    }
    return nullptr;
  }

  std::shared_ptr<const Rewriting> rewriting_for(const Target& target, const plugin::Problem& problem) const {
    if (!problem.operation().starts_with("conv")) return nullptr;
    return last_answer(problem.key().append(name_).append(target.architecture).append(target.model),
                       [&] { return search(target, problem); });
  }

  std::shared_ptr<const Rewriting> rewriting_for(const Target& target, const plugin::Problem& problem,
                                                 const Config& config) const {
    const bool declined = config.find("convert") != nullptr && config.integer("convert") == 0;
    return declined ? nullptr : rewriting_for(target, problem);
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

}  // namespace strop::cuda
