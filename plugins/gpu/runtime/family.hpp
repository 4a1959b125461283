// What the host sides of all kernels share.
#pragma once

#include <cstring>

#include "gpu/device/epilogue_spec.hpp"
#include "gpu/device/slices.hpp"
#include "gpu/runtime/cost.hpp"
#include "gpu/runtime/initialiser.hpp"
#include "gpu/runtime/runtime.hpp"

namespace strop::gpu {

using plugin::Arguments;
using plugin::Operand;

inline constexpr const char* every_contraction = "conv,conv_transpose,conv_backward_data,conv_backward_weight,gemm";

using Words = std::vector<int>;

template <class Sizes>
Words words_of(const Sizes& sizes) {
  static_assert(std::has_unique_object_representations_v<Sizes>, "sizes need a filler where they would have padding");
  Words words(sizeof(Sizes) / sizeof(int));
  std::memcpy(words.data(), &sizes, sizeof(Sizes));
  return words;
}

/// A family whose kernels are compiled at run time.
class JitFamily : public plugin::Family {
 public:
  /// The description gives its folder's name, and the platform unless it is portable. The platform's name is prefixed
  /// to any that does not start with an architecture's, as `sm90_gemm` does.
  JitFamily(std::shared_ptr<Runtime> runtime, const plugin::Description& description);

  plugin::Description description() const final { return description_; }
  std::string version() const final;
  /// The program that is compiled.
  std::string binary_key(const Target& target, const plugin::Problem& problem, const Config& config) const final;
  plugin::Binary compile(const Target& target, const plugin::Problem& problem, const Config& config) const final;
  std::unique_ptr<plugin::Kernel> load(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::string_view binary) const final;

 protected:
  /// The kernel's Spec, as a C++ expression.
  virtual std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const = 0;
  /// What `specialise=1` bakes into the kernel, for a family whose estimates offer that.
  virtual Words sizes(const Target& /*target*/, const plugin::Problem& /*problem*/, const Config& /*config*/) const {
    return {};
  }
  virtual std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem,
                                               const Config& config, std::shared_ptr<const Module> module) const = 0;

 private:
  std::string program(const std::string& spec, const Words& baked = {}) const;

  std::shared_ptr<Runtime> runtime_;
  plugin::Description description_;
  std::string folder_;
  std::string name_;
  mutable std::once_flag versioned_;
  mutable std::string version_;
};

EpilogueSpec epilogue_spec(const plugin::Epilogue& epilogue, const Operand& out);
EpilogueParams epilogue_params(const plugin::Epilogue& epilogue, const Operand& out, const Arguments& arguments);

/// The most elements, up to `most`, that divide the tensor's alignment and each of `multiples`.
int vector_width(const Tensor& tensor, int most, const Dims& multiples);

/// Why a family for `isa::mma` cannot take these inputs on this target; empty if it can.
std::string refusal_of_mma(const Target& target, const Tensor& a, const Tensor& b, bool tf32 = false);

/// Why a family for tensor cores cannot take these inputs; empty if it can. `tf32`: it may round them to that.
std::string refusal_of_types(const Tensor& a, const Tensor& b, bool tf32);

/// Whether it is dense, in 16 bits, and on a card whose tensor cores only a vendor's library uses in full.
bool yields_to_vendor(const Target& target, const Contraction& problem);

inline Grid grid_of(const Slices& slices) { return {slices.blocks(), Slices::threads, slices.shared_bytes()}; }

inline int narrow(std::int64_t value) { return static_cast<int>(value); }

inline int integer(const Config& config, std::string_view name) { return static_cast<int>(config.integer(name)); }

}  // namespace strop::gpu
