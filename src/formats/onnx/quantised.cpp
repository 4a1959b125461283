// Quantising, and the products of what is quantised.
#include "formats/onnx/operators.hpp"
#include "strop/names.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;

/// A scale or a zero point, as it broadcasts over `x`.
Value spread_over(const Call& call, const Value& given, const Value& x) {
  if (given.count() == 1) return given.reshaped({});
  const std::int64_t axis = x.axis(call.integer("axis", 1));
  const std::int64_t block = call.integer("block_size", 0);
  if (block <= 0) {
    Dims shape(x.rank() - axis, 1);
    shape[0] = given.count();
    return given.reshaped(shape);
  }
  if (given.rank() != x.rank()) reject("its blocks have shape {}, but its input has {}", given.shape(), x.shape());
  Dims shape = given.shape();
  shape.insert(shape.begin() + axis + 1, 1);
  const Value apart = given.reshaped(shape);
  shape[axis + 1] = block;
  Dims whole = given.shape();
  whole[axis] *= block;
  return apart.expanded(shape).reshaped(whole).sliced(axis, 0, x.size(axis));
}

/// Rounds halves to even, as f32 does beside a number whose spacing is 1.
Value to_codes(const Value& quotient, const std::optional<Value>& zero, DType type) {
  if (is_real(type) || size_of(type) > 2) lack("quantising to {}", name_of(type));
  const double highest = info_of(type).largest;
  const double lowest = info_of(type).kind == TypeKind::signed_integer ? -highest - 1 : 0;
  const Value whole = quotient + 0x1.8p23 + -0x1.8p23;
  const Value moved = zero && !zero->is_all(0) ? whole + zero->as(f32) : whole;
  return applied("minimum", {applied("maximum", {moved, moved.like(lowest)}), moved.like(highest)}).as(type);
}

DType named_type(const Call& call, DType usual) {
  const std::int64_t number = call.integer("output_dtype", 0);
  if (number != 0 && !dtype_of(number)) lack("the type {}", name_of_type(number));
  return number != 0 ? dtype_of(number).value() : usual;
}

Values quantize_linear(const Call& call) {
  const Value x = call[0].as(f32);
  const std::optional<Value> zero = call.optional(2) ? std::optional(spread_over(call, call[2], x)) : std::nullopt;
  return {
      to_codes(x / spread_over(call, call[1], x).as(f32), zero, zero ? zero->dtype() : named_type(call, DType::u8))};
}

Values dequantize_linear(const Call& call) {
  Value x = call[0].as(f32);
  if (call.optional(2) && !call[2].is_all(0)) x = x - spread_over(call, call[2], x).as(f32);
  const DType type = named_type(call, call[1].dtype());
  return {(x * spread_over(call, call[1], x).as(f32)).as(type == f32 ? call.builder().narrow().value_or(f32) : type)};
}

Values dynamic_quantize_linear(const Call& call) {
  const Value x = call[0].as(f32);
  const auto bound = [&](const char* function, const char* step) {
    return applied(step, {reduced(function, x, counting(0, x.rank()), false), x.like(0)});
  };
  const Value low = bound("min", "minimum");
  const Value range = bound("max", "maximum") - low;
  const Value scale = choose(range > 0, range / x.like(255), x.like(1));
  const Value zero = to_codes(low * -1 / scale, std::nullopt, DType::u8);
  return {to_codes(x / scale, zero, DType::u8), scale, zero};
}

/// A vector has a value for each row of A, or for each column of B.
std::optional<Value> for_lines(const std::optional<Value>& given, bool of_rows) {
  if (!given || given->rank() != 1) return given;
  return given->reshaped(of_rows ? Dims{given->count(), 1} : Dims{1, given->count()});
}

std::optional<Value> zero_of(const Call& call, std::size_t input, bool of_rows) {
  return call.optional(input) && !call[input].is_all(0) ? for_lines(call[input], of_rows) : std::nullopt;
}

Values matmul_integer(const Call& call) {
  return {call.builder().node("scaled_matmul",
                              {call[0], call[1], {}, {}, zero_of(call, 2, true), zero_of(call, 3, false)})};
}

Values qlinear_matmul(const Call& call) {
  const Value product =
      call.builder().node("scaled_matmul", {call[0], call[3], for_lines(call[1], true), for_lines(call[4], false),
                                            zero_of(call, 2, true), zero_of(call, 5, false)});
  return {to_codes(product / for_lines(call[6], true).value().as(f32), for_lines(call[7], true), call[7].dtype())};
}

Value nibbles_of(const Value& bytes) {
  const Value column = bytes.reshaped({bytes.size(0), bytes.size(1), 1});
  return joined({applied("remainder", {column, column.like(16)}), applied("floor_divide", {column, column.like(16)})},
                2)
      .reshaped({bytes.size(0), 2 * bytes.size(1)});
}

Values matmul_nbits(const Call& call) {
  const auto [k, n, bits, block] =
      std::array{call.integer("K", 0), call.integer("N", 0), call.integer("bits", 4), call.integer("block_size", 0)};
  if (bits != 4 && bits != 8) lack("weights of {} bits", bits);
  if (call.optional(4)) lack("a depth that g_idx permutes");
  if (std::min({k, n, block}) < 1 || call[0].size(-1) != k)
    reject("its K {}, N {} and block_size {} do not suit the shape {}", k, n, block, call[0].shape());
  const std::int64_t blocks = (k - 1) / block + 1;
  const auto by_column = [n = n](const Value& given) { return given.reshaped({n, given.count() / n}); };
  const auto turned = [](const Value& lines, std::int64_t count) {
    return lines.sliced(1, 0, count).transposed({1, 0});
  };
  const Value scales = turned(by_column(call[2]), blocks);
  const bool has_codes = call.optional(3) && !is_real(call[3].dtype());
  std::optional<Value> zeros;
  if (has_codes) zeros = turned(bits == 4 ? nibbles_of(by_column(call[3])) : by_column(call[3]), blocks);
  if (!has_codes && bits == 8) zeros = call[1].like(128);
  const Value a = call.builder().alike({call[0], scales})[0];
  Value y =
      call.builder().node("scaled_matmul", {a, turned(by_column(call[1]), (k * bits + 7) / 8), {}, scales, {}, zeros},
                          {{"packed", {bits == 4 ? 1 : 0}}, {"b_block", {block, 1}}});
  if (call.optional(3) && !has_codes) {
    // Zero points that are no codes move each weight of a block by the same amount, which meets the block's sum.
    const Value offsets =
        (y.like(bits == 4 ? 8 : 128).as(f32) - turned(by_column(call[3]), blocks).as(f32)) * scales.as(f32);
    Dims shape = a.shape();
    Dims after(shape.size());
    after.back() = blocks * block - k;
    shape.back() = blocks;
    shape.push_back(block);
    const Value padded = call.builder().node("pad", {a.as(f32)}, {{"before", Dims(after.size())}, {"after", after}});
    y = y + call.builder().node("matmul", {reduced("sum", padded.reshaped(shape), {-1}, false), offsets}).as(y.dtype());
  }
  return {call.optional(5) ? y + call[5] : y};
}

}  // namespace

void add_quantised(Operators& operators) {
  operators.insert(operators.end(), {{"QuantizeLinear", 3, "axis block_size output_dtype saturate ", quantize_linear},
                                     {"DequantizeLinear", 3, "axis block_size output_dtype ", dequantize_linear},
                                     {"DynamicQuantizeLinear", 1, "", dynamic_quantize_linear},
                                     {"MatMulInteger", 4, "", matmul_integer},
                                     {"QLinearMatMul", 8, "", qlinear_matmul},
                                     {.name = "MatMulNBits",
                                      .most_inputs = 6,
                                      .attributes = "K N accuracy_level bits block_size ",
                                      .translate = matmul_nbits,
                                      .domain = "com.microsoft"}});
}

}  // namespace strop::formats::onnx
