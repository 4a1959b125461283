#include "kernels/case.hpp"

#include <algorithm>

#include "formats/npy.hpp"
#include "support/dice.hpp"

namespace strop::test {

Case::Case(Problem given, Data kind) : problem(std::move(given)), data(kind) {
  Dice dice(hash_of(problem.key()));
  for (const Operand& operand : problem.operands()) {
    if (operand.output) continue;
    std::vector<float> values(element_count(operand.tensor));
    for (float& value : values) value = data == Data::random ? dice.real() : static_cast<float>(dice.between(-3, 3));
    assign(operand.name, values);
  }
}

Case& Case::assign(const std::string& operand, const std::vector<float>& values) {
  inputs[operand] = formats::scatter(problem.tensor(operand), values);
  return *this;
}

Case& Case::fill(const std::string& operand, float value) {
  return assign(operand, std::vector<float>(element_count(problem.tensor(operand)), value));
}

Case& Case::set(const std::string& operand, const Dims& index, float value) {
  const Dims& shape = problem.tensor(operand).shape;
  std::int64_t position = 0;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) position = position * shape[dim] + index.at(dim);
  std::vector<float> all = values(operand);
  all.at(position) = value;
  note += " with " + std::to_string(value) + " in " + operand;
  return assign(operand, all);
}

Case& Case::expect(float everywhere) {
  expected.emplace(element_count(output().tensor), everywhere);
  return *this;
}

Case& Case::share(const std::string& input, const std::string& owner) {
  owners[input] = owner;
  if (inputs.contains(owner)) inputs[input] = inputs[owner];
  note += " where " + input + " is " + owner;
  return *this;
}

std::vector<float> Case::values(const std::string& operand) const {
  return formats::gather(problem.tensor(operand), inputs.at(operand)).values;
}

const Operand& Case::output() const { return *std::ranges::find(problem.operands(), true, &Operand::output); }

bool is_piecewise_linear(const Problem& problem) {
  return std::ranges::all_of(problem.attributes(), [](const Attribute& attribute) {
    return attribute.name != "activation" || attribute.text.find("relu") != std::string::npos;
  });
}

}  // namespace strop::test
