// A step that may still grow: an operation, and the elementwise nodes that have joined it.
#pragma once

#include <functional>
#include <map>

#include "graph/node.hpp"

namespace strop::detail {

/// A slot as one operand sees it.
struct View {
  std::size_t slot;
  Tensor tensor;

  bool operator==(const View&) const = default;
};

/// An operand as a vector, if it varies along no dimension but one, which has `after` others behind it.
std::optional<View> as_vector(const View& view, std::size_t after);

/// What an elementwise node does to the tensor that flows through it: `activation(x * scale + bias)`.
struct Link {
  std::optional<View> scale{};
  std::optional<View> bias{};
  Activation activation = Activation::none;
  float slope = 0;
};

/// Gives `x * scale + bias` of vectors a step of its own, under a name with this ending. It may decline.
using Fold = std::function<std::optional<View>(const char* ending, const View& x, const Link& link)>;

class Chain {
 public:
  /// `settings` has no operands.
  Chain(const Schema& schema, Description settings, std::map<std::string_view, View> given);
  static Chain pointwise(View x, const Link& link = {});

  /// Takes a link into the operation's formula, or changes nothing.
  bool take(const Link& link, const Fold& fold);

  /// The step of the program that reads an operand. Nothing if the operation cannot take it.
  std::optional<int> load(const View& view);
  /// The step that gives what a pointwise chain would write, which this one then computes itself. Likewise.
  std::optional<int> compute(const Chain& other);
  bool takes_program() const {
    return !repeats.empty() || (schema_->attribute("program") != nullptr && (!schema_->product || after_channels_) &&
                                !settings.flag("gated") && !is_quantised());
  }
  bool is_pointwise() const { return schema_->name == "pointwise"; }
  /// Whether its kernel can run the program as it now stands.
  bool fits() const;

  /// Brings a finished chain to a form that its operation has.
  void settle();

  /// With the outputs among its operands, as the nodes see them.
  Description description() const;

  std::map<std::string_view, View> operands;  ///< By their roles, outputs too.
  Description settings;
  plugin::Program program;
  std::vector<std::string> nodes;
  std::size_t deadline = SIZE_MAX;  ///< The first other node that reads a norm's sum. The chain must end before it.
  Dims repeats;  ///< Of a resize that only repeats its pixels. With a program, it becomes a pointwise step.
  std::vector<std::string> notes;

  const Schema& schema() const { return *schema_; }

 private:
  bool has_formula() const { return has("scale") || has("bias") || activated(); }
  bool has_integers() const;
  bool is_quantised() const { return has("d_scale") || has("y_scale"); }
  void spread_repeats();
  bool has(std::string_view role) const { return operands.contains(role); }
  bool activated() const { return !settings.word("activation").empty(); }
  bool take_in_pointwise(const Link& link);
  bool take_in_product(const Link& link, const Fold& fold);

  const Schema* schema_;
  std::optional<std::size_t> after_channels_;
  bool has_addend_ = false;
};

}  // namespace strop::detail
