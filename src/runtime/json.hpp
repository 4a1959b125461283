// Reads JSON within limits, and gives its values with errors that name them.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "strop/config.hpp"
#include "strop/problem.hpp"

namespace strop {

using Json = nlohmann::ordered_json;

/// Takes the items of some top-level members one at a time, in place of the document. These may be many, and the
/// text may end among them.
struct Streaming {
  std::vector<std::string_view> members;
  std::function<void(const std::string& key, Json&& item)> take;
  bool cut_short = false;  ///< Set if the text ends early.
};

/// The top level must be an object. Comments are allowed.
Json parse_json(std::string_view text, Streaming* streaming = nullptr);

/// A value in a document, which knows its place there.
class JsonNode {
 public:
  JsonNode(const Json& json, std::string place) : json_(&json), place_(std::move(place)) {}

  const Json& json() const { return *json_; }
  /// Whether it is there, and not null.
  explicit operator bool() const { return !json_->is_null(); }

  /// A member, which may be absent.
  JsonNode operator[](std::string_view key) const;
  JsonNode required(std::string_view key) const;
  /// An object's members. An absent object has none.
  std::vector<std::pair<std::string, JsonNode>> members() const;
  /// Refuses any member but these.
  void allow(std::span<const std::string_view> keys) const;
  void allow(std::initializer_list<std::string_view> keys) const { allow(std::span(keys)); }
  /// A list's items. An absent list has none, and any other value stands for a list of itself.
  std::vector<JsonNode> items() const;

  /// Each gives an empty, false or absent value where there is none.
  std::string text() const;
  bool flag() const;
  std::optional<double> number() const;
  /// A string as it is, or a number in digits.
  std::string expression() const;
  std::vector<std::string> texts() const;
  std::vector<std::string> expressions() const;

  /// A number or a string. Truth values are 0 and 1.
  Config::Value value() const;
  /// An object of values. A list `size` gives `size[0]`, `size[1]`...
  Config config() const;

  /// Throws an error that shows the value and its place.
  [[noreturn]] void refuse(std::string_view wanted) const;
  const std::string& place() const { return place_; }

 private:
  const Json* json_;
  std::string place_;
};

Json to_json(const Config& config);
/// Any problem exactly: its operation, operands, attributes and scalars.
Json to_json(const Problem& problem);

}  // namespace strop
