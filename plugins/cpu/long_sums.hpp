#pragma once

#include <cstdint>
#include <span>

namespace strop::cpu {

/// Looks after f32 sums to which kernels add part after part. Before they grow too large for the next part's last
/// bits, they move to totals in double precision and start again from zero. A thread has one at a time.
class LongSums {
 public:
  LongSums(float* sums, std::int64_t size) : sums_(sums, size) {}

  /// Notes that each sum has had this many more parts added.
  void count(std::int64_t parts) {
    parts_ += parts;
    if (parts_ >= most_parts) move_to_totals();
  }

  /// Gives the sums all that has been moved.
  void finish();

 private:
  static constexpr std::int64_t most_parts = 64;

  void move_to_totals();

  std::span<float> sums_;
  std::span<double> totals_;  ///< Empty until they are needed.
  std::int64_t parts_ = 0;
};

}  // namespace strop::cpu
