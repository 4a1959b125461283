// What the emulated drivers share: modules, launches that can wait in a graph, and events.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "emulator/block.hpp"

namespace strop::emulator {

/// Null if the image is no library of the host's.
void* load_module(const void* image);
bool unload_module(void* module);
const Kernel* find_kernel(void* module, const char* name);

struct Launch {
  Kernel kernel;
  Grid grid;
  std::vector<std::vector<char>> arguments;

  Launch(const Kernel& launched, const Grid& its_grid, void* const* given);
  void run() const;
};

struct Graph {
  std::vector<Launch> launches;

  void run() const {
    for (const Launch& launch : launches) launch.run();
  }
};

struct Stream {
  std::optional<Graph> capture;
};

/// Runs it at once, unless the stream is being captured.
void enqueue(Launch launch, Stream* stream);

struct Event {
  std::chrono::steady_clock::time_point time;

  float milliseconds_since(const Event& start) const {
    return std::chrono::duration<float, std::milli>(time - start.time).count();
  }
};

}  // namespace strop::emulator
