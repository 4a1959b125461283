// The HIP runtime, opened at run time. What Strop needs of it is declared here, so the build needs no ROCm.
#pragma once

#include <array>
#include <memory>

#include "common/shared_library.hpp"
#include "strop/stream.hpp"

// NOLINTBEGIN(readability-identifier-naming): HIP's names.
namespace strop::hip {

/// Every handle is a pointer, and every enumeration an int.
using Handle = void*;
using Status = int;

inline constexpr Status hipSuccess = 0, hipErrorOutOfMemory = 2, hipErrorNoDevice = 100,
                        hipErrorStreamCaptureImplicit = 906;
inline constexpr int hipMemcpyDefault = 4, hipStreamCaptureModeRelaxed = 2, hipStreamCaptureStatusNone = 0;
inline constexpr int HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1;
inline constexpr unsigned hipStreamNonBlocking = 1;

/// `hipDeviceProp_tR0600`. Its layout is part of its function's name, whereas the numbers of the attributes can change.
struct Properties {
  std::array<char, 256> name;
  std::array<char, 32> unread_1;
  std::size_t totalGlobalMem, sharedMemPerBlock;
  std::array<char, 44> unread_2;
  int clockRate;  ///< In kHz.
  std::array<char, 36> unread_3;
  int multiProcessorCount;
  std::array<char, 768> unread_4;
  std::array<char, 256> gcnArchName;
  std::array<char, 56> unread_5;
};
static_assert(sizeof(Properties) == 1472);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define STROP_HIP(function, ...) Status (*function)(__VA_ARGS__) = library.symbol<Status(__VA_ARGS__)>(#function)
// NOLINTEND(bugprone-macro-parentheses)

struct Api {
  SharedLibrary library;

  const char* (*hipGetErrorString)(Status) = library.symbol<const char*(Status)>("hipGetErrorString");
  STROP_HIP(hipGetLastError);
  STROP_HIP(hipGetDeviceCount, int*);
  STROP_HIP(hipGetDevicePropertiesR0600, Properties*, int);
  STROP_HIP(hipGetDevice, int*);
  STROP_HIP(hipSetDevice, int);
  STROP_HIP(hipMalloc, void**, std::size_t);
  STROP_HIP(hipFree, void*);
  STROP_HIP(hipMemcpyAsync, void*, const void*, std::size_t, int, Stream);
  STROP_HIP(hipMemsetAsync, void*, int, std::size_t, Stream);
  STROP_HIP(hipStreamCreateWithFlags, Stream*, unsigned);
  STROP_HIP(hipStreamDestroy, Stream);
  STROP_HIP(hipStreamSynchronize, Stream);
  STROP_HIP(hipStreamIsCapturing, Stream, int*);
  STROP_HIP(hipStreamBeginCapture, Stream, int);
  STROP_HIP(hipStreamEndCapture, Stream, Handle*);
  STROP_HIP(hipThreadExchangeStreamCaptureMode, int*);
  STROP_HIP(hipGraphInstantiateWithFlags, Handle*, Handle, unsigned long long);
  STROP_HIP(hipGraphLaunch, Handle, Stream);
  STROP_HIP(hipGraphDestroy, Handle);
  STROP_HIP(hipGraphExecDestroy, Handle);
  STROP_HIP(hipEventCreate, Handle*);
  STROP_HIP(hipEventRecord, Handle, Stream);
  STROP_HIP(hipEventElapsedTime, float*, Handle, Handle);
  STROP_HIP(hipEventDestroy, Handle);
  STROP_HIP(hipModuleLoadData, Handle*, const void*);
  STROP_HIP(hipModuleUnload, Handle);
  STROP_HIP(hipModuleGetFunction, Handle*, Handle, const char*);
  STROP_HIP(hipModuleGetGlobal, void**, std::size_t*, Handle, const char*);
  STROP_HIP(hipFuncGetAttribute, int*, int, Handle);
  STROP_HIP(hipModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
            void**, void**);
};

#undef STROP_HIP
// NOLINTEND(readability-identifier-naming)

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

/// Opens the runtime on first use. Throws the reason where there is none.
const Api& api();

/// Whether the call went well. If not, the runtime forgets it, or the caller's framework would take it for its own.
bool succeeds(Status status) noexcept;

/// Throws, naming what was being done.
void check(Status status, std::string_view action);

/// One call of Strop's on a caller's thread, which it leaves as it found it. Meanwhile the device is current, and Strop
/// may allocate and load without spoiling a capture that is under way.
struct Visit {
  int callers_device = 0;
  int callers_mode = hipStreamCaptureModeRelaxed;

  static Visit begin(int ordinal);
  void end() const noexcept;
};

int current_device();

}  // namespace strop::hip
