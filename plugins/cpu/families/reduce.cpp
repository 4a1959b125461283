// Vectors run along the terms of one output or, where outputs lie closer than terms, across a block of them. Terms are
// folded in f32 a piece at a time, and the pieces in double precision. If an output has more terms than a job, its
// parts meet in the workspace.
#include <limits>

#include "cpu/families/grained.hpp"
#include "cpu/lines.hpp"
#include "cpu/strips.hpp"

namespace strop::cpu {
namespace {

class ReduceKernel final : public plugin::Kernel {
 public:
  ReduceKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : machine_(std::move(machine)),
        problem_(problem),
        part_terms_(blocks_ >= enough_jobs || problem_.kind == Kind::argmax
                        ? terms_ + 1
                        : std::max(ceil_div(grain, width_), ceil_div(terms_, enough_jobs))),
        job_blocks_(std::max<std::int64_t>(grain / (width_ * (terms_ + 1)), 1)) {}

  static std::string refusal(const plugin::Problem& problem) {
    return plugin::Reduce::can_read(problem) ? "" : "pools only to a size of 1";
  }

  Work work() const {
    const double each =
        cost::call +
        cost::real(width_) * (4 + cost::copying(machine_->simd(), cost::real(std::min(terms_, part_terms_)), true));
    return {jobs(), each * cost::real(std::min(job_blocks_, blocks_))};
  }

  std::size_t workspace_bytes() const override { return parts_ > 1 ? parts_ * problem_.outputs() * sizeof(double) : 0; }

  void run(const plugin::Arguments& arguments) const override {
    auto* const partials = static_cast<double*>(arguments.workspace);
    const auto job = [&](std::int64_t index) {
      const std::int64_t part = index % parts_;
      for (std::int64_t block = index / parts_ * job_blocks_;
           block < std::min(blocks_, (index / parts_ + 1) * job_blocks_); ++block) {
        const std::int64_t column = block % blocks_in_row_ * width_;
        const std::int64_t output = block / blocks_in_row_ * row_ + column;
        if (problem_.kind == Kind::argmax) {
          static_cast<std::int64_t*>(problem_.y.address(arguments))[offset_at(problem_.y, output)] =
              leader_of(arguments, output);
          continue;
        }
        std::array<double, widest> totals;
        const std::span own(parts_ > 1 ? partials + part * problem_.outputs() + output : totals.data(),
                            std::min(width_, row_ - column));
        fold(arguments, output, part, own);
        if (parts_ == 1) write(arguments, output, own);
      }
    };
    machine_->threads().run(jobs(), std::cref(job));
    for (std::int64_t output = 0; parts_ > 1 && output < problem_.outputs(); ++output) {
      for (std::int64_t part = 1; part < parts_; ++part)
        join(partials[output], partials[part * problem_.outputs() + output]);
      write(arguments, output, {partials + output, 1});
    }
  }

 private:
  using Kind = plugin::Reduce::Kind;
  static constexpr std::int64_t widest = 256;
  static constexpr std::int64_t enough_jobs = 64;
  static constexpr std::int64_t longest_line = 4096;
  static constexpr std::int64_t longest_chain = 32;

  std::int64_t jobs() const { return ceil_div(blocks_, job_blocks_) * parts_; }

  void join(double& total, double value) const {
    if (fold_ <= Fold::squares) {
      total += value;
    } else if (std::isnan(value) || (fold_ == Fold::min ? value < total : value > total)) {
      total = value;
    }
  }

  /// Calls `visit` with strips of at most `most` terms, none of which leaves its row.
  template <class Visit>
  void for_each_piece(const plugin::Arguments& arguments, std::int64_t output, std::int64_t part, std::int64_t most,
                      Visit visit) const {
    const std::int64_t row = problem_.x.shape.back();
    for (std::int64_t term = part * part_terms_, end = std::min(terms_, term + part_terms_); term < end;) {
      const std::int64_t count = std::min({most, end - term, row - term % row});
      visit(Strip{machine_->simd(), arguments, output * terms_ + std::exchange(term, term + count), count});
    }
  }

  void fold(const plugin::Arguments& arguments, std::int64_t output, std::int64_t part,
            std::span<double> totals) const {
    const plugin::Operand& x = problem_.x;
    const std::int64_t width = std::ssize(totals);
    constexpr double infinity = std::numeric_limits<double>::infinity();
    std::ranges::fill(totals, fold_ == Fold::min ? infinity : fold_ == Fold::max ? -infinity : 0);
    float* const buffer = scratch(Scratch::a, widest * longest_chain);
    for_each_piece(arguments, output, part, across_ ? longest_chain : longest_line, [&](const Strip& strip) {
      if (!across_) return join(totals[0], lines_.fold(fold_, strip.line_of(x, buffer), strip.count));
      const Source from = source_of(x, arguments) + offset_at(x, strip.first);
      const std::int64_t step = x.strides[problem_.kept_rank() - 1];
      const bool plain = x.dtype == f32 && step == 1;
      if (!plain)
        copy(machine_->simd(), from, {buffer}, one_point, {strip.count, x.strides.back(), width}, {width, step, 1});
      const LineTaps taps{0, strip.count, 1, 1};
      std::array<float, widest> piece;
      lines_.blend(fold_,
                   {plain ? static_cast<const float*>(from.address()) : buffer,
                    width,
                    plain ? x.strides.back() : width,
                    {&taps, 1}},
                   piece.data());
      for (std::int64_t at = 0; at < width; ++at) join(totals[at], piece[at]);
    });
  }

  void write(const plugin::Arguments& arguments, std::int64_t output, std::span<const double> totals) const {
    const plugin::Operand& y = problem_.y;
    for (std::int64_t at = offset_at(y, output); const double total : totals) {
      const double result = problem_.kind == Kind::mean   ? total / cost::real(terms_)
                            : problem_.kind == Kind::norm ? std::sqrt(total)
                                                          : total;
      plugin::store_element(y.dtype, y.address(arguments), std::exchange(at, at + y.strides.back()),
                            static_cast<float>(result));
    }
  }

  std::int64_t leader_of(const plugin::Arguments& arguments, std::int64_t output) const {
    std::int64_t leader = 0;
    double best = -std::numeric_limits<double>::infinity();
    for_each_piece(arguments, output, 0, longest_line, [&](const Strip& strip) {
      const float* const x = strip.line_of(problem_.x, scratch(Scratch::a, longest_line));
      const double top = lines_.fold(Fold::max, x, strip.count);
      if (std::isnan(best) || top <= best) return;
      best = top;
      leader = strip.first - output * terms_ +
               (std::find_if(x, x + strip.count, [top](float each) { return each == top || std::isnan(each); }) - x);
    });
    return leader;
  }

  std::shared_ptr<const Machine> machine_;
  const Lines& lines_ = lines_for(machine_->simd().name);
  plugin::Reduce problem_;
  Fold fold_ = problem_.kind == Kind::norm  ? Fold::squares
               : problem_.kind == Kind::min ? Fold::min
               : problem_.kind == Kind::max ? Fold::max
                                            : Fold::sum;
  bool across_ = problem_.outputs_are_closer() && problem_.kind != Kind::argmax;
  std::int64_t terms_ = problem_.terms();
  std::int64_t row_ = across_ ? problem_.y.shape.back() : 1;
  std::int64_t width_ = std::min(row_, widest);
  std::int64_t blocks_in_row_ = ceil_div(row_, width_);
  std::int64_t blocks_ = problem_.outputs() / row_ * blocks_in_row_;
  std::int64_t part_terms_;
  std::int64_t parts_ = std::max<std::int64_t>(ceil_div(terms_, part_terms_), 1);
  std::int64_t job_blocks_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_reduce(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_reduce",
      .summary = "vectors along the terms or across the outputs; any strides and types",
      .operations = "reduce,argmax,pool",
      .priority = 20};
  return std::make_unique<GrainedFamily<ReduceKernel>>(std::move(machine), "families/reduce", description);
}

}  // namespace strop::cpu
