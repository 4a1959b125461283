#include <fmt/format.h>

#include <bit>

#include "gpu/runtime/comparer.hpp"
#include "hip/api.hpp"
#include "hip/targets.hpp"

namespace strop::hip {
namespace {

Owned make_event() {
  Handle event = nullptr;
  check(api().hipEventCreate(&event), "create an event");
  return {event, api().hipEventDestroy};
}

void wait_for(Stream stream) { check(api().hipStreamSynchronize(stream), "finish the stream's work"); }

class GraphRecording final : public plugin::Recording {
 public:
  GraphRecording(const std::function<void()>& enqueue, Stream stream) : stream_(stream) {
    check(api().hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed), "begin a capture");
    const std::exception_ptr failure = gpu::Module::record(enqueue);
    Handle made = nullptr;
    const Status ended = api().hipStreamEndCapture(stream, &made);
    if (succeeds(ended)) graph_.reset(made);
    if (failure) std::rethrow_exception(failure);
    check(ended, "capture a graph");
    check(api().hipGraphInstantiateWithFlags(&made, graph_.get(), 0), "instantiate a graph");
    executable_.reset(made);
  }

  double replay() override {
    check(api().hipEventRecord(start_.get(), stream_), "record an event");
    check(api().hipGraphLaunch(executable_.get(), stream_), "launch a graph");
    check(api().hipEventRecord(stop_.get(), stream_), "record an event");
    wait_for(stream_);
    float milliseconds = 0;
    check(api().hipEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read the time");
    return 1e3 * milliseconds;
  }

 private:
  Stream stream_;
  Owned graph_{nullptr, api().hipGraphDestroy};
  Owned executable_{nullptr, api().hipGraphExecDestroy};
  Owned start_ = make_event();
  Owned stop_ = make_event();
};

class HipPlatform final : public plugin::Platform {
 public:
  explicit HipPlatform(std::shared_ptr<gpu::Runtime> runtime) : comparer_(*this, std::move(runtime)) {}

  const char* name() const override { return gpu::vendor::platform(); }

  int count() override {
    int devices = 0;
    if (const Status status = api().hipGetDeviceCount(&devices); status != hipErrorNoDevice)
      check(status, "count the devices");
    if (devices == 0) throw Error(ErrorCode::unsupported, "the HIP runtime finds no GPU");
    return devices;
  }

  Target describe_device(int ordinal) override { return device_target(ordinal); }
  Target describe_architecture(std::string_view architecture) override { return architecture_target(architecture); }

  void* enter(int ordinal) override { return std::bit_cast<void*>(Visit::begin(ordinal)); }
  void leave(void* token) noexcept override { std::bit_cast<Visit>(token).end(); }

  void* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    check(api().hipMalloc(&memory, bytes), fmt::format("allocate {} bytes", bytes));
    return memory;
  }

  void release(void* memory) noexcept override { succeeds(api().hipFree(memory)); }

  Stream create_stream() override {
    Stream stream = nullptr;
    check(api().hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "create a stream");
    return stream;
  }

  void destroy_stream(Stream stream) noexcept override { succeeds(api().hipStreamDestroy(stream)); }

  void copy(void* destination, const void* source, std::size_t bytes, Stream stream) override {
    check(api().hipMemcpyAsync(destination, source, bytes, hipMemcpyDefault, stream), "copy");
  }

  void fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    check(api().hipMemsetAsync(destination, byte, bytes, stream), "fill");
  }

  void synchronize(Stream stream) override { wait_for(stream); }
  bool is_capturing(Stream stream) noexcept override { return gpu::vendor::is_capturing(stream); }

  std::unique_ptr<plugin::Recording> record(std::function<void()> enqueue, Stream stream) override {
    return std::make_unique<GraphRecording>(enqueue, stream);
  }

  std::int64_t compare(const strop_comparison& comparison, Stream stream) override {
    return comparer_(current_device(), comparison, stream);
  }

 private:
  gpu::Comparer comparer_;
};

}  // namespace

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<gpu::Runtime> runtime) {
  return std::make_shared<HipPlatform>(std::move(runtime));
}

}  // namespace strop::hip
