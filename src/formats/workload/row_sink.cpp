#include "formats/workload/row_sink.hpp"

#include "problem/fail.hpp"

namespace strop::formats {

std::string place_of(const std::string& source, std::size_t line) {
  return line == 0 ? source : fmt::format("{}:{}", source, line);
}

void RowSink::at(std::size_t line, const std::function<void()>& read) {
  line_ = line;
  try {
    read();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) detail::reject("{}: {:.1000}", place_of(source_, line), error.what());
    skip(error.what());
  }
}

void RowSink::warn(std::string_view message) {
  workload_.warnings.push_back(fmt::format("{}: {}", place_of(source_, line_), message));
}

void RowSink::warn_once(const std::string& message) {
  if (warned_.insert(message).second) warn(message);
}

std::string_view Lines::next() {
  const std::string_view line = rest_.substr(0, rest_.find('\n'));
  rest_.remove_prefix(std::min(rest_.size(), line.size() + 1));
  ++number_;
  return line;
}

void require_short_line(std::size_t length) {
  if (length > longest_line) detail::reject("the line is longer than the limit of {} MiB", longest_line >> 20U);
}

}  // namespace strop::formats
