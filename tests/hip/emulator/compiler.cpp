// hipRTC over the host's compiler. STROP_EMULATED_FAULT, as `text=>replacement`, plants a fault in the sources.
#include <cstdlib>

#include "emulator/rtc.hpp"

std::string strop::emulator::command_for(Program& program) {
  if (const char* given = std::getenv("STROP_EMULATED_FAULT")) {
    const std::string fault = given;
    const std::string sound = fault.substr(0, fault.find("=>"));
    for (auto& [name, text] : program.files) {
      if (const std::size_t at = text.find(sound); at != std::string::npos)
        text.replace(at, sound.size(), fault.substr(sound.size() + 2));
    }
  }
  std::string command = host_command(program, "builtins.cuh");
  for (const std::string& option : program.options) command += option.starts_with("-D") ? " " + option : "";
  return command;
}
