// Measurements, searches and the database.
#include "bindings.hpp"

namespace strop::python {
namespace {

using Values = std::pair<std::string, std::vector<Config::Value>>;

nb::dict dict_of(const Config& config) {
  nb::dict values;
  for (const auto& [name, value] : config.entries()) values[name.c_str()] = value;
  return values;
}

/// Each restriction is an expression, or a function of a dict.
Space space_of(const std::vector<Values>& values, const std::vector<std::variant<std::string, nb::callable>>& given) {
  std::vector<Parameter> parameters;
  parameters.reserve(values.size());
  for (const auto& [name, choices] : values) parameters.push_back({name, choices});
  std::vector<Restriction> restrictions;
  for (const auto& restriction : given) {
    if (const auto* expression = std::get_if<std::string>(&restriction)) {
      restrictions.emplace_back(*expression);
    } else {
      restrictions.emplace_back([&allows = std::get<nb::callable>(restriction)](const Config& config) {
        return static_cast<bool>(nb::bool_(call_back(allows, dict_of(config))));
      });
    }
  }
  return Space(std::move(parameters), restrictions);
}

/// The objective gives a cost, or None for a config that fails. What it raises ends the search.
void search_space(const Space& space, const nb::callable& objective, std::string_view strategy, const Budget& budget,
                  std::uint64_t seed) {
  const std::optional<Strategy> parsed = parse_strategy(strategy);
  if (!parsed) throw Error(ErrorCode::invalid_argument, "search: there is no strategy '" + std::string(strategy) + "'");
  const auto measure = [&](const Config& config) -> Measurement {
    const nb::object cost = call_back(objective, dict_of(config));
    if (cost.is_none()) return {.outcome = Outcome::run_failed};
    return {.us = nb::cast<double>(cost)};
  };
  search(space, measure, {*parsed, budget, seed});
}

std::vector<History> histories_of(const DatabaseFile& file, const std::string& problem, const std::string& device) {
  std::vector<History> histories;
  file.for_each({problem, device}, [&](History history) { histories.push_back(std::move(history)); });
  return histories;
}

void bind_database(nb::module_& module) {
  nb::class_<Record>(module, "Record")
      .def_ro("measurement", &Record::measurement)
      .def_ro("finalist", &Record::finalist);
  nb::class_<History>(module, "History")
      .def_ro("problem", &History::problem)
      .def_ro("device", &History::device)
      .def_ro("records", &History::records);
  nb::class_<DatabaseFile> file(module, "DatabaseFile");
  nb::enum_<DatabaseFile::Mode>(file, "Mode")
      .value("read", DatabaseFile::Mode::read)
      .value("write", DatabaseFile::Mode::write)
      .value("create", DatabaseFile::Mode::create);
  file.def(nb::init<const std::filesystem::path&, DatabaseFile::Mode>())
      .def("histories", histories_of, WithoutGil())
      .def("add", &DatabaseFile::add, WithoutGil())
      .def("check", &DatabaseFile::check, WithoutGil())
      .def(
          "prune",
          [](DatabaseFile& self, bool superseded, bool losers, std::optional<double> days) {
            return self.prune({}, {superseded, losers, days});
          },
          "superseded"_a, "losers"_a, "older_than_days"_a.none(), WithoutGil());
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::class_<Budget>(module, "Budget")
      .def(nb::init<std::optional<double>, std::optional<std::size_t>>(), "seconds"_a.none(), "evaluations"_a.none());
  nb::class_<Measurement>(module, "Measurement")
      .def_ro("kernel", &Measurement::kernel)
      .def_prop_ro("ok", &Measurement::ok)
      .def_prop_ro("outcome", [](const Measurement& self) { return name_of(self.outcome); })
      .def_ro("reason", &Measurement::reason)
      .def_ro("us", &Measurement::us)
      .def_ro("workspace_bytes", &Measurement::workspace_bytes);
  nb::class_<Space>(module, "Space", "Made by `space`.")
      .def_prop_ro("size", &Space::size)
      .def("at", [](const Space& self, std::size_t index) { return dict_of(self.at(index)); });
  module.def("space", space_of).def("search", search_space);
  bind_database(module);
}

}  // namespace strop::python
