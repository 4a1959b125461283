// A group norm with channels last. A block takes a slab of channels over a run of pixels, and each thread keeps to one
// vector of channels, so that its weights stay in registers.
//
//   global --> a thread's statistics --> shared memory --> a team for each group --> shared memory
//   global, backwards --> program --> global
//
// If an image is split, the first line is a launch of its own, which ends in the workspace. The second reading starts
// with what the first left in the cache. Statistics that are given take the place of the first. With `affine`
// the second is left to a convolution, which gets each channel's factor and shift.
#include "gpu/shared/norm.cuh"

namespace strop::gpu {

struct Block {
  const ChannelNormParams& p;
  Partial* shared = reinterpret_cast<Partial*>(isa::shared_memory());
  Normaliser* normalisers = reinterpret_cast<Normaliser*>(shared + spec.partials());
  Division slab = p.slabs.divide(blockIdx.x);
  Division image = p.parts.divide(slab.quotient);       ///< And its part.
  Division place = p.slab_vectors.divide(threadIdx.x);  ///< The thread's row, and its vector.
  i64 first = image.remainder * p.pixels_in_part + place.quotient;
  i64 end = place.quotient < p.rows ? smaller(p.pixels, (image.remainder + 1) * p.pixels_in_part) : 0;
  i64 first_set = i64{image.quotient} * p.groups + slab.remainder * p.slab_groups;

  __forceinline__ auto at(i64 pixel) const {
    return [this, pixel](int tensor) {
      const int channel = (slab.remainder * p.slab_vectors.value + place.remainder) * formula.vector;
      return image.quotient * p.image_strides[tensor] +
             ((spec.steady >> tensor & 1) != 0 ? 0 : pixel * p.pixel_strides[tensor]) +
             ((formula.repeating >> tensor & 1) != 0 ? 0 : channel);
    };
  }

  using Own = Running<spec.long_run>[spec.statistics()];

  /// A part takes the runs that start among its pixels.
  template <int cell>
  __forceinline__ void gather_given(Own& own) const {
    constexpr int cells = formula.vector / cell;
    constexpr float count = cell * plugin::pixels_in_run;
    const i64 vectors = i64{p.slabs.value} * p.slab_vectors.value;
    const i64 start = image.quotient * (p.pixels / plugin::pixels_in_run) * vectors +
                      slab.remainder * p.slab_vectors.value + place.remainder;
    const i64 first_run = ceil_div(first - place.quotient, plugin::pixels_in_run) + place.quotient;
#pragma unroll 4
    for (i64 run = first_run; run * plugin::pixels_in_run < end; run += p.rows) {
      float pairs[2 * cells];
      load<f32>(pairs, p.data.statistics, (start + run * vectors) * 2 * cells);
#pragma unroll
      for (int i = 0; i < cells; ++i)
        own[i * cell / spec.together].merge({count, pairs[2 * i], count * pairs[2 * i + 1] * pairs[2 * i + 1]});
    }
  }

  __forceinline__ void gather_pixels(Own& own) const {
    for (i64 pixel = first; pixel < end; pixel += spec.unroll * p.rows) {
      Inputs inputs[spec.unroll];
      int count = 0;
#pragma unroll
      for (int step = 0; step < spec.unroll; ++step) {
        if (pixel + step * p.rows < end)
          inputs[step].fetch(p.data.tensors, at(pixel + step * p.rows)), count = step + 1;
      }
#pragma unroll
      for (int which = 0; which < spec.statistics(); ++which) {
        const auto value = [&](int i) {
          return inputs[i / spec.together](which * spec.together + i % spec.together, 0, p.data.scalars);
        };
        own[which].merge(statistic_of<spec.unroll * spec.together>(value, count * spec.together));
      }
    }
  }

  /// Leaves each thread's statistics in shared memory.
  __forceinline__ void gather() const {
    Own own;
    if constexpr (spec.cell != 0) gather_given<larger(spec.cell, 1)>(own);
    if constexpr (spec.cell == 0) gather_pixels(own);
#pragma unroll
    for (int which = 0; which < spec.statistics(); ++which)
      shared[threadIdx.x * spec.statistics() + which] = own[which];
    __syncthreads();
  }

  /// A member's share of what `gather` has left for a group.
  __forceinline__ Partial merged_threads(int group) const {
    Running<false> own;
    for (int entry = threadIdx.x % spec.team; entry < p.rows * p.group_statistics.value; entry += spec.team) {
      const auto [row, column] = p.group_statistics.divide(entry);
      own.merge(shared[(row * p.slab_groups + group) * p.group_statistics.value + column]);
    }
    return own;
  }

  /// One member of each group's team calls `take` with the whole of the members' shares.
  template <class Share, class Take>
  __forceinline__ void for_each_group(Share share, Take take) const {
    for (int base = 0; base < p.slab_groups; base += spec.threads / spec.team) {
      const int group = base + threadIdx.x / spec.team;
      const Partial whole =
          across_team<spec.team>(share(smaller(group, p.slab_groups - 1)), shared + spec.threads * spec.statistics());
      if (threadIdx.x % spec.team == 0 && group < p.slab_groups) take(group, whole);
    }
  }
};

extern "C" __global__ void __launch_bounds__(spec.threads)
    gather_statistics(ChannelNormParams const __grid_constant__ p) {
  if constexpr (spec.split) {
    const Block block{p};
    isa::await_earlier_grids();
    block.gather();
    block.for_each_group(
        [&](int group) { return block.merged_threads(group); },
        [&](int group, const Partial& whole) {
          static_cast<Partial*>(p.data.partials)[(block.first_set + group) * p.parts.value + block.image.remainder] =
              whole;
        });
  }
}

/// The weight is the first operand that the formula loads, and its value at 0 is the bias.
__forceinline__ void write_affine(const Block& block, const Tail& tail, const Normaliser* normalisers) {
  const ChannelNormParams& p = block.p;
  const i64 first = (i64{block.image.quotient} * p.slabs.value + block.slab.remainder) * p.slab_vectors.value;
  if (block.place.quotient != 0) return;
#pragma unroll
  for (int i = 0; i < formula.vector; ++i) {
    const auto [centre, inverse] = normalisers[i / spec.together];
    float factor = inverse;
    if constexpr (spec.weighted)
      factor *= tail.held[spec.weighted ? 1 : 0].at<formula.after.steps[1].type, (formula.repeating & 4) != 0>(i);
    const float pair[] = {factor, fmaf(-centre, factor, tail(i, 0, p.data.scalars))};
    store<f32>(p.data.tensors[norm_y], 2 * ((first + block.place.remainder) * formula.vector + i), pair);
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads) normalise(ChannelNormParams const __grid_constant__ p) {
  const Block block{p};
  isa::await_earlier_grids();
  if (spec.affine && block.image.remainder != 0) return;
  Tail steady;
  steady.fetch<spec.steady>(p.data.tensors, block.at(0));
  if constexpr (!spec.split) block.gather();

  const i64 begin = block.first - block.place.quotient;
  i64 pixel = block.end - 1 - block.place.quotient;
  Inputs inputs[spec.unroll];
  Tail tails[spec.unroll];
  const auto for_each_pixel = [&](auto visit) {
#pragma unroll
    for (int step = 0; step < spec.unroll; ++step) {
      if (pixel - step * p.rows >= begin) visit(inputs[step], tails[step], block.at(pixel - step * p.rows));
    }
  };
  const auto fetch = [&](Inputs& own, Tail& tail, auto index_of) {
    own.fetch(p.data.tensors, index_of);
    tail.fetch<~spec.steady>(p.data.tensors, index_of);
  };
#pragma unroll
  for (Tail& tail : tails) tail = steady;
  if constexpr (!spec.affine) for_each_pixel(fetch);

  block.for_each_group(
      [&](int group) {
        return spec.split ? merged_parts<spec.team>(p.data, block.first_set + group, p.parts.value)
                          : block.merged_threads(group);
      },
      [&](int group, const Partial& whole) {
        block.normalisers[group] = Normaliser::of(whole, p.share, p.data.scalars[1]);
      });
  __syncthreads();
  Normaliser normalisers[spec.statistics()];
#pragma unroll
  for (int which = 0; which < spec.statistics(); ++which)
    normalisers[which] =
        block.normalisers[p.group_statistics.divide(block.place.remainder * spec.statistics() + which).quotient];

  if constexpr (spec.affine) write_affine(block, steady, normalisers);
  while (!spec.affine && pixel >= begin) {
    for_each_pixel([&](const Inputs& own, const Tail& tail, auto index_of) {
      finish(
          p.data, own, tail, [&](int i) { return normalisers[i / spec.together]; }, index_of);
    });
    pixel -= spec.unroll * p.rows;
    for_each_pixel(fetch);
  }
}

}  // namespace strop::gpu
