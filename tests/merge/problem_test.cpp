#include "formats/workload.hpp"
#include "operations/list.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

Problem merge_row(const std::string& words) { return formats::read_workload({{"merge " + words}}).row(0).problem; }

TEST(MergeProblems, HaveAKeyAndCosts) {
  const Problem problem = Merge{.keys1 = {DType::i16, {3}},
                                .keys2 = {DType::i16, {5}, {-2}},
                                .values1 = Tensor{DType::f64, {3}},
                                .values2 = Tensor{DType::f64, {5}},
                                .descending = true};
  EXPECT_EQ(problem.key(),
            "merge keys1=i16[3|1]@16 keys2=i16[5|-2]@16 keys=i16[8|1]@16 values1=f64[3|1]@16 values2=f64[5|1]@16 "
            "values=f64[8|1]@16 descending=1");
  EXPECT_EQ(problem.least_bytes(), 2 * 8 * 10);
  EXPECT_EQ(detail::problem_of_key(problem.key()), problem);
  EXPECT_TRUE(formats::row_of(problem).exact);
}

TEST(MergeProblems, BadInputIsRefusedByName) {
  const Tensor three{DType::i32, {3}};
  const Tensor four{DType::i32, {4}};
  const Tensor huge{DType::u8, {1L << 60}};
  EXPECT_ERROR(Problem(Merge{three, {f32, {3}}}), invalid_argument, "keys2 has type f32, but keys1 has i32");
  EXPECT_ERROR(Problem(Merge{three, {DType::i32, {3, 1}}}), invalid_argument, "keys2", "one dimension");
  EXPECT_ERROR(Problem(Merge{three, {DType::i32, {-1}}}), invalid_argument, "keys2", "negative");
  EXPECT_ERROR(Problem(Merge{huge, huge}), invalid_argument, "overflows");
  EXPECT_ERROR(Problem(Merge{three, four, three}), invalid_argument, "values2 is missing");
  EXPECT_ERROR(Problem(Merge{three, four, three, three}), invalid_argument, "values2 has shape [3], but keys2 has [4]");
  EXPECT_ERROR(Problem(Merge{.keys1 = three, .keys2 = four, .keys = four}), invalid_argument, "the inputs give [7]");
  EXPECT_ERROR(Problem(Merge{.keys1 = three, .keys2 = four, .keys = Tensor{DType::i32, {7}, {0}}}), invalid_argument,
               "cannot overlap");
}

TEST(MergeProblems, AnOutputCannotOverlapAnInput) {
  const Plan plan = Sandbox().context().device("cpu").plan(Merge{{DType::i32, {4}}, {DType::i32, {4}}});
  alignas(16) std::array<std::int32_t, 12> keys{};
  EXPECT_ERROR(plan.run({.keys1 = keys.data(), .keys2 = &keys[4], .keys = &keys[4]}), invalid_argument,
               "keys overlaps keys2");
}

TEST(MergeProblems, AreReadFromRows) {
  const Problem problem = merge_row("key=UInt16 value=double size1=3 size2=0 descending=yes");
  EXPECT_EQ(formats::row_of(problem).columns, "op=merge,key=u16,value=f64,size1=3,size2=0,descending=1");
  EXPECT_FALSE(formats::row_of(problem).exact);
  EXPECT_EQ(merge_row("key=f16 size1=1 size2=2"), Problem(Merge{{f16, {1}}, {f16, {2}}}));
  EXPECT_ERROR(merge_row("size1=1 size2=2"), invalid_argument, "key is missing");
  EXPECT_ERROR(merge_row("key=i24 size1=1 size2=2"), invalid_argument, "key is 'i24'", "u128");
  EXPECT_ERROR(merge_row("key=i8 size1=1"), invalid_argument, "size2 is missing");
  EXPECT_EQ(formats::read_workload({{source_directory() / "bench/workloads/merge.csv"}}).rows().size(), 48);
}

}  // namespace
}  // namespace strop::test
