#include "graph/chain.hpp"

#include <utility>

#include "operations/list.hpp"
#include "problem/layout.hpp"
#include "strop/plugin/program_text.hpp"

namespace strop::detail {

std::optional<View> as_vector(const View& view, std::size_t after) {
  View vector{view.slot, view.tensor};
  vector.tensor.shape = {1};
  vector.tensor.strides = {0};
  for (std::size_t dim = 0; dim < view.tensor.shape.size(); ++dim) {
    if (view.tensor.shape[dim] == 1 || (view.tensor.strides[dim] == 0 && view.tensor.shape[dim] != 0)) continue;
    if (view.tensor.shape.size() - 1 - dim != after) return std::nullopt;
    vector.tensor.shape = {view.tensor.shape[dim]};
    vector.tensor.strides = {view.tensor.strides[dim]};
  }
  return vector;
}

Chain::Chain(const Schema& schema, Description settings, std::map<std::string_view, View> given)
    : operands(std::move(given)), settings(std::move(settings)), schema_(&schema) {
  after_channels_ = schema.after_channels(description());
}

Chain Chain::pointwise(View x, const Link& link) {
  Chain chain(schema_named("pointwise"), {}, {{"x", std::move(x)}});
  chain.take(link, {});
  return chain;
}

bool Chain::take(const Link& link, const Fold& fold) {
  const bool only_widens = !link.scale && !link.bias && link.activation == Activation::none;
  if ((schema_->attribute("activation") == nullptr && !(only_widens && schema_->product)) || !program.empty() ||
      is_quantised() || settings.flag("gated") || has_integers() || has("ends"))
    return false;
  if (link.scale || link.bias)
    return schema_->product ? take_in_product(link, fold) : is_pointwise() && take_in_pointwise(link);
  if (only_widens) return true;
  if (activated()) return false;
  settings.attributes.push_back({"activation", {}, std::string(name_of(link.activation))});
  settings.scalars.emplace_back("slope", link.slope);
  return true;
}

bool Chain::take_in_pointwise(const Link& link) {
  if (activated() || has("bias") || (link.scale && has("scale"))) return false;
  if (link.scale) operands["scale"] = *link.scale;
  if (link.bias) operands["bias"] = *link.bias;
  return true;
}

bool Chain::take_in_product(const Link& link, const Fold& fold) {
  const auto per_channel = [&](const std::optional<View>& operand) {
    return operand && !activated() && after_channels_ ? as_vector(*operand, *after_channels_) : std::nullopt;
  };
  const std::optional<View> scale = per_channel(link.scale);
  const std::optional<View> bias = per_channel(link.bias);
  if (link.scale && (!scale || schema_->operand("scale") == nullptr || has_addend_)) return false;
  if (link.bias && !bias) {
    if (has_addend_ || (activated() && schema_->attribute("residual_after_activation") == nullptr)) return false;
    operands[schema_->in_place()] = *link.bias;
    if (activated()) settings.attributes.push_back({"residual_after_activation", {1}});
    has_addend_ = true;
    return true;
  }

  // (sum * a + b) * c + d = sum * (a * c) + (b * c + d)
  const std::optional<View> factor = scale && has("scale") ? fold(".factor", operands["scale"], {scale}) : scale;
  if (scale && !factor) return false;
  const std::optional<View> offset = has("bias") ? fold(".offset", operands["bias"], {scale, bias}) : bias;
  if (has("bias") && !offset) return false;
  if (factor) operands["scale"] = *factor;
  if (offset) operands["bias"] = *offset;
  return true;
}

std::optional<int> Chain::load(const View& view) {
  using namespace plugin;
  if (is_pointwise() && !has_formula() && view == operands.at("x")) return 0;
  const std::optional<View> vector = after_channels_ ? as_vector(view, *after_channels_) : std::nullopt;
  View operand = vector.value_or(view);
  const bool addend = after_channels_ && !vector;
  if (addend && operand.tensor.shape.size() == 1) {  // It would be taken for a vector.
    operand.tensor.shape.insert(operand.tensor.shape.begin(), 1);
    operand.tensor.strides.insert(operand.tensor.strides.begin(), 0);
  }
  unsigned count = 0;
  for (int i = 0; i < program.size; ++i) {
    if (program.steps[i].op == Op::operand && operands[program_operand_names[count++]] == operand) return i;
  }
  if (count == Program::most_operands || (addend && std::exchange(has_addend_, true))) return std::nullopt;
  operands[program_operand_names[count]] = std::move(operand);
  return program.leaf(Op::operand, count);
}

std::optional<int> Chain::compute(const Chain& other) {
  using namespace plugin;
  // A formula has up to seven steps, and the node that asks up to fifteen more.
  if (program.size + other.program.size + 22 > Program::most_steps) return std::nullopt;
  bool loaded = true;
  const auto operand = [&](std::string_view role) {
    const std::optional<int> step = load(other.operands.at(role));
    loaded &= step.has_value();
    return step.value_or(0);
  };
  std::array<int, Program::most_steps> places{operand("x")};
  if (other.has("scale")) places[0] = program.apply(Op::multiply, places[0], operand("scale"));
  if (other.has("bias")) places[0] = program.apply(Op::add, places[0], operand("bias"));
  if (other.activated()) {
    const Op step = op_of(*parse_activation(other.settings.word("activation")));
    places[0] =
        program.apply(step, places[0], step == Op::leaky_relu ? program.constant(*other.settings.scalar("slope")) : 0);
  }
  for (int i = 1; i < other.program.size; ++i) {
    Step step = other.program.steps[i];
    for (unsigned char* read : {&step.a, &step.b, &step.c}) *read = static_cast<unsigned char>(places[*read]);
    places[i] = step.op == Op::operand ? operand(program_operand_names[step.value]) : program.push(step);
  }
  return loaded ? std::optional(places[other.program.size - 1]) : std::nullopt;
}

bool Chain::has_integers() const {
  const auto is_integer = [this](const auto& each) {
    const bool is_factor = schema_->product && is_byte_type(each.second.tensor.dtype) &&
                           !each.first.starts_with("arg") && each.first != "d";
    return !is_real(each.second.tensor.dtype) && !is_factor;
  };
  return std::ranges::any_of(operands, is_integer) ||
         std::ranges::any_of(std::span(program.steps, program.size),
                             [](const plugin::Step& step) { return step.op >= plugin::Op::to_integer; });
}

bool Chain::fits() const {
  using namespace plugin;
  // A product's kernel has a copy of its program for each sum of a thread. With these it takes ten seconds to compile.
  const auto is_bulky = [](const Step& step) {
    return step.op == Op::sin || step.op == Op::cos || step.op == Op::power;
  };
  if (program.size > Program::most_given ||
      (schema_->product && std::ranges::any_of(std::span(program.steps, program.size), is_bulky)))
    return false;
  if (!has_integers() || !has_formula()) return is_pointwise() || !has_integers();
  if (!is_pointwise()) return false;
  Chain plain = pointwise(operands.at("x"));
  return plain.compute(*this) && plain.program.size <= Program::most_given;
}

void Chain::settle() {
  if (!repeats.empty() && !program.empty()) return spread_repeats();
  if (is_pointwise() && is_fp8(operands.at("x").tensor.dtype) &&
      operands.at("x").tensor.dtype == operands.at("out").tensor.dtype)
    operands.at("x").tensor.dtype = operands.at("out").tensor.dtype = DType::u8;  // A view's copy.
  if (!is_pointwise() || !has_formula() || !has_integers()) return;
  Chain plain = pointwise(operands.at("x"));
  plain.compute(*this);
  plain.operands["out"] = operands.at("out");
  operands = std::move(plain.operands);
  settings = {};
  program = plain.program;
}

/// Each spatial dimension becomes two, along the second of which x stands still.
void Chain::spread_repeats() {
  operands["out"] = operands.extract("y").mapped();
  const Dims shape = operands["out"].tensor.shape;
  for (auto& [role, view] : operands) {
    Tensor& tensor = view.tensor;
    if (role != "x") tensor = broadcast({}, std::move(tensor), shape);
    for (auto dim = std::ssize(shape) - 1; dim >= 2; --dim) {
      const std::int64_t factor = repeats[dim - 2];
      tensor.shape[dim] = shape[dim] / factor;
      tensor.shape.insert(tensor.shape.begin() + dim + 1, factor);
      tensor.strides.insert(tensor.strides.begin() + dim + 1, role != "x" ? tensor.strides[dim] : 0);
      if (role != "x") tensor.strides[dim] *= factor;
    }
  }
  schema_ = &schema_named("pointwise");
  settings = {};
}

Description Chain::description() const {
  Description description = settings;
  description.operation = schema_->name;
  for (const auto& [role, view] : operands) description.operands.push_back({std::string(role), view.tensor});
  if (!program.empty()) description.attributes.push_back({"program", {}, plugin::to_string(program)});
  return description;
}

}  // namespace strop::detail
