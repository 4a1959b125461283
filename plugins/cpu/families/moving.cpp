// Gather, scatter and padding. A job is a run of elements, which it moves line by line.
#include <fmt/format.h>

#include <cstring>

#include "cpu/families/grained.hpp"
#include "cpu/strips.hpp"

namespace strop::cpu {
namespace moving {
namespace {

/// Calls `visit` with an unsigned integer of an element's size.
template <class Visit>
void with_bits(DType dtype, Visit visit) {
  const int size = size_of(dtype);
  size == 1   ? visit(std::uint8_t{})
  : size == 2 ? visit(std::uint16_t{})
  : size == 4 ? visit(std::uint32_t{})
              : visit(std::uint64_t{});
}

template <class Bits>
void copy_line(const Bits* from, std::int64_t from_step, Bits* to, std::int64_t to_step, std::int64_t length) {
  if (from_step == 1 && to_step == 1) return static_cast<void>(std::memcpy(to, from, length * sizeof(Bits)));
  for (std::int64_t at = 0; at < length; ++at) to[at * to_step] = from[at * from_step];
}

/// Cuts some elements into jobs, and each job into the parts of lines of this width.
class Runs {
 public:
  /// An element stands for `weight` moves.
  Runs(std::int64_t count, std::int64_t width, std::int64_t grain, std::int64_t weight = 1)
      : count_(count),
        width_(width),
        weight_(std::max<std::int64_t>(weight, 1)),
        grain_(std::max(grain / weight_, std::clamp<std::int64_t>(width, 1, 256))) {}

  Work work() const {
    const double each = cost::real(std::min(count_, grain_) * weight_);
    return {ceil_div(count_, grain_), each * (0.3 + 60 / cost::real(width_ + 1))};
  }

  /// Calls `visit(first, length)`.
  template <class Visit>
  void run(const Machine& machine, Visit visit) const {
    const auto job = [&](std::int64_t index) {
      const std::int64_t end = std::min(count_, (index + 1) * grain_);
      for (std::int64_t first = index * grain_, length = 0; first < end; first += length)
        visit(first, length = std::min(end - first, width_ - first % width_));
    };
    machine.threads().run(ceil_div(count_, grain_), std::cref(job));
  }

 private:
  std::int64_t count_, width_, weight_, grain_;
};

/// A gather's or a scatter's tensor without its axis.
struct Sides : plugin::Operand {
  std::int64_t along;  ///< The stride of the axis.

  explicit Sides(const plugin::Operand& whole) : plugin::Operand(whole), along(whole.strides.back()) {
    shape.pop_back(), strides.pop_back();
  }

  template <class Bits>
  Bits* at(const plugin::Arguments& arguments, std::int64_t position) const {
    return static_cast<Bits*>(address(arguments)) + offset_at(*this, position);
  }
};

/// What the indices count along.
struct Axis {
  std::int64_t size;
  bool checked;

  explicit Axis(const plugin::Problem& problem)
      : size(plugin::Indexed(problem).size()), checked(problem.integer("checked", 0) != 0) {}

  std::int64_t position_of(std::int64_t index) const {
    const std::int64_t position = plugin::position_of(index, size);
    if (checked && position < 0)
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("the index {} is out of range for a size of {}", index, size));
    return position;
  }
};

/// Calls `visit(first, length, position)` for the parts of a line that have one index.
template <class Visit>
void for_each_index(const Sides& indices, const plugin::Arguments& arguments, std::int64_t offset, std::int64_t length,
                    const Axis& axis, Visit visit) {
  const std::int64_t step = indices.strides.back();
  const void* const data = indices.address(arguments);
  const bool narrow = indices.dtype == DType::i32;
  for (std::int64_t at = 0, together = step == 0 ? length : 1; at < length; at += together, offset += step) {
    visit(
        at, together,
        axis.position_of(narrow ? static_cast<const int*>(data)[offset] : static_cast<const long long*>(data)[offset]));
  }
}

class GatherKernel final : public plugin::Kernel {
 public:
  GatherKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem), axis_(problem), runs_(count_of(y_), y_.shape.back(), grain), machine_(std::move(machine)) {}

  Work work() const { return runs_.work(); }

  void run(const plugin::Arguments& arguments) const override {
    with_bits(y_.dtype, [&]<class Bits>(const Bits zero) {
      runs_.run(*machine_, [&](std::int64_t first, std::int64_t length) {
        const Bits* const from = x_.at<Bits>(arguments, first);
        Bits* const to = y_.at<Bits>(arguments, first);
        const std::int64_t x_step = x_.strides.back();
        const std::int64_t y_step = y_.strides.back();
        for_each_index(indices_, arguments, offset_at(indices_, first), length, axis_,
                       [&](std::int64_t at, std::int64_t count, std::int64_t position) {
                         if (position < 0) return copy_line(&zero, 0, to + at * y_step, y_step, count);
                         copy_line(from + at * x_step + position * x_.along, x_step, to + at * y_step, y_step, count);
                       });
      });
    });
  }

 private:
  plugin::Indexed problem_;
  Axis axis_;
  Sides x_{problem_.x}, indices_{problem_.indices}, y_{problem_.y};
  Runs runs_;
  std::shared_ptr<const Machine> machine_;
};

/// A job owns its places along the whole axis, and takes the updates in order.
class ScatterKernel final : public plugin::Kernel {
 public:
  ScatterKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem),
        axis_(problem),
        copies_(count_of(ordered_[0]), ordered_[0].shape.back(), grain),
        runs_(count_of(y_), y_.shape.back(), grain, problem_.indices.shape.back()),
        machine_(std::move(machine)) {}

  Work work() const { return copies_.work(); }

  void run(const plugin::Arguments& arguments) const override {
    with_bits(y_.dtype, [&]<class Bits>(Bits /*zero*/) {
      if (problem_.x.address(arguments) != y_.address(arguments)) copy<Bits>(arguments);
      if (count_of(*problem_.updates) != 0) update<Bits>(arguments);
    });
  }

 private:
  template <class Bits>
  void copy(const plugin::Arguments& arguments) const {
    copies_.run(*machine_, [&](std::int64_t first, std::int64_t length) {
      const auto& [y, x] = ordered_;
      copy_line(static_cast<const Bits*>(x.address(arguments)) + offset_at(x, first), x.strides.back(),
                static_cast<Bits*>(y.address(arguments)) + offset_at(y, first), y.strides.back(), length);
    });
  }

  template <class Bits>
  void update(const plugin::Arguments& arguments) const {
    const std::int64_t from_step = updates_.strides.back();
    const std::int64_t to_step = y_.strides.back();
    runs_.run(*machine_, [&](std::int64_t first, std::int64_t length) {
      const Bits* const from = updates_.at<Bits>(arguments, first);
      Bits* const to = y_.at<Bits>(arguments, first);
      const std::int64_t offset = offset_at(indices_, first);
      for (std::int64_t update = 0; update < problem_.indices.shape.back(); ++update) {
        for_each_index(indices_, arguments, offset + update * indices_.along, length, axis_,
                       [&](std::int64_t at, std::int64_t count, std::int64_t position) {
                         if (position < 0) return;
                         copy_line(from + at * from_step + update * updates_.along, from_step,
                                   to + at * to_step + position * y_.along, to_step, count);
                       });
      }
    });
  }

  plugin::Indexed problem_;
  Axis axis_;
  std::array<plugin::Operand, 2> ordered_ = problem_.in_order_of_y();
  Sides indices_{problem_.indices}, updates_{*problem_.updates}, y_{problem_.y};
  Runs copies_, runs_;
  std::shared_ptr<const Machine> machine_;
};

class PadKernel final : public plugin::Kernel {
 public:
  PadKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : problem_(problem), runs_(count_of(problem_.y), problem_.y.shape.back(), grain), machine_(std::move(machine)) {}

  Work work() const { return runs_.work(); }

  void run(const plugin::Arguments& arguments) const override {
    with_bits(problem_.y.dtype, [&]<class Bits>(Bits /*zero*/) {
      const auto fill = static_cast<Bits>(problem_.fill(arguments));
      runs_.run(*machine_, [&](std::int64_t first, std::int64_t length) { pad_line(arguments, first, length, fill); });
    });
  }

 private:
  template <class Bits>
  void pad_line(const plugin::Arguments& arguments, std::int64_t first, std::int64_t length, const Bits fill) const {
    const auto& [x, y, before, border, value] = problem_;
    const std::size_t last = y.shape.size() - 1;
    const std::int64_t step = y.strides[last];
    Bits* const to = static_cast<Bits*>(y.address(arguments)) + offset_at(y, first);
    const Bits* from = static_cast<const Bits*>(x.address(arguments));
    auto [rest, column] = std::div(first, y.shape[last]);
    for (std::size_t dim = last; dim-- > 0; rest /= y.shape[dim]) {
      const std::int64_t position = plugin::position_of(border, rest % y.shape[dim] - before[dim], x.shape[dim]);
      if (position < 0) return copy_line(&fill, 0, to, step, length);
      from += position * x.strides[dim];
    }
    for (std::int64_t at = 0, count = 0; at < length; at += count) {
      const std::int64_t place = column + at - before[last];
      const std::int64_t position = plugin::position_of(border, place, x.shape[last]);
      count = position >= 0 && (position == place || border == plugin::Border::wrap)
                  ? std::min(length - at, x.shape[last] - position)
                  : 1;
      copy_line(position >= 0 ? from + position * x.strides[last] : &fill, x.strides[last], to + at * step, step,
                count);
    }
  }

  plugin::Pad problem_;
  Runs runs_;
  std::shared_ptr<const Machine> machine_;
};

template <class Kernel>
std::unique_ptr<plugin::Family> make(std::shared_ptr<const Machine> machine, const char* name, const char* operation) {
  const plugin::Description description{.name = name,
                                        .summary = "line by line; any strides and types",
                                        .operations = operation,
                                        .priority = 10,
                                        .understands = "checked"};
  return std::make_unique<GrainedFamily<Kernel>>(std::move(machine), "families/moving", description);
}

}  // namespace
}  // namespace moving

std::unique_ptr<plugin::Family> make_gather(std::shared_ptr<const Machine> machine) {
  return moving::make<moving::GatherKernel>(std::move(machine), "cpu_gather", "gather");
}

std::unique_ptr<plugin::Family> make_scatter(std::shared_ptr<const Machine> machine) {
  return moving::make<moving::ScatterKernel>(std::move(machine), "cpu_scatter", "scatter");
}

std::unique_ptr<plugin::Family> make_pad(std::shared_ptr<const Machine> machine) {
  return moving::make<moving::PadKernel>(std::move(machine), "cpu_pad", "pad");
}

}  // namespace strop::cpu
