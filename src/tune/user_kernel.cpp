#include "tune/user_kernel.hpp"

#include <cmath>
#include <utility>

#include "check/elements.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "runtime/text_file.hpp"
#include "strop/plugin/element.hpp"
#include "tune/user_headers.hpp"

namespace strop::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t most_elements = std::int64_t{1} << 40U;
/// Kernel Tuner's, for a kernel that has no `block_size_x`.
constexpr std::array<std::int64_t, 3> usual_block{256, 1, 1};

const KernelSpec& validated(const KernelSpec& spec) {
  validate(spec);
  return spec;
}

std::string name_of(const KernelSpec& spec) {
  if (!spec.name.empty()) return spec.name;
  const std::string& kernel = spec.launches.front().kernel_name;
  const std::string plain = kernel.substr(0, kernel.find_first_of("<[ "));
  return plain.substr(plain.rfind(':') + 1);
}

std::int64_t whole(const std::string& text, const Variables& variables, std::int64_t least, std::string_view what) {
  const Value value = Expression(text).evaluate(variables);
  const double number = value.is_number() ? value.number() : 0.5;
  if (std::trunc(number) != number || number < static_cast<double>(least) ||
      number > static_cast<double>(most_elements)) {
    reject("{} is '{}', which must give a whole number from {} to 2^40{}", what, text, least,
           value.is_number() ? fmt::format(", not {}", number) : "");
  }
  return value.integer();
}

/// An argument's data or its answer, in the argument's type.
std::vector<std::byte> encode_given(DType dtype, std::span<const double> plain, std::span<const long double> wide) {
  return wide.empty() ? encode_values(dtype, plain) : encode_values(dtype, wide);
}

std::string digest_of(std::span<const double> plain, std::span<const long double> wide) {
  // A long double has padding, so it counts as a double and what that leaves.
  std::vector<double> parts;
  for (const long double value : wide) {
    const auto rounded = static_cast<double>(value);
    parts.insert(parts.end(), {rounded, static_cast<double>(value - rounded)});
  }
  const std::span<const double> values = wide.empty() ? plain : parts;
  return digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

/// An absolute and a relative tolerance.
std::pair<double, double> usual_tolerance(DType dtype) {
  if (!is_real(dtype)) return {0, 0};
  switch (dtype) {
    case DType::f64: return {1e-10, 1e-9};
    case f32: return {1e-5, 1e-4};
    case f16: return {1e-3, 4e-3};
    case bf16: return {1e-2, 2e-2};
    default: plugin::refuse_type(dtype);
  }
}

}  // namespace

UserKernel::UserKernel(const KernelSpec& spec, const Target& target, const Family& family, const Script* script)
    : spec_(validated(spec)),
      family_(family),
      script_(script),
      name_(name_of(spec)),
      space_(script != nullptr ? script->space : spec.space(target)),
      subject_("", "") {
  if (space_.size() == 0) reject("{}: its restrictions leave no config", name_);
  const Config constants = constants_of(spec, target);
  variables_ = array_variables(constants, space_.parameters());
  Description& problem = outline_.problem;
  problem = {.operation = std::string(user_operation), .attributes = {{"name", {}, name_}}};
  if (!spec.types.empty())
    problem.attributes.push_back({"type", {}, std::string(strop::name_of(type_named(spec, "T")))});

  // The key has these in the form of a tensor's shape, so that they count as sizes among neighbours.
  Dims sizes;
  for (const std::string& size : spec.problem_size) sizes.push_back(whole(size, variables_, 1, "problem_size"));
  add_arguments();
  for (const KernelSpec::Argument& argument : spec.arguments) {
    const auto* count = std::get_if<std::int64_t>(constants.find(argument.name));
    const bool counts = is_scalar(argument) && !is_real(type_named(spec, argument.type));
    if (counts && count != nullptr) sizes.push_back(*count);
  }
  problem.attributes.push_back({"sizes", {}, fmt::format("[{}|]", fmt::join(sizes, ","))});
  subject_ = {problem_of(problem), target};
  add_source();
}

void UserKernel::add_arguments() {
  Description& problem = outline_.problem;
  for (const KernelSpec::Argument& argument : spec_.arguments) {
    const DType dtype = type_named(spec_, argument.type);
    if (is_scalar(argument)) {
      const long double value = variables_.at(argument.name).wide();
      encode_values(dtype, {&value, 1});  // Throws if it does not fit.
      problem.scalars.emplace_back(argument.name, static_cast<double>(value));
      continue;
    }
    const std::int64_t size = argument.size.empty()
                                  ? static_cast<std::int64_t>(data_size(argument))
                                  : whole(argument.size, variables_, 1, "the size of " + argument.name);
    for (const auto& [what, given] : {std::pair{"file", data_size(argument)}, {"answer", answer_size(argument)}}) {
      if (given != 0 && std::cmp_not_equal(given, size))
        reject("{} has {} elements, but its {} has {}", argument.name, size, what, given);
    }
    problem.operands.push_back({argument.name, {dtype, {size}, {size == 1 ? 0 : 1}}, argument.output});
  }
}

void UserKernel::add_source() {
  const fs::path file = fs::absolute(spec_.source);
  const std::string text = script_ != nullptr ? script_->variant(reference()).source : read_text_file(file);
  std::vector<std::string> options = spec_.compiler_options;
  options.push_back("-I" + file.parent_path().string());
  for (const fs::path& directory : spec_.include_paths) options.push_back("-I" + fs::absolute(directory).string());
  const UserHeaders included(spec_, text);
  std::string digests;
  for (const UserHeaders::File& header : included.files()) digests += digest(header.text);
  const std::string headers = digest(digests);

  std::vector<Attribute>& attributes = outline_.problem.attributes;
  attributes.push_back({"language", {}, language_of(spec_)});
  attributes.push_back({"path", {}, file.string()});
  attributes.push_back({"source", {}, text});
  attributes.push_back({"headers", {}, headers});
  attributes.push_back({"options", {}, fmt::to_string(fmt::join(options, "\n"))});

  const Config trusted = needs_reference() ? space_.at(reference()) : Config();
  // The version covers all that a result depends on but where the files lie, and which other configs there are.
  std::string facts =
      fmt::format("{} {} {} {} {} {} {} {} {}", family_.version(), language_of(spec_), script_ != nullptr ? "" : text,
                  headers, spec_.compiler_options, spec_.constants.to_string(), trusted.to_string(),
                  spec_.atol.value_or(-1), spec_.rtol.value_or(-1));
  std::vector<std::string> names;
  std::vector<std::string> symbols;
  for (const KernelSpec::Argument& argument : spec_.arguments) {
    const std::string_view type = strop::name_of(type_named(spec_, argument.type));
    attributes.push_back({argument.name + ".type", {}, std::string(type)});
    if (is_scalar(argument) && variables_.at(argument.name).is_integer())
      attributes.push_back({argument.name + ".integer", {variables_.at(argument.name).integer()}});
    names.push_back(argument.name);
    if (argument.constant_memory) symbols.push_back(argument.name);
    facts += fmt::format(" {} {} {} {:d}{:d}{:d} {} {}", argument.name, type, argument.value, argument.random,
                         argument.output, argument.constant_memory, digest_of(argument.data, argument.wide_data),
                         digest_of(argument.answer, argument.wide_answer));
  }
  if (script_ != nullptr) {
    const auto digested = [](std::span<const std::byte> bytes) {
      return digest({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    };
    for (const auto& [name, array] : script_->arrays) {
      facts += fmt::format(" {} {} {} {} {}", digested(array.data), digested(array.answer), array.checked,
                           array.atol.value_or(-1), array.rtol.value_or(-1));
    }
    facts += script_->steering.is_time ? "" : " all timed";
    attributes.push_back({"any_pointers", {1}});
  }
  attributes.push_back({"symbols", {}, fmt::to_string(fmt::join(symbols, "\n"))});
  attributes.push_back({"launches", {std::ssize(spec_.launches)}});
  for (std::size_t index = 0; index < spec_.launches.size(); ++index) {
    const auto& [kernel, problem_size, block, grid_div, shared_bytes, arguments] = spec_.launches[index];
    attributes.push_back({fmt::format("{}.kernel", index), {}, kernel});
    attributes.push_back(
        {fmt::format("{}.arguments", index), {}, fmt::to_string(fmt::join(arguments.value_or(names), "\n"))});
    facts +=
        fmt::format(" {} {} {} {} {} {}", kernel, problem_size, block, grid_div, shared_bytes, attributes.back().text);
  }
  version_ = digest(facts);
}

bool UserKernel::needs_reference() const {
  return std::ranges::any_of(spec_.arguments, [&](const KernelSpec::Argument& each) {
    if (!each.output || script_ == nullptr) return each.output && answer_size(each) == 0;
    const Script::Array& array = script_->arrays.at(each.name);
    return array.checked && array.answer.empty();
  });
}

Trial UserKernel::scripted_trial(Point point) const {
  const auto [source, options, kernel, grid, block, shared_bytes] = script_->variant(point);
  return {Candidate{name_, space_.at(point)}.name(),
          family_.info().name,
          "",
          {{"source", {}, source},
           {"options", {}, fmt::to_string(fmt::join(options, "\n"))},
           {"0.kernel", {}, kernel},
           {"0.grid", grid},
           {"0.block", block},
           {"0.shared_bytes", {shared_bytes}}}};
}

Trial UserKernel::trial(Point point) const {
  if (script_ != nullptr) return scripted_trial(point);
  const Config config = space_.at(point);
  Trial trial{Candidate{name_, config}.name(), family_.info().name, config.to_string()};
  Variables variables = variables_;
  define(variables, config);
  for (std::size_t index = 0; index < spec_.launches.size(); ++index) {
    const KernelSpec::Launch& launch = spec_.launches[index];
    const std::vector<std::string>& sizes = launch.problem_size.empty() ? spec_.problem_size : launch.problem_size;
    const auto number = [&](const std::string& text, std::int64_t least, std::string_view what) {
      return whole(text, variables, least, fmt::format("{}: {}", trial.name, what));
    };
    Dims grid(3, 1);
    Dims block(usual_block.begin(), usual_block.end());
    for (std::size_t dim = 0; dim < 3; ++dim) {
      const std::string usual = fmt::format("block_size_{}", "xyz"[dim]);
      const std::string& given = launch.block_size[dim];
      if (!given.empty() || config.find(usual) != nullptr)
        block[dim] = number(given.empty() ? usual : given, 1, "a block size");
      if (dim < sizes.size()) grid[dim] = number(sizes[dim], 1, "problem_size");
      const auto divide = [&](std::int64_t divisor) { grid[dim] = (grid[dim] + divisor - 1) / divisor; };
      for (const std::string& divisor : launch.grid_div[dim]) divide(number(divisor, 1, "a grid divisor"));
      if (launch.grid_div[dim].empty()) divide(block[dim]);
    }
    const std::int64_t shared = launch.shared_bytes.empty() ? 0 : number(launch.shared_bytes, 0, "the shared memory");
    trial.attributes.push_back({fmt::format("{}.grid", index), grid});
    trial.attributes.push_back({fmt::format("{}.block", index), block});
    trial.attributes.push_back({fmt::format("{}.shared_bytes", index), {shared}});
  }
  return trial;
}

Point UserKernel::reference() const {
  if (script_ != nullptr) return script_->reference;
  if (spec_.reference.empty()) return space_.default_index().value_or(0);
  Config config;
  for (const auto& [name, values, fallback] : space_.parameters()) config.set(name, fallback.value_or(values.front()));
  for (const auto& [name, value] : spec_.reference.entries()) config.set(name, value);
  if (const std::optional<Point> point = space_.find(Config::parse(config.to_string()))) return *point;
  reject("{}: the reference, {}, is not a legal config", name_, config.to_string());
}

CandidateSet UserKernel::set() const {
  CandidateSet set{name_, version_, Engine::native, space_, [this](Point point) { return trial(point); }};
  if (const std::optional<Point> usual = space_.default_index()) set.ranking.push_back(*usual);
  if (script_ != nullptr) set.steering = script_->steering;
  return set;
}

Fixture UserKernel::fixture(const KernelSpec::Argument& argument, const Tensor& tensor, std::size_t seed) const {
  const auto [atol, rtol] = usual_tolerance(tensor.dtype);
  if (script_ != nullptr) {
    const Script::Array& array = script_->arrays.at(argument.name);
    return {{array.data.begin(), array.data.end()},
            {array.answer.begin(), array.answer.end()},
            array.atol.value_or(atol),
            array.rtol.value_or(rtol),
            array.checked};
  }
  Fixture fixture{{},
                  encode_given(tensor.dtype, argument.answer, argument.wide_answer),
                  spec_.atol.value_or(atol),
                  spec_.rtol.value_or(rtol)};
  if (data_size(argument) != 0) {
    fixture.pattern = encode_given(tensor.dtype, argument.data, argument.wide_data);
  } else if (argument.random || (argument.value.empty() && !argument.output)) {
    fixture.pattern = random_pattern(tensor.dtype, tensor.shape.front(), seed);
  } else {
    const long double value = argument.value.empty() ? 0 : Expression(argument.value).evaluate(variables_).wide();
    fixture.pattern = encode_values(tensor.dtype, std::vector(1024, value));
  }
  return fixture;
}

Experiment UserKernel::experiment() const {
  Experiment experiment = outline_;
  for (const auto& [name, tensor, output] : outline_.problem.operands) {
    const KernelSpec::Argument& argument = *std::ranges::find(spec_.arguments, name, &KernelSpec::Argument::name);
    try {
      experiment.fixtures.push_back(fixture(argument, tensor, experiment.fixtures.size() + 1));
    } catch (const Error& error) {
      reject("{}: {}", name, error.what());
    }
  }
  if (needs_reference()) experiment.reference = trial(reference());
  return experiment;
}

}  // namespace strop::detail
