// The CPU's general family. Each job owns a block of the output. It walks the depth block by block, packs A and B to
// f32, multiplies them by register tiles, and applies the epilogue at the end. Constant weights are packed beforehand.
#include <algorithm>

#include "common/arithmetic.hpp"
#include "cpu/cpu.hpp"
#include "cpu/packing.hpp"
#include "cpu/simd.hpp"

namespace strop::cpu {
namespace {

using plugin::Arguments;

struct Blocks {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;

  explicit Blocks(const Config& config)
      : m(config.integer("block_m")), n(config.integer("block_n")), k(config.integer("block_k")) {}
};

Range block_of(std::int64_t index, std::int64_t block, std::int64_t total) {
  return {index * block, std::min(block, total - index * block)};
}

/// B is packed ahead only where that does not multiply its size, as broadcasting or a single column would.
bool prepares(const Contraction& problem) {
  return problem.b.constant && 2 * problem.n() >= simd().tile_columns() &&
         std::ranges::count(problem.batch, 0, &Axis::b) == 0;
}

class PackedKernel final : public plugin::Kernel {
 public:
  PackedKernel(Contraction problem, Blocks blocks, std::shared_ptr<Threads> threads)
      : problem_(std::move(problem)), blocks_(blocks), threads_(std::move(threads)) {}

  std::size_t prepared_bytes() const override {
    return prepares(problem_) ? problem_.batches() * packed_b_size() * sizeof(float) : 0;
  }

  void prepare(const Arguments& arguments) const override {
    threads_->run(problem_.batches(), [&](std::int64_t batch) {
      pack_b(problem_, problem_.b.address(arguments), batch, {0, problem_.n()}, {0, problem_.k()}, width_,
             static_cast<float*>(arguments.prepared) + batch * packed_b_size());
    });
  }

  void run(const Arguments& arguments) const override {
    const std::int64_t across = ceil_div(problem_.n(), blocks_.n);
    const std::int64_t down = ceil_div(problem_.m(), blocks_.m);
    threads_->run(problem_.batches() * down * across, [&](std::int64_t job) {
      compute(arguments, job / across / down, block_of(job / across % down, blocks_.m, problem_.m()),
              block_of(job % across, blocks_.n, problem_.n()));
    });
  }

 private:
  std::int64_t packed_b_size() const { return round_up(problem_.n(), width_) * problem_.k(); }

  void compute(const Arguments& arguments, std::int64_t batch, Range rows, Range columns) const {
    const std::int64_t height = round_up(rows.size, tile_rows);
    const std::int64_t pitch = round_up(columns.size, width_);
    thread_local std::vector<float> scratch;
    scratch.resize(std::max<std::size_t>(scratch.size(), height * pitch + (height + pitch) * blocks_.k + 16));
    // On a cache line, so that no vector straddles two.
    float* sums = scratch.data() + (-reinterpret_cast<std::uintptr_t>(scratch.data()) % 64) / sizeof(float);
    float* b = sums + height * pitch;
    float* a = b + pitch * blocks_.k;
    std::fill_n(sums, height * pitch, 0.0F);

    for (std::int64_t step = 0; step < ceil_div(problem_.k(), blocks_.k); ++step) {
      const Range depth = block_of(step, blocks_.k, problem_.k());
      pack_a(problem_, problem_.a.address(arguments), batch, rows, depth, a);
      std::fill(a + rows.size * depth.size, a + height * depth.size, 0.0F);
      BlockProduct product{a, b, sums, height, pitch, depth.size, depth.size * width_};
      if (prepared_) {
        product.b = static_cast<const float*>(arguments.prepared) + batch * packed_b_size() +
                    columns.begin * problem_.k() + depth.begin * width_;
        product.panel_stride = problem_.k() * width_;
      } else {
        pack_b(problem_, problem_.b.address(arguments), batch, columns, depth, width_, b);
      }
      simd().multiply(product);
    }
    store_block(problem_, arguments, batch, rows, columns, sums, pitch);
  }

  Contraction problem_;
  Blocks blocks_;
  std::shared_ptr<Threads> threads_;
  int width_ = simd().tile_columns();
  bool prepared_ = prepares(problem_);
};

/// The sizes up to the first that covers `extent`.
Dims useful(Dims sizes, std::int64_t extent) {
  sizes.erase(std::min(std::ranges::lower_bound(sizes, extent), sizes.end() - 1) + 1, sizes.end());
  return sizes;
}

class PackedGemm final : public plugin::Family {
 public:
  explicit PackedGemm(std::shared_ptr<Threads> threads) : threads_(std::move(threads)) {}

  plugin::Description description() const override {
    return {.name = "cpu_packed_gemm",
            .summary = "cache-blocked and vectorised; any shape, strides and types",
            .platform = "cpu",
            .operations = "conv,gemm",
            .priority = 10};
  }

  std::string version() const override { return source_version(); }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    const auto width = static_cast<std::int64_t>(simd().tile_columns());
    std::vector<Config> configs;
    for (const std::int64_t k : useful({128, 256, 512}, problem.k())) {
      for (const std::int64_t m : useful({24, 48, 96, 192}, problem.m())) {
        for (const std::int64_t n : useful({64, 128, 256, 512}, problem.n())) {
          if (n % width == 0) configs.push_back({{"block_m", m}, {"block_n", n}, {"block_k", k}});
        }
      }
    }
    return configs;
  }

  // Cycles for one block: the FMAs, the packing, and a pass over the sums for each step of the depth.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const Contraction problem = contraction_of(raw);
    const Blocks blocks(config);
    const std::int64_t down = std::max<std::int64_t>(1, ceil_div(problem.m(), blocks.m));
    const std::int64_t across = std::max<std::int64_t>(1, ceil_div(problem.n(), blocks.n));
    const auto m = static_cast<double>(round_up(ceil_div(problem.m(), down), tile_rows));
    const auto n = static_cast<double>(round_up(ceil_div(problem.n(), across), simd().tile_columns()));
    const auto k = static_cast<double>(problem.k());
    const auto steps = static_cast<double>(ceil_div(problem.k(), blocks.k));
    const double lanes = simd().lanes;
    const double cycles = m * n * k / (1.8 * lanes) + m * (k * 0.5 + steps * 40) +
                          (prepares(problem) ? 0.2 : 1) * n * k + m * n * (1 + steps * 2 / lanes);
    const auto rounds = static_cast<double>(ceil_div(problem.batches() * down * across, target.units));
    return {.us = 1 + rounds * cycles / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<PackedKernel>(contraction_of(problem), Blocks(config), threads_);
  }

 private:
  std::shared_ptr<Threads> threads_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_packed_gemm(std::shared_ptr<Threads> threads) {
  return std::make_unique<PackedGemm>(std::move(threads));
}

}  // namespace strop::cpu
