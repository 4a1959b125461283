#include "graph/placement.hpp"

#include "graph/view.hpp"
#include "problem/layout.hpp"

namespace strop::detail {
namespace {

class Placer {
 public:
  explicit Placer(std::span<const GraphNode> nodes) : nodes_(nodes) {
    placement_.readers.resize(nodes.size());
    placement_.copies.resize(nodes.size());
  }

  // Backwards, a view that has memory of its own offers it to its operands. Forwards, each view then looks at its
  // operand, or copies what did not take the offer.
  Placement place() && {
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      if (!is_needed(index)) continue;
      for (const std::size_t operand : nodes_[index].operands) placement_.readers[operand].push_back(index);
    }
    for (std::vector<std::size_t>& readers : placement_.readers) std::ranges::reverse(readers);
    for (std::size_t index = 0; index < nodes_.size(); ++index) add_slot(index);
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
    return nodes_[index].output || slot(index).base != index || nodes_[index].is("concatenate");
  }

  /// Each run writes the outputs, and so runs the step that gives one.
  void add_slot(std::size_t index) {
    const GraphNode& node = nodes_[index];
    const auto is_constant = [&](std::size_t operand) { return slot(operand).tensor.constant; };
    const auto is_its_output = [&](std::size_t each) {
      return nodes_[each].kind() == NodeKind::result && nodes_[each].output;
    };
    const bool callers = node.kind() == NodeKind::input || node.output;
    Tensor tensor = node.tensor;
    if (!callers) {
      tensor.constant = std::ranges::all_of(node.operands, is_constant) &&
                        std::ranges::none_of(placement_.readers[index], is_its_output);
    }
    placement_.add(node.name(), std::move(tensor));
    if (callers) slot(index).home = Slot::Home::caller;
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
