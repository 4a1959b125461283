#include "output_files.hpp"

namespace strop::cli {

std::vector<detail::KeptFile> input_files(const Options& options) {
  std::vector<std::string> names = options.workload;
  names.insert(names.end(), {options.kernel_set, options.compare, options.spec, options.replay});
  std::vector<detail::KeptFile> files;
  for (const std::string& name : names) {
    const std::filesystem::path path = name == "-" ? "/dev/stdin" : name;
    if (std::error_code missing; std::filesystem::exists(path, missing)) files.push_back({path, "an input"});
  }
  return files;
}

void check_outputs(const Options& options, const std::vector<std::string>& outputs,
                   std::vector<detail::KeptFile> kept) {
  if (std::ranges::all_of(outputs, &std::string::empty)) return;
  kept.push_back({open_context(options).database_path(), "the tuning database"});
  kept.push_back({"/dev/stdout", "also standard output"});
  if (const char* site = std::getenv("STROP_SITE_DB")) kept.push_back({site, "the site's tuning database"});
  if (const char* record = std::getenv("STROP_RECORD")) kept.push_back({record, "the workload that is being recorded"});
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    detail::require_writable(output, kept);
    kept.push_back({output, "both this output and another"});
  }
}

}  // namespace strop::cli
