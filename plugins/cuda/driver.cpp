#include "cuda/driver.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>

namespace strop::cuda {

const Driver& driver() {
  static const Driver opened = [] {
    try {
      return Driver{};
    } catch (const Error& error) {
      throw Error(error.code(), std::string("no NVIDIA driver: ") + error.what());
    }
  }();
  return opened;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device_failed,
              fmt::format("cuda: cannot {}: {} (error {})", action, text != nullptr ? text : "unknown error",
                          static_cast<int>(result)));
}

CUcontext primary_context(int ordinal) {
  static std::array<std::atomic<CUcontext>, 256> contexts{};
  CUcontext context = contexts.at(ordinal);
  if (context != nullptr) return context;
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the device");
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "open the device");
  return contexts.at(ordinal) = context;
}

bool is_capturing(void* stream) noexcept {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace strop::cuda
