// From a problem and a run's arguments to its definition.
#pragma once

#include "common/definitions.hpp"
#include "common/reference_family.hpp"
#include "strop/plugin.hpp"

namespace strop {

inline constexpr const char* defined_operations =
    "pointwise,rms_norm,layer_norm,group_norm,softmax,reduce,argmax,pool,resize,gather,scatter,pad,range,cumsum,"
    "attention,scaled_gemm,grouped_gemm,quantise";
inline constexpr const char* defined_extensions =
    "program,integers,inverse_deviation,statistics,affine,checked,gated,d_scale,y_scale,block,e4m3,e5m2,i8";

/// What a check adds to a problem: the tolerance, and an array of magnitudes for each output.
class Checked {
 public:
  explicit Checked(const plugin::Problem& problem);

  ExactTensor tensor(const std::optional<plugin::Operand>& operand, const plugin::Arguments& arguments) const;
  plugin::Tolerance tolerance(const plugin::Arguments& arguments) const { return tolerance_.value(arguments); }
  bool given_data(const plugin::Arguments& arguments) const { return given_data_.value(arguments) != 0; }
  /// The type that the first output has in the problem that is checked.
  DType output_type(const Tensor& output, const plugin::Arguments& arguments) const {
    return output_type_.slot ? static_cast<DType>(output_type_.value(arguments)) : output.dtype;
  }

 private:
  GivenTolerance tolerance_;
  plugin::Scalar given_data_;
  plugin::Scalar output_type_;
  std::vector<std::pair<std::size_t, std::size_t>> magnitudes_;  ///< An output's slot, and theirs.
};

struct WithIntegers : plugin::Pointwise {
  using Pointwise::Pointwise;
};

Items items_of(const plugin::Pointwise& problem);
Items items_of(const plugin::Norm& problem);
Items items_of(const plugin::Reduce& problem);
Items items_of(const plugin::Resample& problem);
Items items_of(const plugin::Indexed& problem);
Items items_of(const plugin::Pad& problem);
Items items_of(const plugin::Range& problem);
Items items_of(const plugin::Cumsum& problem);
Items items_of(const plugin::Attention& problem);
Items items_of(const plugin::ScaledGemm& problem);
Items items_of(const plugin::Quantise& problem);

PointwiseDefinition definition_of(const plugin::Pointwise& problem, const Checked& checked,
                                  const plugin::Arguments& arguments);
NormDefinition definition_of(const plugin::Norm& problem, const Checked& checked, const plugin::Arguments& arguments);
ReduceDefinition definition_of(const plugin::Reduce& problem, const Checked& checked,
                               const plugin::Arguments& arguments);
ResampleDefinition definition_of(const plugin::Resample& problem, const Checked& checked,
                                 const plugin::Arguments& arguments);
IntegersDefinition definition_of(const WithIntegers& problem, const Checked& checked,
                                 const plugin::Arguments& arguments);
IndexDefinition definition_of(const plugin::Indexed& problem, const Checked& checked,
                              const plugin::Arguments& arguments);
PadDefinition definition_of(const plugin::Pad& problem, const Checked& checked, const plugin::Arguments& arguments);
RangeDefinition definition_of(const plugin::Range& problem, const Checked& checked, const plugin::Arguments& arguments);
CumsumDefinition definition_of(const plugin::Cumsum& problem, const Checked& checked,
                               const plugin::Arguments& arguments);
AttentionDefinition definition_of(const plugin::Attention& problem, const Checked& checked,
                                  const plugin::Arguments& arguments);
ScaledGemmDefinition definition_of(const plugin::ScaledGemm& problem, const Checked& checked,
                                   const plugin::Arguments& arguments);
QuantiseDefinition definition_of(const plugin::Quantise& problem, const Checked& checked,
                                 const plugin::Arguments& arguments);

/// Calls `visit` with the problem's plain struct, and the name of its definition.
template <class Visit>
auto with_operation(const plugin::Problem& problem, Visit visit) {
  const std::string_view name = problem.operation();
  if (problem.flag("integers")) return visit(WithIntegers(problem), "IntegersDefinition");
  if (name == "gather" || name == "scatter") return visit(plugin::Indexed(problem), "IndexDefinition");
  if (name == "attention") return visit(plugin::Attention(problem), "AttentionDefinition");
  if (name.ends_with("_gemm")) return visit(plugin::ScaledGemm(problem), "ScaledGemmDefinition");
  if (name == "quantise") return visit(plugin::Quantise(problem), "QuantiseDefinition");
  if (name == "pad") return visit(plugin::Pad(problem), "PadDefinition");
  if (name == "range") return visit(plugin::Range(problem), "RangeDefinition");
  if (name == "cumsum") return visit(plugin::Cumsum(problem), "CumsumDefinition");
  if (name == "pointwise") return visit(plugin::Pointwise(problem), "PointwiseDefinition");
  if (name == "reduce" || name == "argmax") return visit(plugin::Reduce(problem), "ReduceDefinition");
  if (name == "pool" || name == "resize") return visit(plugin::Resample(problem), "ResampleDefinition");
  return visit(plugin::Norm(problem), "NormDefinition");
}

}  // namespace strop
