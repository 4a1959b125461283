// Scaled and grouped GEMMs, and quantising, read from their tensors and attributes into plain structs.
#pragma once

#include "strop/plugin/groups.hpp"
#include "strop/plugin/operations.hpp"

namespace strop::plugin {

/// A or B, whose elements stand for `(value - zero) * scale`. Each tensor is batch..., lines, depth: the lines of A are
/// its rows, and those of B its columns. A scale and a zero point serve a block of those.
struct Factor {
  Operand values;
  std::optional<Operand> scale;
  std::optional<Operand> zero;
  std::int64_t line_block = 1;
  std::int64_t depth_block = 1;
  bool packed = false;  ///< Each byte has two values along the depth, the first in its low half. `zero` defaults to 8.

  Factor(const Problem& problem, const std::string& name)
      : values(problem.operand(name)),
        scale(problem.find(name + "_scale")),
        zero(problem.find(name + "_zero")),
        packed(name == "b" && problem.flag("packed")) {
    if (const Dims block = problem.integers(name + "_block"); !block.empty())
      line_block = block[0], depth_block = block[1];
    if (name == "a") return;
    std::swap(line_block, depth_block);
    for_each_tensor([](Tensor& tensor) {
      std::swap(tensor.shape.end()[-2], tensor.shape.back());
      std::swap(tensor.strides.end()[-2], tensor.strides.back());
    });
  }

  template <class Visit>
  void for_each_tensor(Visit visit) {
    visit(values);
    if (scale) visit(*scale);
    if (zero) visit(*zero);
  }

  std::int64_t lines() const { return values.shape.end()[-2]; }
  int bits() const { return packed ? 4 : info_of(values.dtype).bits; }
  bool is_integer() const { return !is_real(values.dtype); }
  /// Whether a scale or a zero point changes along the depth, so that it cannot be applied to a finished sum.
  bool has_depth_blocks() const { return (scale && scale->strides.back() != 0) || (zero && zero->strides.back() != 0); }
};

/// Both operations. Batches that share B are more rows, where their strides allow that. A grouped GEMM has one batch
/// dimension, along which only B moves, and each of its batches computes some of the rows.
struct ScaledGemm {
  /// The columns of the output that share an element of `d_scale`.
  static constexpr int output_block = 128;

  Factor a;
  Factor b;
  Operand d;
  Epilogue epilogue;
  std::optional<Operand> d_scale;  ///< An output, by which `d` is divided: see fp8.hpp.
  std::optional<Operand> ends;     ///< See groups.hpp. The rows after the last group are zeros.
  std::optional<Operand> rows;     ///< For each row of `d`, that of A. One that is out of range stands for zeros.

  explicit ScaledGemm(const Problem& problem)
      : a(problem, "a"),
        b(problem, "b"),
        d(problem.operand("d")),
        epilogue(problem, "c"),
        d_scale(problem.find("d_scale")),
        ends(problem.find("ends")),
        rows(problem.find("rows")) {
    if (ends) {
      for_each_with_rows([this](Tensor& tensor) {
        tensor.shape.insert(tensor.shape.begin(), ends->shape[0]);
        tensor.strides.insert(tensor.strides.begin(), 0);
      });
    }
    while (!ends && batch_rank() > 0 && batch_is_rows()) join_batch_and_rows();
  }

  std::size_t batch_rank() const { return d.shape.size() - 2; }
  std::int64_t batches() const { return count_of(d, 0, batch_rank()); }
  std::int64_t m() const { return d.shape.end()[-2]; }
  std::int64_t n() const { return b.lines(); }
  std::int64_t k() const { return a.values.shape.back(); }

  /// Whether each sum is one of integers, to which the scales can be applied afterwards.
  bool is_integer() const { return a.is_integer() && b.is_integer() && !a.has_depth_blocks() && !b.has_depth_blocks(); }

  /// Whether i32 holds each of those sums, or is the output's type, in which they wrap around.
  bool fits_i32() const {
    const auto reach = [](const Factor& factor) {
      return factor.values.dtype == DType::i8 && !factor.zero ? 128 : 255;
    };
    return d.dtype == DType::i32 || k() <= 0x7fffffff / (reach(a) * reach(b));
  }

 private:
  template <class Visit>
  void for_each_with_rows(Visit visit) {
    a.for_each_tensor(visit);
    visit(d);
    if (d_scale) visit(*d_scale);
    if (epilogue.addend) visit(*epilogue.addend);
    for (Operand& operand : epilogue.operands) {
      if (operand.shape.size() > 1) visit(operand);
    }
  }

  bool batch_is_rows() {
    const std::int64_t count = d.shape.end()[-3];
    bool joins = m() != 0 && m() % a.line_block == 0;
    b.for_each_tensor([&](const Tensor& tensor) { joins &= tensor.strides.end()[-3] == 0; });
    for_each_with_rows([&](const Tensor& tensor) {
      const std::int64_t size = tensor.shape.end()[-2];
      joins &= count == 1 || size == 1 || tensor.strides.end()[-3] == size * tensor.strides.end()[-2];
    });
    return joins;
  }

  void join_batch_and_rows() {
    const auto drop_batch = [](Tensor& tensor) {
      tensor.shape.erase(tensor.shape.end() - 3);
      tensor.strides.erase(tensor.strides.end() - 3);
    };
    b.for_each_tensor(drop_batch);
    for_each_with_rows([&](Tensor& tensor) {
      if (tensor.shape.end()[-2] == 1) tensor.strides.end()[-2] = tensor.strides.end()[-3];
      tensor.shape.end()[-2] *= tensor.shape.end()[-3];
      drop_batch(tensor);
    });
  }
};

/// `y = x / scale`, rounded and saturated as fp8.hpp does it. The rows are counted through all dimensions but the last.
struct Quantise {
  Operand x;
  Operand y;
  Operand scale;  ///< Its leading dimensions count the blocks of rows, and its last those of columns.
  bool is_given;  ///< Otherwise the scale is an output: `scale_for` each block's largest magnitude.
  std::int64_t block_rows;
  std::int64_t block_columns;

  explicit Quantise(const Problem& problem)
      : x(problem.operand("x")),
        y(problem.operand("y")),
        scale(problem.operand(problem.find("scale") ? "scale" : "y_scale")),
        is_given(problem.find("scale")),
        block_rows(problem.integers("block")[0]),
        block_columns(problem.integers("block")[1]) {}

  std::int64_t rows() const { return count_of(x, 0, x.shape.size() - 1); }
  std::int64_t columns() const { return x.shape.back(); }
  std::int64_t blocks() const { return count_of(scale); }
};

}  // namespace strop::plugin
