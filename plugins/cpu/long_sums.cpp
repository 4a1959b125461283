#include "cpu/long_sums.hpp"

#include <utility>
#include <vector>

namespace strop::cpu {

void LongSums::move_to_totals() {
  if (totals_.empty()) {
    thread_local std::vector<double> kept;
    kept.assign(sums_.size(), 0);
    totals_ = kept;
  }
  for (std::size_t at = 0; at < sums_.size(); ++at) totals_[at] += std::exchange(sums_[at], 0);
  parts_ = 0;
}

void LongSums::finish() {
  for (std::size_t at = 0; at < totals_.size(); ++at) sums_[at] = static_cast<float>(totals_[at] + sums_[at]);
  totals_ = {};
}

}  // namespace strop::cpu
