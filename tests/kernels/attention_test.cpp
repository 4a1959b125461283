#include <cmath>
#include <limits>

#include "kernels/layers.hpp"
#include "kernels/stage.hpp"
#include "strop/plugin/band.hpp"
#include "strop/plugin/element.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

/// As a projection leaves it, with the heads of a token side by side.
Tensor token_major(DType dtype, std::int64_t batch, std::int64_t heads, std::int64_t length, std::int64_t depth) {
  return {dtype, {batch, heads, length, depth}, {length * heads * depth, depth, heads * depth, 1}};
}

TEST(AttentionProblems, TheOutputFollowsTheQueries) {
  const Tensor keys{f16, {2, 2, 9, 8}};
  EXPECT_EQ((Attention{token_major(f16, 2, 4, 5, 8), keys, {f16, {2, 2, 9, 3}}}.output()),
            token_major(f16, 2, 4, 5, 3));
  EXPECT_EQ((Attention{{f32, {5, 8}}, {f32, {9, 8}}, {f32, {9, 3}}}.output().shape), (Dims{5, 3}));
  EXPECT_EQ(Problem(Attention{.q = keys, .k = keys, .v = keys, .window = 9}), Problem(Attention{keys, keys, keys}));
  expect_row("attention dtype=f16 batch=2 heads=4 kv_heads=2 queries=5 keys=9 head_dim=8 causal=1 window=3",
             Attention{.q = {f16, {2, 4, 5, 8}}, .k = keys, .v = keys, .causal = Causal::top_left, .window = 3});
}

TEST(AttentionProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {2, 4, 6, 8}};
  const Tensor three_heads{f32, {2, 3, 6, 8}};
  EXPECT_ERROR(Problem(Attention{x, {f16, x.shape}, x}), invalid_argument, "attention: k has type f16, but q has f32");
  EXPECT_ERROR(Problem(Attention{x, {f32, {2, 4, 6, 4}}, x}), invalid_argument, "k has a depth of 4, but q has 8");
  EXPECT_ERROR(Problem(Attention{x, x, {f32, {2, 4, 7, 8}}}), invalid_argument, "up to its depth must match k");
  EXPECT_ERROR(Problem(Attention{x, three_heads, three_heads}), invalid_argument, "4 heads", "the 3 of k and v");
  EXPECT_ERROR(Problem(Attention{{f32, {8}}, x, x}), invalid_argument, "q has shape [8]");
  EXPECT_ERROR(Problem(Attention{x, x, x, Tensor{f32, {6, 5}}}), invalid_argument, "mask", "does not broadcast");
  EXPECT_ERROR(Problem(Attention{x, x, x, Tensor{DType::i32, {6, 6}}}), invalid_argument, "mask has type i32");
  EXPECT_ERROR(Problem(Attention{.q = x, .k = x, .v = x, .window = -1}), invalid_argument, "window is -1");
  EXPECT_ERROR(Problem(Attention{.q = x, .k = x, .v = x, .scale = NAN}), invalid_argument, "must be finite");
  EXPECT_ERROR(Problem(Attention{.q = x, .k = x, .v = x, .lengths = Tensor{f32, {2}}}), invalid_argument, "i32 or i64");
  EXPECT_ERROR(Problem(Attention{.q = x, .k = x, .v = x, .pages = Tensor{DType::i32, {2}}}), invalid_argument,
               "batch, pages");
  const Tensor none{f32, {0, 4, 6, 8}};
  EXPECT_ERROR(Problem(Attention{.q = x, .k = none, .v = none, .pages = Tensor{DType::i32, {2, 1}}}), invalid_argument,
               "k has no page");
}

TEST(AttentionProblems, CountOnlyThePairsThatTheBandLeaves) {
  Dice dice(2);
  for (int round = 0; round < 200; ++round) {
    const std::int64_t queries = dice.between(1, 12);
    const std::int64_t keys = dice.between(1, 12);
    const Attention attention{.q = {f32, {queries, 2}},
                              .k = {f32, {keys, 2}},
                              .v = {f32, {keys, 3}},
                              .causal = dice.pick({Causal::none, Causal::top_left, Causal::bottom_right}),
                              .window = dice.between(0, 5)};
    int pairs = 0;
    for (std::int64_t at = 0; at < queries * keys; ++at) {
      const std::int64_t ahead =
          at % keys - at / keys - (attention.causal == Causal::bottom_right ? keys - queries : 0);
      if ((attention.causal == Causal::none || ahead <= 0) &&
          (attention.window == 0 || std::abs(ahead) < attention.window))
        ++pairs;
    }
    EXPECT_EQ(Problem(attention).flops(), 2 * pairs * (2 + 3)) << Problem(attention).key();
  }
}

TEST(AttentionProblems, RunWithTheirTypedArguments) {
  const Sandbox sandbox;
  const Tensor held{f32, {4, 1, 1, 1}};
  const Attention attention{.q = {f32, {1, 1}},
                            .k = held,
                            .v = held,
                            .mask = Tensor{f32, {3}},
                            .lengths = Tensor{DType::i32, {1}},
                            .pages = Tensor{DType::i32, {1, 3}},
                            .log_sum_exp = true};
  alignas(16) const float q = 1;
  alignas(16) const std::array<float, 4> k{9, 1, 9, 2};
  alignas(16) const std::array<float, 4> v{100, 4, 100, 8};
  alignas(16) const std::array<float, 3> mask{0, 1, 0};
  alignas(16) const int length = 2;
  alignas(16) const std::array pages{3, 1, 0};
  alignas(16) float y = 0;
  alignas(16) float logarithm = 0;
  sandbox.context().device("cpu").plan(attention).run(
      AttentionArguments{&q, k.data(), v.data(), mask.data(), &length, pages.data(), &y, &logarithm});
  EXPECT_NEAR(y, 6, 1e-5);
  EXPECT_NEAR(logarithm, 2 + std::log(2.0F), 1e-5);
}

Problem any_attention(Dice& dice) {
  const bool regular = !dice.one_in(4);
  const DType dtype = regular ? dice.pick({f16, bf16}) : dice.pick({f32, f32, bf16});
  const std::int64_t batch = dice.between(1, 4);
  const std::int64_t key_heads = dice.between(1, 2);
  const std::int64_t heads = key_heads * dice.pick({1, 1, 3, 4});
  const std::int64_t queries = dice.pick({1, 3, 17, 70, low_effort() ? 33 : 300});
  const std::int64_t page = dice.one_in(4) ? dice.pick({1, 8, 16, 48}) : 0;
  const std::int64_t some = dice.pick({1, 5, 49, 130, low_effort() ? 77 : 700});
  const std::int64_t keys = page != 0 ? (some + page - 1) / page * page : some;
  const auto any_depth = [&] {
    return regular ? dice.pick({8, 32, 40, 64, 72, 80, 128, 160}) : dice.pick({1, 7, 33, 150});
  };
  const std::int64_t depth = any_depth();
  const std::int64_t value_depth = dice.one_in(4) ? any_depth() : depth;
  const auto view = [&](const Dims& shape) {
    if (regular)
      return dice.one_in(2) ? row_major(dtype, shape) : token_major(dtype, shape[0], shape[1], shape[2], shape[3]);
    Tensor tensor = any_view(dice, dtype, shape);
    tensor.dtype = dtype;
    if (tensor.alignment != full_alignment) tensor.alignment = size_of(dtype);
    return tensor;
  };
  const std::int64_t outer = page != 0 ? keys / page + 2 : dice.one_in(8) ? 1 : batch;
  Attention attention{.q = view({batch, heads, queries, depth}),
                      .k = view({outer, key_heads, page != 0 ? page : keys, depth}),
                      .v = view({outer, key_heads, page != 0 ? page : keys, value_depth}),
                      .causal = dice.pick({Causal::none, Causal::none, Causal::top_left, Causal::bottom_right}),
                      .window = dice.pick({0, 0, 0, 1, 40}),
                      .log_sum_exp = dice.one_in(3)};
  if (dice.one_in(3)) {
    Dims shape{batch, heads, queries, keys};
    for (std::int64_t& size : shape) size = dice.one_in(3) ? 1 : size;
    if (shape[0] == 4) shape[0] = 2;
    attention.mask = dice.one_in(2) ? Tensor{DType::boolean, shape} : any_view(dice, dtype, shape);
  }
  if (dice.one_in(3)) attention.scale = dice.pick({1.0F, 3.0F, 0.0F, -0.5F});
  if (dice.one_in(3)) attention.lengths = Tensor{dice.pick({DType::i32, DType::i64}), {batch}};
  if (page != 0) attention.pages = Tensor{dice.pick({DType::i32, DType::i64}), {batch, keys / page}};
  if (dice.one_in(4)) attention.y = any_view(dice, dtype, {batch, heads, queries, value_depth});
  return attention;
}

/// One head, in which query i scores key j as `scores[j]`, and each column of the values is `values`.
struct Head {
  static constexpr std::int64_t depth = 8;

  std::int64_t queries;
  std::vector<float> scores, values;

  Attention attention(DType dtype) const {
    const Tensor keys{dtype, {std::ssize(scores), depth}};
    return {.q = {dtype, {queries, depth}}, .k = keys, .v = keys, .scale = 1.0F / depth};
  }
  std::map<std::string, std::vector<float>> inputs() const {
    return {{"q", std::vector<float>(queries * depth, 1)}, {"k", widened(scores)}, {"v", widened(values)}};
  }
  static std::vector<float> widened(const std::vector<float>& rows) {
    std::vector<float> all;
    for (const float value : rows) all.insert(all.end(), depth, value);
    return all;
  }
};

class Attentions : public Layers {
 protected:
  static constexpr float infinity = std::numeric_limits<float>::infinity();

  /// `y` has a value for each query.
  void expect(const Head& head, const std::function<void(Attention&)>& change, Values more,
              const std::vector<float>& y) {
    more.merge(head.inputs());
    for (const DType dtype : {f16, f32}) {
      if (dtype == f32 && GetParam() != "cpu" && low_effort()) continue;
      Attention attention = head.attention(dtype);
      change(attention);
      expect_values(attention, more, Head::widened(y), dtype == f32 ? 1e-5 : 2e-3);
    }
  }
  void expect(const Head& head, const std::vector<float>& y) {
    expect(
        head, [](Attention& /*attention*/) {}, {}, y);
  }
};

TEST_P(Attentions, MatchTheReference) {
  const auto plain = [](DType dtype, std::int64_t heads, std::int64_t queries, std::int64_t keys, std::int64_t depth) {
    const Tensor held{dtype, {1, keys, depth}};
    return Attention{{dtype, {heads, queries, depth}}, held, held};
  };
  std::vector<Problem> problems{plain(f16, 2, 0, 5, 8), plain(f16, 2, 5, 0, 8), plain(bf16, 4, 1, 1100, 64)};
  if (!low_effort()) {
    for (const std::int64_t depth : {32, 48, 96, 256, 320, 512, 1200})
      problems.push_back(plain(bf16, 2, 130, 300, depth));
  }
  // More tiles than the device holds at once.
  if (!low_effort() && GetParam() != "cpu") {
    Attention causal = plain(f16, 40, 1000, 1000, 64);
    causal.causal = Causal::top_left;
    problems.insert(problems.end(), {causal, plain(bf16, 2000, 49, 49, 32), plain(bf16, 50, 700, 77, 128)});
  }
  match_reference(problems, any_attention);
}

TEST_P(Attentions, TakeScoresOfAnySize) {
  expect({2, {60'000, -60'000, 60'000, 59'968}, {1, 100, 3, 100}}, {2, 2});
  expect({2, {-60'000, -60'032, -60'000, -60'032}, {1, 100, 3, 100}}, {2, 2});
  expect({2, {-300, -300, -300, -300}, {1, 2, 3, 6}}, {3, 3});
  // The top grows in every tile.
  Head rising{2, std::vector<float>(700), std::vector<float>(700, 50)};
  for (int key = 0; key < 700; ++key) rising.scores[key] = 32.0F * static_cast<float>(key);
  rising.values.back() = 7;
  expect(rising, {7, 7});
}

TEST_P(Attentions, AMaskedKeyHasNoEffectAndARowWithNoKeysGivesZeros) {
  Head head{3, std::vector<float>(300, NAN), std::vector<float>(300, infinity)};
  head.scores[298] = head.scores[299] = -300;
  head.values[298] = 2, head.values[299] = 4;
  for (const DType type : {DType::boolean, f32}) {
    const auto [hidden, seen] = type == f32 ? std::pair(-infinity, 0.0F) : std::pair(0.0F, 1.0F);
    std::vector<float> mask(900, hidden);
    mask[298] = mask[299] = mask[899] = seen;
    expect(head,
           [type](Attention& attention) {
             attention.mask = Tensor{type, {3, 300}};
           },
           {{"mask", mask}}, {3, 0, 4});
  }
}

TEST_P(Attentions, PaddingAtBothEndsHasNoEffect) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only the CPU trims it";
  Head head{3, std::vector<float>(300, NAN), std::vector<float>(300, infinity)};
  head.scores[37] = head.scores[270] = 1;
  head.values[37] = 2, head.values[270] = 4;
  for (const DType type : {DType::boolean, f32}) {
    const auto masked = [type](Attention& attention) { attention.mask = Tensor{type, {1, 300}}; };
    std::vector<float> mask(300, type == f32 ? -infinity : 0);
    expect(head, masked, {{"mask", mask}}, {0, 0, 0});
    mask[37] = mask[270] = type == f32 ? 0 : 1;
    expect(head, masked, {{"mask", mask}}, {3, 3, 3});
  }
}

TEST_P(Attentions, TheLowestFloatIsABiasLikeAnyOther) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  expect({2, {0, 0, 0}, {1, 2, 6}},
         [](Attention& attention) {
           attention.mask = Tensor{f32, {2, 3}};
         },
         {{"mask", {lowest, 0, lowest, lowest, lowest, lowest}}}, {2, 3});
}

TEST_P(Attentions, TheLogarithmOfARowWithNoKeysIsMinusInfinity) {
  const Head head{3, {2, 2}, {1, 1}};
  Attention attention = head.attention(f16);
  attention.causal = Causal::bottom_right;
  attention.log_sum_exp = true;
  expect_values(attention, head.inputs(), {-infinity, 2, 2 + std::log(2.0F)}, 1e-5, "log_sum_exp");
}

TEST_P(Attentions, EachAlignmentAndWindowSeesItsKeys) {
  const auto band = [](Causal causal, std::int64_t window = 0) {
    return [=](Attention& attention) { attention.causal = causal, attention.window = window; };
  };
  const Head few_queries{2, {0, 0, 0, 0}, {1, 3, 8, 20}};
  const Head many_queries{4, {0, 0}, {1, 3}};
  expect(few_queries, band(Causal::top_left), {}, {1, 2});
  expect(few_queries, band(Causal::bottom_right), {}, {4, 8});
  expect(few_queries, band(Causal::bottom_right, 2), {}, {5.5F, 14});
  expect(few_queries, band(Causal::none, 2), {}, {2, 4});
  expect(many_queries, band(Causal::top_left), {}, {1, 2, 2, 2});
  expect(many_queries, band(Causal::top_left, 2), {}, {1, 2, 3, 0});
  expect(many_queries, band(Causal::bottom_right), {}, {0, 0, 1, 2});
  expect({3, {0, 0, NAN}, {1, infinity, 5}}, band(Causal::top_left), {}, {1, infinity, NAN});
}

TEST_P(Attentions, WhatLiesBeyondALengthOrInAnUnusedPageHasNoEffect) {
  Head head{2, std::vector<float>(32, NAN), std::vector<float>(32, NAN)};
  const auto hold = [&head](int first, int count, float value) {
    std::fill_n(head.scores.begin() + first, count, 0.0F);
    std::fill_n(head.values.begin() + first, count, value);
  };
  const auto with_length = [](Attention& attention) { attention.lengths = Tensor{DType::i32, {1}}; };
  const auto paged = [&](Attention& attention) {
    with_length(attention);
    attention.k.shape = {4, 1, 8, Head::depth};
    attention.v = attention.k = row_major(attention.q.dtype, attention.k.shape);
    attention.pages = Tensor{DType::i64, {1, 3}};
  };
  hold(0, 2, 6);
  hold(16, 8, 1);
  expect(head, with_length, {{"lengths", {2}}}, {6, 6});
  expect(head, with_length, {{"lengths", {-5}}}, {0, 0});
  expect({2, std::vector<float>(32), std::vector<float>(32, 3)}, with_length, {{"lengths", {1e9}}}, {3, 3});
  expect(head, paged, {{"lengths", {10}}, {"pages", {2, 0, 1}}}, {2, 2});
  for (const float bad : {-1.0F, 4.0F, 0x1p32F})
    expect(head, paged, {{"lengths", {16}}, {"pages", {bad, 2, bad}}}, {0.5F, 0.5F});
}

TEST_P(Attentions, GiveTheSameBitsOnEveryRun) {
  const std::int64_t count = low_effort() ? 600 : 3000;
  const Tensor keys{bf16, {count, 64}};
  const Problem problem = Attention{.q = {bf16, {4, 3, 64}}, .k = keys, .v = keys, .y = Tensor{f32, {4, 3, 64}}};
  Dice dice(3);
  HostData inputs;
  for (const char* name : {"q", "k", "v"}) {
    std::vector<std::byte>& bytes = inputs[name] = std::vector<std::byte>(footprint(problem.tensor(name)).bytes());
    for (std::int64_t at = 0; at < std::ssize(bytes) / 2; ++at)
      plugin::store_element(bf16, bytes.data(), at, dice.real());
  }
  Stage guarded(subject(), problem, inputs, 4096);
  Stage tight(subject(), problem, inputs, 0);
  const auto plans = sample({problem}, 3);
  for (const Plan& plan : plans[0]) {
    EXPECT_EQ(guarded.run(plan), tight.run(plan, {}, std::byte{0x3c})) << describe(plan);
    EXPECT_LE(plan.workspace_bytes(), 300 * footprint(problem.tensor("y")).bytes()) << describe(plan);
  }
}

TEST_P(Attentions, TheCheckTellsMasksApart) {
  const Tensor x{bf16, {2, 200, 32}};
  const auto window = [&x](std::int64_t size) {
    return Attention{.q = x, .k = x, .v = x, .causal = Causal::top_left, .window = size};
  };
  expect_caught(window(150), window(151));
  expect_caught(window(0), window(199));
}

STROP_TEST_ON_EACH_DEVICE(Attentions);

}  // namespace
}  // namespace strop::test
