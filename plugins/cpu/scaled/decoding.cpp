// Any scaled or grouped GEMM, by the kernels for f32. A job decodes a block of A, and then B a panel at a time, while
// it is in the cache; with few rows it decodes a few lines of B at a time, and takes dot products. B is never whole in
// f32.
#include "cpu/long_sums.hpp"
#include "cpu/scaled/product.hpp"

namespace strop::cpu {
namespace {

using plugin::Factor;

class DecodingProduct final : public ScaledProduct {
 public:
  using ScaledProduct::ScaledProduct;

  static std::string refusal(const plugin::ScaledGemm& gemm) {
    return gemm.is_integer() && gemm.fits_i32() ? "would round the sums of integers" : "";
  }

  void run(const plugin::Arguments& arguments) const override {
    for_each_job(arguments, [&](const Job& job) {
      const Output output(simd_, nest_, arguments, job.batch, job.columns);
      dots_ ? take_dots(arguments, job, output) : multiply_panels(arguments, job, output);
    });
  }

  double cycles() const {
    const auto [n, k] = std::pair(cost::real(gemm_.n()), cost::real(gemm_.k()));
    const auto decoding = [this](const Factor& of) {
      return of.values.strides.back() != 1 && !is_plain(of) ? 3 : is_fp8(of.values.dtype) ? 1 : 3.0 / simd_.lanes;
    };
    const double each_of_b =
        dots_ ? (is_plain(gemm_.b) ? 0 : decoding(gemm_.b)) : decoding(gemm_.b) + cost::copying(simd_, 1, false);
    const double products = (dots_ ? 0.8 * block_rows() : 0.55 * std::max(block_rows(), 4.0)) / simd_.lanes;
    return row_blocks() * k *
           (n * (each_of_b + products) + block_rows() * cost::real(jobs_.across()) * decoding(gemm_.a));
  }

 private:
  /// Whether the kernels for f32 read it as it is.
  static bool is_plain(const Factor& of) { return is_compute_type(of.values.dtype) && !of.scale; }

  void decode(const Factor& of, const plugin::Arguments& arguments, std::int64_t batch, std::int64_t line, Range depth,
              float* to) const {
    const Source values = start_of(of.values, arguments, batch, line);
    const std::int64_t step = of.values.strides.back();
    if (is_plain(of)) return copy(simd_, values + depth.begin * step, {to}, one_point, {depth.size, step, 1});
    const std::int64_t block = of.line_block == 1 ? line : line / of.line_block;
    codes_.decode({values, start_of(of.scale, arguments, batch, block), start_of(of.zero, arguments, batch, block),
                   step, of.scale ? of.scale->strides.back() : 0, of.zero ? of.zero->strides.back() : 0,
                   of.has_depth_blocks() ? of.depth_block : std::max<std::int64_t>(gemm_.k(), 1), of.packed},
                  depth, to);
  }

  const float* decode_a(const plugin::Arguments& arguments, const Job& job, Range depth, std::int64_t pitch) const {
    float* const a = scratch(Scratch::a, job.rows.size * pitch);
    for (std::int64_t row = 0; row < job.rows.size; ++row) {
      const std::int64_t line = line_of_a(arguments, job.rows.begin + row);
      if (line >= 0) decode(gemm_.a, arguments, job.batch, line, depth, a + row * pitch);
      if (line < 0) std::fill_n(a + row * pitch, depth.size, 0.0F);
    }
    return a;
  }

  const float* decode_b(const plugin::Arguments& arguments, const Job& job, Range columns, Range depth,
                        std::int64_t pitch) const {
    float* const lines = scratch(Scratch::unpaired, columns.size * pitch);
    for (std::int64_t line = 0; line < columns.size; ++line)
      decode(gemm_.b, arguments, job.batch, columns.begin + line, depth, lines + line * pitch);
    return lines;
  }

  const float* panel_of(const plugin::Arguments& arguments, const Job& job, Range columns, Range depth) const {
    const std::int64_t width = padded(columns.size);
    float* const panel = scratch(Scratch::b, depth.size * width);
    if (width != columns.size) std::fill_n(panel, depth.size * width, 0.0F);
    if (is_plain(gemm_.b)) {
      const Dims& strides = gemm_.b.values.strides;
      copy(simd_, start_of(gemm_.b.values, arguments, job.batch, columns.begin) + depth.begin * strides.back(), {panel},
           one_point, {depth.size, strides.back(), width}, {columns.size, strides.end()[-2], 1});
    } else {
      const std::int64_t pitch = padded(depth.size) + 16;
      copy(simd_, {decode_b(arguments, job, columns, depth, pitch)}, {panel}, one_point, {depth.size, 1, width},
           {columns.size, pitch, 1});
    }
    return panel;
  }

  void multiply_panels(const plugin::Arguments& arguments, const Job& job, const Output& output) const {
    constexpr std::int64_t block_k = 256;
    constexpr std::int64_t pitch = block_k + 16;
    const std::int64_t width = std::int64_t{simd_.best_vectors} * simd_.lanes;
    const std::int64_t count = job.rows.size * padded(job.columns.size);
    float* const sums = scratch(Scratch::sums, count);
    std::fill_n(sums, count, 0.0F);
    const auto for_each_panel = [&](auto visit) {
      for (std::int64_t at = 0; at < job.columns.size; at += width)
        visit(Range{job.columns.begin + at, std::min(width, job.columns.size - at)}, sums + at * job.rows.size);
    };
    const Dims rows = offsets_of({1, 1, 1, job.rows.size}, {0, 0, 0, pitch});
    const std::array<std::int64_t, 1> runs{};
    LongSums long_sums(sums, count);
    for (std::int64_t k = 0; k < gemm_.k(); k += block_k, long_sums.count(1)) {
      const Range depth{k, std::min(block_k, gemm_.k() - k)};
      const float* const a = decode_a(arguments, job, depth, pitch);
      for_each_panel([&](Range columns, float* own) {
        const float* const b = panel_of(arguments, job, columns, depth);
        const std::int64_t b_pitch = padded(columns.size);
        simd_.multiply({a, rows, runs, depth.size, b, b_pitch, static_cast<int>(b_pitch / simd_.lanes), own, b},
                       {own, b_pitch});
      });
    }
    long_sums.finish();
    for_each_panel([&](Range columns, float* own) { write(output, job.rows, columns, own); });
  }

  void take_dots(const plugin::Arguments& arguments, const Job& job, const Output& output) const {
    constexpr std::int64_t most_lines = 6;
    const std::int64_t block_k = is_plain(gemm_.b) ? gemm_.k() : 1024;
    const std::int64_t lines = std::min<std::int64_t>(simd_.dot_tile[1], most_lines);
    const std::int64_t pitch = padded(gemm_.k()) + 16;
    const std::int64_t width = padded(job.columns.size);
    const float* const a = decode_a(arguments, job, {0, gemm_.k()}, pitch);
    float* const sums = scratch(Scratch::sums, job.rows.size * (width + most_lines));
    float* const parts = sums + job.rows.size * width;
    std::fill_n(sums, job.rows.size * (width + most_lines), 0.0F);
    std::vector<double> totals(job.rows.size * most_lines);
    for (std::int64_t at = 0; at < job.columns.size; at += lines) {
      const Range columns{job.columns.begin + at, std::min(lines, job.columns.size - at)};
      std::ranges::fill(totals, 0);
      for (std::int64_t k = 0; k < gemm_.k(); k += block_k) {
        const Range depth{k, std::min(block_k, gemm_.k() - k)};
        const auto [b, b_pitch] =
            is_plain(gemm_.b) ? std::pair(start_of(gemm_.b.values, arguments, job.batch, columns.begin),
                                          gemm_.b.values.strides.end()[-2])
                              : std::pair(Source{decode_b(arguments, job, columns, depth, block_k + 16)}, block_k + 16);
        simd_.dot({a + k, pitch, job.rows.size, b.address(), b.type, b_pitch, columns.size, depth.size},
                  {parts, most_lines});
        for (std::size_t each = 0; each < totals.size(); ++each) totals[each] += parts[each];
      }
      for (std::int64_t row = 0; row < job.rows.size; ++row)
        std::copy_n(&totals[row * most_lines], columns.size, sums + row * width + at);
    }
    write(output, job.rows, job.columns, sums);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_decoding_gemm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_decoding_gemm",
                                        .summary = "scaled and grouped GEMM in f32, decoding 4 and 8 bits in the cache",
                                        .operations = scaled_operations,
                                        .priority = 10,
                                        .understands = "program,gated"};
  return std::make_unique<ScaledFamily<DecodingProduct>>(std::move(machine), "scaled/decoding", description);
}

}  // namespace strop::cpu
