// NVRTC's interface over the host's compiler. A "cubin" is a shared library.
#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// bugprone-reserved-identifier): NVRTC's names.

struct _nvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string binary;
};

namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

fs::path tests_folder() {
  const char* moved = std::getenv("STROP_SOURCE_DIR");
  return fs::path(moved != nullptr ? moved : STROP_SOURCE_DIR) / "tests";
}

std::string stand_in() { return contents(tests_folder() / "cuda/emulator/instructions.cuh"); }

/// Finds each `name(Params const __grid_constant__ p)`.
std::string entries(std::string_view text) {
  constexpr std::string_view marker = " const __grid_constant__";
  std::string lines;
  for (std::size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
    const std::size_t bracket = text.rfind('(', at);
    const std::size_t name = text.rfind(' ', bracket) + 1;
    lines += fmt::format("STROP_ENTRY({}, {})\n", text.substr(name, bracket - name),
                         text.substr(bracket + 1, at - bracket - 1));
  }
  return lines;
}

std::string this_library() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&contents), &info);
  return fs::absolute(info.dli_fname);
}

}  // namespace

// The version keys the compile cache, so it stands for all that goes into a binary beside its source.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = static_cast<int>(std::hash<std::string>{}(stand_in() + STROP_KERNEL_COMMAND + this_library()) >> 33U);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the host's compiler failed"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int count,
                               const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram;
  (*program)->files["kernel.cpp"] = std::string("#include \"instructions.cuh\"\n") + source;
  for (int index = 0; index < count; ++index) {
    (*program)->files[names[index]] = texts[index];
    (*program)->files["kernel.cpp"] += entries(texts[index]);
  }
  (*program)->files["instructions.cuh"] = stand_in();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/, const char* const* /*options*/) {
  std::string name = fs::temp_directory_path() / "strop-kernel-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  const fs::path folder = name;
  for (const auto& [path, text] : program->files) {
    fs::create_directories((folder / path).parent_path());
    std::ofstream(folder / path) << text;
  }
  const std::string command = fmt::format("cd '{}' && {} -I. -I'{}' kernel.cpp '{}' -lgcc -o kernel.so 2>log", name,
                                          STROP_KERNEL_COMMAND, fs::absolute(tests_folder()).string(), this_library());
  const int status = std::system(command.c_str());
  program->log = contents(folder / "log");
  program->binary = contents(folder / "kernel.so");
  fs::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

// Users' kernels, which have these, are not emulated.
nvrtcResult nvrtcAddNameExpression(nvrtcProgram /*program*/, const char* /*name*/) { return NVRTC_ERROR_INVALID_INPUT; }
nvrtcResult nvrtcGetLoweredName(nvrtcProgram /*program*/, const char* /*name*/, const char** /*symbol*/) {
  return NVRTC_ERROR_INVALID_INPUT;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::ranges::copy(program->log, log);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->binary.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::ranges::copy(program->binary, cubin);
  return NVRTC_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// bugprone-reserved-identifier)
