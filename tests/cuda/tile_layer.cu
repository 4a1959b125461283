// out = (a * b - the largest of its row) * v, for one warpgroup. The first product is by fragments, and the second by
// wgmma from registers. All three inputs have their depth of 16 innermost.
#include "cuda/hopper/ptx.cuh"
#include "cuda/hopper/wgmma.cuh"

using namespace strop;
using namespace strop::gpu;

__global__ void chain(float* out, const u32* a, const u32* b, const u32* v) {
  char* shared = isa::shared_memory();
  for (int i = threadIdx.x; i < 32 * 8; i += blockDim.x)
    *reinterpret_cast<u32*>(shared + swizzled(32, i / 8, i % 8 * 4)) = v[i];
  isa::publish_shared();
  __syncthreads();

  const int first_row = threadIdx.x / warp_size * 16;
  const auto read = [](u32(&words)[4], const u32* lines, Side side) {
    for (int i = 0; i < 4; ++i)
      words[i] = lines[(Factor::line_block(side, i) * 8 + Factor::line()) * 8 + Factor::depth_block(side, i) * 4 +
                       Factor::word()];
  };
  u32 rows[4];
  u32 columns[4];
  read(rows, a + first_row * 8, Side::a);
  read(columns, b, Side::b);
  Sums<16, 16> scores{};
  for (int j = 0; j < 2; ++j) multiply_add<f16>(scores.fragments[0][j], rows, columns[2 * j], columns[2 * j + 1]);
  for (int i = 0; i < scores.own_rows; ++i) {
    const float largest = scores.reduce_row(i, [](float first, float second) { return fmaxf(first, second); });
    for (int j = 0; j < scores.own_columns; ++j) scores(i, j) -= largest;
  }

  to_factor<f16>(rows, scores.fragments[0]);
  Sums<16, 32> sums{};
  wgmma::begin();
  wgmma::multiply<f16, false>(sums, rows, wgmma::describe<32>(isa::shared_address(shared)), false);
  wgmma::commit();
  wgmma::await<0>();
  wgmma::settle(sums);
  for (int i = 0; i < sums.own_rows; ++i) {
    for (int j = 0; j < sums.own_columns; ++j) out[(first_row + sums.row(i)) * 32 + sums.column(j)] = sums(i, j);
  }
}
