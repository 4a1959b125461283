// Scaled and grouped GEMM with `mma.sync`. B takes the instruction's longer side, so that a few rows waste little.
//
//   global --cp.async, as stored--> a ring of stages --> registers --decode--> mma --> shared memory --> epilogue
//
// A sum does not care about the order of its terms, so a lane takes eight neighbours of each line, and both factors are
// decoded in whichever order suits B. Values become f16 or bf16 exactly, and scales apply to sums in f32. With few
// rows, the warps of a block share the depth.
#include "gpu/device/codes.cuh"
#include "gpu/device/tile.cuh"
#include "gpu/shared/scaled.cuh"

namespace strop::gpu {

inline constexpr int lines = spec.warp_columns / Fragment::rows;   ///< A warp's fragments along B...
inline constexpr int tokens = spec.warp_rows / Fragment::columns;  ///< ...and along A.
inline constexpr bool in_blocks = form.a.deep || form.b.deep || spec.parts() > 1;

using Value = Choose<spec.multiplies_bytes(), int, float>::Type;
using Total = Choose<form.integers, int, float>::Type;

/// A thread's copies of one factor, whose lines run along the depth.
template <FactorForm of, int first, int count>
class LineCopies {
  static constexpr int vectors = spec.tile_k() * of.bits() / 128;
  static constexpr int lanes = smaller(vectors, 8), at_once = spec.threads() / lanes, passes = ceil_div(count, at_once);

 public:
  template <class LineOf>
  __forceinline__ LineCopies(Lines<of, first> all, LineOf line_of)
      : origin_(static_cast<const char*>(all.p.matrices[first].data)),
        bytes_(static_cast<int>(all.p.k * of.bits() / 8)) {
#pragma unroll
    for (int i = 0; i < passes; ++i) {
      const i64 line = own_line(i) < count ? line_of(own_line(i)) : -1;
      starts_[i] = line >= 0 ? all.bytes(line) : nullptr;
    }
  }

  __forceinline__ void start(char* stage, int step) const {
#pragma unroll
    for (int i = 0; i < passes * vectors / lanes; ++i) {
      const int within = (i / passes * lanes + threadIdx.x % lanes) * 16, byte = step * vectors * 16 + within;
      const bool valid = starts_[i % passes] != nullptr && byte < bytes_;
      if (own_line(i % passes) < count)
        isa::copy_async<16>(stage + own_line(i % passes) * spec.line_pitch(of.bits()) + within,
                            valid ? starts_[i % passes] + byte : origin_, valid);
    }
  }

 private:
  static __forceinline__ int own_line(int pass) { return pass * at_once + threadIdx.x / lanes; }

  const char* origin_;
  int bytes_;
  const char* starts_[passes];
};

/// For a B that is across. The depths that `load_matrices` gives a lane are neighbours if the rows are staged in this
/// order.
__forceinline__ void copy_across(const ScaledTile& tile, char* stage, int step) {
  constexpr int vectors = spec.tile_n() / 8;
  const auto* const origin = static_cast<const u16*>(tile.p.matrices[scaled_b].data);
#pragma unroll
  for (int first = 0; first < spec.tile_k() * vectors; first += spec.threads()) {
    const int depth = (first + threadIdx.x) / vectors, column = threadIdx.x % vectors * 8;
    const i64 k = i64{step} * spec.tile_k() + depth;
    const bool valid = k < tile.p.k && tile.column + column < tile.p.n;
    const int row = (depth & ~30) + (depth & 6) * 4 + (depth & 24) / 4;
    isa::copy_async<16>(
        stage + row * spec.across_pitch() + column * 2,
        valid ? origin + tile.b().start(tile.column + column) + k * tile.p.matrices[scaled_b].depth_stride : origin,
        valid);
  }
}

/// A lane's eight values of a slab, as they are stored.
template <FactorForm of>
using Stored = Vector<u32, of.bits() / 4>;

template <FactorForm of>
__forceinline__ Stored<of> stored_at(const char* stage, int line, int slab) {
  return *reinterpret_cast<const Stored<of>*>(stage + line * spec.line_pitch(of.bits()) +
                                              (4 * slab + Factor::word()) * of.bits());
}

/// Gives four pairs of neighbours, or from 4 bits those that lie four apart. Of an f32 they are one part: each part
/// starts 8 bits further down, and is scaled up by those, so that even a subnormal is whole.
template <FactorForm of>
__forceinline__ void decode(u32 (&pairs)[4], const Stored<of>& stored, float zero = 0, int part = 0) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (of.packed) {
      pairs[i] = Codes<spec.type()>(zero).whole_of_word(stored.at[0], i);
    } else if constexpr (of.bits() == 16) {
      pairs[i] = stored.at[i];
    } else if constexpr (of.type == f32) {
      float rest[] = {__uint_as_float(stored.at[2 * i]), __uint_as_float(stored.at[2 * i + 1])};
#pragma unroll
      for (float& each : rest) {
        if (each != each) each = __uint_as_float(0x7fffffff);
        if (part > 0 && !(fabsf(each) <= 0x1.fffffep127F)) each = 0;
#pragma unroll
        for (int done = 0; done < part; ++done) each = (each - unpack<bf16>(__float_as_uint(each), 1)) * 0x1p8F;
      }
      pairs[i] = isa::pick_bytes(__float_as_uint(rest[0]), __float_as_uint(rest[1]), 0x7632);
    } else if constexpr (is_fp8(of.type) && spec.type() == f16) {
      const u32 two = stored.at[i / 2] >> i % 2 * 16;
      pairs[i] = of.type == DType::e4m3 ? isa::widen_e4m3(two) : isa::pick_bytes(two, 0, 0x1404);
    } else {
      const auto value = [&](int byte) { return to_float<of.type>(stored.at[i / 2] >> (i % 2 * 2 + byte) * 8) - zero; };
      pairs[i] = isa::pack<spec.type()>(value(0), value(1));
    }
  }
}

/// One warp's part of a tile.
template <class Sum = Value>
class Warp {
 public:
  __forceinline__ explicit Warp(const ScaledTile& tile) : tile_(tile) {
#pragma unroll
    for (int i = 0; i < 2 * lines; ++i)
      b_blocks_[i] = static_cast<int>(tile.b().block_of(smaller(tile.column + column(i), tile.p.n - 1)));
#pragma unroll
    for (int j = 0; j < 2 * tokens; ++j)
      a_blocks_[j] = form.a.deep ? static_cast<int>(tile.a().block_of(tile.line_of_a(row(j)))) : 0;
    if (!tile.blank) look_ahead(0);
  }

  __forceinline__ void multiply(const char* stage, int step) {
    const BlockValues now = next_;
    if constexpr (form.a.deep || form.b.deep) look_ahead(step + 1);
#pragma unroll
    for (int slab = 0; slab < spec.slabs; ++slab) {
      const int block = slab / spec.block_slabs;
      multiply_slab(stage, depth_ * spec.slabs + slab, now.zeros[block]);
      if (in_blocks && (slab + 1) % spec.block_slabs == 0) add_block(now.a[block], now.b[block]);
    }
  }

  /// Leaves its sums in shared memory, beside those of the other depths.
  __forceinline__ void hand_over(Total* all) const {
#pragma unroll
    for (int i = 0; i < 2 * lines; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * tokens; ++j) {
        Total& to = all[(depth_ * spec.tile_m() + row(j)) * spec.sums_pitch() + column(i)];
        to = in_blocks ? totals_[i][j] : sums_[0][i / 2][j / 2][i % 2 * 2 + j % 2];
        if constexpr (form.integers && (form.a.has_zero || form.b.has_zero)) {
          const u32 a_zero = tile_.a().zero(tile_.a().block_of(larger(tile_.line_of_a(row(j)), 0LL)));
          const u32 b_zero = tile_.blank ? 0 : tile_.b().zero(b_blocks_[i]);
          const u32 terms = depth_ == 0 ? static_cast<u32>(tile_.p.k) : 0;
          to = to - a_zero * b_totals_[i / 2][i % 2 * 2] - b_zero * (a_totals_[j / 2][j % 2] - terms * a_zero);
        }
      }
    }
  }

 private:
  static constexpr int blocks = spec.slabs / spec.block_slabs;

  /// Of a step.
  struct BlockValues {
    float a[blocks][2 * tokens], b[blocks][2 * lines], zeros[blocks][2 * lines];
  };

  __forceinline__ int column(int i) const { return first_column_ + i / 2 * Fragment::rows + Fragment::row(i % 2); }
  __forceinline__ int row(int j) const { return first_row_ + j / 2 * Fragment::columns + Fragment::column(j % 2); }

  __forceinline__ void look_ahead(int step) {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      const u32 k = smaller<int>(step * spec.tile_k() + (depth_ * spec.slabs + block * spec.block_slabs) * spec.slab,
                                 tile_.p.k - 1);
      const u32 of_a = tile_.p.a_block.by_depth.divide(k).quotient;
      const u32 of_b = form.b.deep ? tile_.p.b_block.by_depth.divide(k).quotient : 0;
#pragma unroll
      for (int j = 0; j < 2 * tokens; ++j) next_.a[block][j] = form.a.deep ? tile_.a().scale(a_blocks_[j], of_a) : 1;
#pragma unroll
      for (int i = 0; i < 2 * lines; ++i) {
        next_.b[block][i] = form.b.deep ? tile_.b().scale(b_blocks_[i], of_b) : 1;
        next_.zeros[block][i] = static_cast<float>(tile_.b().zero(b_blocks_[i], of_b));
      }
    }
  }

  __forceinline__ void multiply_slab(const char* stage, int slab, const float (&zeros)[2 * lines]) {
    const char* const b_stage = stage + spec.a_bytes();
    const auto of_a = [&](int j) {
      return stored_at<form.a>(stage, first_row_ + j * Fragment::columns + Factor::line(), slab);
    };
    const auto of_b = [&](int i) { return stored_at<form.b>(b_stage, column(i), slab); };
    if constexpr (sizeof(Sum) != 0 && spec.multiplies_bytes()) {
      constexpr u32 ones = 0x01010101;
      u32 b[lines][4];
#pragma unroll
      for (int i = 0; i < 4 * lines; ++i) b[i / 4][i % 4] = of_b(i / 4 * 2 + i % 2).at[i % 4 / 2];
#pragma unroll
      for (int i = 0; form.a.has_zero && i < lines; ++i)
        isa::mma<form.b.type, DType::u8>(b_totals_[i], b[i], ones, ones);
#pragma unroll
      for (int j = 0; j < tokens; ++j) {
        const auto a = of_a(j);
        if (form.b.has_zero) isa::mma<DType::u8, form.a.type>(a_totals_[j], {ones, ones, ones, ones}, a.at[0], a.at[1]);
#pragma unroll
        for (int i = 0; i < lines; ++i) isa::mma<form.b.type, form.a.type>(sums_[0][i][j], b[i], a.at[0], a.at[1]);
      }
    } else {
      u32 b[2 * lines][4];
#pragma unroll
      for (int i = 0; i < 2 * lines; ++i) {
        if constexpr (spec.b_across)
          isa::load_matrices<true>(
              b[i], b_stage + (slab * spec.slab + lane()) * spec.across_pitch() + (first_column_ + i * 8) * 2);
        if constexpr (!spec.b_across) decode<form.b>(b[i], of_b(i), zeros[i]);
      }
#pragma unroll
      for (int turn = 0; turn < tokens * spec.parts(); ++turn) {
        const int j = turn / spec.parts(), part = turn % spec.parts();
        u32 a[4];
        decode<form.a>(a, of_a(j), 0, part);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const u32 first = form.b.packed ? isa::pick_bytes(a[half], a[half + 2], 0x5410) : a[2 * half];
          const u32 second = form.b.packed ? isa::pick_bytes(a[half], a[half + 2], 0x7632) : a[2 * half + 1];
#pragma unroll
          for (int i = 0; i < lines; ++i) {
            isa::mma<spec.type()>(
                sums_[part][i][j],
                {b[2 * i][2 * half], b[2 * i + 1][2 * half], b[2 * i][2 * half + 1], b[2 * i + 1][2 * half + 1]}, first,
                second);
          }
        }
      }
    }
  }

  __forceinline__ void add_block(const float (&a)[2 * tokens], const float (&b)[2 * lines]) {
#pragma unroll
    for (int i = 0; i < 2 * lines; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * tokens; ++j) {
        float sum = 0;
#pragma unroll
        for (int part = spec.parts() - 1; part >= 0; --part) {
          Sum& own = sums_[part][i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = part + 1 == spec.parts() ? static_cast<float>(own) : fmaf(sum, 0x1p-8F, static_cast<float>(own));
          own = 0;
        }
        totals_[i][j] = fmaf(sum, a[j] * b[i], totals_[i][j]);
      }
    }
  }

  const ScaledTile& tile_;
  int first_column_ = threadIdx.x / warp_size % spec.warps_n * spec.warp_columns;
  int first_row_ = threadIdx.x / warp_size / spec.warps_n % spec.warps_m * spec.warp_rows;
  int depth_ = threadIdx.x / warp_size / spec.warps_n / spec.warps_m;
  int a_blocks_[2 * tokens], b_blocks_[2 * lines];
  BlockValues next_{};
  Sum sums_[spec.parts()][lines][tokens][4] = {};
  float totals_[2 * lines][2 * tokens] = {};
  int a_totals_[tokens][4] = {}, b_totals_[lines][4] = {};  ///< Of each line's values, for the other's zero point.
};

__forceinline__ void compute(const ScaledTile& tile, char* shared) {
  const LineCopies<form.a, scaled_a, spec.tile_m()> a(tile.a(), [&](int i) { return tile.line_of_a(i); });
  const LineCopies<form.b, scaled_b, spec.tile_n()> b(tile.b(), [&](int j) { return tile.line_of_b(j); });
  const int steps = tile.blank ? 0 : static_cast<int>(ceil_div(tile.p.k, spec.tile_k()));
  const auto start = [&](int step) {
    char* const stage = shared + step % spec.stages * spec.stage_bytes();
    if (step < steps) {
      a.start(stage, step);
      spec.b_across ? copy_across(tile, stage + spec.a_bytes(), step) : b.start(stage + spec.a_bytes(), step);
    }
    isa::commit_copies();
  };
#pragma unroll 1
  for (int step = 0; step < spec.stages - 1; ++step) start(step);
  Warp<> warp(tile);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    isa::await_copies<spec.stages - 2>();
    __syncthreads();
    start(step + spec.stages - 1);
    warp.multiply(shared + step % spec.stages * spec.stage_bytes(), step);
  }

  auto* const all = reinterpret_cast<Total*>(shared);
  __syncthreads();
  warp.hand_over(all);
  __syncthreads();
  tile.write([&](int i, int j) {
    Choose<form.integers, u32, float>::Type sum = 0;
#pragma unroll
    for (int depth = 0; depth < spec.warps_k; ++depth) sum += all[(depth * spec.tile_m() + i) * spec.sums_pitch() + j];
    return static_cast<Total>(sum);
  });
}

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) mma_scaled(ScaledParams const __grid_constant__ p) {
  for_each_tile(p, [](const ScaledTile& tile, char* shared) { compute(tile, shared); });
}

}  // namespace strop::gpu
