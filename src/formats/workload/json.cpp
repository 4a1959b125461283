// Strop's JSON workloads. A problem has a row's columns as its keys, or is given exactly, with `operands`.
#include <ostream>

#include "dispatch/workload_format.hpp"
#include "formats/problem_json.hpp"
#include "formats/schema_row.hpp"
#include "formats/workload/readers.hpp"
#include "formats/workload/spelling.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::reject;

std::string cell_of(const Json& value, const std::string& key) { return JsonNode(value, key).expression(); }

/// The columns that `list` writes beside the operands are for the reader's eye. An edit to them must not pass
/// unnoticed.
Row read_exact(const Json& item) {
  const JsonNode node(item, "");
  Row row = row_of(read_problem(node));
  row.name = node["name"].expression();
  if (const JsonNode count = node["count"]) row.count = parse_integer("count", count.expression());
  if (row.count < 0) reject("count is {}, but cannot be negative", row.count);
  for (const auto& member : item.items()) {
    const std::string_view key = member.key();
    if (key == "op" || key == "name" || key == "count" || key == "operands" || key == "attributes" ||
        key == "scalars") {
      continue;
    }
    const std::string given = fmt::format(",{}={},", required_column(key), cell_of(member.value(), member.key()));
    if (("," + row.columns + ",").find(given) == std::string::npos) {
      reject("{} is {}, but the operands say otherwise", key, cell_of(member.value(), member.key()));
    }
  }
  return row;
}

void read_item(const Json& item, RowSink& sink) {
  if (!item.is_object()) JsonNode(item, "it").refuse("an object");
  if (item.contains("operands")) return sink.add(read_exact(item));
  Cells cells;
  for (const auto& member : item.items()) {
    if (const std::string column = column_name(member.key()); is_known_column(column)) {
      cells.add(column, cell_of(member.value(), column));
    } else if (const std::string meant = intended_column(column); !meant.empty()) {
      reject("there is no column '{}'; did you mean {}?", member.key(), meant);
    } else {
      sink.warn_once(fmt::format("the key '{}' is ignored", member.key()));
    }
  }
  excuse_schema_columns(cells);
  sink.add(cells);
}

void check_envelope(const JsonNode& root) {
  if (root["format"] && root["format"].json() != workload_format) root["format"].refuse(workload_format);
  if (root["version"] && parse_integer("version", root["version"].expression()) != workload_version) {
    root["version"].refuse(fmt::format("{} for this release", workload_version));
  }
  if (!root.required("problems").json().is_array()) root["problems"].refuse("a list");
  for (const auto& [key, value] : root.members()) {
    const bool is_column = key != "name" && std::ranges::count(known_columns(), column_name(key)) != 0;
    if (is_column) reject("{} stands beside problems, but belongs in each of them", key);
  }
}

std::string json_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

void append_entry(const std::string& name, const Workload::Entry& entry, std::string& text) {
  const bool plain =
      std::ranges::all_of(name, [](char letter) { return letter > '"' && letter <= '~' && letter != '\\'; });
  text.append("{\"name\": ").append(plain ? '"' + name + '"' : json_text(name));
  // No column grows more than `a=b,` does, to `, "a": "b"`.
  const std::size_t start = text.size();
  text.resize(start + 3 * (entry.columns.size() + 1));
  char* out = &text[start];
  const auto put = [&out](auto... parts) { ((out = std::ranges::copy(std::string_view(parts), out).out), ...); };
  for_each_column(entry.columns, [&put](std::string_view column, std::string_view value) {
    if (value.front() >= 'a' || value.find('x') != std::string_view::npos)
      return put(", \"", column, "\": \"", value, "\"");
    put(", \"", column, "\": ", value);
  });
  text.resize(out - text.data());
  text.append(", \"count\": ").append(std::to_string(entry.count));
  if (entry.exact) {
    const Json exact = to_json(*entry.exact);
    for (const auto& part : exact.items()) {
      if (part.key() != "op") text += fmt::format(", \"{}\": {}", part.key(), json_text(part.value()));
    }
  }
  text += '}';
}

}  // namespace

bool is_json_workload(std::string_view text) {
  Lines lines(text);
  std::string_view first;
  while (!lines.done() && (first.empty() || first.starts_with("//"))) first = trimmed(lines.next());
  if (!first.starts_with('{') && !first.starts_with("/*")) return false;
  return text.find("\"problems\"") != std::string_view::npos || !is_log(text);
}

void read_json_workload(std::string_view text, RowSink& sink) {
  // A later version's problems may fail in any way, so the version is looked at before such a failure is told.
  std::optional<std::string> failure;
  std::size_t index = 0;
  const auto take = [&](const std::string& /*key*/, const Json& item) {
    try {
      if (!failure) read_item(item, sink);
    } catch (const Error& error) {
      std::string message = fmt::format("problems[{}]: {}", index, error.what());
      if (error.code() == ErrorCode::unsupported) {
        sink.skip(std::move(message));
      } else {
        failure = std::move(message);
      }
    }
    ++index;
  };
  sink.at(0, [&] {
    Streaming streaming{{"problems"}, take};
    const Json document = parse_json(text, &streaming);
    check_envelope(JsonNode(document, ""));
    if (failure) reject("{}", *failure);
    if (streaming.cut_short) reject("it is cut short after {} of its problems", index);
  });
}

void print_workload(std::ostream& stream, const Workload& workload) {
  std::string text(workload_opening);
  const auto list = [&](std::size_t count, auto append) {
    for (std::size_t index = 0; index < count; ++index) {
      text += index == 0 ? "\n" : ",\n";
      append(index);
      if (text.size() < 1U << 16U) continue;
      stream << text;
      text.clear();
    }
  };
  list(workload.entries().size(),
       [&](std::size_t index) { append_entry(workload.name(index), workload.entries()[index], text); });
  text += fmt::format("\n], \"joined\": {}, \"skipped\": [", workload.joined());
  list(workload.skips.size(), [&](std::size_t index) { text += json_text(to_json(workload.skips[index])); });
  if (!(stream << text << "]}\n" << std::flush)) detail::fail(ErrorCode::io_failed, "the workload cannot be written");
}

Json to_json(const Skip& skip) {
  return {{"file", skip.source}, {"line", skip.line != 0 ? Json(skip.line) : Json()}, {"reason", skip.reason}};
}

}  // namespace strop::formats
