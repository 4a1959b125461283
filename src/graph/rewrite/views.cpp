// Copies that only the spelling of a model asks for.
#include <numeric>
#include <utility>

#include "graph/rewrite/rules.hpp"
#include "graph/view.hpp"
#include "problem/dimensions.hpp"

namespace strop::detail {
namespace {

/// A part of one of a source's dimensions.
struct Piece {
  std::int64_t size;
  std::int64_t weight;  ///< Its stride, were the source row-major.
};

/// Reshapes and transposes of one source, as the order in which they leave its pieces.
struct ViewChain {
  std::size_t source;
  std::vector<Piece> pieces{};
  int copies = 0;  ///< The reshapes that strides cannot express.
  bool is_private = true;
};

ViewChain chain_from(std::size_t source, const Dims& shape) {
  ViewChain chain{source};
  const Dims weights = row_major(f32, shape).strides;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] != 1) chain.pieces.push_back({shape[dim], weights[dim]});
  }
  return chain;
}

/// False if the pieces cannot be cut where the dimensions meet, as with 6 x 4 seen as 4 x 6.
bool transpose_pieces(std::vector<Piece>& pieces, const Dims& shape, const Dims& order) {
  std::vector<std::vector<Piece>> dimensions;
  auto next = pieces.begin();
  Piece rest{1, 0};
  for (std::int64_t size : shape) {
    for (auto& run = dimensions.emplace_back(); size > 1;) {
      if (rest.size == 1) rest = *next++;
      const std::int64_t part = std::min(size, rest.size);
      if (std::max(size, rest.size) % part != 0) return false;
      rest.size /= part, size /= part;
      run.push_back({part, rest.weight * rest.size});
    }
  }
  pieces.clear();
  for (const std::int64_t dim : order)
    std::ranges::copy(dimensions[dim < 0 ? dim + std::ssize(order) : dim], std::back_inserter(pieces));
  return true;
}

/// The three views that do what a chain does. Only the last can need a copy.
std::array<GraphNode, 3> shortened(const ViewChain& chain, const Dims& shape) {
  Dims places(chain.pieces.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, std::greater(), [&](std::int64_t at) { return chain.pieces[at].weight; });
  Dims sizes;
  Dims order(places.size());
  for (const std::int64_t at : places) order[at] = std::ssize(sizes), sizes.push_back(chain.pieces[at].size);
  return {draft("reshape", {}, {{"shape", sizes}}), draft("transpose", {}, {{"order", order}}),
          draft("reshape", {}, {{"shape", shape}})};
}

void shorten(Rewriting& graph, std::size_t index, const ViewChain& chain) {
  if (chain.copies == 0 || chain.pieces.size() > max_rank) return;
  const std::array<GraphNode, 3> views = shortened(chain, graph.tensor(index).shape);
  std::optional<Window> seen = Window{graph.tensor(chain.source)};
  for (const GraphNode& view : views) seen = view_of(view, seen.value().tensor);
  if (!seen && (!chain.is_private || chain.copies == 1)) return;
  graph.replace(index, [views, source = chain.source](GraphWriter& to) {
    auto [cut, turned, whole] = views;
    cut.operands = {to(source)};
    turned.operands = {to.add(std::move(cut))};
    whole.operands = {to.add(std::move(turned))};
    return whole;
  });
}

/// For `concatenate(-second half of x, first half of x)` along the last axis: x.
std::optional<std::size_t> rotated(const Rewriting& graph, std::size_t index) {
  const GraphNode& node = graph[index];
  const Dims& shape = node.tensor.shape;
  const auto is_last = [&](const GraphNode& each) {
    return (each.settings.integer("axis", 0) + 1) % std::ssize(shape) == 0;
  };
  if (!node.is("concatenate") || node.operands.size() != 2 || !is_last(node) || !graph.is_private(index) ||
      !graph[node.operands[0]].is("negate") || shape.size() >= max_rank || element_count(node.tensor) == 0)
    return std::nullopt;
  const std::int64_t half = shape.back() / 2;
  const auto source_of_half = [&](std::size_t part, std::int64_t begin) -> std::optional<std::size_t> {
    const GraphNode& slice = graph[part];
    if (!slice.is("slice") || !is_last(slice) || slice.settings.integer("step", 1) != 1 ||
        slice.settings.integer("begin", 0) != begin || 2 * slice.tensor.shape.back() != shape.back())
      return std::nullopt;
    const Tensor& whole = graph.tensor(slice.operands[0]);
    return whole.shape == shape && whole.dtype == node.tensor.dtype ? std::optional(slice.operands[0]) : std::nullopt;
  };
  const std::optional<std::size_t> x = source_of_half(node.operands[1], 0);
  return x == source_of_half(graph.operand(node.operands[0]), half) ? x : std::nullopt;
}

/// `x * cos + rotated(x) * sin`, where each may stand on either side.
struct Rotation {
  std::size_t x, sine, straight, turned;  ///< The last two are the products.

  static std::optional<Rotation> read(const Rewriting& graph, std::size_t sum) {
    const auto is_term = [&](std::size_t each) { return graph[each].is("multiply") && graph.is_private(each); };
    if (!graph[sum].is("add") || !is_real(graph.tensor(sum).dtype) ||
        !std::ranges::all_of(graph[sum].operands, is_term))
      return std::nullopt;
    for (const std::size_t side : {0, 1, 2, 3}) {
      const std::size_t turned = graph.operand(sum, side / 2);
      const std::optional<std::size_t> x = rotated(graph, graph.operand(turned, side % 2));
      if (x && graph.tensor(*x).shape == graph.tensor(sum).shape)
        return Rotation{*x, graph.operand(turned, 1 - side % 2), graph.operand(sum, 1 - side / 2), turned};
    }
    return std::nullopt;
  }
};

}  // namespace

void shorten_views(Rewriting& graph, Judge& /*judge*/) {
  std::map<std::size_t, ViewChain> chains;
  const auto rearranges = [&](std::size_t each) { return graph[each].is("reshape") || graph[each].is("transpose"); };
  for (const std::size_t index : graph.needed()) {
    const GraphNode& node = graph[index];
    if (!rearranges(index) || element_count(node.tensor) <= 1) continue;
    const std::size_t operand = graph.operand(index);
    const Tensor& before = graph.tensor(operand);
    const auto earlier = chains.find(operand);
    ViewChain chain = earlier != chains.end() ? earlier->second : chain_from(operand, before.shape);
    if (node.is("transpose") && !transpose_pieces(chain.pieces, before.shape, node.settings.integers("order")))
      continue;
    chain.copies += view_of(node, before) ? 0 : 1;
    if (node.output || !std::ranges::all_of(graph.readers(index), rearranges)) shorten(graph, index, chain);
    chain.is_private &= graph.is_private(index);
    if (!node.output) chains.emplace(index, std::move(chain));
  }
}

void fuse_rotations(Rewriting& graph, Judge& /*judge*/) {
  const auto signs = std::make_shared<std::optional<std::size_t>>();
  for (const std::size_t sum : graph.needed()) {
    const std::optional<Rotation> found = Rotation::read(graph, sum);
    if (!found) continue;
    graph.replace(sum, [&graph, sum, signs, rotation = *found](GraphWriter& to) {
      const Tensor& whole = graph.tensor(sum);
      Dims shape = whole.shape;
      shape.push_back(std::exchange(shape.back(), 2) / 2);
      const auto halves = [&](std::size_t old) {
        return graph[old].number() ? to(old) : to.reshape(to.add("expand", {to(old)}, {{"shape", whole.shape}}), shape);
      };
      const auto times = [&](std::size_t a, std::size_t b) { return to.add(draft("multiply", {a, b}), whole.dtype); };
      if (!*signs) {
        const std::size_t both = to.add("range", {}, {{"count", {2}}, {"start", {-1}}, {"step", {2}}});
        *signs = to.reshape(to.add("cast", {both}, {{"to", {}, "f32"}}), {2, 1});
      }
      const std::size_t swapped = to.add("flip", {halves(rotation.x)}, {{"axes", {-2}}});
      const std::size_t turned = times(times(swapped, **signs), halves(rotation.sine));
      const std::size_t straight =
          times(halves(graph.operand(rotation.straight, 0)), halves(graph.operand(rotation.straight, 1)));
      GraphNode total = draft("add", {straight, turned});
      total.stands_for = graph.names({rotation.straight, rotation.turned, sum});
      GraphNode view = draft("reshape", {to.add(std::move(total), whole.dtype)}, {{"shape", whole.shape}});
      view.stands_for.emplace();
      return view;
    });
  }
}

}  // namespace strop::detail
