#include <fmt/format.h>

#include "output.hpp"

namespace strop::cli {
namespace {

Device open_device(const Context& context, const Options& options) {
  if (!options.architecture.empty()) return context.architecture(options.architecture);
  return options.device.empty() ? context.default_device() : context.device(options.device);
}

bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second) {
  std::error_code missing;
  return std::filesystem::equivalent(first, second, missing);
}

}  // namespace

Context open_context(const Options& options) {
  Context::Options settings{.isolate = !options.in_process, .timeout_seconds = options.timeout_seconds};
  if (!options.database.empty()) settings.database = options.database;
  // A recording that is being read must not gain its own problems again.
  if (const char* record = std::getenv("STROP_RECORD")) {
    const auto is_record = [record](const std::string& file) { return is_same_file(file, record); };
    if (std::ranges::any_of(options.workload, is_record)) settings.record.emplace();
  }
  return Context(settings);
}

Setup::Setup(const Options& options)
    : context(open_context(options)), device(open_device(context, options)), plan(options.plan) {
  const bool native = std::ranges::count(options.engines, "native") != 0;
  const bool vendor = std::ranges::count(options.engines, "vendor") != 0;
  if (native != vendor) plan.engines = native ? Engines::native : Engines::vendor;
  if (!options.kernel_set.empty()) plan.kernel_set = KernelSet::load(options.kernel_set);
}

void print_notes(const formats::Workload& workload) {
  constexpr std::size_t shown = 20;
  const std::size_t warnings = workload.warnings.size();
  for (const std::string& warning : std::span(workload.warnings).first(std::min(warnings, shown))) {
    print_note("warning: " + warning);
  }
  if (warnings > shown) print_note(fmt::format("and {}", counted(warnings - shown, "more warning")));
  const std::size_t skips = workload.skips.size();
  for (const formats::Skip& skip : std::span(workload.skips).first(std::min(skips, shown))) {
    print_note("skipped " + skip.to_string());
  }
  if (skips != 0) {
    print_note(fmt::format("skipped {} in all{}", counted(skips, "problem"),
                           skips > shown ? "; `strop list --json` gives each" : ""));
  }
}

formats::Workload read_workload(const Options& options, formats::Workload::Observer observer) {
  formats::Workload workload = formats::read_workload(options.workload, options.defaults, std::move(observer));
  print_notes(workload);
  return workload;
}

std::vector<formats::Row> read_rows(const Options& options) { return read_workload(options).rows(); }

}  // namespace strop::cli
