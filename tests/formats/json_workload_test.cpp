#include <sys/resource.h>

#include <sstream>

#include "formats/packed_file.hpp"
#include "formats/problem_json.hpp"
#include "formats/recording.hpp"
#include "formats/workload.hpp"
#include "operations/list.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::formats {
namespace {

std::string printed(const Workload& workload) {
  std::ostringstream text;
  print_workload(text, workload);
  return text.str();
}

TEST(JsonWorkload, ReadsVersionOneAndWhatItListsOfIt) {
  const Workload fixture = read_workload({{test::source_directory() / "tests/data/workload_v1.json"}});
  const std::vector<Problem> wanted{
      Gemm{.a = {bf16, {384, 768}},
           .b = column_major(bf16, {768, 3072}),
           .epilogue = {.bias = true, .activation = gelu}},
      Conv{.x = {f16, {2, 4, 6, 6}, {576, 1, 96, 16}, 8},
           .w = constant(nhwc(f16, {8, 2, 3, 3})),
           .y = nchw(f32, {2, 8, 3, 5}),
           .stride = {2, 1},
           .padding = {1, 0},
           .padding_after = {0, 1},
           .groups = 2,
           .epilogue = {Tensor{f32, {8}}, false, Tensor{f16, {8, 1, 1}}, leaky_relu, 0.25, true}},
      Gemm{.a = {f32, {2, 3, 4, 5}, {60, 20, -5, 1}}, .b = {f32, {5, 6}}, .alpha = 0.5, .beta = 2, .tf32 = true}};
  for (const Workload& workload : {fixture, parse_workload(printed(fixture), "listed")}) {
    EXPECT_TRUE(std::ranges::equal(workload.rows(), wanted, identical, &Row::problem));
    EXPECT_EQ(workload.row(1).name, "sliced");
    EXPECT_EQ(workload.row(1).count, 3);
    EXPECT_WORDS(workload.row(1).columns, "layout=nhwc", "out_layout=nchw", "c=4", "k=8", "pad_after_w=1");
    EXPECT_WORDS(workload.row(2).columns, "m=4,n=6,k=5,batch=6");
  }
}

TEST(JsonWorkload, AProblemThatColumnsCanHoldGetsThem) {
  for (const char* words :
       {"conv n=2 c=4 h=6 w=7 k=6 r=2 s=3 groups=2 pad_after_w=2 layout=nchw filter_layout=nhwc epilogue=bias_add_relu",
        "conv_transpose c=4 w=9 k=6 s=3 stride=2 output_pad=1 groups=2 dtype=bf16 out_dtype=f32",
        "conv_backward_data c=4 d=3 h=5 w=9 k=6 s=3 stride=2 out_layout=ncdhw tf32=1",
        "conv_backward_weight c=1 h=5 w=9 k=6 s=3 dilation=2 layout=nchw", "gemm m=1 n=1 k=1 constant=1",
        "gemm m=2 n=3 k=4 batch=5 layout=tn lda=8 ldb=9 ldc=0 ldd=7 stride_b=0 beta=0.1 c_dtype=f16",
        "gemm m=1 n=3 k=4 layout=tt lda=8 epilogue=bias_leaky_relu bias_dtype=bf16"}) {
    const Problem problem = parse_workload(words, "words").row(0).problem;
    const Json exact = to_json(problem);
    const Row row = row_of(read_problem({exact, ""}));
    EXPECT_TRUE(identical(row.problem, problem)) << words;
    EXPECT_FALSE(row.exact) << words;
  }
}

TEST(JsonWorkload, HoldsAnOperationThatHasNoColumns) {
  const Problem problem = Pointwise{.x = nhwc(f16, {2, 3, 4, 5}), .variance = Tensor{f32, {3, 1, 1}}, .epsilon = 0.5};
  Workload workload;
  workload.add(row_of(problem));
  EXPECT_TRUE(identical(parse_workload(printed(workload), "listed").row(0).problem, problem));
  EXPECT_EQ(detail::problem_of_key(problem.key()), problem);
}

TEST(JsonWorkload, NamesThePlaceOfAFault) {
  const std::string good = R"({"version": 1, "problems": [{"m": 1, "n": 2, "k": 3}, {"op": "gemm", "m": 2, "operands": {
      "a": {"dtype": "f16", "shape": [2, 3]}, "b": {"dtype": "f16", "shape": [3, 4]}}, "scalars": {"alpha": 2}}]})";
  const auto with = [&](std::string_view from, std::string_view to) {
    return parse_workload(std::string(good).replace(good.find(from), from.size(), to), "w.json");
  };
  const std::vector<std::array<std::string_view, 3>> faults{
      {R"(1, "problems": [{"m")", R"(2, "problems": [{"rows")", "w.json: version is 2, but must be 1"},
      {R"("version")", R"("format": "strop-tuning", "version")", "must be strop-workload"},
      {"problems", "rows", "problems is missing"},
      {R"("k": 3)", R"("k": 3, "dtpye": "f16")", "problems[0]: there is no column 'dtpye'; did you mean dtype?"},
      {R"("k": 3)", R"("k": [3])", "k is [3], but must be a number"},
      {R"("m": 2)", R"("m": 5)", "problems[1]: m is 5, but the operands say otherwise"},
      {"[3, 4]", "[5, 4]", "a has 3 columns, but b has 5 rows"},
      {"[3, 4]", "[3, 4.5]", "operands.b.shape[1] is '4.5'"},
      {"[3, 4]", R"([3, 4], "stride": [1, 3])", "operands.b.stride is unknown"},
      {R"("alpha": 2)", R"("alpha": NaN)", "NaN in line 2, but a number must be finite"},
      {R"("k": 3)", R"("k": 3, "alpha": NaN)", "NaN in line 1"},
      {R"("k": 3)", R"("k": 3, "beta": -Infinity)", "-Infinity in line 1"},
      {R"("version")", R"("dtype": "f16", "version")", "dtype stands beside problems"},
      {"alpha", "gamma", "scalars.gamma is unknown"},
      {"}}]}", "", "cut short after 1 of its problems"}};
  for (const auto& [from, to, message] : faults) {
    EXPECT_ERROR(with(from, to), invalid_argument, message);
  }
  EXPECT_WORDS(with("f16", "f64").skips.at(0).to_string(), "w.json: problems[1]: dtype is 'f64'");
  EXPECT_WORDS(with("gemm", "fft").skips.at(0).reason, "no operation 'fft'");
}

TEST(JsonRecording, ARealValueStaysRealUnlessItIsAnIntegerElsewhere) {
  const Recording recording = parse_recording(R"({"tune_params": {"tile": [32], "scale": [2.0]},
      "cache": {"32,2.0": {"tile": 32.0, "scale": 2.0, "time": 1}}})");
  EXPECT_EQ(recording.entries.at(0).result.kernel, "tile=32,scale=2.0");
}

TEST(PackedFile, PastItsLimitIsRefusedWithoutBeingHeld) {
  const test::TemporaryDirectory directory;
  const std::string mebibyte = test::Process({"gzip"}, std::string(1U << 20U, ' ')).wait().out;
  std::string packed;
  for (int count = 0; count <= 1024; ++count) packed += mebibyte;
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const auto before = peak_kib();
  EXPECT_ERROR(read_packed_text(directory.write("large.gz", packed)), invalid_argument, "limit of 1024 MiB");
  EXPECT_LT(peak_kib() - before, 64 << 10);
}

}  // namespace
}  // namespace strop::formats
