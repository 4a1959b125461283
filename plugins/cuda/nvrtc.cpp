#include "cuda/nvrtc.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include <memory>

#include "common/cuda_library.hpp"

namespace strop::cuda::nvrtc {
namespace {

struct Library {
  SharedLibrary library{"STROP_NVRTC", toolkit_library(cuda_sonames("libnvrtc"))};

  STROP_IMPORT(nvrtcVersion);
  STROP_IMPORT(nvrtcGetErrorString);
  STROP_IMPORT(nvrtcCreateProgram);
  STROP_IMPORT(nvrtcDestroyProgram);
  STROP_IMPORT(nvrtcCompileProgram);
  STROP_IMPORT(nvrtcGetProgramLogSize);
  STROP_IMPORT(nvrtcGetProgramLog);
  STROP_IMPORT(nvrtcGetCUBINSize);
  STROP_IMPORT(nvrtcGetCUBIN);
};

const Library& library() {
  static const Library opened;
  return opened;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) {
    throw Error(ErrorCode::compile_failed, fmt::format("nvrtc: {}", library().nvrtcGetErrorString(result)));
  }
}

std::pair<int, int> version_numbers() {
  std::pair<int, int> numbers;
  check(library().nvrtcVersion(&numbers.first, &numbers.second));
  return numbers;
}

template <class Size, class Read>
std::string fetch(nvrtcProgram program, Size size, Read read) {
  std::size_t bytes = 0;
  check(size(program, &bytes));
  std::string result(bytes, '\0');
  check(read(program, result.data()));
  return result;
}

}  // namespace

const std::string& version() {
  static const std::string text = fmt::format("{}.{}", version_numbers().first, version_numbers().second);
  return text;
}

int major_version() { return version_numbers().first; }

Output compile(const std::string& source, std::vector<std::string> options) {
  // NVRTC's own cache would start the driver and write a second copy of each binary.
  if (version_numbers() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  std::vector<const char*> flags;
  std::vector<const char*> names;
  std::vector<const char*> texts;
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());
  for (const auto& [name, text] : included_files(source)) {
    names.push_back(name);
    texts.push_back(text);
  }

  const Library& api = library();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(),
                               names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  const nvrtcResult result = api.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  std::string log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  log.erase(log.find_last_not_of(std::string_view("\n\0", 2)) + 1);
  if (result != NVRTC_SUCCESS) {
    throw Error(ErrorCode::compile_failed, fmt::format("nvrtc: {}: {}", api.nvrtcGetErrorString(result), log));
  }
  return {fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), std::move(log)};
}

}  // namespace strop::cuda::nvrtc
