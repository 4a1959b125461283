// The samples in the README and the docs.
#include <fmt/format.h>

#include <sstream>

#include "formats/workload.hpp"
#include "runtime/text_file.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

struct Sample {
  std::string page;
  int line;
  std::string language;
  std::string text{};

  bool has(std::string_view part) const { return text.find(part) != std::string::npos; }
};

std::vector<Sample> samples_in(std::initializer_list<std::string_view> languages) {
  std::vector<std::filesystem::path> pages{source_directory() / "README.md"};
  for (const auto& entry : std::filesystem::directory_iterator(source_directory() / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  std::vector<Sample> samples;
  for (const std::filesystem::path& page : pages) {
    std::istringstream lines(detail::read_text_file(page));
    bool inside = false;
    int number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
      if (line.starts_with("```")) {
        inside = !inside;
        if (inside) samples.push_back({page, number + 1, line.substr(3)});
      } else if (inside) {
        samples.back().text += line + '\n';
      }
    }
  }
  std::erase_if(samples, [&](const Sample& sample) { return std::ranges::count(languages, sample.language) == 0; });
  EXPECT_FALSE(samples.empty());
  return samples;
}

// A page is one function, in which each sample opens a scope and so sees those before it. The prelude has included the
// headers, which makes a sample's own #include harmless there.
TEST(Docs, CppSamplesCompile) {
  std::string plugins;
  std::map<std::string, std::vector<std::string>> bodies;
  for (const Sample& sample : samples_in({"cpp"})) {
    const std::string code = fmt::format("\n#line {} \"{}\"\n{}", sample.line, sample.page, sample.text);
    if (sample.has("STROP_PLUGIN(")) {
      plugins += code;
    } else {
      bodies[sample.page].push_back(code);
    }
  }
  std::string program = "#include \"tests/docs/prelude.hpp\"\n" + plugins;
  for (const auto& [page, codes] : bodies) {
    program +=
        fmt::format("void page{}() {{{}{}\n", program.size(), fmt::join(codes, "{"), std::string(codes.size(), '}'));
  }
  const Finished compiled = Process({STROP_COMPILER, "-std=c++20", "-fsyntax-only", "-I", source_directory(), "-I",
                                     source_directory() / "include", "-x", "c++", "-"},
                                    program)
                                .wait();
  EXPECT_EQ(compiled.status, 0) << compiled;
}

TEST(Docs, FilesAreRead) {
  for (const Sample& sample : samples_in({"csv", "log", "json"})) {
    SCOPED_TRACE(fmt::format("{}:{}", sample.page, sample.line));
    if (sample.has("strop-kernel-set")) {
      EXPECT_NO_THROW(KernelSet::from_json(sample.text));
    } else if (sample.has("strop-graph")) {
      EXPECT_NO_THROW(Graph::from_json(sample.text).steps());
    } else if (sample.language != "json" || sample.has("strop-workload")) {
      const formats::Workload workload = formats::parse_workload(sample.text, sample.page);
      EXPECT_TRUE(workload.warnings.empty() && workload.skips.empty());
    }
  }
}

// Most would take minutes, or need a GPU or the reader's own files, so they are not run.
TEST(Docs, CommandsHaveTheirOptionsAndValidProblems) {
  const Sandbox sandbox;
  for (const Sample& sample : samples_in({"sh"})) {
    std::istringstream lines(sample.text);
    for (std::string line; std::getline(lines, line);) {
      SCOPED_TRACE(fmt::format("{}: {}", sample.page, line));
      std::istringstream stream(line.substr(0, line.find_first_of("#|>")));
      const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
      if (words.size() < 2 || std::filesystem::path(words[0]).filename() != "strop") continue;
      const std::string command = words[1] == "db" ? "db " + words.at(2) : words[1];
      const std::string help = run_strop(sandbox, command + " --help").out;
      EXPECT_WORDS(help, "strop " + command);
      for (const std::string& word : words) {
        EXPECT_TRUE(!word.starts_with("--") || help.find(word + " ") != std::string::npos) << word;
      }
      if (words.size() < 3 || words[1] == "db" || !formats::is_operation(words[2])) continue;
      const auto option = std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('-'); });
      EXPECT_NO_THROW(formats::read_workload({words.begin() + 2, option}));
    }
  }
}

}  // namespace
}  // namespace strop::test
