#include "formats/cells.hpp"

#include <cmath>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::formats {

using detail::reject;

std::string_view trimmed(std::string_view text) {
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
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

void Cells::add(const std::string& column, std::string_view value) {
  value = trimmed(value);
  if (value.empty()) return;
  if (!cells_.emplace(column, value).second) reject("{} is given twice", column);
  unused_.emplace(column, value);
}

std::optional<std::string> Cells::take(const std::string& column) {
  const auto found = cells_.find(column);
  if (found == cells_.end()) return std::nullopt;
  unused_.erase(column);
  return found->second;
}

double Cells::number(const std::string& column, const std::string& text) const {
  std::string plain = text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
  if (decimal_comma_) std::ranges::replace(plain, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error != std::errc{} || end != plain.data() + plain.size() || !std::isfinite(value)) {
    reject("{} is '{}', but must be a number, written without separators or units", column, text);
  }
  return value;
}

std::int64_t Cells::integer(const std::string& column, std::optional<std::int64_t> fallback) {
  const std::optional<std::string> text = take(column);
  if (!text && !fallback) reject("{} is missing", column);
  std::int64_t value = fallback.value_or(0);
  if (text) {
    const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), value);
    if (error != std::errc{} || end != text->data() + text->size()) {
      const double real = number(column, *text);
      if (const std::size_t mark = text->find_first_of(".,");
          mark != std::string::npos && text->size() - mark == 4 && text->find_first_of("eE") == std::string::npos) {
        reject("{} is '{}', which could be thousands or a fraction; write it without a separator", column, *text);
      }
      if (std::trunc(real) != real) reject("{} is '{}', but must be a whole number", column, *text);
      if (std::abs(real) > 0x1p53) reject("{} is '{}', which is too large", column, *text);
      value = static_cast<std::int64_t>(real);
    }
  }
  resolved_.set(column, value);
  return value;
}

float Cells::real(const std::string& column, double fallback) {
  const std::optional<std::string> text = take(column);
  const double value = text ? number(column, *text) : fallback;
  const double size = std::abs(value);
  if (size > std::numeric_limits<float>::max() || (size != 0 && size < std::numeric_limits<float>::denorm_min())) {
    reject("{} is {}, which is beyond the range of f32", column, value);
  }
  resolved_.set(column, value);
  return static_cast<float>(value);
}

bool Cells::flag(const std::string& column, bool fallback) {
  const std::string value = word(column, fallback ? "1" : "0");
  const bool set = value == "1" || value == "1.0" || value == "true" || value == "yes";
  if (!set && value != "0" && value != "0.0" && value != "false" && value != "no") {
    reject("{} is '{}', but must be 0 or 1", column, value);
  }
  resolved_.set(column, std::int64_t{set ? 1 : 0});
  return set;
}

DType Cells::dtype(const std::string& column, DType fallback) {
  static const std::map<std::string, DType> spellings{
      {"f32", f32},  {"fp32", f32},    {"float32", f32}, {"float", f32}, {"f16", f16},
      {"fp16", f16}, {"float16", f16}, {"half", f16},    {"bf16", bf16}, {"bfloat16", bf16}};
  const std::string value = word(column, name_of(fallback));
  const auto found = spellings.find(value);
  if (found == spellings.end()) reject("{} is '{}', but must be f32, f16 or bf16", column, value);
  resolved_.set(column, std::string(name_of(found->second)));
  return found->second;
}

std::string Cells::text(const std::string& column, const std::string& fallback) {
  std::string value = take(column).value_or(fallback);
  resolved_.set(column, value);
  return value;
}

std::string Cells::word(const std::string& column, std::string_view fallback,
                        std::span<const std::string_view> allowed) {
  std::string value = lower_case(take(column).value_or(std::string(fallback)));
  if (!allowed.empty() && std::ranges::count(allowed, value) == 0) {
    reject("{} is '{}', but must be one of {}", column, value, fmt::join(allowed, ", "));
  }
  resolved_.set(column, value);
  return value;
}

void Cells::allow(const std::string& column, std::int64_t neutral) {
  const auto found = unused_.find(column);
  if (found != unused_.end() && number(column, found->second) == static_cast<double>(neutral)) unused_.erase(found);
}

void Cells::require_all_used(std::string_view operation) const {
  if (unused_.empty()) return;
  reject("{} is '{}', but this {} has no use for it", unused_.begin()->first, unused_.begin()->second, operation);
}

}  // namespace strop::formats
