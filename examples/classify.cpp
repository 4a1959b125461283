// classify resnet50.onnx image.ppm prints the likeliest of ImageNet's classes.
// The image is a binary PPM, such as `convert cat.jpg -resize 224x224! image.ppm` writes.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <strop/strop.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: classify MODEL IMAGE.ppm");
  std::ifstream file(argv[2], std::ios::binary);
  std::string format;
  std::int64_t width = 0, height = 0, white = 0;
  if (!(file >> format >> width >> height >> white).ignore() || format != "P6" || white != 255)
    throw std::runtime_error("the image must be a binary PPM of 8 bits");

  constexpr std::array mean{0.485F, 0.456F, 0.406F}, deviation{0.229F, 0.224F, 0.225F};
  std::vector<float> pixels(3 * height * width);
  for (std::int64_t i = 0; i < std::ssize(pixels); ++i)
    pixels[i % 3 * height * width + i / 3] = (static_cast<float>(file.get()) / 255 - mean[i % 3]) / deviation[i % 3];
  if (!file) throw std::runtime_error("the image is cut short");

  const strop::Context context;
  const strop::Model model = strop::Model::load(argv[1], context.default_device());
  const strop::HostArrays outputs =
      model.run({{model.inputs()[0].name, strop::HostArray::of(strop::f32, {1, 3, height, width}, pixels)}});
  const std::span<const float> logits = outputs.at(model.outputs()[0].name).values<float>();
  std::cout << "class " << std::ranges::max_element(logits) - logits.begin() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
