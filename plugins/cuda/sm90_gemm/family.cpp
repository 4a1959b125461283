// The host side of Hopper's GEMM and dense convolution, in every direction.
#include <fmt/ranges.h>

#include "common/last_answer.hpp"
#include "cuda/sm90_gemm/params.hpp"
#include "cuda/sm90_gemm/scaled.hpp"
#include "gpu/shared/scaled.hpp"

namespace strop::cuda {
namespace sm90 {
namespace {

class GemmKernel final : public plugin::Kernel {
 public:
  GemmKernel(const Target& target, Product product, const LaunchPlan& plan, const std::shared_ptr<const Module>& module)
      : unbound_{maps_of(product, plan), params_of(product, plan)},
        product_(std::move(product)),
        workspace_bytes_(plan.workspace_bytes),
        box_stores_(plan.spec.box_stores()),
        copies_(repack_params(product_)),
        splitting_(split_job(product_)),
        multiply_(module, target, "sm90_gemm",
                  evenly_spread(target, {i64{plan.schedule.clusters} * plan.choices.cluster(), plan.spec.threads(),
                                         plan.shared_bytes, plan.choices.cluster()})) {
    if (plan.spec.repacks) {
      repack_.emplace(module, target, "repack",
                      Grid{copies_.jobs[0].blocks + copies_.jobs[1].blocks, RepackParams::threads});
    }
    if (plan.spec.splits_f32) split_.emplace(module, target, "split_b", Grid{splitting_.blocks, RepackParams::threads});
    if (plan.reduces) {
      reduction_ = reduce_params(product_, plan);
      reduce_.emplace(module, target, "reduce", grid_of(reduction_.slices));
    }
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::size_t prepared_bytes() const override { return product_.prepared_bytes(); }

  std::string prepared_form() const override {
    return prepared_bytes() == 0 ? "" : fmt::format("{} {}", product_.b.source->sizes, product_.b.source->strides);
  }

  void prepare(const Arguments& arguments) const override { split(arguments, arguments.prepared); }

  /// The workspace holds the copies of A and of B, and then the partial sums.
  void run(const Arguments& arguments) const override {
    const Contraction& problem = product_.contraction;
    char* const workspace = static_cast<char*>(arguments.workspace);
    std::array<void*, 2> inputs{problem.a.address(arguments), problem.b.address(arguments)};
    if (product_.pass == Sm90Pass::weight) std::swap(inputs[0], inputs[1]);
    if (repack_) {
      RepackParams copies = copies_;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        RepackJob& job = copies.jobs[i];
        job.to = workspace + i * product_.a.copy_bytes;
        if (job.blocks != 0) job.from = std::exchange(inputs[i], job.to);
      }
      (*repack_)(copies, arguments.stream);
    }
    if (split_) {
      inputs[1] = prepared_bytes() != 0 ? arguments.prepared : split(arguments, workspace + product_.a.copy_bytes);
    }
    auto bound = unbound_;
    auto& [maps, params] = bound;
    params.sources.a = static_cast<const float*>(inputs[0]);
    params.sources.b = static_cast<const u16*>(inputs[1]);
    params.epilogue = epilogue_params(problem.epilogue, problem.out, arguments);
    if (product_.cell() != 0) params.statistics = static_cast<float*>(product_.conv->statistics->address(arguments));
    if (product_.scaled) bind_scales(params, product_, arguments);
    if (reduce_) params.epilogue.out = workspace + product_.copy_bytes();
    set_address(maps.a, inputs[0]);
    set_address(maps.b, inputs[1]);
    if (box_stores_) set_address(maps.out, params.epilogue.out);
    multiply_(bound, arguments.stream);
    if (reduce_) {
      Sm90ReduceParams reduction = reduction_;
      reduction.slices.sums = static_cast<float*>(params.epilogue.out);
      reduction.out = problem.out.address(arguments);
      (*reduce_)(reduction, arguments.stream);
    }
  }

 private:
  void* split(const Arguments& arguments, void* to) const {
    RepackJob job = splitting_;
    job.from = product_.contraction.b.address(arguments);
    job.to = to;
    (*split_)(job, arguments.stream);
    return to;
  }

  Sm90Arguments<Sm90ExtendedParams> unbound_;
  Product product_;
  std::size_t workspace_bytes_;
  bool box_stores_;
  RepackParams copies_;
  RepackJob splitting_;
  Sm90ReduceParams reduction_{};
  Launcher multiply_;
  std::optional<Launcher> repack_;
  std::optional<Launcher> split_;
  std::optional<Launcher> reduce_;
};

class Gemm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    return Product(problem).refusal;
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    return sm90::space(target, problem, false);
  }

  std::vector<Config> untuned_space(const Target& target, const plugin::Problem& problem) const override {
    return sm90::space(target, problem, true);
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const auto product = last_answer(problem.key().append(swaps(config) ? 1 : 0, '~'),
                                     [&] { return std::make_shared<const Product>(problem, swaps(config)); });
    const LaunchPlan plan(target, *product, Choices::from(config, *product));
    return {.us = estimate_us(target, *product, plan),
            .workspace_bytes = plan.workspace_bytes,
            .tuned_only = !is_common(*product, plan.spec),
            .specialisable = plan.spec.pass != Sm90Pass::data && !plan.spec.grouped};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Product product(problem, swaps(config));
    return "cuda::Sm90Spec" + initialiser(LaunchPlan(target, product, Choices::from(config, product)).spec);
  }

  Words sizes(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Product product(problem, swaps(config));
    return words_of<Sm90Sizes>(params_of(product, LaunchPlan(target, product, Choices::from(config, product))));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    Product product(problem, swaps(config));
    const LaunchPlan plan(target, product, Choices::from(config, product));
    return std::make_unique<GemmKernel>(target, std::move(product), plan, module);
  }
};

}  // namespace
}  // namespace sm90

std::unique_ptr<plugin::Family> make_sm90_gemm(const std::shared_ptr<Runtime>& runtime) {
  static const std::string operations = fmt::format("{},{}", every_contraction, scaled_operations);
  const plugin::Description description{.name = "sm90_gemm",
                                        .summary =
                                            "Hopper's TMA and wgmma: GEMM in every layout, scaled and grouped too, and "
                                            "dense convolution as implicit GEMM",
                                        .platform = "cuda",
                                        .operations = operations.c_str(),
                                        .architectures = "sm_90",
                                        .priority = 50,
                                        .understands = "program,gated,statistics,d_scale"};
  return std::make_unique<sm90::Gemm>(runtime, description);
}

}  // namespace strop::cuda
