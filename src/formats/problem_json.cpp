#include "formats/problem_json.hpp"

#include "formats/cells.hpp"
#include "problem/fail.hpp"
#include "strop/conv.hpp"
#include "strop/gemm.hpp"
#include "strop/merge.hpp"
#include "strop/names.hpp"
#include "strop/pointwise.hpp"

namespace strop::formats {
namespace {

using detail::reject;

std::int64_t whole_number(const JsonNode& node) { return parse_integer(node.place(), Config::to_string(node.value())); }

Dims whole_numbers(const JsonNode& node) {
  const auto number = [](const Json& item) { return item.get<std::int64_t>(); };
  const auto is_small = [&](const Json& item) { return item.is_number_unsigned() && number(item) >= 0; };
  Dims values;
  if (const auto* list = node.json().get_ptr<const Json::array_t*>();
      list != nullptr && std::ranges::all_of(*list, is_small)) {
    values.resize(list->size());
    std::ranges::transform(*list, values.begin(), number);
    return values;
  }
  for (const JsonNode& item : node.items()) values.push_back(whole_number(item));
  return values;
}

/// Without `any_type`, it must have one that Strop computes in.
DType read_dtype(const JsonNode& node, bool any_type) {
  const std::string name = node.text();
  if (const std::optional<DType> own = parse_dtype(name); own == f32 || own == f16 || own == bf16) return *own;
  Cells type;
  type.add("dtype", name);
  if (!type.has("dtype")) node.refuse("a type");
  const std::optional<DType> dtype = any_type ? type.any_dtype("dtype") : type.dtype("dtype", f32);
  if (!dtype) node.refuse("a type");
  return *dtype;
}

Tensor read_tensor(const JsonNode& node, bool any_type) {
  node.allow({"dtype", "shape", "strides", "alignment", "constant"});
  const DType dtype = read_dtype(node.required("dtype"), any_type);
  const JsonNode given = node["alignment"];
  const std::int64_t alignment = given ? whole_number(given) : full_alignment;
  if (alignment < 1 || alignment > 1 << 30) given.refuse("a power of two");
  return {dtype, whole_numbers(node.required("shape")), whole_numbers(node["strides"]), static_cast<int>(alignment),
          node["constant"].flag()};
}

/// The members of one object, of which each must be asked for.
class Members {
 public:
  explicit Members(JsonNode node) : node_(std::move(node)) { asked_.reserve(12); }

  JsonNode operator[](std::string_view name) { return node_[asked_.emplace_back(name)]; }
  bool has(std::string_view name) const { return node_.json().contains(name); }
  JsonNode required(std::string_view name) { return node_.required(asked_.emplace_back(name)); }

  void require_all_used() const {
    for (const auto& member : node_.json().items()) {
      if (std::ranges::count(asked_, member.key()) != 0) continue;
      reject("{:.100} is unknown{}{}", node_[member.key()].place(), asked_.empty() ? "" : "; the keys there are ",
             fmt::join(asked_, ", "));
    }
  }

 private:
  JsonNode node_;
  std::vector<std::string_view> asked_;
};

/// Gives a problem's parts in the types that the operations' structs have.
struct Parts {
  Tensor tensor(std::string_view name) { return read_tensor(operands.required(name), any_type); }
  std::optional<Tensor> optional(std::string_view name) {
    const JsonNode node = operands[name];
    return node ? std::optional(read_tensor(node, any_type)) : std::nullopt;
  }
  EpilogueOperand fused(std::string_view name) {
    const std::optional<Tensor> found = optional(name);
    return found ? EpilogueOperand(*found) : EpilogueOperand();
  }

  Dims integers(std::string_view name) { return whole_numbers(attributes[name]); }
  std::int64_t integer(std::string_view name, std::int64_t fallback) {
    const JsonNode node = attributes[name];
    return node ? whole_number(node) : fallback;
  }
  bool flag(std::string_view name) { return attributes[name].flag(); }
  Activation activation() {
    const JsonNode node = attributes["activation"];
    const std::optional<Activation> found = parse_activation(node ? lower_case(node.text()) : "none");
    if (!found) node.refuse(fmt::format("one of {}", fmt::join(detail::activation_names, ", ")));
    return *found;
  }

  std::optional<float> scalar(std::string_view name) {
    const JsonNode node = scalars[name];
    if (!scalars.has(name)) return std::nullopt;
    const double value =
        node.json().is_number_float() ? *node.number() : parse_real(node.place(), Config::to_string(node.value()));
    if (std::abs(value) > std::numeric_limits<float>::max()) node.refuse("within the range of f32");
    return value;
  }
  float slope() { return scalar("slope").value_or(Epilogue().slope); }

  Members operands;
  Members attributes;
  Members scalars;
  bool any_type = false;
};

template <class Operation>
Problem with_window(Operation conv, Parts& parts) {
  conv.stride = parts.integers("stride");
  conv.padding = parts.integers("padding");
  conv.padding_after = parts.integers("padding_after");
  conv.dilation = parts.integers("dilation");
  conv.groups = parts.integer("groups", 1);
  conv.tf32 = parts.flag("tf32");
  return conv;
}

template <class Operation>
Problem make_layer(Parts& parts) {
  Operation conv{.x = parts.tensor("x"),
                 .w = parts.tensor("w"),
                 .y = parts.optional("y"),
                 .epilogue = {parts.fused("scale"), parts.fused("bias"), parts.fused("residual"), parts.activation(),
                              parts.slope(), parts.flag("residual_after_activation")}};
  if constexpr (std::is_same_v<Operation, ConvTranspose>) conv.output_padding = parts.integers("output_padding");
  return with_window(std::move(conv), parts);
}

Problem make_backward_data(Parts& parts) {
  return with_window(ConvBackwardData{parts.tensor("dy"), parts.tensor("w"), parts.tensor("dx")}, parts);
}

Problem make_backward_weight(Parts& parts) {
  return with_window(ConvBackwardWeight{parts.tensor("dy"), parts.tensor("x"), parts.tensor("dw")}, parts);
}

Problem make_gemm(Parts& parts) {
  return Gemm{.a = parts.tensor("a"),
              .b = parts.tensor("b"),
              .c = parts.optional("c"),
              .d = parts.optional("d"),
              .alpha = parts.scalar("alpha").value_or(1),
              .beta = parts.scalar("beta"),
              .epilogue = {.bias = parts.fused("bias"), .activation = parts.activation(), .slope = parts.slope()},
              .tf32 = parts.flag("tf32")};
}

Problem make_merge(Parts& parts) {
  parts.any_type = true;
  return Merge{parts.tensor("keys1"),  parts.tensor("keys2"),    parts.optional("values1"), parts.optional("values2"),
               parts.optional("keys"), parts.optional("values"), parts.flag("descending")};
}

Problem make_pointwise(Parts& parts) {
  return Pointwise{.x = parts.tensor("x"),
                   .scale = parts.optional("scale"),
                   .variance = parts.optional("variance"),
                   .bias = parts.optional("bias"),
                   .out = parts.optional("out"),
                   .activation = parts.activation(),
                   .slope = parts.slope(),
                   .alpha = parts.scalar("alpha").value_or(1),
                   .epsilon = parts.scalar("epsilon").value_or(Pointwise().epsilon)};
}

struct Maker {
  std::string_view operation;
  Problem (*make)(Parts&);
};

constexpr auto makers = std::to_array<Maker>({{"conv", make_layer<Conv>},
                                              {"conv_transpose", make_layer<ConvTranspose>},
                                              {"conv_backward_data", make_backward_data},
                                              {"conv_backward_weight", make_backward_weight},
                                              {"gemm", make_gemm},
                                              {"merge", make_merge},
                                              {"pointwise", make_pointwise}});

}  // namespace

Problem read_problem(const JsonNode& node) {
  const std::string operation = lower_case(node.required("op").text());
  const auto* maker = std::ranges::find(makers, operation, &Maker::operation);
  if (maker == makers.end()) detail::fail(ErrorCode::unsupported, "there is no operation '{}'", operation);
  Parts parts{Members(node.required("operands")), Members(node["attributes"]), Members(node["scalars"])};
  Problem problem = maker->make(parts);
  for (const Members* members : {&parts.operands, &parts.attributes, &parts.scalars}) members->require_all_used();
  return problem;
}

// A key reads `gemm a=f16[2,3|3,1]@16c ... activation=relu`.
Problem problem_of_key(std::string_view key) {
  const auto take = [](std::string_view& rest, char end) {
    const std::string_view part = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    return part;
  };
  const auto numbers = [&take](std::string_view list) {
    Dims values;
    while (!list.empty()) values.push_back(parse_integer("a size", take(list, ',')));
    return values;
  };
  Json json{{"op", take(key, ' ')}, {"operands", Json::object()}};
  if (std::ranges::count(makers, json["op"].get<std::string>(), &Maker::operation) == 0)
    return read_problem({json, ""});
  while (!key.empty()) {
    std::string_view rest = take(key, ' ');
    const std::string name(take(rest, '='));
    if (rest.find('[') != std::string_view::npos) {
      Json& operand = json["operands"][name];
      operand["dtype"] = take(rest, '[');
      operand["shape"] = numbers(take(rest, '|'));
      operand["strides"] = numbers(take(rest, ']'));
      take(rest, '@');
      operand["constant"] = rest.ends_with('c');
      operand["alignment"] = take(rest, 'c');
    } else if (rest.find_first_not_of("0123456789,-") != std::string_view::npos) {
      json["attributes"][name] = rest;
    } else {
      const Dims values = numbers(rest);
      json["attributes"][name] = values.size() == 1 ? Json(values[0]) : Json(values);
    }
  }
  return read_problem({json, ""});
}

}  // namespace strop::formats
