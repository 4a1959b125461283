// Loads the plug-ins of this folder into a test.
#pragma once

#include "support/sandbox.hpp"

namespace strop::test {

inline std::filesystem::path toy_plugin(const std::string& name) {
  return binary_directory().parent_path() / "lib" / "toys" / (name + ".so");
}

inline Context::Options with_plugin(const Sandbox& sandbox, const std::string& name) {
  Context::Options options = sandbox.options();
  options.plugin_path = {toy_plugin(name)};
  return options;
}

inline Gemm small_gemm(std::int64_t m = 4, std::int64_t n = 6, std::int64_t k = 8) {
  return {.a = row_major(f32, {m, k}), .b = row_major(f32, {k, n})};
}

}  // namespace strop::test
