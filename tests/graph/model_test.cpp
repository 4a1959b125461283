// The file computes `softmax(flatten(relu(conv(x, w) + bias)) @ head)` for x of batch x 2 x 3 x 3, by way of a branch
// and some arithmetic on its shape. python/tests/test_models.py has the real models.
#include <gmock/gmock.h>

#include "support/environment.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

using Models = DeviceTest;

std::filesystem::path small_onnx() { return source_directory() / "tests/fuzz/seeds/onnx"; }

/// ONNX Runtime gives these for an image of ones.
void expect_right(const Model& model, std::int64_t batch) {
  const HostArrays outputs =
      model.run({{"x", HostArray::of(f32, {batch, 2, 3, 3}, std::vector<float>(batch * 18, 1))}});
  ASSERT_EQ(outputs.at("y").shape, (Dims{batch, 3}));
  const std::span<const float> last = outputs.at("y").values<float>().last(3);
  EXPECT_THAT(std::vector(last.begin(), last.end()),
              testing::Pointwise(testing::FloatNear(1e-5), {0.5189831F, 0.3286464F, 0.1523705F}));
}

TEST_P(Models, RunAtAnySizeAndAfterSaving) {
  const TemporaryDirectory folder;
  const Model model = Model::load(small_onnx(), device());
  for (const std::int64_t batch : {2, 1}) expect_right(model, batch);
  model.save(folder / "saved");
  const Model saved = Model::load(folder / "saved", device());
  expect_right(saved, 2);
  const ModelPlan plan = saved.plan(std::array{Tensor{f32, {2, 2, 3, 3}}});
  for (const GraphStep& step : plan.graph().steps()) EXPECT_EQ(step.plan->source(), Source::named);
}

STROP_TEST_ON_EACH_DEVICE(Models);

TEST(ModelFiles, Version1StillOpens) {
  const Sandbox sandbox;
  expect_right(Model::load(source_directory() / "tests/data/model_v1.strop", sandbox.context().device("cpu")), 2);
}

TEST(ModelFiles, BadArraysAreRefused) {
  const Sandbox sandbox;
  const Model model = Model::load(small_onnx(), sandbox.context().device("cpu"));
  EXPECT_ERROR(model.run({}), invalid_argument, "the input x is missing");
  EXPECT_ERROR(model.run({{"z", {}}}), invalid_argument, "it has no input z");
  EXPECT_ERROR(model.run({{"x", {f32, {1, 2, 3, 3}}}}), invalid_argument, "x has 0 bytes, but its shape needs 72");
}

}  // namespace
}  // namespace strop::test
