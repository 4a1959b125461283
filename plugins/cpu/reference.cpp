// The reference: each output by its definition, in double precision. It shares no indexing with any other family.
#include <array>
#include <numeric>
#include <tuple>

#include "common/arithmetic.hpp"
#include "common/reference_family.hpp"
#include "cpu/activation.hpp"
#include "cpu/cpu.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

using plugin::Arguments;
using plugin::Direction;
using plugin::Operand;

using Index = std::array<std::int64_t, max_rank>;

struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

/// The index of the element at `position` in row-major order.
Index unravel(const Dims& shape, std::int64_t position) {
  Index index{};
  for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim]) index[dim] = position % shape[dim];
  return index;
}

std::int64_t offset(const Tensor& tensor, const Index& index) {
  return std::inner_product(tensor.strides.begin(), tensor.strides.end(), index.begin(), std::int64_t{0});
}

inline double read(const Operand& operand, const Arguments& arguments, std::int64_t at) {
  return plugin::load_element(operand.dtype, operand.address(arguments), at);
}

/// Elements of an operand at even distances. Without a start they are the zeros of the padding.
struct Line {
  const Operand& operand;
  std::optional<std::int64_t> start;
  std::int64_t step;
};

void add_products(const Line& first, const Line& second, std::int64_t count, const Arguments& arguments, Sum& sum) {
  Sum local = sum;
  for (std::int64_t at = 0; at < count; ++at) {
    const double factor = first.start ? read(first.operand, arguments, *first.start + at * first.step) : 0;
    local.add(factor * read(second.operand, arguments, *second.start + at * second.step));
  }
  sum = local;
}

std::size_t channel_dim(const plugin::Conv& /*conv*/) { return 1; }
std::size_t channel_dim(const plugin::Gemm& gemm) { return gemm.batch_rank() + 1; }

/// A place in each of a convolution's tensors. Without `x` it lies in the padding.
struct Meeting {
  std::optional<std::int64_t> x;
  std::int64_t w;
  std::int64_t y;
};

/// In each spatial dimension, pixel p of y and tap t meet pixel p * stride - padding + t * dilation of x. Calls `visit`
/// for each meeting that involves the output element `out`, from dimension `dim` inwards.
template <class Visit>
void for_each_meeting(const plugin::Conv& conv, const Index& out, std::size_t dim, const Meeting& outer, Visit visit) {
  if (dim == conv.w.shape.size()) return visit(outer);
  const std::int64_t stride = conv.stride[dim - 2];
  const auto reach = [&](std::int64_t tap) { return tap * conv.dilation[dim - 2] - conv.padding[dim - 2]; };
  const auto meet = [&](std::int64_t pixel, std::int64_t tap) {
    const std::int64_t at = pixel * stride + reach(tap);
    const bool inside = outer.x && at >= 0 && at < conv.x.shape[dim];
    const Meeting inner{inside ? std::optional(*outer.x + at * conv.x.strides[dim]) : std::nullopt,
                        outer.w + tap * conv.w.strides[dim], outer.y + pixel * conv.y.strides[dim]};
    for_each_meeting(conv, out, dim + 1, inner, visit);
  };
  if (conv.direction == Direction::weight) {
    for (std::int64_t pixel = 0; pixel < conv.y.shape[dim]; ++pixel) meet(pixel, out[dim]);
    return;
  }
  for (std::int64_t tap = 0; tap < conv.w.shape[dim]; ++tap) {
    const std::int64_t scaled = out[dim] - reach(tap);
    if (conv.direction == Direction::forward) {
      meet(out[dim], tap);
    } else if (scaled >= 0 && scaled % stride == 0 && scaled / stride < conv.y.shape[dim]) {
      meet(scaled / stride, tap);
    }
  }
}

Sum sum_at(const plugin::Conv& conv, const Arguments& arguments, const Index& out) {
  const auto& [x, w, y] = std::tie(conv.x, conv.w, conv.y);
  const std::int64_t channels = w.shape[1];
  const std::int64_t filters = w.shape[0] / conv.groups;
  Sum sum;
  if (conv.direction == Direction::forward) {
    const Meeting start{offset(x, {out[0], out[1] / filters * channels}), offset(w, {out[1]}), 0};
    for_each_meeting(conv, out, 2, start, [&](const Meeting& at) {
      add_products({x, at.x, x.strides[1]}, {w, at.w, w.strides[1]}, channels, arguments, sum);
    });
  } else if (conv.direction == Direction::data) {
    const std::int64_t filter = out[1] / channels * filters;
    const Meeting start{0, offset(w, {filter, out[1] % channels}), offset(y, {out[0], filter})};
    for_each_meeting(conv, out, 2, start, [&](const Meeting& at) {
      add_products({y, at.y, y.strides[1]}, {w, at.w, w.strides[0]}, filters, arguments, sum);
    });
  } else {
    const Meeting start{offset(x, {0, out[0] / filters * channels + out[1]}), 0, offset(y, {0, out[0]})};
    for_each_meeting(conv, out, 2, start, [&](const Meeting& at) {
      add_products({x, at.x, x.strides[0]}, {y, at.y, y.strides[0]}, x.shape[0], arguments, sum);
    });
  }
  return sum;
}

/// The sums for the outputs from `first` on, in row-major order.
void add_terms(const plugin::Conv& conv, const Arguments& arguments, std::int64_t first, std::span<Sum> sums) {
  for (Sum& sum : sums) sum = sum_at(conv, arguments, unravel(conv.output().shape, first++));
}

// Neighbouring outputs take turns, a few terms each, so that a column of B is not fetched anew for each of them.
void add_terms(const plugin::Gemm& gemm, const Arguments& arguments, std::int64_t first, std::span<Sum> sums) {
  constexpr std::int64_t turn = 16;
  const std::size_t row = gemm.batch_rank();
  std::vector<std::pair<std::int64_t, std::int64_t>> starts(sums.size());
  for (auto& [a, b] : starts) {
    Index in_a = unravel(gemm.d.shape, first++);
    Index in_b = in_a;
    in_a[row + 1] = in_b[row] = 0;
    a = offset(gemm.a, in_a);
    b = offset(gemm.b, in_b);
  }
  const std::int64_t a_step = gemm.a.strides[row + 1];
  const std::int64_t b_step = gemm.b.strides[row];
  for (std::int64_t k = 0; k < gemm.k(); k += turn) {
    for (std::size_t at = 0; at < sums.size(); ++at) {
      add_products({gemm.a, starts[at].first + k * a_step, a_step}, {gemm.b, starts[at].second + k * b_step, b_step},
                   std::min(turn, gemm.k() - k), arguments, sums[at]);
    }
  }
}

Sum finish(const plugin::Epilogue& epilogue, const Arguments& arguments, Sum sum, const Index& out,
           std::int64_t channel) {
  double factor = epilogue.alpha.value(arguments);
  if (epilogue.scale) factor *= read(*epilogue.scale, arguments, channel * epilogue.scale->strides[0]);
  sum = {sum.value * factor, sum.magnitude * std::abs(factor)};
  if (epilogue.bias) sum.add(read(*epilogue.bias, arguments, channel * epilogue.bias->strides[0]));
  const double beta = epilogue.beta.value(arguments);
  const double addend =
      epilogue.addend && beta != 0 ? beta * read(*epilogue.addend, arguments, offset(*epilogue.addend, out)) : 0;
  if (!epilogue.addend_after_activation) sum.add(addend);
  sum.value = activate<double>(epilogue.activation, sum.value, epilogue.slope.value(arguments));
  if (epilogue.addend_after_activation) sum.add(addend);
  return sum;
}

template <class Operation>
class ReferenceKernel final : public plugin::Kernel {
 public:
  ReferenceKernel(const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
      : operation_(problem), magnitude_(problem.find("magnitude")), machine_(std::move(machine)) {}

  void run(const Arguments& arguments) const override {
    constexpr std::int64_t chunk = 256;
    const Operand& output = operation_.output();
    const std::int64_t count =
        std::reduce(output.shape.begin(), output.shape.end(), std::int64_t{1}, std::multiplies{});
    machine_->threads().run(ceil_div(count, chunk), [&](std::int64_t job) {
      std::vector<Sum> sums(std::min(chunk, count - job * chunk));
      add_terms(operation_, arguments, job * chunk, sums);
      for (std::int64_t index = 0; index < std::ssize(sums); ++index) {
        const Index out = unravel(output.shape, job * chunk + index);
        const Sum sum = finish(operation_.epilogue, arguments, sums[index], out, out[channel_dim(operation_)]);
        const std::int64_t at = offset(output, out);
        plugin::store_element(output.dtype, output.address(arguments), at, static_cast<float>(sum.value));
        if (magnitude_)
          plugin::store_element(f32, magnitude_->address(arguments), at, static_cast<float>(sum.magnitude));
      }
    });
  }

 private:
  Operation operation_;
  std::optional<Operand> magnitude_;
  std::shared_ptr<const Machine> machine_;
};

class Reference final : public ReferenceFamily<> {
 public:
  explicit Reference(std::shared_ptr<const Machine> machine) : machine_(std::move(machine)) {}

  plugin::Description description() const override {
    return {.name = "cpu_reference",
            .summary = "each output by its definition, in double precision",
            .platform = "cpu",
            .operations = "conv,conv_transpose,conv_backward_data,conv_backward_weight,gemm",
            .flags = STROP_FAMILY_REFERENCE};
  }

  std::string version() const override { return source_version(); }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    if (problem.operation() == "gemm") return std::make_unique<ReferenceKernel<plugin::Gemm>>(problem, machine_);
    return std::make_unique<ReferenceKernel<plugin::Conv>>(problem, machine_);
  }

 private:
  std::shared_ptr<const Machine> machine_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_reference(std::shared_ptr<const Machine> machine) {
  return std::make_unique<Reference>(std::move(machine));
}

}  // namespace strop::cpu
