// Attention that arrives as a product, a scale, masks, a softmax and another product. Exporters put reshapes between
// them, which only regroup the batch and the heads, and casts.
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "graph/rewrite/rules.hpp"

namespace strop::detail {
namespace {

Dims leading(const Dims& shape) { return {shape.begin(), shape.end() - 2}; }

Dims with_leading(Dims dims, const Dims& shape) {
  dims.insert(dims.end(), shape.end() - 2, shape.end());
  return dims;
}

/// Whether a node has its operand's matrices, in their order.
bool regroups(const Rewriting& graph, std::size_t index) {
  if (!graph[index].is("reshape") && !graph[index].is("expand")) return false;
  const Tensor& from = graph.tensor(graph.operand(index));
  const Tensor& to = graph.tensor(index);
  return from.shape.size() >= 2 && to.shape.size() >= 2 && from.dtype == to.dtype &&
         with_leading({}, from.shape) == with_leading({}, to.shape) && element_count(from) == element_count(to);
}

/// For a node that multiplies or divides by a number: its other operand, and the factor.
std::optional<std::pair<std::size_t, double>> scaling(const Rewriting& graph, std::size_t index) {
  const GraphNode& node = graph[index];
  if (!node.is("multiply") && !node.is("divide")) return std::nullopt;
  const std::size_t which = node.is("multiply") && graph[node.operands[0]].number() ? 0 : 1;
  const double factor = graph[node.operands[which]].number().value_or(0);
  const std::size_t other = node.operands[1 - which];
  if (!(factor > 0) || std::isinf(factor) || graph.tensor(other).dtype != node.tensor.dtype) return std::nullopt;
  return std::pair(other, node.is("divide") ? 1 / factor : factor);
}

class AttentionReader {
 public:
  AttentionReader(const Rewriting& graph, std::size_t root) : graph_(graph), root_(root) {}

  bool read() {
    const std::size_t guarded = before_casts(graph_.operand(root_));
    const std::size_t softmax = before_guard(guarded);
    const Description& settings = graph_[softmax].settings;
    shape_ = graph_.tensor(softmax).shape;
    if (!graph_[softmax].is("softmax") || (softmax == guarded && !pass(softmax)) || settings.flag("log") ||
        shape_.size() < 2 || (settings.integer("axis", -1) + 1) % std::ssize(shape_) != 0)
      return false;
    product_ = graph_.operand(softmax);
    while (!graph_[product_ = before_casts(product_)].is("matmul")) {
      if (passed.size() > 24 || !pass(product_) || !step_back()) return false;
    }
    const auto is_plain = [&](std::size_t product) {
      const auto is_matrix = [&](std::size_t each) {
        return graph_.tensor(each).shape.size() >= 2 && element_count(graph_.tensor(each)) != 0;
      };
      return std::ranges::all_of(graph_[product].operands, is_matrix) &&
             element_count({f32, leading(graph_.tensor(product).shape)}) == element_count({f32, leading(shape_)});
    };
    if (!pass(product_) || !is_plain(product_) || !is_plain(root_) || !join_batches() ||
        element_count({f32, shape_}) / shape_.back() >= 1 << 30 || shape_.back() >= 1 << 30)
      return false;
    q_ = factor_of(product_, 0, false), k_ = factor_of(product_, 1, true), v_ = factor_of(root_, 1, false);
    const DType dtype = graph_.tensor(q_.node).dtype;
    return graph_.tensor(k_.node).dtype == dtype && graph_.tensor(v_.node).dtype == dtype &&
           std::isnormal(static_cast<float>(scale_));
  }

  GraphNode write(GraphWriter& to) const {
    GraphNode node = draft("attention", {arranged(to, q_), arranged(to, k_), arranged(to, v_)});
    node.settings.scalars = {{"scale", scale_}};
    if (!causal_.empty()) node.settings.attributes = {{"causal", {}, causal_}};
    if (!masks_.empty()) node.operands.push_back(joined_masks(to));
    node.stands_for = names;
    const Tensor& result = graph_.tensor(root_);
    if (leading(result.shape) == leading(shape_)) return node;
    GraphNode view = draft("reshape", {to.add(std::move(node), result.dtype)}, {{"shape", result.shape}});
    view.stands_for.emplace();
    return view;
  }

  std::vector<std::size_t> passed{};
  std::vector<std::string> names{};

 private:
  /// A float that is added, times `factor`; or booleans, by which the scores are kept or become `fill`.
  struct Mask {
    std::size_t node;
    Dims scores;  ///< Their shape where it meets them.
    double factor;
    std::optional<float> fill{};
    bool keeps = true;
  };

  /// Q, K or V, as a product reads it.
  struct Factor {
    std::size_t node;
    Dims broadcast;  ///< The leading dimensions that the product repeats it to. Empty if it does not.
    bool transposed;
  };

  bool pass(std::size_t index) {
    passed.push_back(index);
    return graph_.is_private(index) && is_real(graph_.tensor(index).dtype);
  }

  std::size_t before_casts(std::size_t index) {
    while (passed.size() <= 24 && graph_.is_private(index) && is_real(graph_.tensor(index).dtype) &&
           (regroups(graph_, index) || graph_[index].is("cast"))) {
      passed.push_back(index);
      index = graph_.operand(index);
    }
    return index;
  }

  /// `select(p != p, 0, p)` gives zeros for a row that is all masked, as attention does by itself.
  std::size_t before_guard(std::size_t index) {
    const GraphNode& node = graph_[index];
    if (!node.is("select") || !graph_.is_private(index) || graph_[node.operands[1]].number() != 0.0F) return index;
    const std::size_t test = node.operands[0];
    const std::size_t weights = node.operands[2];
    if (!graph_[test].is("not_equal") || graph_[test].operands != std::vector{weights, weights} ||
        !graph_.is_private(test) || graph_[weights].output || graph_.readers(weights).size() != 3)
      return index;
    passed.insert(passed.end(), {index, test, weights});
    return weights;
  }

  /// Takes a scale or a mask off the scores.
  bool step_back() {
    const GraphNode& node = graph_[product_];
    if (const auto scaled = scaling(graph_, product_)) return product_ = scaled->first, scale_ *= scaled->second, true;
    const bool selects = node.is("select");
    if (!selects && !node.is("add")) return false;
    const std::size_t first = node.operands.end()[-2];
    const std::size_t second = node.operands.back();
    const bool in_first = selects ? !graph_[first].number() : is_scores(first);
    const std::size_t other = in_first ? second : first;
    product_ = in_first ? first : second;
    shape_ = node.tensor.shape;
    if (graph_.tensor(product_).shape != shape_) return false;
    if (!selects) {
      masks_.push_back({other, shape_, scale_});
      return !graph_[other].number() && is_real(graph_.tensor(other).dtype);
    }
    // Adding so large a number to a score gives that number.
    const float fill = graph_[other].number().value_or(0) * static_cast<float>(scale_);
    if (fill > -1e9F || graph_.tensor(node.operands[0]).dtype != DType::boolean) return false;
    if (!std::isinf(fill) || !take_triangle(node.operands[0], in_first))
      masks_.push_back({node.operands[0], shape_, 1, fill, in_first});
    return true;
  }

  /// The batches after which a mask repeats: the scores' dimensions before the heads, from the first that it has.
  Dims period_of(const Mask& mask) const {
    const Dims& own = graph_.tensor(mask.node).shape;
    const auto varying = own.end() - std::ranges::find_if(own, [](std::int64_t size) { return size != 1; });
    return varying > 3 ? Dims(mask.scores.end() - varying, mask.scores.end() - 3) : Dims();
  }

  /// Attention has one dimension before the heads, but the windows of each image make two.
  bool join_batches() {
    const auto is_usual = [&](const Mask& mask) { return mask.scores == shape_; };
    if (shape_.size() <= 4 && std::ranges::all_of(masks_, is_usual)) return true;
    if (shape_.size() < 4) return false;
    std::set<std::int64_t> periods{1};
    for (const Mask& mask : masks_) {
      if (mask.scores.size() < 4 || mask.scores.end()[-3] != shape_.end()[-3]) return false;
      periods.insert(element_count({f32, period_of(mask)}));
    }
    const Dims batches(shape_.begin(), shape_.end() - 3);
    shape_ = with_leading({element_count({f32, batches}), shape_.end()[-3]}, shape_);
    return periods.size() <= 2;
  }

  std::size_t placed(GraphWriter& to, const Mask& mask) const {
    const Dims& own = graph_.tensor(mask.node).shape;
    if (own.size() < 4 || mask.scores == shape_) return to(mask.node);
    Dims shape(own.size() - 3 - period_of(mask).size(), 1);
    std::ranges::copy(period_of(mask), std::back_inserter(shape));
    const std::int64_t period = element_count({f32, shape});
    shape.insert(shape.end(), own.end() - 3, own.end());
    return to.reshape(to.add("expand", {to(mask.node)}, {{"shape", shape}}),
                      with_leading({period, own.end()[-3]}, own));
  }

  bool is_scores(std::size_t index) const {
    for (int depth = 0; depth < 8 && graph_.is_private(index) && !graph_[index].operands.empty(); ++depth) {
      if (graph_[index].is("matmul")) return true;
      const std::vector<std::size_t>& operands = graph_[index].operands;
      index = *std::ranges::max_element(operands, {}, [&](std::size_t each) {
        return is_real(graph_.tensor(each).dtype) ? element_count(graph_.tensor(each)) : 0;
      });
    }
    return false;
  }

  /// A triangle of booleans that leaves the keys up to each query's own.
  bool take_triangle(std::size_t index, bool keeps) {
    while (regroups(graph_, index)) index = graph_.operand(index);
    const GraphNode& node = graph_[index];
    if (!causal_.empty() || !node.is("triangle") || !node.operands.empty() || node.settings.flag("upper") == keeps ||
        node.tensor.shape != with_leading({}, shape_))
      return false;
    const std::int64_t diagonal = node.settings.integer("diagonal", 0);
    const std::int64_t first_hidden = keeps ? 0 : 1;
    if (diagonal == first_hidden + shape_.back() - shape_.end()[-2]) causal_ = "bottom_right";
    if (diagonal == first_hidden) causal_ = "top_left";
    return !causal_.empty();
  }

  Factor factor_of(std::size_t product, std::size_t which, bool transposed) {
    Factor factor{graph_.operand(product, which), leading(graph_.tensor(product).shape), transposed};
    if (element_count({f32, leading(graph_.tensor(factor.node).shape)}) != element_count({f32, factor.broadcast}))
      return factor;
    factor.broadcast.clear();
    for (int depth = 0; depth < 8; ++depth) {
      const auto scaled = product == product_ ? scaling(graph_, factor.node) : std::nullopt;
      const bool turns = factor.transposed && graph_[factor.node].is("transpose") && swaps_last_two(factor.node);
      if (!scaled && !turns && !regroups(graph_, factor.node)) break;
      if (scaled) passed.push_back(factor.node), scale_ *= scaled->second;
      factor.transposed &= !turns;
      factor.node = scaled ? scaled->first : graph_.operand(factor.node);
    }
    return factor;
  }

  static Dims last_two_swapped(std::size_t rank) {
    Dims order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.end()[-2], order.back());
    return order;
  }

  bool swaps_last_two(std::size_t transpose) const {
    Dims order = graph_[transpose].settings.integers("order");
    for (std::int64_t& dim : order) dim += dim < 0 ? std::ssize(order) : 0;
    return order == last_two_swapped(order.size());
  }

  std::size_t arranged(GraphWriter& to, const Factor& factor) const {
    std::size_t at = to(factor.node);
    if (factor.transposed) at = to.add("transpose", {at}, {{"order", last_two_swapped(to.tensor(at).shape.size())}});
    const Dims shape = to.tensor(at).shape;
    if (!factor.broadcast.empty()) at = to.add("expand", {at}, {{"shape", with_leading(factor.broadcast, shape)}});
    return leading(to.tensor(at).shape) == leading(shape_) ? at : to.reshape(at, with_leading(leading(shape_), shape));
  }

  /// From the product outwards, so that a later fill replaces an earlier bias.
  std::size_t joined_masks(GraphWriter& to) const {
    const Mask& first = masks_.back();
    if (masks_.size() == 1 && std::isinf(first.fill.value_or(0)))
      return first.keeps ? placed(to, first) : to.add("logical_not", {placed(to, first)});
    std::optional<std::size_t> sum;
    for (const Mask& mask : std::vector(masks_.rbegin(), masks_.rend())) {
      const auto& [old, scores, factor, fill, keeps] = mask;
      const std::size_t node = placed(to, mask);
      if (fill) {
        const std::size_t kept = sum ? *sum : to.number(0);
        const std::size_t hidden = to.number(*fill);
        sum = to.add(draft("select", {node, keeps ? kept : hidden, keeps ? hidden : kept}), f32);
      } else {
        const std::size_t term =
            factor == 1 ? node : to.add(draft("multiply", {node, to.number(static_cast<float>(factor))}), f32);
        sum = sum ? to.add(draft("add", {*sum, term}), f32) : term;
      }
    }
    return sum.value();
  }

  const Rewriting& graph_;
  std::size_t root_;
  std::size_t product_ = 0;  ///< While the scores are being read, as far as that has come.
  Dims shape_;               ///< Of the scores, where the masks meet them.
  double scale_ = 1;
  std::vector<Mask> masks_;  ///< The last to be applied comes first.
  std::string causal_;
  Factor q_{}, k_{}, v_{};
};

/// For a node that repeats each of its source's matrices in a run: that source, and the length of the runs.
std::optional<std::pair<std::size_t, std::int64_t>> repetition(const Rewriting& graph, std::size_t index) {
  while (regroups(graph, index)) index = graph.operand(index);
  if (!graph[index].is("expand")) return std::nullopt;
  const Dims& from = graph.tensor(graph.operand(index)).shape;
  Dims to = graph.tensor(index).shape;
  if (from.size() < 3 || from.size() != to.size()) return std::nullopt;
  const std::int64_t run = std::exchange(to.end()[-3], 1);
  return from == to && run > 1 ? std::optional(std::pair(graph.operand(index), run)) : std::nullopt;
}

/// For a mask that adds 0 where some booleans are true and minus infinity elsewhere: those.
std::optional<std::size_t> booleans_behind(const Rewriting& graph, std::size_t mask) {
  while ((graph[mask].is("expand") || graph[mask].is("cast")) && is_real(graph.tensor(mask).dtype))
    mask = graph.operand(mask);
  const GraphNode& node = graph[mask];
  const bool chooses =
      node.is("select") && graph[node.operands[1]].number() == 0.0F && graph[node.operands[2]].number() == -INFINITY;
  return chooses && graph.tensor(node.operands[0]).dtype == DType::boolean ? std::optional(node.operands[0])
                                                                           : std::nullopt;
}

}  // namespace

void recognise_attention(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    if (!graph[index].is("matmul")) continue;
    AttentionReader reader(graph, index);
    if (!reader.read()) continue;
    reader.passed.push_back(index);
    reader.names = graph.names(reader.passed);
    graph.replace(index, [reader](GraphWriter& to) { return reader.write(to); });
  }
}

void share_repeated_heads(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    if (!graph[index].is("attention")) continue;
    const auto k = repetition(graph, graph.operand(index, 1));
    const auto v = repetition(graph, graph.operand(index, 2));
    const Dims& queries = graph.tensor(graph.operand(index)).shape;
    const Dims& keys = graph.tensor(graph.operand(index, 1)).shape;
    if (!k || !v || k->second != v->second || keys.size() < 3 || queries.size() < 3 || queries.end()[-3] == 1 ||
        keys.end()[-3] % k->second != 0)
      continue;
    graph.replace(index, [index, sources = std::array{k->first, v->first}, run = k->second](GraphWriter& to) {
      GraphNode node = to.copy(index);
      for (std::size_t at = 0; at < sources.size(); ++at) {
        Dims shape = to.tensor(node.operands[at + 1]).shape;
        shape.end()[-3] /= run;
        node.operands[at + 1] = to.reshape(to(sources.at(at)), shape);
      }
      return node;
    });
  }
}

void simplify_masks(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    const GraphNode& node = graph[index];
    if (!node.is("attention") || node.operands.size() < 4 || node.role(3) != "mask") continue;
    if (const std::optional<std::size_t> booleans = booleans_behind(graph, node.operands[3])) {
      graph.replace(index, [index, seen = *booleans](GraphWriter& to) {
        GraphNode attention = to.copy(index);
        attention.operands[3] = to(seen);
        return attention;
      });
      continue;
    }
    const Tensor& mask = graph.tensor(node.operands[3]);
    const std::int64_t rows = element_count(node.tensor) / node.tensor.shape.back();
    if (mask.shape.empty() || mask.shape.back() <= 1 || std::abs(mask.strides.back()) <= 1 ||
        2 * element_count(mask) / mask.shape.back() > rows)
      continue;
    graph.replace(index, [index](GraphWriter& to) {
      GraphNode attention = to.copy(index);
      GraphNode copy = draft("none", {attention.operands[3]});
      copy.declared.layout = Layout::row_major;
      const DType dtype = to.tensor(attention.operands[3]).dtype;
      attention.operands[3] = to.add(std::move(copy), dtype);
      return attention;
    });
  }
}

}  // namespace strop::detail
