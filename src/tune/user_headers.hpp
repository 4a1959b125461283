// Finds the files that a user's source depends on, with no preprocessor: NVRTC cannot list them, and each config could
// include others. It errs towards finding too many.
#pragma once

#include <cctype>
#include <set>

#include "runtime/text_file.hpp"
#include "strop/kernel_spec.hpp"

namespace strop::detail {

/// What a spec's source includes, directly or not, from beside it or from the include paths, and the files that the
/// compiler's options name. An `#include MACRO` stands for every file there whose name the macros' words can spell.
class UserHeaders {
 public:
  struct File {
    std::filesystem::path path;
    std::string text;
  };

  UserHeaders(const KernelSpec& spec, const std::string& source) {
    path_.push_back(std::filesystem::absolute(spec.source).parent_path());
    path_.insert(path_.end(), spec.include_paths.begin(), spec.include_paths.end());
    std::vector<std::string_view> named;
    for (const std::string& option : spec.compiler_options) {
      add_macro(option);
      if (const std::string_view name = path_in(option); !name.empty()) named.push_back(name);
    }
    path_.insert(path_.end(), named.begin(), named.end());
    for (const Parameter& parameter : spec.parameters) {
      for (const Config::Value& value : parameter.values) add_macro(Config::to_string(value));
    }
    scan(source, path_.front());
    for (const std::string_view name : named) follow(name, ".");
    while (!computing_.empty() && follow_macros()) continue;
  }

  /// In an order that does not depend on where they lie.
  const std::vector<File>& files() const { return files_; }

 private:
  using Path = std::filesystem::path;

  static constexpr std::string_view word_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

  /// The file or folder that an option may name.
  static std::string_view path_in(std::string_view option) {
    for (const std::string_view flag :
         {"-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--include-path", "--pre-include"}) {
      if (option.starts_with(flag)) return after(option.substr(flag.size()), "= ");
    }
    return option.starts_with('-') ? "" : option;
  }

  static std::string_view after(std::string_view text, std::string_view letters) {
    return text.substr(std::min(text.size(), text.find_first_not_of(letters)));
  }

  /// Notes the words of which a macro could make a file's name, and the folders that it gives whole.
  void add_macro(std::string_view text) {
    constexpr std::string_view delimiters = " \t\"<>(),=";
    for (std::string_view rest = after(text, delimiters); !rest.empty();) {
      const std::string_view phrase = rest.substr(0, rest.find_first_of(delimiters));
      if (const Path folder = Path(phrase).parent_path(); folder.has_relative_path()) folders_.insert(folder);
      rest = after(rest.substr(phrase.size()), delimiters);
    }
    for (std::size_t at = text.find_first_of(word_letters); at != std::string_view::npos;) {
      const std::size_t end = text.find_first_not_of(word_letters, at);
      words_.emplace(text.substr(at, end - at));
      at = text.find_first_of(word_letters, end);
    }
  }

  /// Whether the macros' words, digits and punctuation can be pasted together into `name`.
  bool is_spelt(std::string_view name) const {
    std::vector<bool> reached(name.size() + 1);
    reached[0] = true;
    for (std::size_t at = 0; at < name.size(); ++at) {
      if (!reached[at]) continue;
      if (std::isalpha(static_cast<unsigned char>(name[at])) == 0) reached[at + 1] = true;
      for (std::size_t end = at + 1; end <= name.size(); ++end) {
        if (words_.contains(name.substr(at, end - at))) reached[end] = true;
      }
    }
    return reached.back();
  }

  /// The logical line at the start of `text`, which backslashes may continue.
  static std::string line_of(std::string_view text) {
    std::string line;
    for (;;) {
      const std::string_view part = text.substr(0, text.find_first_of("\r\n"));
      if (!part.ends_with('\\')) return line.append(part);
      line += part.substr(0, part.size() - 1);
      text.remove_prefix(part.size());
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    }
  }

  // NOLINTBEGIN(misc-no-recursion): each file and folder is entered once.
  void scan(std::string_view text, const Path& directory) {
    for (std::size_t at = text.find('#'); at != std::string_view::npos; at = text.find('#', at + 1)) {
      const std::string_view start = after(text.substr(at + 1), " \t");
      const std::string_view directive = start.substr(0, start.find_first_not_of(word_letters));
      if (directive != "define" && directive != "include" && directive != "include_next" && directive != "embed")
        continue;
      const std::string line = line_of(start.substr(directive.size()));
      const std::string_view rest = after(line, " \t");
      if (directive != "define" && (rest.starts_with('"') || rest.starts_with('<'))) {
        follow(rest.substr(1, rest.find_first_of("\">", 1) - 1), directory);
      } else {
        add_macro(rest);
        if (directive != "define") computing_.push_back(directory);
      }
    }
  }

  void follow(std::string_view name, const Path& directory) {
    enter(directory / name);
    for (const Path& place : path_) enter(place / name);
  }

  void enter(const Path& file) {
    std::error_code missing;
    const Path real = std::filesystem::canonical(file, missing);
    if (!std::filesystem::is_regular_file(real, missing) || !seen_.insert(real).second) return;
    const std::string text = read_file(real, std::numeric_limits<std::size_t>::max());
    files_.push_back({real, text});
    scan(text, file.parent_path());
  }

  void walk(const Path& folder, std::set<Path>& walked) {
    std::error_code missing;
    if (!walked.insert(std::filesystem::canonical(folder, missing)).second) return;
    std::set<Path> entries;
    for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
      if (is_spelt(entry.path().filename().string())) entries.insert(entry.path());
    }
    for (const Path& entry : entries) {
      enter(entry);
      walk(entry, walked);
    }
  }
  // NOLINTEND(misc-no-recursion)

  /// Whether it found a file, which may bring more words.
  bool follow_macros() {
    const std::size_t known = files_.size();
    std::vector<Path> places = computing_;
    places.insert(places.end(), path_.begin(), path_.end());
    std::set<Path> walked;
    for (const Path& place : places) {
      for (const Path& folder : folders_) walk(place / folder, walked);
    }
    return files_.size() != known;
  }

  std::vector<Path> path_;
  std::vector<Path> computing_;  ///< The folders of the files that have an `#include MACRO`.
  std::set<std::string, std::less<>> words_;
  std::set<Path> folders_{"."};
  std::set<Path> seen_;
  std::vector<File> files_;
};

}  // namespace strop::detail
