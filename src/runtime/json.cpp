#include "runtime/json.hpp"

#include <cmath>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using detail::reject;

constexpr std::size_t deepest_nesting = 32;
/// An object that keeps its order is searched member by member.
constexpr std::size_t most_members = 4096;

/// An object that grew by itself would copy its members' whole trees, since their keys are constant.
void make_room(Json::object_t& object) {
  if (object.size() < object.capacity()) return;
  Json::object_t larger;
  larger.reserve(std::max<std::size_t>(6, 2 * object.size()));
  for (auto& [key, value] : object) larger.emplace_back(key, std::move(value));
  object.swap(larger);
}

/// Frees a tree from its leaves, which spares the destructor the stack that it allocates for each full container.
void release(Json& tree) {
  if (auto* object = tree.get_ptr<Json::object_t*>()) {
    for (auto& member : *object) release(member.second);
    object->clear();
  } else if (auto* array = tree.get_ptr<Json::array_t*>()) {
    std::ranges::for_each(*array, release);
    array->clear();
  }
}

/// Builds a document from the parser's events.
class Builder final : public Json::json_sax_t {
 public:
  Builder(Json& root, std::string_view text, Streaming* streaming) : root_(root), text_(text), streaming_(streaming) {}

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(std::int64_t value) override { return scalar(value); }
  bool number_unsigned(std::uint64_t value) override { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) override { return scalar(value); }
  bool string(std::string& value) override { return scalar(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    (among_items() ? item_key_ : key_) = std::move(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    if (streamed_ && position > text_.size()) {
      streaming_->cut_short = true;
      return false;
    }
    refuse_nonfinite(std::min(position - 1, text_.size()));
    const std::string_view message = error.what();
    reject("it is not JSON: {:.300}", message.substr(message.find(']') + 2));
  }

 private:
  bool among_items() const { return streams_ && open_.size() == 2; }

  /// Python writes these words, though JSON lacks them.
  void refuse_nonfinite(std::size_t position) const {
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (!text_.substr(position).starts_with(word)) continue;
      const std::string_view before = text_.substr(0, position);
      reject("it has {}{} in line {}, but a number must be finite", before.ends_with('-') ? "-" : "", word,
             std::ranges::count(before, '\n') + 1);
    }
  }

  Json& place(Json&& value) {
    if (open_.empty()) return root_ = std::move(value);
    if (among_items()) return item_ = std::move(value);
    Json& parent = *open_.back();
    if (auto* array = parent.get_ptr<Json::array_t*>()) {
      if (array->empty()) array->reserve(4);
      return array->emplace_back(std::move(value));
    }
    auto& object = parent.get_ref<Json::object_t&>();
    if (object.size() == most_members) reject("an object has more members than the limit of {}", most_members);
    if (object.count(key_) != 0) reject("the key '{:.100}' stands twice in one object", key_);
    make_room(object);
    return object.emplace_back(std::move(key_), std::move(value)).second;
  }

  bool scalar(Json&& value) {
    place(std::move(value));
    return deliver();
  }

  bool open(Json&& container) {
    if (open_.size() == deepest_nesting) reject("it is nested deeper than the limit of {}", deepest_nesting);
    if (open_.size() == 1) {
      streams_ = streaming_ != nullptr && root_.is_object() && std::ranges::count(streaming_->members, key_) != 0;
      streamed_ |= streams_;
    }
    open_.push_back(&place(std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return deliver();
  }

  bool deliver() {
    if (!among_items()) return true;
    streaming_->take(std::exchange(item_key_, {}), std::move(item_));
    release(item_);  // NOLINT(bugprone-use-after-move): what was not taken.
    return true;
  }

  Json& root_;
  std::string_view text_;
  Streaming* streaming_;
  std::vector<Json*> open_;
  std::string key_;
  bool streams_ = false;  ///< Whether the top-level member at hand does.
  bool streamed_ = false;
  std::string item_key_;
  Json item_;
};

}  // namespace

Json parse_json(std::string_view text, Streaming* streaming) {
  Json root;
  Builder builder(root, text, streaming);
  Json::sax_parse(text, &builder, Json::input_format_t::json, true, true);
  if (!root.is_object()) reject("it holds a JSON {}, but must hold an object", root.type_name());
  return root;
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

void JsonNode::allow(std::initializer_list<std::string_view> keys) const {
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
