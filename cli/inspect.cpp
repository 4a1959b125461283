// The commands that run no kernel: devices, kernels, list, explain and compile.
#include <fmt/format.h>

#include <iostream>

#include "output.hpp"

namespace strop::cli {
namespace {

void print_explanation(const Json& row, bool all) {
  constexpr std::size_t shown = 6;
  const auto head = [all](const Json& list) {
    return all || list.size() <= shown ? list : Json(list.begin(), list.begin() + shown);
  };
  const Json ranking = row.value("ranking", Json::array());
  const Json refusals = row.value("refusals", Json::array());
  const std::string choice = row["kernel"].is_null()
                                 ? "no eligible kernel"
                                 : fmt::format("{} (source: {})", row.value("kernel", ""), row.value("source", ""));
  fmt::print("\n{}: {}\n", printable(row.value("name", "")), choice);
  print_table(head(ranking),
              {{"measured µs", "measured_us", "{:.2f}"},
               {"estimated µs", "estimate_us", "{:.2f}"},
               {"workspace", "workspace_bytes", "{:.0f}"},
               {"kernel", "kernel"}},
              2);
  for (const Json& refusal : head(refusals))
    fmt::print("  {}: {}\n", refusal.value("kernel", ""), refusal.value("reason", ""));
  for (const Json& note : row.value("notes", Json::array())) fmt::print("  note: {}\n", note.get<std::string>());
  const std::size_t hidden = ranking.size() + refusals.size() - head(ranking).size() - head(refusals).size();
  if (hidden != 0) fmt::print("  ({} more with --all)\n", hidden);
}

}  // namespace

Exit devices(const Options& options) {
  const Context context;
  Json document{{"devices", Json::array()}, {"plugins", Json::array()}};
  for (const Device& device : context.devices()) {
    const Target& target = device.target();
    document["devices"].push_back({{"id", device.id()},
                                   {"model", target.model},
                                   {"architecture", target.architecture},
                                   {"units", target.units},
                                   {"memory_gib", static_cast<double>(target.memory_bytes) / 0x1p30},
                                   {"tflops_16bit", target.flops_16bit / 1e12},
                                   {"tflops_f32", target.flops_f32 / 1e12},
                                   {"gbps", target.bandwidth / 1e9}});
  }
  for (const PluginInfo& plugin : context.plugins()) {
    document["plugins"].push_back({{"name", plugin.name},
                                   {"loaded", plugin.loaded},
                                   {"path", plugin.path.empty() ? "embedded" : plugin.path.string()},
                                   {"reason", plugin.reason.empty() ? Json() : Json(plugin.reason)}});
  }
  if (options.json) {
    print_json(document);
    return done;
  }
  print_table(document["devices"], {{"device", "id"},
                                    {"model", "model"},
                                    {"architecture", "architecture"},
                                    {"units", "units", "{:.0f}"},
                                    {"GiB", "memory_gib", "{:.0f}"},
                                    {"16-bit TFLOP/s", "tflops_16bit", "{:.1f}"},
                                    {"GB/s", "gbps", "{:.0f}"}});
  fmt::print("\n");
  print_table(document["plugins"], {{"plug-in", "name"}, {"loaded", "loaded"}, {"path", "path"}, {"note", "reason"}});
  return done;
}

Exit kernels(const Options& options) {
  const Setup setup(options);
  FamilyFilter filter{.name = setup.plan.kernel.substr(0, setup.plan.kernel.find(':')),
                      .operation = options.operation,
                      .kernel_set = setup.plan.kernel_set};
  if (setup.plan.engines != Engines::all) {
    filter.engine = setup.plan.engines == Engines::native ? Engine::native : Engine::vendor;
  }
  if (!options.device.empty() || !options.architecture.empty()) {
    filter.platform = setup.device.target().platform;
    filter.architecture = setup.device.target().architecture;
  }
  const Json document = Json::parse(setup.context.registry().filtered(filter).to_json());
  if (options.json) {
    print_json(document);
  } else {
    print_table(document["families"], {{"family", "name"},
                                       {"platform", "platform"},
                                       {"engine", "engine"},
                                       {"priority", "priority", "{:.0f}"},
                                       {"operations", "operations"},
                                       {"summary", "summary"}});
  }
  return done;
}

Exit list(const Options& options) {
  if (options.json) {
    formats::print_workload(std::cout, read_workload(options));
    return done;
  }
  Table table({{"name", "name"},
               {"op", "op"},
               {"type", "dtype"},
               {"layout", "layout"},
               {"count", "count", "{:.0f}"},
               {"GFLOP", "gflop", "{:.3f}"},
               {"MB", "megabytes", "{:.2f}"},
               {"epilogue", "epilogue"},
               {"operands", "operands"}});
  const formats::Workload workload = read_workload(options, [&table](const formats::Row& row) {
    const Kind kind = kind_of(row);
    table.add_cells({"", kind.op, kind.dtype, kind.layout, "", fmt::format("{:.3f}", row.problem.flops() / 1e9),
                     fmt::format("{:.2f}", row.problem.least_bytes() / 1e6), kind.epilogue, kind.operands});
  });
  for (std::size_t index = 0; index < workload.entries().size(); ++index) {
    table.replace_cell(index, "name", printable(workload.name(index)));
    table.replace_cell(index, "count", std::to_string(workload.entries()[index].count));
  }
  table.print();
  fmt::print("{}; {} joined, {} skipped\n", counted(workload.entries().size(), "problem"),
             counted(workload.joined(), "repeat"), workload.skips.size());
  return done;
}

Exit explain(const Options& options) {
  const Setup setup(options);
  RowLoop loop(options, setup, read_rows(options));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    const Explanation why = setup.device.explain(row.problem, setup.plan);
    if (!why.ranking.empty()) result["kernel"] = why.ranking.front().candidate.name();
    result["key"] = row.problem.key();
    result["floor_us"] = setup.device.floor_us(row.problem);
    add_ranking(result, why);
    return !why.ranking.empty();
  });
  if (options.json) {
    print_json(loop.document());
  } else {
    for (const Json& row : loop.rows()) print_explanation(row, options.all);
  }
  return status;
}

Exit compile(const Options& options) {
  const Setup setup(options);
  RowLoop loop(options, setup, read_rows(options));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    const std::vector<Candidate> compiled = setup.device.compile(row.problem, setup.plan);
    result["kernel"] = compiled.front().name();
    result["candidates"] = compiled.size();
    return true;
  });
  if (options.json) {
    print_json(loop.document());
  } else {
    print_table(loop.rows(),
                {{"name", "name"}, {"candidates", "candidates", "{:.0f}"}, {"first", "kernel"}, {"error", "error"}});
  }
  return status;
}

}  // namespace strop::cli
