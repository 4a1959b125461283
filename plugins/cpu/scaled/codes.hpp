// The vector kernels for 8 and 4 bits, built once for each instruction set.
#pragma once

#include <string_view>

#include "cpu/copy.hpp"

namespace strop::cpu {

/// Part of a factor's line. Each value is `(code - zero) * scale`; the first two may be absent.
struct CodedLine {
  Source values, scales, zeros;  ///< At a depth of 0.
  std::int64_t step, scale_step, zero_step;
  std::int64_t block;  ///< The depth that shares a scale.
  bool packed;
};

/// Lines of i8 or u8, from which `shift` is taken.
struct ByteLines {
  const void* data;
  bool is_signed;
  std::int64_t line_step, depth_step;
  std::int64_t lines, depth;
  int shift;
};

/// Rows of A, as words, against a panel of B or against its lines as they are stored.
struct WordProduct {
  const std::int32_t* a;
  std::int64_t rows, words;  ///< Each row is that many, which are whole vectors.
  std::int32_t* sums;        ///< A panel's width for each row.
};

/// Products of integers. A word has two neighbours along the depth as i16, or with VNNI four as bytes, of which A's
/// have no sign and B's have one. No sum saturates.
struct WordKernels {
  int depth;  ///< Of a word.
  int width;  ///< Of a panel.

  /// The words of each line in turn, padded with zeros. Gives the sum of each line's values, if `totals` is not null.
  void (*pack_lines)(const ByteLines&, std::int32_t* to, std::int64_t words, std::int32_t* totals);
  /// For lines that are neighbours: a panel, which has each word of all lines in turn.
  void (*pack_panel)(const ByteLines&, std::int32_t* to);
  void (*multiply)(const WordProduct&, const std::int32_t* panel, std::int64_t words);
  /// For lines that are contiguous.
  void (*dot)(const WordProduct&, const ByteLines& b);
};

/// Turns a panel's sums into what they stand for.
struct Correction {
  std::int32_t a_zero, a_total;  ///< The second is less its zero points.
  float a_scale;
  const std::int32_t *b_zeros, *b_totals;
  const float* b_scales;  ///< Null leaves integers.
};

struct Codes {
  WordKernels words;
  void (*decode)(const CodedLine&, Range depth, float* to);
  void (*correct)(const Correction&, std::int32_t* row, std::int64_t count);
  /// NaN if any is.
  float (*largest_magnitude)(const float* values, std::int64_t count);
  void (*quantise)(const float* values, std::int64_t count, float scale, DType type, std::uint8_t* to);
};

const Codes& codes_for(std::string_view instruction_set);

}  // namespace strop::cpu
