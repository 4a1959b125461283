#include "formats/history.hpp"

#include <cmath>

#include "problem/fail.hpp"

namespace strop::formats {
namespace {

constexpr std::string_view format_name = "strop-tuning";
constexpr int format_version = 1;

/// Microseconds since 1970 are below 2^53 for two more centuries.
std::int64_t count_of(const JsonNode& node) {
  const double number = node.number().value_or(0);
  if (number < 0 || number > 0x1p53 || std::trunc(number) != number) node.refuse("a whole number that is not negative");
  return static_cast<std::int64_t>(number);
}

Record read_record(const JsonNode& node) {
  node.allow({"kernel", "outcome", "reason", "us", "spread", "workspace_bytes", "version", "finalist", "tuned_at",
              "estimate_us"});
  const std::optional<Outcome> outcome = parse_outcome(node.required("outcome").text());
  if (!outcome) node["outcome"].refuse("an outcome, such as ok");
  return {{node.required("kernel").text(), *outcome, node["reason"].text(), node.required("us").number().value(),
           node["spread"].number().value_or(0), static_cast<std::size_t>(count_of(node["workspace_bytes"]))},
          node.required("version").text(),
          node["finalist"].flag(),
          count_of(node.required("tuned_at")),
          node["estimate_us"].number().value_or(0)};
}

}  // namespace

Json export_document() { return {{"format", format_name}, {"version", format_version}, {"histories", Json::array()}}; }

Json to_json(const History& history) {
  Json records = Json::array();
  for (const auto& [measured, version, finalist, tuned_at, estimate_us] : history.records) {
    records.push_back({{"kernel", measured.kernel},
                       {"outcome", name_of(measured.outcome)},
                       {"reason", measured.reason},
                       {"us", measured.us},
                       {"spread", measured.spread},
                       {"workspace_bytes", measured.workspace_bytes},
                       {"version", version},
                       {"finalist", finalist},
                       {"tuned_at", tuned_at},
                       {"estimate_us", estimate_us}});
  }
  return {{"problem", history.problem},
          {"device", history.device},
          {"searches", history.searches},
          {"records", std::move(records)}};
}

std::vector<History> parse_export(std::string_view text) {
  const Json document = parse_json(text);
  const JsonNode root(document, "");
  if (root["format"].json() != format_name) detail::reject("it is not an export of a Strop database");
  if (root["version"].json() != format_version)
    root["version"].refuse(fmt::format("{} for this release", format_version));
  std::vector<History> histories;
  for (const JsonNode& node : root.required("histories").items()) {
    node.allow({"problem", "device", "searches", "records"});
    History& history = histories.emplace_back(
        History{node.required("problem").text(), node.required("device").text(), {}, node["searches"].texts()});
    for (const JsonNode& record : node.required("records").items()) history.records.push_back(read_record(record));
  }
  return histories;
}

}  // namespace strop::formats
