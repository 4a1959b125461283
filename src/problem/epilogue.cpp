#include "problem/epilogue.hpp"

#include "problem/fail.hpp"

namespace strop::detail {

void add_channel_vector(ProblemBuilder& problem, std::string_view name, std::int64_t channels, DType usual) {
  if (!problem.given().has(name)) return;
  const std::optional<Tensor> given = problem.given().optional(name);
  problem.add(name, given ? broadcast(problem.role(name), *given, {channels}) : row_major(usual, {channels}));
}

bool add_activation(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const std::string_view name = given.word("activation");
  const std::optional<Activation> activation = name.empty() ? Activation::none : parse_activation(name);
  if (!activation) {
    reject("{}: activation is '{:.100}', but must be one of {}", given.operation, name,
           fmt::join(activation_names, ", "));
  }
  if (activation == Activation::none) return false;
  problem.attribute("activation", {}, std::string(name));
  if (activation != leaky_relu) return true;
  const float slope = problem.value_of("slope");
  if (!std::isfinite(slope)) reject("{}: leaky_relu's slope is {}, but must be finite", given.operation, slope);
  problem.scalar("slope", slope);
  return true;
}

std::span<const std::string_view> add_program(ProblemBuilder& problem, bool has_integers) {
  using namespace plugin;
  const Description& given = problem.given();
  const std::string text(given.word("program"));
  Program program;
  try {
    program = ProgramParser::parse(text);
  } catch (const Error& error) {
    reject("{}: {}", given.operation, error.what());
  }
  std::size_t count = 0;
  for (std::size_t index = 0; index < program_operand_names.size(); ++index) {
    const std::string_view name = program_operand_names[index];
    const auto is_it = [&](const Step& step) { return step.op == Op::operand && step.value == index; };
    if (std::ranges::none_of(std::span(program.steps, program.size), is_it)) {
      if (given.has(name)) reject("{}: {} is given, but no program reads it", given.operation, name);
    } else if (count++ != index) {
      reject("{}: the program reads {}, but not {}", given.operation, name, program_operand_names[index - 1]);
    }
  }
  if (!program.empty()) problem.attribute("program", {}, to_string(program));
  for (const Step& step : std::span(program.steps, program.size)) has_integers |= step.op >= Op::to_integer;
  if (has_integers && problem.schema().attribute("integers") == nullptr)
    reject("{}: its program has a step for integers, which only a pointwise problem can take", given.operation);
  problem.flag("integers", has_integers);
  return std::span(program_operand_names).first(count);
}

void add_epilogue_program(ProblemBuilder& problem, std::int64_t channels, bool has_addend,
                          const std::function<Tensor(Role, Tensor)>& fit) {
  for (const std::string_view name : add_program(problem)) {
    const Role role = problem.role(name);
    const Tensor& tensor = problem.given().tensor(name);
    const bool vector = tensor.shape.size() <= 1;
    if (!vector && std::exchange(has_addend, true)) {
      reject("{}: {} has shape {}, but only one operand of an epilogue may be more than a vector", role.operation, name,
             tensor.shape);
    }
    problem.add(name, vector ? broadcast(role, tensor, {channels}) : fit(role, tensor));
  }
}

}  // namespace strop::detail
