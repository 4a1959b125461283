#include "formats/bucket.hpp"

#include <bit>
#include <map>
#include <numeric>

#include "problem/fail.hpp"

namespace strop::formats {
namespace {

std::string bucket_of(const Row& row, std::span<const std::string> columns) {
  constexpr auto incidental =
      std::to_array<std::string_view>({"lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c", "stride_d"});
  const Config given = Config::parse(row.columns);
  Config bucket;
  for (auto [name, value] : given.entries()) {
    const bool is_depth_stride = name == "stride_d" && given.find("d") != nullptr;
    if (std::ranges::count(incidental, name) != 0 && !is_depth_stride) continue;
    if (std::ranges::count(columns, name) != 0) {
      const auto* size = std::get_if<std::int64_t>(&value);
      if (size == nullptr || *size < 0) detail::reject("--bucket names {}, which is no size", name);
      value = *size == 0 ? -1 : static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(*size - 1)));
    }
    bucket.set(name, value);
  }
  return bucket.to_string();
}

}  // namespace

std::vector<std::size_t> bucket_leaders(std::span<const Row> rows, std::span<const std::string> columns) {
  std::vector<std::size_t> leaders(rows.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  if (columns.empty()) return leaders;
  for (const std::string& column : columns) {
    if (std::ranges::none_of(rows,
                             [&](const Row& row) { return Config::parse(row.columns).find(column) != nullptr; })) {
      detail::reject("--bucket names {}, but no problem has that column", column);
    }
  }
  std::map<std::string, std::size_t> largest;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    std::size_t& leader = largest.try_emplace(bucket_of(rows[index], columns), index).first->second;
    if (rows[index].problem.least_bytes() > rows[leader].problem.least_bytes()) leader = index;
  }
  std::ranges::transform(rows, leaders.begin(), [&](const Row& row) { return largest.at(bucket_of(row, columns)); });
  return leaders;
}

}  // namespace strop::formats
