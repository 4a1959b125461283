#include "store/key_features.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

namespace strop::detail {
namespace {

/// The magnitudes in a list such as `4,-1,0`.
std::vector<double> magnitudes(std::string_view list) {
  std::vector<double> values;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    std::int64_t value = 0;
    std::from_chars(item.begin(), item.end(), value);
    values.push_back(std::abs(static_cast<double>(value)));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
  }
  return values;
}

}  // namespace

// A tensor in a key reads `x=f16[shape|strides]@16`.
KeyFeatures::KeyFeatures(std::string_view key) {
  for (;;) {
    const std::size_t open = key.find('[');
    const std::size_t bar = key.find('|', open);
    const std::size_t close = key.find(']', bar);
    if (close == std::string_view::npos) break;
    const std::vector<double> shape = magnitudes(key.substr(open + 1, bar - open - 1));
    const std::vector<double> strides = magnitudes(key.substr(bar + 1, close - bar - 1));
    for (const double extent : shape) sizes.push_back(std::log2(std::max(extent, 1.0)));
    const auto innermost =
        std::ranges::min_element(strides, {}, [](double step) { return std::pair(step == 0, step); });
    kind.append(key.substr(0, open + 1)).append(std::to_string(innermost - strides.begin()));
    kind.append("/").append(std::to_string(shape.size()));
    key.remove_prefix(close);
  }
  kind.append(key);
}

double KeyFeatures::volume() const { return std::accumulate(sizes.begin(), sizes.end(), 0.0); }

}  // namespace strop::detail
