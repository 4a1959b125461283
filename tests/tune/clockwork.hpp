#pragma once

#include "plugins/toys/toys.hpp"
#include "tune/helpers.hpp"

namespace strop::test {

/// Tests on the platform of clockwork.cpp, which commands see too.
class ClockworkTest : public testing::Test {
 protected:
  const Sandbox& sandbox() const { return sandbox_; }
  Context::Options& options() { return options_; }
  /// Of a new context each time.
  Device device(const char* id = "clockwork:0") const { return Context(options_).device(id); }

  static Gemm rows(std::int64_t m) { return small_gemm(m, 4, 4); }

  std::string choice(const Problem& problem, const char* id = "clockwork:0") const {
    const Plan plan = device(id).plan(problem);
    return plan.candidate().config.to_string() + " by " + std::string(name_of(plan.source()));
  }

 private:
  Sandbox sandbox_;
  Context::Options options_ = sandbox_.options();
  ScopedVariable plugin_{"STROP_PLUGIN_PATH", toy_plugin("clockwork")};
};

}  // namespace strop::test
