// Users' own C and C++ kernels. The system's compiler makes each config a shared library, whose one entry point calls
// the launches' functions in turn.
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "common/user_kernel.hpp"
#include "cpu/cpu.hpp"

namespace strop::cpu {
namespace {

namespace fs = std::filesystem;

/// A private folder for one compilation.
class Scratch {
 public:
  Scratch() {
    std::string name = fs::temp_directory_path() / "strop-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error(ErrorCode::io_failed, name + ": " + std::strerror(errno));
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string path(const char* name) const { return path_ / name; }

  std::string write(const char* name, std::string_view bytes) const {
    if (!(std::ofstream(path(name), std::ios::binary) << bytes << std::flush)) {
      throw Error(ErrorCode::io_failed, path(name) + ": " + std::strerror(errno));
    }
    return path(name);
  }

  /// Empty if there is no such file.
  std::string read(const char* name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
    return std::move(bytes).str();
  }

 private:
  fs::path path_;
};

/// Runs `$CXX`, else `c++`, and gives what it printed.
std::string run_compiler(const Scratch& scratch, const std::vector<std::string>& arguments) {
  const char* chosen = std::getenv("CXX");
  std::istringstream command(chosen != nullptr ? chosen : "");
  std::vector<std::string> words(std::istream_iterator<std::string>(command), {});
  if (words.empty()) words.emplace_back("c++");
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, scratch.path("log").c_str(), O_WRONLY | O_CREAT, S_IRWXU);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t process = 0;
  const int error = posix_spawnp(&process, pointers[0], &files, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw Error(ErrorCode::unsupported, fmt::format("the compiler {} does not start: {} (CXX can name another)",
                                                    words[0], std::strerror(error)));
  }
  while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) continue;
  return scratch.read("log");
}

/// `strop_launch(index, addresses)` calls one launch's function. With `any_pointers` an array fits a parameter that
/// points to any type.
std::string entry_point(const UserProgram& program, bool any_pointers) {
  const char* const pointer =
      program.language == "c"
          ? "typedef void* strop_pointer;"
          : "struct strop_pointer { void* at; template <class To> operator To*() const { return (To*)at; } };";
  std::string text = fmt::format(
      "#line 1 \"the call of the kernel\"\n{}\n{} __attribute__((visibility(\"default\"))) void strop_launch(int "
      "strop_index, void** strop_at) {{\n",
      pointer, program.language == "c" ? "" : "extern \"C\"");
  for (std::size_t index = 0; index < program.launches.size(); ++index) {
    std::vector<std::string> values;
    for (const UserArgument& argument : program.launches[index].arguments) {
      const std::string type = argument.array_bytes == 0 ? program.type_name(argument.dtype)
                               : any_pointers            ? "strop_pointer"
                                                         : program.type_name(argument.dtype) + std::string("*");
      values.push_back(fmt::format("*({}*)strop_at[{}]", type, values.size()));
    }
    text += fmt::format("  if (strop_index == {}) {}({});\n", index, program.launches[index].kernel,
                        fmt::join(values, ", "));
  }
  return text + "}\n";
}

class LoadedSource final : public plugin::Kernel {
 public:
  LoadedSource(std::vector<UserLaunch> launches, std::string_view binary)
      : launches_(std::move(launches)),
        library_(dlopen(Scratch().write("kernel.so", binary).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
    if (library_) entry_ = reinterpret_cast<decltype(entry_)>(dlsym(library_.get(), "strop_launch"));
    if (entry_ == nullptr) throw Error(ErrorCode::compile_failed, dlerror());
  }

  void run(const plugin::Arguments& arguments) const override {
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      entry_(static_cast<int>(index), PackedArguments(launches_[index], arguments).addresses());
    }
  }

 private:
  std::vector<UserLaunch> launches_;
  std::unique_ptr<void, int (*)(void*)> library_;
  void (*entry_)(int, void**) = nullptr;
};

class UserSource final : public UserFamily {
 public:
  explicit UserSource(plugin::Host host) : host_(host) {}

  plugin::Description description() const override {
    return {.name = "cpu_user_source",
            .summary = "builds a user's own C or C++ kernel",
            .platform = "cpu",
            .operations = "user"};
  }

  std::string version() const override {
    const std::string banner = run_compiler(Scratch(), {"--version"});
    return banner.substr(0, banner.find('\n'));
  }

  plugin::Binary compile(const Target& /*target*/, const plugin::Problem& problem,
                         const Config& config) const override {
    if (host_.never_compile()) throw Error(ErrorCode::unsupported, "has to be compiled, and compiling is off");
    const UserProgram program(problem);
    const Scratch scratch;
    // A library that has started OpenMP's threads must not be unloaded under them.
    const bool keeps_threads = std::ranges::count(program.options, "-fopenmp") != 0;
    std::vector<std::string> arguments{
        "-O2",
        "-march=native",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-pipe",
        "-o",
        scratch.path("kernel.so"),
        "-x",
        program.language,
        scratch.write("kernel", program.translation_unit(config) + entry_point(program, problem.flag("any_pointers"))),
        "-x",
        "none"};
    if (program.language == "c")
      arguments.insert(arguments.end(), {"-Werror=incompatible-pointer-types", "-Werror=int-conversion"});
    if (keeps_threads) arguments.emplace_back("-Wl,-z,nodelete");
    arguments.insert(arguments.end(), program.options.begin(), program.options.end());
    const std::string log = run_compiler(scratch, arguments);
    plugin::Binary binary = scratch.read("kernel.so");
    if (binary.empty()) throw compile_error(log, "the compiler gives nothing");
    return binary;
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view binary) const override {
    return std::make_unique<LoadedSource>(UserProgram(problem).launches, binary);
  }

 private:
  plugin::Host host_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_user_source(plugin::Host host) { return std::make_unique<UserSource>(host); }

}  // namespace strop::cpu
