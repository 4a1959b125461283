// NumPy's array files, and their way into and out of a tensor's own layout.
#pragma once

#include <filesystem>

#include "strop/tensor.hpp"

namespace strop::formats {

/// Values in row-major order.
template <class Real>
struct BasicArray {
  Dims shape;
  std::vector<Real> values;
};
using Array = BasicArray<float>;

/// Takes floating-point and integer types, in either order and either byte order.
Array parse_npy(std::string_view bytes);
Array read_npy(const std::filesystem::path& path);
/// Without any rounding.
std::vector<long double> read_npy_exactly(const std::filesystem::path& path);

struct NpyOrder {
  bool fortran = false;
  bool big_endian = false;
};

/// NumPy has no bf16, so that is written as f32.
void write_npy(const std::filesystem::path& path, const Array& array, DType dtype, NpyOrder order = {});

/// Elements of any type in row-major order, as bytes.
struct RawArray {
  DType dtype;
  Dims shape;
  std::vector<std::byte> bytes;
};

/// A file of this type is taken bit for bit; for i128 and u128 that is `V16`, little-endian. Values of another type are
/// rounded to f32, f16 and bf16, and any other `dtype` must hold them exactly.
RawArray read_npy(const std::filesystem::path& path, DType dtype);
void write_npy(const std::filesystem::path& path, const RawArray& array, NpyOrder order = {});

/// The bytes of the tensor's footprint, holding `values` in row-major order. Gaps are NaN.
std::vector<std::byte> scatter(const Tensor& tensor, const std::vector<float>& values);
Array gather(const Tensor& tensor, const std::vector<std::byte>& bytes);
std::vector<std::byte> scatter_raw(const Tensor& tensor, const RawArray& array);
RawArray gather_raw(const Tensor& tensor, const std::vector<std::byte>& bytes);

}  // namespace strop::formats
