// The host side of kernel.cuh.
#pragma once

#include "gpu/conversion/spec.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {

/// A tensor seen as a matrix, and the size of its packed copy, which may add rows and columns of zeros.
struct Copy {
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  Operand tensor;
  std::vector<Axis> row_axes{};  ///< Outermost first.
  std::vector<Axis> column_axes{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::size_t offset = 0;  ///< Of the copy in its buffer.

  /// In elements. Short rows have no gaps between them, and others start on 16 bytes.
  std::int64_t pitch() const;
  /// Of the copy, up to where the next may start.
  std::size_t bytes() const;
  /// Whether the kernel's indices can count it.
  bool is_feasible() const;
};

/// Of one launch for all of them; 0 if there are none.
double copies_us(const Target& target, std::span<const Copy> copies);

/// Copies tensors into a buffer, or back, with one launch for every few.
class Copier {
 public:
  enum class Way { to_matrix, from_matrix };

  static constexpr const char* program = "#include \"gpu/conversion/kernel.cuh\"\n";

  Copier(const std::shared_ptr<const Module>& module, const Target& target, Way way, std::span<const Copy> copies);

  void operator()(const Arguments& arguments, void* buffer) const;

  /// Replaces the addresses of the tensors with those of their copies.
  void redirect(std::span<void*> addresses, void* buffer) const;

 private:
  struct Place {
    std::size_t slot;
    std::size_t offset;
  };

  std::vector<Place> places_;
  std::vector<std::pair<CopyParams, Launcher>> launches_;
};

}  // namespace strop::gpu
