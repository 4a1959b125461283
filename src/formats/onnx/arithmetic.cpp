// Elementwise operators.
#include <cmath>
#include <numbers>

#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

Value at_least(const Value& x, double low) { return applied("maximum", {x, x.like(low)}); }
Value at_most(const Value& x, double high) { return applied("minimum", {x, x.like(high)}); }

/// For formulas whose steps would lose too much in 16 bits, should they not all be fused.
template <class Formula>
Value in_f32(const Value& x, Formula formula) {
  return formula(x.as(f32)).as(x.dtype());
}

Value expm1_of(const Value& x) {
  const Value near = x * ((((x * (1.0 / 120) + 1.0 / 24) * x + 1.0 / 6) * x + 0.5) * x + 1);
  return choose(applied("abs", {x}) < 0.15, near, applied("exp", {x}) + -1);
}

/// Near zero it is 2 atanh(x / (2 + x)).
Value log1p_of(const Value& x) {
  const Value ratio = x / (x + 2);
  const Value square = ratio * ratio;
  return choose(applied("abs", {x}) < 0.15, ratio * ((square * 0.4 + 2.0 / 3) * square + 2), applied("log", {x + 1}));
}

Value softplus_of(const Value& x) { return at_least(x, 0) + log1p_of(applied("exp", {applied("abs", {x}) * -1})); }

Value with_sign_of(const Value& x, const Value& size) { return choose(x < 0, size * -1, size); }

/// The halves are multiplied last, so that nothing overflows before the result does.
Value cosh_of(const Value& x) {
  const Value root = applied("exp", {applied("abs", {x}) * 0.5});
  return root * 0.5 * root + x.like(0.5) / (root * root);
}

Value sinh_of(const Value& x) {
  const Value size = applied("abs", {x});
  const Value grown = expm1_of(size);
  return with_sign_of(x, choose(size < 9, (grown + grown / (grown + 1)) * 0.5, cosh_of(x)));
}

/// `log(1 + excess)`, or for a large `size`, where that could overflow, its limit.
Value area_of(const Value& size, const Value& excess) {
  return choose(size > 1e4, applied("log", {size}) + std::numbers::ln2, log1p_of(excess));
}

Value asinh_of(const Value& x) {
  const Value size = applied("abs", {x});
  return with_sign_of(x, area_of(size, size + x * x / (applied("sqrt", {x * x + 1}) + 1)));
}

Value acosh_of(const Value& x) { return area_of(x, x + -1 + applied("sqrt", {x + -1}) * applied("sqrt", {x + 1})); }

Value atanh_of(const Value& x) { return (log1p_of(x) - log1p_of(x * -1)) * 0.5; }

/// The angle of (x, y), for y >= 0 and x >= 0. Halving it twice leaves a short series.
Value angle_of(const Value& y, const Value& x) {
  const auto halved = [](const Value& slope) { return slope / (applied("sqrt", {slope * slope + 1}) + 1); };
  const Value slope = halved(halved(applied("minimum", {x, y}) / applied("maximum", {x, y})));
  const Value square = slope * slope;
  const Value angle = slope * (((square * (-4.0 / 7) + 0.8) * square + -4.0 / 3) * square + 4);
  return choose(x < y, angle * -1 + std::numbers::pi / 2, angle);
}

Value cosine_beside(const Value& sine) { return applied("sqrt", {(sine * -1 + 1) * (sine + 1)}); }
Value atan_of(const Value& x) { return with_sign_of(x, angle_of(applied("abs", {x}), x.like(1))); }
Value asin_of(const Value& x) { return with_sign_of(x, angle_of(applied("abs", {x}), cosine_beside(x))); }

Value acos_of(const Value& x) {
  const Value angle = angle_of(cosine_beside(x), applied("abs", {x}));
  return choose(x < 0, angle * -1 + std::numbers::pi, angle);
}

Value truncated(const Value& x) { return choose(applied("abs", {x}) < 0x1p52, x.as(DType::i64).as(x.dtype()), x); }

Value floor_of(const Value& x) {
  const Value whole = truncated(x);
  return choose(x < whole, whole + -1, whole);
}

/// Halves go to the even neighbour.
Value round_of(const Value& x) {
  const Value below = floor_of(x);
  const Value rest = x - below;
  const Value parity = below - floor_of(below * 0.5) * 2;
  return choose(rest > 0.5, below + 1, choose(rest < 0.5, below, choose(rest > 0, below + parity, x)));
}

/// ONNX's quotient of integers is rounded towards zero.
Value quotient_of(const Value& a, const Value& b) {
  if (is_real(a.dtype())) return a / b;
  const Value below = applied("floor_divide", {a, b});
  const Value is_inexact = applied("not_equal", {below * b, a});
  return below + applied("logical_and", {is_inexact, below < 0}).as(a.dtype());
}

Values power(const Call& call) {
  if (!is_real(call[0].dtype()) && (call[0].known() == nullptr || call[1].known() == nullptr))
    lack("powers of integers");
  return {
      applied("power", {call[0], is_real(call[0].dtype()) && !is_real(call[1].dtype()) ? call[1].as(f32) : call[1]})};
}

Values modulo(const Call& call) {
  if (is_real(call[0].dtype())) lack("the remainder of floats");
  return {call.integer("fmod", 0) != 0 ? call[0] - quotient_of(call[0], call[1]) * call[1]
                                       : applied("remainder", call.all())};
}

Values clip(const Call& call) {
  Value x = call[0];
  const std::optional<Value> low = call.has("min") ? x.like(call.real("min", 0)) : call.optional(1);
  const std::optional<Value> high = call.has("max") ? x.like(call.real("max", 0)) : call.optional(2);
  if (low && high && low->is_all(0) && high->is_all(6) && is_real(x.dtype()) && x.known() == nullptr)
    return {applied("relu6", {x})};
  if (low) x = applied("maximum", {x, low->reshaped({})});
  return {high ? applied("minimum", {x, high->reshaped({})}) : x};
}

Value cast_to(const Value& x, DType to) { return to == f32 && x.dtype() == x.builder().narrow() ? x : x.as(to); }

Values cast(const Call& call) {
  const std::optional<DType> to = dtype_of(call.integer("to", 0));
  if (!to) lack("the type {}", name_of_type(call.integer("to", 0)));
  return {cast_to(call[0], *to)};
}

Values dropout(const Call& call) {
  if (std::ranges::count(call.numbers(2), 1) != 0) lack("dropout for training");
  if (!call.wants(1)) return {call[0]};
  return {call[0], call.builder().known({DType::boolean, {}, {1}}).expanded(call[0].shape())};
}

Values is_infinite(const Call& call) {
  const auto equals = [&](const char* wanted, double value) {
    return applied("equal", {call[0], call[0].like(call.integer(wanted, 1) != 0 ? value : NAN)});
  };
  return {applied("logical_or", {equals("detect_negative", -INFINITY), equals("detect_positive", INFINITY)})};
}

Value folded_over(const char* op, const Values& operands) {
  Value result = operands[0];
  for (const Value& operand : std::span(operands).subspan(1)) result = applied(op, {result, operand});
  return result;
}

}  // namespace

void add_arithmetic(Operators& operators) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  const auto unary = [&](const char* name, const char* attributes, auto formula) {
    operators.push_back({name, 1, attributes, [formula](const Call& call) { return Values{formula(call, call[0])}; }});
  };
  for (const auto& [name, op] : Names{{"Abs", "abs"},
                                      {"Neg", "negate"},
                                      {"Sqrt", "sqrt"},
                                      {"Exp", "exp"},
                                      {"Log", "log"},
                                      {"Tanh", "tanh"},
                                      {"Erf", "erf"},
                                      {"Sin", "sin"},
                                      {"Cos", "cos"},
                                      {"Sigmoid", "sigmoid"},
                                      {"HardSwish", "hardswish"},
                                      {"Not", "logical_not"}})
    unary(name, "", [op = op](const Call&, const Value& x) { return applied(op, {x}); });
  for (const auto& [name, op] : Names{{"Add", "add"},
                                      {"Sub", "subtract"},
                                      {"Mul", "multiply"},
                                      {"And", "logical_and"},
                                      {"Or", "logical_or"},
                                      {"Xor", "logical_xor"},
                                      {"Equal", "equal"},
                                      {"Less", "less"},
                                      {"LessOrEqual", "less_equal"},
                                      {"Greater", "greater"},
                                      {"GreaterOrEqual", "greater_equal"}})
    operators.push_back({name, 2, "", [op = op](const Call& call) { return Values{applied(op, {call[0], call[1]})}; }});
  for (const auto& [name, op] : Names{{"Min", "minimum"}, {"Max", "maximum"}, {"Sum", "add"}})
    operators.push_back(
        {name, SIZE_MAX, "", [op = op](const Call& call) { return Values{folded_over(op, call.all())}; }});

  unary("Identity", "", [](const Call&, const Value& x) { return x; });
  unary("Relu", "",
        [](const Call&, const Value& x) { return is_real(x.dtype()) ? applied("relu", {x}) : at_least(x, 0); });
  unary("Reciprocal", "", [](const Call&, const Value& x) { return x.like(1) / x; });
  unary("Sign", "",
        [](const Call&, const Value& x) { return choose(x > 0, x.like(1), choose(x < 0, x.like(0) - x.like(1), x)); });
  unary("Floor", "", [](const Call&, const Value& x) { return floor_of(x); });
  unary("Ceil", "", [](const Call&, const Value& x) { return floor_of(x * -1) * -1; });
  unary("Round", "", [](const Call&, const Value& x) { return in_f32(x, round_of); });
  unary("Tan", "", [](const Call&, const Value& x) { return applied("sin", {x}) / applied("cos", {x}); });
  unary("Shrink", "bias lambd ", [](const Call& call, const Value& x) {
    const double bias = call.real("bias", 0);
    return choose(x < -call.real("lambd", 0.5), x + bias, choose(x > call.real("lambd", 0.5), x + -bias, x.like(0)));
  });
  unary("IsNaN", "", [](const Call&, const Value& x) { return applied("not_equal", {x, x}); });
  for (const auto& [name, formula] : {std::pair{"Log1p", &log1p_of},
                                      {"Expm1", expm1_of},
                                      {"Softplus", softplus_of},
                                      {"Sinh", sinh_of},
                                      {"Cosh", cosh_of},
                                      {"Asinh", asinh_of},
                                      {"Acosh", acosh_of},
                                      {"Atanh", atanh_of},
                                      {"Asin", asin_of},
                                      {"Acos", acos_of},
                                      {"Atan", atan_of}})
    unary(name, "", [formula = formula](const Call&, const Value& x) { return in_f32(x, formula); });
  unary("Softsign", "", [](const Call&, const Value& x) { return x / (applied("abs", {x}) + 1); });
  unary("Mish", "", [](const Call&, const Value& x) { return x * applied("tanh", {in_f32(x, softplus_of)}); });
  unary("Swish", "alpha ",
        [](const Call& call, const Value& x) { return x * applied("sigmoid", {x * call.real("alpha", 1)}); });
  unary("Gelu", "approximate ", [](const Call& call, const Value& x) {
    return applied(call.text("approximate", "none") == "tanh" ? "gelu_tanh" : "gelu", {x});
  });
  unary("LeakyRelu", "alpha ", [](const Call& call, const Value& x) {
    return call.builder().elementwise("leaky_relu", {x}, {{"slope", call.real("alpha", 0.01F)}});
  });
  unary("ThresholdedRelu", "alpha ",
        [](const Call& call, const Value& x) { return choose(x > call.real("alpha", 1), x, x.like(0)); });
  unary("HardSigmoid", "alpha beta ", [](const Call& call, const Value& x) {
    return at_most(at_least(x * call.real("alpha", 0.2F) + call.real("beta", 0.5), 0), 1);
  });
  unary("Elu", "alpha ",
        [](const Call& call, const Value& x) { return choose(x > 0, x, in_f32(x, expm1_of) * call.real("alpha", 1)); });
  unary("Celu", "alpha ", [](const Call& call, const Value& x) {
    return choose(x > 0, x, in_f32(x * (1 / call.real("alpha", 1)), expm1_of) * call.real("alpha", 1));
  });
  unary("Selu", "alpha gamma ", [](const Call& call, const Value& x) {
    return choose(x > 0, x, in_f32(x, expm1_of) * call.real("alpha", 1.67326319)) * call.real("gamma", 1.05070102);
  });

  operators.insert(
      operators.end(),
      {{"Div", 2, "", [](const Call& call) { return Values{quotient_of(call[0], call[1])}; }},
       {"Pow", 2, "", power},
       {"Mod", 2, "fmod ", modulo},
       {"Mean", SIZE_MAX, "",
        [](const Call& call) {
          return Values{folded_over("add", call.all()) * (1.0 / static_cast<double>(call.all().size()))};
        }},
       {"Where", 3, "", [](const Call& call) { return Values{choose(call[0], call[1], call[2])}; }},
       {"PRelu", 2, "", [](const Call& call) { return Values{choose(call[0] < 0, call[0] * call[1], call[0])}; }},
       {"Clip", 3, "min max ", clip},
       {"IsInf", 1, "detect_negative detect_positive ", is_infinite},
       {"Cast", 1, "to saturate round_mode ", cast},
       {"CastLike", 2, "saturate round_mode ",
        [](const Call& call) { return Values{cast_to(call[0], call[1].dtype())}; }},
       {"Dropout", 3, "ratio seed ", dropout, 0b100}});
}

}  // namespace strop::formats::onnx
