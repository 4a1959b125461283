// bench_model FILE DEVICE DTYPE BATCH LENGTH times a model from C++, untuned, and prints one line of JSON.
// The first free dimension of each input is the batch, and any other the length.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "strop/plugin/element.hpp"
#include "strop/strop.hpp"

namespace {

template <class Work>
double microseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

template <class Measure>
double median(int count, Measure measure) {
  std::vector<double> samples(count);
  std::ranges::generate(samples, measure);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::vector<strop::Tensor> inputs_of(const strop::Model& model, strop::DType real, std::int64_t batch,
                                     std::int64_t length) {
  std::vector<strop::Tensor> tensors;
  for (const strop::ModelTensor& input : model.inputs()) {
    strop::Dims shape = input.shape;
    if (!shape.empty() && shape[0] < 0) shape[0] = batch;
    std::ranges::replace(shape, -1, length);
    tensors.push_back({input.dtype == strop::f32 ? real : input.dtype, shape});
  }
  return tensors;
}

/// Random floats, or integers of 1.
strop::Buffer filled(const strop::Device& device, const strop::Tensor& tensor) {
  std::mt19937 generator(std::random_device{}());
  std::vector<std::byte> bytes(footprint(tensor).bytes());
  for (std::int64_t index = 0, count = element_count(tensor); index < count; ++index) {
    if (is_real(tensor.dtype))
      strop::plugin::store_element(tensor.dtype, bytes.data(), index, std::normal_distribution<float>()(generator));
    if (!is_real(tensor.dtype)) bytes[index * size_of(tensor.dtype)] = std::byte{1};
  }
  strop::Buffer buffer = device.allocate(bytes.size());
  buffer.upload(bytes.data(), bytes.size());
  return buffer;
}

void measure(const char* file, const strop::Device& device, strop::DType dtype, std::int64_t batch,
             std::int64_t length) {
  (void)device.allocate(1);  // The device's context exists from here on.
  std::optional<strop::Model> model;
  std::optional<strop::ModelPlan> plan;
  const double start_us = microseconds([&] {
    model = strop::Model::load(file, device, {.dtype = dtype});
    plan = model->plan(inputs_of(*model, dtype, batch, length));
  });

  std::vector<strop::Buffer> buffers;
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  for (const strop::Tensor& tensor : inputs_of(model.value(), dtype, batch, length))
    inputs.push_back(buffers.emplace_back(filled(device, tensor)).data());
  for (const strop::Tensor& tensor : plan.value().outputs())
    outputs.push_back(buffers.emplace_back(device.allocate(footprint(tensor).bytes())).data());
  constexpr std::size_t shifts = 32;
  const strop::Buffer workspace = device.allocate(plan.value().workspace_bytes() + shifts * 256);
  const auto run = [&](std::size_t shift) {
    plan.value().run(inputs, outputs, static_cast<std::byte*>(workspace.data()) + shift * 256);
  };

  // Addresses that keep changing keep the launches apart. The same ones make them one CUDA graph.
  std::size_t shift = 0;
  const double apart_us = median(shifts - 1, [&] { return device.synchronize(), microseconds([&] { run(++shift); }); });
  const auto batch_us = [&](int count) {
    device.synchronize();
    return microseconds([&] {
             for (int i = 0; i < count; ++i) run(0);
             device.synchronize();
           }) /
           count;
  };
  batch_us(3);
  const int count = std::max(5, static_cast<int>(2e4 / batch_us(5)));
  const double run_us = median(7, [&] { return batch_us(count); });
  const double new_size_us = median(
      5, [&] { return microseconds([&] { model.value().plan(inputs_of(model.value(), dtype, batch, ++length)); }); });
  fmt::print(
      R"({{"run_us": {:.1f}, "launches": {}, "host_us_per_launch": {:.2f}, "start_ms": {:.0f}, "new_size_ms": {:.1f}}})"
      "\n",
      run_us, plan.value().graph().launches(), apart_us / static_cast<double>(plan.value().graph().launches()),
      start_us / 1e3, new_size_us / 1e3);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6 || !strop::parse_dtype(argv[3]))
    throw std::runtime_error("usage: bench_model FILE DEVICE DTYPE BATCH LENGTH");
  measure(argv[1], strop::Context().device(argv[2]), strop::parse_dtype(argv[3]).value(), std::stoll(argv[4]),
          std::stoll(argv[5]));
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
