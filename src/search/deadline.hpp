#pragma once

#include <chrono>
#include <limits>
#include <optional>

namespace strop::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

class Deadline {
 public:
  /// Absent means never.
  explicit Deadline(std::optional<double> seconds = std::nullopt) : seconds_(seconds.value_or(infinity)) {}

  double elapsed() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }
  /// In seconds; negative once it has passed.
  double remaining() const { return seconds_ - elapsed(); }
  bool passed() const { return remaining() <= 0; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double seconds_;
};

}  // namespace strop::detail
