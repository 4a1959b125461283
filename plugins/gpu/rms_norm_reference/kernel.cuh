// The RMS norm's reference: a thread for each row, by its definition, in double precision.
#include "gpu/device/exact.cuh"

namespace strop::gpu {

extern "C" __global__ void __launch_bounds__(warp_size, 1)
    rms_norm_reference(RmsNormReferenceParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 row = i64{blockIdx.x} * blockDim.x + threadIdx.x; row < p.rows; row += i64{gridDim.x} * blockDim.x) {
    const auto start_of = [&](const ExactTensor& tensor) { return offset_at(tensor, p.shape, p.row_rank, row); };
    const i64 x = start_of(p.x);
    const i64 y = start_of(p.y);
    double squares = 0;
    for (i64 column = 0; column < p.columns; ++column) {
      const double value = read(p.x, x + column * p.x.strides[p.row_rank]);
      squares += value * value;
    }
    const double inverse = 1 / sqrt(squares / larger<i64>(p.columns, 1) + p.eps);
    for (i64 column = 0; column < p.columns; ++column) {
      double value = read(p.x, x + column * p.x.strides[p.row_rank]) * inverse;
      if (p.weight.data != nullptr) value *= read(p.weight, column * p.weight.strides[0]);
      write(p.y, p.magnitude, y + column * p.y.strides[p.row_rank], {value, fabs(value)});
    }
    if (p.inverse_deviation.data != nullptr)
      write(p.inverse_deviation, p.inverse_deviation_magnitude, start_of(p.inverse_deviation), {inverse, inverse});
  }
}

}  // namespace strop::gpu
