#include "problem/key.hpp"

#include <charconv>
#include <iterator>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

/// Cuts off and gives what comes before `end`.
std::string_view take_until(std::string_view& rest, char end) {
  const std::string_view part = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

template <class Integer>
Integer key_integer(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) detail::reject("a key has '{:.100}' in place of an integer", text);
  return value;
}

Dims key_integers(std::string_view list) {
  Dims values;
  while (!list.empty()) values.push_back(key_integer<std::int64_t>(take_until(list, ',')));
  return values;
}

Tensor key_tensor(std::string_view rest) {
  const std::string_view type = take_until(rest, '[');
  const std::optional<DType> dtype = parse_dtype(type);
  if (!dtype) detail::fail(ErrorCode::unsupported, "there is no type '{:.100}'", type);
  Tensor tensor{*dtype, key_integers(take_until(rest, '|')), key_integers(take_until(rest, ']'))};
  take_until(rest, '@');
  tensor.constant = rest.ends_with('c');
  tensor.alignment = key_integer<int>(take_until(rest, 'c'));
  return tensor;
}

}  // namespace

// Databases store this text, so its form is part of their format.
std::string Problem::key() const {
  std::string key(operation());
  const auto out = std::back_inserter(key);
  for (const auto& [name, tensor, output] : operands()) {
    fmt::format_to(out, " {}={}[{}|{}]@{}{}", name, name_of(tensor.dtype), fmt::join(tensor.shape, ","),
                   fmt::join(tensor.strides, ","), tensor.alignment, tensor.constant ? "c" : "");
  }
  for (const auto& [name, values, text] : attributes()) {
    fmt::format_to(out, " {}={}{}", name, fmt::join(values, ","), text);
  }
  return key;
}

detail::Description detail::parse_key(std::string_view key) {
  Description description{std::string(take_until(key, ' '))};
  while (!key.empty()) {
    std::string_view rest = take_until(key, ' ');
    std::string name(take_until(rest, '='));
    if (rest.find('@') != std::string_view::npos) {
      description.operands.push_back({std::move(name), key_tensor(rest)});
    } else if (rest.find_first_not_of("0123456789,-") != std::string_view::npos) {
      description.attributes.push_back({std::move(name), {}, std::string(rest)});
    } else {
      description.attributes.push_back({std::move(name), key_integers(rest)});
    }
  }
  return description;
}

}  // namespace strop
