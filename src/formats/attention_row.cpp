#include "formats/attention_row.hpp"

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/attention.hpp"

namespace strop::formats {

Problem read_attention_row(Cells& cells) {
  using Words = std::initializer_list<std::string_view>;
  const DType dtype = cells.dtype("dtype", f32);
  const DType out_dtype = cells.dtype("out_dtype", dtype);
  const bool heads_inside = cells.word("layout", "bhld", Words{"bhld", "blhd"}) == "blhd";
  const std::int64_t batch = cells.integer("batch", 1);
  const std::int64_t heads = cells.integer("heads", 1);
  const std::int64_t kv_heads = cells.integer("kv_heads", heads);
  const std::int64_t queries = cells.integer("queries");
  std::int64_t keys = cells.integer("keys", queries);
  const std::int64_t depth = cells.integer("head_dim");
  const std::int64_t value_depth = cells.integer("value_dim", depth);
  const std::int64_t page = cells.integer("page_size", 0);
  for (const std::int64_t size : {batch, heads, kv_heads, queries, keys, depth, value_depth, page}) {
    if (size < 0 || size >= 1 << 30) detail::reject("attention: a size is {}, but must be from 0 to 2^30 - 1", size);
  }

  const auto packed = [&](DType type, std::int64_t outer, std::int64_t count, std::int64_t length, std::int64_t inner) {
    if (!heads_inside) return row_major(type, {outer, count, length, inner});
    Tensor tensor = row_major(type, {outer, length, count, inner});
    std::swap(tensor.shape[1], tensor.shape[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
    return tensor;
  };
  const std::int64_t pages = page != 0 ? (keys + page - 1) / page : 1;
  const std::int64_t held = page != 0 ? page : keys;
  keys = pages * held;
  Attention attention{.q = packed(dtype, batch, heads, queries, depth),
                      .k = packed(dtype, batch * pages, kv_heads, held, depth),
                      .v = packed(dtype, batch * pages, kv_heads, held, value_depth),
                      .window = cells.integer("window", 0),
                      .y = packed(out_dtype, batch, heads, queries, value_depth),
                      .log_sum_exp = cells.flag("log_sum_exp", false)};
  const std::string causal = cells.word("causal", "0", Words{"0", "1", "0.0", "1.0", "false", "true", "bottom_right"});
  if (causal != "false" && causal[0] != '0')
    attention.causal = causal[0] == 'b' ? Causal::bottom_right : Causal::top_left;
  const std::string mask = cells.word("mask", "none", Words{"none", "padding", "bias"});
  if (mask == "padding") attention.mask = Tensor{DType::boolean, {batch, 1, 1, keys}};
  if (mask == "bias") attention.mask = Tensor{dtype, {heads, queries, keys}};
  if (cells.flag("lengths", false)) attention.lengths = Tensor{DType::i32, {batch}};
  if (page != 0) attention.pages = Tensor{DType::i32, {batch, pages}};
  if (cells.has("scale")) attention.scale = cells.real("scale", 1);
  return attention;
}

void describe_attention_row(const Problem& problem, Cells& cells) {
  const Tensor& q = problem.tensor("q");
  const Tensor& v = problem.tensor("v");
  const Operand* pages = problem.find("pages");
  const auto heads_inside = [](const Tensor& each) {
    return each.strides[1] != 0 && each.strides[1] < each.strides[2];
  };
  cells.add("layout", heads_inside(q) || heads_inside(v) ? "blhd" : "bhld");
  cells.add("batch", q.shape[0]);
  cells.add("heads", q.shape[1]);
  cells.add("kv_heads", v.shape[1]);
  cells.add("queries", q.shape[2]);
  cells.add("keys", v.shape[2] * (pages != nullptr ? pages->tensor.shape[1] : 1));
  cells.add("head_dim", q.shape[3]);
  cells.add("value_dim", v.shape[3]);
  if (pages != nullptr) cells.add("page_size", v.shape[2]);
  if (const Operand* mask = problem.find("mask")) cells.add("mask", is_real(mask->tensor.dtype) ? "bias" : "padding");
  for (const char* operand : {"lengths", "log_sum_exp"}) cells.add(operand, problem.find(operand) != nullptr ? 1 : 0);
  if (const Attribute* causal = problem.data().attribute("causal"))
    cells.add("causal", causal->text == "top_left" ? "1" : causal->text);
  if (const Attribute* window = problem.data().attribute("window")) cells.add("window", window->values[0]);
  cells.add("scale", fmt::to_string(static_cast<float>(problem.scalars()[0].value)));
}

}  // namespace strop::formats
