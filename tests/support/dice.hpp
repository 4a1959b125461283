// Seeded choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>

namespace strop::test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : generator_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(generator_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::int64_t odds) { return between(1, odds) == 1; }
  /// From -1 to 1, with all of a float's bits in use.
  float real() { return static_cast<float>(between(-(1 << 24), 1 << 24)) * 0x1p-24F; }

  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  /// The text with one to three places overwritten from `letters`, cut out, repeated or cut off.
  std::string damaged(std::string text, std::string_view letters) {
    for (std::int64_t count = between(1, 3); count > 0 && !text.empty(); --count) {
      const auto at = static_cast<std::size_t>(between(0, std::ssize(text) - 1));
      switch (between(0, 9)) {
        case 0: text.resize(at); break;
        case 1: text.insert(at, text.substr(at, between(1, 20))); break;
        case 2: text.erase(at, between(1, 4)); break;
        default: text[at] = letters[between(0, std::ssize(letters) - 1)];
      }
    }
    return text;
  }

 private:
  std::mt19937_64 generator_;
};

inline std::uint64_t hash_of(std::string_view text) {
  std::seed_seq letters(text.begin(), text.end());
  std::uint32_t hash = 0;
  letters.generate(&hash, &hash + 1);
  return hash;
}

}  // namespace strop::test
