#include "tune/search.hpp"

namespace strop::detail {

std::vector<Point> InOrder::ask(std::size_t count) {
  const std::span batch = std::span(points_).subspan(next_, std::min(count, points_.size() - next_));
  next_ += batch.size();
  return {batch.begin(), batch.end()};
}

void search(Strategy& strategy, Evaluator& evaluator, const Deadline& deadline,
            const std::function<void(Point, const Measurement&)>& report) {
  for (auto batch = strategy.ask(evaluator.batch_size()); !batch.empty();
       batch = strategy.ask(evaluator.batch_size())) {
    evaluator.prepare(batch, deadline);
    for (const Point point : batch) {
      const Measurement measurement = evaluator.evaluate(point);
      strategy.tell(point, measurement);
      report(point, measurement);
      if (deadline.passed()) return;
    }
  }
}

}  // namespace strop::detail
