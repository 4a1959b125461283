// The tuner's own costs, in CPU time: building a space, a strategy's choices, and look-ups in a large database.
//
//     bench_tuner [T1 FILE]
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <fstream>
#include <strop/strop.hpp>

namespace {

using namespace strop;

template <class Work>
double milliseconds(Work work) {
  const std::clock_t start = std::clock();
  work();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void time_space(const char* file) {
  std::size_t size = 0;
  const double spent = milliseconds([&] { size = KernelSpec::load(file).space({}).size(); });
  fmt::print("reading and building a space of {} configs: {:.1f} ms\n", size, spent);
}

void time_strategies() {
  std::vector<Parameter> parameters;
  for (const std::int64_t count : {2, 2, 2, 4, 5, 5, 5, 5}) {
    Parameter& parameter = parameters.emplace_back(Parameter{fmt::format("p{}", parameters.size())});
    for (std::int64_t value = 1; value <= count; ++value) parameter.values.emplace_back(value);
  }
  const Space space(parameters);
  const auto rugged = [](const Config& config) {
    double phase = 0;
    for (const auto& [name, value] : config.entries())
      phase = phase / 2 + static_cast<double>(std::get<std::int64_t>(value));
    return Measurement{.us = 2 + std::sin(phase * phase)};
  };
  for (const Strategy strategy : {Strategy::random, Strategy::dual_annealing, Strategy::genetic, Strategy::bayesian}) {
    for (const std::size_t budget : {200, 2000}) {
      const double spent = milliseconds([&] { search(space, rugged, {strategy, {.evaluations = budget}}); });
      fmt::print("{}, {} of {} configs: {:.3f} ms for each\n", name_of(strategy), budget, space.size(),
                 spent / static_cast<double>(budget));
    }
  }
}

/// What this process has read from files so far.
double kibibytes_read() {
  std::string label;
  double bytes = 0;
  std::ifstream("/proc/self/io") >> label >> bytes;
  return bytes / 1024;
}

Gemm problem(std::int64_t index, std::int64_t extra = 0) {
  return {.a = row_major(f32, {200 + index % 100 * 2 + extra, 512}), .b = row_major(f32, {512, 512 + index / 100})};
}

/// One real search, copied to enough problems.
void time_database(const std::filesystem::path& path) {
  constexpr std::size_t wanted = 100'000;
  constexpr int look_ups = 1000;
  Context({.database = path}).device("cpu").tune(problem(0));
  std::vector<History> histories;
  DatabaseFile(path).for_each({}, [&](History history) { histories.push_back(std::move(history)); });
  while (histories.size() * histories[0].records.size() < wanted) {
    histories.push_back(histories[0]);
    histories.back().problem = Problem(problem(std::ssize(histories) - 1)).key();
  }
  DatabaseFile(path, DatabaseFile::Mode::write).add(histories);

  const Device cpu = Context({.database = path}).device("cpu");
  const double before = kibibytes_read();
  const double first = milliseconds([&] { cpu.plan(problem(0)); });
  fmt::print("opening {} records in {} KiB, and the first plan: {:.2f} ms, {:.0f} KiB read\n",
             histories.size() * histories[0].records.size(), std::filesystem::file_size(path) / 1024, first,
             kibibytes_read() - before);
  for (const std::int64_t extra : {0, 1}) {
    const double spent = milliseconds([&] {
      for (std::int64_t index = 1; index <= look_ups; ++index)
        cpu.plan(problem(index * 7919 % std::ssize(histories), extra));
    });
    fmt::print("a new plan from {}: {:.3f} ms\n", extra == 0 ? "its own records" : "a neighbour's", spent / look_ups);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1) time_space(arguments[1]);
  time_strategies();
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("strop-bench-{}.db", getpid());
  time_database(path);
  std::filesystem::remove(path);
}
