// Hopper's warpgroup matrix multiplication, with both operands in shared memory.
#pragma once

#include "gpu/device/common.hpp"

namespace strop::gpu::wgmma {

/// Each instruction takes 64 rows, and this many bytes of depth.
inline constexpr int rows = 64;
inline constexpr int depth_bytes = 32;
inline constexpr int threads = 128;

/// Describes a tile that the copy engine wrote with a swizzle of `row_bytes`. If the depth runs along those rows, that
/// is all; if it runs across them, the tile is panels of 128-byte rows that lie `panel_bytes` apart.
template <int row_bytes, int panel_bytes = 16>
__forceinline__ u64 describe(u32 address) {
  static_assert(row_bytes == 32 || row_bytes == 64 || row_bytes == 128);
  constexpr u32 swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
  constexpr u32 high = 8 * row_bytes / 16 | swizzle << 30;
  return u64{high} << 32 | ((address & 0x3ffff) / 16 | panel_bytes / 16 << 16);
}

/// Orders the multiplications that follow after earlier uses of their registers.
__forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__forceinline__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int pending>
__forceinline__ void await() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from reading sums before the `await` that completes them.
template <int count>
__forceinline__ void settle(float (&sums)[count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// An instruction names each of its sums, and the operands of inline PTX can only be spelt out.
#define STROP_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define STROP_NAMES_32 STROP_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define STROP_NAMES_48 STROP_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define STROP_NAMES_64 STROP_NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define STROP_NAMES_80 STROP_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define STROP_NAMES_96 STROP_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define STROP_NAMES_112 STROP_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define STROP_NAMES_128 STROP_NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define STROP_NAMES_144 STROP_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define STROP_NAMES_160 STROP_NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define STROP_NAMES_176 STROP_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define STROP_NAMES_192 STROP_NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define STROP_NAMES_208 STROP_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define STROP_NAMES_224 STROP_NAMES_208 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define STROP_NAMES_240 STROP_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define STROP_NAMES_256 STROP_NAMES_240 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define STROP_EIGHT(i)                                                                                        \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])
#define STROP_SUMS_16 STROP_EIGHT(0)
#define STROP_SUMS_32 STROP_SUMS_16, STROP_EIGHT(8)
#define STROP_SUMS_48 STROP_SUMS_32, STROP_EIGHT(16)
#define STROP_SUMS_64 STROP_SUMS_48, STROP_EIGHT(24)
#define STROP_SUMS_80 STROP_SUMS_64, STROP_EIGHT(32)
#define STROP_SUMS_96 STROP_SUMS_80, STROP_EIGHT(40)
#define STROP_SUMS_112 STROP_SUMS_96, STROP_EIGHT(48)
#define STROP_SUMS_128 STROP_SUMS_112, STROP_EIGHT(56)
#define STROP_SUMS_144 STROP_SUMS_128, STROP_EIGHT(64)
#define STROP_SUMS_160 STROP_SUMS_144, STROP_EIGHT(72)
#define STROP_SUMS_176 STROP_SUMS_160, STROP_EIGHT(80)
#define STROP_SUMS_192 STROP_SUMS_176, STROP_EIGHT(88)
#define STROP_SUMS_208 STROP_SUMS_192, STROP_EIGHT(96)
#define STROP_SUMS_224 STROP_SUMS_208, STROP_EIGHT(104)
#define STROP_SUMS_240 STROP_SUMS_224, STROP_EIGHT(112)
#define STROP_SUMS_256 STROP_SUMS_240, STROP_EIGHT(120)

#define STROP_INSTRUCTION(n, shape_and_types, A, B, KEEP, tail)                                                        \
  asm volatile("{.reg .pred keep; setp.ne.b32 keep, " KEEP ", 0; wgmma.mma_async.sync.aligned.m64n" #n shape_and_types \
               " {" STROP_NAMES_##n "}, " A ", " B ", keep, 1, 1" tail ";}"                                            \
               : STROP_SUMS_##n                                                                                        \
               : "l"(a), "l"(b), "r"(int{keep}), "n"(int{a_across}), "n"(int{b_across}))

#define STROP_WGMMA(n, A, B, KEEP, TA, TB)                                                              \
  if constexpr (columns == n) {                                                                         \
    if constexpr (type == f16) STROP_INSTRUCTION(n, "k16.f32.f16.f16", A, B, KEEP, ", " TA ", " TB);    \
    if constexpr (type == bf16) STROP_INSTRUCTION(n, "k16.f32.bf16.bf16", A, B, KEEP, ", " TA ", " TB); \
    if constexpr (type == f32) STROP_INSTRUCTION(n, "k8.f32.tf32.tf32", A, B, KEEP, "");                \
  }

/// Starts `d = a * b`, or with `keep`, `d += a * b`. An operand is "across" if its depth runs across its rows, which
/// only 16-bit types allow; f32 stands for TF32.
///
/// Thread t holds d[4 * j + 2 * h + e] for row t / 32 * 16 + t % 32 / 4 + 8 * h and column 8 * j + t % 4 * 2 + e.
template <DType type, int columns, bool a_across, bool b_across>
__forceinline__ void multiply(float (&d)[columns / 2], u64 a, u64 b, bool keep) {
  static_assert(columns % 16 == 0 && columns <= 256 && (type != f32 || (!a_across && !b_across)));
  STROP_WGMMA(16, "%8", "%9", "%10", "%11", "%12")
  STROP_WGMMA(32, "%16", "%17", "%18", "%19", "%20")
  STROP_WGMMA(48, "%24", "%25", "%26", "%27", "%28")
  STROP_WGMMA(64, "%32", "%33", "%34", "%35", "%36")
  STROP_WGMMA(80, "%40", "%41", "%42", "%43", "%44")
  STROP_WGMMA(96, "%48", "%49", "%50", "%51", "%52")
  STROP_WGMMA(112, "%56", "%57", "%58", "%59", "%60")
  STROP_WGMMA(128, "%64", "%65", "%66", "%67", "%68")
  STROP_WGMMA(144, "%72", "%73", "%74", "%75", "%76")
  STROP_WGMMA(160, "%80", "%81", "%82", "%83", "%84")
  STROP_WGMMA(176, "%88", "%89", "%90", "%91", "%92")
  STROP_WGMMA(192, "%96", "%97", "%98", "%99", "%100")
  STROP_WGMMA(208, "%104", "%105", "%106", "%107", "%108")
  STROP_WGMMA(224, "%112", "%113", "%114", "%115", "%116")
  STROP_WGMMA(240, "%120", "%121", "%122", "%123", "%124")
  STROP_WGMMA(256, "%128", "%129", "%130", "%131", "%132")
}

}  // namespace strop::gpu::wgmma
