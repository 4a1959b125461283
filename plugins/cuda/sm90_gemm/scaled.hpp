// What a scaled or a grouped GEMM adds to the Hopper family's host side.
#pragma once

#include "cuda/sm90_gemm/launch_plan.hpp"

namespace strop::cuda::sm90 {

/// For its types, scales and groups; empty if the kernel takes them.
std::string refusal_of_scaled(const plugin::ScaledGemm& gemm);

void add_scales(Sm90Spec& spec, const Product& product);
void add_scales(Sm90ScaledParams& params, const Product& product, const LaunchPlan& plan);
void bind_scales(Sm90ScaledParams& params, const Product& product, const Arguments& arguments);

/// Whether the kernel can run such a problem with these choices.
bool suits_scaled(const Sm90Spec& spec, const Choices& choices);

/// As `is_common`.
bool is_common_for_scaled(const Product& product, const Sm90Spec& spec);

/// What a step costs each consumer beside its multiplications, in cycles.
struct BlockCycles {
  double issuing = 0;
  double waiting = 0;
};

BlockCycles block_cycles(const Sm90Spec& spec);

/// What the rest of the model does not explain.
double scaled_factor(const LaunchPlan& plan);

}  // namespace strop::cuda::sm90
