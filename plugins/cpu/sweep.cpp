#include "cpu/sweep.hpp"

#include <algorithm>
#include <limits>
#include <numbers>
#include <numeric>

#include "common/arithmetic.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

/// A permutation that takes the two ends in turn, and steps inwards from each by the golden ratio.
std::int64_t scattered(std::int64_t turn, std::int64_t count) {
  const std::int64_t half = turn % 2 == 0 ? (count + 1) / 2 : count / 2;
  auto step = static_cast<std::int64_t>(static_cast<double>(half) / std::numbers::phi);
  while (std::gcd(step, half) != 1) ++step;
  const std::int64_t place = turn / 2 * step % half;
  return turn % 2 == 0 ? place : count - 1 - place;
}

}  // namespace

Sweep::Sweep(const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
    : tolerance_(problem), cursor_(problem.find("cursor")), machine_(std::move(machine)) {
  for (const strop_tensor* tensor : std::span(problem.raw().tensors, problem.raw().tensor_count)) {
    const std::string name = tensor->name;
    if ((tensor->flags & STROP_TENSOR_OUTPUT) == 0 || name.ends_with("magnitude")) continue;
    results_.push_back({problem.operand(name), problem.find(results_.empty() ? "magnitude" : name + "_magnitude")});
  }
}

void Sweep::run(const plugin::Arguments& arguments, std::int64_t count, std::int64_t cost,
                const Pool::Job& compute) const {
  const std::int64_t per_job = ceil_div(job_cost, cost);
  const std::int64_t jobs = ceil_div(count, per_job);
  const auto do_job = [&](std::int64_t job) {
    for (std::int64_t index = job * per_job; index < std::min(count, (job + 1) * per_job); ++index) compute(index);
  };
  Threads& threads = machine_->threads();
  const std::int64_t slice = std::max<std::int64_t>(2, ceil_div(slice_cost, per_job * cost) * threads.count());
  if (!cursor_ || jobs <= slice) return threads.run(jobs, do_job);

  std::int64_t& cursor = *static_cast<std::int64_t*>(cursor_->address(arguments));
  for (const Result& result : std::span(results_).first(cursor == 0 ? results_.size() : 0)) {
    const Tensor& output = result.values;
    std::vector<std::size_t> dims(output.shape.size());
    std::iota(dims.begin(), dims.end(), 0);
    std::ranges::sort(dims, std::greater{}, [&](std::size_t dim) {
      return std::pair(output.shape[dim] == 1, std::abs(output.strides[dim]));
    });
    leave_open(result, arguments, dims, 0);
  }
  threads.run(std::min(slice, jobs - cursor), [&](std::int64_t turn) { do_job(scattered(cursor + turn, jobs)); });
  cursor = cursor + slice < jobs ? cursor + slice : 0;
}

void Sweep::store(const plugin::Arguments& arguments, std::int64_t offset, Sum sum) const {
  const auto& [values, magnitudes] = results_.front();
  plugin::store_element(values.dtype, values.address(arguments), offset, static_cast<float>(sum.value));
  if (magnitudes) plugin::store_element(f32, magnitudes->address(arguments), offset, static_cast<float>(sum.magnitude));
}

void Sweep::leave_open(const Result& result, const plugin::Arguments& arguments, std::span<const std::size_t> dims,
                       std::int64_t offset) {
  const std::int64_t size = result.values.shape[dims[0]];
  const std::int64_t stride = result.values.strides[dims[0]];
  auto* const values = static_cast<float*>(result.values.address(arguments));
  auto* const magnitudes = static_cast<float*>(result.magnitudes->address(arguments));
  for (std::int64_t index = 0; index < size; ++index, offset += stride) {
    if (dims.size() > 1) {
      leave_open(result, arguments, dims.subspan(1), offset);
    } else {
      values[offset] = 0;
      magnitudes[offset] = std::numeric_limits<float>::max();
    }
  }
}

}  // namespace strop::cpu
