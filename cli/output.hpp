// Commands build their result as JSON, which is printed as it is or laid out in tables.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>

#include "commands.hpp"

namespace strop::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& document);

struct Column {
  const char* heading;
  const char* key;
  const char* number_format = nullptr;  ///< Such as "{:.1f}". A column that has one is aligned to the right.
};

/// Prints a list of objects. A column that no row fills is left out.
void print_table(const Json& rows, std::initializer_list<Column> columns, int indent = 0);

Json to_json(const Measurement& measurement);
void print_measurements(const Json& measurements);
/// Prints the `candidates` of each row that has them, under its value of `title`.
void print_candidates(const Json& rows, const char* title = "name");

/// Adds the time, TFLOP/s and GB/s.
void add_rates(Json& row, const Problem& problem, double us);

/// A progress bar shows only on a terminal.
void draw_progress(std::size_t job, std::size_t jobs, double job_fraction, const std::string& name);
void clear_progress();

/// Shares a time budget among jobs that run one after another.
class Pace {
 public:
  explicit Pace(std::optional<double> seconds) : seconds_(seconds) {}

  /// `plan` with an even share of the time that is left, and a progress bar.
  PlanOptions share(PlanOptions plan, std::size_t job, std::size_t jobs, std::string name) const;

 private:
  std::optional<double> seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Goes through a workload's rows under a progress bar.
class RowLoop {
 public:
  RowLoop(const Options& options, const Setup& setup, std::vector<formats::Row> rows);

  /// Gives each row's object to `fill`, which returns whether all went well. An error that is not the input's fault
  /// goes into the row, and the rest still run.
  Exit run(const std::function<bool(const formats::Row&, Json&)>& fill);

  /// The options for the current row, with its share of the time that is left.
  PlanOptions plan_options() const;

  /// The device and the rows.
  Json& document() { return document_; }
  Json& rows() { return document_["rows"]; }

 private:
  const Options& options_;
  const Setup& setup_;
  std::vector<formats::Row> rows_;
  std::size_t current_ = 0;
  Pace pace_;
  Json document_;
};

}  // namespace strop::cli
