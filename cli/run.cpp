#include "array_files.hpp"
#include "output.hpp"
#include "problem/fail.hpp"

namespace strop::cli {
namespace {

using detail::reject;

std::vector<std::string> operand_names(const Problem& problem, bool outputs) {
  std::vector<std::string> names;
  for (const Operand& operand : problem.operands()) {
    if (operand.output == outputs) names.push_back(operand.name);
  }
  return names;
}

}  // namespace

Exit run(const Options& options) {
  std::vector<formats::Row> rows = read_rows(options);
  if (rows.size() > 1 && !(options.inputs.empty() && options.outputs.empty())) {
    reject("--input and --output need a workload of one problem, but this one has {}", rows.size());
  }
  const Setup setup(options);
  RowLoop loop(options, setup, std::move(rows));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    result["verified"] = false;
    const Problem& problem = row.problem;
    const std::vector<NamedFile> outputs = output_arrays(options, operand_names(problem, true));
    HostData data;
    for (const NamedFile& file : named_files("--input", options.inputs, operand_names(problem, false))) {
      data[file.operand] = read_operand(file, problem.tensor(file.operand));
    }
    for (const NamedFile& file : outputs) data[file.operand] = {};

    const Plan plan = loop.pace().charge([&] { return setup.device.plan(problem, loop.plan_options()); });
    const Measurement measurement = setup.device.verify(plan, &data);
    result["kernel"] = measurement.kernel;
    result["source"] = name_of(plan.source());
    result["verified"] = measurement.ok();
    if (!measurement.ok()) result["error"] = measurement.reason;
    for (const NamedFile& file : outputs) {
      if (measurement.ok()) write_operand(file, problem.tensor(file.operand), data[file.operand], options.npy_order);
    }
    return measurement.ok();
  });
  if (options.json) {
    print_json(loop.document());
  } else {
    print_table(
        loop.rows(),
        {{"name", "name"}, {"verified", "verified"}, {"source", "source"}, {"kernel", "kernel"}, {"error", "error"}});
  }
  return status;
}

}  // namespace strop::cli
