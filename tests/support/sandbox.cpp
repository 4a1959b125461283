#include "support/sandbox.hpp"

#include <mutex>

namespace strop::test {

struct Sandbox::Log {
  std::mutex mutex;
  std::string text;
};

Sandbox::Sandbox() : log_(std::make_shared<Log>()) {}

Context::Options Sandbox::options() const {
  return {.database = database(),
          .cache_directory = shared_cache_directory(),
          .log = [log = log_](LogLevel level, std::string_view message) {
            const std::scoped_lock lock(log->mutex);
            if (level == LogLevel::warning) log->text.append(message).push_back('\n');
          }};
}

std::string Sandbox::warnings() const {
  const std::scoped_lock lock(log_->mutex);
  return log_->text;
}

void DeviceTest::SetUp() {
  try {
    device_ = context_.device(GetParam());
  } catch (const Error& error) {
    if (!variable("STROP_TEST_REQUIRE_GPU").empty()) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
}

void DeviceTest::TearDown() {
  if (HasFailure() && !sandbox_.warnings().empty()) std::cout << "The context's warnings:\n" << sandbox_.warnings();
}

std::string gpu_under_test() { return variable("STROP_TEST_GPU").empty() ? "cuda:0" : variable("STROP_TEST_GPU"); }

std::string platform_name(const testing::TestParamInfo<std::string>& info) {
  return info.param.substr(0, info.param.find(':'));
}

}  // namespace strop::test
