#pragma once

#include "cpu/copy.hpp"
#include "cpu/nest.hpp"
#include "cpu/program.hpp"

namespace strop::cpu {

/// One job's way to the output, through the epilogue. Kernels finish a block in their registers if it is rows of whole
/// f32 vectors at even distances and the epilogue ends with a clamp. Other blocks pass through a buffer while it is in
/// cache.
class Output {
 public:
  /// `columns` are all that the job will write.
  Output(const Simd& simd, const Nest& nest, const plugin::Arguments& arguments, std::int64_t batch, Range columns);

  /// Whether kernels can finish the nest's blocks, given whole vectors and evenly spaced rows.
  static bool is_fusable(const Nest& nest);

  /// Lets `compute` fill a sink, and sees to the rest. `buffer` has room for the block, in whole vectors.
  template <class Compute>
  void produce(const Box& rows, Range columns, float* buffer, Compute compute) const {
    const Sink sink = sink_for(rows, columns, buffer, true);
    compute(sink);
    if (sink.out == buffer) finish(rows, columns, sink);
  }

  /// The same for a kernel that needs a sink whose `out` is its own, and not also the addend.
  template <class Compute>
  void produce_buffered(const Box& rows, Range columns, float* buffer, Compute compute) const {
    const Sink sink = sink_for(rows, columns, buffer, false);
    compute(sink);
    finish(rows, columns, sink);
  }

 private:
  /// The output and the addend. Each is null unless it is rows of whole f32 vectors at even distances.
  std::array<Block, 2> in_place(const Box& rows, Range columns) const;
  /// As much of the epilogue as a sink can do. If that leads to the buffer, `finish` does the rest, and stores.
  Sink sink_for(const Box& rows, Range columns, float* buffer, bool may_finish) const;
  void finish(const Box& rows, Range columns, const Sink& sink) const;

  Block stage_addend(const Box& rows, Range columns) const;
  void apply_rest(const Box& rows, Range columns, float* buffer, Block addend, const Block& result) const;
  /// Leaves each row's products at its start.
  void gate(std::int64_t rows, std::int64_t columns, float* buffer) const;

  const Simd& simd_;
  const Nest& nest_;
  Destination out_;
  Source addend_{};
  float beta_;
  float slope_;
  std::int64_t first_column_;
  float* scale_ = nullptr;  ///< Alpha included.
  float* bias_ = nullptr;
  Block channels_{};  ///< A row for each step of the rest, filled for those that are the same for a whole column.
};

}  // namespace strop::cpu
