// The part of the CUDA driver that Strop uses, over one small sm_86 device whose memory is the host's. All work is
// done at once, unless its stream is being captured.
#include <bit>
#include <cstring>
#include <utility>

#pragma GCC visibility push(default)
#include "cuda/driver.hpp"
#pragma GCC visibility pop

#include "emulator/launch.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter): the driver's names.

namespace {

constexpr int shared_bytes = 99 << 10;

namespace emulator = strop::emulator;

emulator::Launch launch_of(CUfunction function, const emulator::Grid& grid, void** arguments) {
  return {*reinterpret_cast<const emulator::Kernel*>(function), grid, arguments};
}

template <class Value, class Given>
CUresult give(Value* to, Given value) {
  *to = value;
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult destroy(Handle* handle) {
  delete handle;
  return CUDA_SUCCESS;
}

thread_local std::vector<CUcontext> contexts;

}  // namespace

struct CUgraph_st : emulator::Graph {};
struct CUgraphExec_st : emulator::Graph {};
struct CUstream_st : emulator::Stream {};
struct CUevent_st : emulator::Event {};

// The device

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
  const char* given = std::getenv("STROP_EMULATED_CUDA");
  return give(version, given != nullptr ? std::stoi(given) : CUDA_VERSION);
}

CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the emulated driver refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, size_t{1} << 32U); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  (void)std::snprintf(name, length, "Emulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 8);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, 6);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 2);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, shared_bytes);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return give(value, 1'000'000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 64);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

// Contexts

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, std::bit_cast<CUcontext>(8UL)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, contexts.empty() ? nullptr : contexts.back()); }
CUresult cuCtxGetDevice(CUdevice* device) { return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : give(device, 0); }

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  contexts.pop_back();
  return CUDA_SUCCESS;
}

// Memory

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  void* address = nullptr;
  if (bytes >> 32U != 0 || posix_memalign(&address, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  return give(memory, std::bit_cast<CUdeviceptr>(address));
}

CUresult cuMemFree(CUdeviceptr memory) {
  std::free(std::bit_cast<void*>(memory));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memcpy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream) {
  std::memset(std::bit_cast<void*>(to), byte, bytes);
  return CUDA_SUCCESS;
}

// Streams, graphs and events

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, new CUstream_st); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return give(&stream->capture, emulator::Graph{});
}

CUresult cuStreamSynchronize(CUstream stream) {
  return stream != nullptr && stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return give(status,
              stream != nullptr && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return give(graph, new CUgraph_st{std::exchange(stream->capture, std::nullopt).value()});
}

// A graph runs its kernels in the order in which they were added.

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return give(graph, new CUgraph_st); }
CUresult cuGraphKernelNodeSetAttribute(CUgraphNode, CUkernelNodeAttrID, const CUkernelNodeAttrValue*) {
  return CUDA_SUCCESS;
}

extern "C" CUresult cuGraphAddDependencies_v2(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                                              size_t) {
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS* params) {
  graph->launches.push_back(
      launch_of(params->func, {params->gridDimX, params->blockDimX, params->sharedMemBytes}, params->kernelParams));
  return give(node, reinterpret_cast<CUgraphNode>(graph));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return give(executable, new CUgraphExec_st{*graph});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  graph->run();
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }
CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream) { return give(&event->time, std::chrono::steady_clock::now()); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return give(milliseconds, stop->milliseconds_since(*start));
}

// Kernels

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = static_cast<CUmodule>(emulator::load_module(image));
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule module) {
  return emulator::unload_module(module) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = std::bit_cast<CUfunction>(emulator::find_kernel(module, name));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// Users' kernels, which need these two, are not emulated.
CUresult cuFuncGetAttribute(int*, CUfunction_attribute, CUfunction) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuModuleGetGlobal(CUdeviceptr*, size_t*, CUmodule, const char*) { return CUDA_ERROR_NOT_FOUND; }

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** params, void**) {
  if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (config->gridDimX == 0 || config->blockDimX > 1024 || config->sharedMemBytes > shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  emulator::enqueue(launch_of(function, {config->gridDimX, config->blockDimX, config->sharedMemBytes}, params),
                    config->hStream);
  return CUDA_SUCCESS;
}

// This device has no copy engine.

CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                 const cuuint64_t*, const int*, const int*, cuuint32_t, cuuint32_t, const cuuint32_t*,
                                 CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap*, void*) { return CUDA_ERROR_NOT_SUPPORTED; }

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
