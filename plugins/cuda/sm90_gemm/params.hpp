// The parameters of the Hopper family's kernels, all but the addresses.
#pragma once

#include "cuda/sm90_gemm/launch_plan.hpp"
#include "cuda/sm90_gemm/repack_spec.hpp"

namespace strop::cuda::sm90 {

RepackParams repack_params(const Product& product);
RepackJob split_job(const Product& product);
Sm90Maps maps_of(const Product& product, const LaunchPlan& plan);
Sm90ExtendedParams params_of(const Product& product, const LaunchPlan& plan);
Sm90ReduceParams reduce_params(const Product& product, const LaunchPlan& plan);

}  // namespace strop::cuda::sm90
