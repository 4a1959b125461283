// Problems in the words of the command line.
#include "formats/workload/readers.hpp"
#include "formats/workload/shell.hpp"
#include "formats/workload/spelling.hpp"
#include "problem/fail.hpp"

namespace strop::formats {

Cells cells_of_words(std::string_view line) {
  std::vector<std::string_view> words;
  split_words(line, words);
  Cells cells;
  for (const std::string_view& word : words) {
    const std::size_t equals = word.find('=');
    if (word.starts_with('#')) break;
    if (equals == std::string::npos && &word == &words.front()) {
      cells.add("op", word);
    } else if (equals == std::string::npos || equals + 1 == word.size()) {
      detail::reject("'{}' is not column=value", word);
    } else {
      cells.add(required_column(word.substr(0, equals)), word.substr(equals + 1));
    }
  }
  return cells;
}

void read_word_lines(std::string_view text, RowSink& sink) {
  for (Lines lines(text); !lines.done();) {
    sink.at(lines.number(), [&] {
      std::string line(trimmed(lines.next()));
      while (!line.starts_with('#') && line.ends_with('\\') && line.size() <= longest_line) {
        line.back() = ' ';
        line += trimmed(lines.next());
      }
      require_short_line(line.size());
      if (line.empty() || line.starts_with('#') || line.starts_with("```")) return;
      const std::string_view first = std::string_view(line).substr(0, line.find_first_of(" \t="));
      if (line.find('=') == std::string::npos || first.find_first_of("<>{}[]:;,\"") != std::string::npos)
        detail::reject("this is in no known format. {}", known_workloads);
      Cells cells = cells_of_words(line);
      sink.add(cells);
    });
  }
}

}  // namespace strop::formats
