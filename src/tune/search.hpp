// The tuner's loop. It knows a space only as the points 0 to size - 1, so a strategy never sees a kernel and an
// evaluator never sees a strategy.
#pragma once

#include <chrono>
#include <span>

#include "strop/measurement.hpp"

namespace strop::detail {

using Point = std::size_t;

class Deadline {
 public:
  /// Absent means never.
  explicit Deadline(std::optional<double> seconds) : seconds_(seconds) {}

  bool passed() const {
    return seconds_ && std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() >= *seconds_;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<double> seconds_;
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Up to `count` points that it has not given before. None ends the search.
  virtual std::vector<Point> ask(std::size_t count) = 0;
  virtual void tell(Point point, const Measurement& measurement) = 0;
};

class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// How many points it can usefully build at once.
  virtual std::size_t batch_size() const = 0;
  /// Builds points ahead of their evaluation, in parallel.
  virtual void prepare(std::span<const Point> points, const Deadline& deadline) = 0;
  /// Checks and times one point.
  virtual Measurement evaluate(Point point) = 0;
  /// Times points again in alternation. Each measurement holds an earlier time on entry.
  virtual void compare(std::span<const Point> points, std::span<Measurement> measurements) = 0;
};

/// Gives points in a fixed order, such as that of their estimates.
class InOrder final : public Strategy {
 public:
  explicit InOrder(std::vector<Point> points) : points_(std::move(points)) {}

  std::vector<Point> ask(std::size_t count) override;
  void tell(Point /*point*/, const Measurement& /*measurement*/) override {}

 private:
  std::vector<Point> points_;
  std::size_t next_ = 0;
};

/// Evaluates until the strategy or the time runs out, and at least once. `report` gets each result as it comes.
void search(Strategy& strategy, Evaluator& evaluator, const Deadline& deadline,
            const std::function<void(Point, const Measurement&)>& report);

}  // namespace strop::detail
