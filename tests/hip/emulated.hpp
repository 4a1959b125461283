#pragma once

#include "support/command.hpp"

namespace strop::test {

inline std::filesystem::path hip_emulator() { return binary_directory() / "../lib/libstrop_hip_emulator.so"; }

/// Runs `strop` on an emulated AMD GPU, with a cache of its own.
class EmulatedCard {
 public:
  explicit EmulatedCard(const std::string& architecture) : architecture_("STROP_EMULATED_GPU", architecture) {}

  Finished run(const std::string& line) const {
    std::vector<std::string> words{binary_directory() / "strop"};
    std::istringstream text(line);
    for (std::string word; text >> word;) words.push_back(word);
    return Process(words).wait();
  }

 private:
  TemporaryDirectory cache_;
  ScopedVariable architecture_;
  ScopedVariable cache_directory_{"STROP_CACHE_DIR", cache_.path()};
  ScopedVariable runtime_{"STROP_HIP_RUNTIME", hip_emulator()};
  ScopedVariable compiler_{"STROP_HIPRTC", hip_emulator()};
};

}  // namespace strop::test
