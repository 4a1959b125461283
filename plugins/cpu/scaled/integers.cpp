// Products of i8 and u8, with exact sums. A job packs its rows of A into words, and B's panels pass by. Those are
// packed once: beforehand if B is constant, and else into the workspace. With few rows B is read where it lies.
//
// What remains of the zero points is taken from the finished sums, by way of each line's total. A row of ones gives
// B's.
#include <fmt/ranges.h>

#include <cstring>

#include "cpu/scaled/product.hpp"
#include "strop/plugin/integers.hpp"

namespace strop::cpu {
namespace {

using plugin::Factor;

class IntegerProduct final : public ScaledProduct {
 public:
  using ScaledProduct::ScaledProduct;

  static std::string refusal(const plugin::ScaledGemm& gemm) {
    return gemm.is_integer() && gemm.fits_i32()
               ? ""
               : "needs integers whose sums fit 32 bits, with no scale along the depth";
  }

  std::size_t prepared_bytes() const override { return gemm_.b.values.constant ? packed_bytes() : 0; }
  std::size_t workspace_bytes() const override { return packed_bytes() - prepared_bytes(); }

  std::string prepared_form() const override {
    return fmt::format("{} {} {}", packed_bytes(), gemm_.b.values.shape, gemm_.b.values.strides);
  }

  void prepare(const plugin::Arguments& arguments) const override { pack_b(arguments, arguments.prepared); }

  void run(const plugin::Arguments& arguments) const override {
    if (workspace_bytes() != 0) pack_b(arguments, arguments.workspace);
    const void* const panels = prepared_bytes() != 0 ? arguments.prepared : arguments.workspace;
    for_each_job(arguments, [&](const Job& job) { compute(arguments, static_cast<const std::int32_t*>(panels), job); });
  }

  double cycles() const {
    const double steps = cost::real(gemm_.n() * words_) / simd_.lanes;
    const double rows = block_rows() + (kernels_.depth == 4 && gemm_.a.values.dtype == DType::i8 ? 1 : 0);
    const double products = reads_b() ? steps * 0.6 * (rows + 1) + 4 * rows * cost::real(gemm_.n())
                                      : steps * 0.5 * (std::max(rows, 3.0) + 2);
    const double of_a =
        rows * cost::real(words_ * jobs_.across()) * (gemm_.a.values.strides.back() == 1 ? 1.0 / simd_.lanes : 4);
    const bool cached = cost::stays_cached(*machine_, rows * cost::real(words_));
    return row_blocks() * (products * (cached ? 1 : 1.1) + of_a) +
           cost::copying(simd_, cost::real(workspace_bytes() / 4), false);
  }

 private:
  bool reads_b() const { return dots_ && !gemm_.b.packed; }
  std::int64_t panels() const { return ceil_div(gemm_.n(), kernels_.width); }
  std::int64_t panel_size() const { return words_ * kernels_.width; }
  bool has_batches() const {
    return std::any_of(gemm_.b.values.strides.begin(), gemm_.b.values.strides.end() - 2, std::identity());
  }
  std::size_t packed_bytes() const {
    return reads_b() ? 0 : (has_batches() ? gemm_.batches() : 1) * panels() * panel_size() * 4;
  }

  /// What is taken from B's values as they are packed, to give them a sign.
  int b_shift() const { return kernels_.depth == 4 && gemm_.b.values.dtype == DType::u8 ? 128 : 0; }

  ByteLines lines_of(const Factor& of, const plugin::Arguments& arguments, std::int64_t batch, Range lines,
                     int shift) const {
    return {start_of(of.values, arguments, batch, lines.begin).address(),
            of.values.dtype == DType::i8,
            of.values.strides.end()[-2],
            of.values.strides.back(),
            lines.size,
            gemm_.k(),
            shift};
  }

  void pack_b(const plugin::Arguments& arguments, void* to) const {
    in_parallel(static_cast<std::int64_t>(packed_bytes()) / 4 / panel_size(), [&](std::int64_t index) {
      const std::int64_t column = index % panels() * kernels_.width;
      ByteLines lines = lines_of(gemm_.b, arguments, index / panels(),
                                 {column, std::min<std::int64_t>(kernels_.width, gemm_.n() - column)}, b_shift());
      std::int32_t* const panel = static_cast<std::int32_t*>(to) + index * panel_size();
      std::vector<std::uint8_t> codes(gemm_.b.packed ? lines.lines * lines.depth : 0);
      for (std::int64_t at = 0; at < std::ssize(codes); ++at) {
        const std::int64_t k = at % lines.depth;
        codes[at] = static_cast<const std::uint8_t*>(
                        lines.data)[at / lines.depth * lines.line_step + k / 2 * lines.depth_step] >>
                        (k % 2 * 4) &
                    15U;
      }
      if (gemm_.b.packed) lines.data = codes.data(), lines.line_step = lines.depth, lines.depth_step = 1;
      if (lines.line_step == 1) return kernels_.pack_panel(lines, panel);
      const std::int64_t pitch = padded(words_) + 16;
      float* const rows = scratch(Scratch::b, lines.lines * pitch);
      kernels_.pack_lines(lines, reinterpret_cast<std::int32_t*>(rows), pitch, nullptr);
      if (lines.lines != kernels_.width) std::fill_n(panel, panel_size(), 0);
      copy(simd_, {rows}, {panel}, one_point, {words_, 1, kernels_.width}, {lines.lines, pitch, 1});
    });
  }

  static int zero_of(const Factor& of, const plugin::Arguments& arguments, std::int64_t batch, std::int64_t line) {
    if (!of.zero) return of.packed ? 8 : 0;
    const Source zero = start_of(of.zero, arguments, batch, line / of.line_block);
    return static_cast<int>(plugin::load_integer(zero.type, zero.data, zero.offset));
  }

  static float scale_of(const Factor& of, const plugin::Arguments& arguments, std::int64_t batch, std::int64_t line) {
    if (!of.scale) return 1;
    const Source scale = start_of(of.scale, arguments, batch, of.line_block == 1 ? line : line / of.line_block);
    return plugin::load_element(scale.type, scale.data, scale.offset);
  }

  /// Gives each row's part of its correction.
  std::vector<Correction> pack_a(const plugin::Arguments& arguments, const Job& job, bool with_totals, std::int32_t* to,
                                 std::int64_t pitch) const {
    std::vector<Correction> rows(job.rows.size);
    for (std::int64_t index = job.rows.begin; Correction & row : rows) {
      if (const std::int64_t line = line_of_a(arguments, index++); line >= 0) {
        const int zero = zero_of(gemm_.a, arguments, job.batch, line);
        const int shift = kernels_.depth == 2 ? zero : gemm_.a.values.dtype == DType::i8 ? -128 : 0;
        kernels_.pack_lines(lines_of(gemm_.a, arguments, job.batch, {line, 1}, shift), to, pitch,
                            with_totals ? &row.a_total : nullptr);
        row.a_zero = zero - shift;
        row.a_total = static_cast<std::int32_t>(row.a_total - gemm_.k() * row.a_zero);
        row.a_scale = scale_of(gemm_.a, arguments, job.batch, line);
      } else {
        std::fill_n(to, pitch, 0);
      }
      to += pitch;
    }
    return rows;
  }

  void compute(const plugin::Arguments& arguments, const std::int32_t* panels_of_b, const Job& job) const {
    const std::int64_t width = kernels_.width;
    const std::int64_t pitch = padded(words_) + 16;
    const bool has_b_zeros = gemm_.b.zero || gemm_.b.packed || b_shift() != 0;
    const bool has_scales = gemm_.d.dtype != DType::i32;
    auto* const a = reinterpret_cast<std::int32_t*>(scratch(Scratch::a, (job.rows.size + 1) * pitch));
    std::vector<Correction> rows = pack_a(arguments, job, has_b_zeros, a, pitch);
    const bool has_ones = std::ranges::any_of(rows, &Correction::a_zero);
    constexpr std::uint8_t one = 1;
    if (has_ones) kernels_.pack_lines({&one, false, 0, 0, 1, gemm_.k(), 0}, a + job.rows.size * pitch, pitch, nullptr);

    float* const buffer = scratch(Scratch::sums, (job.rows.size + 3) * width);
    auto* const sums = reinterpret_cast<std::int32_t*>(buffer);
    std::int32_t* const b_zeros = sums + (job.rows.size + 1) * width;
    float* const b_scales = buffer + (job.rows.size + 2) * width;
    const WordProduct product{a, job.rows.size + (has_ones ? 1 : 0), pitch, sums};
    const Output output(simd_, nest_, arguments, job.batch, job.columns);
    for (std::int64_t column = job.columns.begin; column < job.columns.end(); column += width) {
      const Range columns{column, std::min(width, job.columns.end() - column)};
      if (reads_b()) {
        kernels_.dot(product, lines_of(gemm_.b, arguments, job.batch, columns, b_shift()));
      } else {
        kernels_.multiply(product,
                          panels_of_b + ((has_batches() ? job.batch : 0) * panels() + column / width) * panel_size(),
                          words_);
      }
      for (std::int64_t at = 0; at < columns.size; ++at) {
        if (has_b_zeros) b_zeros[at] = zero_of(gemm_.b, arguments, job.batch, column + at) - b_shift();
        if (has_scales) b_scales[at] = scale_of(gemm_.b, arguments, job.batch, column + at);
      }
      const std::int64_t kept = padded(columns.size);
      for (std::int64_t row = 0; row < job.rows.size; ++row) {
        Correction& by = rows[row];
        by.b_totals = sums + job.rows.size * width;
        by.b_zeros = has_b_zeros ? b_zeros : nullptr;
        by.b_scales = has_scales ? b_scales : nullptr;
        if (has_ones || has_b_zeros || has_scales) codes_.correct(by, sums + row * width, kept);
        if (kept != width) std::memmove(sums + row * kept, sums + row * width, kept * sizeof *sums);
      }
      write(output, job.rows, columns, buffer);
    }
  }

  const WordKernels& kernels_ = codes_.words;
  std::int64_t words_ = std::max<std::int64_t>(ceil_div(gemm_.k(), kernels_.depth), 1);
};

}  // namespace

std::unique_ptr<plugin::Family> make_integer_gemm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_integer_gemm",
                                        .summary = "exact products of i8 and u8, with VNNI where the machine has it",
                                        .operations = scaled_operations,
                                        .priority = 20,
                                        .understands = "program,gated"};
  return std::make_unique<ScaledFamily<IntegerProduct>>(std::move(machine), "scaled/integers", description);
}

}  // namespace strop::cpu
