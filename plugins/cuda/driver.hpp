// The CUDA driver, opened at run time.
#pragma once

#include <cuda.h>
#undef cuEventElapsedTime  // The header's own version of it needs a driver for CUDA 12.8.
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop);  // NOLINT: the driver's name.

#include <memory>

#include "common/cuda_library.hpp"

namespace strop::cuda {

struct Driver {
  SharedLibrary library;

  STROP_IMPORT(cuInit);
  STROP_IMPORT(cuGetErrorString);
  STROP_IMPORT(cuDeviceGetCount);
  STROP_IMPORT(cuDeviceGet);
  STROP_IMPORT(cuDeviceGetName);
  STROP_IMPORT(cuDeviceGetAttribute);
  STROP_IMPORT(cuDeviceTotalMem);
  STROP_IMPORT(cuDevicePrimaryCtxRetain);
  STROP_IMPORT(cuCtxGetCurrent);
  STROP_IMPORT(cuCtxGetDevice);
  STROP_IMPORT(cuCtxPushCurrent);
  STROP_IMPORT(cuCtxPopCurrent);
  STROP_IMPORT(cuMemAlloc);
  STROP_IMPORT(cuMemFree);
  STROP_IMPORT(cuMemcpyAsync);
  STROP_IMPORT(cuMemsetD8Async);
  STROP_IMPORT(cuStreamCreate);
  STROP_IMPORT(cuStreamDestroy);
  STROP_IMPORT(cuStreamSynchronize);
  STROP_IMPORT(cuStreamWaitEvent);
  STROP_IMPORT(cuStreamIsCapturing);
  STROP_IMPORT(cuStreamBeginCapture);
  STROP_IMPORT(cuStreamEndCapture);
  STROP_IMPORT(cuThreadExchangeStreamCaptureMode);
  STROP_IMPORT(cuGraphInstantiateWithFlags);
  STROP_IMPORT(cuGraphUpload);
  STROP_IMPORT(cuGraphLaunch);
  STROP_IMPORT(cuGraphDestroy);
  STROP_IMPORT(cuGraphExecDestroy);
  STROP_IMPORT(cuEventCreate);
  STROP_IMPORT(cuEventRecord);
  STROP_IMPORT(cuEventElapsedTime);
  STROP_IMPORT(cuEventDestroy);
  STROP_IMPORT(cuModuleLoadData);
  STROP_IMPORT(cuModuleUnload);
  STROP_IMPORT(cuModuleGetFunction);
  STROP_IMPORT(cuModuleGetGlobal);
  STROP_IMPORT(cuFuncGetAttribute);
  STROP_IMPORT(cuFuncSetAttribute);
  STROP_IMPORT(cuLaunchKernelEx);
  STROP_IMPORT(cuTensorMapEncodeTiled);
  STROP_IMPORT(cuTensorMapEncodeIm2col);
  STROP_IMPORT(cuTensorMapReplaceAddress);
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

/// Opens the driver on first use. Throws the reason where there is none.
const Driver& driver();

/// Throws, with both versions, if the driver is too old for this major release of CUDA, which `user` needs.
void require_driver_for(int major, std::string_view user);

/// Throws, naming what was being done.
void check(CUresult result, const char* action);

/// A device's primary context, which Strop holds until the process ends, as the CUDA runtime does.
CUcontext primary_context(int ordinal);

bool is_capturing(void* stream) noexcept;

inline CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace strop::cuda
