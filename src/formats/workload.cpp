#include "formats/workload.hpp"

#include "formats/packed_file.hpp"
#include "formats/workload/readers.hpp"
#include "problem/fail.hpp"
#include "problem/hash.hpp"
#include "problem/problem_data.hpp"
#include "runtime/text_file.hpp"

namespace strop::formats {
namespace {

using detail::reject;

/// A problem's own hash covers only its sizes and types.
std::size_t full_hash(const Problem& problem) {
  detail::Hash hash{problem.data().hash};
  for (const Operand& operand : problem.operands())
    hash.mix(2 * operand.tensor.alignment + (operand.tensor.constant ? 1 : 0));
  for (const Attribute& attribute : problem.attributes()) {
    if (!attribute.text.empty()) hash.mix(attribute.text);
  }
  for (const Scalar& scalar : problem.scalars()) hash.mix(scalar.value);
  return hash.value;
}

void read_content(std::string_view text, RowSink& sink) {
  if (is_trace(text)) {
    return read_trace(
        [&text] {
          const std::string_view block = text.substr(0, trace_opening);
          return text.remove_prefix(block.size()), block;
        },
        sink);
  }
  if (text.find('\0') != std::string_view::npos) {  // A crash leaves those in a log.
    std::string blanked(text);
    std::ranges::replace(blanked, '\0', ' ');
    if (is_log(blanked)) return read_log(blanked, sink);
    return sink.at(0, [] { reject("it is not a text file. {}", known_workloads); });
  }
  if (is_json_workload(text)) return read_json_workload(text, sink);
  if (const std::optional<char> delimiter = table_delimiter(text)) return read_table(text, *delimiter, sink);
  is_log(text) ? read_log(text, sink) : read_word_lines(text, sink);
}

void read_path(const std::string& path, RowSink& sink) {
  if (!is_trace_file(path)) return read_content(read_packed_text(path, detail::Nul::kept), sink);
  PackedFile file(path);
  read_trace([&file] { return file.next(); }, sink);
}

void read_source(const std::string& source, const RowDefaults& defaults, Workload& workload,
                 const std::function<void(RowSink&)>& read) {
  const auto seen = [&workload] { return workload.entries().size() + workload.joined() + workload.skips.size(); };
  const std::size_t before = seen();
  RowSink sink(workload, source, defaults);
  read(sink);
  if (seen() == before) reject("{}: it holds no problem", source);
}

void require_some(const Workload& workload) {
  if (!workload.entries().empty() || workload.skips.empty()) return;
  detail::fail(workload.skips.front().code, "{}; no problem is left, with {} skipped",
               workload.skips.front().to_string(), workload.skips.size());
}

}  // namespace

std::string Skip::to_string() const { return fmt::format("{}: {}", place_of(source, line), reason); }

void Workload::add(Row row) {
  const std::size_t hash = full_hash(row.problem) ^ std::hash<std::string>{}(row.name);
  for (auto [at, end] = by_hash_.equal_range(hash); at != end; ++at) {
    Entry& entry = entries_[at->second];
    const bool same_words = !entry.exact && !row.exact && entry.columns == row.columns;
    if (entry.name != row.name || !(same_words || identical(this->row(at->second).problem, row.problem))) continue;
    if (__builtin_add_overflow(entry.count, row.count, &entry.count)) reject("the counts add up to more than 2^63");
    ++joined_;
    return;
  }
  if (observer_) observer_(row);
  by_hash_.emplace(hash, entries_.size());
  entries_.push_back({std::move(row.name), row.count, std::move(row.columns),
                      row.exact ? std::optional(std::move(row.problem)) : std::nullopt});
}

std::string Workload::name(std::size_t index) const {
  return entries_[index].name.empty() ? "row" + std::to_string(index + 1) : entries_[index].name;
}

Row Workload::row(std::size_t index) const {
  const Entry& entry = entries_.at(index);
  if (entry.exact) return {name(index), entry.count, *entry.exact, std::nullopt, entry.columns, true};
  Cells cells;
  for_each_column(entry.columns, [&](std::string_view column, std::string_view value) { cells.add(column, value); });
  Row row = read_row(cells, {});
  row.name = name(index);
  row.count = entry.count;
  return row;
}

std::vector<Row> Workload::rows() const {
  std::vector<Row> all;
  all.reserve(entries_.size());
  while (all.size() < entries_.size()) all.push_back(row(all.size()));
  return all;
}

Workload parse_workload(std::string_view text, const std::string& source, const RowDefaults& defaults) {
  Workload workload;
  read_source(source, defaults, workload, [&](RowSink& sink) { read_content(text, sink); });
  require_some(workload);
  return workload;
}

bool is_trace_file(const std::filesystem::path& path) {
  return !first_bytes(path).empty() && is_trace(PackedFile(path).next());
}

Workload read_workload(std::span<const std::string> arguments, const RowDefaults& defaults,
                       Workload::Observer observer) {
  const auto is_word = [](const std::string& argument) {
    std::error_code ignored;
    return argument.find('=') != std::string::npos && !std::filesystem::exists(argument, ignored);
  };
  Workload workload(std::move(observer));
  if (std::ranges::any_of(arguments, is_word)) {
    Cells cells = cells_of_words(fmt::to_string(fmt::join(arguments, " ")));
    Row row = read_row(cells, defaults);
    if (row.name.empty()) row.name = row.problem.operation();
    workload.add(std::move(row));
    return workload;
  }
  for (const std::string& path : arguments) {
    read_source(path == "-" ? "standard input" : path, defaults, workload,
                [&](RowSink& sink) { read_path(path, sink); });
  }
  require_some(workload);
  return workload;
}

}  // namespace strop::formats
