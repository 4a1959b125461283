// The GPU's reference: each output by its definition, in double precision. It shares neither indexing nor arithmetic
// with any other family.
#include "gpu/device/exact.cuh"

namespace strop::gpu {

/// Takes the lowest digit off a number.
__forceinline__ i64 next_digit(i64& number, i64 base) {
  const i64 digit = number % base;
  number /= base;
  return digit;
}

__noinline__ Sum scaled_and_biased(const ReferenceParams& p, Sum sum, i64 channel) {
  const double factor = p.alpha * (p.scale.data != nullptr ? read(p.scale, channel * p.scale.strides[0]) : 1);
  sum = {sum.value * factor, sum.magnitude * fabs(factor)};
  if (p.bias.data != nullptr) sum.add(read(p.bias, channel * p.bias.strides[0]));
  return sum;
}

__noinline__ void write_gated(const ReferenceParams& p, Sum gate, Sum value, i64 column, i64 out) {
  write(p.out, out,
        gated(p.activation, p.slope, scaled_and_biased(p, gate, 2 * column),
              scaled_and_biased(p, value, 2 * column + 1), p.tolerance));
}

__noinline__ void write_output(const ReferenceParams& p, Sum sum, i64 channel, i64 out, i64 addend_at) {
  sum = scaled_and_biased(p, sum, channel);
  const double addend = p.adds && p.beta != 0 ? p.beta * read(p.addend, addend_at) : 0;
  if (!p.addend_after_activation) sum.add(addend);
  sum.value = exact(p.activation, sum.value, p.slope);
  if (p.addend_after_activation) sum.add(addend);
  sum = through(p.program, sum, p.tolerance, [&](unsigned which) {
    const ExactTensor& vector = p.vectors[which];
    return vector.data != nullptr ? read(vector, channel * vector.strides[0]) : read(p.addend, addend_at);
  });
  write(p.out, out, sum);
}

/// A place in a convolution's tensor.
struct Place {
  i64 outer, channel, pixel[3];

  __forceinline__ i64 in(const ReferenceTensor& tensor) const {
    const i64* strides = tensor.strides;
    return outer * strides[0] + channel * strides[1] + pixel[0] * strides[2] + pixel[1] * strides[3] +
           pixel[2] * strides[4];
  }
};

template <class Visit>
__forceinline__ void for_each_pixel(const ReferenceTensor& tensor, Place& at, Visit visit) {
#pragma unroll 1
  for (at.pixel[0] = 0; at.pixel[0] < tensor.shape[2]; ++at.pixel[0]) {
#pragma unroll 1
    for (at.pixel[1] = 0; at.pixel[1] < tensor.shape[3]; ++at.pixel[1]) {
#pragma unroll 1
      for (at.pixel[2] = 0; at.pixel[2] < tensor.shape[4]; ++at.pixel[2]) visit();
    }
  }
}

/// Moves `x` to where this pixel of y meets this tap, which may be padding.
__forceinline__ void find_x(const ReferenceParams& p, const Place& y, const Place& w, Place& x) {
#pragma unroll
  for (int dim = 0; dim < 3; ++dim)
    x.pixel[dim] = y.pixel[dim] * p.stride[dim] - p.padding[dim] + w.pixel[dim] * p.dilation[dim];
}

/// Moves `y` to the pixel that this tap takes this pixel of x to, which may be padding. False between two pixels.
__forceinline__ bool find_y(const ReferenceParams& p, const Place& x, const Place& w, Place& y) {
#pragma unroll
  for (int dim = 0; dim < 3; ++dim) {
    y.pixel[dim] = x.pixel[dim] + p.padding[dim] - w.pixel[dim] * p.dilation[dim];
    if (y.pixel[dim] % p.stride[dim] != 0) return false;
    y.pixel[dim] /= p.stride[dim];
  }
  return true;
}

/// Adds `count` products, along these dimensions of the operands. Beyond its pixels, `a` is zero.
__forceinline__ void add_products(const ReferenceParams& p, Sum& sum, const Place& a, int a_dim, const Place& b,
                                  int b_dim, i64 count) {
  bool inside = true;
#pragma unroll
  for (int dim = 0; dim < 3; ++dim) inside &= a.pixel[dim] >= 0 && a.pixel[dim] < p.a.shape[dim + 2];
  const i64 a_first = a.in(p.a);
  const i64 b_first = b.in(p.b);
#pragma unroll 4
  for (i64 i = 0; i < count; ++i) {
    float left = inside ? load<spec.a>(p.a.data, a_first + i * p.a.strides[a_dim]) : 0;
    if (spec.scaled && inside) {
      const i64 at = a.outer * p.a_scale.strides[0] + (a.channel + i) * p.a_scale.strides[1];
      left = static_cast<float>(rounded_to(spec.a, left * read(p.a_scale, at)));
    }
    const float right = load<spec.b>(p.b.data, b_first + i * p.b.strides[b_dim]);
    if (spec.affine && inside) {
      const float* pair = p.a_affine + 2 * (a.outer * p.a.shape[1] + a.channel + i);
      add_after_prologue(sum, left, pair, p.a_activation, spec.a, right, p.tolerance);
    } else {
      sum.add(left, right);
    }
  }
}

/// The operands are x and w, y and w, or x and y.
inline void convolve(const ReferenceParams& p, i64 thread) {
  Place out{};
  out.pixel[2] = next_digit(thread, p.out.shape[4]);
  out.channel = next_digit(thread, p.out.shape[1]);
  out.pixel[1] = next_digit(thread, p.out.shape[3]);
  out.pixel[0] = next_digit(thread, p.out.shape[2]);
  out.outer = thread;
  const ReferenceTensor& weights = spec.kind == ReferenceKind::weight ? p.out : p.b;
  const i64 channels = weights.shape[1];
  const i64 filters = weights.shape[0] / p.groups;
  Sum sum;
  if constexpr (spec.kind == ReferenceKind::forward) {
    Place x{out.outer, out.channel / filters * channels};
    Place w{out.channel};
    for_each_pixel(p.b, w, [&] {
      find_x(p, out, w, x);
      add_products(p, sum, x, 1, w, 1, channels);
    });
  } else if constexpr (spec.kind == ReferenceKind::data) {
    Place y{out.outer, out.channel / channels * filters};
    Place w{y.channel, out.channel % channels};
    for_each_pixel(p.b, w, [&] {
      if (find_y(p, out, w, y)) add_products(p, sum, y, 1, w, 0, filters);
    });
  } else {
    Place x{0, out.outer / filters * channels + out.channel};
    Place y{0, out.outer};
    for_each_pixel(p.b, y, [&] {
      find_x(p, y, out, x);
      add_products(p, sum, x, 0, y, 0, p.b.shape[0]);
    });
  }
  write_output(p, sum, out.channel, out.in(p.out), out.in(p.addend));
}

inline void multiply(const ReferenceParams& p, i64 thread) {
  constexpr int down = exact_rank - 2;
  constexpr int across = exact_rank - 1;
  constexpr int rows = reference_rows(spec.gated);
  const i64 m = p.out.shape[down];
  const i64 column = next_digit(thread, p.out.shape[across]);
  const i64 first_row = next_digit(thread, ceil_div(m, rows)) * rows;
  i64 a = 0;
  constexpr int parts = spec.gated ? 2 : 1;
  i64 b = column * parts * p.b.strides[across];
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
  Sum sums[parts][rows];
#pragma unroll 1
  for (i64 k = 0; k < p.a.shape[across]; ++k) {
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      const double right = load<spec.b>(p.b.data, b + k * p.b.strides[down] + part * p.b.strides[across]);
#pragma unroll
      for (int i = 0; i < rows; ++i) {
        const i64 row = smaller(first_row + i, m - 1);
        sums[part][i].add(load<spec.a>(p.a.data, a + row * p.a.strides[down] + k * p.a.strides[across]), right);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < rows && first_row + i < m; ++i) {
    const i64 out = d + (first_row + i) * p.out.strides[down];
    if constexpr (spec.gated) write_gated(p, sums[0][i], sums[parts - 1][i], column, out);
    if constexpr (!spec.gated) write_output(p, sums[0][i], column, out, c + (first_row + i) * p.addend.strides[down]);
  }
}

extern "C" __global__ void __launch_bounds__(256, 1) reference(ReferenceParams const __grid_constant__ given) {
  const ReferenceParams& p = isa::in_place(given);
  isa::await_earlier_grids();
  for (i64 thread = i64{blockIdx.x} * blockDim.x + threadIdx.x; thread < p.threads;
       thread += i64{gridDim.x} * blockDim.x) {
    if constexpr (spec.kind == ReferenceKind::gemm) multiply(p, thread);
    if constexpr (spec.kind != ReferenceKind::gemm) convolve(p, thread);
  }
}

/// A thread takes one pair of the statistics, from the output that `reference` has written. Neither a mean nor a
/// deviation errs by more than its worst element does.
__forceinline__ void summarise_cell(const ReferenceParams& p, i64 pair) {
  const i64 cell = p.out.shape[1] / p.statistics.shape[2];
  const i64 count = cell * plugin::pixels_in_run;
  const auto place = [&](i64 term) {
    i64 rest = pair;
    Place at{};
    at.channel = next_digit(rest, p.statistics.shape[2]) * cell + term % cell;
    i64 pixel = next_digit(rest, p.statistics.shape[1]) * plugin::pixels_in_run + term / cell;
    at.pixel[2] = next_digit(pixel, p.out.shape[4]);
    at.pixel[1] = next_digit(pixel, p.out.shape[3]);
    at.pixel[0] = pixel, at.outer = rest;
    return at.in(p.out);
  };
  double mean = 0;
  double squares = 0;
  double magnitude = 0;
  for (i64 term = 0; term < count; ++term) mean += read(p.out, place(term)) / count;
  for (i64 term = 0; term < count; ++term) {
    const double value = read(p.out, place(term));
    squares += (value - mean) * (value - mean);
    if (p.out.magnitudes == nullptr) continue;
    const double rounding = plugin::ulp(p.rounded, fabs(value)) / p.tolerance.per_magnitude;
    magnitude = larger(magnitude, p.out.magnitudes[place(term)] + fabs(value) + rounding);
  }
  write(p.statistics, 2 * pair, {mean, magnitude});
  write(p.statistics, 2 * pair + 1, {sqrt(squares / count), magnitude});
}

extern "C" __global__ void __launch_bounds__(256, 1) summarise(ReferenceParams const __grid_constant__ p) {
  if constexpr (spec.summarised) {
    isa::await_earlier_grids();
    const i64* const shape = p.statistics.shape;
    for (i64 pair = i64{blockIdx.x} * blockDim.x + threadIdx.x; pair < shape[0] * shape[1] * shape[2];
         pair += i64{gridDim.x} * blockDim.x)
      summarise_cell(p, pair);
  }
}

}  // namespace strop::gpu
