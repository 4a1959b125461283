// The GPU's reference: each output by its definition, in double precision. It shares neither indexing nor arithmetic
// with any other family.
#include "cuda/kernels/exact.cuh"

namespace strop::cuda {

struct Sum {
  double value = 0;
  double magnitude = 0;

  __forceinline__ void add(double left, double right = 1) {
    value += left * right;
    magnitude += fabs(left) * fabs(right);
  }
};

__noinline__ void write_output(const ReferenceParams& p, Sum sum, i64 channel, i64 out, i64 addend_at) {
  const auto read = [](const ReferenceTensor& tensor, i64 at) -> double { return load(tensor.dtype, tensor.data, at); };
  const double factor = p.alpha * (p.scale.data != nullptr ? read(p.scale, channel * p.scale.strides[0]) : 1);
  sum = {sum.value * factor, sum.magnitude * fabs(factor)};
  if (p.bias.data != nullptr) sum.add(read(p.bias, channel * p.bias.strides[0]));
  const double addend = p.addend.data != nullptr && p.beta != 0 ? p.beta * read(p.addend, addend_at) : 0;
  if (!p.addend_after_activation) sum.add(addend);
  sum.value = exact_activation(p.activation, sum.value, p.slope);
  if (p.addend_after_activation) sum.add(addend);

  const auto value = static_cast<float>(sum.value);
  if (p.out.dtype == f32) store<f32>(p.out.data, out, value);
  if (p.out.dtype == f16) store<f16>(p.out.data, out, value);
  if (p.out.dtype == bf16) store<bf16>(p.out.data, out, value);
  if (p.magnitude != nullptr) p.magnitude[out] = static_cast<float>(sum.magnitude);
}

__forceinline__ i64 offset_of(const ReferenceTensor& tensor, i64 n, i64 c, i64 d, i64 h, i64 w) {
  const i64* strides = tensor.strides;
  return n * strides[0] + c * strides[1] + d * strides[2] + h * strides[3] + w * strides[4];
}

inline void convolve(const ReferenceParams& p, i64 thread) {
  const auto& x = p.a;
  const auto& w = p.b;
  const i64 column = next_digit(thread, p.out.shape[4]);
  const i64 filter = next_digit(thread, p.out.shape[1]);
  const i64 row = next_digit(thread, p.out.shape[3]);
  const i64 slice = next_digit(thread, p.out.shape[2]);
  const i64 image = thread;
  const i64 first_channel = filter / (w.shape[0] / p.groups) * w.shape[1];
  Sum sum;
  for (i64 t = 0; t < w.shape[2]; ++t) {
    for (i64 r = 0; r < w.shape[3]; ++r) {
      for (i64 s = 0; s < w.shape[4]; ++s) {
        const i64 z = slice * p.stride[0] - p.padding[0] + t * p.dilation[0];
        const i64 y = row * p.stride[1] - p.padding[1] + r * p.dilation[1];
        const i64 u = column * p.stride[2] - p.padding[2] + s * p.dilation[2];
        const bool inside = z >= 0 && z < x.shape[2] && y >= 0 && y < x.shape[3] && u >= 0 && u < x.shape[4];
#pragma unroll 2
        for (i64 c = 0; c < w.shape[1]; ++c) {
          sum.add(inside ? load<spec.a>(x.data, offset_of(x, image, first_channel + c, z, y, u)) : 0,
                  load<spec.b>(w.data, offset_of(w, filter, c, t, r, s)));
        }
      }
    }
  }
  write_output(p, sum, filter, offset_of(p.out, image, filter, slice, row, column),
               offset_of(p.addend, image, filter, slice, row, column));
}

inline void multiply(const ReferenceParams& p, i64 thread) {
  constexpr int down = reference_rank - 2;
  constexpr int across = reference_rank - 1;
  const i64 m = p.out.shape[down];
  const i64 column = next_digit(thread, p.out.shape[across]);
  const i64 first_row = next_digit(thread, ceil_div(m, reference_rows)) * reference_rows;
  i64 a = 0;
  i64 b = column * p.b.strides[across];
  i64 c = column * p.addend.strides[across];
  i64 d = column * p.out.strides[across];
#pragma unroll 1
  for (int dim = down - 1; thread != 0; --dim) {
    const i64 index = next_digit(thread, p.out.shape[dim]);
    a += index * p.a.strides[dim];
    b += index * p.b.strides[dim];
    c += index * p.addend.strides[dim];
    d += index * p.out.strides[dim];
  }
  Sum sums[reference_rows];
#pragma unroll 1
  for (i64 k = 0; k < p.a.shape[across]; ++k) {
    const double right = load<spec.b>(p.b.data, b + k * p.b.strides[down]);
#pragma unroll
    for (int i = 0; i < reference_rows; ++i) {
      const i64 row = smaller(first_row + i, m - 1);
      sums[i].add(load<spec.a>(p.a.data, a + row * p.a.strides[down] + k * p.a.strides[across]), right);
    }
  }
#pragma unroll
  for (int i = 0; i < reference_rows; ++i) {
    const i64 row = first_row + i;
    if (row < m) write_output(p, sums[i], column, d + row * p.out.strides[down], c + row * p.addend.strides[down]);
  }
}

extern "C" __global__ void __launch_bounds__(256, 1) reference(ReferenceParams const __grid_constant__ p) {
  ptx::await_earlier_grids();
  for (i64 thread = i64{blockIdx.x} * blockDim.x + threadIdx.x; thread < p.threads;
       thread += i64{gridDim.x} * blockDim.x) {
    if constexpr (spec.conv) convolve(p, thread);
    if constexpr (!spec.conv) multiply(p, thread);
  }
}

}  // namespace strop::cuda
