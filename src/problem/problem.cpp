#include "strop/problem.hpp"

#include "problem/fail.hpp"
#include "problem/hash.hpp"
#include "problem/layout.hpp"
#include "problem/problem_data.hpp"
#include "strop/plugin/program_text.hpp"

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

Domain domain_of(const Problem& problem, std::string_view input) {
  using namespace plugin;
  const Domain usual = problem.data().schema->operand(input)->domain;
  const Attribute* text = problem.data().attribute("program");
  if (text == nullptr) return usual;
  const Program program = ProgramParser::parse(text->text);
  StepSet positive = 0;
  for (int i = program.size - 1; i > 0; --i) {
    const Step& step = program.steps[i];
    if (step.op == Op::operand && program_operand_names[step.value] == input)
      return has(positive, i) ? Domain::positive : usual;
    if (has(positive, i) || step.op == Op::sqrt) positive |= read_by(step);
    if (step.op == Op::log || step.op == Op::power) positive |= only(step.a);
    if (step.op == Op::divide || step.op >= Op::floor_divide) positive |= only(step.b);
  }
  return has(positive, 0) ? Domain::positive : usual;
}

double operand_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Operand& operand : problem.operands()) bytes += distinct_bytes(operand.tensor);
  return bytes;
}

}  // namespace detail
}  // namespace strop
