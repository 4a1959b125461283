// Checks the files that a command is to write, before it starts its work.
#pragma once

#include "commands.hpp"
#include "runtime/output_file.hpp"

namespace strop::cli {

/// The files that the options name as inputs, but for the arrays, which an output may replace.
std::vector<detail::KeptFile> input_files(const Options& options);

/// The source, the headers and the data of the spec in `file`. A header that a search wrote is left out, since the
/// kernel may include it for the builds that Strop does not make.
std::vector<detail::KeptFile> spec_files(const std::filesystem::path& file, const KernelSpec& spec);

/// Refuses an output that cannot be written, or that is a database, one of the `kept` files or another output. An empty
/// name stands for an output that was not asked for.
void check_outputs(const Options& options, const std::vector<std::string>& outputs, std::vector<detail::KeptFile> kept);

inline void check_outputs(const Options& options, const std::vector<std::string>& outputs) {
  check_outputs(options, outputs, input_files(options));
}

}  // namespace strop::cli
