#include "output_files.hpp"

#include "formats/header.hpp"
#include "runtime/json.hpp"
#include "tune/user_headers.hpp"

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

std::vector<detail::KeptFile> spec_files(const std::filesystem::path& file, const KernelSpec& spec) {
  std::vector<detail::KeptFile> files{{spec.source, "the kernel's source"}};
  const detail::UserHeaders headers(spec, detail::read_text_file(spec.source));
  for (const auto& [path, text] : headers.files()) {
    if (!formats::is_tuned_header(text)) files.push_back({path, "a header of the kernel"});
  }
  // A spec holds its arrays' values, so only its file knows where they came from. A pipe cannot be read again.
  if (!std::filesystem::is_regular_file(file)) return files;
  const Json document = parse_json(detail::read_text_file(file));
  for (std::vector left{&document}; !left.empty();) {
    const Json& node = *left.back();
    left.pop_back();
    for (const auto& item : node.items()) {
      if (item.value().is_structured()) left.push_back(&item.value());
      if (item.value().is_string() && (item.key() == "data" || item.key() == "answer" || item.key() == "DataSource"))
        files.push_back({file.parent_path() / item.value().get<std::string>(), "data of the spec"});
    }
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
