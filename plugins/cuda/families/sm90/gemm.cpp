// The host side of Hopper's GEMM and dense convolution.
#include <fmt/format.h>

#include "cuda/families/sm90/launch_plan.hpp"
#include "cuda/kernels/repack.hpp"

namespace strop::cuda {
namespace sm90 {
namespace {

RepackJob repack_job(const Matrix& matrix) {
  if (!matrix.source) return {};
  const auto& [dtype, sizes, strides] = *matrix.source;
  const int per_vector = 16 / size_of(dtype);
  const std::int64_t row_vectors = ceil_div(sizes[0], per_vector);
  const std::int64_t inner_batches = strides[3] == 0 ? 1 : sizes[3];
  const std::int64_t vectors = row_vectors * sizes[1] * inner_batches * (strides[2] == 0 ? 1 : sizes[2]);
  return {.from = nullptr,
          .to = nullptr,
          .blocks = static_cast<int>(ceil_div(vectors, RepackParams::threads * RepackParams::vectors_per_thread)),
          .vectors = static_cast<int>(vectors),
          .width = static_cast<int>(sizes[0]),
          .pitch = static_cast<int>(matrix.boxed.strides[1] / per_vector),
          .by_column = strides[0] != 1 && strides[1] == 1,
          .row_vectors = Divisor(row_vectors),
          .rows = Divisor(sizes[1]),
          .inner_batches = Divisor(inner_batches),
          .element_stride = strides[0],
          .row_stride = strides[1],
          .inner_batch_stride = strides[3],
          .outer_batch_stride = strides[2]};
}

/// Where a pair of blocks shares the operand, each loads half of every box.
TensorMap input_map(const Matrix& matrix, int lines, int tile_k, int sharers) {
  return matrix.across ? tiled_map(matrix.boxed, 64, tile_k / sharers)
                       : tiled_map(matrix.boxed, tile_k, lines / sharers);
}

Sm90Params params_of(const Product& product, const LaunchPlan& plan) {
  const Sm90Spec& spec = plan.spec;
  const Contraction& problem = product.contraction;
  Sm90Params params{};
  params.a = product.im2col ? im2col_map(*product.im2col, spec.tile_k, plan.layout.a_rows / plan.choices.cluster_n)
                            : input_map(product.a, plan.layout.a_rows, spec.tile_k, plan.choices.cluster_n);
  params.b = input_map(product.b, spec.tile_n, spec.tile_k, plan.choices.cluster_m);
  if (spec.box_stores) params.out = tiled_map(product.out, spec.chunk_columns(), 16, spec.chunk_bytes() % 64 == 0);
  params.schedule = plan.schedule;
  params.depth = plan.depth;
  params.layout = plan.layout;
  for (int dim = 0; dim < spec.windows; ++dim) {
    const std::size_t from_outside = spec.windows - 1 - dim;
    params.pixels.extent[dim] = Divisor(problem.rows[from_outside + 1].size);
    params.pixels.stride[dim] = static_cast<int>(problem.windows[from_outside].stride);
    params.pixels.padding[dim] = static_cast<int>(problem.windows[from_outside].padding);
  }
  params.pixels.channels_per_batch = static_cast<int>(product.channels);
  params.m = static_cast<int>(product.m);
  params.n = static_cast<int>(product.n);
  params.columns_per_batch = static_cast<int>(problem.channels_per_batch);
  params.out_strides = product.out_strides;
  params.addend_strides = product.addend_strides;

  const int rows_at_once =
      std::max(plan.schedule.band_rows.value, std::min(plan.schedule.clusters, plan.capacity) / plan.tiles_n);
  params.prefetch_stride = std::min(plan.tiles_m, rows_at_once);
  // A long prefetch would hold up the first real loads, so only blocks that share it out go far.
  params.prefetch_steps = product.b.source ? 0 : params.prefetch_stride * (params.prefetch_stride >= 4 ? 16 : 2);
  return params;
}

class GemmKernel final : public plugin::Kernel {
 public:
  GemmKernel(const Target& target, Product product, const LaunchPlan& plan, const std::shared_ptr<const Module>& module)
      : params_(params_of(product, plan)),
        product_(std::move(product)),
        copies_{{repack_job(product_.a), repack_job(product_.b)}},
        multiply_(module, target, "sm90_gemm",
                  {i64{plan.schedule.clusters} * plan.choices.cluster(), plan.spec.threads(), plan.shared_bytes,
                   plan.choices.cluster()}) {
    if (product_.workspace_bytes() == 0) return;
    repack_.emplace(module, target, "repack",
                    Grid{copies_.jobs[0].blocks + copies_.jobs[1].blocks, RepackParams::threads});
  }

  std::size_t workspace_bytes() const override { return product_.workspace_bytes(); }

  void run(const Arguments& arguments) const override {
    const Contraction& problem = product_.contraction;
    std::array<void*, 2> inputs{problem.a.address(arguments), problem.b.address(arguments)};
    if (repack_) {
      RepackParams copies = copies_;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        RepackJob& job = copies.jobs[i];
        job.to = static_cast<char*>(arguments.workspace) + i * product_.a.copy_bytes;
        if (job.blocks != 0) job.from = std::exchange(inputs[i], job.to);
      }
      (*repack_)(copies, arguments.stream);
    }
    Sm90Params params = params_;
    params.epilogue = epilogue_params(problem.epilogue, problem.out, arguments);
    set_address(params.a, inputs[0]);
    set_address(params.b, inputs[1]);
    if (product_.box_stores) set_address(params.out, params.epilogue.out);
    multiply_(params, arguments.stream);
  }

 private:
  Sm90Params params_;
  Product product_;
  RepackParams copies_;
  Launcher multiply_;
  std::optional<Launcher> repack_;
};

class Gemm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  plugin::Description description() const override {
    return {.name = "sm90_gemm",
            .summary = "Hopper's TMA and wgmma: GEMM in every layout, and dense convolution as implicit GEMM",
            .platform = "cuda",
            .operations = "conv,gemm",
            .architectures = "sm_90",
            .priority = 50};
  }

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    return Product(problem).refusal;
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    return sm90::space(target, Product(problem));
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Product product(problem);
    const LaunchPlan plan(target, product, Choices::from(config));
    return {.us = estimate_us(target, product, plan),
            .workspace_bytes = product.workspace_bytes(),
            .tuned_only = !is_common(plan.spec)};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Product product(problem);
    const Sm90Spec spec = LaunchPlan(target, product, Choices::from(config)).spec;
    return fmt::format(
        "Sm90Spec{{.input = {}, .windows = {}, .a_across = {}, .b_across = {}, .tile_m = {}, .tile_n = {}, "
        ".tile_k = {}, .consumers = {}, .pingpong = {}, .split = {}, .box_stores = {}, .paired_addend = {}, "
        ".repacks = {}, .epilogue = {}}}",
        name_of(spec.input), spec.windows, spec.a_across, spec.b_across, spec.tile_m, spec.tile_n, spec.tile_k,
        spec.consumers, spec.pingpong, spec.split, spec.box_stores, spec.paired_addend, spec.repacks,
        to_source(spec.epilogue));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    Product product(problem);
    const LaunchPlan plan(target, product, Choices::from(config));
    return std::make_unique<GemmKernel>(target, std::move(product), plan, module);
  }
};

}  // namespace
}  // namespace sm90

std::unique_ptr<plugin::Family> make_sm90_gemm(const std::shared_ptr<Runtime>& runtime) {
  return std::make_unique<sm90::Gemm>(runtime, "sm90/gemm");
}

}  // namespace strop::cuda
