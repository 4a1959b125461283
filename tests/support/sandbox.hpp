// Contexts and devices for tests.
#pragma once

#include <gtest/gtest.h>

#include "strop/strop.hpp"
#include "support/environment.hpp"

namespace strop::test {

/// Makes contexts that have a database of the test's own and the tests' shared compile cache.
class Sandbox {
 public:
  Sandbox();

  const TemporaryDirectory& directory() const { return directory_; }
  std::filesystem::path database() const { return directory_ / "tuning.db"; }
  Context::Options options() const;
  /// A new one each time, as a new process would have.
  Context context() const { return Context(options()); }

  /// What its contexts have logged, one warning a line.
  std::string warnings() const;

 private:
  struct Log;

  TemporaryDirectory directory_;
  std::shared_ptr<Log> log_;
};

/// Runs its tests on each device, and reports a skip for one that is absent, or a failure if STROP_TEST_REQUIRE_GPU is
/// set. Derive a suite from it, write its tests with TEST_P, and end with STROP_TEST_ON_EACH_DEVICE(Suite).
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  const Sandbox& sandbox() const { return sandbox_; }
  const Context& context() const { return context_; }
  const Device& device() const { return device_; }

 private:
  Sandbox sandbox_;
  Context context_ = sandbox_.context();
  Device device_ = context_.device("cpu");
};

/// STROP_TEST_GPU, such as "hip:0"; by default "cuda:0".
std::string gpu_under_test();

/// "cpu", "cuda" or "hip", so that `--gtest_filter=*/cuda` picks one device's tests.
std::string platform_name(const testing::TestParamInfo<std::string>& info);

}  // namespace strop::test

#define STROP_TEST_ON_EACH_DEVICE(Suite)                                                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(std::string("cpu"), strop::test::gpu_under_test()), \
                           strop::test::platform_name)
#define STROP_TEST_ON_GPU(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(strop::test::gpu_under_test()), strop::test::platform_name)
#define STROP_TEST_ON_CUDA(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cuda:0"), strop::test::platform_name)
