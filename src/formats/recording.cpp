#include "formats/recording.hpp"

#include <chrono>
#include <cmath>
#include <map>

#include "formats/packed_file.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"

namespace strop::formats {
namespace {

using detail::reject;
using Entry = Recording::Entry;

namespace fs = std::filesystem;

/// Older caches give a failure this time.
constexpr double failed_time = 1e20;

/// Each outcome as a cache's `time` and as T4's `invalidity`. Where several share a word, the first is meant.
struct Failure {
  Outcome outcome;
  std::string_view in_cache;
  std::string_view in_t4;
};

constexpr auto failures = std::to_array<Failure>({{Outcome::run_failed, "RuntimeFailedConfig", "runtime"},
                                                  {Outcome::build_failed, "CompilationFailedConfig", "compile"},
                                                  {Outcome::wrong_result, "RuntimeFailedConfig", "correctness"},
                                                  {Outcome::out_of_bounds, "RuntimeFailedConfig", "correctness"},
                                                  {Outcome::crashed, "RuntimeFailedConfig", "runtime"},
                                                  {Outcome::timed_out, "RuntimeFailedConfig", "timeout"}});

/// Failures by a word that is not known count as failures to run.
Outcome failure_named(std::string_view word, std::string_view Failure::*column) {
  const auto* found = std::ranges::find(failures, word, column);
  return found != failures.end() ? found->outcome : Outcome::run_failed;
}

/// Python writes `NaN` and `Infinity` for what could not be measured. These become null.
std::string without_nonfinite(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (bool quoted = false; !text.empty();) {
    std::size_t length = quoted && text.front() == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (quoted || !text.starts_with(word)) continue;
      length = word.size();
      piece = "null";
    }
    if (piece == "\"") quoted = !quoted;
    result += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return result;
}

/// A value that a config's text can hold. Python's tuples and None become words.
Config::Value parameter_value(const JsonNode& node) {
  std::string text = node.json().is_primitive() && node ? node.expression() : node.json().dump();
  std::ranges::replace(text, ',', ';');
  return Config::parse("value=" + text).entries().front().value;
}

/// Some tuners write 32 as 32.0 now and then. A real number stays one unless the file gives its parameter that integer
/// too.
void restore_integers(const JsonNode& tune_params, std::vector<Entry>& entries) {
  std::map<std::pair<std::string, double>, std::int64_t> integers;
  const auto note = [&](const std::string& name, const Config::Value& value) {
    if (const auto* whole = std::get_if<std::int64_t>(&value)) integers[{name, static_cast<double>(*whole)}] = *whole;
  };
  for (const auto& [name, values] : tune_params.members()) {
    for (const JsonNode& value : values.items()) note(name, parameter_value(value));
  }
  for (const Entry& entry : entries) {
    for (const auto& [name, value] : entry.config.entries()) note(name, value);
  }
  for (Entry& entry : entries) {
    for (const auto& [name, value] : entry.config.entries()) {
      const auto* real = std::get_if<double>(&value);
      const auto found = real != nullptr ? integers.find({name, *real}) : integers.end();
      if (found == integers.end()) continue;
      entry.config.set(name, found->second);
      entry.result.kernel = entry.config.to_string();
    }
  }
}

/// `time` is a number, or a word for a failure. Strop's own files say more in `outcome`, `reason` and `spread`.
Entry entry_of(Config config, const JsonNode& item, const JsonNode& time, double unit, std::optional<Outcome> failure) {
  Measurement result{.kernel = config.to_string()};
  const Config::Value given = time ? parameter_value(time) : Config::Value("no time");
  const bool is_word = std::holds_alternative<std::string>(given);
  const double milliseconds = is_word ? 0 : unit * std::strtod(Config::to_string(given).c_str(), nullptr);
  if (failure || is_word || milliseconds >= failed_time) {
    const Outcome outcome = failure.value_or(failure_named(Config::to_string(given), &Failure::in_cache));
    result.outcome = parse_outcome(item["outcome"].text()).value_or(outcome);
    if (result.ok()) result.outcome = outcome;
    result.reason = item["reason"] ? item["reason"].text() : Config::to_string(given);
    return {std::move(config), std::move(result), 0};
  }
  if (milliseconds < 0) time.refuse("a time");
  result.us = milliseconds * 1e3;
  result.spread = item["spread"].number().value_or(0);
  return {std::move(config), std::move(result), milliseconds};
}

/// Kernel Tuner's caches do not say which way an objective goes. Like it, Strop takes the names of rates to go up.
void set_objective(Recording& recording, const std::vector<std::string>& names, const JsonNode& higher_is_better) {
  if (names.empty()) return;
  if (names.size() > 1) recording.warnings.push_back(fmt::format("of its objectives, only {} counts here", names[0]));
  recording.objective = names[0];
  const auto ends = [&](std::string_view unit) { return names[0].ends_with(unit); };
  recording.maximises = higher_is_better.json().is_boolean()
                            ? higher_is_better.flag()
                            : names[0] == "fitness" || ends("/s") || ends("/W") || ends("/J");
}

/// `score` is the value of an objective other than the time, or a word for a failure.
Entry scored_entry(Config config, const JsonNode& item, const JsonNode& time, const JsonNode& score, double unit,
                   std::optional<Outcome> failure) {
  if (failure || !score.json().is_number() || std::abs(score.number().value()) >= failed_time) {
    const Outcome outcome =
        failure.value_or(failure_named(score.json().is_string() ? score.text() : "", &Failure::in_cache));
    return entry_of(std::move(config), item, score, unit, outcome);
  }
  const Json untimed = 0;
  Entry entry = entry_of(std::move(config), item, time.json().is_number() ? time : JsonNode(untimed, ""), unit, {});
  entry.score = score.number().value();
  return entry;
}

void read_cache(const JsonNode& root, const std::vector<std::pair<std::string, Json>>& items, Recording& recording) {
  std::vector<std::string> names = root["tune_params_keys"].texts();
  for (const auto& [name, values] : root["tune_params"].members()) {
    if (!root["tune_params_keys"]) names.push_back(name);
  }
  if (names.empty()) reject("tune_params_keys is missing");
  set_objective(recording, root["objective"].texts(), root["objective_higher_is_better"]);
  const std::string& objective = recording.objective;
  for (const auto& [key, json] : items) {
    const JsonNode item(json, fmt::format("cache[\"{}\"]", key));
    Config config;
    for (const std::string& name : names) {
      if (!json.contains(name)) reject("{} is missing", item[name].place());
      config.set(name, parameter_value(item[name]));
    }
    const JsonNode error = item["__error__"];
    const JsonNode time = item["time"];
    if (error) {
      recording.entries.push_back(
          entry_of(std::move(config), item, error, 1, failure_named(error.expression(), &Failure::in_cache)));
    } else if (objective != "time" && json.contains(objective)) {
      recording.entries.push_back(scored_entry(std::move(config), item, time, item[objective], 1, {}));
    } else {
      if (!json.contains(objective) && !time.json().is_string()) reject("{} is missing", item[objective].place());
      recording.entries.push_back(entry_of(std::move(config), item, time, 1, {}));
    }
  }
}

double milliseconds_in(const JsonNode& unit) {
  static const std::map<std::string, double> units{
      {"s", 1e3},          {"seconds", 1e3},     {"", 1},      {"ms", 1},
      {"milliseconds", 1}, {"miliseconds", 1},   {"us", 1e-3}, {"microseconds", 1e-3},
      {"ns", 1e-6},        {"nanoseconds", 1e-6}};
  const auto found = units.find(unit.text());
  if (found == units.end()) unit.refuse("a unit of time");
  return found->second;
}

void read_t4(const JsonNode& root, const std::vector<std::pair<std::string, Json>>& items, Recording& recording) {
  if (!items.empty()) {
    set_objective(recording, JsonNode(items[0].second, "results[0]")["objectives"].texts(),
                  root["metadata"]["objective_higher_is_better"]);
  }
  for (std::size_t index = 0; index < items.size(); ++index) {
    const JsonNode item(items[index].second, fmt::format("results[{}]", index));
    const std::string invalidity = item["invalidity"].text();
    if (invalidity == "constraints") continue;
    Config config;
    for (const auto& [name, value] : item.required("configuration").members()) config.set(name, parameter_value(value));
    std::optional<Outcome> failure;
    const JsonNode correctness = item["correctness"];
    if (correctness.json().is_boolean() ? !correctness.flag() : correctness.number() == 0)
      failure = Outcome::wrong_result;
    if (!invalidity.empty() && invalidity != "correct") failure = failure_named(invalidity, &Failure::in_t4);
    const std::vector<JsonNode> measurements = item["measurements"].items();
    const auto measured = [&](const std::string& name) {
      const auto found =
          std::ranges::find(measurements, name, [](const JsonNode& each) { return each["name"].text(); });
      return found != measurements.end() ? *found : item["no measurement"];
    };
    const JsonNode time = measured("time");
    const JsonNode score = measured(recording.objective);
    if (!score && !failure) reject("{} has no measurement named {}", item.place(), recording.objective);
    const double unit = milliseconds_in(time["unit"].text().empty() ? root["metadata"]["timeunit"] : time["unit"]);
    recording.entries.push_back(
        recording.objective == "time"
            ? entry_of(std::move(config), item, time["value"], unit, failure)
            : scored_entry(std::move(config), item, time["value"], score["value"], unit, failure));
  }
}

/// The latest version of each family. Several families make one space, with their name as a parameter.
Recording from_history(const History& history, const std::string& family) {
  std::map<std::string, const Record*> latest;
  const auto family_of = [](const Record& record) {
    return record.measurement.kernel.substr(0, record.measurement.kernel.find(':'));
  };
  for (const Record& record : history.records) {
    if (!family.empty() && family_of(record) != family) continue;
    const Record*& known = latest[family_of(record)];
    if (known == nullptr || known->tuned_at < record.tuned_at) known = &record;
  }
  if (latest.empty()) reject("it has no record of {} for {}", family, history.problem);
  Recording recording{history.device, latest.size() == 1 ? latest.begin()->first
                                                         : history.problem.substr(0, history.problem.find(' '))};
  for (const Record& record : history.records) {
    const auto known = latest.find(family_of(record));
    if (known == latest.end() || known->second->version != record.version) continue;
    Measurement result = record.measurement;
    Config config = Config::parse(result.kernel.substr(std::min(result.kernel.size(), known->first.size() + 1)));
    if (latest.size() > 1) config.set("family", known->first);
    result.kernel = config.to_string();
    recording.entries.push_back({std::move(config), result, result.us / 1e3});
  }
  return recording;
}

Recording read_database(const fs::path& path, const HistoryFilter& filter, const std::string& family) {
  std::vector<History> found;
  DatabaseFile(path).for_each(filter, [&](History history) {
    if (!found.empty()) history.records.clear();
    found.push_back(std::move(history));
  });
  if (found.size() != 1) {
    reject(
        "{}: {} of its problems match, but a replay needs one: pick it with --problem and --device from what "
        "'strop db list' shows",
        path.string(), found.size());
  }
  return from_history(found.front(), family);
}

Json time_of(const Entry& entry) {
  if (entry.result.ok()) return entry.milliseconds;
  return std::ranges::find(failures, entry.result.outcome, &Failure::outcome)->in_cache;
}

Json score_of(const Entry& entry) { return entry.result.ok() ? Json(entry.score) : time_of(entry); }

Json annotated(Json item, const Measurement& result) {
  if (result.spread != 0) item["spread"] = result.spread;
  if (!result.ok()) item.update({{"outcome", name_of(result.outcome)}, {"reason", result.reason}});
  return item;
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// One item on each line, as Kernel Tuner writes them.
std::string with_items(const Json& head, std::string_view member, const std::vector<std::string>& items,
                       std::string_view brackets) {
  std::string text = dump(head);
  text.pop_back();
  return fmt::format("{},\n\"{}\": {}\n{}\n{}\n}}\n", text, member, brackets[0], fmt::join(items, ",\n"), brackets[1]);
}

std::string format_cache(const Recording& recording) {
  const Space space = recording.space();
  Json head{{"device_name", recording.device},
            {"kernel_name", recording.kernel},
            {"tune_params_keys", Json::array()},
            {"tune_params", Json::object()},
            {"objective", recording.objective}};
  if (recording.objective != "time") head["objective_higher_is_better"] = recording.maximises;
  for (const auto& [name, values, fallback] : space.parameters()) {
    head["tune_params_keys"].push_back(name);
    for (const Config::Value& value : values) head["tune_params"][name].push_back(to_json(Config{{name, value}})[name]);
  }
  std::vector<std::string> items;
  for (const Entry& entry : recording.entries) {
    Config whole;
    std::vector<std::string> key;
    for (const Parameter& parameter : space.parameters()) {
      const Config::Value* value = entry.config.find(parameter.name);
      whole.set(parameter.name, value != nullptr ? *value : "");
      key.push_back(Config::to_string(whole.entries().back().value));
    }
    Json item = to_json(whole);
    item["time"] = time_of(entry);
    item[recording.objective] = score_of(entry);
    if (entry.result.ok()) item["times"] = Json::array({entry.milliseconds});
    items.push_back(
        fmt::format("{}: {}", dump(fmt::to_string(fmt::join(key, ","))), dump(annotated(item, entry.result))));
  }
  return with_items(head, "cache", items, "{}");
}

std::string format_t4(const Recording& recording) {
  Json head{{"schema_version", "1.0.0"},
            {"metadata",
             {{"timeunit", "milliseconds"}, {"device_name", recording.device}, {"kernel_name", recording.kernel}}}};
  if (recording.objective != "time") head["metadata"]["objective_higher_is_better"] = recording.maximises;
  std::vector<std::string> items;
  for (const Entry& entry : recording.entries) {
    const bool ok = entry.result.ok();
    Json item{
        {"configuration", to_json(entry.config)},
        {"times", {{"runtimes", ok ? Json::array({entry.milliseconds}) : Json::array()}}},
        {"invalidity", ok ? "correct" : std::ranges::find(failures, entry.result.outcome, &Failure::outcome)->in_t4},
        {"correctness", ok ? 1 : 0},
        {"measurements", Json::array({{{"name", "time"}, {"value", time_of(entry)}, {"unit", "ms"}}})},
        {"objectives", Json::array({recording.objective})}};
    if (recording.objective != "time")
      item["measurements"].push_back({{"name", recording.objective}, {"value", score_of(entry)}, {"unit", ""}});
    items.push_back(dump(annotated(item, entry.result)));
  }
  return with_items(head, "results", items, "[]");
}

History to_history(const Recording& recording) {
  if (recording.objective != "time") reject("a database holds times, but the objective is {}", recording.objective);
  std::string name = recording.kernel.empty() ? "kernel" : recording.kernel;
  std::ranges::replace(name, ':', '.');
  History history{"recording name=" + name, recording.device.empty() ? "unknown" : recording.device};
  const std::int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  for (const Entry& entry : recording.entries) {
    history.records.push_back({.measurement = entry.result, .version = "recorded", .tuned_at = now});
    history.records.back().measurement.kernel = name + ":" + entry.config.to_string();
  }
  return history;
}

}  // namespace

Space Recording::space() const {
  std::vector<Config> configs(entries.size());
  std::ranges::transform(entries, configs.begin(), &Entry::config);
  return Space::of(configs);
}

bool is_recording(std::string_view text) {
  const auto has = [text](std::string_view key) { return text.find(key) != std::string_view::npos; };
  return (has("\"tune_params_keys\"") && has("\"cache\"")) || (has("\"results\"") && has("\"configuration\""));
}

Recording parse_recording(std::string_view text) {
  std::vector<std::pair<std::string, Json>> items;
  Streaming streaming{{"cache", "results"}, [&](const std::string& key, Json item) {
                        if (item.is_object()) item.erase("times");  // Most of a file, and not needed.
                        items.emplace_back(key, std::move(item));
                      }};
  const bool finite = text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos;
  const Json document = finite ? parse_json(text, &streaming) : parse_json(without_nonfinite(text), &streaming);
  const JsonNode root(document, "");
  const JsonNode about = root["cache"] ? root : root["metadata"];
  Recording recording{about["device_name"].text(), about["kernel_name"].text()};
  if (root["cache"]) {
    read_cache(root, items, recording);
  } else if (root["results"]) {
    read_t4(root, items, recording);
  } else {
    reject("it has neither a cache, as Kernel Tuner's files do, nor results, as T4 files do");
  }
  if (recording.entries.empty()) reject("it holds no result");
  restore_integers(root["tune_params"], recording.entries);
  if (streaming.cut_short) {
    recording.warnings.push_back(
        fmt::format("it is cut short; its {} whole results are used", recording.entries.size()));
  }
  return recording;
}

Recording read_recording(const fs::path& path, const HistoryFilter& filter, const std::string& family) {
  if (first_bytes(path).starts_with("SQLite format 3")) return read_database(path, filter, family);
  const std::string text = read_packed_text(path);
  try {
    return parse_recording(text);
  } catch (const Error& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

std::string format_recording(const Recording& recording, RecordingFormat format) {
  return format == RecordingFormat::t4 ? format_t4(recording) : format_cache(recording);
}

void write_recording(const fs::path& path, const Recording& recording, RecordingFormat format) {
  if (format == RecordingFormat::database) {
    DatabaseFile(path, DatabaseFile::Mode::create).add({to_history(recording)});
  } else {
    write_file(path, format_recording(recording, format));
  }
}

}  // namespace strop::formats
