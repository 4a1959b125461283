#include "array_files.hpp"

#include <algorithm>

#include "output_files.hpp"
#include "problem/fail.hpp"

namespace strop::cli {

using detail::reject;

std::vector<NamedFile> named_files(std::string_view option, std::span<const std::string> arguments,
                                   std::span<const std::string> names) {
  std::vector<NamedFile> files;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    if (equals >= argument.size() - 1 || std::ranges::count(names, name) == 0) {
      reject("{} is '{}', but must be NAME=FILE with one of the names {}", option, argument, fmt::join(names, ", "));
    }
    if (std::ranges::count(files, name, &NamedFile::operand) != 0) reject("{} names {} twice", option, name);
    files.push_back({name, argument.substr(equals + 1)});
  }
  return files;
}

std::vector<NamedFile> output_arrays(const Options& options, std::span<const std::string> names) {
  std::vector<NamedFile> files = named_files("--output", options.outputs, names);
  std::vector<std::string> paths(files.size());
  std::ranges::transform(files, paths.begin(), &NamedFile::path);
  check_outputs(options, paths);
  return files;
}

std::vector<std::byte> read_operand(const NamedFile& file, Tensor tensor) {
  const formats::RawArray array = formats::read_npy(file.path, tensor.dtype);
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
  return formats::scatter_raw(tensor, array);
}

void write_operand(const NamedFile& file, const Tensor& tensor, const std::vector<std::byte>& bytes,
                   formats::NpyOrder order) {
  formats::write_npy(file.path, formats::gather_raw(tensor, bytes), order);
}

}  // namespace strop::cli
