#include "emulator/rtc.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace {

namespace fs = std::filesystem;
using strop::emulator::Program;

std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

int give_size(const std::string& text, std::size_t* size) {
  *size = text.size();
  return 0;
}

int give_text(const std::string& text, char* to) {
  std::ranges::copy(text, to);
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a name.
#define STROP_JOIN(first, second) first##second
#define STROP_PREFIXED(prefix, name) STROP_JOIN(prefix, name)
#define STROP_RTC_FUNCTION(name) STROP_PREFIXED(STROP_RTC, name)
// NOLINTEND(bugprone-macro-parentheses)

#pragma GCC visibility push(default)
extern "C" {

const char* STROP_RTC_FUNCTION(GetErrorString)(int /*result*/) { return "the compiler's command failed"; }

int STROP_RTC_FUNCTION(CreateProgram)(Program** program, const char* source, const char* /*name*/, int count,
                                      const char* const* texts, const char* const* names) {
  *program = new Program;
  (*program)->files["kernel.cpp"] = source;
  for (int index = 0; index < count; ++index) (*program)->files[names[index]] = texts[index];
  return 0;
}

int STROP_RTC_FUNCTION(DestroyProgram)(Program** program) {
  delete *program;
  return 0;
}

int STROP_RTC_FUNCTION(CompileProgram)(Program* program, int count, const char* const* options) {
  program->options.assign(options, options + count);
  const std::string command = command_for(*program);
  std::string name = fs::temp_directory_path() / "strop-kernel-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return 1;
  const fs::path folder = name;
  for (const auto& [path, text] : program->files) {
    fs::create_directories((folder / path).parent_path());
    std::ofstream(folder / path) << text;
  }
  // NOLINTNEXTLINE(bugprone-command-processor): the tests' own compiler, on files of their own.
  const int status = std::system(fmt::format("cd '{}' && {} -I. -o kernel.bin 2>log", name, command).c_str());
  program->log = contents(folder / "log");
  program->binary = contents(folder / "kernel.bin");
  fs::remove_all(folder);
  return status == 0 ? 0 : 1;
}

int STROP_RTC_FUNCTION(AddNameExpression)(Program* program, const char* name) {
  program->kernels.emplace_back(name);
  return 0;
}

// Such a name must be a plain identifier.
int STROP_RTC_FUNCTION(GetLoweredName)(Program* program, const char* name, const char** symbol) {
  *symbol = std::ranges::find(program->kernels, name)->c_str();
  return 0;
}

int STROP_RTC_FUNCTION(GetProgramLogSize)(Program* program, std::size_t* size) { return give_size(program->log, size); }
int STROP_RTC_FUNCTION(GetProgramLog)(Program* program, char* log) { return give_text(program->log, log); }
int STROP_RTC_FUNCTION(GetCUBINSize)(Program* program, std::size_t* size) { return give_size(program->binary, size); }
int STROP_RTC_FUNCTION(GetCUBIN)(Program* program, char* code) { return give_text(program->binary, code); }
int STROP_RTC_FUNCTION(GetCodeSize)(Program* program, std::size_t* size) { return give_size(program->binary, size); }
int STROP_RTC_FUNCTION(GetCode)(Program* program, char* code) { return give_text(program->binary, code); }
}
#pragma GCC visibility pop
