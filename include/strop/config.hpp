#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "strop/error.hpp"

namespace strop {

/// One point in a tuning space, as named values: `tile_m=128,tile_n=64,stages=4`.
class Config {
 public:
  using Value = std::variant<std::int64_t, double, std::string>;

  struct Entry {
    std::string name;
    Value value;

    bool operator==(const Entry&) const = default;
  };

  Config() = default;
  Config(std::initializer_list<Entry> entries) : entries_(entries) {}

  static Config parse(std::string_view text) {
    Config config;
    config.entries_.reserve(text.empty() ? 0 : std::count(text.begin(), text.end(), ',') + 1);
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view entry = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
      const std::size_t equals = entry.find('=');
      const std::string_view name = trimmed(entry.substr(0, equals));
      if (equals == std::string_view::npos || name.empty() || config.find(name) != nullptr) {
        throw Error(ErrorCode::invalid_argument, "config '" + std::string(text) + "': '" + std::string(entry) +
                                                     "' is not name=value with a name of its own");
      }
      config.entries_.push_back({std::string(name), parse_value(trimmed(entry.substr(equals + 1)))});
    }
    return config;
  }

  std::string to_string() const {
    std::string text;
    text.reserve(16 * entries_.size());
    for (const Entry& entry : entries_) {
      if (!text.empty()) text += ',';
      (text.append(entry.name) += '=').append(to_string(entry.value));
    }
    return text;
  }

  static std::string to_string(const Value& value) {
    if (const auto* word = std::get_if<std::string>(&value)) return *word;
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
    std::array<char, 32> digits{};
    const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), std::get<double>(value)).ptr);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }

  const std::vector<Entry>& entries() const { return entries_; }
  bool empty() const { return entries_.empty(); }

  const Value* find(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (entry.name == name) return &entry.value;
    }
    return nullptr;
  }

  /// The integer of this name; throws if there is none.
  std::int64_t integer(std::string_view name) const {
    if (const auto* value = std::get_if<std::int64_t>(find(name))) return *value;
    throw Error(ErrorCode::invalid_argument, "config '" + to_string() + "' has no integer named " + std::string(name));
  }

  void set(std::string name, Value value) {
    for (Entry& entry : entries_) {
      if (entry.name == name) {
        entry.value = std::move(value);
        return;
      }
    }
    entries_.push_back({std::move(name), std::move(value)});
  }

  /// Whether this has every value that `part` has.
  bool contains(const Config& part) const {
    return std::all_of(part.entries_.begin(), part.entries_.end(), [this](const Entry& entry) {
      const Value* value = find(entry.name);
      return value != nullptr && *value == entry.value;
    });
  }

  /// The order of the values does not count.
  bool operator==(const Config& other) const { return entries_.size() == other.entries_.size() && contains(other); }

 private:
  static std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
    return text.substr(0, text.find_last_not_of(' ') + 1);
  }

  template <class Number>
  static bool parse_number(std::string_view text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc{} && end == text.data() + text.size();
  }

  static Value parse_value(std::string_view text) {
    if (std::int64_t whole = 0; parse_number(text, whole)) return whole;
    if (double real = 0; parse_number(text, real) && std::isfinite(real)) return real;
    return std::string(text);
  }

  std::vector<Entry> entries_;
};

}  // namespace strop
