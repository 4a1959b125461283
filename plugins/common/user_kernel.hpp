// A user's own kernel as a plug-in sees it: a problem of the operation "user", whose attributes hold the source and
// one config's launches.
#pragma once

#include <array>
#include <functional>

#include "strop/plugin.hpp"

namespace strop {

struct UserArgument {
  std::string name;
  DType dtype;
  std::size_t slot;             ///< Among the run's tensors, or its scalars.
  std::size_t array_bytes = 0;  ///< 0 for a scalar.
  std::int64_t integer = 0;     ///< A scalar's value in the spec, which the double of a run may have rounded.
};

struct UserLaunch {
  static constexpr std::size_t most_arguments = 64;

  std::string kernel;  ///< As the source names it.
  std::vector<UserArgument> arguments;
  Dims grid;
  Dims block;
  std::int64_t shared_bytes;
};

/// The address of each of a launch's arguments, in the type that the kernel takes.
class PackedArguments {
 public:
  PackedArguments(const UserLaunch& launch, const plugin::Arguments& arguments);
  PackedArguments(const PackedArguments&) = delete;
  PackedArguments& operator=(const PackedArguments&) = delete;

  void** addresses() { return addresses_.data(); }

 private:
  std::array<std::uint64_t, UserLaunch::most_arguments> values_{};
  std::array<void*, UserLaunch::most_arguments> addresses_{};
};

struct UserProgram {
  explicit UserProgram(const plugin::Problem& problem);

  /// The type `T`, the config as macros, and then the source.
  std::string translation_unit(const Config& config) const;
  /// As the source's language spells it.
  const char* type_name(DType dtype) const;
  bool is_for_gpu() const { return language == "cuda" || language == "hip"; }

  std::string language;  ///< "cuda", "hip", "c" or "c++".
  std::string path;
  std::string source;
  std::string headers;  ///< A digest of the user's files that the source includes.
  std::optional<DType> type;
  std::vector<std::string> options;
  std::vector<UserArgument> symbols;  ///< The arrays that also go to constant memory.
  std::vector<UserLaunch> launches;
};

/// A compiler's log from its first error on, or `fallback` for an empty one.
Error compile_error(std::string_view log, std::string_view fallback);

/// What the families that build users' kernels share. The core knows their configs, so they offer none.
class UserFamily : public plugin::Family {
 public:
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }
  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }
};

}  // namespace strop
