// Users' own kernels: plain launches, one after another on the stream, with the arguments that the spec lists.
#include <fmt/format.h>

#include "gpu/runtime/runtime.hpp"
#include "gpu/user/compiler.hpp"

namespace strop::gpu {
namespace {

/// The driver would say no more than that some value is invalid.
void require_launchable(const Target& target, const UserLaunch& launch, void* function) {
  const KernelLimits limits = vendor::limits_of(function);
  const auto require = [&](double wanted, std::int64_t limit, const char* what) {
    if (wanted <= static_cast<double>(limit)) return;
    throw Error(ErrorCode::unsupported,
                fmt::format("{} asks for {:.0f} {}, but can have {}", launch.kernel, wanted, what, limit));
  };
  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  require(real(launch.block[0]) * real(launch.block[1]) * real(launch.block[2]), limits.threads, "threads in a block");
  require(real(launch.grid[0]) * real(launch.block[0]), vendor::capabilities(target).most_threads, "threads along x");
  require(real(launch.grid[0]), std::numeric_limits<std::int32_t>::max(), "blocks along x");
  require(real(std::max(launch.grid[1], launch.grid[2])), std::numeric_limits<std::uint16_t>::max(),
          "blocks along y or z");
  if (launch.shared_bytes == 0) return;
  const std::int64_t room = target.shared_bytes - limits.static_shared_bytes;
  require(real(launch.shared_bytes), room, "bytes of dynamic shared memory");
  vendor::allow_shared_memory(function, room);
}

void* address_of(const UserArgument& symbol, const Module& module) {
  const std::span<std::byte> variable = module.variable(symbol.name);
  if (variable.size() < symbol.array_bytes) {
    throw Error(ErrorCode::unsupported, fmt::format("the variable {} has {} bytes, but its array has {}", symbol.name,
                                                    variable.size(), symbol.array_bytes));
  }
  return variable.data();
}

class LoadedSource final : public plugin::Kernel {
 public:
  LoadedSource(const Target& target, const UserProgram& program, const UserBinary& binary, ModuleCache& modules,
               plugin::Platform& platform)
      : platform_(platform), launches_(program.launches), module_(modules.load(target.ordinal, binary.code)) {
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      functions_.push_back(module_->kernel(binary.entries.at(index).c_str()));
      require_launchable(target, launches_[index], functions_.back());
    }
    for (const UserArgument& symbol : program.symbols) symbols_.emplace_back(symbol, address_of(symbol, *module_));
  }

  void run(const plugin::Arguments& arguments) const override {
    module_->note_launch(arguments.stream);
    for (const auto& [symbol, address] : symbols_)
      platform_.copy(address, arguments.tensors[symbol.slot], symbol.array_bytes, arguments.stream);
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      const UserLaunch& launch = launches_[index];
      vendor::launch(functions_[index], launch, PackedArguments(launch, arguments).addresses(), arguments.stream);
    }
  }

 private:
  plugin::Platform& platform_;
  std::vector<UserLaunch> launches_;
  std::shared_ptr<const Module> module_;
  std::vector<void*> functions_;
  std::vector<std::pair<UserArgument, void*>> symbols_;
};

class UserSource final : public UserFamily {
 public:
  UserSource(plugin::Host host, std::shared_ptr<Runtime> runtime, std::shared_ptr<plugin::Platform> platform)
      : compiler_(host), runtime_(std::move(runtime)), platform_(std::move(platform)) {}

  plugin::Description description() const override {
    return {.name = name_.c_str(),
            .summary = "builds a user's own kernel",
            .platform = vendor::platform(),
            .operations = "user"};
  }

  std::string version() const override { return vendor::compiler_version(); }

  plugin::Binary compile(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return compiler_.compile(target, UserProgram(problem), config);
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::string_view binary) const override {
    return std::make_unique<LoadedSource>(target, UserProgram(problem), UserBinary::parse(binary), runtime_->modules,
                                          *platform_);
  }

 private:
  UserCompiler compiler_;
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<plugin::Platform> platform_;
  std::string name_ = fmt::format("{}_user_source", vendor::platform());
};

}  // namespace

void add_user_source(plugin::Manifest& manifest, plugin::Host host, const std::shared_ptr<Runtime>& runtime) {
  manifest.families.push_back(std::make_unique<UserSource>(host, runtime, manifest.platform));
}

}  // namespace strop::gpu
