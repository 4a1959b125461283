#include "graph/placement.hpp"

#include "graph/view.hpp"
#include "problem/layout.hpp"

namespace strop::detail {
namespace {

class Placer {
 public:
  explicit Placer(std::span<const GraphNode> nodes) : nodes_(nodes) {
    placement_.readers = readers_of(nodes);
    placement_.copies.resize(nodes.size());
  }

  // Backwards, a view that has memory of its own offers it to its operands. Forwards, each view then looks at its
  // operand, or copies what did not take the offer.
  Placement place() && {
    const std::vector<bool> constants = constants_of(nodes_, placement_.readers);
    for (std::size_t index = 0; index < nodes_.size(); ++index) add_slot(index, constants[index]);
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      if (is_view(index) && has_memory(index)) offer_memory(index);
    }
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (is_view(index) && !filled_.contains(index) && !nodes_[index].is("concatenate")) look(index);
    }
    return std::move(placement_);
  }

 private:
  Slot& slot(std::size_t index) { return placement_.slots[index]; }
  bool is_needed(std::size_t index) const { return nodes_[index].output || !placement_.readers[index].empty(); }
  bool is_view(std::size_t index) const { return nodes_[index].kind() == NodeKind::view && is_needed(index); }
  bool has_memory(std::size_t index) {
    return nodes_[index].output || slot(index).base != index || nodes_[index].is("concatenate") || gathers_rows(index);
  }

  /// A reshape that strides cannot express needs memory. If its operand's rows stay whole, as when attention's heads
  /// are joined, their kernel writes there at no cost.
  bool gathers_rows(std::size_t index) const {
    const GraphNode& node = nodes_[index];
    if (!node.is("reshape")) return false;
    const Tensor& source = nodes_[node.operands[0]].tensor;
    return !view_of(node, source) && source.strides.back() == 1 && source.shape.back() > 1 &&
           nodes_[node.operands[0]].is("transpose");
  }

  void add_slot(std::size_t index, bool constant) {
    const GraphNode& node = nodes_[index];
    Tensor tensor = node.tensor;
    tensor.constant = constant;
    placement_.add(node.name(), std::move(tensor));
    if (node.kind() == NodeKind::input || node.output) slot(index).home = Slot::Home::caller;
  }

  Slot window_of(std::size_t whole, Window window, std::string name) {
    const Slot& outer = slot(whole);
    const std::int64_t offset = outer.offset + window.offset * size_of(window.tensor.dtype);
    const std::int64_t bits = offset | slot(outer.base).tensor.alignment;
    window.tensor.alignment = static_cast<int>(bits & -bits);
    window.tensor.constant = outer.tensor.constant;
    canonicalize(window.tensor);
    return {std::move(name), std::move(window.tensor), outer.home, outer.base, offset};
  }

  std::size_t add_window(std::size_t whole, Window window) {
    placement_.slots.push_back(window_of(whole, std::move(window), slot(whole).name));
    return placement_.slots.size() - 1;
  }

  void offer_memory(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const std::vector<std::optional<Window>> windows = sources_of(node, nodes_, slot(index).tensor);
    for (std::size_t at = 0; at < windows.size(); ++at) {
      if (!windows[at]) continue;
      const std::size_t operand = node.operands[at];
      const Slot& own = slot(operand);
      const bool free = own.home != Slot::Home::caller && own.base == operand;
      if (free && own.tensor.dtype == node.tensor.dtype && own.tensor.constant == slot(index).tensor.constant) {
        slot(operand) = window_of(index, *windows[at], own.name);
      } else {
        placement_.copies[index].push_back({operand, add_window(index, *windows[at])});
      }
      filled_.insert(index);
    }
  }

  void look(std::size_t index) {
    const GraphNode& node = nodes_[index];
    std::size_t source = node.operands[0];
    if (!view_of(node, slot(source).tensor)) {
      Tensor packed = row_major(slot(source).tensor.dtype, slot(source).tensor.shape);
      packed.constant = slot(source).tensor.constant;
      source = placement_.add(node.name(), std::move(packed));
      placement_.copies[index].push_back({node.operands[0], source});
    }
    const Window view = view_of(node, slot(source).tensor).value();
    if (has_memory(index)) {
      placement_.copies[index].push_back({add_window(source, view), index});
    } else {
      slot(index) = window_of(source, view, node.name());
    }
  }

  std::span<const GraphNode> nodes_;
  Placement placement_;
  std::unordered_set<std::size_t> filled_;  ///< The views whose operands are written or copied into them.
};

}  // namespace

std::size_t Placement::add(std::string name, Tensor tensor) {
  canonicalize(tensor);
  const Slot::Home home = tensor.constant ? Slot::Home::prepared : Slot::Home::workspace;
  slots.push_back({std::move(name), std::move(tensor), home, slots.size()});
  return slots.size() - 1;
}

Placement placement_of(std::span<const GraphNode> nodes) { return Placer(nodes).place(); }

}  // namespace strop::detail
