// NVRTC over the host's compiler. A "cubin" is a shared library.
#include "emulator/block.hpp"
#include "emulator/rtc.hpp"

std::string strop::emulator::command_for(Program& program) { return host_command(program, "instructions.cuh"); }

// It keys the compile cache.
extern "C" STROP_EMULATOR int nvrtcVersion(int* major, int* minor) {  // NOLINT(readability-identifier-naming)
  *major = 0;
  *minor = static_cast<int>(strop::emulator::host_compiler_digest() >> 33U);
  return 0;
}
