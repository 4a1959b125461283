// A job takes some sets. One that is a single line is read once, and a larger one twice, a line at a time.
#include <limits>

#include "cpu/families/grained.hpp"
#include "cpu/norm/family.hpp"

namespace strop::cpu {
namespace {

class RowNormKernel final : public plugin::Kernel {
 public:
  RowNormKernel(const plugin::Problem& problem, std::int64_t grain, std::shared_ptr<const Machine> machine)
      : machine_(std::move(machine)), ends_(plugin::Norm(problem), lines_), job_sets_(ceil_div(grain, members_ + 1)) {}

  Work work() const {
    const double lines = cost::real(norm_.rows_in_set() * ceil_div(norm_.columns(), longest_line));
    const double set = 3 * cost::call * lines + cost::real(members_) * ends_.cost(machine_->simd(), resident_ ? 1 : 2);
    return {ceil_div(norm_.sets(), job_sets_), set * cost::real(std::min(job_sets_, norm_.sets()))};
  }

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) {
      Buffers buffers{scratch(Scratch::a, std::min(members_, longest_line)),
                      scratch(Scratch::b, std::min(members_, longest_line))};
      for (std::int64_t set = index * job_sets_; set < std::min(norm_.sets(), (index + 1) * job_sets_); ++set)
        normalise(arguments, set, buffers);
    };
    machine_->threads().run(ceil_div(norm_.sets(), job_sets_), std::cref(job));
  }

 private:
  using Kind = plugin::Norm::Kind;
  static constexpr std::int64_t longest_line = 1 << 14;

  struct Buffers {
    float* input;
    float* output;
    std::optional<std::pair<Line, Line>> affine{};  ///< The weight and the bias, if every line has the same.
  };

  template <class Visit>
  void for_each_line(const plugin::Arguments& arguments, std::int64_t set, Visit visit) const {
    const std::int64_t columns = norm_.columns();
    for (std::int64_t row = set * members_; row < (set + 1) * members_; row += columns) {
      for (std::int64_t column = 0; column < columns; column += longest_line)
        visit(Strip{machine_->simd(), arguments, row + column, std::min(longest_line, columns - column)});
    }
  }

  /// For softmax the mean is the maximum, and the spread the sum of the exponentials, which it leaves in `powers`.
  void add_statistic(Moments& total, const float* x, std::int64_t count, float* powers) const {
    if (norm_.kind == Kind::standard) return total.merge(lines_.moments(x, count));
    if (norm_.kind == Kind::rms) return void(total.spread += lines_.fold(Fold::squares, x, count));
    const double top = std::max(total.mean, lines_.fold(Fold::max, x, count));
    if (total.spread != 0) total.spread *= std::exp(total.mean - top);
    total.spread += lines_.exponentials(x, powers, count, static_cast<float>(top));
    total.mean = top;
  }

  void normalise(const plugin::Arguments& arguments, std::int64_t set, Buffers& buffers) const {
    // A maximum stays finite, so that a masked value less it is no NaN.
    Moments total{.mean = norm_.kind >= Kind::softmax ? std::numeric_limits<float>::lowest() : 0};
    const float* x = nullptr;
    for_each_line(arguments, set, [&](const Strip& strip) {
      add_statistic(total, x = ends_.input(strip, buffers.input, true), strip.count, buffers.output);
    });
    const auto centre = static_cast<float>(total.mean);
    const float eps = norm_.eps.value(arguments);
    const auto factor =
        static_cast<float>(norm_.kind == Kind::softmax ? 1 / total.spread
                           : norm_.kind == Kind::log_softmax
                               ? 1
                               : 1 / std::sqrt(total.spread / cost::real(std::max<std::int64_t>(members_, 1)) + eps));
    const auto shift = static_cast<float>(norm_.kind == Kind::log_softmax ? -std::log(total.spread) : -0.0);

    for_each_line(arguments, set, [&](const Strip& strip) {
      if (!resident_) x = ends_.input(strip, buffers.input, true);
      if (!buffers.affine || !resident_ || norm_.set_rank + 1 != norm_.x.shape.size())
        buffers.affine.emplace(line_of(norm_.weight, strip, Scratch::scale, 1),
                               line_of(norm_.bias, strip, Scratch::bias, 0));
      if (norm_.sum) strip.scatter(x, *norm_.sum);
      float* const to = ends_.destination(strip, buffers.output, true);
      if (norm_.kind == Kind::softmax) {
        if (!resident_) lines_.exponentials(x, buffers.output, strip.count, centre);
        lines_.affine(buffers.output, to, strip.count, {}, {.value = factor}, {.value = 1}, {});
      } else {
        lines_.affine(x, to, strip.count, {.value = centre}, {.value = factor}, buffers.affine->first,
                      norm_.bias ? buffers.affine->second : Line{.value = shift});
      }
      if (to == buffers.output) ends_.finish(strip, to);
    });
    if (const auto& inverse = norm_.inverse_deviation)
      plugin::store_element(inverse->dtype, inverse->address(arguments), offset_at(*inverse, set), factor);
  }

  std::shared_ptr<const Machine> machine_;
  const Lines& lines_ = lines_for(machine_->simd().name);
  NormEnds ends_;
  const plugin::Norm& norm_ = ends_.norm;
  std::int64_t members_ = norm_.members();
  bool resident_ = members_ == norm_.columns() && members_ <= longest_line;
  std::int64_t job_sets_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_row_norm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_row_norm",
      .summary = "a few passes over each row, all but the first from the cache; any strides and types",
      .operations = "rms_norm,layer_norm,group_norm,softmax",
      .priority = 10,
      .understands = "program,inverse_deviation"};
  return std::make_unique<GrainedFamily<RowNormKernel>>(std::move(machine), "norm", description);
}

}  // namespace strop::cpu
