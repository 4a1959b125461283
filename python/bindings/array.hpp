#pragma once

#include <nanobind/ndarray.h>

#include <utility>

#include "bindings.hpp"
#include "pytorch.hpp"

namespace strop::python {

/// Any framework's array, seen through DLPack with no copy. The array must outlive the view.
class ArrayView {
 public:
  enum class Access { read, write };

  ArrayView() = default;
  explicit ArrayView(nb::handle array, Access access = Access::read);

  void* data() const { return static_cast<std::byte*>(tensor_.data) + tensor_.byte_offset; }
  std::size_t element_bytes() const { return tensor_.dtype.bits / 8; }
  bool is_aligned() const { return std::cmp_greater_equal(alignment_of(data()), element_bytes()); }
  /// Null unless the array is PyTorch's.
  const PyTorch* pytorch() const { return pytorch_; }
  Tensor tensor() const;
  /// As `Context::device` takes it.
  std::string device() const;
  /// Appends all that `tensor` and `device` depend on.
  void sign(std::vector<std::int64_t>& signature) const;

 private:
  template <class Imported>
  bool import_as(nb::handle exported);

  nb::dlpack::dltensor tensor_{};
  nb::ndarray<nb::ro> owner_;
  const PyTorch* pytorch_ = nullptr;
};

}  // namespace strop::python
