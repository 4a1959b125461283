#pragma once

#include "cuda/driver.hpp"

namespace strop::cuda {

/// One call of Strop's on a caller's thread, which it leaves as it found it. Meanwhile the device's primary context is
/// current, and Strop and the vendors' libraries may allocate and load without spoiling a capture that is under way.
///
/// Stream 0 is another stream in each context. If the caller has a context of its own on the device, such as a green
/// one, the call is therefore ordered after that context's stream 0, and that stream after the call.
class alignas(void*) Visit {
 public:
  static Visit begin(int ordinal);
  void end() const noexcept;

 private:
  enum class Came { from_primary, from_elsewhere, from_own_context };

  CUstreamCaptureMode callers_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  Came came_ = Came::from_primary;
};

}  // namespace strop::cuda
