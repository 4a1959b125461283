// The commands that look after the tuning database.
#include <fmt/chrono.h>

#include "dispatch/stored_winner.hpp"
#include "formats/defaults.hpp"
#include "formats/history.hpp"
#include "formats/packed_file.hpp"
#include "output.hpp"
#include "output_files.hpp"
#include "problem/fail.hpp"

namespace strop::cli {
namespace {

using Mode = DatabaseFile::Mode;

HistoryFilter filter_of(const Options& options) { return {options.problem, options.device}; }

/// A database that has not been made yet holds nothing.
void for_each_history(const Options& options, const std::function<void(History)>& visit) {
  const std::filesystem::path path = open_context(options).database_path();
  if (!options.database.empty() || std::filesystem::exists(path))
    DatabaseFile(path).for_each(filter_of(options), visit);
}

Json summary_of(const Context& context, const History& history, bool all) {
  const auto failed = [](const Record& record) { return !record.measurement.ok(); };
  Json row{{"problem", history.problem},
           {"device", history.device},
           {"records", history.records.size()},
           {"failures", std::ranges::count_if(history.records, failed)},
           {"kernel", nullptr},
           {"source", nullptr},
           {"us", nullptr}};
  const auto [kernel, source] = detail::winner_of(context, history);
  if (!kernel.empty()) row["kernel"] = kernel;
  if (source) row["source"] = name_of(*source);
  const Record* best = nullptr;
  for (const Record& record : history.records) {
    if (record.measurement.kernel != kernel || failed(record)) continue;
    if (best == nullptr || record.tuned_at > best->tuned_at) best = &record;
  }
  if (best != nullptr) {
    row.update({{"us", best->measurement.us},
                {"spread", best->measurement.spread},
                {"tuned", fmt::format("{:%F}", fmt::gmtime(static_cast<std::time_t>(best->tuned_at / 1'000'000)))}});
  }
  for (const Record& record : history.records) {
    if (all) row["candidates"].push_back(to_json(record.measurement));
  }
  return row;
}

Exit add(const Options& options, const std::vector<History>& histories) {
  std::size_t offered = 0;
  for (const History& history : histories) offered += history.records.size();
  const std::size_t taken = DatabaseFile(open_context(options).database_path(), Mode::create).add(histories);
  if (options.json) {
    print_json({{"records", offered}, {"added", taken}});
  } else {
    fmt::print("added {} of {} records{}\n", taken, offered,
               taken < offered ? "; the rest were there, or had later ones" : "");
  }
  return done;
}

Exit export_header(const Options& options) {
  const bool to_file = !options.output.empty() && options.output != "-";
  if (options.json && !to_file) detail::reject("with --json, a header needs a FILE");
  formats::Defaults defaults;
  for_each_history(options, [&](const History& history) { defaults.add(history); });
  const std::string header = defaults.header(options.name_space.empty() ? "strop_defaults" : options.name_space);
  if (!to_file) {
    fmt::print("{}", header);
    return done;
  }
  formats::write_file(options.output, header);
  if (options.json) print_json({{"file", options.output}, {"configs", defaults.size()}});
  return done;
}

}  // namespace

Exit list_database(const Options& options) {
  const Context context = open_context(options);
  Json rows = Json::array();
  for_each_history(options, [&](const History& history) { rows.push_back(summary_of(context, history, options.all)); });
  if (options.json) {
    print_json({{"rows", std::move(rows)}});
    return done;
  }
  print_table(rows, {{"µs", "us", "{:.2f}"},
                     {"records", "records", "{:.0f}"},
                     {"failures", "failures", "{:.0f}"},
                     {"tuned", "tuned"},
                     {"device", "device"},
                     {"source", "source"},
                     {"kernel", "kernel"},
                     {"problem", "problem"}});
  print_candidates(rows, "problem");
  if (rows.empty()) fmt::print("no records\n");
  return done;
}

Exit export_database(const Options& options) {
  if (options.output != "-") check_outputs(options, {options.output});
  if (options.format == "header") return export_header(options);
  if (!options.name_space.empty()) detail::reject("--namespace needs --format header");
  Json document = formats::export_document();
  for_each_history(options,
                   [&](const History& history) { document["histories"].push_back(formats::to_json(history)); });
  if (options.output.empty() || options.output == "-") {
    print_json(document);
    return done;
  }
  formats::write_file(options.output, document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
  if (options.json) print_json({{"file", options.output}, {"problems", document["histories"].size()}});
  return done;
}

Exit import_database(const Options& options) {
  std::vector<History> histories;
  for (const std::string& file : options.files) {
    const std::string text = formats::read_packed_text(file);
    try {
      std::ranges::move(formats::parse_export(text), std::back_inserter(histories));
    } catch (const Error& error) {
      detail::reject("{}: {}", file, error.what());
    }
  }
  return add(options, histories);
}

Exit merge_databases(const Options& options) {
  std::vector<History> histories;
  for (const std::string& file : options.files) {
    DatabaseFile(file).for_each(filter_of(options), [&](History history) { histories.push_back(std::move(history)); });
  }
  return add(options, histories);
}

Exit prune_database(const Options& options) {
  Pruning pruning = options.pruning;
  pruning.superseded |= !pruning.losers && !pruning.older_than_days;
  const std::size_t removed =
      DatabaseFile(open_context(options).database_path(), Mode::write).prune(filter_of(options), pruning);
  if (options.json) {
    print_json({{"removed", removed}});
  } else {
    fmt::print("removed {} records\n", removed);
  }
  return done;
}

Exit check_database(const Options& options) {
  const std::filesystem::path path = open_context(options).database_path();
  std::vector<std::string> faults;
  try {
    faults = DatabaseFile(path).check();
  } catch (const Error& error) {
    if (!std::filesystem::exists(path)) throw;
    faults = {error.what()};
  }
  if (options.json) {
    print_json({{"file", path.string()}, {"ok", faults.empty()}, {"faults", faults}});
  } else {
    fmt::print("{} is {}\n", path.string(), faults.empty() ? "sound" : "not sound:");
    for (const std::string& fault : faults) fmt::print("  {}\n", fault);
  }
  return faults.empty() ? done : failed;
}

}  // namespace strop::cli
