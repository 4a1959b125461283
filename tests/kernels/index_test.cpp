// The operations that move or count elements, and programs with integers.
#include <fmt/format.h>

#include <cmath>

#include "kernels/layers.hpp"
#include "operations/list.hpp"
#include "strop/plugin/element.hpp"
#include "strop/plugin/integers.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

constexpr DType i32 = DType::i32;
constexpr DType i64 = DType::i64;

Problem typed_program(const std::string& program, const Tensor& x, const std::vector<Tensor>& operands, DType out) {
  detail::Description description{"pointwise", {{"x", x}, {"out", {out, x.shape}}}, {{"program", {}, program}}};
  for (std::size_t index = 0; index < operands.size(); ++index)
    description.operands.push_back({fmt::format("arg{}", index), operands[index]});
  return detail::make_problem(description);
}

TEST(IndexProblems, HaveOneFormWithTheAxisLast) {
  const Gather embedding{{f16, {100, 8}}, {i64, {2, 3}}};
  EXPECT_EQ(embedding.output().shape, (Dims{2, 3, 8}));
  EXPECT_EQ(Problem(embedding).key(),
            "gather x=f16[6,8,100|0,1,8]@16 indices=i64[6,8,1|1,0,0]@16 y=f16[6,8,1|8,1,0]@16 axis=-1 elements=1");
  EXPECT_EQ((Gather{{f32, {4, 5, 6}}, {i32, {}}, 1}.output().shape), (Dims{4, 6}));
  EXPECT_EQ((Gather{{f32, {4, 5}}, {i32, {1, 9}}, 1, true}.output().shape), (Dims{4, 9}));
  EXPECT_EQ((Pad{channels_last(f32, {2, 8, 4, 4}), {1, 2}, {0, -1}}.output()), channels_last(f32, {2, 8, 5, 5}));
  EXPECT_EQ((Cumsum{{DType::boolean, {3}}}.output().dtype), i64);
  expect_row("cumsum m=4 n=6 axis=-1", Cumsum{{f32, {4, 6}}});
}

TEST(IndexProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {4, 6}};
  EXPECT_ERROR(Problem(Gather{x, x}), invalid_argument, "gather: indices has type f32, but must be i32 or i64");
  EXPECT_ERROR(Problem(Gather{x, {i32, {3}}, 2}), invalid_argument, "no axis 2");
  EXPECT_ERROR(Problem(Gather{x, {i32, {3}}, 0, true}), invalid_argument, "needs the rank of x");
  EXPECT_ERROR(Problem(Gather{x, {i32, {3, 5}}, 0, true}), invalid_argument, "does not broadcast");
  EXPECT_ERROR(Problem(Gather{{DType::f64, {4}}, {i32, {3}}}), invalid_argument, "x has type f64");
  EXPECT_ERROR(Problem(Scatter{x, {i32, {2}}, {f32, {2, 5}}}), invalid_argument, "off axis 0 must match x");
  EXPECT_ERROR(Problem(Scatter{x, {i32, {3}}, {f32, {2, 6}}}), invalid_argument, "each of the 2 updates");
  EXPECT_ERROR(Problem(Scatter{x, {i32, {2}}, {f16, {2, 6}}}), invalid_argument, "updates has type f16, but x has f32");
  EXPECT_ERROR(Problem(Pad{x, {1, 1, 1}}), invalid_argument, "before has 3 values");
  EXPECT_ERROR(Problem(Pad{x, {-4}}), invalid_argument, "cannot gain -4 and -4");
  EXPECT_ERROR(Problem(Pad{{f32, {0}}, {1}, {}, PadMode::edge}), invalid_argument, "nothing to repeat");
  EXPECT_ERROR(Problem(Range{3, INT64_MAX}), invalid_argument, "do not fit i64");
  EXPECT_ERROR(Problem(Cumsum{.x = {i32, {3}}, .y = Tensor{f32, {3}}}), invalid_argument, "y has type f32");
  EXPECT_ERROR(Problem(Pointwise{.x = {i32, {3}}, .activation = relu}), invalid_argument, "with integers");
}

DType any_element_type(Dice& dice) { return dice.pick({f32, f16, DType::boolean, i64}); }

/// Kernels move the widest vectors on packed tensors.
Tensor view_in(Dice& dice, DType dtype, const Dims& shape) {
  Tensor tensor = dice.one_in(2) ? row_major(dtype, shape) : any_view(dice, f32, shape);
  tensor.dtype = dtype;
  if (tensor.alignment != full_alignment) tensor.alignment = size_of(dtype);
  return tensor;
}

Dims some_shape(Dice& dice) {
  Dims shape(dice.between(1, 4));
  for (std::int64_t& size : shape) size = dice.pick({1, 2, 3, 8});
  shape[dice.between(0, std::ssize(shape) - 1)] = dice.pick({5, 48, 300});
  return shape;
}

Problem random_move(Dice& dice) {
  const DType dtype = any_element_type(dice);
  const Tensor x = view_in(dice, dtype, some_shape(dice));
  const std::int64_t axis = dice.between(0, std::ssize(x.shape) - 1);
  Dims changed = x.shape;
  changed[axis] = dice.pick({1, 4, 70});
  Dims some = changed;
  for (std::int64_t dim = 0; dim < std::ssize(some); ++dim) some[dim] = dim != axis && dice.one_in(2) ? 1 : some[dim];
  const auto indices = [&](const Dims& shape) { return view_in(dice, dice.pick({i32, i64}), shape); };
  const auto with_any_output = [&](auto typed) -> Problem {
    if (dice.one_in(3)) typed.y = view_in(dice, typed.output().dtype, typed.output().shape);
    return typed;
  };
  const auto amounts = [&] {
    Dims list(dice.between(1, std::ssize(x.shape)));
    for (std::int64_t& amount : list) amount = dice.pick({0, 0, 1, 8, 11});
    return list;
  };
  switch (dice.between(0, 6)) {
    case 0: return with_any_output(Gather{x, indices({3, 2}), axis});
    case 1: return with_any_output(Gather{x, indices(some), axis, true});
    case 2: return with_any_output(Scatter{x, indices({changed[axis]}), view_in(dice, dtype, changed), axis});
    case 3: return with_any_output(Scatter{x, indices(some), view_in(dice, dtype, changed), axis});
    case 4: return with_any_output(Cumsum{x, axis});
    default: return with_any_output(Pad{x, amounts(), amounts(), static_cast<PadMode>(dice.between(0, 3)), -2.5F});
  }
}

Problem random_typed_program(Dice& dice) {
  const Dims shape = some_shape(dice);
  const auto any_type = [&] { return dice.pick({f32, f16, DType::boolean, DType::u8, DType::i16, i32, i64}); };
  const char* const program =
      dice.pick({"subtract($0,arg0);multiply($1,$0);to_i8($2);maximum($3,-7)", "less($0,arg0);select($1,$0,0.25)",
                 "add(arg0,2);floor_divide($0,$1);remainder($0,-3);add($2,$3)",
                 "to_f32($0);tanh($1);multiply($2,200);add($3,arg0);to_i32($4)",
                 "equal($0,arg0);negate($0);abs(arg0);select($1,$2,$3);to_u16($4)"});
  return typed_program(program, view_in(dice, any_type(), shape),
                       {view_in(dice, any_type(), dice.one_in(3) ? Dims{1} : shape)}, any_type());
}

class Indexing : public Layers {
 protected:
  using Numbers = std::vector<long double>;

  /// Every family and the reference give these numbers, exactly.
  void expect_numbers(const Problem& problem, const std::map<std::string, Numbers>& inputs, const Numbers& wanted) {
    const auto bytes_of = [](DType dtype, const Numbers& numbers) {
      std::vector<std::byte> bytes(numbers.size() * size_of(dtype));
      for (std::int64_t at = 0; at < std::ssize(numbers); ++at) {
        if (is_real(dtype)) plugin::store_element(dtype, bytes.data(), at, static_cast<float>(numbers[at]));
        if (!is_real(dtype)) plugin::store_integer(dtype, bytes.data(), at, static_cast<long long>(numbers[at]));
      }
      return bytes;
    };
    const Operand& output = problem.operands().back();
    const auto plans = sample({problem}, 1);
    for (const Plan& plan : plans[0]) {
      HostData data{{output.name, {}}};
      for (const auto& [name, numbers] : inputs) data[name] = bytes_of(problem.tensor(name).dtype, numbers);
      EXPECT_EQ(subject().verify(plan, &data).reason, "") << describe(plan);
      EXPECT_EQ(data[output.name], bytes_of(output.tensor.dtype, wanted)) << describe(plan);
    }
  }
};

TEST_P(Indexing, MatchesTheReferenceOnAnyView) {
  match_reference({Gather{{f32, {0, 4}}, {i32, {3}}}, Gather{{f32, {3, 4}}, {i32, {0}}},
                   Scatter{{f32, {3, 4}}, {i32, {0}}, {f32, {0, 4}}}, Scatter{{f32, {0, 4}}, {i32, {2}}, {f32, {2, 4}}},
                   Scatter{{f16, {2, 3, 40, 64}}, {i64, {2, 1, 5, 1}}, {f16, {2, 3, 5, 64}}, 2},
                   Pad{{f32, {2, 0}}, {1}}, Pad{{f32, {}}}, Pad{{f16, {4, 32}}, {8}, {-8}, PadMode::wrap}, Range{0},
                   Range{1000, -5, 3, Tensor{i32, {1000}, {2}}}, Cumsum{{f32, {3, 0}}}, Cumsum{{bf16, {2, 9000}}}},
                  random_move);
}

TEST_P(Indexing, ProgramsWithIntegersMatchTheReference) {
  match_reference({Pointwise{{i64, {40}}}, Pointwise{.x = {f32, {64}}, .out = Tensor{DType::boolean, {64}}}},
                  random_typed_program);
}

TEST_P(Indexing, MovesBetweenLayoutsMatchTheReference) {
  const Dims shape{3, 24, 4, 10};
  const std::vector<Problem> problems{
      Pointwise{.x = nchw(f16, shape), .out = nhwc(f16, shape)},
      Pointwise{
          .x = nhwc(f32, shape), .scale = Tensor{f32, {24, 1, 1}}, .bias = nhwc(bf16, shape), .out = nchw(f16, shape)},
      Pointwise{.x = nhwc(f16, {2, 64, 4, 6}), .scale = Tensor{f32, {64, 1, 1}}, .out = nchw(f16, {2, 64, 4, 6})},
      Pointwise{.x = column_major(bf16, {6, 7}), .out = row_major(DType::u8, {6, 7})}};
  for (const std::vector<Plan>& plans : sample(problems, 4)) {
    for (const Plan& plan : plans) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
  }
}

TEST_P(Indexing, AnIndexOutOfRangeHasADefinedResult) {
  const Tensor x{f32, {3}};
  expect_numbers(Gather{x, {i64, {6}}}, {{"x", {1, 2, 3}}, {"indices", {-1, -3, -4, 3, INT64_MAX, INT64_MIN}}},
                 {3, 1, 0, 0, 0, 0});
  expect_numbers(Scatter{x, {i64, {5}}, {f32, {5}}},
                 {{"x", {1, 2, 3}}, {"indices", {2, 3, -1, INT64_MIN, 0}}, {"updates", {4, 5, 6, 7, 8}}}, {8, 2, 6});
}

TEST_P(Indexing, PaddingRangesAndSumsGiveKnownValues) {
  const Tensor x{f32, {3}};
  const std::map<std::string, Numbers> row{{"x", {1, 2, 3}}};
  expect_numbers(Pad{x, {1}, {2}, PadMode::constant, -INFINITY}, row, {-INFINITY, 1, 2, 3, -INFINITY, -INFINITY});
  expect_numbers(Pad{x, {5}, {1}, PadMode::reflect}, row, {2, 1, 2, 3, 2, 1, 2, 3, 2});
  expect_numbers(Pad{x, {2}, {-1}, PadMode::edge}, row, {1, 1, 1, 2});
  expect_numbers(Pad{x, {4}, {1}, PadMode::wrap}, row, {3, 1, 2, 3, 1, 2, 3, 1});
  expect_numbers(Range{3, INT64_MAX, -2}, {}, {INT64_MAX, INT64_MAX - 2, INT64_MAX - 4});
  expect_numbers(Cumsum{x}, {{"x", {1, INFINITY, 3}}}, {1, INFINITY, INFINITY});
  expect_numbers(Cumsum{{DType::boolean, {3}}}, {{"x", {1, 0, 255}}}, {1, 1, 2});
}

TEST_P(Indexing, IntegersAreExactAndNeverTrap) {
  const Tensor four{i64, {4}};
  const std::map<std::string, Numbers> pairs{{"x", {-7, 7, INT64_MIN, 5}}, {"arg0", {2, -2, -1, 0}}};
  expect_numbers(typed_program("floor_divide($0,arg0)", four, {four}, i64), pairs, {-4, -4, INT64_MIN, 0});
  expect_numbers(typed_program("remainder($0,arg0)", four, {four}, i64), pairs, {1, -1, 0, 0});
  expect_numbers(typed_program("add($0,1)", four, {}, i64), {{"x", {0x1p53L, -1, INT64_MAX, 0}}},
                 {0x1p53L + 1, 0, INT64_MIN, 1});
  expect_numbers(typed_program("", {f32, {4}}, {}, i64), {{"x", {-1.9L, NAN, INFINITY, -1e30L}}},
                 {-1, 0, INT64_MAX, INT64_MIN});
  expect_numbers(typed_program("", {f32, {4}}, {}, DType::boolean), {{"x", {0.5L, NAN, -0.0L, 256}}}, {1, 1, 0, 1});
}

TEST_P(Indexing, ALongCumulativeSumDoesNotDrift) {
  const std::int64_t size = low_effort() ? 1 << 13 : 1 << 20;
  std::vector<float> sums(size);
  for (std::int64_t at = 0; at < size; ++at) sums[at] = static_cast<float>(static_cast<double>(at + 1) * 0.1F);
  expect_values(Cumsum{{f32, {size}}}, {{"x", std::vector(size, 0.1F)}}, sums, 1e-6);
}

TEST_P(Indexing, TheCheckCatchesAWrongPlaceAndAWrongInteger) {
  const Tensor x{f32, {40, 16}};
  const Tensor shorter{f32, {39, 16}};
  const Tensor indices{i32, {200}};
  expect_caught(Gather{x, indices}, Gather{shorter, indices});
  expect_caught(Scatter{x, {i32, {8}}, {f32, {8, 16}}}, Scatter{x, {i32, {4}}, {f32, {4, 16}}});
  expect_caught(Pad{x, {2}, {}, PadMode::reflect}, Pad{x, {2}, {}, PadMode::edge});
  expect_caught(Cumsum{{i32, {16, 16}}}, Cumsum{{i32, {16, 16}}, 0});
  expect_caught(typed_program("multiply($0,50)", x, {}, i32), typed_program("multiply($0,50.1)", x, {}, i32));
}

STROP_TEST_ON_EACH_DEVICE(Indexing);

}  // namespace
}  // namespace strop::test
