// Convolutions, matrix products and attention.
#include <cmath>

#include "formats/onnx/operators.hpp"

namespace strop::formats::onnx {
namespace {

using detail::reject;

Value matmul(const Value& a, const Value& b) {
  const Values both = a.builder().alike({a, b});
  return a.builder().node("matmul", {both[0], both[1]});
}

Dims taps_of(const Value& w) { return {w.shape().begin() + w.axis(2), w.shape().end()}; }

Values convolved(const Call& call, const char* op, const std::pair<Dims, Dims>& padding, Attributes settings = {}) {
  const auto narrowed = [&](const Value& x) {
    return x.dtype() == f32 ? x.as(call.builder().narrow().value_or(f32)) : x;
  };
  settings.insert(settings.end(), {{"stride", call.integers("strides")},
                                   {"padding", padding.first},
                                   {"padding_after", padding.second},
                                   {"dilation", call.integers("dilations")},
                                   {"groups", {call.integer("group", 1)}}});
  const Value y = call.builder().node(op, {narrowed(call[0]), narrowed(call[1])}, settings);
  return {call.optional(2) ? y + over_channels(call[2], y) : y};
}

Values conv_transpose(const Call& call) {
  const Dims taps = taps_of(call[1]);
  auto [before, after] = padding_of(call, taps);
  const Dims strides = call.integers("strides", Dims(taps.size(), 1));
  const Dims dilations = call.integers("dilations", Dims(taps.size(), 1));
  Dims extra = call.integers("output_padding", Dims(taps.size()));
  const Dims wanted = call.integers("output_shape");
  if (extra.size() != taps.size() || (!wanted.empty() && wanted.size() < taps.size()) ||
      std::ranges::max(call[0].shape()) > 1 << 30)
    reject("its output_padding {} or output_shape {} does not suit the shape {}", extra, wanted, call[0].shape());
  const std::string mode = call.text("auto_pad", "NOTSET");
  for (std::size_t dim = 0; dim < taps.size() && (!wanted.empty() || mode.starts_with("SAME")); ++dim) {
    const std::int64_t size = call[0].shape()[dim + 2];
    const std::int64_t whole = strides[dim] * (size - 1) + extra[dim] + (taps[dim] - 1) * dilations[dim] + 1;
    const std::int64_t surplus =
        whole - (wanted.empty() ? size * strides[dim] : wanted[wanted.size() - taps.size() + dim]);
    const std::int64_t total = std::max<std::int64_t>(surplus, 0);
    extra[dim] += total - surplus;
    before[dim] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    after[dim] = total - before[dim];
  }
  return convolved(call, "conv_transpose", {before, after}, {{"output_padding", extra}});
}

Values gemm(const Call& call) {
  const auto operand = [&](std::size_t at, const char* flag) {
    Dims order = counting(0, call[at].rank());
    if (call.integer(flag, 0) != 0) std::swap(order[call[at].axis(-2)], order.back());
    return call[at].transposed(order);
  };
  const Value product = matmul(operand(0, "transA"), operand(1, "transB")) * call.real("alpha", 1);
  return {call.optional(2) && call.real("beta", 1) != 0 ? product + call[2] * call.real("beta", 1) : product};
}

/// A tensor with a letter for each dimension.
struct Term {
  Value value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  std::string those(const std::function<bool(char)>& test) const {
    std::string chosen;
    std::ranges::copy_if(letters, std::back_inserter(chosen), test);
    return chosen;
  }

  Dims places(std::string_view chosen) const {
    Dims dims;
    for (const char letter : chosen) dims.push_back(static_cast<std::int64_t>(letters.find(letter)));
    return dims;
  }

  Term summed_to(const std::function<bool(char)>& stays) const {
    const Dims axes = places(those(std::not_fn(stays)));
    return axes.empty() ? *this : Term{reduced("sum", value, axes, false), those(stays)};
  }

  /// With the batch's dimensions, and then one for the rows and one for the columns.
  Value as_matrices(const std::string& batch, const std::string& rows, const std::string& columns) const {
    const Value turned = value.transposed(places(batch + rows + columns));
    Dims shape(turned.shape().begin(), turned.shape().begin() + std::ssize(batch));
    const std::int64_t middle = std::ssize(batch) + std::ssize(rows);
    shape.insert(shape.end(),
                 {volume(turned.shape(), std::ssize(batch), middle), volume(turned.shape(), middle, turned.rank())});
    return turned.reshaped(shape);
  }
};

Term contracted(Term a, Term b, const Term& result) {
  a = a.summed_to([&](char letter) { return b.has(letter) || result.has(letter); });
  b = b.summed_to([&](char letter) { return a.has(letter) || result.has(letter); });
  const std::string batch = a.those([&](char letter) { return b.has(letter) && result.has(letter); });
  const std::string depth = a.those([&](char letter) { return !result.has(letter); });
  const std::string rows = a.those([&](char letter) { return !b.has(letter); });
  const std::string columns = b.those([&](char letter) { return !a.has(letter); });
  const Value product = matmul(a.as_matrices(batch, rows, depth), b.as_matrices(batch, depth, columns));
  Dims shape(product.shape().begin(), product.shape().end() - 2);
  for (const std::int64_t dim : a.places(rows)) shape.push_back(a.value.size(dim));
  for (const std::int64_t dim : b.places(columns)) shape.push_back(b.value.size(dim));
  return {product.reshaped(shape), batch + rows + columns};
}

Values einsum(const Call& call) {
  std::string equation = call.text("equation", "");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.find('.') != std::string::npos)
    lack("the equation '{}': it needs an arrow, and no dots", equation);
  const std::size_t comma = std::min(equation.find(','), arrow);
  std::vector<Term> terms{{call[0], equation.substr(0, comma)}};
  if (comma < arrow) terms.push_back({call[1], equation.substr(comma + 1, arrow - comma - 1)});
  const Term result{call[0], equation.substr(arrow + 2)};
  for (const Term& term : terms) {
    if (term.places(term.letters) != counting(0, term.value.rank()))
      lack("the equation '{}' for the shape {}", equation, term.value.shape());
  }
  const Term whole = terms.size() == 2 ? contracted(terms[0], terms[1], result)
                                       : terms[0].summed_to([&](char letter) { return result.has(letter); });
  if (!std::ranges::is_permutation(whole.letters, result.letters))
    reject("its equation '{}' gives letters that it does not take", equation);
  return {whole.value.transposed(whole.places(result.letters))};
}

/// Batch, heads, length, depth.
Value with_heads(const Value& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1) reject("it has {} heads, and an input of shape {}", heads, x.shape());
  return x.reshaped({x.size(0), x.size(1), heads, x.size(2) / heads}).transposed({0, 2, 1, 3});
}

Value like_input(const Value& y, const Value& x) {
  return x.rank() == 4 ? y : y.transposed({0, 2, 1, 3}).reshaped({y.size(0), y.size(2), y.size(1) * y.size(3)});
}

Values attention(const Call& call) {
  if (call.real("softcap", 0) != 0) lack("a softcap");
  if (call.wants(3)) lack("the scores as an output");
  Builder& builder = call.builder();
  const Value q = with_heads(call[0], call.integer("q_num_heads", 0));
  const auto cached = [&](std::size_t input) {
    const Value fresh = with_heads(call[input], call.integer("kv_num_heads", 0));
    return call.optional(input + 3) ? joined({call[input + 3], fresh}, 2) : fresh;
  };
  const Values qkv = builder.alike({q, cached(1), cached(2)});
  const std::int64_t keys = qkv[1].size(2);
  const std::int64_t past = call.optional(4) ? call[4].size(2) : 0;

  std::optional<Value> mask = call.optional(3);
  if (mask && mask->size(-1) < keys) {
    const double hidden = is_real(mask->dtype()) ? -INFINITY : 0;
    Dims shape = mask->shape();
    shape.back() = keys - shape.back();
    mask = joined({*mask, mask->like(hidden).expanded(shape)}, -1);
  }
  const bool causal = call.integer("is_causal", 0) != 0 || call.integer("right_window_size", -1) == 0;
  const std::int64_t left = call.integer("left_window_size", -1);
  const bool follows_keys = past != 0 || call.optional(6);
  if (causal && past != 0 && past + q.size(2) != keys)
    lack("a causal mask after past keys, with more or fewer new keys than queries");
  if (!causal && (left != call.integer("right_window_size", -1) || (left >= 0 && follows_keys)))
    lack("this window without a causal mask");
  const Attributes settings{{"causal",
                             {},
                             !causal        ? ""
                             : follows_keys ? "bottom_right"
                                            : "top_left"},
                            {"window", {left + 1}}};
  const Scalars scale = call.has("scale") ? Scalars{{"scale", call.real("scale", 1)}} : Scalars();
  return {
      like_input(builder.node("attention", {qkv[0], qkv[1], qkv[2], mask, call.optional(6)}, settings, scale), call[0]),
      qkv[1], qkv[2]};
}

Values rotary_embedding(const Call& call) {
  const Value x = with_heads(call[0], call.integer("num_heads", 0));
  const std::int64_t depth =
      call.integer("rotary_embedding_dim", 0) != 0 ? call.integer("rotary_embedding_dim", 0) : x.size(3);
  const std::int64_t half = depth / 2;
  const bool interleaved = call.integer("interleaved", 0) != 0;
  const auto paired = [&](const Value& first, const Value& second) {
    if (!interleaved) return joined({first, second}, 3);
    const Dims each{first.size(0), first.size(1), first.size(2), half, 1};
    return joined({first.reshaped(each), second.reshaped(each)}, 4).reshaped({each[0], each[1], each[2], depth});
  };
  const auto table = [&](std::size_t input) {
    const Value rows =
        call.optional(3) ? call.builder().node("gather", {call[input], call[3]}, {{"checked", {1}}}) : call[input];
    const Value shared = rows.sliced(-1, 0, half).reshaped({rows.size(0), 1, rows.size(1), half});
    return paired(shared, shared);
  };
  const Value part = x.sliced(3, 0, depth);
  const Value first = interleaved ? part.sliced(3, 0, depth, 2) : part.sliced(3, 0, half);
  const Value second = interleaved ? part.sliced(3, 1, depth, 2) : part.sliced(3, half, depth);
  const Value turned = part * table(1) + paired(applied("negate", {second}), first) * table(2);
  return {like_input(joined({turned, x.sliced(3, depth, x.size(3))}, 3), call[0])};
}

}  // namespace

void add_products(Operators& operators) {
  operators.insert(operators.end(),
                   {{"Conv", 3, "auto_pad dilations group kernel_shape pads strides ",
                     [](const Call& call) { return convolved(call, "conv", padding_of(call, taps_of(call[1]))); }},
                    {"ConvTranspose", 3,
                     "auto_pad dilations group kernel_shape output_padding output_shape pads strides ", conv_transpose},
                    {"MatMul", 2, "", [](const Call& call) { return Values{matmul(call[0], call[1])}; }},
                    {"Gemm", 3, "alpha beta transA transB ", gemm},
                    {"Einsum", 2, "equation ", einsum},
                    {"Attention", 7,
                     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
                     "left_window_size right_window_size ",
                     attention},
                    {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim ", rotary_embedding}});
}

}  // namespace strop::formats::onnx
