#include "graph/chain.hpp"

#include <utility>

#include "operations/list.hpp"
#include "strop/plugin/program_text.hpp"

namespace strop::detail {

std::optional<View> as_vector(const View& view, std::size_t after) {
  View vector{view.slot, view.tensor};
  vector.tensor.shape = {1};
  vector.tensor.strides = {0};
  for (std::size_t dim = 0; dim < view.tensor.shape.size(); ++dim) {
    if (view.tensor.shape[dim] == 1) continue;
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
  if (schema_->attribute("activation") == nullptr || !program.empty()) return false;
  if (link.scale || link.bias)
    return schema_->product ? take_in_product(link, fold) : is_pointwise() && take_in_pointwise(link);
  if (link.activation == Activation::none) return true;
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

Description Chain::description() const {
  Description description = settings;
  description.operation = schema_->name;
  for (const auto& [role, view] : operands) description.operands.push_back({std::string(role), view.tensor});
  if (!program.empty()) description.attributes.push_back({"program", {}, plugin::to_string(program)});
  return description;
}

}  // namespace strop::detail
