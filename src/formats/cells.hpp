#pragma once

#include <fmt/format.h>

#include <optional>
#include <span>

#include "strop/config.hpp"
#include "strop/types.hpp"

namespace strop::formats {

/// Without surrounding spaces, non-breaking ones included.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
/// Whether they differ in no more than the case of their letters.
bool same_word(std::string_view first, std::string_view second);

/// Equal for the same word, and seldom for two names of one list, which makes a search of it quick.
constexpr std::uint32_t signature(std::string_view name) {
  if (name.empty()) return 0;
  const auto letter = [name](std::size_t at) { return static_cast<unsigned char>(name[at]) | 0x20U; };
  return static_cast<std::uint32_t>(name.size()) << 24U | letter(0) << 16U | letter(name.size() / 2) << 8U |
         letter(name.size() - 1);
}

/// These take `64`, `64.0` and `6.4e1`, and their errors name `what`. With `decimal_comma`, `0,5` is a half.
double parse_real(std::string_view what, std::string_view text, bool decimal_comma = false);
std::int64_t parse_integer(std::string_view what, std::string_view text, bool decimal_comma = false);

/// One problem's cells by column. Each getter parses a cell or takes its default, and notes the value in `resolved`.
class Cells {
 public:
  /// Files whose delimiter is not a comma may have a `decimal_comma`.
  explicit Cells(bool decimal_comma = false);

  /// A blank value is an absent one.
  void add(std::string_view column, std::string_view value);
  void add(std::string_view column, std::int64_t value);
  bool has(std::string_view column) const { return index_of(column) != cells_.size(); }

  /// Without a fallback, the cell is required.
  std::int64_t integer(std::string_view column, std::optional<std::int64_t> fallback = std::nullopt);
  float real(std::string_view column, double fallback);
  bool flag(std::string_view column, bool fallback);
  /// A type that exists, but that Strop does not compute in, is `unsupported`.
  DType dtype(std::string_view column, DType fallback);
  /// The same for a GEMM, which also has those of 8 bits.
  DType gemm_dtype(std::string_view column, DType fallback, bool or_i32 = false);
  /// Any type, as for a merge. Absent if the cell is blank or says `none`.
  std::optional<DType> any_dtype(std::string_view column);
  /// In lower case, and one of `allowed` if that is given.
  std::string word(std::string_view column, std::string_view fallback, std::span<const std::string_view> allowed = {});

  /// These note nothing: they are for cells that are no part of the problem.
  std::int64_t unnoted_integer(std::string_view column, std::optional<std::int64_t> fallback);
  /// Empty if it is absent. It does not count as used.
  std::string_view peek(std::string_view column) const { return has(column) ? value_of(cells_[index_of(column)]) : ""; }
  std::optional<std::string_view> take(std::string_view column);

  /// Accepts a cell that means nothing for this problem, as long as it holds the value that has no effect.
  void allow(std::string_view column, std::int64_t neutral);
  bool all_used() const { return std::ranges::all_of(cells_, &Cell::used); }
  /// Refuses any cell that no getter has asked for.
  void require_all_used(std::string_view operation) const;

  /// In the form that `Config::parse` takes.
  std::string resolved() const { return fmt::to_string(resolved_); }

 private:
  /// Its column and then its value lie in `text_`.
  struct Cell {
    std::uint32_t signature;
    std::uint32_t begin;
    std::uint32_t middle;
    std::uint32_t end;
    bool used = false;
  };

  std::string_view column_of(const Cell& cell) const { return {&text_[cell.begin], cell.middle - cell.begin}; }
  std::string_view value_of(const Cell& cell) const { return {&text_[cell.middle], cell.end - cell.middle}; }
  std::size_t index_of(std::string_view column) const;
  void note(std::string_view column, std::string_view value);

  bool decimal_comma_;
  std::vector<Cell> cells_;
  fmt::memory_buffer text_;
  fmt::memory_buffer resolved_;
};

}  // namespace strop::formats
