#include "strop/space.hpp"

#include <set>

#include "problem/fail.hpp"
#include "search/expression.hpp"
#include "search/grid.hpp"
#include "strop/names.hpp"

namespace strop {
namespace {

using namespace detail;

constexpr std::size_t most_parameters = 256;

/// The value of a parameter that a config lacks.
Config::Value absent() { return std::string(); }

void validate(std::span<const Parameter> parameters) {
  if (parameters.size() > most_parameters) {
    reject("space: it has {} parameters, but the limit is {}", parameters.size(), most_parameters);
  }
  std::set<std::string_view> names;
  for (const auto& [name, values, fallback] : parameters) {
    if (name.empty()) reject("space: a parameter has no name");
    if (!names.insert(name).second) reject("space: two parameters are named {}", name);
    if (values.empty() || values.size() > longest_list) {
      reject("space: {} has {} values, but must have 1 to {}", name, values.size(), longest_list);
    }
    std::set<std::string> seen;
    for (const Config::Value& value : values) {
      const std::string text = Config::to_string(value);
      if (!seen.insert(text).second) reject("space: {} has the value {} twice", name, text);
    }
  }
}

/// Walks the tree of partial configs. Each expression is tried as soon as its parameters have values, and only once
/// for each combination of them.
class Enumeration {
 public:
  Enumeration(Grid& grid, const std::vector<Restriction>& restrictions, const Config& constants)
      : grid_(grid), constants_(constants), row_(grid.parameters.size()), due_(row_.size() + 1) {
    define(variables_, constants);
    for (const Parameter& parameter : grid.parameters) {
      variables_[parameter.name] = {};
      std::ranges::transform(parameter.values, std::back_inserter(values_.emplace_back()),
                             [](const auto& value) { return Value::of(value); });
    }
    for (const Restriction& restriction : restrictions) {
      if (const auto* text = std::get_if<std::string>(&restriction)) {
        schedule(Expression(*text));
      } else {
        functions_.push_back(&std::get<1>(restriction));
      }
    }
  }

  /// An expression that cannot be evaluated, as when it divides by zero, is at fault only if no other rules the config
  /// out. Until that is known it is carried along as `broken`.
  void visit(std::size_t depth = 0, const Expression* broken = nullptr) {  // NOLINT(misc-no-recursion)
    for (Check& check : due_[depth]) {
      const Verdict verdict = judge(check);
      if (verdict == Verdict::illegal) return;
      if (verdict == Verdict::broken) broken = &check.expression;
    }
    if (depth == row_.size()) return keep(broken);
    for (row_[depth] = 0; row_[depth] < values_[depth].size(); ++row_[depth]) visit(depth + 1, broken);
  }

 private:
  enum class Verdict : std::uint8_t { unknown, legal, illegal, broken };

  struct Check {
    Expression expression;
    Expression::Frame frame;
    std::vector<std::pair<std::size_t, std::size_t>> inputs{};  ///< A slot of the frame, and its parameter.
    std::vector<Verdict> verdicts{};                            ///< By the inputs' values; empty if they are too many.
  };

  void schedule(const Expression& expression) {
    constexpr std::size_t most_verdicts = 1U << 22U;
    Check check{expression, expression.bind(variables_)};
    std::size_t depth = 0;
    std::size_t combinations = 1;
    for (std::size_t slot = 0; slot < check.frame.size(); ++slot) {
      const auto found = std::ranges::find(grid_.parameters, expression.names()[slot], &Parameter::name);
      if (found == grid_.parameters.end()) continue;
      const std::size_t parameter = found - grid_.parameters.begin();
      check.inputs.emplace_back(slot, parameter);
      depth = std::max(depth, parameter + 1);
      combinations *= found->values.size();
    }
    if (combinations <= most_verdicts) check.verdicts.resize(combinations);
    due_[depth].push_back(std::move(check));
  }

  Verdict judge(Check& check) const {
    std::size_t index = 0;
    for (const auto& [slot, parameter] : check.inputs) index = index * values_[parameter].size() + row_[parameter];
    Verdict unkept = Verdict::unknown;
    Verdict& verdict = check.verdicts.empty() ? unkept : check.verdicts[index];
    if (verdict != Verdict::unknown) return verdict;
    for (const auto& [slot, parameter] : check.inputs) check.frame[slot] = &values_[parameter][row_[parameter]];
    try {
      return verdict = check.expression.evaluate(check.frame).truth() ? Verdict::legal : Verdict::illegal;
    } catch (const Error&) {
      return verdict = Verdict::broken;
    }
  }

  void keep(const Expression* broken) {
    if (!functions_.empty()) {
      Config config = constants_;
      for (std::size_t index = 0; index < row_.size(); ++index) {
        config.set(grid_.parameters[index].name, grid_.parameters[index].values[row_[index]]);
      }
      if (!std::ranges::all_of(functions_, [&](const auto* allows) { return (*allows)(config); })) return;
    }
    if (broken != nullptr) {
      const Config config = grid_.config(row_);
      define(variables_, config);
      try {
        broken->evaluate(variables_);
      } catch (const Error& error) {
        reject("space: {}, with {}", error.what(), config.to_string());
      }
    }
    if (++grid_.size > Space::most_configs) {
      reject("space: it has more legal configs than the limit of {}", Space::most_configs);
    }
    grid_.cells.insert(grid_.cells.end(), row_.begin(), row_.end());
  }

  Grid& grid_;
  const Config& constants_;
  Variables variables_;
  std::vector<std::vector<Value>> values_;
  std::vector<Grid::Cell> row_;
  std::vector<std::vector<Check>> due_;  ///< By how many parameters have their values.
  std::vector<const std::function<bool(const Config&)>*> functions_;
};

std::optional<std::vector<Grid::Cell>> row_of(std::span<const Parameter> parameters, const Config& config) {
  std::vector<Grid::Cell> row;
  std::size_t used = 0;
  for (const Parameter& parameter : parameters) {
    const Config::Value* value = config.find(parameter.name);
    const auto found = std::ranges::find(parameter.values, value != nullptr ? *value : absent());
    if (found == parameter.values.end()) return std::nullopt;
    row.push_back(static_cast<Grid::Cell>(found - parameter.values.begin()));
    used += value != nullptr ? 1 : 0;
  }
  return used == config.entries().size() ? std::optional(std::move(row)) : std::nullopt;
}

}  // namespace

Point Grid::lower_bound(Row wanted) const {
  Point low = 0;
  for (Point high = size; low < high;) {
    const Point middle = (low + high) / 2;
    if (std::ranges::lexicographical_compare(row(middle), wanted)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

std::optional<Point> Grid::find(Row wanted) const {
  const Point point = lower_bound(wanted);
  return point < size && std::ranges::equal(row(point), wanted) ? std::optional(point) : std::nullopt;
}

Config Grid::config(Row values) const {
  Config result;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Config::Value& value = parameters[index].values[values[index]];
    if (value != absent() || !optional.contains(index)) result.set(parameters[index].name, value);
  }
  return result;
}

Space::Space(std::vector<Parameter> parameters, const std::vector<Restriction>& restrictions, const Config& constants) {
  validate(parameters);
  double combinations = 1;
  for (const Parameter& parameter : parameters) combinations *= static_cast<double>(parameter.values.size());
  if (combinations > most_combinations) {
    reject("space: its parameters have {:.3g} combinations, but the limit is {}", combinations, most_combinations);
  }
  auto grid = std::make_shared<Grid>(Grid{std::move(parameters)});
  Enumeration(*grid, restrictions, constants).visit();
  grid_ = std::move(grid);
}

Space Space::of(std::span<const Config> configs) {
  struct Column {
    std::set<Config::Value> values;
    std::size_t configs = 0;
  };
  auto grid = std::make_shared<Grid>();
  std::map<std::string_view, Column> columns;
  for (const Config& config : configs) {
    for (const auto& [name, value] : config.entries()) {
      if (value != value) reject("space: {} has a value that is not a number", name);  // NOLINT(misc-redundant-*)
      Column& column = columns[name];
      if (column.configs++ == 0) grid->parameters.push_back({name});
      column.values.insert(value);
    }
  }
  for (Parameter& parameter : grid->parameters) {
    Column& column = columns[parameter.name];
    if (column.configs < configs.size()) {
      column.values.insert(absent());
      grid->optional.insert(&parameter - grid->parameters.data());
    }
    parameter.values.assign(column.values.begin(), column.values.end());
  }
  validate(grid->parameters);
  std::set<std::vector<Grid::Cell>> rows;
  for (const Config& config : configs) rows.insert(row_of(grid->parameters, config).value());
  for (const std::vector<Grid::Cell>& row : rows) grid->cells.insert(grid->cells.end(), row.begin(), row.end());
  grid->size = rows.size();
  Space space;
  space.grid_ = std::move(grid);
  return space;
}

std::span<const Parameter> Space::parameters() const { return grid_->parameters; }

std::size_t Space::size() const { return grid_->size; }

Config Space::at(std::size_t index) const {
  if (index >= size()) reject("space: there is no config {}, since it has {}", index, size());
  return grid_->config(grid_->row(index));
}

std::optional<std::size_t> Space::find(const Config& config) const {
  const auto row = row_of(parameters(), config);
  return row ? grid_->find(*row) : std::nullopt;
}

std::optional<std::size_t> Space::default_index() const {
  Config config;
  bool any = false;
  for (const auto& [name, values, fallback] : parameters()) {
    config.set(name, fallback.value_or(values.front()));
    any |= fallback.has_value();
  }
  return any ? find(config) : std::nullopt;
}

Config constants_of(const Target& target) {
  std::int64_t capability = 0;
  if (const std::string_view name = target.architecture; name.starts_with("sm_")) {
    std::from_chars(name.begin() + 3, name.end(), capability);
  }
  return {{"architecture", target.architecture},
          {"compute_capability", capability},
          {"units", std::int64_t{target.units}},
          {"shared_bytes", target.shared_bytes}};
}

Config constants_of(const Target& target, const Problem& problem) {
  Config constants = constants_of(target);
  const auto add_list = [&](const std::string& name, const Dims& values) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      constants.set(fmt::format("{}[{}]", name, index), values[index]);
    }
  };
  constants.set("operation", std::string(problem.operation()));
  for (const auto& [name, tensor, output] : problem.operands()) {
    constants.set(name + "_dtype", std::string(name_of(tensor.dtype)));
    add_list(name + "_shape", tensor.shape);
  }
  for (const auto& [name, values, text] : problem.attributes()) {
    add_list(name, values);
    if (values.empty()) constants.set(name, text);
  }
  return constants;
}

}  // namespace strop
