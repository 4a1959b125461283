// Other tools' problem lists. Each expected problem is in Strop's words, worked out from the tool's own conventions.
#include <fmt/format.h>

#include "formats/packed_file.hpp"
#include "formats/workload.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::formats {
namespace {

Workload read_log(std::string_view text) { return parse_workload(text, "log"); }

std::string described(const Row& row) {
  std::string text = fmt::format("{} × {}", row.count, row.problem.key());
  for (const auto& [name, value] : row.problem.scalars()) text += fmt::format(" {}={}", name, value);
  return text + "\n";
}

std::string described(std::string_view text) {
  std::string all;
  for (const Row& row : read_log(text).rows()) all += described(row);
  return all;
}

using Pairs = std::vector<std::pair<std::string, std::string>>;

void expect_problems(const Pairs& lines) {
  for (const auto& [line, words] : lines) {
    EXPECT_EQ(described(line), described(words)) << line;
    EXPECT_TRUE(read_log(line).warnings.empty()) << line;
  }
}

TEST(Logs, MIOpenDriver) {
  const std::string defaults = " n=100 c=3 h=32 w=32 k=32 r=3 s=3 layout=nchw\n";
  const std::string transposed =
      "MIOpenDriver convfp16 -n 2 -c 8 -H 5 -W 6 -k 4 -y 3 -x 4 -u 2 -v 3 -p 1 -l 2 -X 2 -g 2 -m trans -I NHWC ";
  // (5 - 1) * 2 - 2 + (3 - 1) * 2 + 1 = 11 rows, and (6 - 1) * 3 + 4 + 2 = 21 columns.
  const std::string window =
      " dtype=f16 n=2 r=3 s=4 stride_h=2 stride_w=3 pad_h=1 dilation_h=2 groups=2 filter_layout=nchw ";
  const std::string mirrored = window + "c=4 h=11 w=21 k=8 layout=nchw out_layout=nhwc\n";
  expect_problems({
      {"MIOpenDriver conv -t 1",
       "conv" + defaults + "conv_backward_data" + defaults + "conv_backward_weight" + defaults},
      {"MIOpenDriver conv -F 5 -b 1", "conv epilogue=bias" + defaults + "conv_backward_weight" + defaults},
      {"MIOpenDriver conv -F 1 --conv_stride_d 0 --dilation_d 0 --in_d 7 --out_layout NHWC",
       "conv out_layout=nhwc" + defaults},
      {"MIOpenDriver convbfp16 -_ 3 -n 1 -c 4 -k 6 -g 2 -! 9 -H 10 -W 11 -@ 2 -y 3 -x 4 -# 2 -u 3 -v 1 -$ 1 -p 0 -q 2 "
       "-^ 3 -l 1 -j 2 -I NDHWC -f NDHWC -F 1",
       "conv dtype=bf16 c=4 k=6 groups=2 d=9 h=10 w=11 t=2 r=3 s=4 stride_d=2 stride_h=3 pad_d=1 pad_w=2 dilation_d=3 "
       "dilation_w=2 layout=ndhwc out_layout=ncdhw"},
      // The totals are 7 - 2 = 5 rows and 4 - 33 % 2 = 3 columns.
      {"MIOpenDriver conv -F 1 -z same -W 33 -y 7 -x 4 -u 2 -v 2",
       "conv n=100 c=3 h=32 w=33 k=32 r=7 s=4 stride=2 pad_h=2 pad_w=1 layout=nchw"},
      {"MIOpenDriver conv -F 1 -z valid -p 5", "conv" + defaults},
      {transposed + "-F 1", "conv_transpose" + window + "c=8 h=5 w=6 k=4 output_pad_w=2 layout=nhwc out_layout=nchw"},
      {transposed + "-F 6", "conv" + mirrored + "conv_backward_weight" + mirrored},
  });
}

TEST(Logs, BlasBenchmarksAreColumnMajor) {
  expect_problems({
      {"rocblas-bench --transposeA T --transposeB N -m 1024 -n 200 -k 560", "gemm m=200 n=1024 k=560 layout=nt"},
      {"rocblas-bench -f gemm -r h --transposeB C -m 2 -n 3 -k 4 --lda 5 --ldb 6 --ldc 7 --alpha -.5 --beta 2 --batch "
       "9",
       "gemm dtype=f16 m=3 n=2 k=4 layout=tn lda=6 ldb=5 ldc=7 ldd=7 alpha=-0.5 beta=2"},
      {"rocblas-bench -f gemm_strided_batched -m 2 -n 3 -k 4 --stride_a 0 --stride_b 50 --stride_c 600 --batch_count 9",
       "gemm m=3 n=2 k=4 batch=9 lda=128 ldb=128 ldd=128 stride_a=50 stride_b=0 stride_d=600"},
      {"rocblas-bench -f gemm_ex --a_type f16_r --b_type f16_r", "gemm dtype=f16 out_dtype=f32 m=128 n=128 k=128"},
      {"hipblaslt-bench -m 2 -n 3 -k 4 --batch_count 2 --batch_mode 0", "gemm dtype=f16 m=3 n=2 k=4 batch=2"},
      {"rocblas-bench -f gemm_ex --a_type bf16_r --b_type bf16_r --c_type f32_r --d_type f32_r --ldc 130 --ldd 140 "
       "--beta 1",
       "gemm dtype=bf16 out_dtype=f32 m=128 n=128 k=128 ldc=130 ldd=140 beta=1"},
      {"hipblaslt-bench -m 2 -n 3 -k 4 --transA T --bias_vector --bias_type f32_r --any_stride --activation_type gelu",
       "gemm dtype=f16 m=3 n=2 k=4 layout=nt epilogue=bias_gelu_tanh bias_dtype=f32"},
      {"hipblaslt-bench -m 2 -n 3 -k 4 --a_type f32_r --compute_type xf32_r --batch_count 2 --stride_c 0 --stride_d 0",
       "gemm m=3 n=2 k=4 batch=2 tf32=1"},
      {"hipblaslt-bench -m 2 -n 3 -k 4 --a_type bf16_r --b_type f16_r --c_type f32_r --d_type f16_r --beta 1 --scaleA "
       "0",
       "gemm m=3 n=2 k=4 dtype=f16 b_dtype=bf16 c_dtype=f32 beta=1"},
  });
}

TEST(Logs, TunableOpIsColumnMajor) {
  expect_problems({
      {"Validator,PT_VERSION,2.4.0\nGemmTunableOp_Half_TN,tn_2_3_4,Default,inf\nGemmTunableOp_Half_TN,tn_2_3_4",
       "gemm dtype=f16 m=3 n=2 k=4 layout=nt count=2"},
      {"GemmAndBiasTunableOp_BFloat16_NT,nt_2_3_4_ld_5_6_7",
       "gemm dtype=bf16 m=3 n=2 k=4 layout=tn lda=6 ldb=5 ldd=7 epilogue=bias"},
      {"GemmStridedBatchedTunableOp_tf32_NN,nn_2_3_4_B_9_ld_5_6_7",
       "gemm tf32=1 m=3 n=2 k=4 batch=9 lda=6 ldb=5 ldd=7 stride_a=18 stride_b=20 stride_d=21"},
      {"GemmTunableOp_Half_TN,tn_64_1_1_ld_1_1_1", "gemm dtype=f16 m=1 n=64 k=1 layout=nt"},
      {"From tunableop_results0.csv\n\n\"gemmtunableop_float_tn\" ; \"TN_2_3_4\";Default;0,5",
       "gemm m=3 n=2 k=4 layout=nt"},
  });
}

TEST(Logs, CommandsAreFoundAmongOtherText) {
  Pairs lines;
  for (const char* line :
       {"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n 2 -F 1",
        "[12:00:01] A=1 /opt/rocm/bin/miopendriver CONV --BatchSize=2.0\t--forw 1 2>&1 | tee -a out",
        "Of MIOpenDriver conv layers\n# MIOpenDriver conv -n 7\nit's slow\nMIOpenDriver conv -n 2 -F 1 # -n 3\n---",
        "MIOpenDriver \\\n  conv -n 2\\ \n\n  -F '1'", "sh -c \"MIOpenDriver.exe conv -n 9 -n 2 -F 1\"; echo",
        "MIOpenDriver conv -n 2 -F 1 -t 1 -M 0",
        "MIOpenDriver conv -n 2 -F 1 Epoch 3:  50%|#####     | 5/10 [00:01<00:01]",
        " 50%|##   | 5/10 [00:01<00:01, 3it/s]MIOpen(HIP): Command [LogCmdConvolution] MIOpenDriver conv -n 2 -F 1\n",
        "$DRIVER conv -n\u00a02 -F 1", "\x1b[32mMIOpenDriver conv -n 2 -F 1\x1b[0m",
        R"({"log":"MIOpenDriver conv -n 2 -F 1\n","stream":"stderr"})",
        "transA,transB,M,N,K\nN,N,1,2,3\nMIOpenDriver conv -n 2 -F 1\nstats: name, n, c, k\n"}) {
    lines.emplace_back(line, "conv n=2 c=3 h=32 w=32 k=32 r=3 s=3 layout=nchw");
  }
  lines.emplace_back(
      "rocblas-bench -m 1 && hipblaslt-bench -m 2\ngemm m=3 n=3 k=3\n[rank0] GemmTunableOp_float_NN,nn_4_4_4",
      "gemm m=128 n=1 k=128 ldb=128 ldd=128\ngemm m=128 n=2 k=128 dtype=f16\ngemm m=3 n=3 k=3\ngemm m=4 n=4 k=4");
  expect_problems(lines);
  EXPECT_EQ(described("m,n,k,from\n1,2,3,rocblas-bench -m 9"), described("gemm m=1 n=2 k=3"));
}

TEST(Logs, GiveTheirProductsInEightBits) {
  for (const auto& [line, words] :
       Pairs{{"rocblas-bench -f gemm_ex --transposeA T -m 256 -n 3 -k 128 --a_type i8_r --b_type i8_r --c_type i32_r "
              "--d_type i32_r --compute_type i32_r",
              "dtype=i8"},
             {"hipblaslt-bench -m 256 -n 3 -k 128 --transA T --a_type f8_fnuz_r --b_type bf8_r --c_type bf16_r "
              "--d_type bf16_r --scaleA 1 --scaleB 2",
              "dtype=e5m2 b_dtype=e4m3 a_scale=row b_scale=tensor"},
             {"ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_256_3_128_ld_128_128_256_rw_1_bias_BFloat16,"
              "Default,0.01",
              "dtype=e5m2 b_dtype=e4m3 out_dtype=f16 a_scale=row b_scale=column epilogue=bias bias_dtype=bf16"},
             {"ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,tn_256_3_128",
              "dtype=e4m3 a_scale=tensor b_scale=tensor"}}) {
    EXPECT_EQ(read_log(line).row(0).problem.key(),
              parse_workload("gemm m=3 n=256 k=128 " + words, "row").row(0).problem.key())
        << line;
  }
}

TEST(Logs, SkipWhatCannotBeServedWithItsLineAndReason) {
  for (const auto& [line, reason] : Pairs{{"MIOpenDriver convint8 -n 1", "convint8"},
                                          {"MIOpenDriver bnormfp16 -n 1", "bnormfp16"},
                                          {"MIOpenDriver conv -I CHWN", "chwn"},
                                          {"MIOpenDriver convfp16 --in_cast_type fp8", "in_cast_type"},
                                          {"rocblas-bench -f gemm -r d", "'d'"},
                                          {"rocblas-bench -f gemm_ex --a_type f32_c", "f32_c"},
                                          {"rocblas-bench -f trsm --side L", "trsm"},
                                          {"hipblaslt-bench --a_type f4_r", "f4_r"},
                                          {"hipblaslt-bench --a_type f8_r --scaleA 3", "scalea"},
                                          {"hipblaslt-bench --grouped_gemm -m 1 2", "grouped_gemm"},
                                          {"hipblaslt-bench --activation_type clamp", "clamp"},
                                          {"GemmTunableOp_double_NN,nn_1_2_3", "double"},
                                          {"SparseGemmTunableOp_Half_TN,tn_1_2_3", "SparseGemm"}}) {
    const Workload workload = read_log("rocblas-bench -m 1\n" + line);
    EXPECT_EQ(workload.entries().size(), 1) << line;
    ASSERT_EQ(workload.skips.size(), 1) << line;
    EXPECT_WORDS(workload.skips[0].to_string(), "log:2: ", reason);
  }
}

TEST(Logs, NothingDoubtfulPassesInSilence) {
  for (const auto& [line, cause] : Pairs{{"MIOpenDriver conv --batchsiz 4", "did you mean --batchsize?"},
                                         {"MIOpenDriver conv -h 28", "no flag -h"},
                                         {"MIOpenDriver conv -n -c 3", "-n has no value"},
                                         {"MIOpenDriver conv -n 1,024", "-n is '1,024'"},
                                         {"MIOpenDriver conv -n 1 024", "'024' belongs to no flag"},
                                         {"MIOpenDriver conv -F 8", "--forw is 8"},
                                         {"MIOpenDriver conv -g 2", "3 channels"},
                                         {"MIOpenDriver conv -d \"a b\" -n 4", "unclear where the command ends"},
                                         {"  -n 4 -k 8", "does not end in a backslash"},
                                         {"rocblas-bench -m -4", "-m is -4"},
                                         {"rocblas-bench --transposeA X", "must be N, T or C"},
                                         {"rocblas-bench -r fp61", "'fp61'"},
                                         {"GemmTunableOp_Half_TN,tn_1024_10", "must be tn_m_n_k"},
                                         {"GemmTunableOp_Half_TN,nn_1_2_3", "must be tn_m_n_k"}}) {
    const auto read = [line = line] { return read_log("rocblas-bench -m 1\n" + line); };
    if (cause.starts_with("unclear") || cause.ends_with("backslash")) {
      EXPECT_ERROR(read(), invalid_argument, "log:2: ", cause);
    } else {
      EXPECT_WORDS(read().skips.at(0).to_string(), "log:2: ", cause);
      EXPECT_ERROR(read_log(line), invalid_argument, "log:1: ", cause);
    }
  }
  for (const auto& [line, warning] : Pairs{{"rocblas-bench --novelty 1", "log:1: the flag --novelty is unknown"},
                                           {"MIOpenDriver conv -n 2 -E 0", "the flag -E is unknown"},
                                           {"rocblas-bench --lda 128 --ldaa 2", "the flag --ldaa is unknown"},
                                           {"rocblas-bench -m 8 --lda 4", "--lda is 4, and is raised to 8"},
                                           {"  37 rocblas-bench -m 8", "not taken for its count"}}) {
    EXPECT_WORDS(read_log(line).warnings.at(0), warning);
  }
}

TEST(Logs, AnOutputsStrideIsRaisedAsRocblasBenchDoes) {
  EXPECT_EQ(described("rocblas-bench -f gemm_strided_batched --stride_c 500 --batch_count 2"),
            described("gemm m=128 n=128 k=128 batch=2"));
}

TEST(Logs, ACutLastLineInventsNoProblem) {
  const std::string line = "MIOpenDriver conv -n 16 -c 64 -H 56 -W 56 -k 32 -y 1 -x 1 -m conv -g 1 -F 1 -t 1";
  for (std::size_t length = line.find(' '); length <= line.size(); ++length) {
    const Workload workload = read_log(line + "\n" + line.substr(0, length));
    const bool whole = length > line.find("-F") + 3;
    ASSERT_EQ(workload.entries().size(), 1) << length;
    EXPECT_EQ(workload.entries()[0].count == 2, whole && workload.skips.empty()) << length;
    EXPECT_EQ(workload.warnings.size(), whole ? 0 : 1) << length;
  }
}

TEST(Logs, ADamagedByteCostsNoProblem) {
  const test::TemporaryDirectory folder;
  const std::string line = "MIOpenDriver conv -n 2 -F 1";
  for (const std::string& damage : {std::string(1, '\0'), std::string("\x81"), std::string("\xe2\x96")}) {
    const Workload workload =
        read_workload({{folder.write("log", fmt::format("{0}\nstep {1} done\n{1}{0}\n", line, damage))}});
    EXPECT_EQ(described(workload.row(0)), described(line + "\n" + line));
  }
  EXPECT_ERROR(read_workload({{folder.write("a.csv", std::string("m,n,k\n1,2\0003,4\n", 13))}}), invalid_argument,
               "not a text file", "traces of PyTorch's profiler");
}

TEST(Logs, YamlProfiles) {
  expect_problems({
      {"# A note\n- {function: matmul, M: 2, N: 3, K: 4, transA: T, a_type: bf16_r, bias_vector: true, scaleA: 0, "
       "call_count: 7}",
       "gemm dtype=bf16 m=3 n=2 k=4 layout=nt epilogue=bias count=7"},
      {R"(- { rocblas_function: "rocblas_hgemm_strided_batched", transB: 'T', M: 2, N: 3, K: 4, lda: 2, ldb: 5, ldc: 2, batch_count: 9 })",
       "gemm dtype=f16 m=3 n=2 k=4 layout=tn lda=5 batch=9"},
  });
  const Workload workload = read_log(
      "- {function: matmul}\n- {rocblas_function: rocblas_dgemm}\n- {function: matmul, M: [1, 2]}\n- {function: "
      "matmul, M: 4");
  EXPECT_EQ(workload.entries().size(), 1);
  EXPECT_EQ(workload.skips.size(), 3);
}

std::string traced(std::string_view name, int thread, int start, int length, std::string_view type) {
  return fmt::format(
      R"({{"name": "aten::{}", "pid": 1, "tid": {}, "ts": {}, "dur": {}, "args": {{"Input type": ["{}", "{}"],
    "Input Dims": [[4, 5], [5, 6]], "Input Strides": [[5, 1], [1, 5]], "Concrete Inputs": ["", ""]}}}},)",
      name, thread, start, length, type, type);
}

TEST(Traces, CountEachCallOnce) {
  const std::string events = R"({"traceEvents": [)" + traced("mm", 1, 12, 5, "c10::Half") +
                             traced("matmul", 1, 0, 30, "float") + traced("mm", 1, 10, 10, "float") +
                             traced("mm", 2, 12, 5, "float") + traced("mm", 1, 20, 5, "c10::Half") +
                             traced("mm", 1, 40, 5, "double");
  const std::string expected = described("gemm m=4 n=6 k=5 layout=nt dtype=f16 count=2\ngemm m=4 n=6 k=5 layout=nt");
  EXPECT_EQ(described(events + "{}]}"), expected);
  EXPECT_WORDS(read_log(events + "{}]}").skips.at(0).reason, "aten::mm", "double");
  EXPECT_EQ(described(events + R"({"na)"), expected);
  EXPECT_WORDS(read_log(events + R"({"na)").warnings.at(0), "cut short");

  const test::TemporaryDirectory folder;
  const std::string packed = folder.write("trace.json", "").string() + ".gz";
  write_file(packed, events + "{}]}");
  EXPECT_EQ(read_workload({{packed}}).entries().size(), 2);
}

TEST(Traces, SayWhatIsWrong) {
  const std::string start = R"({"traceEvents": [)";
  EXPECT_ERROR(read_log(start + R"({"name": "aten::mm", "ts": 1}]})"), invalid_argument, "record_shapes=True");
  EXPECT_ERROR(read_log(start + std::string(100, '[')), invalid_argument, "nested deeper");
  EXPECT_ERROR(read_log(start + '"' + std::string(5 << 20, 'a') + "\"]}"), invalid_argument, "limit of 4 MiB");
  EXPECT_ERROR(read_log(start + "{]}"), invalid_argument, "parse error");
}

TEST(Logs, RealOnesListCorrectly) {
  const auto folder = test::test_data("logs");
  if (!folder) GTEST_SKIP() << "STROP_TEST_DATA has no logs";
  struct Log {
    const char* file;
    std::int64_t lines;
    std::size_t distinct;
    std::vector<const char*> problems;
  };
  const std::vector<Log> logs{
      {"hipblaslt.txt",
       2,
       2,
       {"gemm dtype=f16 m=512 n=1024 k=1024 beta=1", "gemm dtype=bf16 m=16 n=16 k=4096 layout=nt"}},
      {"hipblaslt_flux.yaml", 17360, 31, {"gemm dtype=bf16 m=4096 n=64 k=3072 layout=nt epilogue=bias count=2"}},
      {"rocblas_transformer.yaml", 40, 40, {"gemm dtype=f16 m=26656 n=1024 k=4096 layout=nt"}},
      {"miopen_Mobilenet_v1_FP32_BS64.txt",
       62,
       62,
       {"conv_backward_data n=64 c=144 h=28 w=28 k=32 layout=nchw",
        "conv_backward_weight n=64 c=32 h=112 w=112 k=32 r=3 s=3 pad=1 groups=32 layout=nchw"}},
      {"miopen_Resnet50_v1.5_FP16_BS256.txt",
       150,
       131,
       {"conv dtype=f16 n=256 c=512 h=7 w=7 k=512 r=3 s=3 pad=1 layout=nchw count=2",
        "conv dtype=f16 n=256 c=256 h=56 w=56 k=512 stride=2 layout=nchw out_layout=nhwc"}},
      {"miopen_SSD_v1_FP16_BS128.txt",
       105,
       102,
       {"conv_backward_data dtype=f16 n=128 c=256 h=38 w=38 k=512 r=3 s=3 stride=2 pad=1 layout=nchw",
        "conv dtype=f16 n=128 c=3 h=300 w=300 k=64 r=7 s=7 stride=2 pad=3 layout=nchw out_layout=nhwc"}},
      {"miopen_flux.single_gpu.txt",
       12,
       12,
       {"conv dtype=bf16 c=128 h=1024 w=1024 k=3 r=3 s=3 pad=1 layout=nchw",
        "conv dtype=bf16 c=256 h=1024 w=1024 k=128 layout=nchw"}},
      {"miopen_wan2_1.default.txt",
       66,
       66,
       {"conv dtype=bf16 c=192 d=5 h=36 w=208 k=192 t=3 stride_d=2 layout=ncdhw",
        "conv dtype=bf16 c=192 h=73 w=417 k=192 r=3 s=3 stride=2 layout=nchw"}},
      {"rocblas_bf16_dlrm.txt", 23, 23, {"gemm dtype=bf16 m=512 n=1600 k=1024 alpha=-1 beta=1"}},
      {"rocblas_sgemm_bert.txt",
       27,
       27,
       {"gemm m=200 n=1024 k=560 layout=nt alpha=-1 beta=1", "gemm m=64 n=1024 k=512 layout=tn alpha=-1 beta=1"}},
      {"rocblas_sgemm_winograd_batched.txt", 60, 60, {"gemm m=128 n=192 k=4896 layout=nt batch=9"}},
      {"tunableop_image_embed.csv",
       2076,
       2062,
       {"gemm m=90 n=4 k=128 layout=nt epilogue=bias count=2",
        "gemm dtype=f16 m=50 n=2304 k=768 layout=nt epilogue=bias", "gemm m=1370 n=64 k=1370 batch=12 ldb=2304"}},
      {"tunableop_vllm.csv",
       347,
       347,
       {"gemm dtype=f16 m=64 n=32000 k=8192 layout=nt", "gemm dtype=f16 m=72 n=4096 k=11008 layout=nt"}}};
  for (const auto& [file, lines, distinct, problems] : logs) {
    SCOPED_TRACE(file);
    const Workload workload = read_workload({{*folder / file}});
    EXPECT_TRUE(workload.skips.empty() && workload.warnings.empty());
    EXPECT_EQ(workload.entries().size(), distinct);
    std::string all = "\n";
    std::int64_t total = 0;
    for (const Row& row : workload.rows()) {
      all += described(row);
      total += row.count;
    }
    EXPECT_EQ(total, lines);
    for (const char* words : problems) EXPECT_NE(all.find("\n" + described(words)), std::string::npos) << words;
  }
}

}  // namespace
}  // namespace strop::formats
