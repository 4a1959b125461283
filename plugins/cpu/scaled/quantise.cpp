// Quantising, a piece of a row at a time. A first pass finds the scales, unless they are given.
#include "cpu/families/grained.hpp"
#include "cpu/scaled/codes.hpp"
#include "cpu/strips.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

class QuantiseKernel final : public plugin::Kernel {
 public:
  QuantiseKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem),
        machine_(std::move(machine)),
        codes_(codes_for(machine_->simd().name)),
        job_blocks_(std::max<std::int64_t>(1, grain / (problem_.block_rows * problem_.block_columns))) {}

  Work work() const {
    const std::int64_t jobs = ceil_div(problem_.blocks(), job_blocks_);
    return {jobs, 1.5 * cost::real(count_of(problem_.x)) / cost::real(std::max<std::int64_t>(jobs, 1))};
  }

  void run(const plugin::Arguments& arguments) const override {
    machine_->threads().run(work().jobs, [&](std::int64_t job) {
      const std::int64_t first = job * job_blocks_;
      for (std::int64_t block = first; block < first + std::min(job_blocks_, problem_.blocks() - first); ++block)
        quantise(arguments, block);
    });
  }

 private:
  static constexpr std::int64_t piece = 2048;

  /// Calls `visit(values, count, offset in y)`.
  template <class Visit>
  void for_each_piece(const plugin::Arguments& arguments, std::int64_t block, Visit visit) const {
    const auto& [x, y, scale, is_given, rows, columns] = problem_;
    const std::size_t last = x.shape.size() - 1;
    const auto [down, across] = std::div(block, scale.shape.back());
    const std::int64_t end = std::min((across + 1) * columns, problem_.columns());
    float* const values = scratch(Scratch::a, piece);
    for (std::int64_t row = down * rows; row < std::min((down + 1) * rows, problem_.rows()); ++row) {
      for (std::int64_t column = across * columns; column < end; column += piece) {
        const std::int64_t count = std::min(piece, end - column);
        copy(machine_->simd(), source_of(x, arguments) + offset_at(x, row, 1) + column * x.strides[last], {values},
             one_point, {count, x.strides[last], 1});
        visit(values, count, offset_at(y, row, 1) + column * y.strides[last]);
      }
    }
  }

  void quantise(const plugin::Arguments& arguments, std::int64_t block) const {
    const auto& [y, scales] = std::tie(problem_.y, problem_.scale);
    const std::int64_t place = offset_at(scales, block);
    if (!problem_.is_given) {
      std::array<float, 2> sizes{};
      for_each_piece(arguments, block, [&](const float* values, std::int64_t count, std::int64_t /*to*/) {
        sizes[1] = codes_.largest_magnitude(values, count);
        sizes[0] = codes_.largest_magnitude(sizes.data(), 2);
      });
      plugin::store_element(f32, scales.address(arguments), place, plugin::scale_for(y.dtype, sizes[0]));
    }
    const float scale = plugin::load_element(scales.dtype, scales.address(arguments), place);
    auto* const bytes = static_cast<std::uint8_t*>(problem_.y.address(arguments));
    const std::int64_t step = y.strides.back();
    for_each_piece(arguments, block, [&](const float* values, std::int64_t count, std::int64_t to) {
      if (step == 1) return codes_.quantise(values, count, scale, problem_.y.dtype, bytes + to);
      for (std::int64_t at = 0; at < count; ++at)
        bytes[to + at * step] = plugin::to_byte(problem_.y.dtype, values[at] / scale);
    });
  }

  plugin::Quantise problem_;
  std::shared_ptr<const Machine> machine_;
  const Codes& codes_;
  std::int64_t job_blocks_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_quantise(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_quantise",
                                        .summary = "block by block; any strides and types",
                                        .operations = "quantise",
                                        .priority = 10};
  return std::make_unique<GrainedFamily<QuantiseKernel>>(std::move(machine), "scaled/quantise", description);
}

}  // namespace strop::cpu
