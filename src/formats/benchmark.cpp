#include "formats/benchmark.hpp"

#include <set>

#include "problem/fail.hpp"

namespace strop::formats {
namespace {

constexpr std::string_view benchmark_format = "strop-benchmark";
constexpr int benchmark_version = 1;

/// A change counts beyond this many times the sum of the two spreads. Twice the time counts however wide they are.
constexpr double spreads_of_noise = 1.5;
constexpr double most_noise = 1;

std::string text_at(const Json& row, const std::string& key) { return JsonNode(row, "")[key].text(); }
double number_at(const Json& row, const std::string& key) { return JsonNode(row, "")[key].number().value_or(0); }

void check_result(const JsonNode& row) {
  row.required("name");
  if (!row.json().contains("us"))
    detail::reject("{} has no time, so this is not from `strop bench --json`", row.place());
  for (const char* key : {"name", "key", "kernel", "peer_kernel", "error", "warning"}) row[key].text();
  for (const char* key : {"us", "spread", "count", "peer_us", "floor_us", "untuned_us", "flops", "bytes"}) {
    if (row[key].number().value_or(0) < 0) row[key].refuse("at least 0");
  }
  row["verified"].flag();
}

std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() || value.is_structured() ? "" : value.dump();
  std::string cell = "\"";
  bool at_start = true;  // Of a cell, for a spreadsheet that splits at semicolons or tabs too.
  for (const char letter : value.get_ref<const std::string&>()) {
    if (at_start && (letter == '=' || letter == '+' || letter == '-' || letter == '@')) cell += '\'';
    cell.append(letter == '"' ? 2 : 1, letter);
    const bool splits = letter == ';' || letter == '\t' || letter == '\n' || letter == '\r';
    at_start = splits || (at_start && (letter == ' ' || letter == '"'));
  }
  return cell + '"';
}

}  // namespace

Json benchmark_document() { return {{"format", benchmark_format}, {"version", benchmark_version}}; }

bool is_benchmark(std::string_view text) {
  const auto has = [text](std::string_view key) { return text.find(key) != std::string_view::npos; };
  const std::string_view start = text.substr(std::min(text.size(), text.find_first_not_of(" \t\n")), 1);
  return (start == "{" || start == "/") && has("\"rows\"") && !has("\"problems\":");
}

Json parse_benchmark(std::string_view text, const std::string& source) {
  try {
    Json document = parse_json(text);
    const JsonNode root(document, "");
    if (root["format"] && root["format"].json() != benchmark_format) root["format"].refuse(benchmark_format);
    if (root["version"] && root["version"].number() != benchmark_version) {
      root["version"].refuse(fmt::format("{} for this release", benchmark_version));
    }
    root["model"].text();
    const JsonNode rows = root.required("rows");
    if (!rows.json().is_array() || rows.json().empty()) rows.refuse("a list of results");
    for (const JsonNode& row : rows.items()) check_result(row);
    return document;
  } catch (const Error& error) {
    detail::reject("{}: {}", source, error.what());
  }
}

std::string format_csv(const Json& benchmark) {
  constexpr std::array columns{"name",     "op",          "count",   "us",      "spread", "tflops",  "gbps",
                               "floor_us", "untuned_us",  "peer_us", "speedup", "old_us", "verdict", "verified",
                               "kernel",   "peer_kernel", "key",     "error",   "warning"};
  std::string text = fmt::format("{}\n", fmt::join(columns, ","));
  for (const Json& row : benchmark.at("rows")) {
    for (const char* column : columns) text += csv_cell(row.value(column, Json())) + ',';
    text.back() = '\n';
  }
  return text;
}

Baseline::Baseline(Json benchmark, std::string source, double tolerance)
    : benchmark_(std::move(benchmark)), source_(std::move(source)), tolerance_(tolerance) {
  const Json& rows = benchmark_.at("rows");
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (number_at(rows[index], "us") == 0) continue;
    const std::string name = text_at(rows[index], "name");
    by_key_and_name_.try_emplace({text_at(rows[index], "key"), name}, index);
    by_name_.try_emplace(name, index);
  }
}

std::optional<std::size_t> Baseline::find(const Json& row) const {
  const std::string key = text_at(row, "key");
  const std::string name = text_at(row, "name");
  if (key.empty()) return by_name_.contains(name) ? std::optional(by_name_.at(name)) : std::nullopt;
  auto found = by_key_and_name_.find({key, name});
  if (found == by_key_and_name_.end()) found = by_key_and_name_.lower_bound({key, ""});
  if (found == by_key_and_name_.end() || found->first.first != key) found = by_key_and_name_.find({"", name});
  return found != by_key_and_name_.end() ? std::optional(found->second) : std::nullopt;
}

void Baseline::judge_row(Json& row) const {
  for (const char* stale : {"old_us", "change", "noise"}) row.erase(stale);
  const double us = number_at(row, "us");
  const std::optional<std::size_t> index = find(row);
  row["verdict"] = !index ? "new" : "failed";
  if (!index) return;
  const Json& old = benchmark_["rows"][*index];
  const double old_us = number_at(old, "us");
  row["old_us"] = old_us;
  if (us == 0) return;
  const double spreads = number_at(row, "spread") + number_at(old, "spread");
  const double noise = std::max(tolerance_, std::min(spreads_of_noise * spreads, most_noise));
  row["change"] = us / old_us - 1;
  row["noise"] = noise;
  row["verdict"] = us > old_us * (1 + noise) ? "slower" : old_us > us * (1 + noise) ? "faster" : "same";
}

bool Baseline::is_slower(Json row) const {
  judge_row(row);
  return row["verdict"] == "slower";
}

std::size_t Baseline::judge(Json& benchmark) const {
  Json counts{{"slower", 0}, {"faster", 0}, {"same", 0}, {"failed", 0}, {"new", 0}};
  std::set<std::size_t> matched;
  for (Json& row : benchmark.at("rows")) {
    judge_row(row);
    Json& count = counts[text_at(row, "verdict")];
    count = count.get<int>() + 1;
    if (const std::optional<std::size_t> index = find(row)) matched.insert(*index);
  }
  Json missing = Json::array();
  for (std::size_t index = 0; index < benchmark_["rows"].size(); ++index) {
    const Json& old = benchmark_["rows"][index];
    if (!matched.contains(index) && number_at(old, "us") != 0) missing.push_back(old["name"]);
  }
  Json& comparison = benchmark["comparison"] = {
      {"file", source_}, {"model", text_at(benchmark_, "model")}, {"tolerance", tolerance_}, {"missing", missing}};
  comparison.update(counts);
  return counts["slower"].get<std::size_t>() + counts["failed"].get<std::size_t>();
}

}  // namespace strop::formats
