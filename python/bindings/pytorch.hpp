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
        is_tracing_(torch.attr("_C").attr("_is_tracing")) {}

  /// Whether forward-mode differentiation or `torch.jit.trace` expects to see each operation.
  bool is_watching() const {
    return nb::cast<int>(nb::getattr(forward_ad_, current_level_)) >= 0 || nb::cast<bool>(is_tracing_());
  }

  /// Whether a tensor needs a gradient, is negated lazily, or lies in a storage with no memory, as zero tensors and
  /// functional ones do.
  bool hides_state(nb::handle tensor, const void* data, std::size_t element_bytes) const {
    return (nb::cast<bool>(nb::getattr(tensor, requires_grad_)) && nb::cast<bool>(is_grad_enabled_())) ||
           nb::cast<bool>(tensor.attr(is_neg_)()) ||
           data == pointer_at(nb::cast<std::uintptr_t>(tensor.attr(storage_offset_)()) * element_bytes);
  }

 private:
  static nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

  nb::object forward_ad_;
  nb::object is_grad_enabled_;
  nb::object is_tracing_;
  nb::object current_level_ = interned("_current_level");
  nb::object requires_grad_ = interned("requires_grad");
  nb::object is_neg_ = interned("is_neg");
  nb::object storage_offset_ = interned("storage_offset");
};

}  // namespace strop::python
