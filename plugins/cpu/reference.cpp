// The reference: each output by its definition, in double precision. It shares no indexing with any other family.
#include <array>
#include <numeric>

#include "common/arithmetic.hpp"
#include "cpu/activation.hpp"
#include "cpu/cpu.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

using plugin::Arguments;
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

const Operand& output_of(const plugin::Conv& conv) { return conv.y; }
const Operand& output_of(const plugin::Gemm& gemm) { return gemm.d; }
std::size_t channel_dim(const plugin::Conv& /*conv*/) { return 1; }
std::size_t channel_dim(const plugin::Gemm& gemm) { return gemm.batch_rank() + 1; }

/// Adds the terms of the taps from dimension `dim` inwards. Without `x` they lie in the padding.
void add_taps(const plugin::Conv& conv, const Arguments& arguments, const Index& out, std::size_t dim,
              std::optional<std::int64_t> x, std::int64_t w, Sum& sum) {
  if (dim == conv.w.shape.size()) {
    Sum local = sum;
    for (std::int64_t channel = 0; channel < conv.w.shape[1]; ++channel) {
      const double input = x ? read(conv.x, arguments, *x + channel * conv.x.strides[1]) : 0;
      local.add(input * read(conv.w, arguments, w + channel * conv.w.strides[1]));
    }
    sum = local;
    return;
  }
  for (std::int64_t tap = 0; tap < conv.w.shape[dim]; ++tap) {
    const std::int64_t at = out[dim] * conv.stride[dim - 2] - conv.padding[dim - 2] + tap * conv.dilation[dim - 2];
    const bool inside = x && at >= 0 && at < conv.x.shape[dim];
    add_taps(conv, arguments, out, dim + 1, inside ? std::optional(*x + at * conv.x.strides[dim]) : std::nullopt,
             w + tap * conv.w.strides[dim], sum);
  }
}

Sum sum_at(const plugin::Conv& conv, const Arguments& arguments, const Index& out) {
  const std::int64_t group = out[1] / (conv.w.shape[0] / conv.groups);
  Sum sum;
  add_taps(conv, arguments, out, 2, offset(conv.x, {out[0], group * conv.w.shape[1]}), offset(conv.w, {out[1]}), sum);
  return sum;
}

Sum sum_at(const plugin::Gemm& gemm, const Arguments& arguments, const Index& out) {
  const std::size_t row = gemm.batch_rank();
  Index in_a = out;
  Index in_b = out;
  in_a[row + 1] = in_b[row] = 0;
  const std::int64_t a = offset(gemm.a, in_a);
  const std::int64_t b = offset(gemm.b, in_b);
  Sum sum;
  for (std::int64_t k = 0; k < gemm.k(); ++k) {
    sum.add(read(gemm.a, arguments, a + k * gemm.a.strides[row + 1]) *
            read(gemm.b, arguments, b + k * gemm.b.strides[row]));
  }
  return sum;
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
  ReferenceKernel(const plugin::Problem& problem, std::shared_ptr<Threads> threads)
      : operation_(problem), magnitude_(problem.find("magnitude")), threads_(std::move(threads)) {}

  void run(const Arguments& arguments) const override {
    constexpr std::int64_t chunk = 256;
    const Operand& output = output_of(operation_);
    const std::int64_t count =
        std::reduce(output.shape.begin(), output.shape.end(), std::int64_t{1}, std::multiplies{});
    threads_->run(ceil_div(count, chunk), [&](std::int64_t job) {
      for (std::int64_t position = job * chunk; position < std::min(count, (job + 1) * chunk); ++position) {
        const Index out = unravel(output.shape, position);
        const Sum sum = finish(operation_.epilogue, arguments, sum_at(operation_, arguments, out), out,
                               out[channel_dim(operation_)]);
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
  std::shared_ptr<Threads> threads_;
};

class Reference final : public plugin::Family {
 public:
  explicit Reference(std::shared_ptr<Threads> threads) : threads_(std::move(threads)) {}

  plugin::Description description() const override {
    return {.name = "cpu_reference",
            .summary = "each output by its definition, in double precision",
            .platform = "cpu",
            .operations = "conv,gemm",
            .flags = STROP_FAMILY_REFERENCE};
  }

  std::string version() const override { return source_version(); }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    return {Config{}};
  }

  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const override {
    return {};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    if (problem.operation() == "conv") return std::make_unique<ReferenceKernel<plugin::Conv>>(problem, threads_);
    return std::make_unique<ReferenceKernel<plugin::Gemm>>(problem, threads_);
  }

 private:
  std::shared_ptr<Threads> threads_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_reference(std::shared_ptr<Threads> threads) {
  return std::make_unique<Reference>(std::move(threads));
}

}  // namespace strop::cpu
