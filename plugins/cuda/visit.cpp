#include "cuda/visit.hpp"

namespace strop::cuda {
namespace {

bool is_current_device(int ordinal) {
  CUdevice device = -1;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device == ordinal;
}

/// Changes the context, and makes the new one's stream 0 wait for the old one's. While stream 0 cannot be used, because
/// of a capture, it has no work to wait for.
template <class Change>
CUresult change_in_order(Change change) {
  CUevent event = nullptr;
  if (is_capturing(nullptr) || driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return change();
  driver().cuEventRecord(event, nullptr);
  const CUresult result = change();
  if (!is_capturing(nullptr)) driver().cuStreamWaitEvent(nullptr, event, 0);
  driver().cuEventDestroy(event);
  return result;
}

}  // namespace

Visit Visit::begin(int ordinal) {
  CUcontext primary = primary_context(ordinal);
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "read the current context");
  Visit visit;
  if (current != primary) {
    visit.came_ = current != nullptr && is_current_device(ordinal) ? Came::from_own_context : Came::from_elsewhere;
    const auto push = [primary] { return driver().cuCtxPushCurrent(primary); };
    check(visit.came_ == Came::from_own_context ? change_in_order(push) : push(), "make the device current");
  }
  driver().cuThreadExchangeStreamCaptureMode(&visit.callers_mode_);
  return visit;
}

void Visit::end() const noexcept {
  CUstreamCaptureMode mode = callers_mode_;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  const auto pop = [] { return driver().cuCtxPopCurrent(nullptr); };
  if (came_ == Came::from_own_context) change_in_order(pop);
  if (came_ == Came::from_elsewhere) pop();
}

}  // namespace strop::cuda
