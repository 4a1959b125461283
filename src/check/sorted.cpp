#include "check/sorted.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "runtime/parallel.hpp"
#include "strop/plugin/order.hpp"

namespace strop::detail {
namespace {

/// Sorted uniform numbers from `low` to `high`, within 0 to 1, drawn in order: each lies an exponential gap into what
/// is left.
class RisingFractions {
 public:
  RisingFractions(std::int64_t count, double low, double high, std::size_t seed)
      : left_(static_cast<double>(count)), rest_(high - low), above_(1 - high) {
    std::mt19937_64 generator(seed);
    state_ = generator();
    for (double& gap : gaps_) gap = std::exponential_distribution()(generator);
  }

  /// In units of 2^-64.
  std::uint64_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    const double gap = gaps_[state_ >> (64 - gap_bits)];
    rest_ *= left_ / (left_ + gap);
    --left_;
    return ~(static_cast<std::uint64_t>(static_cast<std::int64_t>((above_ + rest_) * 0x1.fffffffffffffp62)) << 1U);
  }

 private:
  static constexpr unsigned gap_bits = 10;

  std::array<double, 1U << gap_bits> gaps_{};
  std::uint64_t state_;
  double left_;
  double rest_;
  double above_;
};

/// Threads draw this many keys each.
constexpr std::int64_t stretch = 1 << 20;

/// Where the stretches of `count` sorted uniform numbers meet, from 0 to 1. They are multiples of 2^-40, so that their
/// differences are exact.
std::vector<double> stretch_bounds(std::int64_t count, std::size_t seed) {
  std::mt19937_64 generator(seed);
  std::vector<double> bounds{0};
  for (std::int64_t left = count; left > 0; left -= stretch) {
    bounds.push_back(bounds.back() + std::gamma_distribution(static_cast<double>(std::min(left, stretch)))(generator));
  }
  for (const double total = bounds.back(); double& bound : std::span(bounds).subspan(1))
    bound = std::floor(bound / total * 0x1p40) / 0x1p40;
  return bounds;
}

/// The key that lies this fraction of the way through the type's values, which end at the infinities.
template <int bytes, bool floating>
plugin::Bits<bytes> key_at(const plugin::KeyOrder<bytes, floating>& ascending, std::uint64_t fraction) {
  using Key = plugin::Bits<bytes>;
  if constexpr (floating) {
    const std::uint64_t infinity = ascending.infinity;
    const auto place = static_cast<std::uint64_t>(__uint128_t{fraction} * (2 * infinity + 1) >> 64U);
    return static_cast<Key>(place < infinity ? ascending.sign() + (infinity - place) : place - infinity);
  } else if constexpr (bytes == 16) {
    return Key{fraction * 0x9e3779b97f4a7c15U, fraction} ^ ascending.flip;
  } else {
    return static_cast<Key>(fraction >> (64U - 8 * bytes) ^ ascending.flip);
  }
}

/// In bytes from the start of the footprint.
struct KeyPlaces {
  explicit KeyPlaces(const Tensor& tensor)
      : origin(-footprint(tensor).begin), step(tensor.strides[0] * size_of(tensor.dtype)) {}

  std::int64_t operator[](std::int64_t index) const { return origin + index * step; }

  std::int64_t origin;
  std::int64_t step;
};

}  // namespace

std::vector<std::byte> random_sorted(const Tensor& tensor, bool descending, std::size_t seed) {
  std::vector<std::byte> bytes(footprint(tensor).bytes());
  plugin::with_key_order(tensor.dtype, false, [&](auto ascending) {
    const KeyPlaces places(tensor);
    const std::int64_t count = tensor.shape[0];
    std::byte* const data = bytes.data();
    const std::vector<double> bounds = stretch_bounds(count, seed);
    for_each_index(bounds.size() - 1, [&](std::size_t part) {
      const std::int64_t first = static_cast<std::int64_t>(part) * stretch;
      const std::int64_t end = std::min(first + stretch, count);
      RisingFractions fractions(end - first, bounds[part], bounds[part + 1], seed + (part << 16U));
      for (std::int64_t index = first; index < end; ++index) {
        const auto key = key_at(ascending, descending ? ~fractions.next() : fractions.next());
        std::memcpy(data + places[index], &key, sizeof key);
      }
    });
  });
  return bytes;
}

std::optional<std::int64_t> first_out_of_order(const Tensor& tensor, bool descending,
                                               std::span<const std::byte> bytes) {
  return plugin::with_key_order(tensor.dtype, descending, [&](auto rank) -> std::optional<std::int64_t> {
    const auto rank_at = [&, places = KeyPlaces(tensor)](std::int64_t index) {
      typename decltype(rank)::Key key{};
      std::memcpy(&key, &bytes[places[index]], sizeof key);
      return rank(key);
    };
    for (std::int64_t index = 1; index < tensor.shape[0]; ++index) {
      if (rank_at(index) < rank_at(index - 1)) return index;
    }
    return std::nullopt;
  });
}

}  // namespace strop::detail
