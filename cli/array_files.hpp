// The .npy files that --input and --output name.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "commands.hpp"

namespace strop::cli {

struct NamedFile {
  std::string operand;
  std::filesystem::path path;
};

/// Reads an option's arguments, each NAME=FILE with one of `names`.
std::vector<NamedFile> named_files(std::string_view option, std::span<const std::string> arguments,
                                   std::span<const std::string> names);
/// Those of --output, which are refused unless they may be written.
std::vector<NamedFile> output_arrays(const Options& options, std::span<const std::string> names);

/// The file holds the operand's distinct elements in logical order, whatever its layout in memory.
std::vector<std::byte> read_operand(const NamedFile& file, Tensor tensor);
void write_operand(const NamedFile& file, const Tensor& tensor, const std::vector<std::byte>& bytes,
                   formats::NpyOrder order);

}  // namespace strop::cli
