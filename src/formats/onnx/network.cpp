// The numbers of the fields are those of onnx.proto.
#include "formats/onnx/network.hpp"

#include <charconv>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <ranges>
#include <unordered_map>

#include "problem/fail.hpp"
#include "runtime/json.hpp"
#include "strop/names.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;
using Wiring = protozero::pbf_wire_type;

constexpr std::size_t most_nodes = std::size_t{1} << 18U;
constexpr std::size_t most_entries = std::size_t{1} << 21U;
constexpr std::size_t longest_name = 4096;
constexpr int deepest_branch = 16;

/// A field of a message, which checks that it is read as what it is.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : number_(reader.tag()), wiring_(reader.wire_type()) {
    switch (wiring_) {
      case Wiring::varint: value_ = reader.get_uint64(); break;
      case Wiring::fixed64: value_ = reader.get_fixed64(); break;
      case Wiring::fixed32: value_ = reader.get_fixed32(); break;
      default: const protozero::data_view view = reader.get_view(); bytes_ = {view.data(), view.size()};
    }
  }

  unsigned number() const { return number_; }
  bool is_packed() const { return wiring_ == Wiring::length_delimited; }

  std::int64_t integer() const { return require(wiring_ == Wiring::varint), static_cast<std::int64_t>(value_); }
  std::string_view bytes() const { return require(is_packed()), bytes_; }

  /// As valid UTF-8.
  std::string text() const {
    if (bytes().size() > longest_name)
      reject("it has a name of {} bytes, but the limit is {}", bytes_.size(), longest_name);
    if (std::ranges::all_of(bytes_, [](unsigned char letter) { return letter < 128; })) return std::string(bytes_);
    return Json::parse(Json(bytes_).dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  template <class Take>
  void for_each_integer(Take take) const {
    if (!is_packed()) return take(integer());
    for (const char *next = bytes_.data(), *end = next + bytes_.size(); next != end;)
      take(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
  }

  /// Of one float or double, or of several.
  std::string_view floats(std::size_t size) const {
    require(is_packed() ? bytes_.size() % size == 0 : wiring_ == (size == 4 ? Wiring::fixed32 : Wiring::fixed64));
    return is_packed() ? bytes_ : std::string_view(reinterpret_cast<const char*>(&value_), size);
  }

  void copy_to(protozero::pbf_writer& writer) const {
    switch (wiring_) {
      case Wiring::varint: return writer.add_uint64(number_, value_);
      case Wiring::fixed64: return writer.add_fixed64(number_, value_);
      case Wiring::fixed32: return writer.add_fixed32(number_, static_cast<std::uint32_t>(value_));
      default: return writer.add_bytes(number_, bytes_.data(), bytes_.size());
    }
  }

 private:
  static void require(bool holds) {
    if (!holds) throw protozero::unknown_pbf_wire_type_exception();
  }

  unsigned number_;
  Wiring wiring_;
  std::uint64_t value_ = 0;
  std::string_view bytes_;
};

template <class Visit>
void for_each_field(std::string_view message, Visit visit) {  // NOLINT(misc-no-recursion): its callers bound that.
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) visit(Field(reader));
}

/// The last field of this number, as a message.
std::optional<std::string_view> member(std::string_view message, unsigned number) {
  std::optional<std::string_view> found;
  for_each_field(message, [&](const Field& field) { found = field.number() == number ? field.bytes() : found; });
  return found;
}

std::string text_in(std::string_view message, unsigned number) {
  std::string found;
  for_each_field(message, [&](const Field& field) { found = field.number() == number ? field.text() : found; });
  return found;
}

std::int64_t integer_in(std::string_view message, unsigned number, std::int64_t found) {
  for_each_field(message, [&](const Field& field) { found = field.number() == number ? field.integer() : found; });
  return found;
}

// NOLINTBEGIN(misc-no-recursion): `deepest_branch` bounds it.
class Parser {
 public:
  Parser(const SharedBytes& file, const Elsewhere& elsewhere) : file_(file), elsewhere_(elsewhere) {}

  Network parse() && {
    std::size_t graphs = 0;
    for_each_field(file_.view, [&](const Field& field) {
      graphs += field.number() == 7 ? 1 : 0;
      if (field.number() != 8) return;
      const std::string domain = text_in(field.bytes(), 1);
      if (domain.empty() || domain == "ai.onnx") network_.opset = integer_in(field.bytes(), 2, 0);
    });
    if (graphs != 1) reject("it is no ONNX file or saved model: it holds {} graphs", graphs);
    network_.results = read_graph(member(file_.view, 7).value());
    return std::move(network_);
  }

 private:
  using Scope = std::unordered_map<std::string, WireIndex>;

  void count_entry() {
    if (++entries_ > most_entries) reject("it has more than {} names, attributes and numbers in lists", most_entries);
  }

  WireIndex define(const std::string& name) {
    count_entry();
    if (!scopes_.back().try_emplace(name, network_.wires.size()).second) reject("it gives the tensor {} twice", name);
    network_.wires.push_back({name});
    return network_.wires.size() - 1;
  }

  WireIndex look_up(const std::string& name) {
    count_entry();
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    reject("it reads the tensor '{}', which nothing gives", name);
  }

  /// Nodes may come in any order, so all their results are named first.
  std::vector<WireIndex> read_graph(std::string_view graph) {
    if (std::ssize(scopes_) > deepest_branch) reject("its branches are nested more than {} deep", deepest_branch);
    scopes_.emplace_back();
    for_each_field(graph, [&](const Field& field) {
      if (field.number() == 15) reject("it has sparse weights, which Strop does not read");
      if (field.number() == 5) define(text_in(field.bytes(), 8));
      if (field.number() != 1) return;
      for_each_field(field.bytes(), [&](const Field& part) {
        if (part.number() == 2 && !part.bytes().empty()) define(part.text());
      });
    });
    for_each_field(graph, [&](const Field& field) {
      if (field.number() == 11) read_input(field.bytes());
    });
    std::vector<WireIndex> results;
    for_each_field(graph, [&](const Field& field) {
      if (field.number() == 1) read_node(field.bytes());
      if (field.number() == 5) {
        const std::size_t weight = read_weight(field.bytes());
        network_.wires[look_up(network_.weights[weight].name)].weight = weight;
      }
      if (field.number() == 12) {
        results.push_back(look_up(text_in(field.bytes(), 1)));
        if (scopes_.size() == 1) network_.outputs.push_back(declared(field.bytes()));
      }
    });
    scopes_.pop_back();
    return results;
  }

  /// Older files list their weights as inputs too. Only a loop's body has inputs of its own.
  void read_input(std::string_view info) {
    const std::string name = text_in(info, 1);
    if (scopes_.back().contains(name)) return;
    const WireIndex wire = define(name);
    if (scopes_.size() > 1) return;
    network_.wires[wire].input = network_.inputs.size();
    network_.inputs.push_back(declared(info));
    const bool has_rank = member(member(member(info, 2).value_or(""), 1).value_or(""), 2).has_value();
    if (!has_rank && network_.fault.empty()) network_.fault = name + " is declared without a shape";
  }

  ModelTensor declared(std::string_view info) {
    ModelTensor tensor{text_in(info, 1)};
    const std::optional<std::string_view> type = member(member(info, 2).value_or(""), 1);
    const std::int64_t element = integer_in(type.value_or(""), 1, 0);
    if (!dtype_of(element) && network_.fault.empty())
      network_.fault = fmt::format("{} is {}", tensor.name, type ? "of type " + name_of_type(element) : "no tensor");
    tensor.dtype = dtype_of(element).value_or(f32);
    for_each_field(member(type.value_or(""), 2).value_or(""), [&](const Field& dimension) {
      if (tensor.shape.size() == max_rank) reject("{} has more than {} dimensions", tensor.name, max_rank);
      tensor.shape.push_back(std::max<std::int64_t>(integer_in(dimension.bytes(), 1, -1), -1));
      tensor.dimensions.push_back(text_in(dimension.bytes(), 2));
    });
    return tensor;
  }

  void read_node(std::string_view message) {
    if (network_.nodes.size() >= most_nodes) reject("it has more than {} nodes", most_nodes);
    Node node{text_in(message, 4), text_in(message, 7), text_in(message, 3)};
    for_each_field(message, [&](const Field& field) {
      if (field.number() > 2 && field.number() != 5) return;
      count_entry();
      if (field.number() == 5) return node.attributes.push_back(read_attribute(field.bytes()));
      (field.number() == 1 ? node.inputs : node.outputs)
          .push_back(field.bytes().empty() ? none : look_up(field.text()));
    });
    for (const WireIndex wire : node.outputs) {
      if (wire == none) continue;
      network_.wires[wire].node = network_.nodes.size();
      if (node.name.empty()) node.name = network_.wires[wire].name;
    }
    std::ranges::replace_if(
        node.name, [](unsigned char letter) { return letter < ' '; }, ' ');
    network_.nodes.push_back(std::move(node));
  }

  NodeAttribute read_attribute(std::string_view message) {
    NodeAttribute attribute{text_in(message, 1)};
    for_each_field(message, [&](const Field& field) {
      const unsigned number = field.number();
      if (number == 3 || number == 8)
        field.for_each_integer([&](std::int64_t value) { count_entry(), attribute.integers.push_back(value); });
      for (std::string_view rest = number == 2 || number == 7 ? field.floats(4) : ""; !rest.empty();
           rest.remove_prefix(4)) {
        count_entry();
        std::memcpy(&attribute.reals.emplace_back(), rest.data(), 4);
      }
      if (number == 4) attribute.text = field.bytes().size() <= longest_name ? field.text() : "?";
      if (number == 5) attribute.weight = read_weight(field.bytes());
      if (number == 6) attribute.results = read_graph(field.bytes());
    });
    return attribute;
  }

  std::size_t read_weight(std::string_view message) {
    if (network_.weights.size() >= most_nodes) reject("it has more than {} weights", most_nodes);
    const std::size_t index = network_.weights.size();
    Weight& weight = network_.weights.emplace_back(Weight{text_in(message, 8)});
    const std::int64_t type = integer_in(message, 2, 0);
    if (!dtype_of(type)) {
      weight.fault = fmt::format("the weight {} is of type {}", weight.name, name_of_type(type));
    } else {
      weight.array =
          elsewhere_.weight ? elsewhere_.weight(index, weight.name) : read_array(message, *dtype_of(type), weight.name);
    }
    return index;
  }

  detail::StoredArray read_array(std::string_view message, DType dtype, const std::string& name) const {
    Dims shape;
    SharedBytes values;
    std::string listed;  // The values that are not stored as they lie in memory.
    const auto size = static_cast<std::size_t>(size_of(dtype));
    for_each_field(message, [&](const Field& field) {
      const unsigned number = field.number();
      if (number == 1) {
        field.for_each_integer([&](std::int64_t extent) {
          if (shape.size() == max_rank) reject("{} has more than {} dimensions", name, max_rank);
          shape.push_back(extent);
        });
      }
      if (number == 9) values = file_.part(field.bytes());
      if (number == 4 || number == 10) listed += field.floats(number == 4 ? 4 : 8);
      if (number == 5 || number == 7 || number == 11)
        field.for_each_integer([&](std::int64_t value) { listed.append(reinterpret_cast<const char*>(&value), size); });
    });
    if (integer_in(message, 14, 0) == 1) values = external(message, name);
    if (values.view.empty()) values = SharedBytes::of(std::move(listed));
    return stored_array(dtype, std::move(shape), values, name);
  }

  SharedBytes external(std::string_view message, const std::string& name) const {
    std::map<std::string, std::string> entries;
    for_each_field(message, [&](const Field& field) {
      const std::string key = field.number() == 13 ? text_in(field.bytes(), 1) : "";
      if (key == "location" || key == "offset" || key == "length") entries[key] = text_in(field.bytes(), 2);
    });
    if (!elsewhere_.file) reject("{} lies in another file", name);
    const SharedBytes whole = elsewhere_.file(entries["location"]);
    const auto count = [&](const char* key, std::size_t most, std::size_t value) {
      const std::string& text = entries[key];
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (!text.empty() && (error != std::errc() || end != text.data() + text.size() || value > most)) {
        reject("{} has the {} '{}', but {} has {} bytes", name, key, text, entries["location"], whole.view.size());
      }
      return value;
    };
    const std::string_view rest = whole.view.substr(count("offset", whole.view.size(), 0));
    return whole.part(rest.substr(0, count("length", rest.size(), rest.size())));
  }

  const SharedBytes& file_;
  const Elsewhere& elsewhere_;
  Network network_;
  std::vector<Scope> scopes_;
  std::size_t entries_ = 0;
};

enum class Message { model, graph, node, attribute, tensor, other };

Message kind_within(Message outer, unsigned number) {
  if ((outer == Message::model && number == 7) || (outer == Message::attribute && number == 6)) return Message::graph;
  if (outer == Message::graph && number == 1) return Message::node;
  if (number != 5 || outer == Message::model || outer == Message::tensor) return Message::other;
  return outer == Message::node ? Message::attribute : Message::tensor;
}

std::string stripped(std::string_view message, Message kind) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for_each_field(message, [&](const Field& field) {
    const Message inner = kind_within(kind, field.number());
    if (inner != Message::other) return writer.add_bytes(field.number(), stripped(field.bytes(), inner));
    if (kind != Message::tensor || field.number() == 2 || field.number() == 8) field.copy_to(writer);
  });
  return bytes;
}
// NOLINTEND(misc-no-recursion)

constexpr auto type_names = std::to_array<std::string_view>({"undefined",
                                                             "f32",
                                                             "u8",
                                                             "i8",
                                                             "u16",
                                                             "i16",
                                                             "i32",
                                                             "i64",
                                                             "string",
                                                             "bool",
                                                             "f16",
                                                             "f64",
                                                             "u32",
                                                             "u64",
                                                             "complex64",
                                                             "complex128",
                                                             "bf16",
                                                             "float8e4m3fn",
                                                             "float8e4m3fnuz",
                                                             "float8e5m2",
                                                             "float8e5m2fnuz",
                                                             "uint4",
                                                             "int4",
                                                             "float4e2m1"});

}  // namespace

const NodeAttribute* Node::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &NodeAttribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

std::string name_of_type(std::int64_t onnx_type) {
  const bool named = onnx_type >= 0 && onnx_type < std::ssize(type_names);
  return named ? std::string(type_names.at(onnx_type)) : fmt::format("number {}", onnx_type);
}

std::optional<DType> dtype_of(std::int64_t onnx_type) { return parse_dtype(name_of_type(onnx_type)); }

detail::StoredArray stored_array(DType dtype, Dims shape, const SharedBytes& values, std::string_view name) {
  double bytes = size_of(dtype);
  double reach = 1;
  for (const std::int64_t extent : shape)
    bytes *= static_cast<double>(extent), reach *= std::max(static_cast<double>(extent), 1.0);
  if (shape.size() > max_rank || reach > 0x1p50 ||
      std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; }))
    reject("{} has the shape {}, which no tensor can have", name, shape);
  if (bytes != static_cast<double>(values.view.size()))
    reject("{} has the shape {} in {}, but {} bytes of values", name, shape, name_of(dtype), values.view.size());
  return {dtype, std::move(shape), std::as_bytes(std::span(values.view)), values.owner, values.is_mapped};
}

Network parse_network(const SharedBytes& bytes, const Elsewhere& elsewhere) try {
  return Parser(bytes, elsewhere).parse();
} catch (const protozero::end_of_buffer_exception&) {
  reject("it is cut short, or is no ONNX file or saved model");
} catch (const protozero::exception&) {
  reject("it is damaged, or is no ONNX file or saved model");
}

std::string skeleton_of(std::string_view bytes) { return stripped(bytes, Message::model); }

}  // namespace strop::formats::onnx
