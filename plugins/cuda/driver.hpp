// The CUDA driver, opened at run time.
#pragma once

#include <cuda.h>

#include "common/shared_library.hpp"

namespace strop::cuda {

struct Driver {
  SharedLibrary library{"STROP_CUDA_DRIVER", {"libcuda.so.1"}};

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
  STROP_IMPORT(cuFuncSetAttribute);
  STROP_IMPORT(cuLaunchKernelEx);
  STROP_IMPORT(cuTensorMapEncodeTiled);
  STROP_IMPORT(cuTensorMapEncodeIm2col);
  STROP_IMPORT(cuTensorMapReplaceAddress);
};

/// Opens the driver on first use. Throws the reason where there is none.
const Driver& driver();

/// Throws, naming what was being done.
void check(CUresult result, const char* action);

/// A device's primary context, which Strop holds until the process ends, as the CUDA runtime does.
CUcontext primary_context(int ordinal);

/// While it lives, this thread may allocate and load without spoiling a graph capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

bool is_capturing(void* stream) noexcept;

inline CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace strop::cuda
