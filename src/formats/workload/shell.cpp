#include "formats/workload/shell.hpp"

#include "formats/workload/spelling.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::reject;

std::string_view without_dashes(std::string_view flag) { return flag.substr(flag[1] == '-' ? 2 : 1); }

std::uint32_t key_of(char letter) { return static_cast<unsigned char>(letter); }

bool is_same_flag(std::uint32_t key, std::string_view written, const Flag& flag) {
  return key == flag.signature ? same_word(without_dashes(written), flag.name) : key == key_of(flag.letter);
}

}  // namespace

void split_words(std::string_view line, std::vector<std::string_view>& words) {
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\xc2'; };
  for (const char *begin = line.data(), *at = begin, *end = begin + line.size(); begin < end; ++at) {
    at = std::find_if(at, end, is_space);
    const bool non_breaking = std::string_view(at, end).starts_with("\xc2\xa0");
    if (at != end && *at == '\xc2' && !non_breaking) continue;
    if (at != begin) words.emplace_back(begin, at);
    if (at == end) break;
    if (non_breaking) ++at;
    begin = at + 1;
  }
}

bool is_flag(std::string_view word) {
  if (word.size() < 2 || word[0] != '-') return false;
  if (word[1] == '-') return word.size() > 2 && word[2] != '-' && word[2] != '=';
  return word[1] != '.' && word[1] != '=' && (word[1] < '0' || word[1] > '9');
}

Flags::Flags(Words words) {
  given_.reserve(words.size() / 2 + 1);
  keys_.reserve(words.size() / 2 + 1);
  absent_.reserve(64);
  for (const std::string_view word : words) {
    if (!is_flag(word)) {
      const bool is_value = !given_.empty() && given_.back().value.empty();
      if (is_value) given_.back().value = word;
      if (!is_value && stray_.empty()) stray_ = word;
    } else if (word.size() == 2 || (word.size() == 3 && word[1] == '\\')) {  // A shell needs `-\!`.
      given_.push_back({word});
      keys_.push_back(key_of(word.back()));
    } else {
      const std::string_view written = word.substr(0, word.find('='));
      given_.push_back({written, word.substr(std::min(word.size(), written.size() + 1))});
      keys_.push_back(signature(without_dashes(written)));
    }
  }
}

const Flags::Given* Flags::find(const Flag& flag) {
  const Given* last = nullptr;
  const auto may_match = [name = flag.signature, letter = key_of(flag.letter)](std::uint32_t key) {
    return key == name || key == letter;
  };
  for (auto key = keys_.begin(); (key = std::find_if(key, keys_.end(), may_match)) != keys_.end(); ++key) {
    Given& given = given_[key - keys_.begin()];
    if (!is_same_flag(*key, given.written, flag)) continue;
    given.asked = true;
    last = &given;
  }
  return last;
}

const Flags::Given* Flags::find_with_value(const Flag& flag) {
  const Given* given = find(flag);
  if (given == nullptr) absent_.push_back(flag.name), absent_letters_ += flag.letter;
  if (given != nullptr && given->value.empty()) reject("{} has no value", given->written);
  return given;
}

std::optional<std::string_view> Flags::text(const Flag& flag) {
  const Given* given = find_with_value(flag);
  return given != nullptr ? std::optional(given->value) : std::nullopt;
}

std::optional<std::int64_t> Flags::integer(const Flag& flag) {
  const Given* given = find_with_value(flag);
  if (given == nullptr) return std::nullopt;
  const std::int64_t value = parse_integer(given->written, given->value);
  if (value < 0) reject("{} is {}, but cannot be negative", given->written, value);
  return value;
}

std::string Flags::word(const Flag& flag, std::string_view fallback) {
  return lower_case(text(flag).value_or(fallback));
}

bool Flags::is_on(const Flag& flag) {
  const Given* given = find(flag);
  return given != nullptr && given->value != "0" && !same_word(given->value, "false");
}

void Flags::require_understood(std::span<const Flag> harmless, RowSink& sink) const {
  if (!stray_.empty()) reject("'{}' belongs to no flag", stray_);
  for (std::size_t index = 0; index < given_.size(); ++index) {
    const Given& given = given_[index];
    const auto is_given = [&](const Flag& flag) { return is_same_flag(keys_[index], given.written, flag); };
    if (given.asked || std::ranges::any_of(harmless, is_given)) continue;
    const int other_case = given.written[1] ^ ('a' ^ 'A');
    if (given.written.size() == 2 && std::isalpha(other_case & 0xff) != 0 &&
        std::ranges::count(absent_letters_, other_case) != 0)
      reject("there is no flag {}; did you mean -{:c}?", given.written, other_case);
    const std::string warning = fmt::format("the flag {} is unknown, and ignored", given.written);
    if (sink.has_warned(warning)) continue;
    if (const std::string_view meant = nearest_name(lower_case(without_dashes(given.written)), absent_);
        !meant.empty() && given.written.starts_with("--")) {
      reject("there is no flag {}; did you mean --{}?", given.written, meant);
    }
    sink.warn_once(warning);
  }
}

}  // namespace strop::formats
