// A program over tensors of one shape. A strip of each input is gathered into f32, the program runs over whole strips,
// and the result is scattered back.
#pragma once

#include "common/formula.hpp"
#include "cpu/copy.hpp"

namespace strop::cpu {

/// Where the element lies that has this place in row-major order, over all but the last `ignored` dimensions.
inline std::int64_t offset_at(const Tensor& tensor, std::int64_t position, std::size_t ignored = 0) {
  if (ignored == tensor.shape.size()) return 0;
  std::int64_t sum = 0;
  for (std::size_t dim = tensor.shape.size() - ignored - 1; dim > 0; position /= tensor.shape[dim--])
    sum += position % tensor.shape[dim] * tensor.strides[dim];
  return sum + position * tensor.strides[0];
}

/// Whether its rows are lines of f32.
inline bool is_plain(const Tensor& tensor) {
  return tensor.dtype == f32 && (tensor.strides.back() == 1 || tensor.shape.back() == 1);
}

/// A run of elements in row-major order.
struct Strip {
  const Simd& simd;
  const plugin::Arguments& arguments;
  std::int64_t first;
  std::int64_t count;

  /// Some of its elements in a tensor: lines of one length, at even distances.
  struct Lines {
    std::int64_t position;  ///< Of the first element, in the strip.
    std::int64_t offset;
    std::int64_t count, pitch;
    std::int64_t length, step;
  };

  template <class Visit>
  void walk(const Tensor& tensor, Visit visit) const {
    const std::size_t last = tensor.shape.size() - 1;
    const std::int64_t width = tensor.shape[last];
    for (std::int64_t done = 0; done < count;) {
      const auto [row, column] = std::div(first + done, width);
      Lines lines{done, offset_at(tensor, first + done),        1,
                  0,    std::min(count - done, width - column), tensor.strides[last]};
      if (last > 0 && lines.length == width) {
        lines.count = std::min((count - done) / width, tensor.shape[last - 1] - row % tensor.shape[last - 1]);
        lines.pitch = tensor.strides[last - 1];
      }
      visit(lines);
      done += lines.count * lines.length;
    }
  }

  void gather(const plugin::Operand& from, float* to) const;
  void scatter(const float* from, const plugin::Operand& to) const;

  /// For a strip within one row: where it lies if that is plain, and else `buffer`, with a copy.
  const float* line_of(const plugin::Operand& from, float* buffer) const;

  /// The program's input is `input`, which has room for whole vectors; or without one, operand 0.
  void run(const plugin::Program& program, const LeafTensors<4>& operands, const LeafScalars& scalars, float* input,
           const plugin::Operand& out) const;
  /// The same for a program with integers.
  void run_with_integers(const plugin::Program& program, const LeafTensors<4>& operands,
                         const plugin::Operand& out) const;
};

}  // namespace strop::cpu
