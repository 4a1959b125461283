// The part of the HIP runtime that Strop uses, over one small device whose memory is the host's. STROP_EMULATED_GPU
// gives its architecture. It takes AMD's own code objects too: their launches are held to the device's limits, and do
// nothing.
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/launch.hpp"
#include "hip/api.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): the runtime's names.

namespace {

namespace emulator = strop::emulator;
namespace hip = strop::hip;
using emulator::Event;
using emulator::Graph;
using emulator::Stream;
using hip::hipSuccess;
using hip::Status;

constexpr Status refused = 1;

std::string_view architecture() {
  const char* given = std::getenv("STROP_EMULATED_GPU");
  return given != nullptr ? given : "gfx942:sramecc+:xnack-";
}

unsigned shared_bytes() { return architecture() == "gfx950" ? 160 << 10 : 64 << 10; }

template <class Value, class Given>
Status give(Value* to, Given value) {
  *to = std::move(value);
  return hipSuccess;
}

template <class Handle>
Status destroy(Handle* handle) {
  delete handle;
  return hipSuccess;
}

/// Stands for such a module, and for each of its kernels.
emulator::Kernel inert{};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* hipGetErrorString(Status) { return "the emulated runtime refuses"; }
Status hipGetLastError() { return hipSuccess; }
Status hipGetDeviceCount(int* count) { return give(count, 1); }
Status hipGetDevice(int* ordinal) { return give(ordinal, 0); }
Status hipSetDevice(int ordinal) { return ordinal == 0 ? hipSuccess : refused; }

Status hipGetDevicePropertiesR0600(hip::Properties* card, int) {
  *card = {};
  std::ranges::copy(std::string_view("Emulated GPU"), card->name.begin());
  std::ranges::copy(architecture(), card->gcnArchName.begin());
  card->totalGlobalMem = std::size_t{1} << 32U;
  card->sharedMemPerBlock = shared_bytes();
  card->clockRate = 1'000'000;
  return give(&card->multiProcessorCount, 2);
}

Status hipMalloc(void** memory, std::size_t bytes) {
  return bytes >> 32U == 0 && posix_memalign(memory, 256, bytes) == 0 ? hipSuccess : hip::hipErrorOutOfMemory;
}

Status hipFree(void* memory) {
  std::free(memory);
  return hipSuccess;
}

Status hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int, Stream*) {
  std::memcpy(to, from, bytes);
  return hipSuccess;
}

Status hipMemsetAsync(void* to, int byte, std::size_t bytes, Stream*) {
  std::memset(to, byte, bytes);
  return hipSuccess;
}

Status hipStreamCreateWithFlags(Stream** stream, unsigned) { return give(stream, new Stream); }
Status hipStreamDestroy(Stream* stream) { return destroy(stream); }
Status hipStreamSynchronize(Stream* stream) { return stream != nullptr && stream->capture ? refused : hipSuccess; }
Status hipStreamIsCapturing(Stream* stream, int* status) { return give(status, stream != nullptr && stream->capture); }
Status hipThreadExchangeStreamCaptureMode(int*) { return hipSuccess; }
Status hipStreamBeginCapture(Stream* stream, int) { return give(&stream->capture, Graph{}); }

Status hipStreamEndCapture(Stream* stream, Graph** graph) {
  return give(graph, new Graph(std::exchange(stream->capture, std::nullopt).value()));
}

Status hipGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return give(executable, new Graph(*graph));
}

Status hipGraphLaunch(Graph* graph, Stream*) {
  graph->run();
  return hipSuccess;
}

Status hipGraphDestroy(Graph* graph) { return destroy(graph); }
Status hipGraphExecDestroy(Graph* graph) { return destroy(graph); }
Status hipEventCreate(Event** event) { return give(event, new Event); }
Status hipEventRecord(Event* event, Stream*) { return give(&event->time, std::chrono::steady_clock::now()); }
Status hipEventElapsedTime(float* time, Event* start, Event* stop) {
  return give(time, stop->milliseconds_since(*start));
}
Status hipEventDestroy(Event* event) { return destroy(event); }

Status hipModuleLoadData(void** module, const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  *module = header.e_machine == EM_AMDGPU ? &inert : emulator::load_module(image);
  return *module != nullptr ? hipSuccess : refused;
}

Status hipModuleUnload(void* module) {
  return module == &inert || emulator::unload_module(module) ? hipSuccess : refused;
}

Status hipModuleGetFunction(const emulator::Kernel** kernel, void* module, const char* name) {
  *kernel = module == &inert ? &inert : emulator::find_kernel(module, name);
  return *kernel != nullptr ? hipSuccess : refused;
}

Status hipModuleGetGlobal(void**, std::size_t*, void*, const char*) { return refused; }

Status hipFuncGetAttribute(int* value, int which, const void*) {
  return give(value, which == hip::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}

Status hipModuleLaunchKernel(const emulator::Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                             unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared, Stream* stream,
                             void** arguments, void**) {
  if (blocks == 0 || threads > 1024 || std::uint64_t{blocks} * threads >> 32U != 0 || shared > shared_bytes())
    return refused;
  if (kernel == &inert) return hipSuccess;
  if (blocks_y * blocks_z * threads_y * threads_z != 1) return refused;
  emulator::enqueue({*kernel, {blocks, threads, shared, architecture().starts_with("gfx9") ? 64U : 32U}, arguments},
                    stream);
  return hipSuccess;
}
}
#pragma GCC visibility pop

// NOLINTEND(readability-identifier-naming, readability-named-parameter)
