// Moves the examples' f32 arrays to a device and back.
#pragma once

#include <strop/strop.hpp>
#include <vector>

inline strop::Buffer upload(const strop::Device& device, const std::vector<float>& values) {
  strop::Buffer buffer = device.allocate(values.size() * sizeof(float));
  buffer.upload(values.data(), buffer.size());
  return buffer;
}

inline strop::Buffer filled(const strop::Device& device, const strop::Tensor& tensor, float value) {
  return upload(device, std::vector<float>(strop::element_count(tensor), value));
}

inline std::vector<float> download(const strop::Buffer& buffer) {
  std::vector<float> values(buffer.size() / sizeof(float));
  buffer.download(values.data(), buffer.size());
  return values;
}
