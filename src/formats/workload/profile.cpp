// The lines of rocBLAS's and hipBLASLt's YAML profiles. Their keys are the flags of those libraries' benchmarks.
#include <yaml.h>

#include "formats/workload/readers.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::fail;
using detail::reject;

/// The keys and the values of `- {key: value, ...}`, in turn.
std::vector<std::string> scalars_of(std::string_view line) {
  yaml_parser_t state{};
  if (yaml_parser_initialize(&state) == 0) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> parser(&state, yaml_parser_delete);
  yaml_parser_set_input_string(parser.get(), reinterpret_cast<const unsigned char*>(line.data()), line.size());
  std::vector<std::string> scalars;
  for (int opened = 0;;) {
    yaml_event_t read{};
    if (yaml_parser_parse(parser.get(), &read) == 0) reject("it is no YAML: {}", state.problem);
    const std::unique_ptr<yaml_event_t, void (*)(yaml_event_t*)> event(&read, yaml_event_delete);
    if (read.type == YAML_STREAM_END_EVENT) return scalars;
    if (read.type == YAML_SCALAR_EVENT)
      scalars.emplace_back(reinterpret_cast<const char*>(read.data.scalar.value), read.data.scalar.length);
    opened += read.type == YAML_MAPPING_START_EVENT || read.type == YAML_SEQUENCE_START_EVENT ? 1 : 0;
    if (opened > 2 || read.type == YAML_ALIAS_EVENT)
      fail(ErrorCode::unsupported, "it has a list, a mapping or an alias for a value, as only a file of tests has");
  }
}

}  // namespace

bool is_profile_line(std::string_view line) {
  return line.starts_with('-') && trimmed(line.substr(1)).starts_with('{') &&
         line.find("function") != std::string::npos;
}

void read_profile_line(std::string_view line, RowSink& sink) {
  const std::vector<std::string> scalars = scalars_of(line);
  std::vector<std::string> flags;
  auto* read = read_hipblaslt_bench;
  for (std::size_t at = 0; at + 1 < scalars.size(); at += 2) {
    std::string key = lower_case(scalars[at]);
    std::string_view value = scalars[at + 1];
    if (key == "m" || key == "n" || key == "k") key.insert(0, "size");
    if (key == "rocblas_function") {
      key = "function", read = read_rocblas_bench;
      if (value.starts_with("rocblas_")) value.remove_prefix(8);
      if (value.find("gemm") == 1) flags.push_back(fmt::format("--precision={}", value[0])), value.remove_prefix(1);
    }
    flags.push_back(fmt::format("--{}={}", key, value));
  }
  read(std::vector<std::string_view>(flags.begin(), flags.end()), sink);
}

}  // namespace strop::formats
