// The norms and softmax, read from their tensors and attributes into one plain struct.
#pragma once

#include "strop/plugin/problem.hpp"
#include "strop/plugin/statistics.hpp"

namespace strop::plugin {

/// `activation(normalised(x + residual) * weight + bias)`, and then its program. All tensors have one shape, with a
/// stride of 0 where they repeat. The first `set_rank` dimensions count the sets, and the others run through the
/// elements that are normalised together. A group norm's are N and the group, then its channel and the pixel.
struct Norm {
  enum class Kind { rms, standard, softmax, log_softmax };

  Kind kind;
  Operand x;
  std::optional<Operand> residual;
  std::optional<Operand> weight;
  std::optional<Operand> bias;
  std::vector<Operand> operands;  ///< The program's.
  Operand y;
  std::optional<Operand> sum;                ///< `x + residual`
  std::optional<Operand> inverse_deviation;  ///< It has the dimensions of the sets alone.
  std::optional<Operand> statistics;         ///< Of a group norm's x, which it then takes on trust: see statistics.hpp.
  /// A group norm's y then holds, packed in f32, the factor and the shift for each image and channel. Here it has the
  /// shape and the strides of x.
  bool affine;
  /// An output, for a norm of rows whose y is quantised as fp8.hpp does it. Its last dimension counts the blocks.
  std::optional<Operand> y_scale;
  std::int64_t block;  ///< The columns that share a scale.
  std::size_t set_rank = x.shape.size() - 1;
  Activation activation;
  Program program;
  Scalar eps;
  Scalar slope;

  explicit Norm(const Problem& problem)
      : kind(problem.operation() == "rms_norm"  ? Kind::rms
             : problem.operation() != "softmax" ? Kind::standard
             : problem.flag("log")              ? Kind::log_softmax
                                                : Kind::softmax),
        x(problem.operand("x")),
        residual(problem.find("residual")),
        weight(problem.find("weight")),
        bias(problem.find("bias")),
        operands(problem.program_operands()),
        y(problem.operand("y")),
        sum(problem.find("sum")),
        inverse_deviation(problem.find("inverse_deviation")),
        statistics(problem.find("statistics")),
        affine(problem.flag("affine")),
        y_scale(problem.find("y_scale")),
        block(problem.integer("block", std::max<std::int64_t>(x.shape.back(), 1))),
        activation(problem.activation()),
        program(problem.program()),
        eps(problem.scalar("eps", 0)),
        slope(problem.scalar("slope", 0)) {
    if (affine) y.shape = x.shape, y.strides = x.strides;
    const std::int64_t groups = problem.integer("groups", 0);
    for (std::optional<Operand>* vector : {&weight, &bias}) {
      if (!*vector) continue;
      Dims strides(x.shape.size());
      strides[groups != 0 ? 1 : set_rank] = (*vector)->strides[0];
      (*vector)->shape = x.shape;
      (*vector)->strides = std::move(strides);
    }
    if (groups == 0) return;
    set_rank = 2;
    for_each_tensor([groups](Tensor& tensor) {
      tensor.shape[1] /= groups;
      tensor.strides.insert(tensor.strides.begin() + 1, groups > 1 ? tensor.strides[1] * tensor.shape[1] : 0);
      tensor.shape.insert(tensor.shape.begin() + 1, groups);
    });
  }

  /// All but `inverse_deviation`, `y_scale` and `statistics`.
  template <class Visit>
  void for_each_tensor(Visit visit) {
    visit(x), visit(y);
    for (std::optional<Operand>* each : {&residual, &weight, &bias, &sum}) {
      if (*each) visit(**each);
    }
    for (Operand& operand : operands) visit(operand);
  }

  std::int64_t sets() const { return count_of(x, 0, set_rank); }
  std::int64_t members() const { return count_of(x, set_rank); }
  std::int64_t columns() const { return x.shape.back(); }
  std::int64_t rows_in_set() const { return count_of(x, set_rank, x.shape.size() - 1); }
};

}  // namespace strop::plugin
