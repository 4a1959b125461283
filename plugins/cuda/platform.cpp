#include <fmt/format.h>

#include "cuda/bundle.hpp"
#include "cuda/targets.hpp"
#include "cuda/visit.hpp"
#include "gpu/runtime/comparer.hpp"

namespace strop::cuda {

using namespace gpu;

namespace {

Owned<CUevent> make_event() {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  return {event, driver().cuEventDestroy};
}

Owned<CUgraph> capture(const std::function<void()>& enqueue, CUstream stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  const std::exception_ptr failure = Module::record(enqueue);
  CUgraph graph = nullptr;
  const CUresult ended = driver().cuStreamEndCapture(stream, &graph);
  Owned<CUgraph> owned(ended == CUDA_SUCCESS ? graph : nullptr, driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, "capture a graph");
  return owned;
}

void wait_for(Stream stream) {
  check(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the stream's work");
}

class GraphRecording final : public plugin::Recording {
 public:
  GraphRecording(const std::function<void()>& enqueue, CUstream stream) : stream_(stream) {
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&executable, capture(enqueue, stream).get(), 0), "instantiate a graph");
    graph_.reset(executable);
    check(driver().cuGraphUpload(executable, stream), "upload a graph");
  }

  double replay() override {
    check(driver().cuEventRecord(start_.get(), stream_), "record an event");
    check(driver().cuGraphLaunch(graph_.get(), stream_), "launch a graph");
    check(driver().cuEventRecord(stop_.get(), stream_), "record an event");
    wait_for(stream_);
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read the time");
    return 1e3 * milliseconds;
  }

 private:
  CUstream stream_;
  Owned<CUgraphExec> graph_{nullptr, driver().cuGraphExecDestroy};
  Owned<CUevent> start_ = make_event();
  Owned<CUevent> stop_ = make_event();
};

class CudaPlatform final : public plugin::Platform {
 public:
  explicit CudaPlatform(std::shared_ptr<Runtime> runtime) : comparer_(*this, std::move(runtime)) {}

  const char* name() const override { return vendor::platform(); }

  int count() override {
    int devices = 0;
    check(driver().cuInit(0), "start the driver");
    check(driver().cuDeviceGetCount(&devices), "count the devices");
    if (devices == 0) throw Error(ErrorCode::unsupported, "the driver finds no GPU");
    return devices;
  }

  Target describe_device(int ordinal) override { return device_target(ordinal); }
  Target describe_architecture(std::string_view architecture) override { return architecture_target(architecture); }

  void* enter(int ordinal) override { return std::bit_cast<void*>(Visit::begin(ordinal)); }
  void leave(void* token) noexcept override { std::bit_cast<Visit>(token).end(); }

  void* allocate(std::size_t bytes) override {
    CUdeviceptr memory = 0;
    check(driver().cuMemAlloc(&memory, bytes), fmt::format("allocate {} bytes", bytes).c_str());
    return std::bit_cast<void*>(memory);
  }

  void release(void* memory) noexcept override { driver().cuMemFree(device_pointer(memory)); }

  Stream create_stream() override {
    CUstream stream = nullptr;
    check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return stream;
  }

  void destroy_stream(Stream stream) noexcept override { driver().cuStreamDestroy(static_cast<CUstream>(stream)); }

  void copy(void* destination, const void* source, std::size_t bytes, Stream stream) override {
    check(driver().cuMemcpyAsync(device_pointer(destination), device_pointer(source), bytes,
                                 static_cast<CUstream>(stream)),
          "copy");
  }

  void fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    check(driver().cuMemsetD8Async(device_pointer(destination), byte, bytes, static_cast<CUstream>(stream)), "fill");
  }

  void synchronize(Stream stream) override { wait_for(stream); }
  bool is_capturing(Stream stream) noexcept override { return cuda::is_capturing(stream); }

  std::unique_ptr<plugin::Recording> record(std::function<void()> enqueue, Stream stream) override {
    return std::make_unique<GraphRecording>(enqueue, static_cast<CUstream>(stream));
  }

  std::unique_ptr<plugin::Bundle> bundle(const std::function<void()>& enqueue) override { return make_bundle(enqueue); }

  std::int64_t compare(const strop_comparison& comparison, Stream stream) override {
    CUdevice ordinal = 0;
    check(driver().cuCtxGetDevice(&ordinal), "read the current device");
    return comparer_(ordinal, comparison, stream);
  }

 private:
  Comparer comparer_;
};

}  // namespace

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<Runtime> runtime) {
  return std::make_shared<CudaPlatform>(std::move(runtime));
}

}  // namespace strop::cuda
