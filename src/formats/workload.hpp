// Workloads: the problems that a model runs, from any of the formats in `workload/`.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <nlohmann/json_fwd.hpp>
#include <unordered_map>

#include "formats/row.hpp"
#include "strop/error.hpp"

namespace strop::formats {

/// A problem that Strop cannot serve, or a damaged row of a log.
struct Skip {
  std::string source;
  std::size_t line;  ///< From 1; 0 in JSON, where the reason gives the place.
  std::string reason;
  ErrorCode code = ErrorCode::unsupported;

  std::string to_string() const;
};

nlohmann::ordered_json to_json(const Skip& skip);

/// Distinct problems in the order of their first mention. A row takes twenty times the memory of its columns, and a
/// log may have very many, so rows are built on demand.
class Workload {
 public:
  struct Entry {
    std::string name;  ///< Empty if none was given.
    std::int64_t count;
    std::string columns;
    std::optional<Problem> exact;  ///< Where the columns cannot say all.
  };

  /// Sees the row of each new entry, which saves building it again. Its name and count are not final.
  using Observer = std::function<void(const Row&)>;

  explicit Workload(Observer observer = {}) : observer_(std::move(observer)) {}

  /// A row joins an earlier one that has the same problem and scalars, and the same name or likewise none. Layers that
  /// a user has named apart stay apart.
  void add(Row row);

  const std::vector<Entry>& entries() const { return entries_; }
  /// Without one of its own, an entry is named by its position.
  std::string name(std::size_t index) const;
  Row row(std::size_t index) const;
  std::vector<Row> rows() const;
  /// How many rows were added to an earlier one.
  std::size_t joined() const { return joined_; }

  std::vector<Skip> skips;
  std::vector<std::string> warnings;

 private:
  Observer observer_;
  std::vector<Entry> entries_;
  std::unordered_multimap<std::size_t, std::size_t> by_hash_;  ///< Gives places in `entries_`.
  std::size_t joined_ = 0;
};

/// Tells the format by the content. `source` names the text in messages.
Workload parse_workload(std::string_view text, const std::string& source, const RowDefaults& defaults = {});

/// Whether this is a trace of PyTorch's profiler, gzipped or not, which is too large to read as a text.
bool is_trace_file(const std::filesystem::path& path);

/// From a command's arguments: files, `-`, or the words of one problem, such as `gemm m=64 n=64 k=64`.
Workload read_workload(std::span<const std::string> arguments, const RowDefaults& defaults = {},
                       Workload::Observer observer = {});

/// Writes the JSON form, with the skips.
void print_workload(std::ostream& stream, const Workload& workload);

}  // namespace strop::formats
