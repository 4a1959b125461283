// Commands build their result as JSON, which is printed as it is or laid out in tables.
#pragma once

#include <chrono>
#include <deque>

#include "commands.hpp"
#include "runtime/json.hpp"

namespace strop::cli {

/// Names come from users' files, and must not steer the terminal: control characters become spaces.
std::string printable(std::string text, bool keep_lines = false);
/// Such as "1 row" or "2 rows".
std::string counted(std::size_t count, std::string_view noun);

void print_json(const Json& document);
/// A line on standard error.
void print_note(const std::string& text);

struct Column {
  const char* heading;
  const char* key;
  const char* number_format = nullptr;  ///< Such as "{:.1f}". A column that has one is aligned to the right.
};

/// A number format that gives three digits, however small the value, and more only before the point.
inline constexpr const char* significant = "{:.{}f}";

/// Lays out objects' members in columns. A column that no row fills is left out.
class Table {
 public:
  explicit Table(std::initializer_list<Column> columns) : columns_(columns) {}

  void add(const Json& row);
  /// A row as it is to be printed.
  void add_cells(std::initializer_list<std::string_view> cells);
  void replace_cell(std::size_t row, std::string_view key, std::string_view text);
  void print(int indent = 0) const;

 private:
  /// A part of `text_`.
  struct Cell {
    std::size_t begin;
    std::uint32_t bytes;
    std::uint32_t width;
  };

  Cell store(std::string_view text);

  std::vector<Column> columns_;
  std::deque<Cell> cells_;
  std::string text_;
};

void print_table(const Json& rows, std::initializer_list<Column> columns, int indent = 0);

Json to_json(const Measurement& measurement);
void list_candidates(Json& result, const Tuning& tuning);
void print_measurements(const Json& measurements);
/// Prints the `candidates` of each row that has them, under its value of `title`.
void print_candidates(const Json& rows, const char* title = "name");

/// What a table says of a problem. A part that it lacks is empty.
struct Kind {
  std::string op, dtype, layout, epilogue, operands;
};

Kind kind_of(const formats::Row& row);
/// Adds the operation, type, layout, epilogue and the operands' shapes.
void add_kind(Json& result, const formats::Row& row);
/// Adds the source, ranking, refusals and notes.
void add_ranking(Json& result, const Explanation& why);
/// Adds the time, TFLOP/s and GB/s.
void add_rates(Json& row, const Problem& problem, double us);

/// A time whose spread is wider than this says more of the machine than of the kernel.
inline constexpr double noisy_spread = 0.2;

/// Adds to the row's `warning`: why its figures may mislead.
void add_warning(Json& row, const std::string& text);
/// Marks the row as `noisy`, if it is.
void flag_noise(Json& row, double spread);

/// A progress bar shows only on a terminal.
void draw_progress(std::size_t job, std::size_t jobs, double job_fraction, const std::string& name);
void clear_progress();

/// Shares a time budget among searches that run one after another. What happens between them costs none of it.
class Pace {
 public:
  explicit Pace(std::optional<double> seconds) : seconds_(seconds) {}

  /// An even share of the time that is left.
  std::optional<double> seconds_for(std::size_t job, std::size_t jobs) const;
  /// `plan` with that share, and a progress bar.
  PlanOptions share(PlanOptions plan, std::size_t job, std::size_t jobs, std::string name) const;

  /// Runs a search, and takes its time from the budget even if it throws.
  template <class Search>
  auto charge(Search search) {
    struct Meter {
      ~Meter() { spent += Clock::now() - start; }

      Clock::duration& spent;
      Clock::time_point start = Clock::now();
    } const meter{spent_};
    return search();
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<double> seconds_;
  Clock::duration spent_{};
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
  Pace& pace() { return pace_; }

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
