// Other tools' command lines: their words and their flags.
#pragma once

#include "formats/workload/readers.hpp"

namespace strop::formats {

/// Appends the words between spaces, tabs and non-breaking spaces.
void split_words(std::string_view line, std::vector<std::string_view>& words);

/// `--name` or `-x`, as opposed to a negative number or a row of dashes.
bool is_flag(std::string_view word);

/// A flag's long name, in any case, and its letter if it has one.
struct Flag {
  std::string_view name;
  char letter = 0;
  std::uint32_t signature = formats::signature(name);
};

/// A command's flags. Of one that is repeated, the last counts.
class Flags {
 public:
  explicit Flags(Words words);

  std::optional<std::string_view> text(const Flag& flag);
  std::optional<std::int64_t> integer(const Flag& flag);
  /// In lower case.
  std::string word(const Flag& flag, std::string_view fallback);
  /// Whether it stands alone, or with any value but 0 and false.
  bool is_on(const Flag& flag);

  /// A flag that no getter has asked for, and that is not `harmless`, may be from a later release, and gets a warning.
  /// Refuses one that looks like a misspelling of a flag that is absent, and a word that belongs to no flag.
  void require_understood(std::span<const Flag> harmless, RowSink& sink) const;

 private:
  struct Given {
    std::string_view written;  ///< With its dashes.
    std::string_view value{};
    bool asked = false;
  };

  const Given* find(const Flag& flag);
  /// Refuses one that has no value.
  const Given* find_with_value(const Flag& flag);

  std::vector<Given> given_;
  std::vector<std::uint32_t> keys_;       ///< For each, its letter or the signature of its name.
  std::vector<std::string_view> absent_;  ///< The flags whose defaults have been taken.
  std::string absent_letters_;
  std::string_view stray_;
};

}  // namespace strop::formats
