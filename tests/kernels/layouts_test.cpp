// Convolutions that the fast families take only after a copy of their tensors.
#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"

namespace strop::test {
namespace {

class Layouts : public Conformance {
 protected:
  /// At low effort, where each kind of problem costs compilations, only the first is run in the other directions too.
  void check_directions(const std::vector<Conv>& convs) {
    std::vector<Case> cases;
    for (const Conv& conv : convs) {
      cases.emplace_back(conv, Data::integers);
      if (low_effort() && &conv != convs.data()) continue;
      cases.emplace_back(backward_weight(conv), Data::integers);
      cases.emplace_back(transposed(conv), Data::integers);
      if (!low_effort()) cases.emplace_back(backward_data(conv), Data::integers);
    }
    check(cases);
  }
};

Conv channels_first(Conv conv) {
  for (Tensor* tensor : {&conv.x, &conv.w}) tensor->strides = row_major(tensor->dtype, tensor->shape).strides;
  return conv;
}

Conv with_varying_weights(Conv conv) {
  conv.w.constant = false;
  return conv;
}

Conv patches(std::int64_t side, std::int64_t h, std::int64_t w) {
  Conv conv = Layer{.c = 3, .k = 24, .h = h, .w = w, .filter = side, .stride = side}.conv();
  conv.padding = {0};
  return conv;
}

// The planes allow accesses of 8, 4, 2 and 1 elements, and the channels fill one tile and part of the next.
TEST_P(Layouts, ChannelsFirst) {
  std::vector<Conv> convs;
  for (const std::int64_t w : {8, 4, 6, 7}) convs.push_back(channels_first(Layer{.c = 72, .k = 8, .w = w}.conv()));
  convs.push_back(with_varying_weights(convs.back()));
  if (!low_effort()) {
    for (const Layer& layer : typical_layers()) convs.push_back(channels_first(layer.conv(bf16)));
    for (const std::int64_t w : {8, 6, 7}) {
      convs.push_back(channels_first(Layer{.c = 40, .k = 36, .h = 9, .w = w}.conv(f32)));
      convs.back().tf32 = true;
    }
    convs.push_back({.x = row_major(f16, {2, 24, 300}), .w = row_major(f16, {16, 24, 5}), .dilation = {3}});
    convs.push_back({.x = row_major(f16, {1, 16, 4, 5, 6}), .w = row_major(f16, {8, 16, 3, 3, 3}), .padding = {1}});
  }
  check_directions(convs);
}

TEST_P(Layouts, OddChannels) {
  std::vector<Conv> convs{Layer{.c = 45, .k = 13}.conv(), Layer{.c = 3, .k = 13, .h = 19, .w = 17}.conv()};
  if (!low_effort()) {
    convs.push_back(with_varying_weights(Layer{.c = 90, .k = 45}.conv()));
    convs.push_back(Layer{.c = 1, .k = 3, .h = 31, .w = 33}.conv());
    convs.push_back(Layer{.c = 131, .k = 3, .stride = 2}.conv(bf16));
    convs.push_back(channels_first(convs[0]));
  }
  check_directions(convs);
}

TEST_P(Layouts, DepthwiseWithItsOutputAndEpiloguePadded) {
  std::vector<Case> cases;
  for (const std::int64_t groups : {58, 68, 7, 70}) {
    Conv conv = Layer{.c = groups, .k = groups, .h = 5, .w = groups % 8 + 2, .groups = groups}.conv();
    conv.epilogue.scale = true;
    for (const Conv& each : {conv, channels_first(conv)}) {
      cases.emplace_back(each, Data::integers).share("residual", "y");
      cases.emplace_back(each, Data::integers).share("residual", "x");
      Conv widened = each;
      widened.y = each.output();
      widened.y->dtype = f32;
      cases.emplace_back(widened, Data::integers);
      if (low_effort()) continue;
      cases.emplace_back(with_varying_weights(each), Data::random);
      cases.emplace_back(transposed(each), Data::integers);
      cases.emplace_back(backward_weight(each), Data::integers);
    }
  }
  check(cases);
}

TEST_P(Layouts, MisalignedReversedAndBroadcast) {
  const Conv plain = Layer{.c = 72, .k = 8}.conv();
  std::vector<Case> cases;
  for (const Conv& packed : {plain, channels_first(plain)}) {
    std::vector<Tensor> inputs{misaligned(packed.x), with_gap(packed.x, 2, 3)};
    for (const int factor : {-1, 0}) {
      for (const std::size_t dim : {1, 3}) inputs.emplace_back(misaligned(packed.x)).strides[dim] *= factor;
    }
    Conv conv = packed;
    conv.y = plain.output();
    for (const Tensor& x : inputs) {
      conv.x = x;
      cases.emplace_back(conv, Data::integers);
    }
  }
  check(cases);
}

TEST_P(Layouts, Patches) {
  std::vector<Conv> convs{channels_first(patches(4, 9, 22)), patches(4, 8, 24)};
  if (!low_effort()) {
    for (const Conv& conv : {patches(14, 42, 28), patches(16, 32, 48), with_varying_weights(patches(3, 10, 11))}) {
      convs.insert(convs.end(), {conv, channels_first(conv)});
    }
  }
  check_directions(convs);
}

TEST_P(Layouts, WindowsOfSeveralPatches) {
  Conv scaled = patches(18, 9, 27);
  scaled.stride = scaled.padding = {9};
  scaled.epilogue.scale = true;
  std::vector<Conv> convs{scaled};
  if (!low_effort()) {
    Conv stem = patches(6, 10, 14);
    stem.stride = stem.padding = {2};
    stem.padding_after = {0, 4};
    const Conv spectrum{.x = row_major(f16, {2, 1, 1000}), .w = row_major(f16, {66, 1, 64}), .stride = {16}};
    const Conv tubelets{
        .x = row_major(bf16, {1, 3, 4, 10, 20}), .w = row_major(bf16, {16, 3, 4, 10, 10}), .stride = {2, 10, 10}};
    convs.insert(convs.end(), {channels_first(scaled), stem, spectrum, tubelets});
  }
  check_directions(convs);
}

STROP_TEST_ON_GPU(Layouts);

}  // namespace
}  // namespace strop::test
