#include "formats/workload.hpp"

#include <fmt/format.h>

#include "runtime/text_file.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::formats {
namespace {

using namespace std::string_literals;

constexpr std::string_view table =
    "name,op,dtype,layout,m,n,c,h,w,k,r,s,stride,pad,alpha,epilogue,count\n"
    "stem,conv,f16,nhwc,,8,3,224,224,64,7,7,2,3,,bias_relu,1\n"
    "up,gemm,bf16,nt,384,3072,,,,768,,,,,0.125,bias_gelu,12\n";

Workload parse(std::string_view text) { return parse_workload(text, "layers.csv"); }
Problem one(std::string_view words) { return parse(words).row(0).problem; }

std::string summary(const Workload& workload) {
  std::string text;
  for (const Row& row : workload.rows()) text += fmt::format("{} {} {}\n", row.name, row.count, row.columns);
  return text;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (std::size_t at = result.find(from); at != std::string::npos; at = result.find(from, at + to.size())) {
    result.replace(at, from.size(), to);
  }
  return result;
}

TEST(Workload, ReadsATable) {
  const Workload workload = parse(table);
  ASSERT_EQ(workload.entries().size(), 2);
  EXPECT_TRUE(workload.warnings.empty());
  Conv stem{.x = nhwc(f16, {8, 3, 224, 224}), .w = constant(nhwc(f16, {64, 3, 7, 7})), .stride = {2}, .padding = {3}};
  EXPECT_EQ(workload.row(0).bare, Problem(stem));
  stem.epilogue = {.bias = true, .activation = relu};
  EXPECT_EQ(workload.row(0).problem, stem);
  const Row up = workload.row(1);
  EXPECT_EQ(up.problem, (Gemm{.a = row_major(bf16, {384, 768}),
                              .b = column_major(bf16, {768, 3072}),
                              .epilogue = {.bias = true, .activation = gelu}}));
  EXPECT_EQ(up.name, "up");
  EXPECT_EQ(up.count, 12);
  EXPECT_EQ(up.problem.scalars()[0].value, 0.125);
}

TEST(Workload, ARowOfTotalsIsNoProblem) {
  const std::string rows = "name,op,m,n,k\ntotal,gemm,1,2,3\nb,,4,5,6\n";
  const Workload workload = parse(rows + "Total,,5,7,9\n");
  EXPECT_EQ(summary(workload), summary(parse(rows)));
  EXPECT_EQ(workload.entries().size(), 2);
  EXPECT_EQ(workload.warnings.size(), 1);
}

TEST(Workload, ReadsEveryColumnOfAConvolution) {
  EXPECT_EQ(
      one("conv n=2 c=4 d=5 h=6 w=7 k=6 t=1 r=2 s=3 groups=2 stride=2 stride_d=1 pad_h=1 pad_after_w=2 dilation_w=2 "
          "layout=ncdhw filter_layout=ndhwc out_dtype=f16 constant=0 tf32=1 epilogue=add_leaky_relu"),
      (Conv{nchw(f32, {2, 4, 5, 6, 7}),
            nhwc(f32, {6, 2, 1, 2, 3}),
            nchw(f16, {2, 6, 5, 4, 3}),
            {1, 2, 2},
            {0, 1, 0},
            {0, 1, 2},
            {1, 1, 2},
            2,
            {.residual = true, .activation = leaky_relu},
            true}));
  EXPECT_EQ(one("conv c=2 w=9 k=3 out_layout=ncw"),
            (Conv{nhwc(f32, {1, 2, 9}), constant(nhwc(f32, {3, 2, 1})), nchw(f32, {1, 3, 9})}));
}

TEST(Workload, ReadsEveryColumnOfAGemm) {
  EXPECT_EQ(one("gemm m=2 n=3 k=4 batch=5 layout=tn lda=8 ldb=9 ldc=0 ldd=7 stride_a=100 stride_b=0 stride_c=3 "
                "stride_d=50 beta=2"),
            (Gemm{{f32, {5, 2, 4}, {100, 1, 8}},
                  {f32, {5, 4, 3}, {0, 9, 1}},
                  Tensor{f32, {5, 2, 3}, {3, 0, 1}},
                  Tensor{f32, {5, 2, 3}, {50, 7, 1}}}));
  EXPECT_EQ(
      one("gemm m=2 n=3 k=4 b_dtype=f16 c_dtype=bf16 bias_dtype=f16 epilogue=bias_add"),
      (Gemm{
          .a = {f32, {2, 4}}, .b = {f16, {4, 3}}, .c = Tensor{bf16, {2, 3}}, .epilogue = {.bias = Tensor{f16, {3}}}}));
  EXPECT_EQ(one("gemm m=2 n=3 k=4 epilogue=add"), one("gemm m=2 n=3 k=4 beta=1"));
  EXPECT_TRUE(parse_workload("m=2 n=3 k=4", "", {.constant = true}).row(0).problem.tensor("b").constant);
}

TEST(Workload, ReadsTheSameTableHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : table) utf16 += {letter, '\0'};
  const std::string plain(table);
  const test::TemporaryDirectory folder;
  for (const std::string& saved :
       {replaced(table, "\n", "\r\n"), replaced(table, "\n", "\r"), "\xef\xbb\xbf" + plain, utf16,
        replaced(table, ",", "\t"), replaced(replaced(table, ",", ";"), "0.125", "0,125"), replaced(table, ",", " , "),
        replaced(replaced(table, "stem", "\"stem\""), "384", "\"384.0\""), replaced(table, "name,op", "Name,OP"),
        replaced(table, "bf16", "BFloat16"), "Caf\xe9 layers,,\n\n" + plain + ",,,\n# the end",
        "```csv\n" + plain + "```\n", plain + plain.substr(0, plain.find('\n')), plain.substr(0, plain.size() - 1)}) {
    const Workload workload = read_workload(std::vector<std::string>{folder.write("saved.csv", saved)});
    EXPECT_EQ(summary(workload), summary(parse(table))) << saved;
    EXPECT_TRUE(workload.warnings.empty()) << saved;
  }
}

TEST(Workload, AnAccentFarIntoAFileIsRead) {
  std::string text = "name,m,n,k\n";
  while (text.size() < 2U << 20U) text += "# " + std::string(1000, 'x') + "\n";
  const test::TemporaryDirectory folder;
  for (const char* accent : {"\xe9", "é"})
    EXPECT_EQ(read_workload({{folder.write("late.csv", text + "caf" + accent + " noir,1,2,3\n")}}).row(0).name,
              "café noir");
}

TEST(Workload, WarnsOfWhatItPassesOver) {
  EXPECT_WORDS(parse("m,n,k,owner\n1,2,3,ann").warnings.at(0), "layers.csv", "'owner' is ignored");
  EXPECT_WORDS(parse("m,n,k,dtype\n1,2,3").warnings.at(0), "layers.csv:2", "3 cells", "header has 4");
  EXPECT_TRUE(parse("m,n,k,,\n1,2,3").warnings.empty());
}

TEST(Workload, NamesTheLineTheColumnAndTheValue) {
  const auto with = [](std::string_view from, std::string_view to) { return parse(replaced(table, from, to)); };
  EXPECT_ERROR(with("3072", "3k"), invalid_argument, "layers.csv:3: n is '3k'");
  EXPECT_ERROR(with("3072", "3.072"), invalid_argument, "could be thousands");
  EXPECT_ERROR(with("3072", "3,072"), invalid_argument, ":3: the row has 18 cells");
  EXPECT_ERROR(with("3072", "2.5"), invalid_argument, "whole number");
  EXPECT_ERROR(with("3072", "99999999999999999999"), invalid_argument, "too large");
  EXPECT_ERROR(with("3072", "+-5"), invalid_argument, "n is '+-5'");
  EXPECT_ERROR(with("3072", "-5"), invalid_argument, ":3:", "negative");
  EXPECT_ERROR(with("3072", ""), invalid_argument, ":3: n is missing");
  EXPECT_ERROR(with("0.125", "nan"), invalid_argument, "alpha is 'nan'");
  EXPECT_ERROR(with("0.125", "1e39"), invalid_argument, "alpha", "range of f32");
  EXPECT_ERROR(with("bf16", "bf61"), invalid_argument, "dtype is 'bf61'");
  EXPECT_ERROR(with("bias_relu", "relu_bias"), invalid_argument, ":2: epilogue is 'relu_bias'");
  EXPECT_ERROR(with("nhwc,", "nhwc,5"), invalid_argument, "m is '5', but this conv has no use for it");
  EXPECT_ERROR(with("stride", "strdie"), invalid_argument, ":1:", "did you mean stride?");
  EXPECT_ERROR(with("alpha", "transA"), invalid_argument, "did you mean layout?");
  EXPECT_ERROR(with("alpha", "pad"), invalid_argument, "pad stands twice");
  EXPECT_ERROR(with("up", "\"up"), invalid_argument, ":3: a quote is never closed");
  EXPECT_ERROR(parse("m,n,k\n"), invalid_argument, "layers.csv: it holds no problem");
  EXPECT_ERROR(parse("# notes\nhello"), invalid_argument, ":2: this is in no known format");
  EXPECT_ERROR(one("gemm m=1 m=2 n=1 k=1"), invalid_argument, "m is given twice");
  EXPECT_ERROR(one("gemm m= 1 n=1 k=1"), invalid_argument, "'m=' is not column=value");
  EXPECT_ERROR(one("gemm m=2 n=3 k=4 lda=3"), invalid_argument, "lda is 3", "4 elements");
  EXPECT_ERROR(one("conv c=4 w=4 k=4 groups=0"), invalid_argument, "groups is 0");
  EXPECT_ERROR(one("conv c=4 w=4 k=4 padding=1"), invalid_argument, "did you mean pad?");
}

TEST(Workload, NamesAFileThatItCannotRead) {
  const test::TemporaryDirectory folder;
  const auto read = [](const std::string& path) { return read_workload(std::vector{path}); };
  EXPECT_ERROR(read(folder / "absent.csv"), invalid_argument, "absent.csv: No such file");
  EXPECT_ERROR(read(folder.path()), invalid_argument, "Is a directory");
  EXPECT_ERROR(read(folder.write("book.xlsx", "PK\3\4\0\0\0"s)), invalid_argument, "book.xlsx: it is not a text file");
  EXPECT_ERROR(detail::read_file(folder.write("long", "12345"), 4), invalid_argument, "larger than the limit");
}

TEST(Workload, ReadsTheBenchmarkSuites) {
  for (const auto& [name, rows] :
       {std::pair{"conv", 96}, {"gemm", 49}, {"cpu_conv", 85}, {"cpu_gemm", 20}, {"demo", 7}}) {
    const Workload suite =
        read_workload(std::vector<std::string>{test::source_directory() / fmt::format("bench/workloads/{}.csv", name)});
    EXPECT_EQ(suite.entries().size(), rows) << name;
    EXPECT_TRUE(suite.warnings.empty()) << name;
  }
}

TEST(Workload, JoinsEqualProblemsAcrossFiles) {
  const test::TemporaryDirectory folder;
  const Workload workload = read_workload(std::vector<std::string>{
      folder.write("a.csv",
                   "name,m,n,k,lda,alpha,count\n,1,3,4,,,2\n,1,3,4,,2,1\n,1,3,4,99,,5\nown,1,3,4,,,1\nown,1,3,4,,,3\n"),
      folder.write("b.txt", "rocblas-bench -m 3 -n 1 -k 4 --lda 3\nrocblas-bench -m 3 -n 2 -k 4\n")});
  std::string listed;
  for (const Row& row : workload.rows()) listed += fmt::format("{}:{} ", row.name, row.count);
  EXPECT_EQ(listed, "row1:8 row2:1 own:4 row4:1 ");
  EXPECT_EQ(workload.joined(), 3);
  EXPECT_ERROR(parse("m,n,k,count\n1,1,1,9223372036854775807\n1,1,1,1"), invalid_argument, ":3: the counts add up");
}

TEST(Workload, SkipsTypesThatItCannotServe) {
  const Workload workload = parse("m,n,k,dtype\n1,2,3,f64\n1,2,3,half\n1,2,3,INT32\n");
  EXPECT_EQ(workload.entries().size(), 1);
  ASSERT_EQ(workload.skips.size(), 2);
  EXPECT_WORDS(workload.skips[1].to_string(), "layers.csv:4: dtype is 'int32'");
  EXPECT_ERROR(parse("m,n,k,dtype\n1,2,3,fp4"), unsupported, "layers.csv:2: dtype is 'fp4'", "1 skipped");
  EXPECT_EQ(
      parse("m,n,k,dtype,out_dtype,bias_dtype,epilogue\n1,2,3,i8\n1,2,3,i8,i8\n1,2,3,f16,i32\n1,2,3,f16,f16,i8,bias")
          .skips.size(),
      3);
}

TEST(Workload, RefusesALineBeyondTheLimit) {
  const std::string filler((1U << 20U) + 1, 'x');
  for (const char* start : {"m,n,k\n", "gemm m=1 n=1 k=1\n", "rocblas-bench -m 1\n"}) {
    EXPECT_ERROR(parse(start + filler), invalid_argument, ":2: the line is longer than the limit of 1 MiB");
  }
}

}  // namespace
}  // namespace strop::formats
