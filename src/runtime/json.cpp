#include "runtime/json.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using detail::reject;

constexpr std::size_t deepest_nesting = 32;
/// An object that keeps its order is searched member by member.
constexpr std::size_t most_members = 4096;

/// The parser's callback. It keeps to the limits, and takes each top-level member, or each item of one, as soon as that
/// is whole. So what came before a cut is kept, and the parser, which searches a list after each object in it, never
/// holds a long one.
class Collector {
 public:
  using Event = Json::parse_event_t;

  explicit Collector(Streaming* streaming) : streaming_(streaming) {}

  bool operator()(std::size_t depth, Event event, Json& value) {
    if (event == Event::key) return note_key(depth, value.get_ref<std::string&>());
    if (event == Event::object_start || event == Event::array_start) return open(depth, event == Event::object_start);
    if (depth == 0) return true;
    if (depth == 1 && !std::exchange(takes_items_, false)) {
      root[levels_[0].key] = std::move(value);
    } else if (depth == 2 && takes_items_) {
      if (root.back().is_object() && !value.is_object()) ++levels_[1].held;  // The parser keeps its key.
      streams_ ? streaming_->take(levels_[1].key, std::move(value)) : root.back().push_back(std::move(value));
      return false;
    }
    ++levels_[depth - 1].held;
    return depth > 1;
  }

  Json root = Json::object();
  bool streamed = false;

 private:
  struct Level {
    std::string key;
    std::vector<std::string> earlier_keys;
    std::size_t held = 0;
  };

  static void require_room(const Level& level) {
    if (level.held >= most_members)
      reject("an object or a list of them has more members than the limit of {}", most_members);
  }

  bool note_key(std::size_t depth, const std::string& key) {
    Level& level = levels_[depth - 1];
    require_room(level);
    level.key = key;
    if (depth == 2 && streams_) return true;
    if (std::ranges::count(level.earlier_keys, key) != 0) reject("the key '{:.100}' stands twice in one object", key);
    level.earlier_keys.push_back(key);
    return true;
  }

  bool open(std::size_t depth, bool object) {
    if (depth == deepest_nesting) reject("it is nested deeper than the limit of {}", deepest_nesting);
    if (depth == 0 && !object) reject("it holds a JSON array, but must hold an object");
    if (depth > 0 && object) require_room(levels_[depth - 1]);
    levels_[depth].key.clear();
    levels_[depth].earlier_keys.clear();
    levels_[depth].held = 0;
    if (depth != 1) return true;
    streams_ = streaming_ != nullptr && std::ranges::count(streaming_->members, levels_[0].key) != 0;
    streamed |= streams_;
    takes_items_ = streams_ || !object;
    if (takes_items_) root[levels_[0].key] = object ? Json::object() : Json::array();
    return true;
  }

  Streaming* streaming_;
  std::array<Level, deepest_nesting> levels_;
  bool streams_ = false;  ///< Whether the top-level member at hand does.
  bool takes_items_ = false;
};

/// Python writes these words, though JSON lacks them.
void refuse_nonfinite(std::string_view text, std::size_t position) {
  for (const std::string_view word : {"NaN", "Infinity"}) {
    if (!text.substr(position).starts_with(word)) continue;
    const std::string_view before = text.substr(0, position);
    reject("it has {}{} in line {}, but a number must be finite", before.ends_with('-') ? "-" : "", word,
           std::ranges::count(before, '\n') + 1);
  }
}

}  // namespace

Json parse_json(std::string_view text, Streaming* streaming) {
  Collector collector(streaming);
  try {
    const Json rest = Json::parse(text, std::ref(collector), true, true);
    if (!rest.is_object()) reject("it holds a JSON {}, but must hold an object", rest.type_name());
  } catch (const Json::exception& error) {
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    if (syntax == nullptr || !collector.streamed || syntax->byte <= text.size()) {
      if (syntax != nullptr) refuse_nonfinite(text, std::min(syntax->byte - 1, text.size()));
      const std::string_view message = error.what();
      reject("it is not JSON: {:.300}", message.substr(message.find(']') + 2));
    }
    streaming->cut_short = true;
  }
  return std::move(collector.root);
}

void JsonNode::refuse(std::string_view wanted) const {
  reject("{} is {:.60}, but must be {}", place_, json_->dump(-1, ' ', false, Json::error_handler_t::replace), wanted);
}

JsonNode JsonNode::operator[](std::string_view key) const {
  static const Json absent;
  if (*this && !json_->is_object()) refuse("an object");
  std::string place;
  place.reserve(place_.size() + 1 + key.size());
  if (!place_.empty()) place.append(place_).push_back('.');
  place.append(key);
  if (const auto* object = json_->get_ptr<const Json::object_t*>()) {
    for (const auto& [name, value] : *object) {
      if (name == key) return {value, std::move(place)};
    }
  }
  return {absent, std::move(place)};
}

JsonNode JsonNode::required(std::string_view key) const {
  JsonNode member = (*this)[key];
  if (!member) reject("{} is missing", member.place_);
  return member;
}

std::vector<std::pair<std::string, JsonNode>> JsonNode::members() const {
  if (*this && !json_->is_object()) refuse("an object");
  std::vector<std::pair<std::string, JsonNode>> all;
  for (const auto& member : json_->items()) all.emplace_back(member.key(), (*this)[member.key()]);
  return all;
}

void JsonNode::allow(std::span<const std::string_view> keys) const {
  if (!*this) return;
  if (!json_->is_object()) refuse("an object");
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    reject("{:.100} is unknown; the keys there are {}", (*this)[key].place_, fmt::join(keys, ", "));
  }
}

std::vector<JsonNode> JsonNode::items() const {
  if (*this && !json_->is_array()) return {*this};
  std::vector<JsonNode> all;
  for (const Json& item : *json_) all.emplace_back(item, fmt::format("{}[{}]", place_, all.size()));
  return all;
}

std::string JsonNode::text() const {
  if (*this && !json_->is_string()) refuse("a string");
  return *this ? json_->get<std::string>() : "";
}

bool JsonNode::flag() const {
  if (!*this) return false;
  if (!json_->is_boolean() && *json_ != 0 && *json_ != 1) refuse("true or false");
  return *json_ == true || *json_ == 1;
}

std::optional<double> JsonNode::number() const {
  if (*this && !json_->is_number()) refuse("a number");
  return *this ? std::optional(json_->get<double>()) : std::nullopt;
}

std::string JsonNode::expression() const { return *this ? Config::to_string(value()) : ""; }

std::vector<std::string> JsonNode::texts() const {
  std::vector<std::string> all;
  for (const JsonNode& item : items()) all.push_back(item.text());
  return all;
}

std::vector<std::string> JsonNode::expressions() const {
  std::vector<std::string> all;
  for (const JsonNode& item : items()) all.push_back(Config::to_string(item.value()));
  return all;
}

Config::Value JsonNode::value() const {
  if (json_->is_string()) return text();
  if (json_->is_boolean()) return std::int64_t{flag() ? 1 : 0};
  if (!json_->is_number()) refuse("a number or a string");
  if (json_->is_number_float()) return json_->get<double>();
  if (json_->is_number_unsigned() && json_->get<std::int64_t>() < 0) refuse("below 2^63");
  return json_->get<std::int64_t>();
}

Config JsonNode::config() const {
  Config config;
  for (const auto& [name, member] : members()) {
    const std::vector<JsonNode> values = member.json_->is_array() ? member.items() : std::vector{member};
    if (values.size() + config.entries().size() > most_members) refuse("smaller");
    for (std::size_t index = 0; index < values.size(); ++index) {
      config.set(member.json_->is_array() ? fmt::format("{}[{}]", name, index) : name, values[index].value());
    }
  }
  return config;
}

Json to_json(const Config& config) {
  Json object = Json::object();
  for (const auto& [name, value] : config.entries()) {
    object[name] = std::visit([](const auto& held) { return Json(held); }, value);
  }
  return object;
}

Json to_json(const Problem& problem) {
  Json json = Json::object();
  json["op"] = problem.operation();
  for (const auto& [name, tensor, output] : problem.operands()) {
    Json& operand = json["operands"][name];
    operand["dtype"] = name_of(tensor.dtype);
    operand["shape"] = tensor.shape;
    operand["strides"] = tensor.strides;
    if (tensor.alignment != full_alignment) operand["alignment"] = tensor.alignment;
    if (tensor.constant) operand["constant"] = true;
  }
  for (const auto& [name, values, text] : problem.attributes()) {
    json["attributes"][name] = !text.empty() ? Json(text) : values.size() == 1 ? Json(values[0]) : Json(values);
  }
  for (const auto& [name, value] : problem.scalars()) {
    if (std::isfinite(value)) json["scalars"][std::string(name)] = value;
  }
  return json;
}

}  // namespace strop
