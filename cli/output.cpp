#include "output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

namespace strop::cli {
namespace {

std::string cell_text(const Json& row, const Column& column) {
  const auto found = row.find(std::string_view(column.key));
  if (found == row.end() || found->is_null()) return {};
  const Json& value = *found;
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "NO";
  if (value.is_number() && column.number_format != nullptr) {
    const auto number = value.get<double>();
    const int decimals = number > 0 ? std::max(0, 2 - static_cast<int>(std::floor(std::log10(number)))) : 0;
    return fmt::format(fmt::runtime(column.number_format), number, decimals);
  }
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (value.is_array()) text = fmt::to_string(fmt::join(value.get<std::vector<std::string>>(), ","));
  return printable(std::move(text));
}

/// In characters, not bytes.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
}

}  // namespace

std::string printable(std::string text, bool keep_lines) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if ((byte < ' ' && (byte != '\n' || !keep_lines)) || byte == 0x7f) text[at] = ' ';
    if (byte == 0xc2 && (static_cast<unsigned char>(text[at + 1]) & 0xe0U) == 0x80) text[at + 1] = '\xa0';
  }
  return text;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_note(const std::string& text) { fmt::print(stderr, "strop: {}\n", printable(text)); }

void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

Table::Cell Table::store(std::string_view text) {
  const std::size_t begin = text_.size();
  text_.append(text);
  return {begin, static_cast<std::uint32_t>(text.size()), static_cast<std::uint32_t>(width_of(text))};
}

void Table::add(const Json& row) {
  for (const Column& column : columns_) cells_.push_back(store(cell_text(row, column)));
}

void Table::add_cells(std::initializer_list<std::string_view> cells) {
  for (const std::string_view cell : cells) cells_.push_back(store(cell));
}

void Table::replace_cell(std::size_t row, std::string_view key, std::string_view text) {
  const auto column = std::ranges::find(columns_, key, &Column::key);
  cells_.at(row * columns_.size() + (column - columns_.begin())) = store(text);
}

void Table::print(int indent) const {
  if (cells_.empty()) return;
  std::vector<std::size_t> widths(columns_.size());
  for (auto cell = cells_.begin(); cell != cells_.end();) {
    for (std::size_t& width : widths) width = std::max<std::size_t>(width, (cell++)->width);
  }
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (widths[column] != 0) widths[column] = std::max(widths[column], width_of(columns_[column].heading));
  }
  std::string line;
  const auto print_line = [&](auto cell_at) {
    line.assign(indent, ' ');
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      if (widths[column] == 0) continue;
      const auto [cell, width] = cell_at(column);
      const std::size_t padding = widths[column] - width;
      const std::size_t before = columns_[column].number_format != nullptr ? padding : 0;
      line.append(before, ' ').append(cell).append(padding - before + 2, ' ');
    }
    fmt::print("{}\n", std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
  };
  print_line([&](std::size_t column) {
    const std::string_view heading = columns_[column].heading;
    return std::pair(heading, width_of(heading));
  });
  for (std::size_t first = 0; first < cells_.size(); first += columns_.size()) {
    print_line([&](std::size_t column) {
      const Cell& cell = cells_[first + column];
      return std::pair(std::string_view(text_).substr(cell.begin, cell.bytes), cell.width);
    });
  }
}

void print_table(const Json& rows, std::initializer_list<Column> columns, int indent) {
  Table table(columns);
  for (const Json& row : rows) table.add(row);
  table.print(indent);
}

Json to_json(const Measurement& measurement) {
  return {{"kernel", measurement.kernel},
          {"outcome", name_of(measurement.outcome)},
          {"us", measurement.ok() ? Json(measurement.us) : Json()},
          {"spread", measurement.spread},
          {"workspace_bytes", measurement.workspace_bytes},
          {"reason", measurement.ok() ? Json() : Json(measurement.reason)}};
}

void list_candidates(Json& result, const Tuning& tuning) {
  for (const Measurement& measurement : tuning.measurements) result["candidates"].push_back(to_json(measurement));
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

Kind kind_of(const formats::Row& row) {
  Kind kind;
  formats::for_each_column(row.columns, [&kind](std::string_view column, std::string_view value) {
    if (column == "op") kind.op = value;
    if (column == "dtype" || column == "key") kind.dtype = value;
    if (column == "value" && value != "none") kind.dtype.append(".").append(value);
    if (column == "layout") kind.layout = value;
    if (column == "epilogue") kind.epilogue = value;
  });
  fmt::memory_buffer operands;
  const auto put = [&operands](std::string_view text) { operands.append(text); };
  for (const auto& [name, tensor, output] : row.problem.operands()) {
    if (operands.size() != 0) put(", ");
    put(name);
    std::string_view separator = " ";
    for (const std::int64_t size : tensor.shape) {
      put(std::exchange(separator, "×"));
      put(fmt::format_int(size).c_str());
    }
  }
  kind.operands = fmt::to_string(operands);
  return kind;
}

void add_kind(Json& result, const formats::Row& row) {
  const Kind kind = kind_of(row);
  result["op"] = kind.op;
  result["dtype"] = kind.dtype;
  if (!kind.layout.empty()) result["layout"] = kind.layout;
  if (!kind.epilogue.empty()) result["epilogue"] = kind.epilogue;
  result["operands"] = kind.operands;
}

void add_ranking(Json& result, const Explanation& why) {
  const auto or_null = [](const std::optional<double>& value) { return value ? Json(*value) : Json(); };
  result["source"] = name_of(why.source);
  result["ranking"] = Json::array();
  result["refusals"] = Json::array();
  for (const auto& [candidate, measured_us] : why.ranking) {
    result["ranking"].push_back({{"kernel", candidate.name()},
                                 {"engine", name_of(candidate.engine)},
                                 {"estimate_us", or_null(candidate.estimate.us)},
                                 {"measured_us", or_null(measured_us)},
                                 {"workspace_bytes", candidate.estimate.workspace_bytes}});
  }
  for (const auto& [name, reason] : why.refusals) result["refusals"].push_back({{"kernel", name}, {"reason", reason}});
  result["notes"] = why.notes;
}

void add_rates(Json& row, const Problem& problem, double us) {
  row["us"] = us;
  row["tflops"] = problem.flops() == 0 ? Json() : Json(us > 0 ? problem.flops() / us / 1e6 : 0);
  row["gbps"] = us > 0 ? problem.least_bytes() / us / 1e3 : 0;
}

void add_warning(Json& row, const std::string& text) {
  row["warning"] = row.contains("warning") ? row.value("warning", "") + "; " + text : text;
}

void flag_noise(Json& row, double spread) {
  if (spread <= noisy_spread) return;
  row["noisy"] = true;
  add_warning(row, fmt::format("noisy, with a spread of {:.0f}%", 100 * spread));
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K");
}

void draw_progress(std::size_t job, std::size_t jobs, double job_fraction, const std::string& name) {
  if (isatty(STDERR_FILENO) == 0) return;
  constexpr int width = 30;
  const auto filled = static_cast<int>(width * (static_cast<double>(job) + job_fraction) / static_cast<double>(jobs));
  fmt::print(stderr, "\r\033[K[{:=<{}}{:<{}}] {}/{} {:.36}", "", filled, "", width - filled, job + 1, jobs,
             printable(name));
}

std::optional<double> Pace::seconds_for(std::size_t job, std::size_t jobs) const {
  if (!seconds_) return std::nullopt;
  return std::max(0.0, *seconds_ - std::chrono::duration<double>(spent_).count()) / static_cast<double>(jobs - job);
}

PlanOptions Pace::share(PlanOptions plan, std::size_t job, std::size_t jobs, std::string name) const {
  plan.budget.seconds = seconds_for(job, jobs);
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
      if (error.code() == ErrorCode::invalid_argument)
        throw Error(error.code(), printable(row.name) + ": " + error.what());
      fmt::print(stderr, "strop: {}: {}\n", printable(row.name), error.what());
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
