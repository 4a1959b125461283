// What the kernels for norms share.
#pragma once

#include "gpu/device/epilogue_spec.hpp"

namespace strop::gpu {

enum class NormKind { rms, standard, softmax, log_softmax };

/// A norm's tensors by number. The inputs come first, as common/formula.hpp lists them.
enum NormTensor { norm_y = 4 + Program::most_operands, norm_sum, norm_inverse_deviation, norm_y_scale, norm_tensors };

struct NormFormula {
  NormKind kind;
  Program before;  ///< Gives what is normalised.
  Program after;
  DType y, sum;
  bool has_sum;
  int vector;     ///< The neighbours of one access.
  u32 repeating;  ///< A bit for each input that is the same all along a vector. The others are packed, unless that
                  ///< is 1.
};

struct NormData {
  void* tensors[norm_tensors];
  const void* statistics;
  void* partials;    ///< The statistics of each set's parts.
  float scalars[3];  ///< The second is eps.
};

/// The mean and the sum of squares around it; or for softmax the maximum, and the sum of exponentials from there.
struct Partial {
  float count, centre, spread;
};

}  // namespace strop::gpu
