#pragma once

#include <map>
#include <optional>
#include <span>

#include "strop/config.hpp"
#include "strop/types.hpp"

namespace strop::formats {

/// Without surrounding spaces, non-breaking ones included.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

/// One problem's cells by column. Each getter parses a cell or takes its default, and notes the value in `resolved`.
class Cells {
 public:
  /// With `decimal_comma`, as in files whose delimiter is not a comma, `0,5` is a half.
  explicit Cells(bool decimal_comma = false) : decimal_comma_(decimal_comma) {}

  /// A blank value is an absent one.
  void add(const std::string& column, std::string_view value);
  bool has(const std::string& column) const { return cells_.contains(column); }

  /// Without a fallback, the cell is required.
  std::int64_t integer(const std::string& column, std::optional<std::int64_t> fallback = std::nullopt);
  float real(const std::string& column, double fallback);
  bool flag(const std::string& column, bool fallback);
  DType dtype(const std::string& column, DType fallback);
  std::string text(const std::string& column, const std::string& fallback);
  /// In lower case, and one of `allowed` if that is given.
  std::string word(const std::string& column, std::string_view fallback,
                   std::span<const std::string_view> allowed = {});

  /// Accepts a cell that means nothing for this problem, as long as it holds the value that has no effect.
  void allow(const std::string& column, std::int64_t neutral);
  /// Refuses any cell that no getter has asked for.
  void require_all_used(std::string_view operation) const;

  const Config& resolved() const { return resolved_; }

 private:
  std::optional<std::string> take(const std::string& column);
  double number(const std::string& column, const std::string& text) const;

  bool decimal_comma_;
  std::map<std::string, std::string> cells_;
  std::map<std::string, std::string> unused_;
  Config resolved_;
};

}  // namespace strop::formats
