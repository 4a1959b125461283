#include "output.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace strop::cli {
namespace {

std::string cell_text(const Json& row, const Column& column) {
  const Json value = row.value(column.key, Json());
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "NO";
  if (value.is_number() && column.number_format != nullptr) {
    return fmt::format(fmt::runtime(column.number_format), value.get<double>());
  }
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (value.is_array()) text = fmt::to_string(fmt::join(value.get<std::vector<std::string>>(), ","));
  // Names come from users' files, and must not steer the terminal.
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
  return text;
}

/// In characters, not bytes.
std::size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
}

}  // namespace

void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Json& rows, std::initializer_list<Column> columns, int indent) {
  if (rows.empty()) return;
  std::vector<std::string> lines(rows.size() + 1, std::string(indent, ' '));
  for (const Column& column : columns) {
    std::vector<std::string> cells{column.heading};
    for (const Json& row : rows) cells.push_back(cell_text(row, column));
    if (std::all_of(cells.begin() + 1, cells.end(), std::mem_fn(&std::string::empty))) continue;
    const std::size_t width = width_of(std::ranges::max(cells, {}, width_of));
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(width - width_of(cells[line]), ' ');
      lines[line] += (column.number_format != nullptr ? padding + cells[line] : cells[line] + padding) + "  ";
    }
  }
  for (const std::string& line : lines) fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

Json to_json(const Measurement& measurement) {
  return {{"kernel", measurement.kernel},
          {"outcome", name_of(measurement.outcome)},
          {"us", measurement.ok() ? Json(measurement.us) : Json()},
          {"spread", measurement.spread},
          {"workspace_bytes", measurement.workspace_bytes},
          {"reason", measurement.ok() ? Json() : Json(measurement.reason)}};
}

void print_measurements(const Json& measurements) {
  constexpr std::size_t longest_reason = 200;
  Json brief = measurements;
  for (Json& row : brief) {
    if (row["reason"].is_null()) continue;
    const std::string reason = row["reason"];
    row["reason"] =
        fmt::format("{}: {:.{}}", row.value("outcome", ""), reason.substr(0, reason.find('\n')), longest_reason);
  }
  print_table(
      brief,
      {{"µs", "us", "{:.2f}"}, {"workspace", "workspace_bytes", "{:.0f}"}, {"kernel", "kernel"}, {"failure", "reason"}},
      2);
}

void print_candidates(const Json& rows, const char* title) {
  for (const Json& row : rows) {
    if (!row.contains("candidates")) continue;
    const std::string name = cell_text(row, {"", title});
    fmt::print("\n{}:\n", name.empty() ? "all" : name);
    print_measurements(row["candidates"]);
  }
}

void add_rates(Json& row, const Problem& problem, double us) {
  row["us"] = us;
  row["tflops"] = us > 0 ? problem.flops() / us / 1e6 : 0;
  row["gbps"] = us > 0 ? problem.least_bytes() / us / 1e3 : 0;
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K");
}

void draw_progress(std::size_t job, std::size_t jobs, double job_fraction, const std::string& name) {
  if (isatty(STDERR_FILENO) == 0) return;
  constexpr int width = 30;
  const auto filled = static_cast<int>(width * (static_cast<double>(job) + job_fraction) / static_cast<double>(jobs));
  fmt::print(stderr, "\r\033[K[{:=<{}}{:<{}}] {}/{} {:.36}", "", filled, "", width - filled, job + 1, jobs,
             cell_text({{"name", name}}, {"", "name"}));
}

PlanOptions Pace::share(PlanOptions plan, std::size_t job, std::size_t jobs, std::string name) const {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  if (seconds_) plan.budget.seconds = std::max(0.0, *seconds_ - spent.count()) / static_cast<double>(jobs - job);
  plan.progress = [job, jobs, name = std::move(name)](const Progress& progress) {
    draw_progress(job, jobs, static_cast<double>(progress.done) / static_cast<double>(progress.total), name);
  };
  return plan;
}

RowLoop::RowLoop(const Options& options, const Setup& setup, std::vector<formats::Row> rows)
    : options_(options),
      setup_(setup),
      rows_(std::move(rows)),
      pace_(setup.plan.budget.seconds),
      document_{{"device", setup.device.id()}, {"model", setup.device.target().model}, {"rows", Json::array()}} {}

Exit RowLoop::run(const std::function<bool(const formats::Row&, Json&)>& fill) {
  Exit status = done;
  for (current_ = 0; current_ < rows_.size(); ++current_) {
    const formats::Row& row = rows_[current_];
    draw_progress(current_, rows_.size(), 0, row.name);
    Json result{{"name", row.name}, {"kernel", nullptr}};
    try {
      if (!fill(row, result)) status = failed;
    } catch (const Error& error) {
      clear_progress();
      if (error.code() == ErrorCode::invalid_argument) throw Error(error.code(), row.name + ": " + error.what());
      fmt::print(stderr, "strop: {}: {}\n", row.name, error.what());
      result["error"] = error.what();
      status = failed;
    }
    rows().push_back(std::move(result));
  }
  clear_progress();
  if (!options_.json) fmt::print("{}: {}\n", setup_.device.id(), setup_.device.target().model);
  return status;
}

PlanOptions RowLoop::plan_options() const {
  return pace_.share(setup_.plan, current_, rows_.size(), rows_[current_].name);
}

}  // namespace strop::cli
