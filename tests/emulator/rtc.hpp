// The interface of NVRTC and hipRTC, over a compiler's command. STROP_RTC gives the prefix of its functions.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace strop::emulator {

struct Program {
  std::map<std::string, std::string> files;  ///< The source is kernel.cpp.
  std::vector<std::string> options;
  std::vector<std::string> kernels;  ///< Those that a user has named.
  std::string log;
  std::string binary;
};

/// Each library defines this. It may change the files, and gives the command that makes kernel.bin of them.
std::string command_for(Program& program);

/// One that builds a shared library for the emulator. `prelude` is one of the library's embedded files, which go over
/// the program's own.
std::string host_command(Program& program, const std::string& prelude);

/// Stands for all that goes into such a library beside its source.
std::size_t host_compiler_digest();

struct SourceFile {
  const char* name;
  const char* text;
};

std::span<const SourceFile> embedded_files();

}  // namespace strop::emulator
