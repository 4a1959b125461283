#pragma once

#include <array>
#include <filesystem>

#include "strop/space.hpp"

namespace strop {

/// A user's own kernel, and how to tune it. Sizes and values are expressions, which see `constants`, the device's
/// constants, `problem_size[i]` and `sizeof_T`; those of a launch see the parameters too.
struct STROP_API KernelSpec {
  struct Argument {
    std::string name{};
    std::string type = "f32";      ///< Strop's name, C's or NumPy's; or `T`, for each of `types` in turn.
    std::string size{};            ///< In elements. Empty for a scalar.
    std::string value{};           ///< Of a scalar, or of every element. Else inputs are random, and outputs 0.
    bool random = false;           ///< Makes an output start as random values.
    std::vector<double> data{};    ///< The elements, in place of `size` and `value`.
    bool output = false;           ///< The kernel writes it, and may read it too.
    std::vector<double> answer{};  ///< What an output must hold afterwards, in place of the reference's result.
    bool constant_memory = false;  ///< Also copied to the `__constant__` variable of this name.
    /// In place of `data` and `answer`, for integers that a double would round.
    std::vector<long double> wide_data{};
    std::vector<long double> wide_answer{};
  };

  struct Launch {
    std::string kernel_name{};                            ///< May have template arguments.
    std::vector<std::string> problem_size{};              ///< By default the spec's.
    std::array<std::string, 3> block_size{};              ///< By default `block_size_x`, `_y`, `_z`; or 256, 1, 1.
    std::array<std::vector<std::string>, 3> grid_div{};   ///< By default the block's size.
    std::string shared_bytes{};                           ///< Of dynamic shared memory.
    std::optional<std::vector<std::string>> arguments{};  ///< By default all, in their order.
  };

  std::string name{};              ///< By default that of the first launch's kernel.
  std::filesystem::path source{};  ///< CUDA, HIP, C or C++.
  std::string language{};          ///< "cuda", "hip", "c" or "c++". By default the file's extension decides.
  std::vector<std::filesystem::path> include_paths{};
  std::vector<std::string> compiler_options{};
  std::vector<Parameter> parameters{};  ///< The source gets each as a macro.
  std::vector<Restriction> restrictions{};
  Config constants{};
  std::vector<std::string> problem_size{};
  std::vector<Launch> launches{};
  std::vector<Argument> arguments{};
  std::vector<std::string> types{};  ///< The source gets one as the type `T`. `Device` takes a spec with at most one.
  Config reference{};                ///< The config to trust. What it leaves out takes its default.
  std::optional<double> atol{};      ///< An output passes within `atol + rtol * |expected|`.
  std::optional<double> rtol{};      ///< By default both suit the output's type.

  /// Reads Strop's JSON form or a T1 file. Relative paths start at `directory`.
  static KernelSpec from_json(std::string_view text, const std::filesystem::path& directory = {});
  static KernelSpec load(const std::filesystem::path& file);
  /// With other values for some of the file's `constants`, from which its parameters' values may follow.
  static KernelSpec load(const std::filesystem::path& file, const Config& constants);

  /// This spec for one type alone.
  KernelSpec with_type(std::string type) const;
  /// The platform whose devices run it: "cuda", "hip" or "cpu".
  std::string platform() const;
  Space space(const Target& target) const;
};

}  // namespace strop
