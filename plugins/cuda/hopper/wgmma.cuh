// Hopper's warpgroup matrix multiplication. B lies in shared memory, and A there or in registers. Each of the four
// warps holds 16 rows of the sums.
#pragma once

#include "gpu/device/tile.cuh"

namespace strop::gpu::wgmma {

/// Each instruction takes 64 rows, and this many bytes of depth.
inline constexpr int rows = 64;
inline constexpr int depth_bytes = 32;
inline constexpr int threads = 128;

/// Describes a tile that the copy engine wrote with a swizzle of `row_bytes`, or none if that is 16. If the depth runs
/// along those rows, every eight of them start `octet_bytes` after the last. If it runs across them, the tile is
/// panels of 128-byte rows that lie `panel_bytes` apart; so do the two halves of the depth, where a row holds only one.
template <int row_bytes, int panel_bytes = 16, int octet_bytes = 8 * row_bytes>
__forceinline__ u64 describe(u32 address) {
  static_assert(row_bytes == 16 || row_bytes == 32 || row_bytes == 64 || row_bytes == 128);
  constexpr u32 swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
  constexpr u32 high = octet_bytes / 16 | swizzle << 30;
  return u64{high} << 32 | ((address & 0x3ffff) / 16 | panel_bytes / 16 << 16);
}

/// The same tile from some bytes further on.
__forceinline__ u64 moved(u64 described, int bytes) {
  return (described & ~u64{~0U}) | (static_cast<u32>(described) + bytes / 16);
}

/// For a tile that was described with a `panel_bytes` of 0.
__forceinline__ u64 with_halves_apart(u64 described, u32 bytes) { return described | bytes / 16 << 16; }

/// Orders the multiplications that follow after earlier uses of their registers.
__forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__forceinline__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int pending>
__forceinline__ void await() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from reading sums before the `await` that completes them.
template <int columns>
__forceinline__ void settle(Sums<16, columns>& sums) {
#pragma unroll
  for (int i = 0; i < columns / 2; ++i) asm volatile("" : "+f"(sums.fragments[0][i / 4].at[i % 4])::"memory");
}

/// Keeps it from making a factor after the `begin` that is to follow.
__forceinline__ void settle(u32 (&factor)[4]) {
  asm volatile("" : "+r"(factor[0]), "+r"(factor[1]), "+r"(factor[2]), "+r"(factor[3])::"memory");
}

// An instruction names each of its sums, and the operands of inline PTX can only be spelt out.
#define STROP_NAMES_8 "%0,%1,%2,%3"
#define STROP_NAMES_16 STROP_NAMES_8 ",%4,%5,%6,%7"
#define STROP_NAMES_24 STROP_NAMES_16 ",%8,%9,%10,%11"
#define STROP_NAMES_32 STROP_NAMES_24 ",%12,%13,%14,%15"
#define STROP_NAMES_40 STROP_NAMES_32 ",%16,%17,%18,%19"
#define STROP_NAMES_48 STROP_NAMES_40 ",%20,%21,%22,%23"
#define STROP_NAMES_56 STROP_NAMES_48 ",%24,%25,%26,%27"
#define STROP_NAMES_64 STROP_NAMES_56 ",%28,%29,%30,%31"
#define STROP_NAMES_72 STROP_NAMES_64 ",%32,%33,%34,%35"
#define STROP_NAMES_80 STROP_NAMES_72 ",%36,%37,%38,%39"
#define STROP_NAMES_88 STROP_NAMES_80 ",%40,%41,%42,%43"
#define STROP_NAMES_96 STROP_NAMES_88 ",%44,%45,%46,%47"
#define STROP_NAMES_104 STROP_NAMES_96 ",%48,%49,%50,%51"
#define STROP_NAMES_112 STROP_NAMES_104 ",%52,%53,%54,%55"
#define STROP_NAMES_120 STROP_NAMES_112 ",%56,%57,%58,%59"
#define STROP_NAMES_128 STROP_NAMES_120 ",%60,%61,%62,%63"
#define STROP_NAMES_136 STROP_NAMES_128 ",%64,%65,%66,%67"
#define STROP_NAMES_144 STROP_NAMES_136 ",%68,%69,%70,%71"
#define STROP_NAMES_152 STROP_NAMES_144 ",%72,%73,%74,%75"
#define STROP_NAMES_160 STROP_NAMES_152 ",%76,%77,%78,%79"
#define STROP_NAMES_168 STROP_NAMES_160 ",%80,%81,%82,%83"
#define STROP_NAMES_176 STROP_NAMES_168 ",%84,%85,%86,%87"
#define STROP_NAMES_184 STROP_NAMES_176 ",%88,%89,%90,%91"
#define STROP_NAMES_192 STROP_NAMES_184 ",%92,%93,%94,%95"
#define STROP_NAMES_200 STROP_NAMES_192 ",%96,%97,%98,%99"
#define STROP_NAMES_208 STROP_NAMES_200 ",%100,%101,%102,%103"
#define STROP_NAMES_216 STROP_NAMES_208 ",%104,%105,%106,%107"
#define STROP_NAMES_224 STROP_NAMES_216 ",%108,%109,%110,%111"
#define STROP_NAMES_232 STROP_NAMES_224 ",%112,%113,%114,%115"
#define STROP_NAMES_240 STROP_NAMES_232 ",%116,%117,%118,%119"
#define STROP_NAMES_248 STROP_NAMES_240 ",%120,%121,%122,%123"
#define STROP_NAMES_256 STROP_NAMES_248 ",%124,%125,%126,%127"

#define STROP_FOUR(j) "+f"(d[j].at[0]), "+f"(d[j].at[1]), "+f"(d[j].at[2]), "+f"(d[j].at[3])
#define STROP_SUMS_8 STROP_FOUR(0)
#define STROP_SUMS_16 STROP_SUMS_8, STROP_FOUR(1)
#define STROP_SUMS_24 STROP_SUMS_16, STROP_FOUR(2)
#define STROP_SUMS_32 STROP_SUMS_24, STROP_FOUR(3)
#define STROP_SUMS_40 STROP_SUMS_32, STROP_FOUR(4)
#define STROP_SUMS_48 STROP_SUMS_40, STROP_FOUR(5)
#define STROP_SUMS_56 STROP_SUMS_48, STROP_FOUR(6)
#define STROP_SUMS_64 STROP_SUMS_56, STROP_FOUR(7)
#define STROP_SUMS_72 STROP_SUMS_64, STROP_FOUR(8)
#define STROP_SUMS_80 STROP_SUMS_72, STROP_FOUR(9)
#define STROP_SUMS_88 STROP_SUMS_80, STROP_FOUR(10)
#define STROP_SUMS_96 STROP_SUMS_88, STROP_FOUR(11)
#define STROP_SUMS_104 STROP_SUMS_96, STROP_FOUR(12)
#define STROP_SUMS_112 STROP_SUMS_104, STROP_FOUR(13)
#define STROP_SUMS_120 STROP_SUMS_112, STROP_FOUR(14)
#define STROP_SUMS_128 STROP_SUMS_120, STROP_FOUR(15)
#define STROP_SUMS_136 STROP_SUMS_128, STROP_FOUR(16)
#define STROP_SUMS_144 STROP_SUMS_136, STROP_FOUR(17)
#define STROP_SUMS_152 STROP_SUMS_144, STROP_FOUR(18)
#define STROP_SUMS_160 STROP_SUMS_152, STROP_FOUR(19)
#define STROP_SUMS_168 STROP_SUMS_160, STROP_FOUR(20)
#define STROP_SUMS_176 STROP_SUMS_168, STROP_FOUR(21)
#define STROP_SUMS_184 STROP_SUMS_176, STROP_FOUR(22)
#define STROP_SUMS_192 STROP_SUMS_184, STROP_FOUR(23)
#define STROP_SUMS_200 STROP_SUMS_192, STROP_FOUR(24)
#define STROP_SUMS_208 STROP_SUMS_200, STROP_FOUR(25)
#define STROP_SUMS_216 STROP_SUMS_208, STROP_FOUR(26)
#define STROP_SUMS_224 STROP_SUMS_216, STROP_FOUR(27)
#define STROP_SUMS_232 STROP_SUMS_224, STROP_FOUR(28)
#define STROP_SUMS_240 STROP_SUMS_232, STROP_FOUR(29)
#define STROP_SUMS_248 STROP_SUMS_240, STROP_FOUR(30)
#define STROP_SUMS_256 STROP_SUMS_248, STROP_FOUR(31)

// After the sums come B, whether to keep them, whether B is across, and then A's operands.
// clang-format off
#define STROP_EVEN_WIDTHS(EACH) \
  EACH(16, "%8", "%9", "%10", "%11", "%12", "%13", "%14") \
  EACH(32, "%16", "%17", "%18", "%19", "%20", "%21", "%22") \
  EACH(48, "%24", "%25", "%26", "%27", "%28", "%29", "%30") \
  EACH(64, "%32", "%33", "%34", "%35", "%36", "%37", "%38") \
  EACH(80, "%40", "%41", "%42", "%43", "%44", "%45", "%46") \
  EACH(96, "%48", "%49", "%50", "%51", "%52", "%53", "%54") \
  EACH(112, "%56", "%57", "%58", "%59", "%60", "%61", "%62") \
  EACH(128, "%64", "%65", "%66", "%67", "%68", "%69", "%70") \
  EACH(144, "%72", "%73", "%74", "%75", "%76", "%77", "%78") \
  EACH(160, "%80", "%81", "%82", "%83", "%84", "%85", "%86") \
  EACH(176, "%88", "%89", "%90", "%91", "%92", "%93", "%94") \
  EACH(192, "%96", "%97", "%98", "%99", "%100", "%101", "%102") \
  EACH(208, "%104", "%105", "%106", "%107", "%108", "%109", "%110") \
  EACH(224, "%112", "%113", "%114", "%115", "%116", "%117", "%118") \
  EACH(240, "%120", "%121", "%122", "%123", "%124", "%125", "%126") \
  EACH(256, "%128", "%129", "%130", "%131", "%132", "%133", "%134")
#define STROP_WIDTHS(EACH) STROP_EVEN_WIDTHS(EACH) \
  EACH(8, "%4", "%5", "%6", "%7", "%8", "%9", "%10") \
  EACH(24, "%12", "%13", "%14", "%15", "%16", "%17", "%18") \
  EACH(40, "%20", "%21", "%22", "%23", "%24", "%25", "%26") \
  EACH(56, "%28", "%29", "%30", "%31", "%32", "%33", "%34") \
  EACH(72, "%36", "%37", "%38", "%39", "%40", "%41", "%42") \
  EACH(88, "%44", "%45", "%46", "%47", "%48", "%49", "%50") \
  EACH(104, "%52", "%53", "%54", "%55", "%56", "%57", "%58") \
  EACH(120, "%60", "%61", "%62", "%63", "%64", "%65", "%66") \
  EACH(136, "%68", "%69", "%70", "%71", "%72", "%73", "%74") \
  EACH(152, "%76", "%77", "%78", "%79", "%80", "%81", "%82") \
  EACH(168, "%84", "%85", "%86", "%87", "%88", "%89", "%90") \
  EACH(184, "%92", "%93", "%94", "%95", "%96", "%97", "%98") \
  EACH(200, "%100", "%101", "%102", "%103", "%104", "%105", "%106") \
  EACH(216, "%108", "%109", "%110", "%111", "%112", "%113", "%114") \
  EACH(232, "%116", "%117", "%118", "%119", "%120", "%121", "%122") \
  EACH(248, "%124", "%125", "%126", "%127", "%128", "%129", "%130")
// clang-format on

#define STROP_INSTRUCTION(n, shape_and_types, A, B, KEEP, tail, ...)                                                   \
  asm volatile("{.reg .pred keep; setp.ne.b32 keep, " KEEP ", 0; wgmma.mma_async.sync.aligned.m64n" #n shape_and_types \
               " {" STROP_NAMES_##n "}, " A ", " B ", keep" tail ";}"                                                  \
               : STROP_SUMS_##n                                                                                        \
               : "l"(b), "r"(int{keep}), "n"(int{b_across}), __VA_ARGS__)

#define STROP_TYPES(n, A, B, KEEP, tail, ...)                                                               \
  if constexpr (columns - spared == n) {                                                                    \
    auto& d = sums.fragments[0];                                                                            \
    if constexpr (type == f16) STROP_INSTRUCTION(n, "k16.f32.f16.f16", A, B, KEEP, tail, __VA_ARGS__);      \
    if constexpr (type == bf16) STROP_INSTRUCTION(n, "k16.f32.bf16.bf16", A, B, KEEP, tail, __VA_ARGS__);   \
    if constexpr (type == f32) STROP_INSTRUCTION(n, "k8.f32.tf32.tf32", A, B, KEEP, ", 1, 1", __VA_ARGS__); \
  }

#define STROP_FROM_SHARED(n, B, KEEP, TB, A, TA, ...) \
  STROP_TYPES(n, A, B, KEEP, ", 1, 1, " TA ", " TB, "l"(a), "n"(int{a_across}))
#define STROP_FROM_REGISTERS(n, B, KEEP, TB, A0, A1, A2, A3) \
  STROP_TYPES(n, "{" A0 "," A1 "," A2 "," A3 "}", B, KEEP, ", 1, 1, " TB, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

/// Starts `sums = a * b`, or with `keep`, `sums += a * b`. An operand is "across" if its depth runs across its rows,
/// which only 16-bit types allow; f32 stands for TF32. The last `spared` columns of the sums are left alone.
template <DType type, bool a_across, bool b_across, int spared = 0, int columns>
__forceinline__ void multiply(Sums<16, columns>& sums, u64 a, u64 b, bool keep) {
  static_assert(spared % 8 == 0 && columns <= 256 && (type != f32 || (!a_across && !b_across)));
  STROP_WIDTHS(STROP_FROM_SHARED)
}

/// The same with each warp's rows of A in its registers, as `to_factor` gives them. They must stay as they are until
/// the `await`. The assembler does not see to that for a variable that a loop carries, even through a copy.
template <DType type, bool b_across, int columns>
__forceinline__ void multiply(Sums<16, columns>& sums, const u32 (&a)[4], u64 b, bool keep) {
  constexpr int spared = 0;
  static_assert(columns <= 256 && (type != f32 || !b_across));
  STROP_WIDTHS(STROP_FROM_REGISTERS)
}

}  // namespace strop::gpu::wgmma
