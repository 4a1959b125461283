// Contexts: their devices, buffers, settings and plug-ins.
#include "plugins/toys/toys.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;

PluginInfo plugin_at(const Context& context, const fs::path& path) {
  const std::vector<PluginInfo> plugins = context.plugins();
  const auto found = std::ranges::find(plugins, path, &PluginInfo::path);
  return found != plugins.end() ? *found : PluginInfo{.reason = "it is not listed"};
}

/// What the toy plug-in is told by a context with these options.
std::string told(Context::Options options = {}) {
  std::string text;
  options.plugin_path = {toy_plugin("toys")};
  options.log_level = LogLevel::info;
  options.log = [&text](LogLevel /*level*/, std::string_view message) {
    if (message.starts_with("toys opened with ")) text = message.substr(17);
  };
  const Context context(options);
  return text;
}

class Devices : public DeviceTest {};

TEST_P(Devices, AreFoundByIdAndByPlatform) {
  EXPECT_EQ(device().id(), GetParam());
  EXPECT_EQ(context().device(device().target().platform).id(), GetParam());
  EXPECT_GT(device().floor_us(small_gemm()), 0);
}

TEST_P(Devices, CopyToAndFromBuffers) {
  Buffer buffer = device().allocate(5);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256, 0);
  buffer.upload("strop", 5);
  const Buffer moved = std::exchange(buffer, {});
  std::string text(5, ' ');
  moved.download(text.data(), 5);
  EXPECT_EQ(text, "strop");
  EXPECT_ERROR(moved.download(text.data(), 6), invalid_argument, "6 bytes", "holds 5");
  EXPECT_ERROR(moved.download(nullptr, 5), invalid_argument, "null");
  EXPECT_ERROR(buffer.upload("strop", 5), invalid_argument, "holds 0");
  EXPECT_EQ(device().allocate(0).data(), nullptr);
  EXPECT_ERROR(device().allocate(std::size_t{1} << 60U), out_of_memory, "");
}

STROP_TEST_ON_EACH_DEVICE(Devices);

TEST(Context, NamesItsDevicesWhenAskedForAnother) {
  const Context context;
  EXPECT_ERROR(context.device("tpu"), invalid_argument, "no device 'tpu'", "cpu");
  EXPECT_ERROR(context.device("cpu:1"), invalid_argument, "no device 'cpu:1'");
  EXPECT_ERROR(context.architecture("z80"), invalid_argument, "architecture 'z80'");
}

TEST(Context, PrefersAGpu) {
  const Context context;
  EXPECT_EQ(context.default_device().id() == "cpu", context.devices().size() == 1);
}

TEST(Context, TakesOptionsBeforeVariablesBeforeDefaults) {
  const ScopedVariable xdg("XDG_CACHE_HOME", "/nowhere/xdg");
  EXPECT_EQ(told(), "cache=/nowhere/xdg/strop");
  const ScopedVariable cache("STROP_CACHE_DIR", "/nowhere/variable");
  const ScopedVariable read_only("STROP_READ_ONLY", "1");
  EXPECT_EQ(told(), "cache=/nowhere/variable read_only");
  EXPECT_EQ(told({.cache_directory = "/nowhere/option", .read_only = false, .never_compile = true}),
            "cache=/nowhere/option never_compile");
}

TEST(Context, NamesAVariableThatMakesNoSense) {
  for (const char* name : {"STROP_LOG", "STROP_READ_ONLY", "STROP_NEVER_COMPILE"}) {
    const ScopedVariable variable(name, "perhaps");
    EXPECT_ERROR(Context(), invalid_argument, name, "'perhaps'");
  }
}

TEST(Plugins, LoadFromAFileOrAFolderOnThePath) {
  const TemporaryDirectory folder;
  fs::copy_file(toy_plugin("faulty"), folder / "renamed.so");
  folder.write("notes.txt", "no plug-in");
  const ScopedVariable path("STROP_PLUGIN_PATH", ":" + folder.path().string() + "::" + toy_plugin("toys").string());
  const Context context = Sandbox().context();
  EXPECT_EQ(plugin_at(context, folder / "renamed.so").name, "faulty");
  EXPECT_TRUE(plugin_at(context, toy_plugin("toys")).loaded);
  EXPECT_EQ(plugin_at(context, folder / "notes.txt").reason, "it is not listed");
  EXPECT_EQ(context.registry().filtered({.name = "faultless"}).families.at(0).plugin, "faulty");
}

TEST(Plugins, ThatCannotLoadSayWhyAndHarmNothing) {
  const Sandbox sandbox;
  const std::map<fs::path, std::string> reasons{
      {toy_plugin("wrong_abi"), "is built for ABI version 2, but this library has 1"},
      {toy_plugin("missing_symbol"), "does not export strop_plugin_open"},
      {toy_plugin("fails_to_open"), std::string(2047, '!')},
      {toy_plugin("no_table"), "gives a null strop_plugin"},
      {toy_plugin("short_table"), "gives a strop_plugin of 8 bytes"},
      {toy_plugin("hollow_family"), "leaves a field of its strop_family null"},
      {toy_plugin("absent"), "No such file or directory"},
      {sandbox.directory().write("npu.so", std::string(100, 'x')), "invalid ELF header"}};
  Context::Options options = sandbox.options();
  for (const auto& [path, reason] : reasons) options.plugin_path.push_back(path);
  const Context context(options);
  for (const auto& [path, reason] : reasons) {
    EXPECT_FALSE(plugin_at(context, path).loaded) << path;
    EXPECT_WORDS(plugin_at(context, path).reason, reason);
    EXPECT_WORDS(sandbox.warnings(), path.string());
  }
  EXPECT_ERROR(context.device("npu:0"), unsupported, "its plug-in did not load", "invalid ELF header");
  const Device cpu = context.device("cpu");
  EXPECT_TRUE(cpu.verify(cpu.plan(small_gemm())).ok());
}

TEST(Plugins, TheFirstOfANameIsKept) {
  const Sandbox sandbox;
  fs::copy_file(toy_plugin("toys"), sandbox.directory() / "copy.so");
  Context::Options options = with_plugin(sandbox, "toys");
  options.plugin_path.push_back(sandbox.directory() / "copy.so");
  const Context context(options);
  EXPECT_EQ(plugin_at(context, sandbox.directory() / "copy.so").reason, "a plug-in named toys is loaded already");
  const std::vector<FamilyInfo> references = context.registry().filtered({.name = "cpu_reference"}).families;
  ASSERT_EQ(references.size(), 1);
  EXPECT_EQ(references[0].plugin, "cpu");
  EXPECT_WORDS(sandbox.warnings(), "cpu_reference", "its name is taken");
}

TEST(Binaries, LinkNothingOfCuda) {
  const fs::path libraries = binary_directory().parent_path() / "lib";
  std::vector<fs::path> files{libraries / "libstrop.so", binary_directory() / "strop"};
  std::error_code no_plugins;
  for (const fs::path& plugin : fs::directory_iterator(libraries / "strop", no_plugins)) files.push_back(plugin);
  for (const fs::path& file : files) {
    const Finished ldd = Process({"ldd", file}).wait();
    EXPECT_WORDS(ldd.out, "libc.so");
    for (const char* name : {"\tlibcu", "\tlibnv"}) EXPECT_EQ(ldd.out.find(name), std::string::npos) << file << ldd;
  }
}

}  // namespace
}  // namespace strop::test
