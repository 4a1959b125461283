// The sliding kernel's arithmetic for the filters that models use most, with the filter unrolled. Only the few inputs
// at a tile's two ends are tested for padding. With 32 registers, each input that is loaded feeds two rows of sums: two
// lines of the output or, in groups, two rotations.

inline constexpr auto stencil_tiles = [] {
  if constexpr (HWY_NATIVE_FMA && lanes > 1) {
    return std::array{8, 7, 4};
  } else {
    return std::array<int, 0>{};
  }
}();

inline constexpr int stencil_layers = many_registers ? 2 : 1;

template <int filter, int stride, int pixels, bool grouped>
struct Stencil {
  static constexpr int layers = stencil_layers;
  static constexpr int lines = grouped ? 1 : layers;
  static constexpr int span = (pixels - 1) * stride + filter;
  using Sums = Vector[layers][pixels][1];

  /// Adds one line of the input to the layers for which `w` has a row of the filter.
  static HWY_INLINE void add_line(Sums& sums, const float* x, std::int64_t step, std::uint32_t present,
                                  const std::array<int, layers>& filter_rows, const float* w, std::int64_t tap_pitch) {
    const auto meets = [&](int layer) { return filter_rows[layer] >= 0 && filter_rows[layer] < filter; };
    Vector factors[layers][filter];
    STROP_UNROLL for (int at = 0; at < layers * filter; ++at) {
      const int layer = at / filter;
      factors[layer][at % filter] =
          meets(layer)
              ? load(w + (filter_rows[layer] * filter + at % filter) * tap_pitch + (grouped ? layer * lanes : 0))
              : splat(0);
    }
    STROP_UNROLL for (int element = 0; element < span; ++element, x = opaque(x + step)) {
      if ((element < filter / 2 || element >= span - filter / 2) && (present >> element & 1U) == 0) continue;
      const Vector input = load(x);
      STROP_UNROLL for (int at = 0; at < layers * pixels; ++at) {
        const int layer = at / pixels;
        const int tap = element - at % pixels * stride;
        Vector& sum = sums[layer][at % pixels][0];
        if (meets(layer) && tap >= 0 && tap < filter) sum = hn::MulAdd(input, factors[layer][tap], sum);
      }
    }
  }

  static HWY_NOINLINE void run(const StencilPlane& plane, const ChannelWeights& weights, const Sink& given) {
    Sink sink = given;
    const float* const bias = grouped ? nullptr : take_bias(sink);
    const auto one_up = rotation(weights.group, 1);
    const auto layers_up = rotation(weights.group, layers);
    const std::int64_t step = plane.step;
    constexpr int height = (lines - 1) * stride + filter;
    for (std::int64_t line = 0; line < plane.lines; line += lines) {
      const std::int64_t top = plane.top + line * stride;
      const std::uint32_t lines_present = bits_between(-top, plane.height - top, height);
      for (std::int64_t next = 0; next < plane.pixels; next += pixels) {
        const auto first = smaller<std::int64_t>(next, plane.pixels - pixels);
        const std::int64_t left = plane.left + first * stride;
        const std::uint32_t present = bits_between(-left, plane.width - left, span);
        const float* const corner = plane.x + top * plane.line_step + left * step;
        for (std::int64_t column = 0, end = weights.vectors * lanes; column < end; column += lanes) {
          const float* const w = weights.data + column / lanes * weights.pitch;
          const Vector start = bias != nullptr ? load(bias + column) : splat(0);
          Sums sums;
          STROP_UNROLL for (int at = 0; at < layers * pixels; ++at) sums[at / pixels][at % pixels][0] = start;
          if constexpr (grouped) {
            const std::int64_t tap_pitch = weights.group * lanes;
            for (int turn = weights.group - layers;; turn -= layers) {
              STROP_UNROLL for (int row = 0; row < filter; ++row) {
                if ((lines_present >> row & 1U) == 0) continue;
                add_line(sums, opaque(corner + row * plane.line_step + column), step, present, rows_for(0),
                         opaque(w + row * filter * tap_pitch + turn * lanes), tap_pitch);
              }
              if (turn == 0) break;
              STROP_UNROLL for (int at = 0; at < layers * pixels; ++at) {
                Vector& sum = sums[at / pixels][at % pixels][0];
                sum = hn::TableLookupLanes(sum, layers_up);
              }
            }
            STROP_UNROLL for (int pixel = 0; layers > 1 && pixel < pixels; ++pixel) {
              sums[0][pixel][0] = hn::Add(sums[0][pixel][0], hn::TableLookupLanes(sums[layers - 1][pixel][0], one_up));
            }
          } else {
            const float* x = corner + column;
            STROP_UNROLL for (int row = 0; row < height; ++row, x = opaque(x + plane.line_step)) {
              if ((lines_present >> row & 1U) != 0) add_line(sums, x, step, present, rows_for(row), w, lanes);
            }
          }
          STROP_UNROLL for (int at = 0; at < lines; ++at) {
            if (line + at < plane.lines) drain_tile(sums[at], sink, (line + at) * plane.pixels + first, column);
          }
        }
      }
    }
  }

  /// The row of the filter with which each layer meets this line of the tile's input.
  static constexpr std::array<int, layers> rows_for(int line) {
    std::array<int, layers> rows{};
    STROP_UNROLL for (int layer = 0; layer < layers; ++layer) rows[layer] = grouped ? line : line - layer * stride;
    return rows;
  }
};

template <int stride, int pixels>
void stencil_of(const StencilPlane& plane, const ChannelWeights& weights, const Sink& sink) {
  constexpr std::array by_filter{Stencil<3, stride, pixels, true>::run, Stencil<3, stride, pixels, false>::run,
                                 Stencil<5, stride, pixels, false>::run, Stencil<7, stride, pixels, false>::run};
  by_filter[weights.group > 1 ? 0 : plane.filter / 2](plane, weights, sink);
}

template <bool offered = !stencil_tiles.empty()>
void stencil([[maybe_unused]] const StencilPlane& plane, [[maybe_unused]] const ChannelWeights& weights,
             [[maybe_unused]] const Sink& sink) {
  if constexpr (offered) {
    constexpr std::array kernels{stencil_of<1, 8>, stencil_of<2, 8>, stencil_of<1, 7>,
                                 stencil_of<2, 7>, stencil_of<1, 4>, stencil_of<2, 4>};
    kernels[2 * (std::ranges::find(stencil_tiles, plane.tile) - stencil_tiles.begin()) + plane.stride - 1](
        plane, weights, sink);
  }
}
