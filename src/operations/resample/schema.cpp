// Pooling and resizing.
#include <numeric>

#include "operations/conv/geometry.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/resample.hpp"

namespace strop::detail {
namespace {

/// Settings stop here, so that a product of two cannot overflow.
constexpr std::int64_t longest_side = std::int64_t{1} << 30;

Tensor image_of(const ProblemBuilder& problem) {
  const Tensor& x = problem.given().tensor("x");
  if (x.shape.size() < 3 || x.shape.size() > 5 ||
      std::any_of(x.shape.begin() + 2, x.shape.end(),
                  [](std::int64_t size) { return size < 1 || size > longest_side; })) {
    reject("{}: x has shape {}, but needs N, C and one to three spatial sizes from 1 to 2^30",
           problem.given().operation, x.shape);
  }
  return x;
}

/// Adds a list with a value for each spatial dimension, and gives it. Without a fallback it is required.
Dims add_list(ProblemBuilder& problem, std::string_view name, std::int64_t least, const Dims& fallback = {}) {
  const std::string& operation = problem.given().operation;
  const std::size_t rank = problem.given().tensor("x").shape.size() - 2;
  Dims values = problem.given().integers(name);
  if (values.empty()) values = fallback;
  if (values.size() == 1) values.resize(rank, values[0]);
  if (values.size() != rank)
    reject("{}: {} has {} values, but x has {} spatial dimensions", operation, name, values.size(), rank);
  if (std::ranges::min(values) < least || std::ranges::max(values) > longest_side)
    reject("{}: {} is {}, but must be from {} to 2^30", operation, name, values, least);
  problem.attribute(name, values);
  return values;
}

void add_images(ProblemBuilder& problem, const Tensor& x, Dims size) {
  size.insert(size.begin(), x.shape.begin(), x.shape.begin() + 2);
  problem.add("x", x);
  problem.add("y", problem.output("y", packed_like(x, std::move(size))));
}

/// Gives the size of the output.
Dims add_window(ProblemBuilder& problem, const Tensor& x) {
  const Dims window = add_list(problem, "window", 1);
  const Dims stride = add_list(problem, "stride", 1, window);
  const Dims before = add_list(problem, "padding", 0, {0});
  const Dims after = add_list(problem, "padding_after", 0, before);
  const Dims dilation = add_list(problem, "dilation", 1, {1});
  const bool ceil_mode = problem.given().flag("ceil_mode");
  problem.flag("ceil_mode", ceil_mode);
  Dims size;
  for (std::size_t dim = 0; dim < window.size(); ++dim) {
    const std::int64_t reach = (window[dim] - 1) * dilation[dim] + 1;
    const std::int64_t padded = before[dim] + x.shape[dim + 2] + after[dim];
    const std::int64_t room = padded - reach + (ceil_mode ? stride[dim] - 1 : 0);
    if (room < 0 || std::max(before[dim], after[dim]) >= reach) {
      reject(
          "pool: in spatial dimension {} the window reaches over {}, which must exceed the padding and fit the "
          "padded input ({} + {} + {})",
          dim, reach, before[dim], x.shape[dim + 2], after[dim]);
    }
    const std::int64_t last = room / stride[dim];
    size.push_back(last * stride[dim] < padded - after[dim] || !ceil_mode ? last + 1 : last);
  }
  return size;
}

void build_pool(ProblemBuilder& problem) {
  const Description& given = problem.given();
  const Tensor x = image_of(problem);
  const bool averages = problem.choice("function", plugin::pooling_names) == "average";
  if (given.integers("size").empty()) {
    if (given.integers("window").empty()) reject("pool: it needs a window, or the size of its output");
    add_images(problem, x, add_window(problem, x));
    return problem.flag("count_padding", averages && given.flag("count_padding"));
  }
  for (const char* name : {"window", "stride", "padding", "padding_after", "dilation"}) {
    if (!given.integers(name).empty())
      reject("pool: {} is given, but with a size the windows adapt to the input", name);
  }
  add_images(problem, x, add_list(problem, "size", 1));
}

void build_resize(ProblemBuilder& problem) {
  const Tensor x = image_of(problem);
  add_images(problem, x, add_list(problem, "size", 1));
  const std::string_view mode = problem.choice("mode", plugin::interpolation_names);
  const bool corners = problem.given().flag("align_corners");
  if (corners && mode != "linear") reject("resize: align_corners is set, but mode is {} and not linear", mode);
  problem.flag("align_corners", corners);
}

double resample_flops(const Problem& problem) {
  return static_cast<double>(std::max(element_count(problem.tensor("x")), element_count(problem.tensor("y"))));
}

constexpr OperandSchema resample_operands[] = {{.name = "x", .sizes = image_sizes}, {.name = "y", .output = true}};
constexpr AttributeSchema pool_attributes[] = {{"function", AttributeSchema::Kind::word},
                                               {"window"},
                                               {"stride"},
                                               {"padding"},
                                               {"padding_after"},
                                               {"dilation"},
                                               {"ceil_mode", AttributeSchema::Kind::flag},
                                               {"count_padding", AttributeSchema::Kind::flag},
                                               {"size"}};
constexpr AttributeSchema resize_attributes[] = {
    {"size"}, {"mode", AttributeSchema::Kind::word}, {"align_corners", AttributeSchema::Kind::flag}};

constexpr Schema resampling(std::string_view name, std::span<const AttributeSchema> attributes,
                            void (*build)(ProblemBuilder&)) {
  return {.name = name,
          .operands = resample_operands,
          .attributes = attributes,
          .layouts = conv_layouts,
          .build = build,
          .flops = resample_flops,
          .has_layout = conv_has_layout,
          .dimensions = conv_dimensions};
}

}  // namespace

extern constexpr Schema pool_schema = resampling("pool", pool_attributes, build_pool);
extern constexpr Schema resize_schema = resampling("resize", resize_attributes, build_resize);

}  // namespace strop::detail
