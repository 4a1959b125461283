// Highway includes this file again for each instruction set.
#include "cpu/lines.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "cpu/simd/targets.hpp"
#include "strop/plugin/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/lines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace strop::cpu::HWY_NAMESPACE {

// clang-format off
#include "cpu/simd/vector-inl.hpp"
#include "cpu/simd/functions-inl.hpp"
// clang-format on

namespace over_lines {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr int ways = 4;
/// Terms of one sign are summed in chains this short, and those in double precision.
constexpr std::int64_t chain = 32;

constexpr float neutral(Fold fold) { return fold == Fold::min ? infinity : fold == Fold::max ? -infinity : -0.0F; }

template <Fold fold>
HWY_INLINE Vector joined(Vector total, Vector x) {
  if constexpr (fold == Fold::min) return hn::IfThenElse(hn::Or(hn::Lt(x, total), hn::IsNaN(x)), x, total);
  if constexpr (fold == Fold::max) return hn::IfThenElse(hn::Or(hn::Gt(x, total), hn::IsNaN(x)), x, total);
  return hn::Add(total, x);
}

HWY_INLINE Vector load_some(const float* from, std::int64_t count) {
  return count >= lanes ? load(from) : load_first(from, count);
}

HWY_INLINE void store_some(Vector vector, float* to, std::int64_t count) {
  count >= lanes ? store(vector, to) : store_first(vector, to, count);
}

/// Folds `term(at, count, way)`, a vector of which the first `count` lanes matter, into the chain of that number.
template <Fold fold, class Term>
HWY_INLINE double folded(std::int64_t count, Term term) {
  constexpr bool sums = fold == Fold::sum;
  double total = sums ? 0 : neutral(fold);
  for (std::int64_t at = 0; at < count;) {
    const std::int64_t end = sums ? std::min(count, at + chain * ways * lanes) : count;
    Vector parts[ways];
    STROP_UNROLL for (Vector& part : parts) part = splat(neutral(fold));
    while (at + ways * lanes <= end) {
      STROP_UNROLL for (int way = 0; way < ways; ++way, at += lanes) parts[way] =
          joined<fold>(parts[way], term(at, lanes, way));
    }
    for (; at < end; at += lanes)
      parts[0] = joined<fold>(
          parts[0], hn::IfThenElse(hn::FirstN(floats, end - at), term(at, end - at, 0), splat(neutral(fold))));
    const Vector all = joined<fold>(joined<fold>(parts[0], parts[1]), joined<fold>(parts[2], parts[3]));
    if (sums || !hn::AllFalse(floats, hn::IsNaN(all))) {
      total += hn::GetLane(hn::SumOfLanes(floats, all));
    } else {
      total = hn::GetLane(fold == Fold::min ? hn::MinOfLanes(floats, all) : hn::MaxOfLanes(floats, all));
    }
  }
  return total;
}

double fold_line(Fold fold, const float* x, std::int64_t count) {
  const auto plain = [x](std::int64_t at, std::int64_t some, int /*way*/)
                         STROP_INLINE_LAMBDA { return load_some(x + at, some); };
  if (fold == Fold::sum) return folded<Fold::sum>(count, plain);
  if (fold == Fold::min) return folded<Fold::min>(count, plain);
  if (fold == Fold::max) return folded<Fold::max>(count, plain);
  return folded<Fold::sum>(count, [plain](std::int64_t at, std::int64_t some, int /*way*/)
                                      STROP_INLINE_LAMBDA { return hn::Mul(plain(at, some, 0), plain(at, some, 0)); });
}

// What the distances from a rough mean add up to corrects it, so that the mean of equal values is exactly that value.
Moments moments(const float* x, std::int64_t count) {
  const auto size = static_cast<double>(count);
  const double share = 1 / size;
  const auto rough = static_cast<float>(fold_line(Fold::sum, x, count) * share);
  Vector rests[ways] = {splat(0), splat(0), splat(0), splat(0)};
  const double squares = folded<Fold::sum>(count, [&](std::int64_t at, std::int64_t some, int way) STROP_INLINE_LAMBDA {
    const Vector distance = hn::Sub(load_some(x + at, some), splat(rough));
    rests[way] = hn::Add(rests[way], some < lanes ? hn::IfThenElseZero(hn::FirstN(floats, some), distance) : distance);
    return hn::Mul(distance, distance);
  });
  const double rest =
      hn::GetLane(hn::SumOfLanes(floats, hn::Add(hn::Add(rests[0], rests[1]), hn::Add(rests[2], rests[3]))));
  return {size, rough + rest * share, std::max(squares - rest * rest * share, 0.0)};
}

/// Calls `visit(at, vectors, last)` for runs of up to four vectors. The last of each has `last` lanes that matter.
template <class Visit>
HWY_INLINE void for_each_run(std::int64_t width, Visit visit) {
  std::int64_t at = 0;
  for (; at + ways * lanes <= width; at += ways * lanes) visit(at, std::integral_constant<int, ways>(), lanes);
  for (; at < width; at += lanes) visit(at, std::integral_constant<int, 1>(), width - at);
}

void column_moments(const float* x, std::int64_t rows, std::int64_t pitch, std::int64_t width, float* means,
                    float* spreads) {
  for_each_run(width, [=](std::int64_t at, auto vectors, std::int64_t last) STROP_INLINE_LAMBDA {
    constexpr int count = decltype(vectors)::value;
    Vector centres[count];
    Vector sums[count];
    const auto sweep = [&](bool squares) STROP_INLINE_LAMBDA {
      STROP_UNROLL for (Vector& sum : sums) sum = splat(0);
      for (std::int64_t row = 0; row < rows; ++row) {
        STROP_UNROLL for (int i = 0; i < count; ++i) {
          const Vector distance = hn::Sub(load_some(x + row * pitch + at + i * lanes, last), centres[i]);
          sums[i] = squares ? hn::MulAdd(distance, distance, sums[i]) : hn::Add(sums[i], distance);
        }
      }
    };
    STROP_UNROLL for (int i = 0; i < count; ++i) centres[i] = load_some(x + at + i * lanes, last);
    sweep(false);
    STROP_UNROLL for (int i = 0; i < count; ++i) centres[i] =
        hn::MulAdd(sums[i], splat(1 / static_cast<float>(rows)), centres[i]);
    sweep(true);
    STROP_UNROLL for (int i = 0; i < count; ++i) {
      store_some(centres[i], means + at + i * lanes, last);
      store_some(sums[i], spreads + at + i * lanes, last);
    }
  });
}

double exponentials(const float* x, float* to, std::int64_t count, float top) {
  return folded<Fold::sum>(count, [=](std::int64_t at, std::int64_t some, int /*way*/) STROP_INLINE_LAMBDA {
    const Vector distance = hn::Sub(splat(top), load_some(x + at, some));
    const Vector power = hn::IfThenElse(hn::IsNaN(distance), distance, decay(distance));
    store_some(power, to + at, some);
    return power;
  });
}

void weigh(std::span<RunningSoftmax> rows, const Rows& scores, float* weights, const Rows& sums) {
  for (std::int64_t row = 0; RunningSoftmax & softmax : rows) {
    const float* const x = scores.data + row * scores.pitch;
    Vector tops[ways];
    STROP_UNROLL for (Vector& top : tops) top = splat(softmax.top);
    for_each_run(scores.length, [&](std::int64_t at, auto vectors, std::int64_t /*last*/) STROP_INLINE_LAMBDA {
      STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) tops[i] =
          hn::Max(load(x + at + i * lanes), tops[i]);
    });
    const float top =
        hn::GetLane(hn::MaxOfLanes(floats, hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3]))));
    if (softmax.total != 0 && top > softmax.top) {
      Vector factor[1] = {splat((softmax.top - top) * std::numbers::log2e_v<float>)};
      raise_two(factor);
      softmax.total *= hn::GetLane(factor[0]);
      for (float *sum = sums.data + row * sums.pitch, *end = sum + sums.length; sum != end; sum += lanes)
        store(hn::Mul(load(sum), factor[0]), sum);
    }
    softmax.top = top;
    ++row;
  }
  for (std::int64_t start = 0; RunningSoftmax & softmax : rows) {
    const float* const x = scores.data + start;
    const Vector top = splat(softmax.top);
    Vector total = splat(0);
    for_each_run(scores.length, [&](std::int64_t at, auto vectors, std::int64_t /*last*/) STROP_INLINE_LAMBDA {
      Vector powers[decltype(vectors)::value];
      STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) {
        powers[i] = hn::Mul(hn::Sub(load(x + at + i * lanes), top), splat(std::numbers::log2e_v<float>));
      }
      raise_two(powers);
      STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i)
          store(powers[i], weights + start + at + i * lanes);
      STROP_UNROLL for (int i = 1; i < decltype(vectors)::value; ++i) powers[0] = hn::Add(powers[0], powers[i]);
      total = hn::Add(total, powers[0]);
    });
    softmax.total += hn::GetLane(hn::SumOfLanes(floats, total));
    start += scores.pitch;
  }
}

void add_biases(float* scores, const float* biases, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    const Vector bias = load_some(biases + at, count - at);
    const Vector sum = hn::Add(load_some(scores + at, count - at), bias);
    store_some(hn::IfThenElse(hn::Eq(bias, splat(-infinity)), bias, sum), scores + at, count - at);
  }
}

void hide(float* scores, const std::uint8_t* kept, std::int64_t count) {
  const hn::RebindToSigned<decltype(floats)> words;
  std::int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    const auto flags = hn::PromoteTo(words, hn::LoadU(hn::Rebind<std::uint8_t, decltype(floats)>(), kept + at));
    const auto hidden = hn::RebindMask(floats, hn::Eq(flags, hn::Zero(words)));
    store(hn::IfThenElse(hidden, splat(-infinity), load(scores + at)), scores + at);
  }
  for (; at < count; ++at) scores[at] = kept[at] != 0 ? scores[at] : -infinity;
}

void affine(const float* x, float* to, std::int64_t count, Line centre, Line factor, Line weight, Line bias) {
  for_each_run(count, [=](std::int64_t first, auto vectors, std::int64_t last) STROP_INLINE_LAMBDA {
    Vector values[decltype(vectors)::value];
    const auto with = [&](Line line, auto step) STROP_INLINE_LAMBDA {
      if (line.values == nullptr) {
        STROP_UNROLL for (Vector& value : values) value = step(value, splat(line.value));
      } else {
        STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) values[i] =
            step(values[i], load_some(line.values + first + i * lanes, last));
      }
    };
    const auto multiply = [](Vector a, Vector b) STROP_INLINE_LAMBDA { return hn::Mul(a, b); };
    STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) values[i] = load_some(x + first + i * lanes, last);
    with(centre, [](Vector a, Vector b) STROP_INLINE_LAMBDA { return hn::Sub(a, b); });
    with(factor, multiply);
    with(weight, multiply);
    with(bias, [](Vector a, Vector b) STROP_INLINE_LAMBDA { return hn::Add(a, b); });
    STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) store_some(values[i], to + first + i * lanes, last);
  });
}

template <Fold fold>
void blend_by(const Blend& blend, float* to) {
  const std::int64_t step = blend.distance * blend.pitch;
  for (const LineTaps taps : blend.taps) {
    const float* const first = blend.lines + (taps.count != 0 ? taps.first - blend.origin : 0) * blend.pitch;
    for_each_run(blend.width,
                 [=, onto = blend.onto](std::int64_t at, auto vectors, std::int64_t last) STROP_INLINE_LAMBDA {
                   Vector totals[decltype(vectors)::value];
                   STROP_UNROLL for (Vector& total : totals) total = splat(neutral(fold));
                   for (std::int64_t tap = 0; tap < taps.count; ++tap) {
                     const Vector weight = splat(tap == 0 ? taps.first_weight : taps.weight);
                     STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) {
                       const Vector x = load_some(first + tap * step + at + i * lanes, last);
                       totals[i] = fold > Fold::squares ? joined<fold>(totals[i], x)
                                                        : hn::MulAdd(x, fold == Fold::sum ? weight : x, totals[i]);
                     }
                   }
                   STROP_UNROLL for (int i = 0; i < decltype(vectors)::value; ++i) {
                     float* const own = to + at + i * lanes;
                     store_some(onto ? joined<fold>(totals[i], load_some(own, last)) : totals[i], own, last);
                   }
                 });
    to += blend.width;
  }
}

void blend(Fold fold, const Blend& lines, float* to) {
  constexpr std::array blends{blend_by<Fold::sum>, blend_by<Fold::squares>, blend_by<Fold::min>, blend_by<Fold::max>};
  blends[static_cast<int>(fold)](lines, to);
}

}  // namespace over_lines

const Lines& own_lines() {
  using namespace over_lines;
  static constexpr Lines lines{fold_line,  moments, column_moments, exponentials, weigh,
                               add_biases, hide,    affine,         blend};
  return lines;
}

}  // namespace strop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const strop::cpu::Lines& strop::cpu::lines_for(std::string_view instruction_set) {
  return STROP_FOR_SET(instruction_set, own_lines)();
}
#endif
