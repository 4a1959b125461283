// The GEMMs of rocblas-bench and hipblaslt-bench. They are column-major, and the row-major problem is their transpose:
// m swaps with n, and A with B.
#include "formats/workload/shell.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::fail;
using detail::reject;

// clang-format off
/// These time, check or fill a problem, or pick the library's own kernel.
constexpr auto bench_settings = std::to_array<Flag>({
    {"iters", 'i'}, {"cold_iters", 'j'}, {"verify", 'v'}, {"res_check", 't'}, {"device"}, {"initialization"},
    {"algo"}, {"algo_method"}, {"solution_index"}, {"requested_solution"}, {"splitk"}, {"wgm"}, {"flags"}, {"api"},
    {"api_method"}, {"atomics_allowed"}, {"atomics_not_allowed"}, {"workspace"}, {"any_stride"}, {"outofplace"},
    {"c_noalias_d"}, {"c_equal_d"}, {"rotating"}, {"flush"}, {"flush_batch_count"}, {"flush_memory_size"},
    {"use_gpu_timer"}, {"print_kernel_info"}, {"log_function_name"}, {"log_datatype"}, {"skip_slow_solution_ratio"},
    {"scale_type"}, {"aux_type"}, {"bias_source"}, {"lde"}, {"stride_e"}, {"activation_arg1"}, {"activation_arg2"},
    {"compute_input_typea"}, {"compute_input_typeb"}, {"alphai"}, {"betai"}, {"hmm"}, {"fortran"}, {"pointer_mode_device"},
    {"batch_mode"}, {"atomics_mode"}});

/// These change the result in ways that Strop has no form for.
constexpr auto bench_extensions = std::to_array<Flag>({
    {"grouped_gemm"}, {"gradient"}, {"use_e"}, {"scalec"}, {"scaled"}, {"scalealpha_vector"},
    {"amaxd"}, {"swizzlea"}, {"swizzleb"}});
// clang-format on

/// What a benchmark's function reads of the flags.
struct Routine {
  std::string_view usual_type;
  bool batched;
  bool has_d;  ///< Else the result replaces C.
  /// Its leading dimensions default to 128, its types to the precision alone, and it raises the outputs' strides.
  bool is_rocblas;
};

std::string_view read_type(Flags& flags, Flag flag, std::string_view fallback) {
  const std::string name = flags.word(flag, "default");
  const std::string_view type = name;
  if (type == "default") return fallback;
  if (type == "f32_r" || type == "s") return "f32";
  if (type == "f16_r" || type == "h") return "f16";
  if (type == "bf16_r") return "bf16";
  if (type == "f8_r" || type == "f8_fnuz_r") return "e4m3";
  if (type == "bf8_r" || type == "bf8_fnuz_r") return "e5m2";
  if (type == "i8_r") return "i8";
  if (type == "i32_r") return "i32";
  const bool exists = type.ends_with("_r") || type.ends_with("_c") || type == "d" || type == "c" || type == "z";
  fail(exists ? ErrorCode::unsupported : ErrorCode::invalid_argument,
       "--{} is '{}', but Strop has f32_r, f16_r, bf16_r, f8_r, bf8_r, i8_r and i32_r", flag.name, type);
}

void add_types(Flags& flags, const Routine& routine, bool bias, Cells& cells) {
  const std::string_view all = read_type(flags, {"precision", 'r'}, {});
  const std::string_view a = read_type(flags, {"a_type"}, all.empty() ? routine.usual_type : all);
  const std::string_view rest = !all.empty() ? all : routine.is_rocblas ? routine.usual_type : a;
  const std::string_view b = read_type(flags, {"b_type"}, all.empty() ? a : all);
  const std::string_view d = read_type(flags, {"d_type"}, read_type(flags, {"c_type"}, rest));
  const std::string_view c = read_type(flags, {"c_type"}, d);
  cells.add("dtype", b);
  cells.add("out_dtype", d);
  if (a != b) cells.add("b_dtype", a);
  if (c != d) cells.add("c_dtype", c);
  if (!bias) {
    flags.text({"bias_type"});  // Logs give one even without a bias.
  } else if (const std::string_view type = read_type(flags, {"bias_type"}, d); type != d) {
    cells.add("bias_dtype", type);
  }
  const std::string compute = flags.word({"compute_type"}, "");
  if (flags.integer({"math_mode"}) == 1 || compute == "x" || compute.ends_with("xf32_r")) cells.add("tf32", 1);
}

/// Their A is the row's B. PyTorch's logs give a type where hipBLASLt's give 1.
void add_scales(Flags& flags, Cells& cells) {
  for (const auto& [flag, column, line] : {std::array{"scalea", "b_scale", "column"}, {"scaleb", "a_scale", "row"}}) {
    if (!flags.is_on({flag})) continue;
    const std::string mode = flags.word({flag}, "");
    if (mode != "2" && mode != "1" && mode != "true" && mode != "f32_r" && !mode.empty())
      fail(ErrorCode::unsupported, "--{} is {}, but Strop reads a scalar, 1, and a vector, 2", flag, mode);
    cells.add(column, mode == "2" ? line : "tensor");
  }
}

char read_transposition(Flags& flags, Flag flag, Flag other_name) {
  const std::string letter = flags.word(flag, flags.word(other_name, "n"));
  if (letter != "n" && letter != "t" && letter != "c") reject("--{} is '{}', but must be N, T or C", flag.name, letter);
  return letter == "n" ? 'n' : 't';
}

/// hipBLASLt's GELU is the approximation by tanh.
std::string read_bench_epilogue(Flags& flags, bool bias) {
  std::string activation = flags.word({"activation_type"}, "none");
  if (activation == "none") return bias ? "bias" : "none";
  if (activation == "gelu") activation = "gelu_tanh";
  if (activation == "swish") activation = "silu";
  if (!parse_activation(activation)) fail(ErrorCode::unsupported, "Strop has no activation '{}'", activation);
  return bias ? "bias_" + activation : activation;
}

void read_bench_gemm(Flags& flags, const Routine& routine, RowSink& sink) {
  for (const Flag flag : bench_extensions) {
    if (flags.is_on(flag)) fail(ErrorCode::unsupported, "Strop has nothing like --{}", flag.name);
  }
  Cells cells;
  cells.add("op", "gemm");
  const bool bias = flags.is_on({"bias_vector"});
  add_types(flags, routine, bias, cells);
  add_scales(flags, cells);
  cells.add("epilogue", read_bench_epilogue(flags, bias));
  if (const std::optional<std::int64_t> calls = flags.integer({"call_count"})) cells.add("count", *calls);
  cells.add("alpha", flags.text({"alpha"}).value_or(""));
  cells.add("beta", flags.text({"beta"}).value_or(""));

  const char a = read_transposition(flags, {"transposea"}, {"transa"});
  const char b = read_transposition(flags, {"transposeb"}, {"transb"});
  const std::int64_t m = flags.integer({"sizem", 'm'}).value_or(128);
  const std::int64_t n = flags.integer({"sizen", 'n'}).value_or(128);
  const std::int64_t k = flags.integer({"sizek", 'k'}).value_or(128);
  const std::int64_t given_batch = flags.integer({"batch_count"}).value_or(flags.integer({"batch"}).value_or(1));
  const std::int64_t batch = routine.batched ? given_batch : 1;
  cells.add("layout", std::string{b, a});
  cells.add("m", n);
  cells.add("n", m);
  cells.add("k", k);
  cells.add("batch", batch);

  // The benchmarks raise a leading dimension that is too small.
  const auto leading = [&](std::string_view name, std::int64_t rows, std::int64_t fallback) {
    const std::optional<std::int64_t> given = flags.integer({name});
    if (given > 0 && given < rows) sink.warn(fmt::format("--{} is {}, and is raised to {}", name, *given, rows));
    return std::max(given.value_or(routine.is_rocblas ? 128 : fallback), rows);
  };
  cells.add("ldb", leading("lda", a == 'n' ? m : k, 0));
  cells.add("lda", leading("ldb", b == 'n' ? k : n, 0));
  const std::int64_t ldc = leading("ldc", m, 0);
  const std::int64_t ldd = leading("ldd", m, ldc);
  cells.add("ldc", ldc);
  cells.add("ldd", routine.has_d ? ldd : ldc);

  // An input with a stride of 0 is shared by the batch. An output cannot be, so there 0 means none was given.
  const auto stride = [&](std::string_view column, std::optional<std::int64_t> value) {
    if (value && batch != 1) cells.add(column, *value);
  };
  const auto output_stride = [&](std::string_view name, std::int64_t pitch) {
    const std::optional<std::int64_t> given = flags.integer({name});
    const bool overlaps = routine.is_rocblas && batch > 1 && given > 0 && n > 0 && *given / n < pitch;
    if (overlaps) sink.warn_once(fmt::format("--{} is less than a matrix, and is raised to that", name));
    return overlaps ? std::nullopt : given;
  };
  const std::optional<std::int64_t> stride_c = output_stride("stride_c", ldc);
  std::optional<std::int64_t> stride_d = output_stride("stride_d", routine.has_d ? ldd : ldc);
  if (!routine.has_d || (!stride_d && ldd == ldc)) stride_d = stride_c;
  stride("stride_b", flags.integer({"stride_a"}));
  stride("stride_a", flags.integer({"stride_b"}));
  if (stride_c != 0 || stride_d != 0) stride("stride_c", stride_c);
  if (stride_d != 0) stride("stride_d", stride_d);

  flags.require_understood(bench_settings, sink);
  sink.add(cells);
}

void require_problem_in_flags(Flags& flags) {
  if (flags.is_on({"yaml"}) || flags.is_on({"data"})) fail(ErrorCode::unsupported, "its problems are in another file");
  if (flags.is_on({"help", 'h'}) || flags.is_on({"version"})) fail(ErrorCode::unsupported, "it runs no problem");
}

}  // namespace

void read_rocblas_bench(Words words, RowSink& sink) {
  Flags flags(words);
  require_problem_in_flags(flags);
  const std::string function = flags.word({"function", 'f'}, "gemm");
  const bool has_d = function.ends_with("_ex");
  const std::string_view stem = std::string_view(function).substr(0, function.size() - (has_d ? 3 : 0));
  if (stem != "gemm" && stem != "gemm_strided_batched") {
    fail(ErrorCode::unsupported, "{} is not a plain or strided GEMM", function);
  }
  read_bench_gemm(flags, {"f32", stem != "gemm", has_d, true}, sink);
}

void read_hipblaslt_bench(Words words, RowSink& sink) {
  Flags flags(words);
  require_problem_in_flags(flags);
  const std::string function = flags.word({"function", 'f'}, "matmul");
  if (function != "matmul") fail(ErrorCode::unsupported, "{} is not a GEMM", function);
  read_bench_gemm(flags, {"f16", true, true, false}, sink);
}

}  // namespace strop::formats
