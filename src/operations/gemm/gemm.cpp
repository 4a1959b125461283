#include "strop/gemm.hpp"

#include <array>

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/operation.hpp"

namespace strop {
namespace {

using namespace detail;

/// Adds a dimension of size 1 that has `after` dimensions behind it.
void insert_unit(Tensor& tensor, std::ptrdiff_t after) {
  tensor.shape.insert(tensor.shape.end() - after, 1);
  tensor.strides.insert(tensor.strides.end() - after, 0);
}

/// A and B as matrices over one batch shape, and D with the dimensions that the caller sees.
struct Product {
  Tensor a;
  Tensor b;
  Tensor d;
};

Dims batch_shape(const Tensor& a, const Tensor& b) {
  const std::size_t rank = std::max(a.shape.size(), b.shape.size());
  Dims batch(rank - 2);
  for (std::size_t dim = 0; dim < batch.size(); ++dim) {
    const auto size = [&](const Tensor& tensor) {
      return dim + tensor.shape.size() < rank ? 1 : tensor.shape[dim + tensor.shape.size() - rank];
    };
    if (size(a) != size(b) && size(a) != 1 && size(b) != 1) {
      reject("gemm: the batch dimensions of a {} and b {} do not broadcast", a.shape, b.shape);
    }
    batch[dim] = size(a) == 1 ? size(b) : size(a);
  }
  return batch;
}

Product product_of(const Gemm& gemm) {
  Tensor a = validated({"gemm", "a"}, gemm.a);
  Tensor b = validated({"gemm", "b"}, gemm.b);
  if (a.shape.empty() || b.shape.empty()) {
    reject("gemm: a has shape {} and b has {}, but each needs at least one dimension", a.shape, b.shape);
  }
  if (a.shape.size() == 1) insert_unit(a, 1);
  if (b.shape.size() == 1) insert_unit(b, 0);
  const std::int64_t m = a.shape.end()[-2];
  const std::int64_t k = a.shape.back();
  const std::int64_t n = b.shape.back();
  if (b.shape.end()[-2] != k) reject("gemm: a has {} columns, but b has {} rows", k, b.shape.end()[-2]);

  const Dims batch = batch_shape(a, b);
  const auto batched = [&batch](std::initializer_list<std::int64_t> matrix) {
    Dims shape = batch;
    shape.insert(shape.end(), matrix);
    return shape;
  };
  Dims shape = batch;
  if (gemm.a.shape.size() > 1) shape.push_back(m);
  if (gemm.b.shape.size() > 1) shape.push_back(n);
  if (gemm.d && gemm.d->shape != shape) reject("gemm: d has shape {}, but the product gives {}", gemm.d->shape, shape);
  Tensor d = validated({"gemm", "d"}, gemm.d ? *gemm.d : Tensor{a.dtype, std::move(shape)});
  if (batch.empty()) return {std::move(a), std::move(b), std::move(d)};
  return {broadcast({"gemm", "a"}, std::move(a), batched({m, k})),
          broadcast({"gemm", "b"}, std::move(b), batched({k, n})), std::move(d)};
}

double gemm_flops(const Problem& problem) {
  return 2.0 * static_cast<double>(element_count(problem.tensor("d"))) *
         static_cast<double>(problem.tensor("a").shape.back());
}

bool gemm_has_layout(const Problem& problem, std::string_view layout) {
  const auto stored = [](const Tensor& tensor, char letter) {
    const auto last = static_cast<std::int64_t>(tensor.shape.size()) - 1;
    return (letter == 'n' && has_order(tensor, {last - 1, last})) ||
           (letter == 't' && has_order(tensor, {last, last - 1}));
  };
  return layout.size() == 2 && stored(problem.tensor("a"), layout[0]) && stored(problem.tensor("b"), layout[1]);
}

Problem make_gemm(const Description& given) {
  return Gemm{given.tensor("a"),
              given.tensor("b"),
              given.optional("c"),
              given.optional("d"),
              given.scalar("alpha").value_or(1),
              given.scalar("beta"),
              given.epilogue(),
              given.flag("tf32")};
}

constexpr auto gemm_operands = std::to_array<OperandSchema>(
    {{"a"}, {.name = "b", .preparable = true}, {.name = "c", .may_be_output = true}, {"bias"}, {"d"}});
constexpr auto gemm_attributes = std::to_array<AttributeSchema>(
    {{"activation", AttributeSchema::Kind::word}, {"tf32", AttributeSchema::Kind::flag}});
constexpr auto gemm_scalars = std::to_array<std::string_view>({"alpha", "beta", "slope"});
constexpr auto gemm_layouts = std::to_array<LayoutSchema>({{"nn", 2}, {"nt", 2}, {"tn", 2}, {"tt", 2}});

}  // namespace

namespace detail {

extern constexpr Schema gemm_schema{.name = "gemm",
                                    .operands = gemm_operands,
                                    .attributes = gemm_attributes,
                                    .scalars = gemm_scalars,
                                    .layouts = gemm_layouts,
                                    .make = make_gemm,
                                    .flops = gemm_flops,
                                    .has_layout = gemm_has_layout,
                                    .dimensions = [](const Problem&) { return 2; }};

}  // namespace detail

Tensor Gemm::output() const { return product_of(*this).d; }

Gemm::operator Problem() const {
  if (epilogue.scale) reject("gemm: the epilogue has a scale, but a GEMM takes only alpha");
  if (epilogue.residual) reject("gemm: the epilogue has a residual, but a GEMM takes it as c");
  Product product = product_of(*this);
  const auto as_matrix = [this](Tensor tensor) {
    if (b.shape.size() == 1) insert_unit(tensor, 0);
    if (a.shape.size() == 1) insert_unit(tensor, 1);
    return tensor;
  };
  const float weight = beta.value_or(c ? 1 : 0);
  const std::int64_t n = product.b.shape.back();

  ProblemBuilder problem(gemm_schema);
  problem.input("a", std::move(product.a));
  problem.input("b", std::move(product.b));
  if (c) {
    Tensor addend = broadcast({"gemm", "c"}, validated({"gemm", "c"}, *c), product.d.shape);
    if (weight != 0) problem.input("c", as_matrix(std::move(addend)));
  } else if (weight != 0) {
    problem.input("c", as_matrix(product.d));
  }
  problem.channel_vector("bias", epilogue.bias, n, product.d.dtype);
  problem.output("d", as_matrix(std::move(product.d)));
  problem.scalar("alpha", alpha);
  if (weight != 0) problem.scalar("beta", weight);
  problem.activation(epilogue);
  problem.tf32(tf32);
  return problem.finish();
}

}  // namespace strop
