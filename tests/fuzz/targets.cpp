#include "fuzz/targets.hpp"

#include <sstream>

#include "formats/benchmark.hpp"
#include "formats/model.hpp"
#include "formats/npy.hpp"
#include "formats/problem_json.hpp"
#include "formats/recording.hpp"
#include "formats/workload.hpp"
#include "operations/list.hpp"
#include "search/expression.hpp"
#include "strop/kernel_spec.hpp"

namespace strop::fuzz {
namespace {

void require(bool property, const char* name) {
  if (!property) throw std::logic_error(name);
}

/// Gives nothing where `read` refuses its input.
template <class Read>
auto attempt(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::unsupported, "a refusal's code");
    return std::nullopt;
  }
}

bool workload(std::string_view start, std::string_view text) {
  const auto read = attempt([&] { return formats::parse_workload(std::string(start).append(text), "fuzz"); });
  if (!read) return false;
  const std::vector<formats::Row> rows = read->rows();
  require(!rows.empty(), "a workload has a problem");
  std::ostringstream written;
  formats::print_workload(written, *read);
  const auto same = [](const formats::Row& first, const formats::Row& second) {
    return formats::identical(first.problem, second.problem) && first.count == second.count;
  };
  require(std::ranges::equal(rows, formats::parse_workload(written.str(), "list").rows(), same), "a list reads back");
  for (const formats::Row& row : rows) {
    const Json exact = to_json(row.problem);
    require(formats::identical(formats::read_problem({exact, ""}), row.problem), "the exact form reads back");
    require(detail::problem_of_key(row.problem.key()) == row.problem, "a key reads back");
    require(formats::identical(formats::row_of(row.problem).problem, row.problem), "a problem's row holds it");
  }
  return true;
}

}  // namespace

bool expression(std::string_view text) {
  detail::Variables variables;
  detail::define(variables, {{"a", 3}, {"b", -0.5}, {"word", "x"}, {"size[0]", 64}, {"size[1]", 0}});
  const auto value = attempt([&] { return detail::Expression(text).evaluate(variables); });
  if (!value) return false;
  // A bracket more may cross a limit, but cannot change the meaning.
  const auto negated =
      attempt([&] { return detail::Expression("not (" + std::string(text) + ")").evaluate(variables); });
  require(!negated || negated->truth() != value->truth(), "negation");
  return true;
}

bool spec(std::string_view text) {
  // A spec can name files, and these must stay in a folder that does not exist.
  if (text.find("\"/") != std::string_view::npos || text.find('\\') != std::string_view::npos) return false;
  const auto read = attempt([&] { return KernelSpec::from_json(text, "no-such-folder"); });
  if (!read) return false;
  double combinations = 1;
  for (const Parameter& parameter : read->parameters) combinations *= static_cast<double>(parameter.values.size());
  if (combinations > 2000 && combinations <= Space::most_combinations) return true;  // Legal, but slow.
  const auto space = attempt([&] { return read->space({.shared_bytes = 1024}); });
  if (!space) return false;
  require(static_cast<double>(space->size()) <= combinations, "no more configs than combinations");
  for (std::size_t index = 0; index < space->size(); index += space->size() / 8 + 1) {
    require(space->find(Config::parse(space->at(index).to_string())) == index, "a config's text finds it again");
  }
  return true;
}

bool recording(std::string_view text) {
  const auto read = attempt([&] { return formats::parse_recording(text); });
  if (!read) return false;
  for (const auto format : {formats::RecordingFormat::cache, formats::RecordingFormat::t4}) {
    const auto written = attempt([&] { return formats::format_recording(*read, format); });
    if (!written) continue;
    const formats::Recording again = formats::parse_recording(*written);
    require(std::ranges::equal(read->entries, again.entries,
                               [](const auto& first, const auto& second) {
                                 return first.milliseconds == second.milliseconds &&
                                        first.result.outcome == second.result.outcome &&
                                        second.config.contains(first.config);
                               }),
            "what is written reads back");
  }
  return true;
}

bool npy(std::string_view bytes) {
  const auto array = attempt([&] { return formats::parse_npy(bytes); });
  require(!array || std::ssize(array->values) == element_count({f32, array->shape}), "a value for each element");
  return array.has_value();
}

bool model(std::string_view bytes) {
  ModelOptions options;
  const auto source =
      attempt([&] { return formats::parse_model(formats::SharedBytes::of(std::string(bytes)), options); });
  if (!source) return false;
  (*source)->saved_shapes();
  std::vector<Tensor> inputs;
  HostArrays steering;
  for (const ModelTensor& input : (*source)->inputs()) {
    Dims shape = input.shape;
    std::ranges::replace(shape, -1, 2);
    const auto count = attempt([&] { return element_count({f32, shape}); });
    if (!count) return false;
    inputs.push_back({input.dtype, shape});
    if (input.steers) steering[input.name].bytes.assign(std::min<std::int64_t>(*count, 1 << 16) * 8, std::byte{0});
  }
  const auto made = attempt([&] { return (*source)->graph(inputs, steering); });
  if (!made) return false;
  require(made->outputs.size() == (*source)->outputs().size(), "a tensor for each output");
  for (const auto& [id, constant] : made->constants) {
    const std::int64_t needed = element_count(made->graph.tensor(id)) * size_of(constant.array.dtype);
    require(needed == std::ssize(constant.array.bytes), "a constant has all its bytes");
  }
  return attempt([&] { return made->graph.steps(); }).has_value();
}

bool benchmark(std::string_view text) {
  auto read = attempt([&] { return formats::parse_benchmark(text, "fuzz"); });
  if (!read) return false;
  formats::Baseline(*read, "fuzz", 0).judge(*read);
  const auto tags = [](const Json& results) { return std::ranges::count(formats::format_report(results), '<'); };
  static const auto own_tags = tags(Json::object());
  require(tags(*read) == own_tags, "no text becomes a tag");
  require(formats::format_csv(*read).find(",\"=") == std::string::npos, "no text becomes a formula");
  return true;
}

bool table(std::string_view text) { return workload("name,op,", text); }
bool words(std::string_view text) { return workload("op=", text); }
bool miopen(std::string_view text) { return workload("MIOpenDriver conv", text); }
bool rocblas(std::string_view text) { return workload("rocblas-bench -", text); }
bool hipblaslt(std::string_view text) { return workload("hipblaslt-bench -", text); }
bool tunable_op(std::string_view text) { return workload("Gemm", text); }
bool json_workload(std::string_view text) { return workload("{", text); }
bool profile(std::string_view text) { return workload("- {", text); }
bool trace(std::string_view text) { return workload(R"({"traceEvents":)", text); }

}  // namespace strop::fuzz
