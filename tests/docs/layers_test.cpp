// The order of the layers, as docs/architecture.md lists them.
#include <gmock/gmock.h>

#include <fstream>

#include "runtime/text_file.hpp"
#include "support/environment.hpp"

namespace strop::test {
namespace {

/// From the top down. Folders that stand side by side do not include each other.
const std::vector<std::vector<std::string>> layer_order{
    {"formats"}, {"graph"},      {"dispatch"}, {"tune"}, {"check", "search", "store"},
    {"runtime"}, {"operations"}, {"problem"}};

std::optional<std::size_t> depth_of_layer(const std::string& folder) {
  for (std::size_t depth = 0; depth < layer_order.size(); ++depth) {
    if (std::ranges::count(layer_order[depth], folder) != 0) return depth;
  }
  return std::nullopt;
}

struct Inclusion {
  std::string file;
  std::string folder;  ///< The first of the included path.
};

std::vector<Inclusion> inclusions_under(const std::filesystem::path& root) {
  constexpr std::string_view directive = "#include \"";
  std::vector<Inclusion> found;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    std::ifstream lines(entry.path());
    for (std::string line; entry.is_regular_file() && std::getline(lines, line);) {
      if (line.starts_with(directive))
        found.push_back({entry.path(), line.substr(directive.size(), line.find('/') - directive.size())});
    }
  }
  EXPECT_THAT(found, testing::Not(testing::IsEmpty())) << root;
  return found;
}

TEST(Layers, IncludeOnlyThoseBelowThem) {
  for (const auto& entry : std::filesystem::directory_iterator(source_directory() / "src")) {
    if (!entry.is_directory()) continue;
    const std::string own = entry.path().filename();
    ASSERT_TRUE(depth_of_layer(own)) << own << " is in no layer";
    for (const auto& [file, folder] : inclusions_under(entry.path())) {
      EXPECT_TRUE(folder == own || folder == "strop" || depth_of_layer(folder) > depth_of_layer(own))
          << file << " includes from " << folder;
    }
  }
}

TEST(Layers, AreHiddenFromPluginsAndFromThePublicHeaders) {
  for (const char* root : {"plugins", "include"}) {
    for (const auto& [file, folder] : inclusions_under(source_directory() / root))
      EXPECT_TRUE(folder != ".." && !depth_of_layer(folder)) << file << " includes from " << folder;
  }
}

TEST(Layers, ThatServeEveryOperationDoNotNameTheNewest) {
  for (const char* root :
       {"cli", "python/bindings", "src/check", "src/dispatch", "src/problem", "src/runtime", "src/tune"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_directory() / root)) {
      const std::string text = entry.is_regular_file() ? detail::read_text_file(entry.path()) : "";
      for (const char* name : {"rms_norm", "RmsNorm", "inverse_deviation"})
        EXPECT_EQ(text.find(name), std::string::npos) << entry.path() << " names " << name;
    }
  }
}

}  // namespace
}  // namespace strop::test
