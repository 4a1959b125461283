#include "graph/elementwise.hpp"

#include <cmath>

#include "problem/dimensions.hpp"
#include "problem/epilogue.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/integers.hpp"

namespace strop::detail {
namespace {

using plugin::Op;
using plugin::Program;
using Gives = NodeType::Gives;

int is_zero(Program& program, int x) { return program.apply(Op::equal, x, program.constant(0)); }
int is_true(Program& program, int x) { return is_zero(program, is_zero(program, x)); }

/// Combines whether each operand is false, and negates that.
template <Op op>
int logic(Program& program, const NodeType::Values& values) {
  const int first = is_zero(program, values[0]);
  const int second = is_zero(program, values[1]);
  return is_zero(program, program.apply(op, first, second));
}

template <Op op>
int swapped(Program& program, const NodeType::Values& values) {
  return program.apply(op, values[1], values[0]);
}

/// The exponents that models use need no logarithm.
void raise(Program& program, int x, float exponent) {
  const float size = std::abs(exponent);
  if (size != 0.5F && size != 1 && size != 2 && size != 3) {
    program.apply(Op::power, x, program.constant(exponent));
    return;
  }
  int power = size < 2 ? program.apply(size == 1 ? Op::to_f32 : Op::sqrt, x) : program.apply(Op::multiply, x, x);
  if (size == 3) power = program.apply(Op::multiply, power, x);
  if (exponent < 0) program.apply(Op::divide, program.constant(1), power);
}

void append_cast(Program& program, int x, DType to) {
  if (is_real(to)) {
    program.apply(to == f32 ? Op::to_f32 : to == f16 ? Op::to_f16 : Op::to_bf16, x);
  } else {
    to == DType::boolean ? is_true(program, x) : program.to_integer(x, to);
  }
}

void check_batch_norm(const GraphNode& node, std::span<const GraphNode> nodes) {
  for (const std::size_t index : node.operands) {
    if (nodes[index].number()) reject("{} is a number, but a batch norm takes tensors", nodes[index].name());
    validated({node.type->name, nodes[index].name()}, nodes[index].tensor);
  }
  const GraphNode& x = nodes[node.operands[0]];
  if (x.tensor.shape.size() < 2) reject("{} has shape {}, but needs N and C", x.name(), x.tensor.shape);
  const std::int64_t channels = x.tensor.shape[1];
  for (const std::size_t index : std::span(node.operands).subspan(1)) {
    const Tensor& vector = nodes[index].tensor;
    const auto long_sides = std::ssize(vector.shape) - std::ranges::count(vector.shape, 1);
    if (element_count(vector) != channels || long_sides > 1) {
      reject("{} has shape {}, but needs one value for each of the {} channels of {}", nodes[index].name(),
             vector.shape, channels, x.name());
    }
  }
  if (const float epsilon = node.scalar(node.type->scalars[0]); epsilon < 0)
    reject("epsilon is {}, but must be finite and not negative", epsilon);
}

/// The smallest that holds both.
DType promoted(DType first, DType second) {
  const bool has_sign =
      info_of(first).kind == TypeKind::signed_integer || info_of(second).kind == TypeKind::signed_integer;
  const DType wider = info_of(first).precision >= info_of(second).precision ? first : second;
  if (!has_sign || info_of(wider).kind == TypeKind::signed_integer) return wider;
  return wider == DType::u8 ? DType::i16 : wider == DType::u16 ? DType::i32 : DType::i64;
}

/// The type in which a node's values meet: that of the largest real tensor, or else one for all the integers.
DType common_type(const GraphNode& node, std::span<const GraphNode> nodes) {
  std::optional<DType> real;
  std::optional<DType> integer;
  std::vector<float> numbers;
  double largest = -1;
  for (const std::size_t index : std::span(node.operands).subspan(node.is("select") ? 1 : 0)) {
    const Tensor& tensor = nodes[index].tensor;
    if (const std::optional<float> number = nodes[index].number()) {
      numbers.push_back(*number);
    } else if (!is_real(tensor.dtype)) {
      integer = promoted(integer.value_or(tensor.dtype), tensor.dtype);
    } else if (const double count = distinct_bytes(tensor) / size_of(tensor.dtype); count > largest) {
      real = tensor.dtype, largest = count;
    }
  }
  if (real || !integer || node.type->gives == Gives::real) return real.value_or(f32);
  for (const float number : numbers) {
    if (std::abs(number) >= 0x1p24F && std::abs(number) <= 0x1p63F)
      reject("a number of {} may have been rounded, so it cannot meet integers; cast those, or make it a tensor",
             number);
  }
  if (!std::ranges::all_of(numbers, plugin::is_whole)) return f32;
  const auto is_truth = [&](float number) { return node.is("select") && (number == 0 || number == 1); };
  return integer == DType::boolean && !std::ranges::all_of(numbers, is_truth) ? DType::i64 : *integer;
}

DType result_type(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.is("cast")) {
    const std::optional<DType> to = parse_dtype(node.settings.word("to"));
    if (!to) reject("to is '{:.100}', but must be a type, such as f16, i64 or bool", node.settings.word("to"));
    require_elementwise_type({"cast", "its result"}, *to);
    return *to;
  }
  const DType common = common_type(node, nodes);
  if (node.type->gives == Gives::integer && is_real(common))
    reject("it takes integers, but its values are {}", name_of(common));
  return node.type->gives == Gives::boolean ? DType::boolean : common;
}

}  // namespace

std::vector<NodeType> elementwise_types() {
  std::vector<NodeType> types;
  const auto add = [&](std::string_view name, int count, Gives gives, Op step) -> NodeType& {
    NodeType& type = types.emplace_back(
        NodeType{name, NodeKind::elementwise,
                 count == 1 ? std::vector<std::string_view>{"x"} : std::vector<std::string_view>{"a", "b"}});
    type.gives = gives, type.step = step;
    return type;
  };
  const auto add_steps = [&](Gives gives, std::initializer_list<Op> steps) {
    for (const Op step : steps) add(name_in(plugin::op_names, step), arity(step), gives, step);
  };
  const auto add_spelt = [&](std::string_view name, int count, Gives gives, NodeType::Spell spell) {
    add(name, count, gives, Op::identity).spell = spell;
  };
  using Values = NodeType::Values;

  add_steps(Gives::same, {Op::negate, Op::abs, Op::add, Op::subtract, Op::multiply, Op::minimum, Op::maximum});
  add_steps(Gives::real, {Op::sqrt, Op::exp, Op::log, Op::tanh, Op::erf, Op::sin, Op::cos, Op::divide, Op::power});
  add_steps(Gives::integer, {Op::floor_divide, Op::remainder});
  add_steps(Gives::boolean, {Op::less, Op::less_equal, Op::equal});
  add_spelt("rsqrt", 1, Gives::real,
            [](Program& program, const Values& x) { return raise(program, x[0], -0.5F), program.size - 1; });
  add_spelt("greater", 2, Gives::boolean, swapped<Op::less>);
  add_spelt("greater_equal", 2, Gives::boolean, swapped<Op::less_equal>);
  add_spelt("not_equal", 2, Gives::boolean,
            [](Program& program, const Values& x) { return is_zero(program, program.apply(Op::equal, x[0], x[1])); });
  add_spelt("logical_not", 1, Gives::boolean, [](Program& program, const Values& x) { return is_zero(program, x[0]); });
  add_spelt("logical_and", 2, Gives::boolean, logic<Op::maximum>);
  add_spelt("logical_or", 2, Gives::boolean, logic<Op::minimum>);
  add_spelt("logical_xor", 2, Gives::boolean, logic<Op::equal>);
  add("cast", 1, Gives::same, Op::identity).attributes = {{"to", AttributeSchema::Kind::word}};
  for (const std::string_view name : activation_names) {
    const Op step = plugin::op_of(*parse_activation(name));
    NodeType& type = add(name, 1, step == Op::identity ? Gives::same : Gives::real, step);
    if (step == Op::leaky_relu) type.scalars = {slope_scalar};
  }
  types.insert(
      types.end(),
      {{.name = "select", .kind = NodeKind::elementwise, .inputs = {"condition", "a", "b"}, .step = Op::select},
       {.name = "clamp",
        .kind = NodeKind::elementwise,
        .inputs = {"x", "low", "high"},
        .spell =
            [](Program& program, const Values& x) {
              return program.apply(Op::minimum, program.apply(Op::maximum, x[0], x[1]), x[2]);
            }},
       {.name = "batch_norm",
        .kind = NodeKind::elementwise,
        .inputs = {"x", "scale", "bias", "mean", "variance"},
        .scalars = {{"epsilon", 1e-5F}}}});
  return types;
}

std::vector<std::size_t> tensor_operands(const GraphNode& node, std::span<const GraphNode> nodes) {
  if (node.is("batch_norm")) return {node.operands[0]};
  std::vector<std::size_t> tensors = node.operands;
  std::erase_if(tensors, [&](std::size_t index) { return nodes[index].number().has_value(); });
  return tensors;
}

Tensor elementwise_tensor(const GraphNode& node, std::span<const GraphNode> nodes) {
  for (const auto& [name, value] : node.settings.scalars) {
    if (!std::isfinite(static_cast<float>(value))) reject("{} is {}, but must be finite in f32", name, value);
  }
  if (node.is("batch_norm")) check_batch_norm(node, nodes);
  std::vector<Operand> tensors;
  for (const std::size_t index : tensor_operands(node, nodes)) {
    require_elementwise_type({node.type->name, nodes[index].name()}, nodes[index].tensor.dtype);
    tensors.push_back({nodes[index].name(), {f32, nodes[index].tensor.shape, nodes[index].tensor.strides}});
  }
  if (tensors.empty()) reject("one of its operands must be no number");
  Tensor result = broadcast_together("pointwise", tensors);
  result.dtype = node.is("batch_norm") ? nodes[node.operands[0]].tensor.dtype : result_type(node, nodes);
  return result;
}

void append_steps(Program& program, const GraphNode& node, std::span<const GraphNode> nodes,
                  const std::function<int(std::size_t)>& load) {
  const NodeType& type = *node.type;
  const DType natural = result_type(node, nodes);
  NodeType::Values values{load(node.operands[0])};
  if (node.is("cast")) return append_cast(program, values[0], natural);
  if (const std::optional<float> exponent = nodes[node.operands.back()].number(); exponent && node.is("power")) {
    const bool real = is_real(nodes[node.operands[0]].tensor.dtype);
    return raise(program, real ? values[0] : program.apply(Op::to_f32, values[0]), *exponent);
  }
  for (std::size_t at = 1; at < node.operands.size(); ++at) values[at] = load(node.operands[at]);
  if (!type.scalars.empty()) values[1] = program.constant(node.scalar(type.scalars[0]));
  const int result =
      type.spell != nullptr ? type.spell(program, values) : program.apply(type.step, values[0], values[1], values[2]);

  // Integers are computed in 64 bits, and two whole numbers would be taken for integers.
  const bool may_overflow = type.spell == nullptr && type.step != Op::identity &&
                            (type.step <= Op::multiply || type.step == Op::floor_divide);
  const bool of_numbers = node.is("select") && tensor_operands(node, nodes).size() == 1;
  if (is_real(natural) ? of_numbers : may_overflow && natural != DType::i64)
    append_cast(program, result, is_real(natural) ? f32 : natural);
}

}  // namespace strop::detail
