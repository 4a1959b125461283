#include "common/bound_definitions.hpp"

namespace strop {
namespace {

static_assert(exact_rank == max_rank);

ExactShape shape_of(const Tensor& tensor, std::size_t rank = max_rank) {
  ExactShape shape{{}, static_cast<int>(std::min(rank, tensor.shape.size()))};
  std::ranges::copy(tensor.shape, shape.sizes);
  return shape;
}

}  // namespace

Checked::Checked(const plugin::Problem& problem)
    : tolerance_(problem),
      given_data_(problem.scalar("given_data", 0)),
      output_type_(problem.scalar("output_type", 0)) {
  for (const strop_tensor* tensor : std::span(problem.raw().tensors, problem.raw().tensor_count)) {
    const std::string name = tensor->name;
    if ((tensor->flags & STROP_TENSOR_OUTPUT) == 0) continue;
    if (const auto own = problem.find(magnitudes_.empty() ? "magnitude" : name + "_magnitude"))
      magnitudes_.emplace_back(problem.operand(name).slot, own->slot);
  }
}

ExactTensor Checked::tensor(const std::optional<plugin::Operand>& operand, const plugin::Arguments& arguments) const {
  if (!operand) return {};
  ExactTensor tensor{operand->address(arguments), nullptr, operand->dtype, {}};
  std::ranges::copy(operand->strides, tensor.strides);
  for (const auto& [output, own] : magnitudes_) {
    if (output == operand->slot) tensor.magnitudes = static_cast<float*>(arguments.tensors[own]);
  }
  return tensor;
}

Items items_of(const plugin::Pointwise& problem) { return {problem.count(), 1, {}}; }
Items items_of(const plugin::Norm& problem) { return {problem.sets(), problem.members(), {}}; }
Items items_of(const plugin::Reduce& problem) { return {problem.outputs(), problem.terms(), {}}; }
Items items_of(const plugin::Resample& problem) { return {count_of(problem.y), problem.most_taps(), {}}; }
Items items_of(const plugin::Indexed& problem) {
  return {count_of(problem.y), problem.updates ? problem.indices.shape.back() : 0, {}};
}
Items items_of(const plugin::Pad& problem) { return {count_of(problem.y), 1, {}}; }
Items items_of(const plugin::Range& problem) { return {count_of(problem.y), 1, {}}; }
Items items_of(const plugin::Cumsum& problem) { return {problem.rows(), problem.columns(), {}}; }
Items items_of(const plugin::Attention& problem) {
  return {.items = count_of(problem.y, 0, 3) * ceil_div(problem.value_depth(), AttentionDefinition::columns),
          .terms = std::int64_t{problem.keys()} * (problem.depth() + AttentionDefinition::columns) / 8,
          .tolerance = {},
          .alone = true};
}
Items items_of(const plugin::ScaledGemm& problem) {
  constexpr int side = ScaledGemmDefinition::side;
  const int width = ScaledGemmDefinition::columns_of_item(problem.d_scale.has_value(), problem.epilogue.gated);
  return {.items = (problem.ends ? 1 : problem.batches()) * ceil_div(problem.m(), side) * ceil_div(problem.n(), width),
          .terms = (problem.k() / 16 + 1) * side * width,
          .tolerance = {},
          .alone = true};
}
Items items_of(const plugin::Quantise& problem) {
  return {problem.blocks(), problem.block_rows * problem.block_columns, {}};
}

PointwiseDefinition definition_of(const plugin::Pointwise& problem, const Checked& checked,
                                  const plugin::Arguments& arguments) {
  const auto bound = [&](const std::optional<plugin::Operand>& operand) { return checked.tensor(operand, arguments); };
  PointwiseDefinition definition{items_of(problem),
                                 shape_of(problem.out),
                                 bound(problem.x),
                                 bound(problem.scale),
                                 bound(problem.variance),
                                 bound(problem.bias),
                                 bound(problem.out),
                                 {},
                                 plugin::op_of(problem.activation),
                                 problem.alpha.value(arguments),
                                 problem.epsilon.value(arguments),
                                 problem.slope.value(arguments),
                                 problem.program};
  std::ranges::transform(problem.operands, definition.operands, bound);
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

NormDefinition definition_of(const plugin::Norm& problem, const Checked& checked, const plugin::Arguments& arguments) {
  using Kind = plugin::Norm::Kind;
  const auto bound = [&](const std::optional<plugin::Operand>& operand) { return checked.tensor(operand, arguments); };
  NormDefinition definition{items_of(problem),
                            shape_of(problem.x),
                            shape_of(problem.x, problem.set_rank),
                            bound(problem.x),
                            bound(problem.residual),
                            bound(problem.weight),
                            bound(problem.bias),
                            bound(problem.y),
                            bound(problem.sum),
                            bound(problem.inverse_deviation),
                            bound(problem.statistics),
                            {},
                            problem.kind == Kind::standard,
                            problem.kind >= Kind::softmax,
                            problem.kind == Kind::log_softmax,
                            problem.affine,
                            plugin::op_of(problem.activation),
                            problem.eps.value(arguments),
                            problem.slope.value(arguments),
                            problem.program,
                            problem.statistics ? problem.statistics->shape[1] : 0,
                            problem.statistics ? problem.statistics->shape[2] / problem.x.shape[1] : 0,
                            bound(problem.y_scale),
                            checked.output_type(problem.y, arguments),
                            problem.block};
  std::ranges::transform(problem.operands, definition.operands, bound);
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

ReduceDefinition definition_of(const plugin::Reduce& problem, const Checked& checked,
                               const plugin::Arguments& arguments) {
  using Kind = plugin::Reduce::Kind;
  const Kind kind = problem.kind;
  const double sign = kind == Kind::min ? -1 : kind == Kind::max || kind == Kind::argmax ? 1 : 0;
  return {items_of(problem),
          shape_of(problem.x),
          shape_of(problem.y),
          checked.tensor(problem.x, arguments),
          checked.tensor(problem.y, arguments),
          kind == Kind::mean,
          kind == Kind::norm,
          sign};
}

ResampleDefinition definition_of(const plugin::Resample& problem, const Checked& checked,
                                 const plugin::Arguments& arguments) {
  const auto& [x, y, sampling, largest, axes] = problem;
  return {items_of(problem), shape_of(y), checked.tensor(x, arguments), checked.tensor(y, arguments),
          sampling,          largest,     {axes[0], axes[1], axes[2]}};
}

IntegersDefinition definition_of(const WithIntegers& problem, const Checked& checked,
                                 const plugin::Arguments& arguments) {
  const auto bound = [&](const plugin::Operand& operand) { return checked.tensor(operand, arguments); };
  IntegersDefinition definition{items_of(problem), shape_of(problem.out), bound(problem.x), bound(problem.out), {},
                                problem.program};
  std::ranges::transform(problem.operands, definition.operands, bound);
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

IndexDefinition definition_of(const plugin::Indexed& problem, const Checked& checked,
                              const plugin::Arguments& arguments) {
  const auto bound = [&](const std::optional<plugin::Operand>& operand) { return checked.tensor(operand, arguments); };
  return {items_of(problem),      shape_of(problem.y, problem.axis()),
          bound(problem.x),       bound(problem.indices),
          bound(problem.updates), bound(problem.y),
          problem.size(),         problem.y.shape.back(),
          !problem.updates};
}

PadDefinition definition_of(const plugin::Pad& problem, const Checked& checked, const plugin::Arguments& arguments) {
  PadDefinition definition{items_of(problem),
                           shape_of(problem.y),
                           checked.tensor(problem.x, arguments),
                           checked.tensor(problem.y, arguments),
                           {},
                           {},
                           problem.border,
                           problem.fill(arguments)};
  std::ranges::copy(problem.x.shape, definition.sizes);
  std::ranges::copy(problem.before, definition.before);
  return definition;
}

RangeDefinition definition_of(const plugin::Range& problem, const Checked& checked,
                              const plugin::Arguments& arguments) {
  return {items_of(problem), checked.tensor(problem.y, arguments), problem.start, problem.step};
}

CumsumDefinition definition_of(const plugin::Cumsum& problem, const Checked& checked,
                               const plugin::Arguments& arguments) {
  return {items_of(problem), shape_of(problem.x), checked.tensor(problem.x, arguments),
          checked.tensor(problem.y, arguments)};
}

AttentionDefinition definition_of(const plugin::Attention& problem, const Checked& checked,
                                  const plugin::Arguments& arguments) {
  const auto bound = [&](const std::optional<plugin::Operand>& operand) { return checked.tensor(operand, arguments); };
  AttentionDefinition definition{items_of(problem),
                                 bound(problem.q),
                                 bound(problem.k),
                                 bound(problem.v),
                                 bound(problem.mask),
                                 bound(problem.lengths),
                                 bound(problem.pages),
                                 bound(problem.y),
                                 bound(problem.log_sum_exp),
                                 problem.band,
                                 problem.heads(),
                                 problem.group(),
                                 problem.keys(),
                                 problem.depth(),
                                 problem.value_depth(),
                                 static_cast<int>(problem.k.shape[2]),
                                 static_cast<int>(problem.k.shape[0]),
                                 problem.mask_period(),
                                 problem.scale.value(arguments),
                                 checked.given_data(arguments)};
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

ScaledGemmDefinition definition_of(const plugin::ScaledGemm& problem, const Checked& checked,
                                   const plugin::Arguments& arguments) {
  static_assert(ScaledGemmDefinition::output_block == plugin::ScaledGemm::output_block);
  const auto bound = [&](const std::optional<plugin::Operand>& operand) { return checked.tensor(operand, arguments); };
  const auto factor = [&](const plugin::Factor& of) {
    return ExactFactor{bound(of.values),
                       bound(of.scale),
                       bound(of.zero),
                       of.line_block,
                       of.has_depth_blocks() ? of.depth_block : problem.k(),
                       of.packed};
  };
  const plugin::Epilogue& epilogue = problem.epilogue;
  ScaledGemmDefinition definition{items_of(problem),
                                  shape_of(problem.d, problem.batch_rank()),
                                  problem.m(),
                                  problem.n(),
                                  problem.k(),
                                  factor(problem.a),
                                  factor(problem.b),
                                  bound(epilogue.bias),
                                  bound(epilogue.addend),
                                  bound(problem.d),
                                  bound(problem.d_scale),
                                  bound(problem.ends),
                                  bound(problem.rows),
                                  {},
                                  problem.a.lines(),
                                  checked.output_type(problem.d, arguments),
                                  plugin::op_of(epilogue.activation),
                                  epilogue.gated,
                                  0,
                                  epilogue.alpha.value(arguments),
                                  epilogue.program_has_addend ? 0 : epilogue.beta.value(arguments),
                                  epilogue.slope.value(arguments),
                                  epilogue.program};
  for (unsigned which = 0; which < epilogue.operands.size(); ++which) {
    definition.operands[which] = bound(epilogue.operands[which]);
    if (epilogue.operands[which].shape.size() == 1) definition.vectors |= 1U << which;
  }
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

QuantiseDefinition definition_of(const plugin::Quantise& problem, const Checked& checked,
                                 const plugin::Arguments& arguments) {
  QuantiseDefinition definition{items_of(problem),
                                shape_of(problem.x),
                                shape_of(problem.scale),
                                checked.tensor(problem.x, arguments),
                                checked.tensor(problem.y, arguments),
                                checked.tensor(problem.scale, arguments),
                                checked.output_type(problem.y, arguments),
                                problem.is_given,
                                problem.rows(),
                                problem.block_rows,
                                problem.block_columns};
  definition.tolerance = checked.tolerance(arguments);
  return definition;
}

}  // namespace strop
