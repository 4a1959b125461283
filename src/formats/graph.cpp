// A graph as JSON. docs/graphs.md describes the format.
#include "formats/graph.hpp"

#include <cmath>
#include <queue>

#include "formats/cells.hpp"
#include "graph/graph_data.hpp"
#include "problem/fail.hpp"
#include "runtime/text_file.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::AttributeSchema;
using detail::GraphNode;
using detail::NodeKind;
using detail::reject;

constexpr std::string_view graph_format = "strop-graph";
constexpr int graph_version = 1;
constexpr auto layout_names = std::to_array<std::string_view>({"row_major", "column_major", "channels_last"});

// Writing

/// In the fewest digits that give the same float again. JSON has no infinity, so that is text.
Json short_number(float value) {
  return std::isfinite(value) ? Json::parse(fmt::to_string(value)) : Json(fmt::to_string(value));
}

Json tensor_entry(const GraphNode& node) {
  const TensorSpec& spec = node.declared;
  Json entry{{"name", spec.name}, {"id", *spec.id}};
  if (spec.dtype) entry["dtype"] = name_of(*spec.dtype);
  if (!spec.shape.empty() || node.kind() == NodeKind::input) entry["shape"] = spec.shape;
  if (!spec.strides.empty()) entry["strides"] = spec.strides;
  if (spec.layout) entry["layout"] = detail::name_in(layout_names, *spec.layout);
  if (spec.alignment != full_alignment) entry["alignment"] = spec.alignment;
  if (spec.constant) entry["constant"] = true;
  return entry;
}

Json node_entry(const GraphNode& node, std::span<const GraphNode> nodes) {
  Json entry{{"name", node.name()}, {"op", node.type->name}};
  for (const std::size_t operand : node.operands) {
    Json& inputs = entry["inputs"];
    while (node.skipped != 0 && (node.skipped >> inputs.size() & 1U) != 0) inputs.push_back(nullptr);
    inputs.push_back(nodes[operand].name());
  }
  for (const AttributeSchema& known : node.type->attributes) {
    const auto given = std::ranges::find(node.settings.attributes, known.name, &Attribute::name);
    if (given == node.settings.attributes.end()) continue;
    entry[given->name] = known.kind == AttributeSchema::Kind::word       ? Json(given->text)
                         : known.kind == AttributeSchema::Kind::integers ? Json(given->values)
                                                                         : Json(given->values.at(0));
  }
  for (const detail::ScalarSchema& known : node.type->scalars) {
    if (!std::isnan(node.scalar(known))) entry[std::string(known.name)] = short_number(node.scalar(known));
  }
  return entry;
}

// Reading

std::int64_t read_whole(const JsonNode& value) {
  if (value.json().is_number_integer()) return std::get<std::int64_t>(value.value());
  const double number = value.json().is_number() ? *value.number() : 0.5;
  if (std::trunc(number) != number || std::abs(number) > 0x1p53) value.refuse("a whole number, without quotes");
  return static_cast<std::int64_t>(number);
}

Dims read_dims(const JsonNode& list) {
  Dims values;
  for (const JsonNode& item : list.items()) values.push_back(read_whole(item));
  return values;
}

float read_float(const JsonNode& value, float fallback) {
  if (value.json() == "inf" || value.json() == "-inf") return value.json() == "inf" ? HUGE_VALF : -HUGE_VALF;
  const double number = value.number().value_or(fallback);
  if (std::isinf(static_cast<float>(number))) value.refuse("within the range of f32");
  return static_cast<float>(number);
}

std::optional<DType> read_dtype(const JsonNode& value) {
  const std::optional<DType> dtype = parse_dtype(lower_case(value.text()));
  if (value && !dtype) value.refuse("a type, such as f32, f16 or bf16");
  return dtype;
}

std::optional<Layout> read_layout(const JsonNode& value) {
  if (!value) return std::nullopt;
  const std::string word = lower_case(value.text());
  if (word == "nchw") return Layout::row_major;
  if (word == "nhwc") return Layout::channels_last;
  if (const auto layout = detail::value_in<Layout>(layout_names, word)) return layout;
  value.refuse("row_major (nchw), column_major or channels_last (nhwc)");
}

std::string read_name(const JsonNode& entry) {
  if (entry.json().is_string()) return entry.text();
  const JsonNode name = entry.required("name");
  if (name.text().empty()) name.refuse("a name");
  return name.text();
}

/// An output may be given by its name alone.
TensorSpec read_tensor(const JsonNode& entry, bool input) {
  TensorSpec spec{.name = read_name(entry)};
  if (!input && entry.json().is_string()) return spec;
  return reading(spec.name, [&] {
    entry.allow({"name", "id", "dtype", "shape", "strides", "layout", "alignment", "constant"});
    if (const JsonNode id = entry["id"]) spec.id = read_whole(id);
    spec.dtype = read_dtype(entry["dtype"]);
    spec.shape = read_dims(input ? entry.required("shape") : entry["shape"]);
    spec.strides = read_dims(entry["strides"]);
    spec.layout = read_layout(entry["layout"]);
    if (const JsonNode alignment = entry["alignment"]) {
      if (!std::in_range<int>(read_whole(alignment))) alignment.refuse("a small power of two");
      spec.alignment = static_cast<int>(read_whole(alignment));
    }
    spec.constant = entry["constant"].flag();
    return spec;
  });
}

/// A node whose operands are still names.
struct NodeEntry {
  GraphNode node;
  std::vector<std::string> operands;
};

const detail::NodeType& read_type(const JsonNode& op) {
  if (const detail::NodeType* type = find_named(detail::node_types(), lower_case(op.text()))) return *type;
  std::vector<std::string_view> names;
  for (const detail::NodeType& type : detail::node_types()) names.push_back(type.name);
  op.refuse(fmt::format("one of {}", fmt::join(names, ", ")));
}

Attribute read_setting(const AttributeSchema& known, const JsonNode& value) {
  const std::string name(known.name);
  if (known.kind == AttributeSchema::Kind::word) return {name, {}, lower_case(value.text())};
  if (known.kind == AttributeSchema::Kind::flag) return {name, {value.flag() ? 1 : 0}};
  return {name, known.kind == AttributeSchema::Kind::integer ? Dims{read_whole(value)} : read_dims(value)};
}

void read_settings(const JsonNode& entry, GraphNode& node) {
  std::vector<std::string_view> keys{"name", "op", "inputs"};
  node.settings.operation = node.type->name;
  for (const AttributeSchema& known : node.type->attributes) {
    const JsonNode value = entry[keys.emplace_back(known.name)];
    if (!value.json().empty()) node.settings.attributes.push_back(read_setting(known, value));
  }
  for (const auto& [name, usual, fused] : node.type->scalars) {
    const float value = read_float(entry[keys.emplace_back(name)], usual);
    if (!std::isnan(value)) node.settings.scalars.emplace_back(name, value);
  }
  for (const auto& member : entry.json().items()) {
    if (member.value().empty()) keys.emplace_back(member.key());  // It says nothing.
  }
  entry.allow(keys);
}

NodeEntry read_node(const JsonNode& entry) {
  GraphNode node{.declared = {.name = read_name(entry)}};
  return reading(node.name(), [&] {
    node.type = &read_type(entry.required("op"));
    read_settings(entry, node);
    const JsonNode inputs = node.type->least_inputs == 0 ? entry["inputs"] : entry.required("inputs");
    std::vector<std::string> names;
    std::vector<bool> present;
    for (const JsonNode& item : inputs.items()) {
      present.push_back(!item.json().is_null());
      if (present.back()) names.push_back(item.text());
    }
    const std::optional<unsigned> skipped = node.type->skipped_among(present);
    if (!skipped) inputs.refuse(fmt::format("the names of {}", fmt::join(node.type->inputs, ", ")));
    node.skipped = *skipped;
    return NodeEntry{node, names};
  });
}

/// Puts each node after those that it reads, and otherwise keeps the file's order.
class NodeSorter {
 public:
  explicit NodeSorter(std::span<const NodeEntry> entries) : entries_(entries), waiting_(entries.size()) {
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const std::string& name = entries[index].node.name();
      if (!by_name_.emplace(name, index).second) reject("graph: two tensors are named '{}'", name);
    }
  }

  std::vector<std::size_t> order() {
    std::vector<std::vector<std::size_t>> readers(entries_.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      for (const std::string& operand : entries_[index].operands) {
        const auto found = by_name_.find(operand);
        if (found == by_name_.end()) reject("graph: {} reads '{}', which is no input or node", name(index), operand);
        readers[found->second].push_back(index);
      }
      waiting_[index] = entries_[index].operands.size();
      if (waiting_[index] == 0) ready.push(index);
    }
    std::vector<std::size_t> sorted;
    while (!ready.empty()) {
      sorted.push_back(ready.top());
      ready.pop();
      for (const std::size_t reader : readers[sorted.back()]) {
        if (--waiting_[reader] == 0) ready.push(reader);
      }
    }
    if (sorted.size() != entries_.size()) reject("graph: it has a cycle: {:.1000}", cycle());
    return sorted;
  }

 private:
  const std::string& name(std::size_t index) const { return entries_[index].node.name(); }

  /// Each node that still waits reads another, so a walk among them ends in a cycle.
  std::string cycle() const {
    const auto next = [&](std::size_t index) {
      const auto waits = [&](const std::string& operand) { return waiting_[by_name_.at(operand)] != 0; };
      return by_name_.at(*std::ranges::find_if(entries_[index].operands, waits));
    };
    std::size_t start = std::ranges::max_element(waiting_) - waiting_.begin();
    for (std::vector<bool> seen(entries_.size()); !seen[start]; start = next(start)) seen[start] = true;
    std::string text = name(start) + " reads ";
    for (std::size_t index = next(start); index != start; index = next(index)) text += name(index) + ", which reads ";
    return text + name(start);
  }

  std::span<const NodeEntry> entries_;
  std::vector<std::size_t> waiting_;  ///< How many of each node's operands are not yet in order.
  std::map<std::string_view, std::size_t> by_name_;
};

std::vector<NodeEntry> read_entries(const JsonNode& document) {
  std::vector<NodeEntry> entries;
  for (const JsonNode& item : document.required("inputs").items())
    entries.push_back({{.declared = read_tensor(item, true)}, {}});
  for (const JsonNode& item : document.required("nodes").items()) entries.push_back(read_node(item));

  std::map<std::string, GraphNode*> by_name;
  for (NodeEntry& entry : entries) by_name[entry.node.name()] = &entry.node;
  for (const JsonNode& item : document.required("outputs").items()) {
    TensorSpec spec = read_tensor(item, false);
    GraphNode* node = by_name[spec.name];
    if (node == nullptr || node->kind() == NodeKind::input) reject("graph: the output '{}' is no node", spec.name);
    if (node->output) reject("graph: the output {} is listed twice", spec.name);
    node->declared = std::move(spec);
    node->output = true;
  }
  return entries;
}

}  // namespace

Json graph_document(const Graph& graph) {
  const GraphOptions& options = graph.data().options();
  Json document{{"format", graph_format}, {"version", graph_version}};
  if (options.dtype) document["dtype"] = name_of(*options.dtype);
  if (options.intermediate_dtype) document["intermediate_dtype"] = name_of(*options.intermediate_dtype);
  if (options.tf32) document["tf32"] = true;
  for (const char* list : {"inputs", "nodes", "outputs"}) document[list] = Json::array();
  for (const GraphNode& node : graph.data().nodes()) {
    if (node.kind() == NodeKind::input) {
      document["inputs"].push_back(tensor_entry(node));
    } else {
      document["nodes"].push_back(node_entry(node, graph.data().nodes()));
    }
    if (node.output) document["outputs"].push_back(tensor_entry(node));
  }
  return document;
}

std::string dump_by_lines(const Json& document) {
  const auto dump = [](const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); };
  std::vector<std::string> members;
  for (const auto& member : document.items()) {
    std::vector<std::string> items;
    if (member.value().is_array()) std::ranges::transform(member.value(), std::back_inserter(items), dump);
    members.push_back(
        fmt::format("\"{}\": {}", member.key(),
                    items.empty() ? dump(member.value()) : fmt::format("[\n    {}\n  ]", fmt::join(items, ",\n    "))));
  }
  return fmt::format("{{\n  {}\n}}\n", fmt::join(members, ",\n  "));
}

Graph read_graph(const JsonNode& document) {
  if (const JsonNode format = document.required("format"); format.text() != graph_format) format.refuse(graph_format);
  if (const std::int64_t version = read_whole(document.required("version")); version != graph_version) {
    reject("it has format version {}, but this release knows only version {}", version, graph_version);
  }
  document.allow({"format", "version", "dtype", "intermediate_dtype", "tf32", "inputs", "nodes", "outputs", "built",
                  "kernels", "binaries"});
  const std::vector<NodeEntry> entries = read_entries(document);
  detail::GraphData graph(
      {read_dtype(document["dtype"]), read_dtype(document["intermediate_dtype"]), document["tf32"].flag()});
  for (const NodeEntry& entry : entries) {
    if (entry.node.declared.id) graph.reserve_id(*entry.node.declared.id);
  }
  for (const std::size_t index : NodeSorter(entries).order()) {
    std::vector<TensorId> operands;
    for (const std::string& name : entries[index].operands) {
      operands.push_back(*graph.nodes()[graph.index_of(name)].declared.id);
    }
    graph.add(entries[index].node, operands);
  }
  return Graph(std::move(graph));
}

}  // namespace strop::formats

namespace strop {

std::string Graph::to_json() const { return formats::dump_by_lines(formats::graph_document(*this)); }

Graph Graph::from_json(std::string_view text) { return formats::read_graph({parse_json(text), ""}); }

Graph Graph::load(const std::filesystem::path& file) {
  const std::string text = detail::read_text_file(file);
  return formats::reading(file.string(), [&] { return from_json(text); });
}

}  // namespace strop
