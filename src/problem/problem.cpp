#include "strop/problem.hpp"

#include <cmath>
#include <cstdlib>

#include "problem/fail.hpp"
#include "problem/hash.hpp"
#include "problem/layout.hpp"
#include "problem/operation.hpp"
#include "strop/names.hpp"

namespace strop {

std::string_view Problem::operation() const { return data_->schema->name; }
std::span<const Operand> Problem::operands() const { return data_->operands; }
std::span<const Attribute> Problem::attributes() const { return data_->attributes; }
std::span<const Scalar> Problem::scalars() const { return data_->scalars; }
double Problem::flops() const { return data_->schema->flops(*this); }
double Problem::least_bytes() const { return data_->schema->least_bytes(*this); }

const Operand* Problem::find(std::string_view name) const {
  const auto found = std::ranges::find(data_->operands, name, &Operand::name);
  return found == data_->operands.end() ? nullptr : &*found;
}

const Tensor& Problem::tensor(std::string_view name) const {
  if (const Operand* operand = find(name)) return operand->tensor;
  detail::reject("{}: the problem has no operand named {}", operation(), name);
}

bool Problem::operator==(const Problem& other) const {
  const detail::ProblemData& theirs = *other.data_;
  return data_ == other.data_ || (data_->hash == theirs.hash && data_->schema == theirs.schema &&
                                  data_->operands == theirs.operands && data_->attributes == theirs.attributes);
}

namespace detail {

ProblemBuilder::ProblemBuilder(const Schema& schema) : data_(std::make_shared<ProblemData>()) {
  data_->schema = &schema;
  data_->operands.reserve(6);
  data_->attributes.reserve(8);
}

void ProblemBuilder::input(std::string_view name, Tensor tensor) {
  canonicalize(tensor);
  data_->operands.push_back({std::string(name), std::move(tensor), false});
}

void ProblemBuilder::output(std::string_view name, Tensor tensor) {
  if (tensor.constant) reject("{}: {} is an output, so it cannot be constant", data_->schema->name, name);
  require_distinct_elements({data_->schema->name, name}, tensor);
  canonicalize(tensor);
  data_->operands.push_back({std::string(name), std::move(tensor), true});
}

void ProblemBuilder::attribute(std::string_view name, Dims values) {
  data_->attributes.push_back({std::string(name), std::move(values)});
}

void ProblemBuilder::flag(std::string_view name, bool set) {
  if (set) attribute(name, {1});
}

void ProblemBuilder::scalar(std::string_view name, double value) { data_->scalars.push_back({name, value}); }

void ProblemBuilder::channel_vector(std::string_view name, const EpilogueOperand& operand, std::int64_t channels,
                                    DType usual) {
  if (!operand) return;
  const std::optional<Tensor>& given = operand.tensor();
  const Role role{data_->schema->name, name};
  input(name, given ? broadcast(role, validated(role, *given), {channels}) : row_major(usual, {channels}));
}

void ProblemBuilder::activation(const Epilogue& epilogue) {
  if (epilogue.activation == Activation::none) return;
  const std::string_view name = name_of(epilogue.activation);
  if (parse_activation(name) != epilogue.activation) {
    reject("{}: {} names no activation", data_->schema->name, static_cast<int>(epilogue.activation));
  }
  data_->attributes.push_back({"activation", {}, std::string(name)});
  if (epilogue.activation != leaky_relu) return;
  if (!std::isfinite(epilogue.slope)) {
    reject("{}: leaky_relu's slope is {}, but must be finite", data_->schema->name, epilogue.slope);
  }
  scalar("slope", epilogue.slope);
}

void ProblemBuilder::tf32(bool allowed) {
  if (!allowed || data_->operands[0].tensor.dtype != f32 || data_->operands[1].tensor.dtype != f32) return;
  // As in cuBLAS and cuDNN. It changes the key, so what is tuned under it says nothing of TF32's kernels.
  const char* override = std::getenv("NVIDIA_TF32_OVERRIDE");
  flag("tf32", override == nullptr || std::string_view(override) != "0");
}

Problem ProblemBuilder::finish() { return seal(std::move(data_)); }

Problem seal(std::shared_ptr<ProblemData> data) {
  Hash hash;
  for (const Operand& operand : data->operands) {
    hash.mix_all(operand.tensor.shape);
    hash.mix_all(operand.tensor.strides);
    hash.mix(operand.tensor.dtype);
  }
  for (const Attribute& attribute : data->attributes) hash.mix_all(attribute.values);
  data->hash = hash.value;
  return Problem(std::move(data));
}

double operand_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Operand& operand : problem.operands()) bytes += distinct_bytes(operand.tensor);
  return bytes;
}

}  // namespace detail
}  // namespace strop
