#include <gmock/gmock.h>

#include <fstream>

#include "support/compilations.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CompileCache : public testing::Test, protected Compilations {
 protected:
  void compile(const Context::Options& options = {}) {
    architecture("sm_80", options).compile(Gemm{.a = {f16, {8, 8}}, .b = {f16, {8, 8}}}, {.kernel = "cuda_reference"});
  }

  fs::path binary() const {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(cache())) {
      if (entry.is_regular_file()) return entry.path();
    }
    return {};
  }
};

TEST_F(CompileCache, TheNextProcessHitsWithoutCompilingOrWarning) {
  compile();
  compile();
  compile({.read_only = true});
  compile({.never_compile = true});
  EXPECT_EQ(count(), 1);
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_EQ(fs::status(cache()).permissions(), fs::perms::owner_all);
}

TEST_F(CompileCache, ABinaryThatIsCutShortOrAlteredIsCompiledAgain) {
  compile();
  const std::uintmax_t size = fs::file_size(binary());
  fs::resize_file(binary(), size / 2);
  compile();
  EXPECT_EQ(count(), 2);
  std::fstream(binary(), std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(size / 2)) << "altered";
  compile();
  compile();
  EXPECT_EQ(count(), 3);
}

TEST_F(CompileCache, OneThatAnyoneCanWriteToIsRefused) {
  compile();
  fs::permissions(cache(), fs::perms::others_write, fs::perm_options::add);
  compile();
  EXPECT_EQ(count(), 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("anyone can write to " + cache().string())));
}

TEST_F(CompileCache, OneThatCannotBeWrittenGetsOneWarning) {
  std::ofstream(cache()) << "a file in the folder's place";
  compile();
  EXPECT_EQ(count(), 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr(cache().string())));
}

TEST_F(CompileCache, ReadOnlyModeWritesNothing) {
  compile({.read_only = true});
  EXPECT_EQ(count(), 1);
  EXPECT_FALSE(fs::exists(cache()));
}

TEST_F(CompileCache, NeverCompileModeTakesAnyCompilersBinaryAndNamesAMissingOne) {
  EXPECT_ERROR(compile({.never_compile = true}), unsupported, "not in the compile cache");
  compile();
  fs::rename(binary().parent_path(), cache() / "cuda" / "nvrtc-12.0");
  compile({.never_compile = true});
  EXPECT_EQ(count(), 1);
}

}  // namespace
}  // namespace strop::test
