// What the tuner's tests share.
#pragma once

#include <gmock/gmock.h>

#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {

inline std::filesystem::path tune_file(std::string_view name) { return source_directory() / "tests/tune" / name; }
inline std::filesystem::path example_file(std::string_view name) {
  return source_directory() / "examples/search" / name;
}

inline Gemm cpu_gemm(std::int64_t m = 100, std::int64_t n = 130, std::int64_t k = 140) {
  return {.a = row_major(f32, {m, k}), .b = row_major(f32, {k, n})};
}

/// `first`, `first + 1`... below `end`.
inline std::vector<Config::Value> counting(std::int64_t first, std::int64_t end) {
  std::vector<Config::Value> values;
  for (std::int64_t value = first; value < end; ++value) values.emplace_back(value);
  return values;
}

inline std::vector<History> histories_in(const std::filesystem::path& path) {
  std::vector<History> all;
  DatabaseFile(path).for_each({}, [&](History history) { all.push_back(std::move(history)); });
  return all;
}

inline std::size_t records_in(const std::filesystem::path& path) {
  std::size_t count = 0;
  for (const History& history : histories_in(path)) count += history.records.size();
  return count;
}

/// The one of this name. Throws if there is none.
inline const Measurement& result_of(const Tuning& tuning, std::string_view kernel) {
  const auto found = std::ranges::find(tuning.measurements, kernel, &Measurement::kernel);
  if (found == tuning.measurements.end()) throw std::out_of_range(std::string(kernel) + " was not measured");
  return *found;
}

/// Waits for up to a minute.
bool eventually(const std::function<bool()>& holds);

/// Asks in the child of a `fork`, which has half a minute to answer.
bool holds_in_a_child(const std::function<bool()>& claim);

}  // namespace strop::test
