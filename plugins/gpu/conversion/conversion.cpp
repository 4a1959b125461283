#include "gpu/conversion/conversion.hpp"

#include <numeric>
#include <utility>

#include "common/formula.hpp"

namespace strop::gpu {
namespace {

using plugin::Direction;

/// How far the copies may exceed the problem's own tensors.
constexpr double spare_workspace_bytes = 32 << 20;

/// With fewer, a window's channels are too short a run for the tensor cores' loaders.
constexpr std::int64_t enough_channels = 16;

std::int64_t product(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

bool is_empty(const plugin::Conv& conv) { return product(conv.x.shape) == 0 || product(conv.y.shape) == 0; }

/// Whether every window consists of whole patches, each of the size of the stride.
bool has_patches(const plugin::Conv& conv) {
  for (std::size_t dim = 0; dim < conv.spatial_rank(); ++dim) {
    const std::int64_t size = conv.x.shape[dim + 2];
    const auto whole = [stride = conv.stride[dim]](std::int64_t pixels) { return pixels % stride == 0; };
    // No window reaches what lies beyond the last patch, but an output would have to be filled there.
    const bool spare = size > conv.stride[dim] && conv.padding_after[dim] == 0 && conv.direction != Direction::data;
    if (!(whole(size) || spare) || !whole(conv.w.shape[dim + 2]) || !whole(conv.padding[dim]) ||
        !whole(conv.padding_after[dim]) || conv.dilation[dim] != 1) {
      return false;
    }
  }
  return conv.groups == 1 && product(conv.stride) > 1;
}

Dims in_patches(const plugin::Conv& conv, Dims pixels) {
  std::ranges::transform(pixels, conv.stride, pixels.begin(), std::divides());
  return pixels;
}

/// An epilogue's vector has no other.
std::size_t channel_dim(const Dims& shape) { return shape.size() == 1 ? 0 : 1; }

/// Whether a dimension runs along the rows of a copy, which are the planes of the images or else their pixels.
bool is_column(const Dims& shape, std::size_t dim, bool planes) {
  return planes ? dim >= 2 : dim == channel_dim(shape);
}

/// With rows `pitch` apart.
Dims packed_strides(const Dims& shape, std::int64_t pitch, bool planes) {
  Dims strides(shape.size());
  std::int64_t columns = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    std::int64_t& stride = is_column(shape, dim, planes) ? columns : pitch;
    if (shape[dim] != 1) strides[dim] = stride;
    stride *= shape[dim];
  }
  return strides;
}

Copy by_dimensions(const Operand& tensor, bool planes) {
  Copy copy{.tensor = tensor};
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    (is_column(tensor.shape, dim, planes) ? copy.column_axes : copy.row_axes)
        .push_back({tensor.shape[dim], tensor.strides[dim]});
  }
  return copy;
}

/// A row for each patch of x or of w. Its columns take the order that they have in x, whose runs thus stay whole.
Copy by_patches(const plugin::Conv& conv, const Operand& tensor) {
  Copy copy{.tensor = tensor, .row_axes = {{tensor.shape[0], tensor.strides[0]}}};
  Dims patch{1, tensor.shape[1]};
  patch.insert(patch.end(), conv.stride.begin(), conv.stride.end());
  for (std::size_t dim = 2; dim < patch.size(); ++dim)
    copy.row_axes.push_back({tensor.shape[dim] / patch[dim], tensor.strides[dim] * patch[dim]});
  Dims order(patch.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t dim) { return std::abs(conv.x.strides[dim]); });
  for (const std::int64_t dim : order) copy.column_axes.push_back({patch[dim], tensor.strides[dim]});
  return copy;
}

/// An epilogue's vector for the channels of x, repeated for each pixel of a patch.
Copy over_patch(const plugin::Conv& conv, const Operand& vector) {
  Operand patch = vector;
  patch.shape = {1, vector.shape[0]};
  patch.shape.insert(patch.shape.end(), conv.stride.begin(), conv.stride.end());
  patch.strides = Dims(patch.shape.size());
  patch.strides[1] = vector.strides[0];
  return by_patches(conv, patch);
}

/// Whether the tensor is as good as a copy of this shape.
bool suits(const Copy& copy, const Dims& shape, bool planes) {
  const Operand& tensor = copy.tensor;
  return tensor.shape == shape && tensor.alignment == full_alignment &&
         (tensor.strides == packed_strides(shape, copy.columns, planes) ||
          tensor.strides == packed_strides(shape, copy.pitch(), planes));
}

}  // namespace

std::vector<Form> channels_first_forms(const plugin::Conv& conv) {
  if (is_empty(conv)) return {};
  return {{.channels = conv.x.shape[1], .filters = conv.y.shape[1], .groups = conv.groups, .planes = true}};
}

std::vector<Form> channels_last_forms(const plugin::Conv& conv) {
  if (is_empty(conv)) return {};
  const std::int64_t channels = conv.x.shape[1];
  const std::int64_t filters = conv.y.shape[1];
  std::vector<Form> forms;
  const auto add = [&forms](const Form& form) {
    if (std::ranges::count(forms, form) == 0) forms.push_back(form);
  };
  const auto add_patches = [&] {
    if (!has_patches(conv)) return;
    const std::int64_t depth = round_up(channels * product(conv.stride), 8);
    // As it is, each phase of the stride would be a product with only a few columns.
    const bool thin = conv.direction == Direction::data && channels < enough_channels && product(conv.stride) > 4;
    add({.channels = depth,
         .filters = conv.direction == Direction::forward ? filters : round_up(filters, 8),
         .groups = 1,
         .patches = true,
         .rivals_original = thin});
  };

  if (channels < enough_channels) add_patches();
  add({channels, filters, conv.groups});
  if (conv.groups == 1) {
    // The output's channels come last, since padding them costs a copy back.
    const auto few = [](std::int64_t count) { return round_up(count, count <= 2 ? 2 : count <= 4 ? 4 : 8); };
    const auto eights = [](std::int64_t count) { return round_up(count, 8); };
    for (const auto padded : {+few, +eights}) {
      add({conv.direction == Direction::data ? channels : padded(channels),
           conv.direction == Direction::forward ? filters : padded(filters), 1});
    }
    add({eights(channels), eights(filters), 1});
  } else if (conv.w.shape[1] < 8) {
    const std::int64_t groups = round_up(conv.groups, 8);
    add({channels / conv.groups * groups, filters / conv.groups * groups, groups});
  }
  add_patches();
  return forms;
}

Conversion::Conversion(const plugin::Problem& problem, const Form& form, bool with_output)
    : problem_(problem), planes_(form.planes) {
  const plugin::Conv conv(problem);
  const auto shape_of = [&](const Operand& tensor) {
    Dims shape = tensor.shape;
    if (tensor.slot == conv.w.slot) shape[0] = form.filters;
    shape[1] =
        tensor.slot == conv.y.slot ? form.filters : form.channels / (tensor.slot == conv.w.slot ? form.groups : 1);
    for (std::size_t dim = 2; form.patches && tensor.slot != conv.y.slot && dim < shape.size(); ++dim) {
      shape[dim] /= conv.stride[dim - 2];
    }
    return shape;
  };
  const auto matrix_of = [&](const Operand& tensor) {
    return form.patches && tensor.slot != conv.y.slot ? by_patches(conv, tensor) : by_dimensions(tensor, planes_);
  };
  problem_.replace("groups", {form.groups});
  if (form.patches) {
    problem_.replace("stride", Dims(conv.spatial_rank(), 1));
    problem_.replace("padding", in_patches(conv, conv.padding));
    problem_.replace("padding_after", in_patches(conv, conv.padding_after));
  }

  const Operand& output = conv.output();
  for (const Operand* tensor : {&conv.x, &conv.w, &conv.y}) {
    tensor_bytes_ += distinct_bytes(*tensor);
    if (tensor == &output || (planes_ && tensor == &conv.w)) continue;
    restate(matrix_of(*tensor), shape_of(*tensor), tensor == &conv.w && tensor->constant ? constants : inputs);
  }

  const Dims shape = shape_of(output);
  if (!with_output && shape == output.shape) return;
  restate(matrix_of(output), shape, outputs);
  const bool out_patches = form.patches && conv.direction == Direction::data;
  for (const Operand* vector : vectors_of(conv.epilogue)) {
    if (vector != nullptr && shape != output.shape)
      restate(out_patches ? over_patch(conv, *vector) : by_dimensions(*vector, false), {shape[1]}, inputs);
  }
  if (const std::optional<Operand>& residual = conv.epilogue.addend) {
    tensor_bytes_ += distinct_bytes(*residual);
    restate(out_patches ? by_patches(conv, *residual) : by_dimensions(*residual, planes_), shape, inputs);
  }
}

void Conversion::restate(Copy copy, Dims shape, std::vector<Copy>& list) {
  copy.columns = planes_ ? product(std::span(shape).subspan(2)) : shape[channel_dim(shape)];
  copy.rows = product(shape) / copy.columns;
  if (suits(copy, shape, planes_)) return;
  feasible_ = feasible_ && copy.is_feasible();
  if (!feasible_) return;

  const bool constant = &list == &constants;
  Dims strides = packed_strides(shape, copy.pitch(), planes_);
  problem_.replace(
      {{copy.tensor.dtype, std::move(shape), std::move(strides), full_alignment, constant}, copy.tensor.slot});
  std::size_t& used = constant ? prepared_bytes : workspace_bytes;
  copy.offset = std::exchange(used, used + copy.bytes());
  list.push_back(std::move(copy));
}

bool Conversion::is_useful() const {
  return feasible_ && prepared_bytes + workspace_bytes != 0 &&
         real(workspace_bytes) <= tensor_bytes_ + spare_workspace_bytes;
}

}  // namespace strop::gpu
