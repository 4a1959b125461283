#include "strop/kernel_set.hpp"

#include <climits>
#include <cmath>

#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "runtime/json.hpp"
#include "runtime/text_file.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using detail::reject;

constexpr std::string_view format_name = "strop-kernel-set";
constexpr int format_version = 1;

/// The values that a signature's fields can have together.
struct Form {
  std::string_view operation;
  std::string_view layout{};
  int dimensions = 0;
};

std::vector<Form> all_forms() {
  std::vector<Form> forms;
  for (const detail::Schema* schema : detail::schemas()) {
    for (const auto& [layout, dimensions] : schema->layouts) forms.push_back({schema->name, layout, dimensions});
    if (schema->layouts.empty()) forms.push_back({schema->name});
  }
  return forms;
}

Json write_kernel(const DeclaredKernel& kernel) {
  const auto& [operation, dtype, layout, dimensions] = kernel.signature;
  Json entry = Json::object();
  if (!operation.empty()) entry["operation"] = operation;
  if (dtype) entry["dtype"] = name_of(*dtype);
  if (!layout.empty()) entry["layout"] = layout;
  if (dimensions != 0) entry["dimensions"] = dimensions;
  entry["family"] = kernel.family;
  entry["config"] = kernel.config.to_string();
  if (!kernel.architecture.empty()) entry["architecture"] = kernel.architecture;
  entry["priority"] = kernel.priority;
  return entry;
}

int read_integer(const JsonNode& node) {
  const double number = node.number().value_or(0);
  if (std::trunc(number) != number || number < INT_MIN || number > INT_MAX) node.refuse("a whole number of 32 bits");
  return static_cast<int>(number);
}

/// Either the text form, or an object of values.
Config read_config(const JsonNode& node) {
  if (!node.json().is_object()) return Config::parse(node.text());
  std::vector<std::string> parts;
  for (const auto& [name, value] : node.members()) {
    std::string text = Config::to_string(value.value());
    if (value.json().is_number_float() && text.ends_with(".0")) text.resize(text.size() - 2);
    parts.push_back(name + "=" + text);
  }
  return Config::parse(fmt::to_string(fmt::join(parts, ",")));
}

DeclaredKernel read_kernel(const Json& json) {
  if (!json.is_object()) JsonNode(json, "it").refuse("an object");
  const JsonNode entry(json, "");
  entry.allow({"operation", "dtype", "layout", "dimensions", "family", "config", "architecture", "priority"});
  const std::string dtype = entry["dtype"].text();
  if (!dtype.empty() && !parse_dtype(dtype)) reject("dtype is '{}', which names no type", dtype);
  return {{entry["operation"].text(), parse_dtype(dtype), entry["layout"].text(), read_integer(entry["dimensions"])},
          entry["family"].text(),
          read_config(entry["config"]),
          entry["architecture"].text(),
          read_integer(entry["priority"])};
}

std::vector<DeclaredKernel> read_kernels(std::string_view text) try {
  const Json document = parse_json(text);
  const JsonNode root(document, "");
  if (root["format"] && root["format"].json() != format_name) root["format"].refuse(format_name);
  if (root["version"] && root["version"].json() != format_version) {
    reject("it has format version {}, but this release knows only the number {}", root["version"].json().dump(),
           format_version);
  }
  if (!root["kernels"].json().is_array()) reject("it must have a list named kernels");
  for (const char* field :
       {"operation", "dtype", "layout", "dimensions", "family", "config", "architecture", "priority"}) {
    if (root[field]) reject("{} stands beside kernels, but belongs in each of them", field);
  }
  std::vector<DeclaredKernel> kernels;
  for (const Json& entry : root["kernels"].json()) {
    try {
      kernels.push_back(read_kernel(entry));
    } catch (const Error& error) {
      reject("kernel {}: {}", kernels.size() + 1, error.what());
    }
  }
  return kernels;
} catch (const Error& error) {
  reject("kernel set: {}", error.what());
}

/// Keeps the forms whose `field` is `wanted`, unless that is left out. Throws if none is.
template <class Field>
void narrow(std::vector<Form>& forms, std::string_view name, Field Form::*field, std::type_identity_t<Field> wanted) {
  if (wanted == Field{}) return;
  std::vector<Field> possible;
  for (const Form& form : forms) {
    if (form.*field != Field{} && std::ranges::count(possible, form.*field) == 0) possible.push_back(form.*field);
  }
  std::erase_if(forms, [&](const Form& form) { return form.*field != wanted; });
  if (!forms.empty()) return;
  reject("{} is {}, which matches no problem: leave it out{}{}", name, wanted, possible.empty() ? "" : ", or write ",
         fmt::join(possible, " or "));
}

void check_signature(const Signature& signature) {
  const auto& [operation, dtype, layout, dimensions] = signature;
  std::vector<Form> forms = all_forms();
  narrow(forms, "operation", &Form::operation, operation);
  narrow(forms, "layout", &Form::layout, layout);
  narrow(forms, "dimensions", &Form::dimensions, dimensions);
  if (!dtype || is_compute_type(*dtype)) return;
  if (size_of(*dtype) == 0) reject("dtype is {}, which names no type", static_cast<int>(*dtype));
  const auto takes_any = [](const Form& form) {
    return std::ranges::any_of(detail::schema_named(form.operation).operands, &detail::OperandSchema::any_type);
  };
  if (std::ranges::none_of(forms, takes_any)) {
    reject("dtype is {}, but the operation takes only f32, f16 and bf16", name_of(*dtype));
  }
}

/// Plug-ins name their own architectures, so only the form of NVIDIA's is known here.
void check_architecture(std::string_view name) {
  if (!name.starts_with("sm") && !name.starts_with("compute_")) return;
  const bool numbered = name.starts_with("sm_") && name.find_first_not_of("0123456789", 3) == std::string_view::npos;
  if (!numbered || name.size() < 5 || name.size() > 6) {
    reject("architecture is {}, which matches no device: write sm_ and its number alone, as in sm_90", name);
  }
}

/// Refuses what could never match, or would not be read back as it was.
void check_kernel(const DeclaredKernel& kernel) {
  if (kernel.family.empty()) reject("it names no family");
  if (kernel.family.find(':') != std::string::npos) {
    reject("family is '{}', but what follows the colon belongs in config", kernel.family);
  }
  for (const std::string& word : {kernel.signature.operation, kernel.signature.layout, kernel.architecture}) {
    if (word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") != std::string::npos) {
      reject("'{}' can match nothing: write one word in lower case, or leave the field out to match all", word);
    }
  }
  check_signature(kernel.signature);
  check_architecture(kernel.architecture);
  if (Config::parse(kernel.config.to_string()) != kernel.config) {
    reject("config '{}' would be read back with other values", kernel.config.to_string());
  }
}

}  // namespace

bool Signature::matches(const Problem& problem) const {
  const detail::Schema& its = *problem.data().schema;
  return (operation.empty() || operation == its.name) &&
         (!dtype || *dtype == problem.operands().front().tensor.dtype) &&
         (dimensions == 0 || dimensions == its.dimensions(problem)) &&
         (layout.empty() || its.has_layout(problem, layout));
}

struct KernelSet::Data {
  std::vector<DeclaredKernel> kernels;
  std::string json;
};

KernelSet::KernelSet(std::vector<DeclaredKernel> kernels) {
  Json list = Json::array();
  for (const DeclaredKernel& kernel : kernels) {
    try {
      check_kernel(kernel);
    } catch (const Error& error) {
      reject("kernel set: kernel {}: {}", list.size() + 1, error.what());
    }
    list.push_back(write_kernel(kernel));
  }
  const Json document{{"format", format_name}, {"version", format_version}, {"kernels", list}};
  data_ =
      std::make_shared<Data>(Data{std::move(kernels), document.dump(2, ' ', false, Json::error_handler_t::replace)});
}

KernelSet KernelSet::from_json(std::string_view text) { return KernelSet(read_kernels(text)); }

KernelSet KernelSet::load(const std::filesystem::path& file) {
  const std::string text = detail::read_text_file(file);
  try {
    return from_json(text);
  } catch (const Error& error) {
    reject("{}: {}", file.string(), error.what());
  }
}

const std::string& KernelSet::to_json() const { return data_->json; }

std::span<const DeclaredKernel> KernelSet::kernels() const { return data_->kernels; }

bool KernelSet::operator==(const KernelSet& other) const {
  return data_ == other.data_ || to_json() == other.to_json();
}

}  // namespace strop
