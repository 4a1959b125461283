#include "hip/api.hpp"

#include <fmt/format.h>

#include "hip/library.hpp"

namespace strop::hip {

const Api& api() try {
  static const Api opened{open_rocm_library("STROP_HIP_RUNTIME", "libamdhip64")};
  return opened;
} catch (const Error& error) {
  throw Error(error.code(), std::string("no HIP runtime of ROCm 6 or 7: ") + error.what());
}

bool succeeds(Status status) noexcept {
  if (status != hipSuccess) api().hipGetLastError();
  return status == hipSuccess;
}

void check(Status status, std::string_view action) {
  if (succeeds(status)) return;
  throw Error(status == hipErrorOutOfMemory ? ErrorCode::out_of_memory : ErrorCode::device_failed,
              fmt::format("hip: cannot {}: {} (error {})", action, api().hipGetErrorString(status), status));
}

int current_device() {
  int ordinal = 0;
  check(api().hipGetDevice(&ordinal), "read the current device");
  return ordinal;
}

Visit Visit::begin(int ordinal) {
  Visit visit{current_device()};
  check(api().hipSetDevice(ordinal), "make the device current");
  succeeds(api().hipThreadExchangeStreamCaptureMode(&visit.callers_mode));
  return visit;
}

void Visit::end() const noexcept {
  int mode = callers_mode;
  succeeds(api().hipThreadExchangeStreamCaptureMode(&mode));
  succeeds(api().hipSetDevice(callers_device));
}

}  // namespace strop::hip
