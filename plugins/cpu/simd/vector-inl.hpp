// Vectors of f32, and their loads and stores in each element type.

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> floats;
using Vector = hn::Vec<hn::ScalableTag<float>>;

inline constexpr int lanes = hn::MaxLanes(floats);
/// Whether there are 32 vector registers rather than 16.
inline constexpr bool many_registers = HWY_TARGET == HWY_AVX3 || (HWY_ARCH_ARM_A64 && lanes > 1);

template <DType type>
using Element = std::conditional_t<type == f32, float, std::uint16_t>;

/// Highway's stand-in for missing f16 instructions knows no infinity.
inline constexpr bool converts_f16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

/// Arrays of vectors stay in registers only if every loop over them is unrolled.
#undef STROP_UNROLL
#define STROP_UNROLL _Pragma("GCC unroll 64")
#undef STROP_INLINE_LAMBDA
#define STROP_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

template <DType type = f32>
HWY_INLINE Vector load(const Element<type>* from) {
  if constexpr (type == f32) {
    return hn::LoadU(floats, from);
  } else if constexpr (type == bf16) {
    const hn::RebindToUnsigned<decltype(floats)> words;
    const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, decltype(floats)>(), from);
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, halves)));
  } else if constexpr (converts_f16) {
    const hn::Rebind<hwy::float16_t, decltype(floats)> halves;
    return hn::PromoteTo(floats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    float values[lanes];
    for (int lane = 0; lane < lanes; ++lane) values[lane] = plugin::load_element(type, from, lane);
    return hn::LoadU(floats, values);
  }
}

/// Rounds to nearest, ties to even.
template <DType type = f32>
HWY_INLINE void store(Vector vector, Element<type>* to) {
  if constexpr (type == f32) {
    hn::StoreU(vector, floats, to);
  } else if constexpr (type == bf16) {
    const hn::RebindToUnsigned<decltype(floats)> words;
    const hn::Rebind<std::uint16_t, decltype(floats)> halves;
    const auto bits = hn::BitCast(words, vector);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7fff)));
    const auto kept = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(vector)), hn::Set(words, 0x7fff), rounded);
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<decltype(floats)>(), kept)), halves, to);
  } else if constexpr (converts_f16) {
    const hn::Rebind<hwy::float16_t, decltype(floats)> halves;
    hn::StoreU(hn::DemoteTo(halves, vector), halves, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    float values[lanes];
    hn::StoreU(vector, floats, values);
    for (int lane = 0; lane < lanes; ++lane) plugin::store_element(type, to, lane, values[lane]);
  }
}

/// Touches only the first `count` elements, and gives zeros for the rest.
template <DType type = f32>
HWY_INLINE Vector load_first(const Element<type>* from, std::int64_t count) {
  if constexpr (type == f32 && !HWY_MEM_OPS_MIGHT_FAULT) {
    return hn::MaskedLoad(hn::FirstN(floats, count), floats, from);
  } else {
    Element<type> padded[lanes] = {};
    std::copy_n(from, count, padded);
    return load<type>(padded);
  }
}

template <DType type = f32>
HWY_INLINE void store_first(Vector vector, Element<type>* to, std::int64_t count) {
  if constexpr (type == f32 && !HWY_MEM_OPS_MIGHT_FAULT) {
    hn::BlendedStore(vector, hn::FirstN(floats, count), floats, to);
  } else {
    Element<type> all[lanes];
    store<type>(vector, all);
    std::copy_n(all, count, to);
  }
}

inline bool all_finite(const float* values, std::int64_t vectors) {
  Vector any = splat(0);
  for (; vectors > 0; --vectors, values += lanes) any = hn::Or(any, hn::Mul(load(values), splat(0)));
  return hn::AllFalse(floats, hn::IsNaN(any));
}

/// Hides how a value came about. Left to itself, the compiler gives each address of an unrolled loop a register and an
/// addition of its own, and runs out of registers.
template <class Value>
HWY_INLINE Value opaque(Value value) {
  asm("" : "+r"(value));
  return value;
}

/// Makes the compiler read again what it has read, rather than hold it in registers that an inner loop needs.
HWY_INLINE void forget_memory() { asm volatile("" ::: "memory"); }
