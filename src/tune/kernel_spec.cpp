#include <cctype>
#include <cmath>
#include <set>

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"
#include "tune/user_kernel.hpp"

namespace strop {
namespace {

using namespace detail;

/// C's and NumPy's names, and their `_t` forms.
constexpr auto type_aliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"float", "f32"},  {"float32", "f32"},  {"half", "f16"},   {"float16", "f16"}, {"bfloat16", "bf16"},
     {"double", "f64"}, {"float64", "f64"},  {"char", "i8"},    {"int8", "i8"},     {"short", "i16"},
     {"int16", "i16"},  {"int", "i32"},      {"int32", "i32"},  {"long", "i64"},    {"int64", "i64"},
     {"bool", "u8"},    {"uchar", "u8"},     {"uint8", "u8"},   {"ushort", "u16"},  {"uint16", "u16"},
     {"uint", "u32"},   {"unsigned", "u32"}, {"uint32", "u32"}, {"ulong", "u64"},   {"uint64", "u64"},
     {"size", "u64"}});

void require_identifier(std::string_view what, const std::string& name) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, is_letter)) {
    reject("{} is named '{}', which is no identifier", what, name);
  }
}

/// A value as it comes back from a config's text, in which it is stored and passed on.
Config::Value as_stored(const std::string& name, const Config::Value& value) {
  const std::string text = Config::to_string(value);
  if (text.find_first_of(",\n\\") != std::string::npos) {
    reject("{} has the value '{}', but a value cannot hold a comma, a backslash or a line end", name, text);
  }
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) reject("{} has the value {}, but a number must be finite", name, text);
  Config::Value stored = Config::parse("value=" + text).entries().front().value;
  // To C, 010 is 8, and 9223372036854775808 is an integer.
  if (text.find_first_not_of("-0123456789") == std::string::npos && Config::to_string(stored) != text) {
    reject("{} has the value '{}', which would become {}: write '({})'", name, text, Config::to_string(stored), text);
  }
  return stored;
}

void validate_arguments(const KernelSpec& spec) {
  std::set<std::string_view> names;
  for (const KernelSpec::Argument& argument : spec.arguments) {
    const std::string& name = argument.name;
    require_identifier("an argument", name);
    if (!names.insert(name).second) reject("two arguments are named {}", name);
    type_named(spec, argument.type);
    if (is_scalar(argument) &&
        (argument.value.empty() || argument.output || argument.constant_memory || argument.random)) {
      reject("{} has no size, so it is a scalar, which needs a value and nothing else", name);
    }
    if ((argument.value.empty() ? 0 : 1) + (argument.random ? 1 : 0) + (data_size(argument) == 0 ? 0 : 1) > 1) {
      reject("{} can have only one of a value, random values and a file", name);
    }
    if ((!argument.data.empty() && !argument.wide_data.empty()) ||
        (!argument.answer.empty() && !argument.wide_answer.empty()))
      reject("{} has its data or its answer in both widths", name);
    if (answer_size(argument) != 0 && !argument.output) reject("{} has an answer, but is no output", name);
    if (argument.constant_memory && argument.output)
      reject("{} is in constant memory, so it cannot be an output", name);
    const auto takes_it = [&](const KernelSpec::Launch& launch) {
      return !launch.arguments || std::ranges::count(*launch.arguments, name) != 0;
    };
    if (argument.constant_memory && spec.platform() == "cpu" && std::ranges::none_of(spec.launches, takes_it))
      reject("{} is only in constant memory, which a C or C++ kernel does not have", name);
  }
  const std::size_t scalars = std::ranges::count_if(spec.arguments, is_scalar);
  if (scalars > max_scalars || spec.arguments.size() - scalars > max_operands) {
    reject("there are {} arrays and {} scalars, but the limits are {} and {}", spec.arguments.size() - scalars, scalars,
           max_operands, max_scalars);
  }
  if (std::ranges::none_of(spec.arguments, &KernelSpec::Argument::output)) {
    reject("no argument is an output, so there is nothing to check");
  }
}

}  // namespace

DType detail::type_named(const KernelSpec& spec, const std::string& name) {
  if (name == "T" && spec.types.empty()) reject("an argument has the type T, but there are no types to repeat over");
  std::string_view own = name == "T" ? spec.types.front() : name;
  if (own.ends_with("_t")) own.remove_suffix(2);
  const auto* alias = std::ranges::find(type_aliases, own, [](const auto& each) { return each.first; });
  const std::optional<DType> dtype = parse_dtype(alias != type_aliases.end() ? alias->second : own);
  if (!dtype || size_of(*dtype) > 8) {
    reject(
        "'{}' is not a type; there are f16, bf16, f32, f64, i8 to i64 and u8 to u64, and C's and NumPy's names for "
        "them",
        own);
  }
  return *dtype;
}

std::string detail::language_of(const KernelSpec& spec) {
  std::string name = spec.language.empty() ? spec.source.extension().string() : spec.language;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto is = [&](std::initializer_list<std::string_view> names) { return std::ranges::count(names, name) != 0; };
  if (is({"cuda", "nvcuda", "cupy", ".cu", ".cuh"})) return "cuda";
  if (is({"hip", ".hip"})) return "hip";
  // Kernel Tuner's "C" covers both.
  if (is({"c", ".c"}) && spec.source.extension() == ".c") return "c";
  if (is({"c", "c++", "cpp", ".cc", ".cpp", ".cxx", ".h", ".hpp"})) return "c++";
  fail(ErrorCode::unsupported, "the language of {} is '{}', but must be CUDA, HIP, C or C++", spec.source.string(),
       name);
}

Config detail::constants_of(const KernelSpec& spec, const Target& target) {
  Config constants = strop::constants_of(target);
  for (const auto& [name, value] : spec.constants.entries()) constants.set(name, value);
  if (!spec.types.empty()) {
    constants.set("T", std::string(name_of(type_named(spec, "T"))));
    constants.set("sizeof_T", std::int64_t{size_of(type_named(spec, "T"))});
  }
  const auto value_of = [&](const std::string& text) {
    Variables variables;
    define(variables, constants);
    return Expression(text).evaluate(variables);
  };
  if (spec.problem_size.size() > 3)
    reject("problem_size has {} dimensions, but the limit is 3", spec.problem_size.size());
  for (std::size_t dim = 0; dim < spec.problem_size.size(); ++dim) {
    const std::int64_t size = value_of(spec.problem_size[dim]).integer();
    constants.set(fmt::format("problem_size[{}]", dim), size);
    constants.set(fmt::format("ProblemSize[{}]", dim), size);
  }
  for (const KernelSpec::Argument& argument : spec.arguments) {
    if (is_scalar(argument) && !argument.value.empty()) constants.set(argument.name, value_of(argument.value).scalar());
  }
  return constants;
}

Variables detail::array_variables(const Config& constants, std::span<const Parameter> parameters) {
  Variables variables;
  define(variables, constants);
  for (const Parameter& parameter : parameters) {
    Value::List values;
    for (const Config::Value& value : parameter.values) values.push_back(Value::of(value));
    variables[parameter.name] = Value(std::move(values));
  }
  return variables;
}

void detail::validate(const KernelSpec& spec) {
  if (spec.source.empty()) reject("there is no source file");
  if (spec.types.size() > 1)
    reject("there are {} types, but a device takes one at a time: use with_type", spec.types.size());
  if (spec.name.find_first_of(":[ ") != std::string::npos)
    reject("the name '{}' cannot hold ':', '[' or a space", spec.name);
  if (spec.launches.empty()) reject("there is no kernel to launch");
  for (const std::optional<double>& tolerance : {spec.atol, spec.rtol}) {
    if (tolerance && !(*tolerance >= 0)) reject("a tolerance is {}, but cannot be negative", *tolerance);
  }
  validate_arguments(spec);
  for (const KernelSpec::Launch& launch : spec.launches) {
    if (launch.kernel_name.empty()) reject("a launch has no kernel_name");
    const std::size_t dimensions = (launch.problem_size.empty() ? spec.problem_size : launch.problem_size).size();
    if (dimensions > 3 || (dimensions == 0 && spec.platform() != "cpu")) {
      reject("{} needs a problem_size of 1 to 3 dimensions", launch.kernel_name);
    }
    for (const std::string& name : launch.arguments.value_or(std::vector<std::string>{})) {
      if (std::ranges::count(spec.arguments, name, &KernelSpec::Argument::name) == 0) {
        reject("{} takes {}, but there is no such argument", launch.kernel_name, name);
      }
    }
  }
}

KernelSpec KernelSpec::with_type(std::string type) const {
  KernelSpec spec = *this;
  spec.types = {std::move(type)};
  return spec;
}

std::string KernelSpec::platform() const {
  const std::string known = language_of(*this);
  return known == "cuda" || known == "hip" ? known : "cpu";
}

Space KernelSpec::space(const Target& target) const {
  std::vector<Parameter> stored = parameters;
  for (auto& [own_name, values, fallback] : stored) {
    require_identifier("a parameter", own_name);
    for (Config::Value& value : values) value = as_stored(own_name, value);
    if (fallback) fallback = as_stored(own_name, *fallback);
  }
  return Space(std::move(stored), restrictions, detail::constants_of(*this, target));
}

}  // namespace strop
