#include "strop/kernel_set.hpp"

#include <climits>
#include <nlohmann/json.hpp>
#include <set>

#include "problem/fail.hpp"
#include "problem/operation.hpp"
#include "runtime/text_file.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using detail::reject;
using Json = nlohmann::ordered_json;

constexpr std::string_view format_name = "strop-kernel-set";
constexpr int format_version = 1;
constexpr int deepest_nesting = 8;
constexpr auto fields = std::to_array<std::string_view>(
    {"operation", "dtype", "layout", "dimensions", "family", "config", "architecture", "priority"});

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

std::string text_field(const Json& entry, const char* name) {
  const Json value = entry.value(name, Json());
  if (!value.is_null() && !value.is_string()) reject("{} is {}, but must be a string", name, value.dump());
  return value.is_null() ? "" : value.get<std::string>();
}

int integer_field(const Json& entry, const char* name) {
  const Json value = entry.value(name, Json());
  if (value.is_null()) return 0;
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (std::trunc(number) != number || number < INT_MIN || number > INT_MAX) {
    reject("{} is {}, but must be a whole number of 32 bits, without quotes", name, value.dump());
  }
  return static_cast<int>(number);
}

/// Either the text form, or an object of values.
Config read_config(const Json& entry) {
  if (!entry.value("config", Json()).is_object()) return Config::parse(text_field(entry, "config"));
  std::vector<std::string> parts;
  for (const auto& [name, value] : entry.at("config").items()) {
    if (value.is_structured() || value.is_null()) {
      reject("the config's {} is {}, but must be one number or word", name, value.dump());
    }
    std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (value.is_boolean()) text = value.get<bool>() ? "1" : "0";
    if (value.is_number_float() && text.ends_with(".0")) text.resize(text.size() - 2);
    parts.push_back(name + "=" + text);
  }
  return Config::parse(fmt::to_string(fmt::join(parts, ",")));
}

DeclaredKernel read_kernel(const Json& entry) {
  if (!entry.is_object()) reject("it is {}, but must be an object", entry.dump());
  for (const auto& [name, value] : entry.items()) {
    if (std::ranges::count(fields, name) == 0) reject("'{}' is none of the fields {}", name, fmt::join(fields, ", "));
  }
  const std::string dtype = text_field(entry, "dtype");
  if (!dtype.empty() && !parse_dtype(dtype)) reject("dtype is '{}', which names no type", dtype);
  return {{text_field(entry, "operation"), parse_dtype(dtype), text_field(entry, "layout"),
           integer_field(entry, "dimensions")},
          text_field(entry, "family"),
          read_config(entry),
          text_field(entry, "architecture"),
          integer_field(entry, "priority")};
}

Json parse(std::string_view text) try {
  std::vector<std::set<std::string>> names;  // Of each object that is open.
  const auto check = [&names](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > deepest_nesting) reject("kernel set: it nests deeper than {} levels", deepest_nesting);
    if (event == Json::parse_event_t::object_start) names.emplace_back();
    if (event == Json::parse_event_t::object_end) names.pop_back();
    if (event == Json::parse_event_t::key && !names.back().insert(parsed.get<std::string>()).second) {
      reject("kernel set: the field {} stands twice in one object", parsed.dump());
    }
    return true;
  };
  return Json::parse(text, check, true, true);
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  reject("kernel set: it is not JSON: {}", message.substr(message.find(' ') + 1));  // Without the exception's id.
}

/// Refuses what could never match, or would not be read back as it was.
void check_kernel(const DeclaredKernel& kernel) {
  const auto& [operation, dtype, layout, dimensions] = kernel.signature;
  if (kernel.family.empty()) reject("it names no family");
  if (kernel.family.find(':') != std::string::npos) {
    reject("family is '{}', but what follows the colon belongs in config", kernel.family);
  }
  for (const std::string& word : {operation, layout, kernel.architecture}) {
    if (word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") != std::string::npos) {
      reject("'{}' can match nothing: write one word in lower case, or leave the field out to match all", word);
    }
  }
  if (dtype && size_of(*dtype) == 0) reject("dtype is {}, which names no type", static_cast<int>(*dtype));
  if (dimensions < 0 || dimensions > 3) reject("dimensions is {}, but must be from 1 to 3, or 0 for any", dimensions);
  if (Config::parse(kernel.config.to_string()) != kernel.config) {
    reject("config '{}' would be read back with other values", kernel.config.to_string());
  }
}

}  // namespace

bool Signature::matches(const Problem& problem) const {
  const detail::Operation& its = *problem.data().operation;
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

KernelSet KernelSet::from_json(std::string_view text) {
  const Json document = parse(text);
  if (!document.is_object() || !document.value("kernels", Json()).is_array()) {
    reject("kernel set: it must be an object with a list named kernels");
  }
  if (const Json format = document.value("format", Json(format_name)); format != format_name) {
    reject("kernel set: its format is {}, but must be \"{}\"", format.dump(), format_name);
  }
  if (const Json version = document.value("version", Json(format_version)); version != format_version) {
    reject("kernel set: it has format version {}, but this release knows only the number {}", version.dump(),
           format_version);
  }
  std::vector<DeclaredKernel> kernels;
  for (const Json& entry : document.at("kernels")) {
    try {
      kernels.push_back(read_kernel(entry));
    } catch (const Error& error) {
      reject("kernel set: kernel {}: {}", kernels.size() + 1, error.what());
    }
  }
  return KernelSet(std::move(kernels));
}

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
