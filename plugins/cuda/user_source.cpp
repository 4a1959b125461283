// Users' own CUDA kernels: plain launches, one after another on the stream, with the arguments that the spec lists.
#include <fmt/format.h>

#include "cuda/driver.hpp"
#include "cuda/user_compiler.hpp"
#include "gpu/runtime/runtime.hpp"

namespace strop::cuda {

using namespace gpu;

namespace {

/// What only users' kernels need of the driver.
struct Inspection {
  const SharedLibrary& library = driver().library;

  STROP_IMPORT(cuFuncGetAttribute);
  STROP_IMPORT(cuFuncGetModule);
  STROP_IMPORT(cuModuleGetGlobal);
};

const Inspection& inspection() {
  static const Inspection imported;
  return imported;
}

int attribute(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  check(inspection().cuFuncGetAttribute(&value, which, function), "inspect a kernel");
  return value;
}

/// The driver would say no more than that some value is invalid.
void require_launchable(const Target& target, const UserLaunch& launch, CUfunction function) {
  const auto require = [&](double wanted, std::int64_t limit, const char* what) {
    if (wanted <= static_cast<double>(limit)) return;
    throw Error(ErrorCode::unsupported,
                fmt::format("{} asks for {:.0f} {}, but can have {}", launch.kernel, wanted, what, limit));
  };
  const auto real = [](std::int64_t size) { return static_cast<double>(size); };
  require(real(launch.block[0]) * real(launch.block[1]) * real(launch.block[2]),
          attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), "threads in a block");
  require(real(launch.grid[0]), std::numeric_limits<std::int32_t>::max(), "blocks along x");
  require(real(std::max(launch.grid[1], launch.grid[2])), std::numeric_limits<std::uint16_t>::max(),
          "blocks along y or z");
  if (launch.shared_bytes == 0) return;
  const std::int64_t room = target.shared_bytes - attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  require(real(launch.shared_bytes), room, "bytes of dynamic shared memory");
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(room)),
        "allow a kernel its shared memory");
}

CUdeviceptr address_of(const UserArgument& symbol, CUfunction neighbour) {
  CUmodule module = nullptr;
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  check(inspection().cuFuncGetModule(&module, neighbour), "find a kernel's module");
  check(inspection().cuModuleGetGlobal(&address, &bytes, module, symbol.name.c_str()),
        ("find the __constant__ variable " + symbol.name).c_str());
  if (bytes < symbol.array_bytes) {
    throw Error(ErrorCode::unsupported, fmt::format("the variable {} has {} bytes, but its array has {}", symbol.name,
                                                    bytes, symbol.array_bytes));
  }
  return address;
}

class LoadedSource final : public plugin::Kernel {
 public:
  LoadedSource(const Target& target, const UserProgram& program, const UserBinary& binary, ModuleCache& modules)
      : launches_(program.launches), module_(modules.load(target.ordinal, binary.cubin)) {
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      functions_.push_back(static_cast<CUfunction>(module_->kernel(binary.entries.at(index).c_str())));
      require_launchable(target, launches_[index], functions_.back());
    }
    for (const UserArgument& symbol : program.symbols)
      symbols_.emplace_back(symbol, address_of(symbol, functions_.front()));
  }

  void run(const plugin::Arguments& arguments) const override {
    auto* stream = static_cast<CUstream>(arguments.stream);
    module_->note_launch(stream);
    for (const auto& [symbol, address] : symbols_) {
      check(driver().cuMemcpyAsync(address, device_pointer(arguments.tensors[symbol.slot]), symbol.array_bytes, stream),
            "fill constant memory");
    }
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      const UserLaunch& launch = launches_[index];
      const auto size = [](std::int64_t value) { return static_cast<unsigned>(value); };
      const CUlaunchConfig config{size(launch.grid[0]),
                                  size(launch.grid[1]),
                                  size(launch.grid[2]),
                                  size(launch.block[0]),
                                  size(launch.block[1]),
                                  size(launch.block[2]),
                                  size(launch.shared_bytes),
                                  stream,
                                  nullptr,
                                  0};
      check(driver().cuLaunchKernelEx(&config, functions_[index], PackedArguments(launch, arguments).addresses(),
                                      nullptr),
            "launch a user's kernel");
    }
  }

 private:
  std::vector<UserLaunch> launches_;
  std::shared_ptr<const Module> module_;
  std::vector<CUfunction> functions_;
  std::vector<std::pair<UserArgument, CUdeviceptr>> symbols_;
};

class UserSource final : public UserFamily {
 public:
  UserSource(plugin::Host host, std::shared_ptr<Runtime> runtime) : compiler_(host), runtime_(std::move(runtime)) {}

  plugin::Description description() const override {
    return {.name = "cuda_user_source",
            .summary = "builds a user's own CUDA kernel",
            .platform = "cuda",
            .operations = "user"};
  }

  std::string version() const override { return vendor::compiler_version(); }

  plugin::Binary compile(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return compiler_.compile(target, UserProgram(problem), config);
  }

  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::string_view binary) const override {
    return std::make_unique<LoadedSource>(target, UserProgram(problem), UserBinary::parse(binary), runtime_->modules);
  }

 private:
  UserCompiler compiler_;
  std::shared_ptr<Runtime> runtime_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_user_source(plugin::Host host, const std::shared_ptr<Runtime>& runtime) {
  return std::make_unique<UserSource>(host, runtime);
}

}  // namespace strop::cuda
