// What a kernel is held to: the problem that its reference solves, and how far from that it may be.
#pragma once

#include <optional>
#include <span>

#include "strop/plugin/tolerance.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// Whether an operand is an output that follows the rule below, and is not compared bit for bit.
bool is_rounded(const Problem& problem, const Operand& operand);

/// The same problem with its rounded outputs in f32, and for each of them one more of the same layout: `magnitude` for
/// the first, and `<name>_magnitude` for the others. Last comes `cursor`, an i64 that starts as 0. A slow reference may
/// do a slice of its work on each run, and leave its place there until it has done all. Outputs that it has not reached
/// are 0, with the largest finite magnitude.
///
/// The tolerance comes as the scalars `per_magnitude` and `absolute`. A program can stretch an error or jump over it,
/// so its reference carries the error through each step, and gives the magnitude that allows for the result. The
/// scalar `output_type` is the `DType` that the first output has in the problem itself, and `given_data` is 1
/// where the inputs are a caller's and not random.
///
/// An output of integers keeps its type, and its magnitudes are how far a result may be off. Only a product's has a
/// cursor.
Problem reference_problem(const Problem& problem, plugin::Tolerance tolerance, bool given_data);

/// |error| <= one ulp of the output + 2^-18 * magnitude (2^-9 for TF32, 2^-11 for fp8) + an allowance for the
/// activation.
plugin::Tolerance tolerance_of(const Problem& problem);

/// What a GPU's single running sum may lose beyond that, for each unit of magnitude, where the terms share a sign. In
/// fp8 one large term can also hide its neighbours.
float running_sum_allowance(const Problem& problem);

bool allows_tf32(const Problem& problem);

/// Moves each f32 value to just short of a TF32 value. Rounding it then loses nothing, and cutting it loses the most.
void expose_cutting(std::span<std::byte> values);

/// On inputs from `expose_cutting`: the share by which the outputs as a whole are too large, or too small if it is
/// negative. Nothing if that is within 2^-12, or if chance or a tensor core's accumulator can explain the rest.
std::optional<double> excess_bias(const Problem& problem, std::span<const std::byte> actual,
                                  std::span<const float> expected);

}  // namespace strop::detail
