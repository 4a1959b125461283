// Reads the spec of a user's kernel: Strop's own JSON, which uses Kernel Tuner's words, and the T1 format.
#include <cmath>

#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "problem/fail.hpp"
#include "runtime/text_file.hpp"
#include "strop/kernel_spec.hpp"
#include "tune/expression.hpp"

namespace strop {
namespace {

using namespace detail;
using formats::Node;

namespace fs = std::filesystem;

/// Runs `step`, and names the node in what it throws.
template <class Step>
auto at(const Node& node, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    reject("{}: {}", node.place(), error.what());
  }
}

/// Checks its syntax now, while its place is known.
std::string expression(const Node& node) {
  std::string text = node.expression();
  if (node) at(node, [&] { return Expression(text); });
  return text;
}

std::vector<std::string> expressions(const Node& list) {
  std::vector<std::string> texts;
  for (const Node& item : list.items()) {
    if (!item) item.refuse("a number or an expression");
    texts.push_back(expression(item));
  }
  return texts;
}

/// Tools that keep every number as a double write 32 as 32.0. A macro must not become a floating-point one by that.
void restore_integers(std::vector<Config::Value>& values) {
  const auto is_whole = [](const Config::Value& value) {
    const auto* real = std::get_if<double>(&value);
    return real == nullptr || (std::trunc(*real) == *real && std::abs(*real) < 0x1p53);
  };
  if (!std::ranges::all_of(values, is_whole)) return;
  for (Config::Value& value : values) {
    if (const auto* real = std::get_if<double>(&value)) value = static_cast<std::int64_t>(*real);
  }
}

/// A list, or an expression that gives one.
std::vector<Config::Value> read_values(const Node& node, const Config& constants) {
  std::vector<Config::Value> values;
  if (!node.json().is_string()) {
    for (const Node& item : node.items()) values.push_back(item.value());
    restore_integers(values);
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
  const Value wanted = Value::of(value);
  const auto found = std::ranges::find_if(parameter.values, [&](const Config::Value& each) {
    const Value own = Value::of(each);
    return own.is_number() && wanted.is_number() && own.number() == wanted.number();
  });
  return found != parameter.values.end() ? *found : value;
}

/// Values for some of the parameters.
Config read_choice(const Node& node, const std::vector<Parameter>& parameters) {
  Config config;
  for (const auto& [name, member] : node.members()) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end()) reject("{} is not among the tune_params", member.place());
    config.set(name, matching(*parameter, member.value()));
  }
  return config;
}

std::vector<double> read_array(const Node& node, const fs::path& directory) {
  std::vector<double> values;
  if (node.json().is_string()) {
    values = at(node, [&] { return formats::read_npy_exactly(directory / node.text()); });
  } else {
    for (const Node& item : node.items()) {
      if (!item) item.refuse("a number");
      values.push_back(item.number().value());
    }
  }
  if (node && values.empty()) node.refuse("a .npy file or a list with at least one element");
  return values;
}

KernelSpec::Argument read_argument(const Node& node, const fs::path& directory) {
  node.allow({"name", "type", "size", "value", "random", "data", "output", "answer", "constant_memory"});
  return {.name = node.required("name").text(),
          .type = node.required("type").text(),
          .size = expression(node["size"]),
          .value = expression(node["value"]),
          .random = node["random"].flag(),
          .data = read_array(node["data"], directory),
          .output = node["output"].flag() || node["answer"],
          .answer = read_array(node["answer"], directory),
          .constant_memory = node["constant_memory"].flag()};
}

/// An empty list divides by nothing, which is not the default.
std::vector<std::string> read_divisors(const Node& node) {
  return node && node.items().empty() ? std::vector<std::string>{"1"} : expressions(node);
}

KernelSpec::Launch read_launch(const Node& node) {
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

void read_launches(const Node& root, KernelSpec& spec) {
  if (!root["launches"]) return spec.launches.push_back(read_launch(root));
  for (const char* key :
       {"kernel_name", "grid_div_x", "grid_div_y", "grid_div_z", "block_size_names", "shared_memory"}) {
    if (root[key]) reject("{} stands beside launches, but belongs in each of them", key);
  }
  for (const Node& node : root["launches"].items()) {
    node.allow({"kernel_name", "problem_size", "grid_div_x", "grid_div_y", "grid_div_z", "block_size_names",
                "shared_memory", "arguments"});
    KernelSpec::Launch& launch = spec.launches.emplace_back(read_launch(node));
    launch.problem_size = expressions(node["problem_size"]);
    if (node["arguments"]) launch.arguments = node["arguments"].texts();
  }
}

KernelSpec read_own(const Node& root, const fs::path& directory) {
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
                  .constants = root["constants"].config(),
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
  for (const Node& node : root.required("arguments").items()) spec.arguments.push_back(read_argument(node, directory));
  read_launches(root, spec);
  return spec;
}

KernelSpec::Argument read_t1_argument(const Node& node) {
  const std::string access = node["AccessType"].text();
  KernelSpec::Argument argument{.name = node.required("Name").text(), .type = node.required("Type").text()};
  if (node["MemoryType"].text() == "Scalar") {
    argument.value = expression(node.required("FillValue"));
    return argument;
  }
  argument.size = expression(node.required("Size"));
  argument.output = node["Output"].flag() || access == "WriteOnly" || access == "ReadWrite";
  argument.constant_memory = node["MemType"].text() == "Constant";
  const std::string fill = node["FillType"].text();
  if (!fill.empty() && fill != "Random" && fill != "Constant") node["FillType"].refuse("Constant or Random");
  argument.random = fill == "Random";
  if (!argument.random) argument.value = expression(node["FillValue"]);
  return argument;
}

// Real files have a GlobalSize that is wrong where ProblemSize is right, so it serves only in that one's absence.
KernelSpec::Launch read_t1_launch(const Node& kernel) {
  KernelSpec::Launch launch{.kernel_name = kernel["KernelName"].text(),
                            .shared_bytes = expression(kernel["SharedMemory"])};
  for (std::size_t dim = 0; dim < 3; ++dim) {
    const std::string axis(1, "XYZ"[dim]);
    launch.block_size[dim] = expression(kernel["LocalSize"][axis]);
    if (kernel["ProblemSize"]) {
      launch.grid_div[dim] = read_divisors(kernel["GridDiv" + axis]);
    } else {
      const Node size = kernel["GlobalSize"][axis];
      launch.problem_size.push_back(size ? expression(size) : "1");
      if (kernel["GlobalSizeType"].text() == "CUDA") launch.grid_div[dim] = {"1"};
    }
  }
  return launch;
}

KernelSpec read_t1(const Node& root, const fs::path& directory) {
  const Node space = root["ConfigurationSpace"];
  const Node kernel = root["KernelSpecification"];
  KernelSpec spec{.source = kernel["KernelFile"] ? directory / kernel["KernelFile"].text() : fs::path(),
                  .language = kernel["Language"].text(),
                  .compiler_options = kernel["CompilerOptions"].texts(),
                  .problem_size = expressions(kernel["ProblemSize"]),
                  .launches = {read_t1_launch(kernel)}};
  for (const auto& [name, value] : root["BenchmarkConfig"].members()) {
    if (value.json().is_number()) spec.constants.set(name, value.value());
  }
  for (const Node& node : space.required("TuningParameters").items()) {
    Parameter& parameter = spec.parameters.emplace_back(
        Parameter{node.required("Name").text(), read_values(node.required("Values"), spec.constants)});
    for (const Node& value : node["Default"].items()) parameter.default_value = matching(parameter, value.value());
  }
  for (const Node& node : space["Conditions"].items())
    spec.restrictions.emplace_back(expression(node.required("Expression")));
  for (const Node& node : kernel["Arguments"].items()) spec.arguments.push_back(read_t1_argument(node));
  return spec;
}

}  // namespace

KernelSpec KernelSpec::from_json(std::string_view text, const fs::path& directory) {
  const formats::Json document = formats::parse_json(text);
  const Node root(document, "");
  if (root["cache"] || root["results"]) reject("it is a recorded search, not a spec: give it to --replay");
  return root["ConfigurationSpace"] ? read_t1(root, directory) : read_own(root, directory);
}

KernelSpec KernelSpec::load(const fs::path& file) {
  const std::string text = read_text_file(file);
  try {
    return from_json(text, file.parent_path());
  } catch (const Error& error) {
    reject("{}: {}", file.string(), error.what());
  }
}

}  // namespace strop
