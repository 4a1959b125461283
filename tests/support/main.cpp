#include <gmock/gmock.h>

#include "support/environment.hpp"

int main(int count, char** arguments) {
  // Not even a context with default options, here or in a child process, sees the user's settings or files.
  for (const char* name : {"STROP_DB", "STROP_SITE_DB", "STROP_CACHE_DIR", "STROP_READ_ONLY", "STROP_NEVER_COMPILE",
                           "STROP_LOG", "STROP_ISOLATE", "STROP_TIMEOUT"}) {
    unsetenv(name);
  }
  strop::test::hide_onednn(true);
  const strop::test::TemporaryDirectory cache;
  const strop::test::ScopedVariable home("XDG_CACHE_HOME", cache.path());
  testing::InitGoogleMock(&count, arguments);
  return RUN_ALL_TESTS();
}
