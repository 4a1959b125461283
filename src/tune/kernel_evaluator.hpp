#pragma once

#include <map>

#include "tune/search.hpp"
#include "tune/workbench.hpp"

namespace strop::detail {

/// Builds, checks and times candidates on a device, in this process. A point is an index among the contenders.
class KernelEvaluator final : public Evaluator {
 public:
  /// With `hurried`, batches are one round of the cores, so that a time budget is not spent on compiling alone.
  KernelEvaluator(const Task& task, const Family& reference, std::span<const Contender> contenders, bool hurried);

  std::size_t batch_size() const override { return batch_size_; }
  void prepare(std::span<const Point> points, const Deadline& deadline) override;
  Measurement evaluate(Point point) override;
  void compare(std::span<const Point> points, std::span<Measurement> measurements) override;

 private:
  struct Built {
    std::shared_ptr<const Kernel> kernel{};
    std::string error{};
  };

  const Built& built(Point point);
  Measurement measure(Point point);

  const Task& task_;
  std::span<const Contender> contenders_;
  std::size_t batch_size_;
  Workbench bench_;
  std::vector<Built> built_;
  std::map<Engine, double> best_us_;
};

}  // namespace strop::detail
