// The shared memory through which attention's inputs arrive, and its outputs leave.
#pragma once

#include "cuda/hopper/ring.cuh"
#include "cuda/hopper/staged_rows.cuh"
#include "cuda/hopper/wgmma.cuh"
#include "gpu/shared/attention_output.cuh"

namespace strop::cuda {

/// A ring whose stages have `rows` rows of `depth` columns.
template <int rows, int depth>
struct PanelRing : StageRing<RingSpec{0, spec.stage_bytes(rows, depth), 4 * spec.consumers(), false}> {
  static constexpr int panel_columns = spec.panel_columns(depth);
  static constexpr int panels = ceil_div(depth, panel_columns);
  static constexpr int row_bytes = 2 * panel_columns;
  static constexpr int panel_bytes = rows * row_bytes;

  __forceinline__ explicit PanelRing(const RingLayout& layout) : PanelRing::StageRing(layout, 0) { this->start_tile(); }

  /// `corner_of(row)` is where the box that starts at a row of the stage lies in the tensor.
  template <class CornerOf>
  __forceinline__ void fill(const TensorMap& map, int box_rows, CornerOf corner_of) {
    this->await_empty();
    this->full().arrive_expecting(this->b_bytes);
#pragma unroll 1
    for (int row = 0; row < rows; row += box_rows) {
      isa::Coordinates at = corner_of(row);
#pragma unroll
      for (int panel = 0; panel < panels; ++panel, at.inner += panel_columns)
        isa::load_box(this->b() + panel * panel_bytes + row * row_bytes, map, this->full(), 0, at);
    }
    this->advance();
  }

  static __forceinline__ void prefetch(const TensorMap& map, isa::Coordinates at) {
#pragma unroll
    for (int panel = 0; panel < panels; ++panel, at.inner += panel_columns) isa::prefetch_box(map, at);
  }

  __forceinline__ void let_go() {
    this->release(this->empty());
    this->advance();
  }

  /// As a factor whose depth runs along the rows: 16 columns of the rows from `row` on.
  __forceinline__ u64 columns_at(int row, int column) const {
    return wgmma::moved(wgmma::describe<row_bytes>(this->b() + row * row_bytes),
                        column / panel_columns * panel_bytes + column % panel_columns * 2);
  }

  /// As one whose depth runs across them: 16 whole rows.
  __forceinline__ u64 rows_at(int row) const {
    return wgmma::moved(wgmma::describe<row_bytes, panel_bytes>(this->b()), row * row_bytes);
  }
};

struct Rings {
  PanelRing<spec.tile_m, form.depth> queries;
  PanelRing<spec.tile_n, form.depth> keys;
  PanelRing<spec.tile_n, form.slice()> values;
};

/// A warp's outputs take the place of its queries, and the copy engine stores them from there. The warp holds that
/// stage until it is well into its next tile, so it need not wait.
class StagedOutput {
  using Ring = decltype(Rings::queries);

 public:
  __forceinline__ void store(const TensorMap& map, const Ring& ring, int warp, const Pack& pack,
                             const OnlineSoftmax<16>& softmax, Sums<16, form.slice()>& sums) const {
    const auto panel_of = [&](int column) {
      return ring.b() + warp * 16 * Ring::row_bytes + column / Ring::panel_columns * Ring::panel_bytes;
    };
#pragma unroll
    for (int i = 0; i < sums.own_rows; ++i) {
      const float inverse = inverse_of(softmax.total[i]);
#pragma unroll
      for (int j = 0; j < sums.own_columns; ++j) sums(i, j) *= inverse;
    }
#pragma unroll
    for (int column = 0; column < form.slice(); column += 16) {
      char* const rows = isa::shared_memory() + (panel_of(column) - isa::shared_address(isa::shared_memory()));
      StagedRows<form.out, Ring::row_bytes, false>{rows}.put<false>(&sums.fragments[0][column / 8],
                                                                    column % Ring::panel_columns / 8);
    }
    isa::publish_shared();
    __syncwarp();
#pragma unroll
    for (int column = 0; column < form.slice(); column += Ring::panel_columns) {
      if (lane() == 0)
        isa::store_box(map, panel_of(column), {column, softmax.first_row(), pack.first_head, pack.batch});
    }
  }

  __forceinline__ void hold(Ring& ring) {
    held_ = ring.empty();
    ring.advance();
  }

  __forceinline__ void release(const Ring& ring) const {
    isa::await_store_reads<0>();
    __syncwarp();
    if (held_.address != 0) ring.release(held_);
  }

 private:
  isa::Barrier held_{};
};

}  // namespace strop::cuda
