// Every merge family against std::merge. A verification holds the reference to the same result.
#include <numeric>

#include "merge/sample.hpp"
#include "runtime/parallel.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

/// None, and one of each size.
constexpr auto value_types =
    std::to_array<std::optional<DType>>({{}, DType::u8, f16, DType::i32, DType::f64, DType::u128});

template <class Key>
Bytes bytes_of(const std::vector<Key>& keys) {
  const auto bytes = std::as_bytes(std::span(keys));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::int32_t> counting(std::int32_t first, std::size_t count) {
  std::vector<std::int32_t> keys(count);
  std::iota(keys.begin(), keys.end(), first);
  return keys;
}

class Merges : public DeviceTest {
 protected:
  /// All of the CPU's. A GPU's each cost a compilation, so there the choice and an even sample of the others.
  std::vector<Plan> plans(const Problem& problem, std::size_t on_a_gpu) const {
    const std::vector<Ranked> ranking = device().explain(problem, {.engines = Engines::native}).ranking;
    const std::size_t count = GetParam() == "cpu" ? ranking.size() : std::min(on_a_gpu, ranking.size());
    EXPECT_GT(count, 0) << problem.key();
    std::vector<Plan> chosen;
    chosen.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      chosen.push_back(device().plan(problem, {.kernel = ranking[index * ranking.size() / count].candidate.name()}));
    }
    return chosen;
  }

  void expect_std_merge(const MergeSample& sample, const Problem& problem, std::size_t on_a_gpu = 1) const {
    const HostData solved = sample.solved(problem);
    for (const Plan& plan : plans(problem, on_a_gpu)) {
      HostData data = solved;
      for (const Operand& operand : problem.operands()) {
        if (operand.output) data[operand.name].clear();
      }
      const Measurement result = device().verify(plan, &data);
      EXPECT_TRUE(result.ok()) << result.kernel << " on " << problem.key() << ": " << result.reason;
      EXPECT_TRUE(data == solved) << result.kernel << " on " << problem.key();
      EXPECT_EQ(plan.workspace_bytes(), 0);
    }
  }

  void expect_std_merge(const MergeSample& sample) const { expect_std_merge(sample, sample.merge()); }

  Buffer uploaded(const Bytes& bytes) const {
    Buffer buffer = device().allocate(bytes.size());
    buffer.upload(bytes.data(), bytes.size());
    return buffer;
  }

  Dice& dice() { return dice_; }

 private:
  Dice dice_{1};
};

TEST_P(Merges, EveryTypePairEqualsStdMerge) {
  std::vector<MergeSample> samples;
  for (std::size_t key = 0; key < static_cast<std::size_t>(DType::boolean); ++key) {
    for (std::size_t value = 0; value < value_types.size(); ++value) {
      if (low_effort() && GetParam() != "cpu" && value != key % value_types.size()) continue;
      MergeSample sample{static_cast<DType>(key), value_types[value], (key / 2 + value) % 2 == 1};
      samples.push_back(sample.draw(5003, 3998, 3000, dice()));
      samples.push_back(sample.draw(5003, 3998, 0, dice()));  // Awkward keys alone, in long runs.
    }
  }
  detail::for_each_index(samples.size() / 2, [&](std::size_t index) {
    device().compile(samples[2 * index].merge(), {.engines = Engines::native});
  });
  for (const MergeSample& sample : samples) expect_std_merge(sample);
}

TEST_P(Merges, ConfigsAgreeOnInputsOfManyTiles) {
  MergeSample sample{DType::i16, DType::u8};
  sample.draw(70'001, 50'500, 200, dice());
  expect_std_merge(sample, sample.merge(), low_effort() ? 4 : 32);
}

TEST_P(Merges, AnySizesAndEmptySides) {
  for (const std::int64_t size1 : {0, 1, 16, 191, 1030}) {
    for (const std::int64_t size2 : {0, 1, 33, 1500}) expect_std_merge(MergeSample{}.draw(size1, size2, 900, dice()));
  }
}

TEST_P(Merges, EqualKeysAreStableInRunsLongerThanATile) {
  const Bytes equal = bytes_of(std::vector<std::int32_t>(40'000, 7));
  expect_std_merge({DType::i32, DType::i32, false, equal, equal});
}

TEST_P(Merges, DisjointRangesAndVeryUnevenSizes) {
  const Bytes low = bytes_of(counting(-40'000, 40'000));
  const Bytes high = bytes_of(counting(0, 40'000));
  const Bytes one = bytes_of(counting(12'345, 1));
  for (const auto& [first, second] : {std::pair{low, high}, {high, low}, {one, high}, {high, one}}) {
    expect_std_merge({DType::i32, DType::i32, false, first, second});
  }
}

TEST_P(Merges, NanIsTheLargestAndTheZerosAreEqual) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  HostData data{{"keys1", bytes_of<float>({-infinity, 0.0F, -0.0F, -nan})},
                {"keys2", bytes_of<float>({-0.0F, infinity, nan})},
                {"keys", {}}};
  EXPECT_TRUE(device().verify(device().plan(Merge{{f32, {4}}, {f32, {3}}}), &data).ok());
  EXPECT_EQ(data["keys"], bytes_of<float>({-infinity, 0.0F, -0.0F, -0.0F, infinity, -nan, nan}));
}

TEST_P(Merges, AnyStridesAndAlignment) {
  MergeSample sample{DType::i32, DType::i16};
  sample.draw(2500, 3100, 2000, dice());
  Merge shifted = sample.merge();
  shifted.keys2.alignment = 4;
  shifted.values = Tensor{DType::i16, {5600}, {1}, 2};
  expect_std_merge(sample, shifted);

  Merge strided = sample.merge();
  strided.keys1.strides = {-1};
  strided.values2->strides = {3};
  strided.keys = Tensor{DType::i32, {5600}, {-2}};
  expect_std_merge(sample, strided);

  strided.keys2.strides = strided.values1->strides = {0};
  EXPECT_TRUE(device().verify(device().plan(strided)).ok());
}

TEST_P(Merges, UnsortedInputsStayInBounds) {
  constexpr std::size_t size = 40'000;
  constexpr std::size_t guard = 1024;
  constexpr std::int32_t unwritten = -1;
  const auto shuffled = [&] {
    std::vector<std::int32_t> keys(size);
    for (std::int32_t& key : keys) key = static_cast<std::int32_t>(dice().between(1000, 1999));
    return uploaded(bytes_of(keys));
  };
  const Buffer keys1 = shuffled();
  const Buffer keys2 = shuffled();
  for (const Plan& plan : plans(Merge{{DType::i32, {size}}, {DType::i32, {size}}}, low_effort() ? 2 : 8)) {
    std::vector<std::int32_t> keys(2 * (size + guard), unwritten);
    const Buffer out = uploaded(bytes_of(keys));
    plan.run({.keys1 = keys1.data(), .keys2 = keys2.data(), .keys = static_cast<std::int32_t*>(out.data()) + guard});
    out.download(keys.data(), out.size());
    EXPECT_EQ(std::ranges::count(keys, unwritten), 2 * guard) << plan.candidate().name();
    EXPECT_TRUE(std::all_of(keys.begin() + guard, keys.end() - guard, [](int key) { return key / 1000 == 1; }));
  }
}

TEST_P(Merges, RunTakesEachOperandByItsName) {
  const Buffer keys1 = uploaded(bytes_of<std::int32_t>({1, 3}));
  const Buffer keys2 = uploaded(bytes_of<std::int32_t>({1, 2}));
  const Buffer values1 = uploaded(bytes_of<std::int32_t>({10, 30}));
  const Buffer values2 = uploaded(bytes_of<std::int32_t>({11, 21}));
  std::vector<std::int32_t> merged(4);
  const Buffer keys = uploaded(bytes_of(merged));
  const Buffer values = uploaded(bytes_of(merged));
  const Tensor side{DType::i32, {2}};
  const MergeArguments arguments{keys1.data(),   keys2.data(), values1.data(),
                                 values2.data(), keys.data(),  values.data()};
  device().plan(Merge{side, side, side, side}).run(arguments);
  keys.download(merged.data(), keys.size());
  EXPECT_EQ(merged, (std::vector{1, 1, 2, 3}));
  values.download(merged.data(), values.size());
  EXPECT_EQ(merged, (std::vector{10, 11, 21, 30}));
}

TEST_P(Merges, TuningDataIsSortedAndInterleavesOverTheWholeRange) {
  const std::int64_t size = GetParam() == "cpu" ? 1'200'000 : 4000;  // Threads draw a million keys each.
  const Tensor side{DType::i32, {size}};
  HostData data{{"keys", {}},
                {"values", {}},
                {"values1", bytes_of(std::vector<std::int32_t>(size, 1))},
                {"values2", bytes_of(std::vector<std::int32_t>(size, 2))}};
  ASSERT_TRUE(device().verify(device().plan(Merge{side, side, side, side}), &data).ok());
  const std::span keys(reinterpret_cast<const std::int32_t*>(data["keys"].data()), 2 * size);
  const std::span sides(reinterpret_cast<const std::int32_t*>(data["values"].data()), 2 * size);
  EXPECT_TRUE(std::ranges::is_sorted(keys));
  EXPECT_LT(keys.front(), -2'000'000'000);
  EXPECT_GT(keys.back(), 2'000'000'000);
  const int changes =
      std::inner_product(sides.begin() + 1, sides.end(), sides.begin(), 0, std::plus{}, std::not_equal_to{});
  EXPECT_NEAR(static_cast<double>(changes) / static_cast<double>(size), 1, 0.1);
}

STROP_TEST_ON_EACH_DEVICE(Merges);

class CubMerges : public DeviceTest {};

TEST_P(CubMerges, RunOnlyWhereStabilityIsWaivedAndMatchTheReference) {
  const Tensor keys{DType::i32, {100'003}};
  const Tensor values{DType::i128, {100'003}};
  const Merge merge{keys, keys, values, values};
  const PlanOptions waived{.engines = Engines::vendor, .allow_unstable = true};
  if (device().explain(merge, waived).ranking.empty()) GTEST_SKIP() << "CUB is not built for this device";
  EXPECT_ERROR(device().plan(merge, {.engines = Engines::vendor}), unsupported, "cub_merge", "is not stable");
  const Measurement result = device().verify(device().plan(merge, waived));
  EXPECT_TRUE(result.ok()) << result.reason;
}

STROP_TEST_ON_CUDA(CubMerges);

TEST(MergeInstructionSets, EachEqualsStdMerge) {
  for (const char* name : {"avx512", "avx2", "sse4", "neon"}) {
    const ScopedVariable set("STROP_CPU_ISA", name);
    const Sandbox sandbox;
    const Context context = sandbox.context();
    if (throws([&] { context.device("cpu"); }, ErrorCode::unsupported, {"but this machine has"})) continue;
    Dice dice(2);
    const Device cpu = context.device("cpu");
    for (const DType key : {DType::i32, DType::u32, f32, DType::i64, DType::u64, DType::f64}) {
      for (const std::optional<DType> value : value_types) {
        const MergeSample sample = MergeSample{key, value, dice.one_in(2)}.draw(1501, 2000, 200, dice);
        const HostData solved = sample.solved(sample.merge());
        HostData data = solved;
        EXPECT_TRUE(cpu.verify(cpu.plan(sample.merge()), &data).ok() && data == solved)
            << name << ": " << Problem(sample.merge()).key();
      }
    }
  }
}

class SlowMerges : public DeviceTest {
 protected:
  void expect_verified(const Merge& merge) const {
    const Measurement result = device().verify(device().plan(merge));
    EXPECT_TRUE(result.ok()) << result.kernel << ": " << result.reason;
  }
};

TEST_P(SlowMerges, MoreThanTwoToThe31Keys) {
  expect_verified({{DType::u8, {(1L << 31) + 1001}}, {DType::u8, {1L << 24}}});
}

TEST_P(SlowMerges, OneKeyAgainstAHundredMillion) {
  expect_verified({{DType::i32, {1}}, {DType::i32, {100'000'000}}});
  expect_verified({{DType::i32, {100'000'000}}, {DType::i32, {1}}});
}

STROP_TEST_ON_EACH_DEVICE(SlowMerges);

}  // namespace
}  // namespace strop::test
