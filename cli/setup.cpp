#include <fmt/format.h>

#include "commands.hpp"

namespace strop::cli {
namespace {

Device open_device(const Context& context, const Options& options) {
  if (!options.architecture.empty()) return context.architecture(options.architecture);
  return options.device.empty() ? context.default_device() : context.device(options.device);
}

}  // namespace

Context open_context(const Options& options) {
  Context::Options settings{.isolate = !options.in_process, .timeout_seconds = options.timeout_seconds};
  if (!options.database.empty()) settings.database = options.database;
  return Context(settings);
}

void require_distinct(const std::filesystem::path& output, const std::filesystem::path& input) {
  std::error_code missing;
  if (std::filesystem::equivalent(output, input, missing)) {
    throw Error(ErrorCode::invalid_argument, output.string() + " is an input, and would be written over");
  }
}

Setup::Setup(const Options& options)
    : context(open_context(options)), device(open_device(context, options)), plan(options.plan) {
  const bool native = std::ranges::count(options.engines, "native") != 0;
  const bool vendor = std::ranges::count(options.engines, "vendor") != 0;
  if (native != vendor) plan.engines = native ? Engines::native : Engines::vendor;
  if (!options.kernel_set.empty()) plan.kernel_set = KernelSet::load(options.kernel_set);
}

std::vector<formats::Row> read_rows(const Options& options) {
  formats::Workload workload = formats::read_workload(options.workload, options.defaults);
  for (const std::string& warning : workload.warnings) fmt::print(stderr, "strop: warning: {}\n", warning);
  return std::move(workload.rows);
}

}  // namespace strop::cli
