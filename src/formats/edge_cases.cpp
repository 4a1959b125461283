#include "formats/edge_cases.hpp"

#include "formats/workload.hpp"
#include "operations/list.hpp"
#include "strop/strop.hpp"

namespace strop::formats {
namespace {

constexpr auto misaligned_too = std::to_array({
    "gemm m=70 n=72 k=136 layout=nt dtype=f16 epilogue=bias_add_gelu",
    "gemm m=3 n=40 k=520 layout=nt dtype=bf16",
    "conv n=2 c=16 h=9 w=11 k=24 r=3 s=3 pad=1 dtype=f16 epilogue=bias_relu",
    "conv n=2 c=16 h=9 w=12 k=16 r=3 s=3 pad=1 groups=16 dtype=bf16 epilogue=bias_relu6",
    "layer_norm m=5 n=776 dtype=f16 weight=1 epilogue=bias",
    "merge key=i32 value=i64 size1=5001 size2=3000",
});

constexpr auto aligned_only = std::to_array({
    "gemm m=0 n=8 k=8",
    "gemm m=9 n=5 k=0 epilogue=add beta=10",
    "gemm m=1 n=1 k=4096 dtype=f16",
    "gemm m=45 n=90 k=33 layout=tn",
    "gemm m=136 n=40 k=72 layout=tn dtype=bf16 ldd=48",
    "gemm m=33 n=45 k=90 batch=3 dtype=f16 out_dtype=f32",
    "gemm m=32 n=32 k=1024 layout=tt dtype=bf16",
    "gemm m=20 n=40 k=256 dtype=e4m3 a_scale=1x128 b_scale=column",
    "gemm m=17 n=24 k=96 dtype=u8 b_dtype=i8 a_zero=tensor",
    "gemm m=5 n=48 k=256 dtype=f16 b_dtype=u4 b_scale=128x1",
    "grouped_gemm groups=5 m=70 n=32 k=64 dtype=bf16 gather=1 gated=1 epilogue=silu",
    "quantise m=7 n=256 dtype=bf16 block=1x128",
    "conv n=1 c=3 h=19 w=23 k=16 r=7 s=7 stride=2 pad=3 dtype=f16",
    "conv n=2 c=9 h=8 w=7 k=45 r=3 s=3 dilation=2 layout=nchw",
    "conv n=1 c=16 h=6 w=10 k=16 r=3 s=3 pad=1 layout=nchw dtype=bf16",
    "conv n=1 c=4 h=20 w=24 k=4 r=13 s=13 pad=6 groups=4 layout=nchw dtype=f16",
    "conv n=1 c=8 d=4 h=5 w=6 k=8 t=3 r=3 s=3 pad=1 dtype=bf16",
    "conv_transpose n=1 c=16 h=5 w=4 k=8 r=4 s=4 stride=2 pad=1 dtype=f16 epilogue=bias",
    "conv_backward_data n=2 c=16 h=7 w=9 k=16 stride=2 dtype=f16",
    "conv_backward_weight n=2 c=16 h=9 w=9 k=24 r=3 s=3 pad=1 dtype=bf16",
    "conv_backward_weight n=2 c=16 h=9 w=9 k=16 r=3 s=3 pad=1 groups=16 dtype=f16",
    "conv_backward_weight n=0 c=2 h=4 w=4 k=3 r=3 s=3",
    "attention heads=2 queries=70 head_dim=64 causal=1 dtype=f16",
    "attention batch=2 heads=2 queries=19 keys=45 head_dim=40 mask=padding log_sum_exp=1 dtype=bf16",
    "attention batch=2 heads=4 kv_heads=1 queries=1 keys=640 head_dim=32 lengths=1 page_size=16 dtype=f16",
    "attention heads=1 queries=9 keys=5 head_dim=7 causal=bottom_right mask=bias",
    "rms_norm m=2 n=20001 dtype=bf16 inverse_deviation=1",
    "softmax m=37 n=9",
    "group_norm n=2 c=32 h=9 w=7 groups=4 dtype=bf16 weight=1 epilogue=bias_silu",
    "reduce m=5 n=1001 function=max dtype=f16",
    "argmax m=3 n=5000",
    "cumsum m=3 n=3001",
    "pool n=2 c=8 h=9 w=9 window=3 stride=2 pad=1 dtype=f16",
    "resize n=1 c=3 h=5 w=7 size=9x11 mode=linear",
    "merge key=f32 size1=0 size2=77 descending=1",
    "merge key=u16 size1=60000 size2=45001",
});

std::vector<Problem> without_words() {
  const Tensor table{f16, {9, 24}};
  return {Pointwise{.x = {f16, {7, 129}}, .bias = Tensor{f32, {129}}, .activation = gelu},
          Pointwise{.x = {f32, {33, 40}, {-1, 33}}, .out = Tensor{bf16, {33, 40}, {44, 1}}},
          Gemm{.a = {f16, {20, 48}, {0, 1}}, .b = {f16, {48, 24}, {-24, 1}}},
          Gather{table, {DType::i64, {13}}},
          Scatter{table, {DType::i32, {70}}, {f16, {70, 24}}},
          Pad{table, {2, 1}, {}, PadMode::reflect},
          Range{1000, -7, 3}};
}

}  // namespace

std::vector<Row> edge_cases() {
  std::vector<Row> rows;
  const auto add = [&rows](const Problem& problem, const std::string& name) {
    rows.emplace_back(row_of(problem)).name = name;
  };
  const auto read = [](const char* words) { return read_workload({{words}}).row(0).problem; };
  for (const char* words : misaligned_too) {
    detail::Description moved = detail::Description::of(read(words));
    for (Operand& operand : moved.operands) operand.tensor.alignment = size_of(operand.tensor.dtype);
    add(read(words), words);
    add(detail::make_problem(moved), std::string(words) + ", misaligned");
  }
  for (const char* words : aligned_only) add(read(words), words);
  for (const Problem& problem : without_words()) add(problem, problem.key());
  return rows;
}

}  // namespace strop::formats
