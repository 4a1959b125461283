// What the families for scaled and grouped GEMMs share: their jobs, and the way to the output.
#pragma once

#include "cpu/families/family.hpp"
#include "cpu/output.hpp"
#include "cpu/scaled/codes.hpp"

namespace strop::cpu {

inline constexpr const char* scaled_operations = "scaled_gemm,grouped_gemm";

class ScaledProduct : public plugin::Kernel {
 public:
  ScaledProduct(std::shared_ptr<const Machine> machine, const plugin::Problem& problem, const Config& config);

  /// For `cycles` on one thread.
  Estimate estimate(const Target& target, double cycles) const;

 protected:
  struct Job {
    std::int64_t batch;
    Range rows, columns;
  };

  /// Also writes the zeros after the last group.
  void for_each_job(const plugin::Arguments& arguments, const std::function<void(const Job&)>& compute) const;
  void in_parallel(std::int64_t count, const Pool::Job& compute) const;

  /// A line of one of a factor's tensors, which may be absent.
  static Source start_of(const plugin::Operand& tensor, const plugin::Arguments& arguments, std::int64_t batch,
                         std::int64_t line);
  static Source start_of(const std::optional<plugin::Operand>& tensor, const plugin::Arguments& arguments,
                         std::int64_t batch, std::int64_t line) {
    return tensor ? start_of(*tensor, arguments, batch, line) : Source{};
  }

  /// Negative if its index is out of range.
  std::int64_t line_of_a(const plugin::Arguments& arguments, std::int64_t row) const;

  /// Takes sums through the epilogue. Their rows are padded to whole vectors.
  void write(const Output& output, Range rows, Range columns, float* sums) const;

  /// The rows of a typical job, and the number of such blocks.
  double block_rows() const;
  double row_blocks() const;

  std::int64_t padded(std::int64_t columns) const { return round_up(columns, simd_.lanes); }

  std::shared_ptr<const Machine> machine_;
  const Simd& simd_;
  const Codes& codes_;
  plugin::ScaledGemm gemm_;
  Nest nest_;
  bool dots_;  ///< Vectors run along the depth of B, which is read where it lies. Otherwise they run along panels.
  std::int64_t block_m_;
  Jobs jobs_;
};

/// A family of such kernels, each of which has `cycles()` and a static `refusal`.
template <class Kernel>
class ScaledFamily final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    return Kernel::refusal(plugin::ScaledGemm(problem));
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::ScaledGemm gemm(problem);
    const bool has_dots = gemm.b.values.strides.back() == 1 && gemm.m() <= 64 * (gemm.ends ? gemm.batches() : 1);
    std::vector<Config> configs;
    for (const std::string& split : splits_for(target, contraction_of(gemm))) {
      if (split == "rows" && gemm.ends) continue;
      for (const std::int64_t m : useful({48, 96, 192, 384}, gemm.m()))
        configs.push_back({{"dots", 0}, {"block_m", m}, {"split", split}});
      if (has_dots) configs.push_back({{"dots", 1}, {"block_m", 16}, {"split", split}});
    }
    return configs;
  }

  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const Kernel kernel(machine(), problem, config);
    return kernel.estimate(target, kernel.cycles());
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<Kernel>(machine(), problem, config);
  }
};

}  // namespace strop::cpu
