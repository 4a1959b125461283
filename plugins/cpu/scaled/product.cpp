#include "cpu/scaled/product.hpp"

#include <cstring>

#include "cpu/strips.hpp"
#include "strop/plugin/integers.hpp"
#include "strop/plugin/positions.hpp"

namespace strop::cpu {
namespace {

/// A multiple of every panel's width.
constexpr std::int64_t column_unit = 64;
constexpr std::int64_t block_columns = 1024;

}  // namespace

ScaledProduct::ScaledProduct(std::shared_ptr<const Machine> machine, const plugin::Problem& problem,
                             const Config& config)
    : machine_(std::move(machine)),
      simd_(machine_->simd()),
      codes_(codes_for(simd_.name)),
      gemm_(problem),
      nest_(contraction_of(gemm_)),
      dots_(config.integer("dots") != 0),
      block_m_(config.integer("block_m")),
      jobs_({gemm_.batches(), {1, 1, 1, gemm_.ends ? 1 : gemm_.m()}, gemm_.n()}, block_m_, block_columns, column_unit,
            split_of(config), machine_->threads().count()) {}

Estimate ScaledProduct::estimate(const Target& target, double cycles) const {
  const std::int64_t count = std::max<std::int64_t>(jobs_.count(), 1);
  const double job = 4 * cost::job + cycles / cost::real(count);
  const bool threaded = jobs_.split() != Split::none && count > 1;
  const double all = threaded ? cost::fork + job * (cost::real(ceil_div(count, target.units)) + cost::straggling)
                              : job * cost::real(count);
  const bool yields =
      gemm_.is_integer() && machine_->has_tiles(DType::i8) && gemm_.m() >= 8 && nest_.problem.flops() >= 1e6;
  return {.us = cost::run_us + all / target.clock_hz * 1e6, .workspace_bytes = workspace_bytes(), .yields = yields};
}

double ScaledProduct::row_blocks() const {
  if (!gemm_.ends) return cost::real(gemm_.batches() * jobs_.down());
  return cost::real(std::min(gemm_.m(), gemm_.batches() + gemm_.m() / block_m_));
}

double ScaledProduct::block_rows() const {
  return cost::real(gemm_.m() * (gemm_.ends ? 1 : gemm_.batches())) / std::max(row_blocks(), 1.0);
}

void ScaledProduct::in_parallel(std::int64_t count, const Pool::Job& compute) const {
  if (jobs_.split() != Split::none) return machine_->threads().run(count, compute);
  for (std::int64_t index = 0; index < count; ++index) compute(index);
}

void ScaledProduct::for_each_job(const plugin::Arguments& arguments,
                                 const std::function<void(const Job&)>& compute) const {
  Dims starts;
  if (gemm_.ends) {
    const auto* const ends = static_cast<const std::int32_t*>(gemm_.ends->address(arguments));
    starts.push_back(0);
    for (std::int64_t group = 0; group < gemm_.batches(); ++group)
      starts.push_back(plugin::stop_of_group(starts.back(), ends[group * gemm_.ends->strides[0]], gemm_.m()));
    const Destination out{gemm_.d.address(arguments), gemm_.d.dtype};
    for (std::int64_t row = starts.back(); row < gemm_.m(); ++row) {
      for (std::int64_t column = 0; column < gemm_.d.shape[2]; ++column)
        std::memset((out + row * gemm_.d.strides[1] + column * gemm_.d.strides[2]).address(), 0, size_of(out.type));
    }
  }
  in_parallel(jobs_.count(), [&](std::int64_t index) {
    const auto [batch, rows, columns] = jobs_[index];
    if (!gemm_.ends) return compute({batch, {rows.begin[3], rows.size[3]}, columns});
    const std::int64_t height = even_part(starts[batch + 1] - starts[batch], block_m_);
    for (std::int64_t row = starts[batch]; row < starts[batch + 1]; row += height)
      compute({batch, {row, std::min(height, starts[batch + 1] - row)}, columns});
  });
}

Source ScaledProduct::start_of(const plugin::Operand& tensor, const plugin::Arguments& arguments, std::int64_t batch,
                               std::int64_t line) {
  return source_of(tensor, arguments) + offset_at(tensor, batch, 2) + line * tensor.strides.end()[-2];
}

std::int64_t ScaledProduct::line_of_a(const plugin::Arguments& arguments, std::int64_t row) const {
  if (!gemm_.rows) return row;
  return plugin::position_of(
      plugin::load_integer(gemm_.rows->dtype, gemm_.rows->address(arguments), row * gemm_.rows->strides[0]),
      gemm_.a.lines());
}

void ScaledProduct::write(const Output& output, Range rows, Range columns, float* sums) const {
  output.produce_buffered({{0, 0, 0, rows.begin}, {1, 1, 1, rows.size}}, columns, sums, [&](const Sink& sink) {
    if (gemm_.d.dtype != DType::i32) simd_.drain(sink, rows.size, padded(columns.size) / simd_.lanes);
  });
}

}  // namespace strop::cpu
