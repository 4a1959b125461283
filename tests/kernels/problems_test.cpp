// Ordinary problems: ONNX's cases, seeded random ones, and ones large enough to keep a whole device busy.
#include <nlohmann/json.hpp>

#include "formats/npy.hpp"
#include "formats/row.hpp"
#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "operations/list.hpp"
#include "runtime/text_file.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;

class Problems : public Conformance {};

Case read_onnx(const fs::path& folder) {
  const auto about = nlohmann::json::parse(detail::read_text_file(folder / "case.json"));
  const nlohmann::json& settings = about["resolved"];

  HostData inputs;
  const auto has = [&](const char* name) { return about["tensors"].contains(name); };
  const auto read = [&](const std::string& file, const std::string& operand) {
    const formats::Array array = formats::read_npy(folder / (file + ".npy"));
    Tensor tensor = row_major(f32, array.shape);
    inputs[operand] = formats::scatter(tensor, array.values);
    return tensor;
  };
  const auto matrix = [&](const std::string& file, const std::string& operand) {
    const Tensor stored = read(file, operand);
    return settings.value("trans" + file, 0) == 0 ? stored : column_major(f32, {stored.shape[1], stored.shape[0]});
  };
  const auto conv = [&]<class Kind>(const Kind& /*kind*/) {
    return Kind{.x = read("X", "x"),
                .w = read("W", "w"),
                .stride = settings["strides"],
                .padding = settings["pads_begin"],
                .padding_after = settings["pads_end"],
                .dilation = settings["dilations"],
                .groups = settings["group"],
                .epilogue = {.bias = has("B") ? read("B", "bias") : EpilogueOperand{}}};
  };
  const auto gemm = [&] {
    const float beta = has("C") ? settings.value("beta", 1.0F) : 0;
    return Gemm{.a = matrix("A", "a"),
                .b = matrix("B", "b"),
                .c = beta != 0 ? std::optional(read("C", "c")) : std::nullopt,
                .alpha = settings.value("alpha", 1.0F),
                .beta = beta};
  };
  const auto conv_transpose = [&] {
    ConvTranspose result = conv(ConvTranspose{});
    result.output_padding = settings["output_padding"].get<Dims>();
    return result;
  };
  Case result(about["op"] == "Conv"            ? Problem(conv(Conv{}))
              : about["op"] == "ConvTranspose" ? Problem(conv_transpose())
                                               : Problem(gemm()),
              Data::random);
  result.inputs = inputs;
  result.expected = formats::read_npy(folder / "Y.npy").values;
  result.note = " from " + folder.filename().string();
  return result;
}

void add_both_kinds(std::vector<Case>& cases, const Problem& problem) {
  cases.emplace_back(problem, Data::random);
  if (is_piecewise_linear(problem)) cases.emplace_back(problem, Data::integers);
}

TEST_P(Problems, OnnxCases) {
  const std::optional<fs::path> root = test_data("onnx");
  if (!root) GTEST_SKIP() << "STROP_TEST_DATA has no folder named onnx";
  std::vector<Case> cases;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(*root), {})) {
    if (!fs::is_directory(folder)) continue;
    if (low_effort() && folder.string().find("_groups") == std::string::npos &&
        folder.string().find("all_attributes") == std::string::npos) {
      continue;
    }
    cases.push_back(read_onnx(folder));
  }
  EXPECT_GE(cases.size(), low_effort() ? 5 : 68);
  check(cases);
}

TEST_P(Problems, RandomConvolutions) {
  std::vector<Case> cases;
  for (const Layer& layer : typical_layers()) add_both_kinds(cases, layer.conv());
  cases.emplace_back(Layer{.groups = 64}.conv(f32), Data::random);
  if (GetParam() == "cpu") add_both_kinds(cases, Layer{.filter = 1}.conv(f32));  // Few enough rows to be skinny.
  for (int seed = 0; seed < (low_effort() ? 4 : 80); ++seed) add_both_kinds(cases, random_conv(seed));
  check(cases, 1);
  expect_each_family_ran("conv");
}

TEST_P(Problems, RandomGemms) {
  std::vector<Case> cases;
  for (const Product& product : typical_products()) add_both_kinds(cases, product.gemm());
  for (int seed = 0; seed < (low_effort() ? 4 : 40); ++seed) add_both_kinds(cases, random_gemm(seed));
  check(cases, 1);
  expect_each_family_ran("gemm");
}

// Random problems reach a family that serves one kind of layer only a few times.
TEST_P(Problems, ManyConfigsOfTypicalLayers) {
  std::vector<Case> cases;
  for (const Layer& layer : typical_layers()) cases.emplace_back(layer.conv(), Data::integers);
  for (const Product& product : typical_products()) cases.emplace_back(product.gemm(), Data::integers);
  check(cases, 4);
}

TEST_P(Problems, HoppersDeepSteps) {
  if (device().target().architecture != "sm_90") GTEST_SKIP() << "it is for Hopper";
  std::vector<Problem> problems{Layer{.c = 128, .k = 72, .h = 15, .w = 13}.conv(),
                                Layer{.n = 1, .c = 512, .k = 80, .h = 7, .w = 7, .stride = 2, .groups = 2}.conv()};
  for (const char* layout : {"nt", "nn", "tn", "tt"})
    problems.emplace_back(Product{.m = 200, .k = 2184, .layout = layout}.gemm(bf16));
  for (const Problem& problem : problems) {
    std::vector<Ranked> deep = device().explain(problem, {.kernel = "sm90_gemm"}).ranking;
    std::erase_if(deep, [](const Ranked& each) { return each.candidate.config.integer("tile_k") != 128; });
    ASSERT_FALSE(deep.empty()) << problem.key();
    for (std::size_t index = 0; index < deep.size(); index += 1 + deep.size() / 5) {
      const std::string name = deep[index].candidate.name();
      EXPECT_EQ(device().verify(device().plan(problem, {.kernel = name})).reason, "")
          << name << " on " << problem.key();
    }
  }
}

// A persistent block must carry its pipeline from one tile to the next.
TEST_P(Problems, SeveralTilesForEachBlock) {
  if (low_effort()) GTEST_SKIP() << "too large for low effort";
  const std::int64_t units = device().target().units;
  const std::int64_t images = (units * 3 * 256 + 29 * 31 - 1) / (29 * 31);
  std::vector<Case> cases;
  for (const Layer& layer : {Layer{.n = images, .c = 16, .k = 24, .h = 29, .w = 31},
                             Layer{.n = images, .c = 32, .k = 32, .h = 29, .w = 31, .groups = 32},
                             Layer{.n = images / 2, .h = 29, .w = 31, .groups = 8},
                             Layer{.n = images, .c = 3, .k = 16, .h = 58, .w = 64, .stride = 2}}) {
    cases.emplace_back(layer.conv(bf16), Data::integers);
  }
  cases.emplace_back(Product{.m = units * 96 + 5, .n = 520, .k = 136}.gemm(bf16), Data::integers);
  check(cases, 1);
}

TEST_P(Problems, SpecialisedKernels) {
  if (GetParam() == "cpu") GTEST_SKIP() << "the CPU compiles nothing";
  std::vector<Problem> problems{Layer{.groups = 8}.conv(), Layer{.c = 3, .k = 16, .h = 12, .w = 16}.conv()};
  if (!low_effort()) {
    for (const Layer& layer : typical_layers()) {
      problems.insert(problems.end(), {layer.conv(), backward_data(layer.conv()), backward_weight(layer.conv())});
    }
    for (const Product& product : typical_products()) problems.emplace_back(product.gemm());
  }
  specialise_all();
  const std::vector<std::vector<Plan>> plans = sample(problems, 1);
  std::set<std::string> families;
  for (std::size_t index = 0; index < problems.size(); ++index) {
    ASSERT_NO_FATAL_FAILURE(check(Case(problems[index], Data::integers), plans[index]));
    for (const Plan& plan : plans[index]) {
      if (is_specialised(plan.candidate().config)) families.insert(plan.candidate().family);
    }
  }
  if (!variable("STROP_TEST_FAMILY").empty()) return;
  std::set<std::string> expected{"cuda_general", "cuda_grouped", "cuda_mma_gemm", "cuda_stem"};
  if (device().target().architecture == "sm_90") expected.insert("sm90_gemm");
  if (device().target().architecture == "sm_75") expected = {"cuda_general"};
  if (device().target().platform == "hip") expected = {"hip_general", "hip_matrix_gemm"};
  EXPECT_EQ(families, expected);
}

STROP_TEST_ON_EACH_DEVICE(Problems);

// The tuner's worker, keys and files all rely on this.
TEST(Descriptions, MakeTheProblemThatTheyDescribe) {
  std::vector<Problem> problems{
      Pointwise{.x = nhwc(f16, {2, 3, 4, 5}), .variance = Tensor{f32, {3, 1, 1}}, .activation = leaky_relu, .slope = 2},
      Merge{.keys1 = {DType::i128, {5}}, .keys2 = {DType::i128, {0}}, .descending = true}};
  for (int seed = 0; seed < 100; ++seed) {
    const Conv conv = random_conv(seed);
    problems.insert(problems.end(),
                    {conv, transposed(conv), backward_data(conv), backward_weight(conv), random_gemm(seed)});
  }
  for (const Problem& problem : problems) {
    const Problem made = detail::make_problem(detail::Description::of(problem));
    EXPECT_TRUE(formats::identical(made, problem)) << problem.key();
    EXPECT_EQ(detail::problem_of_key(problem.key()), problem);
  }
}

}  // namespace
}  // namespace strop::test
