#include "formats/shared_columns.hpp"

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"

namespace strop::formats {

std::string read_image_layout(Cells& cells) {
  return cells.word("layout", cells.has("d") ? "ndhwc" : cells.has("h") ? "nhwc" : "nwc", image_layouts);
}

Dims read_image_shape(Cells& cells, std::string_view layout) {
  Dims shape{cells.integer("n", 1), cells.integer("c")};
  for (const char& axis : std::string_view("dhw").substr(5 - layout.size())) shape.push_back(cells.integer({&axis, 1}));
  return shape;
}

Tensor packed_image(std::string_view layout, DType dtype, Dims shape) {
  return (layout.back() == 'c' ? channels_last : row_major)(dtype, std::move(shape));
}

std::string image_layout(const Tensor& image) {
  const std::string pixels = std::string("dhw").substr(5 - image.shape.size());
  const bool channels_first = std::any_of(image.strides.begin() + 2, image.strides.end(), [&](std::int64_t stride) {
    return stride != 0 && std::abs(stride) < std::abs(image.strides[1]);
  });
  return channels_first ? "nc" + pixels : "n" + pixels + "c";
}

Epilogue read_epilogue(Cells& cells) {
  const std::string text = cells.word("epilogue", "none");
  std::string_view rest = text;
  const auto take = [&rest](std::string_view part) {
    if (!rest.starts_with(part) || (rest.size() > part.size() && rest[part.size()] != '_')) return false;
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    return true;
  };
  Epilogue epilogue;
  epilogue.bias = take("bias");
  epilogue.residual = take("add");
  const std::optional<Activation> activation = rest.empty() ? Activation::none : parse_activation(rest);
  if (!activation) {
    detail::reject(
        "epilogue is '{}', but must be none, or bias, add and an activation joined by _ in that order; the "
        "activations are {}",
        text, fmt::join(std::span(detail::activation_names).subspan(1), ", "));
  }
  epilogue.activation = *activation;
  return epilogue;
}

void describe_epilogue(const Problem& problem, std::string_view addend, Cells& cells) {
  std::vector<std::string_view> parts;
  if (problem.find("bias") != nullptr) parts.emplace_back("bias");
  if (problem.find(addend) != nullptr) parts.emplace_back("add");
  if (const Attribute* activation = problem.data().attribute("activation")) parts.emplace_back(activation->text);
  cells.add("epilogue", fmt::to_string(fmt::join(parts, "_")));
}

}  // namespace strop::formats
