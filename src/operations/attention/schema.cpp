// Attention. strop/plugin/attention.hpp gives the form of its problems.
#include <array>
#include <cmath>

#include "problem/builder.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

Tensor with_rank(Tensor tensor, std::size_t rank) {
  tensor.strides.insert(tensor.strides.begin(), rank - tensor.shape.size(), 0);
  tensor.shape.insert(tensor.shape.begin(), rank - tensor.shape.size(), 1);
  return tensor;
}

/// Q, K and V, each with four dimensions.
std::array<Tensor, 3> attended_tensors(const Description& given) {
  std::array<Tensor, 3> all;
  for (std::size_t at = 0; const char* name : {"q", "k", "v"}) {
    const Tensor& tensor = given.tensor(name);
    if (tensor.shape.size() < 2 || tensor.shape.size() > 4 || tensor.shape.back() == 0)
      reject("attention: {} has shape {}, but needs [batch, heads,] length and a depth above 0", name, tensor.shape);
    if (tensor.dtype != given.tensor("q").dtype)
      reject("attention: {} has type {}, but q has {}", name, name_of(tensor.dtype), name_of(given.tensor("q").dtype));
    all.at(at++) = with_rank(tensor, 4);
  }
  const auto& [q, k, v] = all;
  if (k.shape[3] != q.shape[3]) reject("attention: k has a depth of {}, but q has {}", k.shape[3], q.shape[3]);
  if (!std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin())) {
    reject("attention: v has shape {}, but up to its depth must match k, which is {}", given.tensor("v").shape,
           given.tensor("k").shape);
  }
  return all;
}

Tensor table_of(const ProblemBuilder& problem, std::string_view name, std::size_t rank, const char* meaning) {
  const Tensor& table = problem.given().tensor(name);
  if (table.dtype != DType::i32 && table.dtype != DType::i64)
    reject("attention: {} has type {}, but must be i32 or i64", name, name_of(table.dtype));
  if (table.shape.size() != rank) reject("attention: {} has shape {}, but must be {}", name, table.shape, meaning);
  return table;
}

void add_band(ProblemBuilder& problem, std::int64_t longest) {
  constexpr auto alignments = std::to_array<std::string_view>({"top_left", "bottom_right"});
  if (!problem.given().word("causal").empty()) problem.choice("causal", alignments);
  const std::int64_t window = problem.given().integer("window", 0);
  if (window < 0) reject("attention: window is {}, but cannot be negative", window);
  if (window != 0 && window < longest) problem.attribute("window", {window});
}

void add_attention_outputs(ProblemBuilder& problem, const Tensor& q, std::int64_t value_depth) {
  const Description& given = problem.given();
  const std::size_t rank =
      std::max(given.tensor("q").shape.size(), given.has("pages") ? 4 : given.tensor("k").shape.size());
  const Tensor model = dimensions_of(q, ~(only_axis(4 - rank) - 1));
  Dims shape = model.shape;
  shape.back() = value_depth;
  const Tensor usual = model.strides.back() == 1 ? packed_in_order_of(model, shape) : Tensor{q.dtype, shape};
  problem.add("y", with_rank(problem.output("y", usual), 4));
  if (!given.has("log_sum_exp")) return;
  shape.pop_back();
  const Tensor logarithms = problem.output("log_sum_exp", {f32, shape});
  if (logarithms.dtype != f32) reject("attention: log_sum_exp has type {}, but must be f32", name_of(logarithms.dtype));
  problem.add("log_sum_exp", with_rank(logarithms, 3));
}

void build_attention(ProblemBuilder& problem) {
  const Description& given = problem.given();
  auto [q, k, v] = attended_tensors(given);
  const std::optional<Tensor> pages =
      given.has("pages") ? std::optional(table_of(problem, "pages", 2, "batch, pages")) : std::nullopt;
  const std::int64_t batch = q.shape[0] != 1 ? q.shape[0] : pages ? pages->shape[0] : k.shape[0];
  const std::int64_t heads = q.shape[1] != 1 ? q.shape[1] : k.shape[1];
  if (heads != k.shape[1] && (k.shape[1] == 0 || heads % k.shape[1] != 0))
    reject("attention: q has {} heads, which is no multiple of the {} of k and v", heads, k.shape[1]);
  const auto keys_in_all = static_cast<double>(k.shape[2]) * static_cast<double>(pages ? pages->shape[1] : 1);
  q = broadcast(problem.role("q"), q, {batch, heads, q.shape[2], q.shape[3]});
  const std::int64_t largest = std::max(
      {element_count(q) / q.shape[3], std::ranges::max(q.shape), std::ranges::max(k.shape), std::ranges::max(v.shape)});
  if (std::max(keys_in_all, static_cast<double>(largest)) >= 0x1p30) {
    reject("attention: q has shape {} and v has {}, but each size, and the queries of all heads, must be below 2^30",
           q.shape, v.shape);
  }
  const auto keys = static_cast<std::int64_t>(keys_in_all);
  if (pages && keys != 0 && k.shape[0] == 0) reject("attention: pages has shape {}, but k has no page", pages->shape);
  const auto add_for_batch = [&](const char* name, const Tensor& tensor) {
    Dims shape = tensor.shape;
    shape[0] = batch;
    problem.add(name, broadcast(problem.role(name), tensor, shape));
  };

  problem.add("q", q);
  pages ? problem.add("k", k) : add_for_batch("k", k);
  pages ? problem.add("v", v) : add_for_batch("v", v);
  if (const std::optional<Tensor> mask = given.optional("mask")) {
    if (mask->dtype != DType::boolean && !is_compute_type(mask->dtype))
      reject("attention: mask has type {}, but must be bool, f32, f16 or bf16", name_of(mask->dtype));
    const std::int64_t own = mask->shape.size() == 4 ? mask->shape[0] : 1;
    const std::int64_t period = own > 1 && batch > own && batch % own == 0 ? own : batch;
    problem.add("mask", broadcast(problem.role("mask"), *mask, {period, heads, q.shape[2], keys}));
  }
  if (given.has("lengths")) add_for_batch("lengths", table_of(problem, "lengths", 1, "one for each sequence"));
  if (pages) add_for_batch("pages", *pages);
  add_attention_outputs(problem, q, v.shape[3]);
  add_band(problem, std::max(q.shape[2], keys));
  const float scale = given.scalar("scale").value_or(1 / std::sqrt(static_cast<double>(q.shape[3])));
  if (!std::isfinite(scale)) reject("attention: scale is {}, but must be finite", scale);
  problem.scalar("scale", scale);
}

std::int64_t most_keys(const Problem& problem) {
  const Operand* pages = problem.find("pages");
  return problem.tensor("k").shape[2] * (pages != nullptr ? pages->tensor.shape[1] : 1);
}

/// Of the pairs that the band leaves, with every sequence at its longest.
double attention_flops(const Problem& problem) {
  const Tensor& q = problem.tensor("q");
  const auto rows = static_cast<double>(q.shape[2]);
  const auto keys = static_cast<double>(most_keys(problem));
  const Attribute* causal = problem.data().attribute("causal");
  const Attribute* window = problem.data().attribute("window");
  const double reach = window != nullptr ? static_cast<double>(window->values[0]) : rows + keys;
  const double place = causal != nullptr && causal->text == "bottom_right" ? keys - rows : 0;
  // The pairs whose key, less their query, is below a bound: a corner, without the parts that lie off the rectangle.
  const auto below = [&](double bound) {
    const auto corner = [](double side) { return side > 0 ? side * (side - 1) / 2 : 0; };
    return corner(bound + rows) - corner(bound) - corner(bound + rows - keys) + corner(bound - keys);
  };
  const double pairs = below(place + (causal != nullptr ? 1 : reach)) - below(place + 1 - reach);
  return 2 * pairs * static_cast<double>(q.shape[0] * q.shape[1]) *
         static_cast<double>(q.shape[3] + problem.tensor("v").shape[3]);
}

double attention_bytes(const Problem& problem) {
  const Operand* pages = problem.find("pages");
  const auto held = static_cast<double>(problem.tensor("k").shape[0]);
  const double unused = pages != nullptr ? held - static_cast<double>(element_count(pages->tensor)) : 0;
  return operand_bytes(problem) - std::max(unused, 0.0) / std::max(held, 1.0) *
                                      (distinct_bytes(problem.tensor("k")) + distinct_bytes(problem.tensor("v")));
}

/// Lengths are at least half of the most, so that a time is that of real work.
std::pair<std::int64_t, std::int64_t> attention_bounds(const Problem& problem, std::string_view input) {
  if (input == "lengths") return {most_keys(problem) / 2, most_keys(problem)};
  return {0, std::max<std::int64_t>(problem.tensor("k").shape[0] - 1, 0)};
}

constexpr OperandSchema attention_operands[] = {
    {.name = "q"},
    {.name = "k"},
    {.name = "v"},
    {.name = "mask", .optional = true, .any_type = true},
    {.name = "lengths", .optional = true, .any_type = true, .domain = Domain::bounded},
    {.name = "pages", .optional = true, .any_type = true, .domain = Domain::bounded},
    {.name = "y", .output = true},
    {.name = "log_sum_exp", .output = true, .optional = true, .may_be_infinite = true}};
constexpr AttributeSchema attention_attributes[] = {{"causal", AttributeSchema::Kind::word},
                                                    {"window", AttributeSchema::Kind::integer}};
constexpr ScalarSchema attention_scalars[] = {{"scale", ScalarSchema::inferred}};

}  // namespace

extern constexpr Schema attention_schema{.name = "attention",
                                         .operands = attention_operands,
                                         .attributes = attention_attributes,
                                         .scalars = attention_scalars,
                                         .build = build_attention,
                                         .flops = attention_flops,
                                         .least_bytes = attention_bytes,
                                         .bounds = attention_bounds};

}  // namespace strop::detail
