// Reads the spec of a user's kernel: Strop's own JSON, which uses Kernel Tuner's words, and the T1 format.
#include <cmath>

#include "check/elements.hpp"
#include "formats/cells.hpp"
#include "formats/npy.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"
#include "runtime/text_file.hpp"
#include "strop/kernel_spec.hpp"
#include "tune/user_kernel.hpp"

namespace strop {
namespace {

using namespace detail;

namespace fs = std::filesystem;

/// Runs `step`, and names the node in what it throws.
template <class Step>
auto at(const JsonNode& node, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    reject("{}: {}", node.place(), error.what());
  }
}

/// Checks its syntax now, while its place is known.
std::string expression(const JsonNode& node) {
  std::string text = node.expression();
  if (node) at(node, [&] { return Expression(text); });
  return text;
}

std::vector<std::string> expressions(const JsonNode& list) {
  std::vector<std::string> texts;
  for (const JsonNode& item : list.items()) {
    if (!item) item.refuse("a number or an expression");
    texts.push_back(expression(item));
  }
  return texts;
}

/// A list, or an expression that gives one.
std::vector<Config::Value> read_values(const JsonNode& node, const Config& constants) {
  std::vector<Config::Value> values;
  if (!node.json().is_string()) {
    for (const JsonNode& item : node.items()) values.push_back(item.value());
    return values;
  }
  Variables variables;
  define(variables, constants);
  at(node, [&] {
    const Value list = Expression(node.text()).evaluate(variables);
    for (const Value& value : list.list()) values.push_back(value.scalar());
  });
  return values;
}

/// The parameter's own value that equals this one, as 32 does 32.0.
Config::Value matching(const Parameter& parameter, const Config::Value& value) {
  if (std::ranges::count(parameter.values, value) != 0) return value;
  const Value wanted = Value::of(value);
  const auto found = std::ranges::find_if(parameter.values, [&](const Config::Value& each) {
    const Value own = Value::of(each);
    return own.is_number() && wanted.is_number() && own.wide() == wanted.wide();
  });
  return found != parameter.values.end() ? *found : value;
}

/// Values for some of the parameters.
Config read_choice(const JsonNode& node, const std::vector<Parameter>& parameters) {
  Config config;
  for (const auto& [name, member] : node.members()) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end()) reject("{} is not among the tune_params", member.place());
    const Config::Value value = matching(*parameter, member.value());
    const auto reads_alike = [&](const Config::Value& each) {
      return Config::to_string(each) == Config::to_string(value);
    };
    if (std::ranges::none_of(parameter->values, reads_alike)) member.refuse("one of the parameter's values");
    config.set(name, value);
  }
  return config;
}

std::vector<long double> read_array(const JsonNode& node, const fs::path& directory) {
  std::vector<long double> values;
  if (node.json().is_string()) {
    values = at(node, [&] { return formats::read_npy_exactly(directory / node.text()); });
  } else {
    for (const JsonNode& item : node.items()) {
      if (!item.json().is_number()) item.refuse("a number");
      values.push_back(item.json().get<long double>());
    }
  }
  if (node && values.empty()) node.refuse("a .npy file or a list with at least one element");
  return values;
}

/// Keeps the values as doubles, unless that would round one.
void keep(std::vector<long double> values, std::vector<double>& plain, std::vector<long double>& wide) {
  const auto rounds = [](long double value) { return std::islessgreater(static_cast<double>(value), value); };
  if (std::ranges::any_of(values, rounds)) {
    wide = std::move(values);
  } else {
    plain.assign(values.begin(), values.end());
  }
}

KernelSpec::Argument read_argument(const JsonNode& node, const fs::path& directory) {
  node.allow({"name", "type", "size", "value", "random", "data", "output", "answer", "constant_memory"});
  KernelSpec::Argument argument{.name = node.required("name").text(),
                                .type = node.required("type").text(),
                                .size = expression(node["size"]),
                                .value = expression(node["value"]),
                                .random = node["random"].flag(),
                                .output = node["output"].flag() || node["answer"],
                                .constant_memory = node["constant_memory"].flag()};
  keep(read_array(node["data"], directory), argument.data, argument.wide_data);
  keep(read_array(node["answer"], directory), argument.answer, argument.wide_answer);
  return argument;
}

/// An empty list divides by nothing, which is not the default.
std::vector<std::string> read_divisors(const JsonNode& node) {
  return node && node.items().empty() ? std::vector<std::string>{"1"} : expressions(node);
}

KernelSpec::Launch read_launch(const JsonNode& node) {
  KernelSpec::Launch launch{.kernel_name = node.required("kernel_name").text(),
                            .grid_div = {read_divisors(node["grid_div_x"]), read_divisors(node["grid_div_y"]),
                                         read_divisors(node["grid_div_z"])},
                            .shared_bytes = expression(node["shared_memory"])};
  const std::vector<std::string> block = expressions(node["block_size_names"]);
  if (block.size() > 3) node["block_size_names"].refuse("at most three");
  if (!block.empty()) launch.block_size.fill("1");
  std::ranges::copy(block, launch.block_size.begin());
  return launch;
}

void read_launches(const JsonNode& root, KernelSpec& spec) {
  if (!root["launches"]) return spec.launches.push_back(read_launch(root));
  for (const char* key :
       {"kernel_name", "grid_div_x", "grid_div_y", "grid_div_z", "block_size_names", "shared_memory"}) {
    if (root[key]) reject("{} stands beside launches, but belongs in each of them", key);
  }
  for (const JsonNode& node : root["launches"].items()) {
    node.allow({"kernel_name", "problem_size", "grid_div_x", "grid_div_y", "grid_div_z", "block_size_names",
                "shared_memory", "arguments"});
    KernelSpec::Launch& launch = spec.launches.emplace_back(read_launch(node));
    launch.problem_size = expressions(node["problem_size"]);
    if (node["arguments"]) launch.arguments = node["arguments"].texts();
  }
}

Config with_changes(Config constants, const Config& changes) {
  for (const auto& [name, value] : changes.entries()) {
    if (constants.find(name) == nullptr) reject("it has no constant named {}", name);
    constants.set(name, value);
  }
  return constants;
}

KernelSpec read_own(const JsonNode& root, const fs::path& directory, const Config& changes) {
  root.allow({"name",          "kernel_name",   "kernel_source",
              "lang",          "include_paths", "compiler_options",
              "constants",     "tune_params",   "default",
              "restrictions",  "problem_size",  "grid_div_x",
              "grid_div_y",    "grid_div_z",    "block_size_names",
              "shared_memory", "launches",      "arguments",
              "types",         "reference",     "atol",
              "rtol",          "description"});
  KernelSpec spec{.name = root["name"].text(),
                  .source = directory / root.required("kernel_source").text(),
                  .language = root["lang"].text(),
                  .compiler_options = root["compiler_options"].texts(),
                  .constants = with_changes(root["constants"].config(), changes),
                  .problem_size = expressions(root["problem_size"]),
                  .types = root["types"].texts(),
                  .atol = root["atol"].number(),
                  .rtol = root["rtol"].number()};
  for (const std::string& path : root["include_paths"].texts()) spec.include_paths.push_back(directory / path);
  for (const auto& [name, values] : root.required("tune_params").members()) {
    spec.parameters.push_back({name, read_values(values, spec.constants)});
  }
  const Config defaults = read_choice(root["default"], spec.parameters);
  for (Parameter& parameter : spec.parameters) {
    if (const Config::Value* value = defaults.find(parameter.name)) parameter.default_value = *value;
  }
  spec.reference = read_choice(root["reference"], spec.parameters);
  for (std::string& text : expressions(root["restrictions"])) spec.restrictions.emplace_back(std::move(text));
  for (const JsonNode& node : root.required("arguments").items())
    spec.arguments.push_back(read_argument(node, directory));
  read_launches(root, spec);
  return spec;
}

// T1. Its schema gives the words, and Kernel Tuner and KTT, which both read it, their meaning.

/// The most elements of an array whose values are worked out as the file is read.
constexpr std::int64_t most_t1_elements = std::int64_t{1} << 27U;

/// One of `words`, or empty if it is absent.
std::string read_word(const JsonNode& node, std::initializer_list<std::string_view> words) {
  if (node && std::ranges::count(words, node.text()) == 0) node.refuse(fmt::to_string(fmt::join(words, " or ")));
  return node.text();
}

Parameter read_t1_parameter(const JsonNode& node, const Config& constants) {
  Parameter parameter{node.required("Name").text(), read_values(node.required("Values"), constants)};
  const std::string type = node["Type"].text();
  for (Config::Value& value : parameter.values) {
    const Value given = Value::of(value);
    if (!given.is_number()) continue;
    if ((type == "int" || type == "uint") && std::trunc(given.number()) == given.number()) value = given.integer();
    if (type == "float" || type == "double") value = given.number();
  }
  for (const JsonNode& value : node["Default"].items()) parameter.default_value = matching(parameter, value.value());
  return parameter;
}

// Real files have a GlobalSize that is wrong where ProblemSize is right, so it serves only in that one's absence.
KernelSpec::Launch read_t1_launch(const JsonNode& kernel) {
  KernelSpec::Launch launch{.kernel_name = kernel["KernelName"].text(),
                            .shared_bytes = expression(kernel["SharedMemory"])};
  if (const std::vector<std::string> types = kernel["KernelTypeNames"].texts(); !types.empty())
    launch.kernel_name += fmt::format("<{}>", fmt::join(types, ", "));
  const std::string size_type = read_word(kernel["GlobalSizeType"], {"OpenCL", "CUDA", "Vulkan"});
  const bool counts_blocks = formats::lower_case(size_type.empty() ? kernel["Language"].text() : size_type) != "opencl";
  const auto size_in = [](const JsonNode& size) { return size ? expression(size) : "1"; };
  for (std::size_t dim = 0; dim < 3; ++dim) {
    const std::string axis(1, "XYZ"[dim]);
    if (kernel["ProblemSize"]) {
      launch.block_size[dim] = expression(kernel["LocalSize"][axis]);
      launch.grid_div[dim] = expressions(kernel["GridDiv" + axis]);
    } else {
      launch.block_size[dim] = size_in(kernel["LocalSize"][axis]);
      launch.problem_size.push_back(size_in(kernel["GlobalSize"][axis]));
      if (counts_blocks) launch.grid_div[dim] = {"1"};
    }
  }
  return launch;
}

std::string read_t1_type(const JsonNode& node) {
  const JsonNode type = node.required("Type");
  if (type.text() == "float16") type.refuse("half or float, since in T1 that word means 16 floats");
  if (const JsonNode size = node["TypeSize"]) {
    const int bytes = at(type, [&] { return size_of(type_named({}, type.text())); });
    if (size.number() != bytes) size.refuse(fmt::format("{}, the size of its Type", bytes));
  }
  return type.text();
}

std::string read_fill(const JsonNode& node) {
  return read_word(node["FillType"], {"Constant", "Random", "Generator", "BinaryRaw"});
}

/// Without the data of a Generator or a BinaryRaw file, whose size may depend on the other arguments.
KernelSpec::Argument read_t1_argument(const JsonNode& node, std::string_view memory) {
  KernelSpec::Argument argument{.name = node.required("Name").text(), .type = read_t1_type(node)};
  if (memory == "Scalar") {
    argument.value = expression(node.required("FillValue"));
    return argument;
  }
  const bool symbol = memory == "Symbol";
  const std::string access = read_word(node["AccessType"], {"ReadOnly", "WriteOnly", "ReadWrite"});
  const std::string fill = read_fill(node);
  argument.size = symbol && !node["Size"] ? "1" : expression(node.required("Size"));
  argument.output = node["Output"].flag() || access == "WriteOnly" || access == "ReadWrite";
  argument.constant_memory = symbol || node["MemType"].text() == "Constant";
  argument.random = fill == "Random";
  if (fill.empty()) argument.value = expression(node["FillValue"]);
  if (fill == "Constant") argument.value = expression(node.required("FillValue"));
  return argument;
}

/// The elements that `node` gives for an array like `argument`.
std::vector<long double> read_t1_elements(const JsonNode& node, const KernelSpec::Argument& argument,
                                          const KernelSpec& spec, const fs::path& directory) {
  const std::string fill = read_word(node.required("FillType"), {"Constant", "Generator", "BinaryRaw"});
  const JsonNode source = node.required(fill == "Constant" ? "FillValue" : "DataSource");
  return at(source, [&] {
    Variables variables = array_variables(detail::constants_of(spec, {}), spec.parameters);
    const std::int64_t size = Expression(argument.size).evaluate(variables).integer();
    if (size < 1 || size > most_t1_elements) reject("{} has {} elements, but must have 1 to 2^27", argument.name, size);
    std::vector<long double> values(size);
    if (fill == "BinaryRaw") {
      const DType dtype = type_named(spec, argument.type);
      const std::string bytes = read_file(directory / source.text(), most_t1_elements * sizeof(double));
      if (std::ssize(bytes) != size * size_of(dtype))
        reject("it has {} bytes, but {} has {}", bytes.size(), argument.name, size * size_of(dtype));
      for (std::int64_t index = 0; index < size; ++index)
        values[index] = load_wide(dtype, std::as_bytes(std::span(bytes)), index);
      return values;
    }
    Value& position = variables["i"];
    const Expression generator(source.expression());
    Expression::Frame frame = generator.bind(variables);
    for (std::int64_t index = 0; index < size; ++index) {
      position = Value(index);
      values[index] = generator.evaluate(frame).wide();
    }
    return values;
  });
}

/// A Local argument is dynamic shared memory, and a Symbol a `__constant__` variable. The kernel takes neither.
void read_t1_arguments(const JsonNode& list, const fs::path& directory, KernelSpec& spec) {
  KernelSpec::Launch& launch = spec.launches.front();
  std::vector<std::string> passed;
  std::vector<std::pair<std::size_t, JsonNode>> with_data;
  for (const JsonNode& node : list.items()) {
    const std::string memory = read_word(node["MemoryType"], {"Scalar", "Vector", "Local", "Symbol"});
    if (memory == "Local") {
      const int bytes = at(node, [&] { return size_of(type_named(spec, read_t1_type(node))); });
      launch.shared_bytes = fmt::format("({}) + ({}) * {}", launch.shared_bytes.empty() ? "0" : launch.shared_bytes,
                                        expression(node.required("Size")), bytes);
      continue;
    }
    const std::string fill = memory == "Scalar" ? "" : read_fill(node);
    if (fill == "Generator" || fill == "BinaryRaw") with_data.emplace_back(spec.arguments.size(), node);
    spec.arguments.push_back(read_t1_argument(node, memory));
    if (memory != "Symbol") passed.push_back(spec.arguments.back().name);
  }
  if (passed.size() != spec.arguments.size()) launch.arguments = std::move(passed);
  for (const auto& [index, node] : with_data) {
    KernelSpec::Argument& argument = spec.arguments[index];
    keep(read_t1_elements(node, argument, spec, directory), argument.data, argument.wide_data);
  }
}

void read_t1_reference(const JsonNode& node, const fs::path& directory, KernelSpec& spec) {
  const JsonNode name = node.required("TargetName");
  const auto target = std::ranges::find(spec.arguments, name.text(), &KernelSpec::Argument::name);
  if (target == spec.arguments.end() || target->size.empty() || answer_size(*target) != 0)
    name.refuse("the Name of an array that has no other reference");
  target->output = true;
  keep(read_t1_elements(node, *target, spec, directory), target->answer, target->wide_answer);

  // AbsoluteDifference bounds the sum of all the elements' errors, which no tolerance for one of them does.
  const std::string method =
      read_word(node["ValidationMethod"], {"SideBySideComparison", "SideBySideRelativeComparison"});
  if (method.empty() && !node["ValidationThreshold"]) return;
  constexpr double usual_threshold = 1e-4;
  const double threshold = node["ValidationThreshold"].number().value_or(usual_threshold);
  const bool relative = method == "SideBySideRelativeComparison";
  const double atol = relative ? usual_threshold : threshold;
  const double rtol = relative ? threshold : 0;
  if (spec.atol && (spec.atol != atol || spec.rtol != rtol))
    reject("{} has another ValidationMethod or ValidationThreshold, but one must serve all outputs", node.place());
  spec.atol = atol;
  spec.rtol = rtol;
}

KernelSpec read_t1(const JsonNode& root, const fs::path& directory, const Config& changes) {
  const JsonNode space = root["ConfigurationSpace"];
  const JsonNode kernel = root["KernelSpecification"];
  KernelSpec spec{.source = kernel["KernelFile"] ? directory / kernel["KernelFile"].text() : fs::path(),
                  .language = kernel["Language"].text(),
                  .compiler_options = kernel["CompilerOptions"].texts(),
                  .problem_size = expressions(kernel["ProblemSize"]),
                  .launches = {read_t1_launch(kernel)}};
  for (const auto& [name, value] : root["BenchmarkConfig"].members()) {
    if (value.json().is_number()) spec.constants.set(name, value.value());
  }
  spec.constants = with_changes(std::move(spec.constants), changes);
  for (const JsonNode& node : space.required("TuningParameters").items())
    spec.parameters.push_back(read_t1_parameter(node, spec.constants));
  for (const JsonNode& node : space["Conditions"].items())
    spec.restrictions.emplace_back(expression(node.required("Expression")));
  read_t1_arguments(kernel["Arguments"], directory, spec);
  for (const JsonNode& node : kernel["ReferenceArguments"].items()) read_t1_reference(node, directory, spec);
  return spec;
}

KernelSpec read_spec(std::string_view text, const fs::path& directory, const Config& changes) {
  const Json document = parse_json(text);
  const JsonNode root(document, "");
  if (root["cache"] || root["results"]) reject("it is a recorded search, not a spec: give it to --replay");
  return root["ConfigurationSpace"] ? read_t1(root, directory, changes) : read_own(root, directory, changes);
}

}  // namespace

KernelSpec KernelSpec::from_json(std::string_view text, const fs::path& directory) {
  return read_spec(text, directory, {});
}

KernelSpec KernelSpec::load(const fs::path& file) { return load(file, {}); }

KernelSpec KernelSpec::load(const fs::path& file, const Config& constants) {
  const std::string text = read_text_file(file);
  try {
    return read_spec(text, file.parent_path(), constants);
  } catch (const Error& error) {
    reject("{}: {}", file.string(), error.what());
  }
}

}  // namespace strop
