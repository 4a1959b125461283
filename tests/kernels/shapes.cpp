#include "kernels/shapes.hpp"

#include <algorithm>

#include "support/dice.hpp"
#include "support/environment.hpp"

namespace strop::test {
namespace {

constexpr int activations = detail::activation_names.size();

Tensor matrix(DType dtype, Dims shape, char stored) {
  return (stored == 't' ? column_major : row_major)(dtype, std::move(shape));
}

DType any_type(Dice& dice) { return dice.pick({f32, f16, bf16}); }

/// Now and then with gaps, reversed or misaligned.
Tensor disturbed(Dice& dice, Tensor tensor) {
  const auto any_dim = [&] { return static_cast<std::size_t>(dice.between(0, std::ssize(tensor.shape) - 1)); };
  if (dice.one_in(4)) tensor = with_gap(tensor, any_dim(), dice.between(1, 9));
  if (dice.one_in(8)) tensor.strides[any_dim()] *= -1;
  return dice.one_in(4) ? misaligned(tensor) : tensor;
}

/// Each activation gets its turn among the odd seeds and among the even ones.
Epilogue random_epilogue(Dice& dice, int seed, std::int64_t channels) {
  Epilogue epilogue{.activation = static_cast<Activation>(seed / 2 % activations), .slope = 0.25F};
  if (!dice.one_in(3)) epilogue.bias = true;
  if (dice.one_in(4)) epilogue.bias = row_major(f32, {channels});
  if (seed % 2 != 0 && dice.one_in(3)) epilogue.bias = disturbed(dice, row_major(any_type(dice), {channels}));
  return epilogue;
}

struct Channels {
  std::int64_t groups;
  std::int64_t inputs;  ///< Of each group.
  std::int64_t filters;
};

Channels random_channels(Dice& dice, int seed) {
  const bool fast = seed % 2 == 0;
  const auto some = [&](std::int64_t most) { return fast ? 8 * dice.between(1, most / 8) : dice.between(1, most); };
  switch (seed / 2 % 8) {
    case 1: return {some(160), 1, 1};
    case 3: {
      const std::int64_t each = fast ? 4 << (seed / 16 % 5) : dice.between(4, 64);
      return {fast ? dice.between(1, 3) * std::max<std::int64_t>(2, 64 / each) : dice.between(2, 5), each, each};
    }
    case 4: return {1, 1 + (seed / 16 + 2) % 4, some(96)};
    case 6:
      return dice.one_in(2) ? Channels{some(64), 1, dice.between(1, 3)}
                            : Channels{dice.between(2, 4), some(32), some(48)};
    default: return {1, some(fast ? 200 : 70), some(fast ? 300 : 70)};
  }
}

Conv draw_conv(Dice& dice, int seed) {
  const bool fast = seed % 2 == 0;
  const auto [groups, inputs, filters] = random_channels(dice, seed);
  const bool plain = fast && !dice.one_in(4);  // One filter size and stride, and the usual padding.
  const std::int64_t rank = seed / 2 % 8 == 7 ? 1 + seed / 16 % 2 * 2 : plain ? 2 : dice.pick({1, 2, 2, 3});
  const std::int64_t filter = seed / 2 % 8 == 2 ? 1 : inputs <= 4 ? dice.pick({3, 3, 5, 7}) : 3;
  const std::int64_t stride = dice.pick({1, 1, 2});

  Conv conv{.groups = groups, .epilogue = random_epilogue(dice, seed, groups * filters)};
  Dims x{dice.between(1, 4), groups * inputs};
  Dims w{groups * filters, inputs};
  for (std::int64_t dim = 0; dim < rank; ++dim) {
    w.push_back(plain ? filter : dice.between(1, 4));
    conv.stride.push_back(plain ? stride : dice.between(1, 3));
    conv.dilation.push_back(plain ? 1 : dice.pick({1, 1, 2, 3}));
    conv.padding.push_back(plain ? filter / 2 : dice.between(0, 3));
    conv.padding_after.push_back(plain ? filter / 2 : dice.between(0, 3));
    const std::int64_t least = (w.back() - 1) * conv.dilation[dim] + 1 - conv.padding[dim] - conv.padding_after[dim];
    x.push_back(std::max(least, dice.between(1, rank == 1 ? 300 : rank == 2 ? 40 : 12)));
  }

  const DType dtype = fast ? dice.pick({f16, bf16}) : dice.pick({f32, f32, f16, bf16});
  const auto tensor = [&](const Dims& shape) {
    if (fast) return channels_last(dtype, shape);
    const DType own = dice.one_in(6) ? any_type(dice) : dtype;
    return disturbed(dice, dice.pick({channels_last, row_major})(own, shape));
  };
  conv.x = tensor(x);
  conv.w = tensor(w);
  conv.w.constant = !dice.one_in(3);
  conv.y = tensor(conv.output().shape);
  if (dice.one_in(8)) conv.y = channels_last(f32, conv.y->shape);
  conv.tf32 = dice.one_in(2);
  conv.epilogue.scale = dice.one_in(3);
  conv.epilogue.residual = dice.one_in(3);
  if (!fast && dice.one_in(4)) conv.epilogue.residual = tensor(conv.y->shape);
  conv.epilogue.residual_after_activation = dice.one_in(2);
  return conv;
}

Gemm draw_gemm(Dice& dice, int seed) {
  const bool fast = seed % 2 == 0;
  const std::string_view layout = std::array{"nt", "nn", "tn", "tt"}[seed / 2 % 4];
  const auto some = [&](std::int64_t most) { return fast ? 8 * dice.between(1, most / 8) : dice.between(1, most); };
  std::int64_t m = layout[0] == 'n' ? dice.between(1, 400) : some(400);
  std::int64_t n = some(400);
  std::int64_t k = some(400);
  Dims batch;
  switch (seed / 2 % 5) {
    case 1: m = layout[0] == 'n' ? dice.between(1, 16) : some(16), k = some(2048); break;
    case 2: m = some(72), n = some(72), k = 2048 + some(6000); break;
    case 3: batch = dice.one_in(2) ? Dims{dice.between(2, 5)} : Dims{dice.between(2, 3), dice.between(2, 3)}; break;
    default: break;
  }

  const DType dtype = fast ? dice.pick({f16, bf16}) : dice.pick({f32, f32, f16, bf16});
  const auto tensor = [&](DType type, std::int64_t rows, std::int64_t columns, char stored, bool broadcasts) {
    Dims shape = batch;
    for (std::int64_t& size : shape) size = broadcasts && dice.one_in(3) ? 1 : size;
    shape.insert(shape.end(), {rows, columns});
    const Tensor packed = matrix(!fast && dice.one_in(6) ? any_type(dice) : type, shape, stored);
    if (!fast) return disturbed(dice, packed);
    return dice.one_in(4) ? with_gap(packed, shape.size() - (stored == 't' ? 1 : 2), 8 * dice.between(1, 3)) : packed;
  };
  Gemm gemm{.a = tensor(dtype, m, k, layout[0], true),
            .b = tensor(dtype, k, n, layout[1], true),
            .alpha = dice.pick({1.0F, 1.0F, -0.5F, 3.0F}),
            .epilogue = random_epilogue(dice, seed, n),
            .tf32 = dice.one_in(2)};
  gemm.b.constant = dice.one_in(3);
  batch = gemm.output().shape;
  batch.resize(batch.size() - 2);
  gemm.d = tensor(dice.one_in(5) ? f32 : dtype, m, n, !fast && dice.one_in(4) ? 't' : 'n', false);
  if (dice.one_in(2)) {
    const std::int64_t rows = dice.one_in(5) ? 1 : m;
    gemm.c = tensor(gemm.d->dtype, rows, !fast && dice.one_in(5) ? 1 : n, 'n', true);
    gemm.beta = dice.pick({1.0F, -2.0F, 0.25F});
  }
  return gemm;
}

/// Draws until the reference can do it in a moment.
template <class Operation>
Operation affordable(Operation (*draw)(Dice&, int), int seed) {
  Dice dice(seed);
  while (true) {
    if (Operation drawn = draw(dice, seed); Problem(drawn).flops() <= (low_effort() ? 2e6 : 6e7)) return drawn;
  }
}

}  // namespace

Conv Layer::conv(DType dtype) const {
  return {.x = nhwc(dtype, {n, c, h, w}),
          .w = constant(nhwc(dtype, {k, c / groups, filter, filter})),
          .stride = {stride},
          .padding = {filter / 2},
          .groups = groups,
          .epilogue = {.bias = true, .residual = true, .activation = relu}};
}

Gemm Product::gemm(DType dtype) const {
  return {.a = matrix(dtype, {m, k}, layout[0]),
          .b = matrix(dtype, {k, n}, layout[1]),
          .beta = 1,
          .epilogue = {.bias = true, .activation = relu}};
}

std::vector<Layer> typical_layers() {
  if (low_effort()) {
    return {{.k = 24}, {.groups = 64}, {.groups = 8}, {.c = 3, .k = 32, .h = 12, .w = 16, .filter = 7, .stride = 2}};
  }
  return {{.k = 72, .h = 9, .w = 11},
          {.k = 40, .h = 9, .w = 11, .filter = 1},
          {.h = 9, .w = 19, .groups = 64},
          {.c = 128, .k = 128, .h = 9, .w = 11, .groups = 32},
          {.c = 3, .h = 22, .w = 40, .filter = 7, .stride = 2}};
}

std::vector<Product> typical_products() {
  if (low_effort()) return {{}};
  return {{}, {.m = 3, .k = 520}, {.m = 136, .layout = "tn"}};
}

Conv random_conv(int seed) { return affordable(draw_conv, seed); }
Gemm random_gemm(int seed) { return affordable(draw_gemm, seed); }

std::vector<Conv> small_random_convs(std::size_t count) {
  std::vector<Conv> convs;
  for (int seed = 0; convs.size() < count; ++seed) {
    if (const Conv conv = random_conv(seed); Problem(conv).flops() < 2e6 && element_count(conv.x) < 50'000)
      convs.push_back(conv);
  }
  return convs;
}

ConvBackwardData backward_data(const Conv& conv) {
  return {conv.output(), conv.w, conv.x, conv.stride, conv.padding, conv.padding_after, conv.dilation, conv.groups};
}

ConvBackwardWeight backward_weight(const Conv& conv) {
  Tensor dw = conv.w;
  dw.constant = false;
  return {conv.output(), conv.x, dw, conv.stride, conv.padding, conv.padding_after, conv.dilation, conv.groups};
}

ConvTranspose transposed(const Conv& conv) {
  const Epilogue& given = conv.epilogue;
  ConvTranspose result{.x = conv.output(),
                       .w = conv.w,
                       .stride = conv.stride,
                       .dilation = conv.dilation,
                       .groups = conv.groups,
                       .epilogue = {bool(given.scale), bool(given.bias), bool(given.residual), given.activation,
                                    given.slope, given.residual_after_activation}};
  const Dims whole = result.output().shape;
  const auto along = [](const Dims& values, std::size_t dim) {
    return values.empty() ? 0 : values[dim % values.size()];
  };
  for (std::size_t dim = 0; dim + 2 < whole.size(); ++dim) {
    result.padding.push_back(along(conv.padding, dim));
    result.padding_after.push_back(along(conv.padding_after.empty() ? conv.padding : conv.padding_after, dim));
    result.output_padding.push_back(conv.x.shape[dim + 2] + result.padding[dim] + result.padding_after[dim] -
                                    whole[dim + 2]);
  }
  result.y = conv.x;
  return result;
}

Tensor with_gap(Tensor tensor, std::size_t dim, std::int64_t gap) {
  const std::int64_t pitch = tensor.strides[dim];
  for (std::int64_t& stride : tensor.strides) {
    if (stride >= pitch) stride = stride / pitch * (pitch + gap);
  }
  return tensor;
}

Tensor misaligned(Tensor tensor) {
  tensor.alignment = size_of(tensor.dtype);
  return tensor;
}

}  // namespace strop::test
