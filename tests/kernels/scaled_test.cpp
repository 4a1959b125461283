// Products in 8 and 4 bits, those of experts, and quantising.
#include <cmath>

#include "common/arithmetic.hpp"
#include "formats/workload.hpp"
#include "kernels/layers.hpp"
#include "kernels/shapes.hpp"
#include "operations/list.hpp"
#include "problem/problem_data.hpp"
#include "strop/plugin/element.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

constexpr DType e4m3 = DType::e4m3;
constexpr DType e5m2 = DType::e5m2;
constexpr DType i8 = DType::i8;
constexpr DType u8 = DType::u8;

Problem scaled_row(const std::string& words) { return formats::parse_workload(words, "row").row(0).problem; }

TEST(Fp8, RoundsToEvenAndSaturates) {
  EXPECT_EQ(plugin::from_fp8(e4m3, 0x7e), 448);
  EXPECT_EQ(plugin::from_fp8(e4m3, 0x81), -0x1p-9F);
  EXPECT_EQ(plugin::from_fp8(e5m2, 0xfc), -INFINITY);
  EXPECT_TRUE(std::isnan(plugin::from_fp8(e4m3, 0x7f)) && std::isnan(plugin::from_fp8(e5m2, 0x7d)));
  for (const auto& [type, last] : {std::pair(e4m3, 0x7e), {e5m2, 0x7b}}) {
    for (int code = 0; code < last; ++code) {
      const float middle = (plugin::from_fp8(type, code) + plugin::from_fp8(type, code + 1)) / 2;
      EXPECT_EQ(plugin::to_fp8(type, std::nextafter(middle, 0.F)), code);
      EXPECT_EQ(plugin::to_fp8(type, middle), code + code % 2);
      EXPECT_EQ(plugin::to_fp8(type, -std::nextafter(middle, INFINITY)), code + 1 + 0x80);
    }
    EXPECT_EQ(plugin::to_fp8(type, 1e9), last);
    EXPECT_EQ(plugin::to_fp8(type, -INFINITY), last + 0x80);
    EXPECT_EQ(plugin::to_fp8(type, NAN), 0x7f);
  }
}

TEST(ScaledProblems, TakeTheirBlocksFromTheScalesShapes) {
  const auto block = [](std::int64_t k, std::int64_t count, bool packed) {
    const Problem problem = Gemm{
        .a = {f16, {4, k}}, .b = {u8, {packed ? k / 2 : k, 8}}, .b_scale = Tensor{f32, {count, 8}}, .packed = packed};
    return problem.data().attribute("b_block")->values[0];
  };
  EXPECT_EQ(block(1000, 8, false), 128);
  EXPECT_EQ(block(192, 2, false), 128);
  EXPECT_EQ(block(192, 2, true), 96);
  EXPECT_EQ(block(200, 7, true), 32);
  EXPECT_EQ(block(300, 1, true), 300);
  const Tensor a{i8, {4, 256}};
  const Tensor b = column_major(i8, {256, 8});
  EXPECT_EQ((Gemm{a, b}.output().dtype), DType::i32);
  EXPECT_EQ((Gemm{.a = a, .b = b, .alpha = 2}.output().dtype), f32);
  expect_row("gemm m=4 n=8 k=256 dtype=int8", Gemm{a, b});
  expect_row("gemm m=4 n=8 k=256 dtype=i8 out_dtype=f32 a_scale=1x128 b_scale=column",
             Gemm{.a = a, .b = b, .a_scale = Tensor{f32, {4, 2}}, .b_scale = Tensor{f32, {1, 8}}});
  expect_row(
      "grouped_gemm groups=3 m=9 n=8 k=16 gated=1 epilogue=silu",
      GroupedGemm{
          .a = {f32, {9, 16}}, .b = {f32, {3, 16, 8}}, .ends = {DType::i32, {3}}, .activation = silu, .gated = true});
  expect_row("quantise m=4 n=256 to=i8 block=1x128", Quantise{{f32, {4, 256}}, i8, {1, 128}});
}

TEST(ScaledProblems, BadInputIsRefusedByName) {
  const Tensor a{e4m3, {4, 256}};
  const Tensor b{e4m3, {256, 8}};
  const auto refuses = [](const Problem& problem) { return problem.key(); };
  EXPECT_ERROR(refuses(Gemm{.a = a, .b = b, .a_scale = Tensor{f32, {4}}}), invalid_argument, "a_scale has shape [4]",
               "(m, 1)");
  EXPECT_ERROR(refuses(Gemm{.a = a, .b = b, .a_scale = Tensor{f32, {3, 1}}}), invalid_argument,
               "does not divide the 4 by 256");
  EXPECT_ERROR(refuses(Gemm{.a = a, .b = b, .b_zero = Tensor{u8, {}}}), invalid_argument,
               "a zero point is for i8 or u8");
  EXPECT_ERROR(refuses(Gemm{.a = a, .b = b, .d = Tensor{DType::i32, {4, 8}}}), invalid_argument, "d is i32");
  EXPECT_ERROR(refuses(Gemm{.a = a, .b = {u8, {256, 8}}, .packed = true}), invalid_argument,
               "256 bytes, and so 512 values");
  EXPECT_ERROR(refuses(Gemm{a, {DType::i16, {256, 8}}}), invalid_argument, "b has type i16");
  EXPECT_ERROR(refuses(GroupedGemm{a, {e4m3, {2, 256, 8}}, {DType::i64, {2}}}), invalid_argument, "ends is i64");
  EXPECT_ERROR(refuses(Quantise{{f32, {2, 6, 8}}, e4m3, {4, 4}}), invalid_argument, "two of its matrices");
  EXPECT_ERROR(refuses(Quantise{{f32, {8}}, u8}), invalid_argument, "must be one of e4m3, e5m2, i8");
}

/// Mostly as the fast kernels want it.
Tensor factor_of(Dice& dice, DType dtype, const Dims& shape, bool depth_last) {
  Tensor tensor = any_view(dice, dtype, shape);
  if (!dice.one_in(5)) {
    Dims stored = shape;
    if (!depth_last) std::swap(stored.end()[-2], stored.back());
    tensor = row_major(dtype, stored);
    tensor.shape = shape;
    if (!depth_last) std::swap(tensor.strides.end()[-2], tensor.strides.back());
  }
  tensor.dtype = dtype;
  tensor.alignment = std::max(tensor.alignment, size_of(dtype));
  return tensor;
}

Problem random_scaled(Dice& dice) {
  const auto [a, b] = dice.pick<std::pair<DType, DType>>({{e4m3, e4m3},
                                                          {e4m3, e4m3},
                                                          {e5m2, e4m3},
                                                          {i8, i8},
                                                          {i8, i8},
                                                          {u8, i8},
                                                          {i8, u8},
                                                          {bf16, u8},
                                                          {bf16, u8},
                                                          {f16, u8},
                                                          {f32, u8},
                                                          {f16, i8},
                                                          {bf16, e4m3},
                                                          {bf16, bf16},
                                                          {f32, f32}});
  const bool packed = b == u8 && !dice.one_in(4);
  const bool grouped = !is_byte_type(b) || dice.one_in(4);
  const std::int64_t m = dice.pick({1, 5, 16, 70, 150});
  const std::int64_t n = dice.pick({2, 24, 64, 136, 262});
  const std::int64_t k = dice.pick({7, 64, 160, 256, 416});
  const Dims batch = grouped || dice.one_in(6) ? Dims{dice.pick({2, 5})} : Dims{};
  const auto shaped = [&](bool batched, std::int64_t rows, std::int64_t columns) {
    Dims shape = batched ? batch : Dims{};
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const bool b_batched = grouped || dice.one_in(2);
  detail::Description gemm{grouped ? "grouped_gemm" : "gemm",
                           {{"a", factor_of(dice, a, shaped(!grouped, m, k), true)},
                            {"b", factor_of(dice, b, shaped(b_batched, packed ? k - k / 2 : k, n), false)}},
                           {{"packed", {packed ? 1 : 0}}}};
  gemm.operands[1].tensor.constant = dice.one_in(2);
  const auto add_blocks = [&](const std::string& name, bool batched, const Dims& sizes, const Dims& block) {
    const Dims shape = shaped(batched, ceil_div(sizes[0], block[0]), ceil_div(sizes[1], block[1]));
    gemm.operands.push_back({name + "_scale", dice.one_in(3) ? any_view(dice, f32, shape) : Tensor{f32, shape}});
    gemm.attributes.push_back({name + "_block", block});
    if (const DType type = name == "a" ? a : b; !is_real(type) && dice.one_in(3) && (name == "b" || !grouped))
      gemm.operands.push_back({name + "_zero", {type, shape}});
  };
  const bool bare = is_integer_type(a) && dice.one_in(3);
  if (!bare && is_byte_type(a))
    add_blocks("a", !grouped && dice.one_in(2), {m, k},
               {dice.pick<std::int64_t>({1, 1, m}), dice.pick<std::int64_t>({k, k, 128, 48})});
  if (!bare && is_byte_type(b))
    add_blocks("b", b_batched, {k, n},
               {dice.pick<std::int64_t>({k, 128, packed ? 32 : k}), packed ? 1 : dice.pick<std::int64_t>({1, 128, n})});
  if (bare && !grouped && dice.one_in(2))
    gemm.operands.insert(gemm.operands.end(), {{"a_zero", {a, {m, 1}}}, {"b_zero", {b, {}}}});
  if (grouped) gemm.operands.push_back({"ends", {DType::i32, batch}});
  if (grouped && dice.one_in(2)) gemm.operands.push_back({"rows", {dice.pick({DType::i32, DType::i64}), {m + 30}}});
  if (bare) return detail::make_problem(gemm);

  const bool gated = dice.one_in(5);
  gemm.attributes.insert(gemm.attributes.end(), {{"to", {}, dice.pick({"f32", "bf16", "bf16", "f16", "e4m3"})},
                                                 {"gated", {gated ? 1 : 0}},
                                                 {"activation", {}, dice.pick({"none", "relu", "silu"})}});
  if (!grouped && dice.one_in(2)) gemm.usual.emplace_back("bias");
  if (!grouped && !gated && dice.one_in(3)) {
    gemm.operands.push_back({"arg0", {bf16, {m, n}}});
    gemm.attributes.push_back({"program", {}, "multiply($0,arg0)"});
  }
  return detail::make_problem(gemm);
}

Problem random_quantising(Dice& dice) {
  const Dims shape = dice.pick<Dims>({{300}, {3, 512}, {130, 260}, {2, 4, 136}, {2, 20'000}});
  const Tensor x = dice.one_in(2) ? Tensor{dice.pick({f32, bf16}), shape} : any_view(dice, f16, shape);
  Quantise quantise{x, dice.pick({e4m3, e5m2, i8}),
                    dice.pick<Dims>({{1, 0}, {0, 0}, {1, 128}, {0, 1}, {128, 128}, {2, 5}})};
  if (dice.one_in(4)) quantise.scale = Tensor{f32, {}};
  return quantise;
}

/// A norm or a GEMM that ends by quantising.
Problem quantising(const std::string& words, DType to, std::int64_t block) {
  detail::Description description = detail::Description::of(scaled_row(words));
  const bool of_norm = !description.has("d");
  std::ranges::find(description.operands, of_norm ? "y" : "d", &Operand::name)->tensor.dtype = to;
  description.usual.emplace_back(of_norm ? "y_scale" : "d_scale");
  if (of_norm) description.attributes.push_back({"block", {block}});
  if (words.ends_with("silu")) {
    std::erase_if(description.operands, [](const Operand& each) { return each.name == "d"; });
    description.attributes.insert(description.attributes.end(), {{"gated", {1}}, {"to", {}, std::string(name_of(to))}});
  }
  return detail::make_problem(description);
}

class ScaledProducts : public Layers {
 protected:
  void expect_verified(const std::vector<Problem>& problems, int more) {
    for (const std::vector<Plan>& plans : sample(problems, more)) {
      for (const Plan& plan : plans) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
    }
  }
};

TEST_P(ScaledProducts, MatchTheReference) {
  match_reference({scaled_row("gemm m=3 n=8 k=0 dtype=i8"), scaled_row("gemm m=0 n=8 k=16 dtype=e4m3 b_scale=column"),
                   scaled_row("grouped_gemm groups=70 m=40 n=8 k=16 dtype=bf16"),
                   scaled_row("gemm m=9 n=40 k=256 dtype=f32 b_dtype=u4 b_scale=64x1 b_zero=64x1"),
                   scaled_row("gemm m=1 n=40 k=2848 dtype=bf16 b_dtype=u4 b_scale=128x1 epilogue=bias"),
                   scaled_row("gemm m=3 n=50 k=416 dtype=f16 b_dtype=u4 b_scale=32x1 b_zero=32x1"),
                   scaled_row("grouped_gemm groups=3 m=9 n=40 k=384 dtype=bf16 b_dtype=u4 b_scale=column gather=1"),
                   scaled_row("gemm m=20 n=40 k=160 dtype=u8 b_dtype=i8 a_zero=row b_zero=column"),
                   scaled_row("gemm m=32 n=48 k=256 dtype=i8"),
                   scaled_row("gemm m=32 n=48 k=256 dtype=e4m3 a_scale=tensor b_scale=tensor epilogue=bias_add"),
                   scaled_row("gemm m=32 n=48 k=256 dtype=e4m3 a_scale=row b_scale=column"),
                   scaled_row("gemm m=20 n=160 k=384 dtype=e4m3 a_scale=1x128 b_scale=128x128")},
                  random_scaled);
}

TEST_P(ScaledProducts, MatchItOverSeveralTilesInEachForm) {
  if (low_effort() || GetParam() == "cpu") GTEST_SKIP() << "it is for the tiles of a GPU";
  std::vector<Problem> problems;
  for (const std::string form :
       {"dtype=e4m3 a_scale=row b_scale=column epilogue=bias_add_gelu", "dtype=e4m3 a_scale=1x128 b_scale=128x128",
        "dtype=i8", "dtype=i8 layout=tn a_scale=1x256 b_scale=column",
        "dtype=bf16 b_dtype=u4 b_scale=128x1 epilogue=bias", "dtype=f16 b_dtype=u4 b_scale=64x1 b_zero=64x1",
        "dtype=f16 b_dtype=u4 b_scale=32x1 b_zero=32x1"}) {
    for (const std::string sizes : {"m=1 n=3000 k=9248", "m=9 n=1000 k=2848", "m=2100 n=2600 k=1312"})
      problems.push_back(scaled_row(fmt::format("gemm {} {}", sizes, form)));
  }
  for (const std::string form :
       {"dtype=bf16", "dtype=f16 layout=nt gather=1 gated=1 epilogue=silu",
        "dtype=e4m3 a_scale=row b_scale=column gather=1", "dtype=e4m3 a_scale=1x128 b_scale=128x128"}) {
    for (const std::string sizes : {"groups=70 m=3000 n=528 k=400", "groups=2 m=5000 n=1040 k=272"})
      problems.push_back(scaled_row(fmt::format("grouped_gemm {} {}", sizes, form)));
  }
  expect_verified(problems, 6);
}

TEST_P(ScaledProducts, QuantisingMatchesTheReference) {
  match_reference(
      {Quantise{{f32, {0, 8}}, e4m3, {0, 0}}, Quantise{{f32, {3, 0}}}, Quantise{{bf16, {70, 1000}}, i8, {0, 0}}},
      random_quantising);
}

TEST_P(ScaledProducts, NormsAndEpiloguesQuantiseWhereAFamilyCan) {
  if (GetParam() == "cpu") GTEST_SKIP() << "only a GPU's kernels do";
  std::vector problems{quantising("rms_norm m=9 n=4096 dtype=bf16 weight=1 residual=1 sum=1", e4m3, 128),
                       quantising("layer_norm m=5 n=1000 weight=1 epilogue=bias", i8, 0)};
  if (subject().target().architecture == "sm_90") {
    problems.insert(problems.end(),
                    {quantising("rms_norm m=70 n=200 dtype=f16", e5m2, 32),
                     quantising("gemm m=150 n=400 k=256 dtype=e4m3 a_scale=row epilogue=bias_relu", e4m3, 0),
                     quantising("gemm m=150 n=600 k=256 dtype=bf16 epilogue=silu", i8, 0)});
  }
  expect_verified(problems, 4);
}

TEST_P(ScaledProducts, QuantisingSaturatesAndKeepsANaN) {
  const Tensor x{f32, {3, 4}};
  const Values rows{{"x", {896, -2.125, 0.001, 0, 0, 0, 0, 0, 1, NAN, 2, 3}}, {"scale", {0.5}}};
  expect_values(Quantise{x}, {*rows.find("x")}, {448, -1, 0, 0, 0, 0, 0, 0, NAN, NAN, NAN, NAN}, 0);
  expect_values(Quantise{x}, {*rows.find("x")}, {2, 0x1p-126F, NAN}, 0, "y_scale");
  expect_values(Quantise{.x = x, .scale = Tensor{f32, {}}}, rows, {448, -4, 0x1p-9F, 0, 0, 0, 0, 0, 2, NAN, 4, 6}, 0);
  const Gemm gemm{.a = {e4m3, {2, 16}}, .b = column_major(e4m3, {16, 2}), .d = Tensor{e4m3, {2, 2}}, .alpha = -1};
  expect_values(gemm, {{"a", std::vector(32, 8.F)}, {"b", std::vector(32, 8.F)}}, std::vector(4, -448.F), 0, "d");
}

TEST_P(ScaledProducts, LongSumsOfFp8AreNotLost) {
  const std::int64_t k = low_effort() ? 4096 : 65'536;
  const Gemm gemm{.a = {e4m3, {2, k}}, .b = column_major(e4m3, {k, 2})};
  const std::vector values(2 * k, 1.125F);
  expect_values(gemm, {{"a", values}, {"b", values}}, std::vector(4, 1.125F * 1.125F * static_cast<float>(k)), 0, "d");
}

TEST_P(ScaledProducts, IntegersAtFullRangeAreExact) {
  for (const std::int64_t m : {1, 70}) {
    const Gemm gemm{.a = {u8, {m, 512}}, .b = column_major(i8, {512, 8}), .d = Tensor{f32, {m, 8}}};
    for (const float weight : {-128.F, 127.F})
      expect_values(gemm, {{"a", std::vector(m * 512, 255.F)}, {"b", std::vector(4096, weight)}},
                    std::vector(m * 8, 512 * 255 * weight), 0, "d");
  }
}

TEST_P(ScaledProducts, TheLowNibbleComesFirst) {
  std::vector<float> a(64);
  a[0] = 1, a[33] = 0x1p-140F;
  const Gemm gemm{.a = {f32, {2, 32}}, .b = column_major(u8, {16, 1}), .b_scale = Tensor{f32, {1, 1}}, .packed = true};
  expect_values(gemm, {{"a", a}, {"b", std::vector<float>(16, 0xf3)}, {"b_scale", {2}}}, {-10, 14 * 0x1p-140F}, 0, "d");
}

// Expert g multiplies by g + 1, and row r of A is r + 1.
TEST_P(ScaledProducts, AnyEndsAndIndicesGiveADefinedResult) {
  GroupedGemm gemm{
      .a = {bf16, {6, 8}}, .b = {bf16, {3, 8, 8}, {64, 1, 8}}, .ends = {DType::i32, {3}}, .activation = relu};
  Values values;
  for (const float row : {1, 2, 3, 4, 5, 6}) values["a"].insert(values["a"].end(), 8, row);
  for (const float expert : {1, 2, 3}) values["b"].insert(values["b"].end(), 64, expert / 8);
  const auto expect = [&](std::vector<float> ends, const std::vector<float>& rows) {
    values["ends"] = std::move(ends);
    std::vector<float> d;
    for (const float row : rows) d.insert(d.end(), 8, row);
    expect_values(gemm, values, d, 0, "d");
  };
  expect({2, 2, 5}, {1, 2, 9, 12, 15, 0});
  expect({0, 6, 6}, {2, 4, 6, 8, 10, 12});
  expect({0, 0, 0}, {0, 0, 0, 0, 0, 0});
  expect({4, -7, 1e9}, {1, 2, 3, 4, 15, 18});
  gemm.rows = Tensor{DType::i64, {5}};
  values["rows"] = {5, -2, 6, 0, -1e12};
  expect({1, 3, 5}, {6, 10, 0, 3, 0});
}

STROP_TEST_ON_EACH_DEVICE(ScaledProducts);

}  // namespace
}  // namespace strop::test
