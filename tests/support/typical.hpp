// Problems of real sizes, for the tests that compile a GPU's default configs.
#pragma once

#include "formats/workload.hpp"
#include "strop/strop.hpp"

namespace strop::test {

inline Problem problem_of(const std::string& words) { return formats::read_workload({{words}}).row(0).problem; }

/// Between them, these reach every family of convolution and GEMM.
inline const std::vector<std::string> typical_layers{
    "conv n=32 c=128 h=28 w=28 k=128 r=3 s=3 pad=1 dtype=f16 epilogue=bias_relu",
    "conv n=32 c=3 h=224 w=224 k=64 r=7 s=7 stride=2 pad=3 dtype=f16 epilogue=bias_relu",
    "conv n=32 c=96 h=56 w=56 k=96 r=7 s=7 pad=3 groups=96 dtype=bf16 epilogue=bias_gelu",
    "conv n=32 c=144 h=56 w=56 k=144 r=3 s=3 pad=1 groups=144 epilogue=bias_relu6",
    "gemm m=4096 n=4096 k=4096 layout=nt dtype=bf16",
    "gemm m=4096 n=4096 k=4096",
    "gemm m=1 n=4096 k=4096 layout=nt",
};

/// And these those of the other operations.
inline std::vector<Problem> typical_operations() {
  const Tensor cache{f16, {8, 8, 2048, 128}};
  std::vector<Problem> problems{Gather{{bf16, {32000, 4096}}, {DType::i64, {2048}}},
                                Scatter{cache, {DType::i64, {1}}, {f16, {8, 8, 1, 128}}, 2}, Cumsum{{f32, {8, 50000}}},
                                Pointwise{.x = {DType::i64, {4096}}, .out = Tensor{DType::boolean, {4096}}},
                                Pointwise{.x = nhwc(f16, {32, 64, 56, 56}),
                                          .scale = row_major(f32, {64, 1, 1}),
                                          .variance = row_major(f32, {64, 1, 1}),
                                          .bias = nhwc(bf16, {32, 64, 56, 56}),
                                          .activation = gelu}};
  for (const char* words : {
           "rms_norm m=4096 n=4096 dtype=bf16 weight=1 inverse_deviation=1",
           "softmax m=16 n=128256 dtype=f16",
           "group_norm n=1 c=128 h=512 w=512 groups=32 dtype=bf16 weight=1 epilogue=bias_silu",
           "pool n=32 c=144 h=56 w=56 function=average size=1 dtype=f16",
           "pool n=32 c=64 h=112 w=112 window=3 stride=2 pad=1 dtype=f16",
           "merge key=f16 value=i128 size1=9000000 size2=9000000 descending=1",
           "conv_backward_data n=32 c=96 h=56 w=56 k=96 r=3 s=3 stride=2 pad=1 groups=96 dtype=bf16",
           "conv_backward_weight n=32 c=96 h=56 w=56 k=96 r=3 s=3 stride=2 pad=1 groups=96 dtype=bf16",
           "attention dtype=bf16 heads=32 kv_heads=8 queries=4096 head_dim=128 causal=1",
           "attention dtype=f16 batch=8 heads=32 kv_heads=8 queries=1 keys=4096 head_dim=128 lengths=1 page_size=16",
           "attention batch=8 heads=12 queries=512 head_dim=64 mask=padding",
           "gemm m=4096 n=6144 k=4096 dtype=e4m3 out_dtype=bf16 a_scale=1x128 b_scale=128x128",
           "gemm m=1024 n=4096 k=4096 dtype=i8",
           "gemm m=16 n=6144 k=4096 dtype=bf16 b_dtype=u4 b_scale=128x1",
           "gemm m=1 n=4096 k=14336 dtype=f16 b_dtype=u4 b_scale=32x1 b_zero=32x1",
           "grouped_gemm groups=8 m=8192 n=4096 k=4096 dtype=bf16 gather=1 gated=1 epilogue=silu",
           "quantise m=4096 n=4096 dtype=bf16 block=1x128",
       })
    problems.push_back(problem_of(words));
  return problems;
}

}  // namespace strop::test
