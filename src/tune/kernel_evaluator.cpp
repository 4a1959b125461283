#include "tune/kernel_evaluator.hpp"

#include "runtime/parallel.hpp"
#include "tune/timing.hpp"

namespace strop::detail {
namespace {

/// A first run is cold and alone, so it gets some slack before it condemns a candidate.
bool hopeless(double first_us, double best_us) { return first_us > 4 * best_us + 100; }

}  // namespace

KernelEvaluator::KernelEvaluator(const Task& task, const Family& reference, std::span<const Contender> contenders,
                                 bool hurried)
    : task_(task),
      contenders_(contenders),
      batch_size_(usable_cores() * (hurried ? 1 : 8)),
      bench_(task.processor(), task.problem(), reference),
      built_(contenders.size()) {}

const KernelEvaluator::Built& KernelEvaluator::built(Point point) {
  Built& slot = built_[point];
  if (slot.kernel || !slot.error.empty()) return slot;
  try {
    slot.kernel = contenders_[point].family->build(task_, contenders_[point].candidate.config);
  } catch (const Error& error) {
    slot.error = error.what();
  }
  return slot;
}

void KernelEvaluator::prepare(std::span<const Point> points, const Deadline& deadline) {
  for_each_index(points.size(), [&](std::size_t index) {
    if (!deadline.passed()) built(points[index]);
  });
}

Measurement KernelEvaluator::measure(Point point) {
  const auto& [kernel, error] = built(point);
  if (!kernel) return {.outcome = Outcome::build_failed, .reason = error};
  Measurement result = bench_.check(*kernel);
  if (!result.ok()) return result;

  // Each engine has its own best, since the benchmark wants the winner of each.
  const auto best = best_us_.try_emplace(contenders_[point].candidate.engine, result.us).first;
  if (!hopeless(result.us, best->second)) time_alternately({{{&bench_, kernel.get(), &result}}}, search_effort);
  best->second = std::min(best->second, result.us);
  return result;
}

Measurement KernelEvaluator::evaluate(Point point) {
  Measurement result = attempt(Outcome::run_failed, [&] { return measure(point); });
  result.kernel = contenders_[point].candidate.name();
  return result;
}

void KernelEvaluator::compare(std::span<const Point> points, std::span<Measurement> measurements) {
  prepare(points, Deadline(std::nullopt));
  std::vector<Timed> kernels;
  for (std::size_t index = 0; index < points.size(); ++index) {
    if (const auto& kernel = built_[points[index]].kernel)
      kernels.push_back({&bench_, kernel.get(), &measurements[index]});
  }
  time_alternately(kernels, final_effort);
}

}  // namespace strop::detail
