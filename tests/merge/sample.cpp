#include "merge/sample.hpp"

#include <algorithm>
#include <cstring>

#include "formats/npy.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"

namespace strop::test {
namespace {

using Word = __uint128_t;

/// An element, with its key as a number.
struct Item {
  Word key;
  Word value = 0;
  double real = 0;
  Word integer = 0;  ///< Counted from the type's least.

  Item(DType dtype, Word bits) : key(bits) {
    const char kind = name_of(dtype).front();
    if (dtype == DType::f64) {
      real = std::bit_cast<double>(static_cast<std::uint64_t>(bits));
    } else if (kind == 'f' || kind == 'b') {
      const auto single = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
      const auto half = static_cast<std::uint16_t>(bits);
      real = dtype == f32 ? single : plugin::load_element(dtype, &half, 0);
    } else {
      const unsigned unused = 128 - 8 * size_of(dtype);
      integer = (bits << unused) + (kind == 'i' ? Word{1} << 127U : 0);
    }
  }
};

struct Precedes {
  bool descending;

  bool operator()(const Item& left, const Item& right) const {
    const Item& low = descending ? right : left;
    const Item& high = descending ? left : right;
    return low.integer < high.integer || low.real < high.real || (std::isnan(high.real) && !std::isnan(low.real));
  }
};

Word random_word(Dice& dice) {
  Word word = 0;
  for (int part = 0; part < 4; ++part) word = word << 32U | static_cast<Word>(dice.between(0, 0xffffffff));
  return word;
}

Bytes packed(const std::vector<Item>& items, Word Item::*member, DType dtype) {
  const std::size_t size = size_of(dtype);
  Bytes bytes(items.size() * size);
  for (std::size_t at = 0; at < items.size(); ++at) std::memcpy(&bytes[at * size], &(items[at].*member), size);
  return bytes;
}

}  // namespace

MergeSample& MergeSample::draw(std::int64_t size1, std::int64_t size2, std::int64_t distinct, Dice& dice) {
  const Word sign = Word{1} << (8U * size_of(key) - 1);
  const Word infinity = key == f16 ? 0x7c00 : key == bf16 ? 0x7f80 : key == f32 ? 0x7f800000 : Word{0x7ff} << 52U;
  std::vector<Word> pool;
  for (const Word awkward : {Word{0}, Word{1}, sign - 1, infinity, infinity + 1, Word{1} << 63U}) {
    pool.insert(pool.end(), {awkward, awkward | sign});
  }
  for (; distinct > 0; --distinct) pool.push_back(dice.one_in(4) ? pool.back() ^ 1U : random_word(dice));
  for (const auto& [keys, size] : {std::pair{&keys1, size1}, {&keys2, size2}}) {
    std::vector<Item> items;
    while (std::ssize(items) < size) items.emplace_back(key, pool[dice.between(0, std::ssize(pool) - 1)]);
    std::ranges::sort(items, Precedes{descending});
    *keys = packed(items, &Item::key, key);
  }
  return *this;
}

Merge MergeSample::merge() const {
  Merge merge{.keys1 = {key, {std::ssize(keys1) / size_of(key)}},
              .keys2 = {key, {std::ssize(keys2) / size_of(key)}},
              .descending = descending};
  if (value) {
    merge.values1 = {*value, merge.keys1.shape};
    merge.values2 = {*value, merge.keys2.shape};
  }
  return merge;
}

HostData MergeSample::solved(const Problem& problem) const {
  Dice dice(7);
  const auto items_of = [&](const Bytes& keys) {
    std::vector<Item> items;
    for (std::size_t at = 0; at < keys.size(); at += size_of(key)) {
      Word bits = 0;
      std::memcpy(&bits, &keys[at], size_of(key));
      items.emplace_back(key, bits).value = random_word(dice);
    }
    return items;
  };
  const std::vector<Item> first = items_of(keys1);
  const std::vector<Item> second = items_of(keys2);
  std::vector<Item> merged;
  std::merge(first.begin(), first.end(), second.begin(), second.end(), std::back_inserter(merged),
             Precedes{descending});

  HostData data;
  for (const auto& [name, tensor, output] : problem.operands()) {
    const std::vector<Item>& items = output ? merged : name.ends_with('1') ? first : second;
    const Bytes bytes = packed(items, name.starts_with("keys") ? &Item::key : &Item::value, tensor.dtype);
    data[name] = formats::scatter_raw(tensor, {tensor.dtype, tensor.shape, bytes});
  }
  return data;
}

}  // namespace strop::test
