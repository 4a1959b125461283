#include "formats/cells.hpp"

#include <cmath>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::reject;

char lower_letter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
}

std::string_view digits_of(const fmt::format_int& number) { return {number.data(), number.size()}; }

/// Returns the buffer's new size.
std::uint32_t put(fmt::memory_buffer& buffer, std::string_view text) {
  const std::size_t size = buffer.size();
  buffer.resize(size + text.size());
  text.copy(buffer.data() + size, text.size());
  return static_cast<std::uint32_t>(buffer.size());
}

/// Takes Strop's names, NumPy's and C's, in lower case.
std::optional<DType> spelled_dtype(std::string_view name) {
  if (const std::optional<DType> own = parse_dtype(name)) return own;
  if (name == "float") return f32;
  if (name == "half") return f16;
  for (const std::string_view fp8 : {"e4m3", "e5m2"}) {
    for (const char* stem : {"f8", "fp8", "float8"}) {
      const std::string whole = fmt::format("{}_{}", stem, fp8);
      if (name == whole || name == whole + "fn") return parse_dtype(fp8);
    }
  }
  if (name == "fp8" || name == "f8") return DType::e4m3;
  if (name == "bf8") return DType::e5m2;
  if (name == "double") return DType::f64;
  using Stem = std::pair<std::string_view, const char*>;
  for (const auto& [stem, brief] : {Stem{"fp", "f"}, {"float", "f"}, {"bfloat", "bf"}, {"int", "i"}, {"uint", "u"}}) {
    if (name.starts_with(stem)) return parse_dtype(std::string(brief).append(name.substr(stem.size())));
  }
  return std::nullopt;
}

bool is_unserved_type(std::string_view name) {
  constexpr auto stems = std::to_array<std::string_view>(
      {"f64", "fp64", "float64", "double", "complex", "f8",    "fp8", "float8", "bf8", "e4m3",  "e5m2", "fp4",
       "i4",  "int4", "i8",      "int8",   "u8",      "uint8", "i16", "int16",  "i32", "int32", "i64",  "int64"});
  return std::ranges::any_of(stems, [name](std::string_view stem) { return name.starts_with(stem); });
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_visible = [](unsigned char byte) { return byte > ' ' && byte < 0x80; };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) return text;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xc2\xa0", "\xe2\x80\x8b"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), lower_letter);
  return lower;
}

bool same_word(std::string_view first, std::string_view second) {
  return first == second ||
         std::ranges::equal(first, second, [](char a, char b) { return lower_letter(a) == lower_letter(b); });
}

double parse_real(std::string_view what, std::string_view text, bool decimal_comma) {
  std::string plain(text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text);
  if (decimal_comma) std::ranges::replace(plain, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error != std::errc{} || end != plain.data() + plain.size() || !std::isfinite(value)) {
    reject("{} is '{}', but must be a number, written without separators or units", what, text);
  }
  return value;
}

std::int64_t parse_integer(std::string_view what, std::string_view text, bool decimal_comma) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size()) return value;
  const double real = parse_real(what, text, decimal_comma);
  if (const std::size_t mark = text.find_first_of(".,");
      mark != std::string::npos && text.size() - mark == 4 && text.find_first_of("eE") == std::string::npos) {
    reject("{} is '{}', which could be thousands or a fraction; write it without a separator", what, text);
  }
  if (std::trunc(real) != real) reject("{} is '{}', but must be a whole number", what, text);
  if (std::abs(real) > 0x1p53) reject("{} is '{}', which is too large", what, text);
  return static_cast<std::int64_t>(real);
}

Cells::Cells(bool decimal_comma) : decimal_comma_(decimal_comma) { cells_.reserve(32); }

std::size_t Cells::index_of(std::string_view column) const {
  const auto matches = [&, wanted = signature(column)](const Cell& cell) {
    return cell.signature == wanted && column_of(cell) == column;
  };
  return std::find_if(cells_.begin(), cells_.end(), matches) - cells_.begin();
}

void Cells::add(std::string_view column, std::string_view value) {
  value = trimmed(value);
  if (value.empty()) return;
  if (has(column)) reject("{} is given twice", column);
  const auto begin = static_cast<std::uint32_t>(text_.size());
  cells_.push_back({signature(column), begin, put(text_, column), put(text_, value)});
}

void Cells::add(std::string_view column, std::int64_t value) { add(column, digits_of(fmt::format_int(value))); }

std::optional<std::string_view> Cells::take(std::string_view column) {
  const std::size_t index = index_of(column);
  if (index == cells_.size()) return std::nullopt;
  cells_[index].used = true;
  return value_of(cells_[index]);
}

void Cells::note(std::string_view column, std::string_view value) {
  if (resolved_.size() != 0) resolved_.push_back(',');
  put(resolved_, column);
  resolved_.push_back('=');
  put(resolved_, value);
}

std::int64_t Cells::unnoted_integer(std::string_view column, std::optional<std::int64_t> fallback) {
  const std::optional<std::string_view> text = take(column);
  if (!text && !fallback) reject("{} is missing", column);
  return text ? parse_integer(column, *text, decimal_comma_) : *fallback;
}

std::int64_t Cells::integer(std::string_view column, std::optional<std::int64_t> fallback) {
  const std::int64_t value = unnoted_integer(column, fallback);
  note(column, digits_of(fmt::format_int(value)));
  return value;
}

float Cells::real(std::string_view column, double fallback) {
  const std::optional<std::string_view> text = take(column);
  const double value = text ? parse_real(column, *text, decimal_comma_) : fallback;
  const double size = std::abs(value);
  if (size > std::numeric_limits<float>::max() || (size != 0 && size < std::numeric_limits<float>::denorm_min())) {
    reject("{} is {}, which is beyond the range of f32", column, value);
  }
  note(column, Config::to_string(value));
  return static_cast<float>(value);
}

bool Cells::flag(std::string_view column, bool fallback) {
  const std::string text = lower_case(take(column).value_or(fallback ? "1" : "0"));
  const std::string_view value = text;
  const bool set = value == "1" || value == "1.0" || value == "true" || value == "yes";
  if (!set && value != "0" && value != "0.0" && value != "false" && value != "no") {
    reject("{} is '{}', but must be 0 or 1", column, value);
  }
  note(column, set ? "1" : "0");
  return set;
}

DType Cells::dtype(std::string_view column, DType fallback) {
  const std::string value = lower_case(take(column).value_or(name_of(fallback)));
  const std::optional<DType> found = spelled_dtype(value);
  if (!found || !is_compute_type(*found)) {
    detail::fail(is_unserved_type(value) ? ErrorCode::unsupported : ErrorCode::invalid_argument,
                 "{} is '{}', but Strop computes in f32, f16 and bf16", column, value);
  }
  note(column, name_of(*found));
  return *found;
}

DType Cells::gemm_dtype(std::string_view column, DType fallback, bool or_i32) {
  const std::optional<DType> found = has(column) ? spelled_dtype(lower_case(peek(column))) : fallback;
  if (!found || (!is_byte_type(*found) && !(or_i32 && found == DType::i32))) return dtype(column, fallback);
  take(column);
  note(column, name_of(*found));
  return *found;
}

std::optional<DType> Cells::any_dtype(std::string_view column) {
  const std::string value = lower_case(take(column).value_or("none"));
  const std::optional<DType> found = spelled_dtype(value);
  if (!found && value != "none") {
    reject("{} is '{}', but the types are {}", column, value, fmt::join(detail::dtype_names, ", "));
  }
  note(column, found ? name_of(*found) : "none");
  return found;
}

std::string Cells::word(std::string_view column, std::string_view fallback, std::span<const std::string_view> allowed) {
  std::string value = lower_case(take(column).value_or(fallback));
  if (!allowed.empty() && std::ranges::count(allowed, value) == 0) {
    reject("{} is '{}', but must be one of {}", column, value, fmt::join(allowed, ", "));
  }
  note(column, value);
  return value;
}

void Cells::allow(std::string_view column, std::int64_t neutral) {
  const std::size_t index = index_of(column);
  if (index == cells_.size() || cells_[index].used) return;
  cells_[index].used = parse_real(column, value_of(cells_[index]), decimal_comma_) == static_cast<double>(neutral);
}

void Cells::require_all_used(std::string_view operation) const {
  const auto unused = std::ranges::find(cells_, false, &Cell::used);
  if (unused != cells_.end())
    reject("{} is '{}', but this {} has no use for it", column_of(*unused), value_of(*unused), operation);
}

}  // namespace strop::formats
