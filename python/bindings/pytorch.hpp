#pragma once

#include "bindings.hpp"

namespace strop::python {

/// Looks for the state of PyTorch that DLPack does not show. It runs in every call, so it only raises a suspicion, and
/// the package then takes a closer look.
class PyTorch {
 public:
  explicit PyTorch(nb::handle torch)
      : forward_ad_(torch.attr("autograd").attr("forward_ad")),
        is_grad_enabled_(torch.attr("is_grad_enabled")),
        is_tracing_(torch.attr("_C").attr("_is_tracing")),
        is_neg_(torch.attr("Tensor").attr("is_neg")),
        storage_offset_(torch.attr("Tensor").attr("storage_offset")) {}

  /// Whether forward-mode differentiation or `torch.jit.trace` expects to see each operation.
  bool is_watching() const {
    return nb::cast<int>(nb::getattr(forward_ad_, current_level_)) >= 0 || nb::cast<bool>(is_tracing_());
  }

  /// Whether a tensor needs a gradient, is negated lazily, or lies in a storage with no memory, as zero tensors and
  /// functional ones do.
  bool hides_state(nb::handle tensor, const void* data, std::size_t element_bytes) const {
    return (nb::cast<bool>(nb::getattr(tensor, requires_grad_)) && nb::cast<bool>(is_grad_enabled_())) ||
           nb::cast<bool>(is_neg_(tensor)) || has_null_storage(tensor, data, element_bytes);
  }

 private:
  bool has_null_storage(nb::handle tensor, const void* data, std::size_t element_bytes) const {
    constexpr std::uintptr_t beyond_any_offset = std::uintptr_t{1} << 44;  // Most addresses are, which saves the call.
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return address < beyond_any_offset && address == nb::cast<std::size_t>(storage_offset_(tensor)) * element_bytes;
  }

  static nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

  nb::object forward_ad_;
  nb::object is_grad_enabled_;
  nb::object is_tracing_;
  nb::object is_neg_;
  nb::object storage_offset_;
  nb::object current_level_ = interned("_current_level");
  nb::object requires_grad_ = interned("requires_grad");
};

}  // namespace strop::python
