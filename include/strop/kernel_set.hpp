#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "strop/config.hpp"
#include "strop/problem.hpp"

namespace strop {

/// A class of problems. A field that is left out matches anything.
struct STROP_API Signature {
  std::string operation{};
  std::optional<DType> dtype{};  ///< Of the first input.
  std::string layout{};          ///< As the workload CSV names it: "nhwc", "nt".
  int dimensions = 0;            ///< Spatial dimensions of a convolution; 2 for a GEMM.

  bool matches(const Problem& problem) const;
  bool operator==(const Signature&) const = default;
};

struct DeclaredKernel {
  Signature signature{};
  std::string family{};
  Config config{};             ///< Parameters that it leaves out stay free.
  std::string architecture{};  ///< Empty for any.
  int priority = 0;            ///< For `Select::priority`; the highest wins.

  bool operator==(const DeclaredKernel&) const = default;
};

/// The kernels that a program declares it will use. Immutable, and cheap to copy.
class STROP_API KernelSet {
 public:
  explicit KernelSet(std::vector<DeclaredKernel> kernels);
  KernelSet(std::initializer_list<DeclaredKernel> kernels) : KernelSet(std::vector<DeclaredKernel>(kernels)) {}

  static KernelSet from_json(std::string_view text);
  static KernelSet load(const std::filesystem::path& file);
  const std::string& to_json() const;

  std::span<const DeclaredKernel> kernels() const;
  bool operator==(const KernelSet& other) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace strop
