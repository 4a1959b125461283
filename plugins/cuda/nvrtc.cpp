#include "cuda/nvrtc.hpp"

#include <fmt/format.h>

#include <algorithm>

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
  STROP_IMPORT(nvrtcAddNameExpression);
  STROP_IMPORT(nvrtcGetLoweredName);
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

Program::Program(const std::string& source, const std::string& path, std::span<const gpu::SourceFile> headers) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : headers) {
    names.push_back(name);
    texts.push_back(text);
  }
  check(library().nvrtcCreateProgram(&handle_, source.c_str(), path.c_str(), static_cast<int>(names.size()),
                                     texts.data(), names.data()));
}

Program::~Program() { library().nvrtcDestroyProgram(&handle_); }

const char* Program::compile(std::vector<std::string> options, std::span<const std::string> kernels) {
  // NVRTC's own cache would start the driver and write a second copy of each binary.
  if (version_numbers() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  for (const std::string& kernel : kernels) check(library().nvrtcAddNameExpression(handle_, kernel.c_str()));
  std::vector<const char*> flags(options.size());
  std::ranges::transform(options, flags.begin(), &std::string::c_str);
  const nvrtcResult result = library().nvrtcCompileProgram(handle_, static_cast<int>(flags.size()), flags.data());
  return result == NVRTC_SUCCESS ? nullptr : library().nvrtcGetErrorString(result);
}

std::string Program::log() const {
  std::string text = fetch(handle_, library().nvrtcGetProgramLogSize, library().nvrtcGetProgramLog);
  return text.erase(text.find_last_not_of(std::string_view("\n\0", 2)) + 1);
}

std::string Program::cubin() const { return fetch(handle_, library().nvrtcGetCUBINSize, library().nvrtcGetCUBIN); }

std::string Program::lowered(const std::string& kernel) const {
  const char* symbol = nullptr;
  check(library().nvrtcGetLoweredName(handle_, kernel.c_str(), &symbol));
  return symbol;
}

}  // namespace strop::cuda::nvrtc
