// Convolutions are fastest with their channels last, and each converts any other layout by itself. So the images that
// lie between convolutions become channels-last, and only the ends of the graph are converted.
//
// A region is a set of images that should share a layout: an elementwise node, a norm or a pooling and its operands.
#include <boost/pending/disjoint_sets.hpp>

#include "graph/rewrite/rules.hpp"

namespace strop::detail {
namespace {

bool slides(const GraphNode& node) {
  return node.is("conv") || node.is("conv_transpose") || node.is("conv_backward_data");
}

bool is_image(const Tensor& tensor) { return tensor.shape.size() >= 3 && tensor.shape.size() <= 5; }

bool lies_channels_last(const Tensor& image) {
  return image.shape[1] <= 1 || image.strides[1] == 1 || element_count(image) <= image.shape[0] * image.shape[1];
}

bool follows_operands(const GraphNode& node) {
  const auto is_it = [&](const char* op) { return node.is(op); };
  return is_image(node.tensor) &&
         (node.kind() == NodeKind::elementwise ||
          std::ranges::any_of(std::array{"group_norm", "pool", "resize", "pad", "concatenate", "slice"}, is_it));
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Rewriting& graph) : graph_(graph), regions_(graph.nodes().size()) {
    for (const std::size_t index : graph.needed()) {
      for (const std::size_t image : slides(graph[index]) ? std::vector<std::size_t>() : images_of(index))
        regions_.union_set(index, image);
    }
    for (const std::size_t index : graph.needed()) {
      if (!slides(graph[index]) || graph.is_constant(index)) continue;
      convolutions_.push_back(index);
      written_.insert(regions_.find_set(index));
      read_.insert(regions_.find_set(graph.operand(index)));
    }
    for (const std::size_t index : graph.needed()) {
      if (needs_copy(index)) copied_.insert(index);
    }
  }

  void choose(Judge& judge) {
    if (convolutions_.size() < 2) return;
    Judge::Proposal proposal{"the images could stay channels-last between the convolutions"};
    for (const std::size_t conv : convolutions_) {
      const std::size_t x = graph_.operand(conv);
      const bool reads = !lies_channels_last(graph_.tensor(x)) && (is_free(x) || copied_.contains(x));
      const bool writes = !lies_channels_last(graph_.tensor(conv)) && !graph_[conv].output && (reads || is_free(conv));
      if (!reads && !writes) continue;
      if (proposal.node.empty()) proposal.node = graph_[conv].label();
      Description& after = proposal.after.emplace_back(proposal.before.emplace_back(graph_.problem(conv)));
      if (reads)
        set_operand(after, graph_[conv].type->inputs[0], channels_last(graph_.tensor(x).dtype, graph_.tensor(x).shape));
      if (writes)
        set_operand(after, graph_[conv].type->schema->main_output(),
                    channels_last(graph_.tensor(conv).dtype, graph_.tensor(conv).shape));
    }
    for (const std::size_t image : copied_) {
      const Tensor& given = graph_.tensor(image);
      proposal.after.push_back(Rewriting::pointwise(channels_last(given.dtype, given.shape), given));
    }
    if (proposal.node.empty() || !judge.accepts(proposal)) return;
    const auto copies = std::make_shared<std::map<std::size_t, std::size_t>>();
    for (const std::size_t index : graph_.needed()) {
      std::vector<std::size_t> converted = images_of(index);
      if (converted.empty()) continue;
      std::erase_if(converted, [&](std::size_t image) { return !copied_.contains(image); });
      graph_.replace(index, [&graph = graph_, index, converted, copies, free = is_free(index)](GraphWriter& to) {
        return moved(graph, to, index, free, converted, *copies);
      });
    }
  }

 private:
  /// The operands whose layout matters to a node.
  std::vector<std::size_t> images_of(std::size_t index) const {
    const GraphNode& node = graph_[index];
    if (graph_.is_constant(index) || !(slides(node) || follows_operands(node))) return {};
    std::vector<std::size_t> images = node.operands;
    if (node.kind() == NodeKind::operation) images.resize(1);
    std::erase_if(images, [&](std::size_t each) {
      return graph_.is_constant(each) ||
             (node.kind() == NodeKind::elementwise && graph_.tensor(each).shape != node.tensor.shape);
    });
    return images;
  }

  bool lies_between(std::size_t index) {
    return written_.contains(regions_.find_set(index)) && read_.contains(regions_.find_set(index));
  }

  /// Whether it is a result between two convolutions, which can simply be written channels-last.
  bool is_free(std::size_t index) {
    const GraphNode& node = graph_[index];
    return !node.output && (slides(node) || follows_operands(node)) && lies_between(index);
  }

  /// One convolution or elementwise node converts its operand as well as a copy would.
  bool needs_copy(std::size_t index) {
    if (!is_image(graph_.tensor(index)) || lies_channels_last(graph_.tensor(index)) || is_free(index) ||
        !is_compute_type(graph_.tensor(index).dtype) || graph_.is_constant(index))
      return false;
    int need = 0;
    for (const std::size_t reader : graph_.readers(index)) {
      const GraphNode& node = graph_[reader];
      if (slides(node)) need += node.operands[0] == index ? 1 : 0;
      if (follows_operands(node) && is_free(reader) && lies_between(index))
        need += node.kind() == NodeKind::elementwise || node.is("concatenate") ? 1 : 2;
    }
    return need > 1;
  }

  static GraphNode moved(const Rewriting& graph, GraphWriter& to, std::size_t index, bool free,
                         const std::vector<std::size_t>& converted, std::map<std::size_t, std::size_t>& copies) {
    const GraphNode& old = graph[index];
    GraphNode node = to.copy(index);
    for (std::size_t at = 0; at < old.operands.size(); ++at) {
      const std::size_t image = old.operands[at];
      if (std::ranges::count(converted, image) == 0) continue;
      if (!copies.contains(image)) {
        GraphNode copy = draft("none", {to(image)});
        copy.declared.layout = Layout::channels_last;
        copy.stands_for = {{graph[image].label() + " to channels last"}};
        copies[image] = to.add(std::move(copy), graph.tensor(image).dtype);
      }
      node.operands[at] = copies[image];
    }
    if (free && !old.is("slice")) node.declared.layout = Layout::channels_last;
    // A pooling is slow to turn its image as it goes.
    const bool turns = old.output && old.kind() == NodeKind::operation && !slides(old) &&
                       !lies_channels_last(old.tensor) && lies_channels_last(to.tensor(node.operands[0])) &&
                       !lies_channels_last(graph.tensor(old.operands[0]));
    if (!turns || std::ranges::any_of(graph.readers(index),
                                      [&](std::size_t each) { return graph[each].kind() == NodeKind::result; }))
      return node;
    node.declared = {};
    node.stands_for = old.names();
    GraphNode copy = draft("none", {to.add(std::move(node), old.tensor.dtype)});
    copy.stands_for = {{old.name() + " to channels first"}};
    return copy;
  }

  Rewriting& graph_;
  boost::disjoint_sets_with_storage<> regions_;
  std::vector<std::size_t> convolutions_;
  std::set<std::size_t> written_;  ///< The regions that have a convolution's result...
  std::set<std::size_t> read_;     ///< ...and those that have its input.
  std::set<std::size_t> copied_;
};

}  // namespace

void choose_layouts(Rewriting& graph, Judge& judge) { LayoutChooser(graph).choose(judge); }

}  // namespace strop::detail
