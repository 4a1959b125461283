#include "graph.hpp"

#include "array_files.hpp"
#include "formats/packed_file.hpp"
#include "graph/built_graph.hpp"
#include "graph/step.hpp"
#include "model.hpp"
#include "output.hpp"
#include "output_files.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"
#include "runtime/text_file.hpp"

namespace strop::cli {
namespace {

using detail::reject;

/// By its words rather than by parsing it, so that a damaged one gets the graph reader's errors.
bool is_graph_file(const std::filesystem::path& file) try {
  if (is_model_file(file)) return true;
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return false;
  if (formats::is_trace_file(file)) return false;
  const std::string text = detail::read_text_file(file);
  return text.find("\"strop-graph\"") != std::string::npos ||
         (file.extension() == ".json" && text.find("\"nodes\"") != std::string::npos);
} catch (const Error&) {
  return false;
}

Json step_row(const GraphStep& step) {
  Json row{{"name", detail::label_of(step)},
           {"nodes", step.nodes},
           {"op", step.problem.operation()},
           {"once", step.once},
           {"kernel", nullptr},
           {"key", step.problem.key()},
           {"notes", step.notes}};
  if (step.plan) row.update({{"kernel", step.plan->candidate().name()}, {"source", name_of(step.plan->source())}});
  return row;
}

/// A graph's steps, and what is known of it as a whole.
class GraphReport {
 public:
  explicit GraphReport(const Device& device)
      : document_{{"device", device.id()}, {"model", device.target().model}, {"launches", 0}, {"rows", Json::array()}} {
  }

  Json& add(const GraphStep& step) {
    if (!step.once) document_["launches"] = document_["launches"].get<int>() + 1;
    routine_.push_back(detail::is_routine(step));
    return document_["rows"].emplace_back(step_row(step));
  }

  void add(const GraphPlan& plan) {
    for (const GraphStep& step : plan.steps()) add(step);
    add_sizes(plan);
  }

  void add_sizes(const GraphPlan& plan) {
    document_.update({{"workspace_bytes", plan.workspace_bytes()}, {"prepared_bytes", plan.prepared_bytes()}});
  }

  Json& document() { return document_; }
  void hide_steps() { routine_.assign(routine_.size(), true); }

  Exit print(const Options& options) const {
    const auto has_error = [](const Json& entry) { return entry.contains("error"); };
    const Exit status = has_error(document_) || std::ranges::any_of(document_["rows"], has_error) ? failed : done;
    if (options.json) {
      print_json(document_);
      return status;
    }
    Json shown = Json::array();
    for (std::size_t index = 0; index < routine_.size(); ++index) {
      const Json& row = document_["rows"][index];
      if (routine_[index] && !options.all && !has_error(row)) continue;
      shown.emplace_back(row)["once"] = row["once"] == true ? "once" : "";
    }
    fmt::print("{}: {}\n", document_.value("device", ""), document_.value("model", ""));
    print_table(shown, {{"step", "name"},
                        {"op", "op"},
                        {"runs", "once"},
                        {"µs", "us", "{:.2f}"},
                        {"source", "source"},
                        {"kernel", "kernel"},
                        {"warning", "warning"},
                        {"error", "error"}});
    for (const Json& row : shown) {
      for (const Json& note : row["notes"]) fmt::print("{}\n", printable(note));
    }
    fmt::print("\n");
    print_table(Json::array({document_}), {{"launches", "launches", "{:.0f}"},
                                           {"workspace", "workspace_bytes", "{:.0f}"},
                                           {"prepared", "prepared_bytes", "{:.0f}"},
                                           {"verified", "verified"},
                                           {"error", "error"}});
    print_outputs();
    return status;
  }

 private:
  void print_outputs() const {
    Json rows = document_.value("outputs", Json::array());
    if (rows.empty()) return;
    for (Json& row : rows) row["shape"] = fmt::to_string(fmt::join(row["shape"].get<Dims>(), "x"));
    fmt::print("\n");
    print_table(rows, {{"output", "name"},
                       {"type", "dtype"},
                       {"shape", "shape"},
                       {"error against f32", "error_against_f32", "{:.2e}"}});
  }

  Json document_;
  std::vector<bool> routine_;
};

/// An error that is not the input's fault goes into the row, so that the other steps still get their turn.
void fill_row(const GraphStep& step, Json& row, const std::function<void(Json&)>& fill) try {
  fill(row);
} catch (const Error& error) {
  if (error.code() == ErrorCode::invalid_argument) reject("{}: {}", detail::label_of(step), error.what());
  row["error"] = error.what();
}

void add_explanation(Json& row, const Explanation& why) {
  std::string reasons;
  row["refusals"] = Json::array();
  for (const auto& [name, reason] : why.refusals) {
    row["refusals"].push_back({{"kernel", name}, {"reason", reason}});
    reasons += fmt::format("; {}: {}", name, reason);
  }
  if (why.ranking.empty()) detail::fail(ErrorCode::unsupported, "no eligible kernel{:.300}", reasons);
  const auto& [candidate, measured_us] = why.ranking.front();
  row.update({{"kernel", candidate.name()}, {"source", name_of(why.source)}});
  if (measured_us) row["us"] = *measured_us;
}

Json winner_of(const Tuning& tuning) {
  if (tuning.measurements.empty() || !tuning.measurements.front().ok()) {
    detail::fail(ErrorCode::unsupported, "no candidate passed{}",
                 tuning.measurements.empty() ? "" : ": " + tuning.measurements.front().reason);
  }
  const Measurement& best = tuning.measurements.front();
  Json row{{"kernel", best.kernel}, {"us", best.us}, {"evaluations", tuning.evaluations}};
  flag_noise(row, best.spread);
  return row;
}

std::vector<std::string> names_of(const Graph& graph, const std::vector<TensorId>& ids) {
  std::vector<std::string> names(ids.size());
  std::ranges::transform(ids, names.begin(), [&](TensorId id) { return graph.name(id); });
  return names;
}

bool names_model(const Options& options) { return is_model_file(options.workload.front()); }

Graph graph_of(const Options& options, const Setup& setup) {
  return names_model(options) ? SizedModel(options, setup).graph() : Graph::load(options.workload.front());
}

Exit run_model(const Options& options) {
  const Setup setup(options);
  const SizedModel sized(options, setup);
  const std::vector<NamedFile> files = output_arrays(options, tensor_names(sized.model().outputs()));
  GraphReport report(setup.device);
  report.add(sized.plan().graph());
  const HostArrays outputs = sized.run();
  for (const NamedFile& file : files) {
    const auto& [dtype, shape, bytes] = outputs.at(file.operand);
    formats::write_npy(file.path, {dtype, shape, bytes}, options.npy_order);
  }
  report.document()["outputs"] = sized.describe(outputs);
  if (!options.json && !options.all) report.hide_steps();
  return report.print(options);
}

void finish_tuned_model(const Options& options, Setup setup, GraphReport& report) {
  if (options.save.empty() && options.dtype.empty()) return;
  setup.plan.select = Select::automatic;
  const SizedModel sized(options, setup, false);
  report.add_sizes(sized.plan().graph());
  if (!options.save.empty()) sized.model().save(options.save);
  if (!options.dtype.empty()) report.document()["outputs"] = sized.describe(sized.run());
}

}  // namespace

bool names_graph(const Options& options) {
  const auto graph = std::ranges::find_if(options.workload, is_graph_file);
  const bool is_model = graph != options.workload.end() && is_model_file(*graph);
  if (!is_model && (!options.shapes.empty() || !options.dtype.empty() || options.tf32))
    reject("--shape, --dtype and --tf32 need a model's file");
  if (graph == options.workload.end()) {
    if (!options.save.empty()) reject("--save needs a graph file or a model");
    return false;
  }
  if (options.workload.size() > 1) reject("{} is a graph, which cannot be given with other workloads", *graph);
  return true;
}

formats::Workload steps_as_workload(const Options& options, const Setup& setup) {
  std::vector<formats::Row> rows;
  std::map<std::string, std::size_t> places;  // By key.
  for (const GraphStep& step : detail::schedule_for(graph_of(options, setup), setup.device, setup.plan).steps) {
    if (step.once) continue;
    const auto [place, fresh] = places.try_emplace(step.problem.key(), rows.size());
    if (!fresh) ++rows[place->second].count;
    if (fresh) rows.emplace_back(formats::row_of(step.problem)).name = detail::label_of(step);
  }
  formats::Workload workload;
  for (formats::Row& row : rows) workload.add(std::move(row));
  return workload;
}

Exit explain_graph(const Options& options) {
  const std::string& file = options.workload.front();
  const Setup setup(options);
  const std::optional<SizedModel> sized =
      names_model(options) ? std::optional<SizedModel>(std::in_place, options, setup) : std::nullopt;
  const Graph graph = sized ? sized->graph() : Graph::load(file);
  GraphReport report(setup.device);
  if (options.architecture.empty() && sized && sized->is_saved()) {
    report.add(sized->plan().graph());
  } else if (options.architecture.empty() && !sized && parse_json(detail::read_text_file(file)).contains("built")) {
    report.add(GraphPlan::load(file, setup.device, setup.plan));
  } else {
    for (const GraphStep& step : detail::schedule_for(graph, setup.device, setup.plan).steps) {
      fill_row(step, report.add(step), [&](Json& row) {
        add_explanation(row, setup.device.explain(step.problem, detail::options_for(step, setup.plan)));
      });
    }
  }
  return report.print(options);
}

Exit compile_graph(const Options& options) {
  const Setup setup(options);
  const Graph graph = graph_of(options, setup);
  GraphReport report(setup.device);
  const std::vector<GraphStep> steps = detail::schedule_for(graph, setup.device, setup.plan).steps;
  for (std::size_t done = 0; const GraphStep& step : steps) {
    draw_progress(done++, steps.size(), 0, detail::label_of(step));
    fill_row(step, report.add(step), [&](Json& row) {
      row["kernel"] = setup.device.compile(step.problem, detail::options_for(step, setup.plan)).front().name();
    });
  }
  clear_progress();
  return report.print(options);
}

Exit run_graph(const Options& options) {
  if (names_model(options)) return run_model(options);
  const std::string& path = options.workload.front();
  const Graph graph = Graph::load(path);
  const auto tensor_of = [&](const NamedFile& file) { return graph.tensor(graph.id(file.operand)); };
  const std::vector<NamedFile> outputs = output_arrays(options, names_of(graph, graph.outputs()));
  HostData data;
  for (const NamedFile& file : named_files("--input", options.inputs, names_of(graph, graph.inputs()))) {
    data[file.operand] = read_operand(file, tensor_of(file));
  }
  for (const NamedFile& file : outputs) data[file.operand] = {};

  const Setup setup(options);
  const GraphPlan plan = GraphPlan::load(path, setup.device, setup.plan);
  const Measurement result = plan.verify(&data);
  GraphReport report(setup.device);
  report.add(plan);
  report.document()["verified"] = result.ok();
  for (Json& row : report.document()["rows"]) row["verified"] = result.ok();
  if (!result.ok()) report.document()["error"] = result.reason;
  for (const NamedFile& file : outputs) {
    if (result.ok()) write_operand(file, tensor_of(file), data[file.operand], options.npy_order);
  }
  return report.print(options);
}

Exit tune_graph(const Options& options) {
  if (!options.shard.empty()) reject("--shard needs a workload of rows, not a graph");
  if (!options.buckets.empty()) reject("--bucket needs a workload of rows, not a graph");
  std::vector<detail::KeptFile> kept{{options.kernel_set, "an input"}};  // It may replace a graph or a saved model.
  if (std::filesystem::path(options.workload.front()).extension() == ".onnx")
    kept.push_back({options.workload.front(), "an input"});
  check_outputs(options, {options.save}, kept);
  const Setup setup(options);
  const Graph graph = graph_of(options, setup);
  std::vector<GraphStep> steps = detail::schedule_for(graph, setup.device, setup.plan).steps;
  std::erase_if(steps, std::mem_fn(&GraphStep::once));
  std::map<std::string, Json> results;  // By key, since many steps have the same problem.
  for (const GraphStep& step : steps) results[step.problem.key()];

  Pace pace(setup.plan.budget.seconds);
  GraphReport report(setup.device);
  std::size_t searched = 0;
  for (const GraphStep& step : steps) {
    Json& result = results[step.problem.key()];
    if (result.is_null()) {
      const PlanOptions plan = pace.share(setup.plan, searched++, results.size(), detail::label_of(step));
      const auto search = [&] { return setup.device.tune(step.problem, detail::options_for(step, plan)); };
      fill_row(step, result, [&](Json& row) { row = winner_of(pace.charge(search)); });
      clear_progress();
    }
    report.add(step).update(result);
  }
  if (names_model(options)) {
    finish_tuned_model(options, setup, report);
  } else if (!options.save.empty()) {
    PlanOptions tuned = setup.plan;
    tuned.select = Select::automatic;
    const GraphPlan plan = graph.build(setup.device, tuned);
    formats::write_file(options.save, plan.to_json());
    report.add_sizes(plan);
  }
  return report.print(options);
}

}  // namespace strop::cli
