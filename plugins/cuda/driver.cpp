#include "cuda/driver.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>

namespace strop::cuda {

const Driver& driver() {
  static const Driver opened = [] {
    const SharedLibrary library = open_cuda_driver();
    require_driver_for(12, "Strop");
    return Driver{library};
  }();
  return opened;
}

void require_driver_for(int major, std::string_view user) {
  static const int version = cuda_driver_version();
  if (version / 1000 >= major) return;
  throw Error(ErrorCode::unsupported,
              fmt::format("the NVIDIA driver supports CUDA {}.{}, but {} needs CUDA {}.0 or later", version / 1000,
                          version % 1000 / 10, user, major));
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
