// Layers that arrive in small steps. Exporters arrange the arithmetic in many ways, so the rules compare what the steps
// come to and not their order.
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/rewrite/rules.hpp"
#include "problem/dimensions.hpp"

namespace strop::detail {
namespace {

/// In two tensors, by their exponents.
using Polynomial = std::map<std::pair<int, int>, double>;

/// As close as a constant of six digits is.
bool is_near(double value, double wanted) { return std::abs(value - wanted) <= 1e-5 * std::abs(wanted); }

bool is_near(const std::optional<Polynomial>& found, const Polynomial& wanted) {
  return found && std::ranges::equal(*found, wanted, [](const auto& one, const auto& other) {
           return one.first == other.first && is_near(one.second, other.second);
         });
}

Polynomial product_of(const Polynomial& first, const Polynomial& second) {
  Polynomial product;
  for (const auto& [left, a] : first) {
    for (const auto& [right, b] : second) product[{left.first + right.first, left.second + right.second}] += a * b;
  }
  return product;
}

/// One attempt to read a node as a layer. Each question remembers the nodes through which it went.
class LayerReader {
 public:
  LayerReader(Rewriting& graph, std::size_t root) : graph_(graph), root_(root) {}

  void read() {
    for (const auto as : {&LayerReader::as_activation, &LayerReader::as_softmax, &LayerReader::as_norm}) {
      passed_.clear();
      if ((this->*as)()) return;
    }
  }

 private:
  using Found = std::optional<std::size_t>;

  /// A reduction that keeps its dimensions.
  struct Reduced {
    std::size_t x;
    AxisSet axes;

    bool operator==(const Reduced&) const = default;
  };

  bool is(std::size_t index, std::string_view op) {
    if (!graph_[index].is(op) || !is_real(graph_.tensor(index).dtype)) return false;
    passed_.push_back(index);
    return true;
  }

  std::size_t first(std::size_t index) const { return graph_.operand(index); }
  std::size_t second(std::size_t index) const { return graph_[index].operands.back(); }
  std::optional<float> number(std::size_t index) const { return graph_[index].number(); }

  /// A kernel widens what it reads anyway.
  std::size_t before_widening(std::size_t index) const {
    const bool widens =
        graph_[index].is("cast") && graph_.tensor(index).dtype == f32 && is_real(graph_.tensor(first(index)).dtype);
    return widens ? first(index) : index;
  }

  /// Nothing if the node depends on more than x and y, or not as a polynomial does.
  // NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
  std::optional<Polynomial> polynomial(std::size_t index, std::size_t x, std::size_t y, int depth = 7) {
    if (index == x || index == y) return Polynomial{{{index == x, index != x}, 1}};
    if (const std::optional<float> value = number(index)) return Polynomial{{{0, 0}, *value}};
    const GraphNode& node = graph_[index];
    const bool by_number = (node.is("divide") || node.is("power")) && number(second(index));
    if (depth == 0 || !(node.is("add") || node.is("subtract") || node.is("multiply") || by_number) ||
        !is(index, node.type->name))
      return std::nullopt;
    std::optional<Polynomial> left = polynomial(first(index), x, y, depth - 1);
    const std::optional<Polynomial> right = left ? polynomial(second(index), x, y, depth - 1) : std::nullopt;
    if (!right || left->size() * right->size() > 16) return std::nullopt;
    if (node.is("multiply")) return product_of(*left, *right);
    if (node.is("divide")) return product_of(*left, {{{0, 0}, 1 / right->begin()->second}});
    if (node.is("power")) {
      const double exponent = right->begin()->second;
      if (exponent != 2 && exponent != 3) return std::nullopt;
      return product_of(*left, exponent == 2 ? *left : product_of(*left, *left));
    }
    for (const auto& [term, factor] : *right) (*left)[term] += node.is("add") ? factor : -factor;
    return left;
  }

  /// The nearest erf, tanh or sigmoid behind some arithmetic.
  // NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
  Found curve_behind(std::size_t index, int depth = 4) const {
    const GraphNode& node = graph_[index];
    if (node.is("erf") || node.is("tanh") || node.is("sigmoid")) return index;
    if (depth == 0 || !(node.is("add") || node.is("multiply") || node.is("divide"))) return std::nullopt;
    // The input may come from another activation, which then stands earlier.
    return std::max(curve_behind(first(index), depth - 1), curve_behind(second(index), depth - 1));
  }

  bool as_activation() {
    const Found curve = curve_behind(root_);
    if (!curve || curve == root_) return false;
    const bool logistic = graph_[*curve].is("sigmoid");
    const double slope = std::sqrt(2 / std::numbers::pi);
    const Polynomial outer = logistic ? Polynomial{{{1, 1}, 1}} : Polynomial{{{1, 0}, 0.5}, {{1, 1}, 0.5}};
    const auto [name, inner] = logistic ? std::pair("silu", Polynomial{{{1, 0}, 1}})
                               : graph_[*curve].is("erf")
                                   ? std::pair("gelu", Polynomial{{{1, 0}, std::numbers::sqrt2 / 2}})
                                   : std::pair("gelu_tanh", Polynomial{{{1, 0}, slope}, {{3, 0}, slope * 0.044715}});
    std::size_t x = first(*curve);
    for (int depth = 0; depth < 7 && is_real(graph_.tensor(x).dtype); ++depth) {
      passed_ = {*curve};
      if (is_near(polynomial(first(*curve), x, x), inner) && is_near(polynomial(root_, x, *curve), outer)) {
        graph_.replace(
            root_, [x, name = name](GraphWriter& to) { return draft(name, {to(x)}); }, passed_);
        return true;
      }
      if (graph_[x].kind() != NodeKind::elementwise) break;
      x = number(first(x)) ? second(x) : first(x);
    }
    return false;
  }

  std::optional<Reduced> reduced(std::size_t index, std::string_view function) {
    const Description& settings = graph_[index].settings;
    const auto its_function = [&] { return settings.word("function").empty() ? "sum" : settings.word("function"); };
    if (!graph_[index].is("reduce") || its_function() != function || !settings.flag("keep_dims") ||
        !is(index, "reduce"))
      return std::nullopt;
    const Dims& shape = graph_.tensor(first(index)).shape;
    AxisSet axes = settings.integers("axes").empty() ? only_axis(shape.size()) - 1 : 0;
    for (const std::int64_t axis : settings.integers("axes")) axes |= only_axis(axis_in({}, shape, axis));
    return Reduced{first(index), axes};
  }

  std::optional<Reduced> mean(std::size_t index) {
    if (std::optional<Reduced> direct = reduced(index, "mean")) return direct;
    if (graph_[index].operands.size() != 2) return std::nullopt;
    const std::size_t total = number(first(index)) ? second(index) : first(index);
    const std::optional<Reduced> sum = reduced(total, "sum");
    if (!sum) return std::nullopt;
    const auto count = static_cast<double>(element_count(dimensions_of(graph_.tensor(sum->x), sum->axes)));
    return is_near(polynomial(index, total, total), {{{1, 0}, 1 / count}}) ? sum : std::nullopt;
  }

  /// A node as `base` to the power of `exponent`, through as many steps as that takes.
  std::pair<std::size_t, double> as_power(std::size_t base) {
    for (double exponent = 1;;) {
      const GraphNode& node = graph_[base];
      if (passed_.size() > 64 || node.kind() != NodeKind::elementwise) return {base, exponent};
      const double step = node.is("sqrt")                                      ? 0.5
                          : node.is("rsqrt")                                   ? -0.5
                          : node.is("power")                                   ? number(second(base)).value_or(0)
                          : node.is("multiply") && first(base) == second(base) ? 2
                          : node.is("divide") && number(first(base)) == 1.0F   ? -1
                                                                               : 0;
      if (step == 0 || !is(base, node.type->name)) return {base, exponent};
      exponent *= step;
      base = node.is("divide") ? second(base) : first(base);
    }
  }

  /// The node whose square this is.
  Found squared(std::size_t index) {
    const GraphNode& node = graph_[index];
    const bool square =
        node.is("power") ? number(second(index)) == 2.0F : node.is("multiply") && first(index) == second(index);
    return square && is(index, node.type->name) ? Found(first(index)) : std::nullopt;
  }

  /// Of `x - function(x)`.
  std::optional<Reduced> shifted(std::size_t index, std::string_view function) {
    if (!is(index, "subtract")) return std::nullopt;
    const std::optional<Reduced> shift = function == "mean" ? mean(second(index)) : reduced(second(index), function);
    return shift && shift->x == first(index) ? shift : std::nullopt;
  }

  /// The mean of `(x - mean(x))^2`, or `mean(x^2) - mean(x)^2`.
  std::optional<Reduced> variance(std::size_t index) {
    const bool difference = is(index, "subtract");
    const std::optional<Reduced> squares = mean(difference ? first(index) : index);
    const Found term = squares ? squared(squares->x) : std::nullopt;
    const Found centre = term && difference ? squared(second(index)) : term;
    if (!centre) return std::nullopt;
    const std::optional<Reduced> of = difference ? mean(*centre) : shifted(*term, "mean");
    return of && of->axes == squares->axes && (!difference || of->x == term) ? of : std::nullopt;
  }

  /// The root as something times a power. It tries each way round.
  template <class Try>
  bool as_product(Try attempt) {
    if (graph_[root_].is("divide")) {
      const auto [base, exponent] = as_power(second(root_));
      return attempt(first(root_), base, -exponent);
    }
    for (const auto& [factor, other] : {std::pair(first(root_), second(root_)), {second(root_), first(root_)}}) {
      passed_.clear();
      const auto [base, exponent] = as_power(other);
      if (graph_[root_].is("multiply") && attempt(factor, base, exponent)) return true;
    }
    return false;
  }

  bool as_norm() {
    return as_product([&](std::size_t term, std::size_t spread, double exponent) {
      if (exponent != -0.5) return false;
      float eps = 0;
      if (is(spread, "add")) {
        eps = number(first(spread)).value_or(number(second(spread)).value_or(-1));
        spread = number(first(spread)) ? second(spread) : first(spread);
      }
      if (eps < 0 || !std::isfinite(eps)) return false;
      if (const std::optional<Reduced> centred = shifted(term, "mean"); centred && variance(spread) == centred)
        return make_norm("layer_norm", *centred, eps);
      const std::optional<Reduced> squares = mean(spread);
      const Found x = squares ? squared(squares->x) : std::nullopt;
      if (graph_[term].is("subtract")) std::erase(passed_, term);
      return x && before_widening(*x) == before_widening(term) && make_norm("rms_norm", {*x, squares->axes}, eps);
    });
  }

  bool make_norm(const char* op, Reduced of, float eps) {
    const std::size_t rank = graph_.tensor(of.x).shape.size();
    const std::size_t x = before_widening(of.x);
    const bool instances = op == std::string_view("layer_norm") && rank > 3 && of.axes == only_axis(rank) - 4;
    if (!is_real(graph_.tensor(x).dtype) || rank >= max_rank || element_count(graph_.tensor(x)) == 0 ||
        !(instances || std::has_single_bit(of.axes)))
      return false;
    const std::size_t axis = instances ? rank - 1 : std::countr_zero(of.axes);
    const DType dtype = graph_.tensor(root_).dtype;
    if (x != of.x) passed_.push_back(of.x);
    passed_.push_back(root_);
    graph_.replace(root_, [=, names = graph_.names(passed_)](GraphWriter& to) {
      GraphNode norm = draft(instances ? "group_norm" : op, {to(x)});
      norm.settings.scalars = {{"eps", eps}};
      norm.stands_for = names;
      if (instances) norm.settings.attributes = {{"groups", {to.tensor(to(x)).shape[1]}}};
      if (axis == rank - 1) return norm;
      // The axis goes to the end, and comes back.
      Dims there(rank);
      std::iota(there.begin(), there.end(), 0);
      Dims back = there;
      const auto place = static_cast<std::ptrdiff_t>(axis);
      std::rotate(there.begin() + place, there.begin() + place + 1, there.end());
      std::rotate(back.begin() + place, back.end() - 1, back.end());
      norm.operands = {to.add("transpose", norm.operands, {{"order", there}})};
      GraphNode view = draft("transpose", {to.add(std::move(norm), dtype)}, {{"order", back}});
      view.stands_for.emplace();
      return view;
    });
    return true;
  }

  bool as_softmax() {
    const auto make = [&](std::size_t scores, std::size_t total, bool log) {
      const std::optional<Reduced> sum = reduced(total, "sum");
      if (!sum || !std::has_single_bit(sum->axes) || !is(sum->x, "exp") || (log ? first(sum->x) : sum->x) != scores)
        return false;
      std::size_t x = first(sum->x);
      const std::size_t before = passed_.size();
      const std::optional<Reduced> top = shifted(x, "max");
      top && top->axes == sum->axes ? static_cast<void>(x = top->x) : passed_.resize(before);
      if (!is_real(graph_.tensor(x).dtype)) return false;
      const std::vector<Attribute> settings{{"axis", {std::countr_zero(sum->axes)}}, {"log", {log ? 1 : 0}}};
      graph_.replace(
          root_, [=, x = before_widening(x)](GraphWriter& to) { return draft("softmax", {to(x)}, settings); }, passed_);
      return true;
    };
    if (graph_[root_].is("subtract")) return is(second(root_), "log") && make(first(root_), first(second(root_)), true);
    return as_product([&](std::size_t term, std::size_t total, double exponent) {
      return exponent == -1 && make(term, total, false);
    });
  }

  Rewriting& graph_;
  std::size_t root_;
  std::vector<std::size_t> passed_;
};

}  // namespace

void recognise_layers(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    const GraphNode& node = graph[index];
    if ((node.is("multiply") || node.is("divide") || node.is("subtract") || node.is("add")) &&
        is_real(node.tensor.dtype))
      LayerReader(graph, index).read();
  }
}

void recognise_group_norms(Rewriting& graph, Judge& /*judge*/) {
  for (const std::size_t index : graph.needed()) {
    if (!graph[index].is("reshape")) continue;
    const std::size_t norm = graph.operand(index);
    if (graph[norm].operands.size() != 1 || !graph.is_private(norm) || !graph[graph.operand(norm)].is("reshape"))
      continue;
    const std::size_t x = graph.operand(graph.operand(norm));
    const Dims& image = graph.tensor(x).shape;
    const Dims& sets = graph.tensor(norm).shape;
    if (image != graph.tensor(index).shape || image.size() < 3 || image.size() > 5 || sets.size() < 3 ||
        element_count(graph.tensor(x)) == 0 || sets[0] != image[0] || image[1] % sets[1] != 0)
      continue;
    const bool by_sets = graph[norm].is("group_norm") ? graph[norm].settings.integer("groups", 1) == sets[1]
                                                      : graph[norm].is("layer_norm") && sets.size() == 3;
    if (!by_sets) continue;
    const float eps = graph[norm].scalar(graph[norm].type->scalars[0]);
    const auto edit = [x, eps, groups = sets[1]](GraphWriter& to) {
      GraphNode whole = draft("group_norm", {to(x)}, {{"groups", {groups}}});
      whole.settings.scalars = {{"eps", eps}};
      return whole;
    };
    graph.replace(index, edit, {norm});
  }
}

}  // namespace strop::detail
