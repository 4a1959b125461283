#include "formats/npy.hpp"
#include "output.hpp"
#include "problem/fail.hpp"

namespace strop::cli {
namespace {

using detail::reject;

struct NamedFile {
  std::string operand;
  std::filesystem::path path;
};

std::vector<NamedFile> named_files(const std::vector<std::string>& arguments, const Problem& problem, bool outputs) {
  const char* option = outputs ? "--output" : "--input";
  std::vector<NamedFile> files;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    const Operand* operand = problem.find(argument.substr(0, equals));
    if (equals == std::string::npos || operand == nullptr || operand->output != outputs) {
      std::vector<std::string> names;
      for (const Operand& each : problem.operands()) {
        if (each.output == outputs) names.push_back(each.name);
      }
      reject("{} is '{}', but must be NAME=FILE with one of the names {}", option, argument, fmt::join(names, ", "));
    }
    if (std::ranges::count(files, operand->name, &NamedFile::operand) != 0)
      reject("{} names {} twice", option, operand->name);
    files.push_back({operand->name, argument.substr(equals + 1)});
  }
  return files;
}

/// The file holds the operand's distinct elements in logical order, whatever its layout in memory.
std::vector<std::byte> read_operand(const NamedFile& file, Tensor tensor) {
  const formats::Array array = formats::read_npy(file.path);
  for (std::size_t dim = 0; dim < tensor.shape.size() && element_count(tensor) != 0; ++dim) {
    if (tensor.strides[dim] == 0) tensor.shape[dim] = 1;
  }
  const auto without_ones = [](Dims shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (without_ones(array.shape) != without_ones(tensor.shape)) {
    reject("{}: it has shape {}, but {} has {}", file.path.string(), array.shape, file.operand, tensor.shape);
  }
  return formats::scatter(tensor, array.values);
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
    const std::vector<NamedFile> outputs = named_files(options.outputs, problem, true);
    HostData data;
    for (const NamedFile& file : named_files(options.inputs, problem, false)) {
      data[file.operand] = read_operand(file, problem.tensor(file.operand));
    }
    for (const NamedFile& file : outputs) data[file.operand] = {};

    const Plan plan = setup.device.plan(problem, loop.plan_options());
    const Measurement measurement = setup.device.verify(plan, &data);
    result["kernel"] = measurement.kernel;
    result["source"] = name_of(plan.source());
    result["verified"] = measurement.ok();
    if (!measurement.ok()) result["error"] = measurement.reason;
    for (const NamedFile& file : outputs) {
      const Tensor& tensor = problem.tensor(file.operand);
      if (measurement.ok()) formats::write_npy(file.path, formats::gather(tensor, data[file.operand]), tensor.dtype);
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
