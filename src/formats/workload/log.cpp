// Finds other tools' problems in logs and scripts.
#include "formats/workload/shell.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using WordList = std::vector<std::string_view>;

/// A call of a known tool within a line's words.
struct Invocation {
  void (*read)(Words, RowSink&);
  std::size_t first_argument;
};

bool names_program(std::string_view word, std::string_view program) {
  if (word.size() < program.size()) return false;
  if (word.back() == '"' || word.back() == '\'') word.remove_suffix(1);
  if (word.ends_with(".exe")) word.remove_suffix(4);
  return word.size() >= program.size() && same_word(word.substr(word.size() - program.size()), program);
}

/// A name without a flag after it is mere prose. MIOpenDriver's convolutions are known without its name too, which a
/// script may keep in a variable.
std::optional<Invocation> invocation_at(Words words, std::size_t at) {
  const auto flag_at = [words](std::size_t index) { return index < words.size() && is_flag(words[index]); };
  const std::string_view word = words[at];
  if (word.starts_with('-')) return std::nullopt;
  if (names_program(word, "MIOpenDriver") && flag_at(at + 2) && !flag_at(at + 1)) return {{read_miopen_driver, at + 1}};
  if (!flag_at(at + 1)) return std::nullopt;
  if (names_program(word, "rocblas-bench")) return {{read_rocblas_bench, at + 1}};
  if (names_program(word, "hipblaslt-bench")) return {{read_hipblaslt_bench, at + 1}};
  const bool leads = at == 0 || words[at - 1].find('$') != std::string_view::npos;
  if (leads && (word == "conv" || word == "convfp16" || word == "convbfp16" || word == "convint8")) {
    return {{read_miopen_driver, at}};
  }
  return std::nullopt;
}

bool has_invocation(Words words) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (invocation_at(words, at)) return true;
  }
  return false;
}

bool is_comment(std::string_view line) { return line.starts_with('#') || line.starts_with("//"); }

/// Replaces `words` with those of `line`, and of the next lines while each ends in a backslash. Returns their length.
std::size_t split_continued(std::string_view line, Lines& lines, WordList& words) {
  words.clear();
  std::size_t length = line.size();
  for (; line.ends_with('\\') && length <= longest_line; length += line.size()) {
    split_words(line.substr(0, line.size() - 1), words);
    for (line = {}; line.empty() && !lines.done();) line = trimmed(lines.next());
  }
  if (length <= longest_line) split_words(line, words);
  return length;
}

/// The arguments that start at `at`, without their quotes. They end at a comment, a pipe, a redirection, another
/// command, a colour code or the quote around the whole; `at` is left there.
WordList take_arguments(Words words, std::size_t& at) {
  const auto is_quote = [](char letter) { return letter == '"' || letter == '\'' || letter == '`'; };
  static constexpr auto endings = [] {
    std::array<bool, 256> table{};
    for (const unsigned char letter : std::string_view("\"'`;|&>\x1b")) table[letter] = true;
    return table;
  }();
  const auto is_end = [](unsigned char letter) { return endings[letter]; };
  WordList arguments;
  arguments.reserve(words.size() - at);
  for (; at < words.size() && !words[at].starts_with('#') && !words[at].starts_with("2>"); ++at) {
    std::string_view word = words[at];
    if (word.size() > 2 && is_quote(word.front()) && word.back() == word.front())
      word = word.substr(1, word.size() - 2);
    const std::size_t length = std::find_if(word.begin(), word.end(), is_end) - word.begin();
    if (length == word.size()) {
      arguments.push_back(word);
      continue;
    }
    const bool closes = is_quote(word[length]) || word[length] == '\x1b';
    if (closes && std::ranges::any_of(words.subspan(at + 1), is_flag)) {
      detail::reject("flags follow the quote or colour code in '{}', so it is unclear where the command ends", word);
    }
    if (word.substr(0, length + 1).ends_with("%|")) {  // A progress bar, with its title.
      while (arguments.size() > 1 && !is_flag(arguments.back()) && !is_flag(arguments.end()[-2])) arguments.pop_back();
      break;
    }
    word = word.substr(0, length);
    if (word.ends_with("\\n")) word.remove_suffix(2);  // As in a log of JSON lines.
    if (!word.empty()) arguments.push_back(word);
    break;
  }
  return arguments;
}

/// One damaged row does not cost a log the others.
template <class Read>
void read_row_of_log(RowSink& sink, Read read) try {
  read();
} catch (const Error& error) {
  sink.skip(error);
}

bool is_miopens(Words words) {
  return std::ranges::any_of(words, [](std::string_view word) { return names_program(word, "MIOpenDriver"); });
}

/// Returns whether there were any.
bool read_commands(Words words, RowSink& sink) {
  bool found = false;
  for (std::size_t at = 0; at < words.size() && !(found && words[at].starts_with('#'));) {
    const std::optional<Invocation> invocation = invocation_at(words, at);
    if (!invocation) {
      ++at;
      continue;
    }
    if (at == 1 && words[0].find_first_not_of("0123456789") == std::string_view::npos) {
      sink.warn_once("a number before a command is not taken for its count; repeat the line instead");
    }
    const std::size_t start = std::exchange(at, invocation->first_argument);
    const WordList arguments = take_arguments(words, at);
    at = std::max(at, start + 1);
    found = true;
    read_row_of_log(sink, [&] { invocation->read(arguments, sink); });
  }
  return found;
}

bool is_strop_problem(Words words) {
  return words.size() > 3 && is_operation(words[0]) && std::ranges::all_of(words.subspan(1), [](std::string_view word) {
           return word.find('=') != std::string::npos;
         });
}

}  // namespace

bool is_log(std::string_view text) {
  WordList words;
  for (Lines lines(text); !lines.done();) {
    const std::string_view line = trimmed(lines.next());
    if (is_comment(line)) continue;
    if (split_continued(line, lines, words) > longest_line) return false;
    if (line.starts_with("Validator,") || is_profile_line(line) || find_tunable_op(line) || has_invocation(words))
      return true;
  }
  return false;
}

void read_log(std::string_view text, RowSink& sink) {
  WordList words;
  bool after_command = false;
  bool after_logged = false;
  for (Lines lines(text); !lines.done();) {
    sink.at(lines.number(), [&] {
      const bool may_be_wrapped = std::exchange(after_command, false);
      const std::string_view line = trimmed(lines.next());
      if (line.empty() || is_comment(line)) return;
      if (is_profile_line(line)) return read_row_of_log(sink, [&] { read_profile_line(line, sink); });
      require_short_line(split_continued(line, lines, words));
      if (is_miopens(words)) {
        // MIOpen ends its lines with -F, which completes the problem, and then -t.
        const bool complete = std::find(words.begin(), words.end() - 1, "-F") != words.end() - 1;
        const bool logged = std::exchange(after_logged, complete && std::ranges::count(words, "-t") != 0) ||
                            line.find("[LogCmd") != std::string_view::npos;
        if (logged && !complete && lines.done() && !text.ends_with('\n'))
          return sink.warn("the last line is cut short, and is left out");
      }
      after_command = read_commands(words, sink);
      if (after_command) return;
      if (const std::optional<TunableOp> op = find_tunable_op(line))
        return read_row_of_log(sink, [&] { read_tunable_op(*op, sink); });
      if (is_strop_problem(words)) {
        Cells cells = cells_of_words(fmt::to_string(fmt::join(words, " ")));
        sink.add(cells);
      } else if (may_be_wrapped && words.size() > 1 && is_flag(words[0]) && words[0] != "->" &&
                 (words[0].size() == 2 || words[0][1] == '-')) {
        detail::reject("the line starts with the flag {}, but the command above does not end in a backslash", words[0]);
      }
    });
  }
}

}  // namespace strop::formats
