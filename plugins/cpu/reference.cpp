// The reference: each output by its definition, in double precision. It shares no indexing with any other family.
// Outputs go in small blocks of the two dimensions that have nothing to do with space, since those walk the same way
// through their factors.
#include <array>
#include <numeric>
#include <tuple>

#include "common/arithmetic.hpp"
#include "common/exact.hpp"
#include "common/reference_family.hpp"
#include "cpu/cpu.hpp"
#include "cpu/sweep.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

using plugin::Arguments;
using plugin::Direction;
using plugin::Operand;

using Index = std::array<std::int64_t, max_rank>;

std::int64_t offset(const Tensor& tensor, const Index& index) {
  return std::inner_product(tensor.strides.begin(), tensor.strides.end(), index.begin(), std::int64_t{0});
}

inline double read(const Operand& operand, const Arguments& arguments, std::int64_t at) {
  return plugin::load_element(operand.dtype, operand.address(arguments), at);
}

/// An output under way, and where its terms' two factors start.
struct Pending {
  std::int64_t first;
  std::int64_t second;
  std::int64_t factors = 0;  ///< Where those of the first start, in an `x_scale`.
  Sum sum{};
};

/// Elements of an operand at even distances, relative to each output's start. Without an offset they are the zeros of
/// the padding.
struct Line {
  const Operand& operand;
  std::optional<std::int64_t> offset;
  std::int64_t step;
};

// The outputs take turns, a few terms each, so that what they share is still in the cache.
template <bool only_f32>
void add_lines(const Line& first, const Line& second, std::int64_t count, const Arguments& arguments,
               std::span<Pending> block) {
  constexpr std::int64_t turn = 16;
  const auto reader = [&](const Line& line) {
    return [type = line.operand.dtype, data = line.operand.address(arguments), from = line.offset.value_or(0),
            step = line.step](std::int64_t start, std::int64_t at) -> double {
      return plugin::load_element(only_f32 ? f32 : type, data, start + from + at * step);
    };
  };
  const auto read_first = reader(first);
  const auto read_second = reader(second);
  const bool padding = !first.offset;
  for (std::int64_t begin = 0; begin < count; begin += turn) {
    const std::int64_t end = std::min(begin + turn, count);
    for (Pending& each : block) {
      Sum sum = each.sum;
      for (std::int64_t at = begin; at < end; ++at)
        sum.add((padding ? 0 : read_first(each.first, at)) * read_second(each.second, at));
      each.sum = sum;
    }
  }
}

void add_products(const Line& first, const Line& second, std::int64_t count, const Arguments& arguments,
                  std::span<Pending> block) {
  const bool only_f32 = first.operand.dtype == f32 && second.operand.dtype == f32;
  (only_f32 ? add_lines<true> : add_lines<false>)(first, second, count, arguments, block);
}

/// A block spans this dimension of the output and the next, which has the channels.
std::size_t row_dim(const plugin::Conv& /*conv*/) { return 0; }
std::size_t row_dim(const plugin::Gemm& gemm) { return gemm.batch_rank(); }

/// The most terms that an output has.
std::int64_t depth_of(const plugin::Gemm& gemm) { return gemm.k(); }
std::int64_t depth_of(const plugin::Conv& conv) {
  const Dims& shape = conv.direction == Direction::weight ? conv.y.shape : conv.w.shape;
  const std::int64_t line = conv.direction == Direction::forward ? shape[1]
                            : conv.direction == Direction::data  ? shape[0] / conv.groups
                                                                 : shape[0];
  return std::reduce(shape.begin() + 2, shape.end(), line, std::multiplies{});
}

/// A place in each of a convolution's tensors. Without `x` or `y` it lies in the padding.
struct Meeting {
  std::optional<std::int64_t> x;
  std::int64_t w;
  std::optional<std::int64_t> y;
};

std::optional<std::int64_t> moved(std::optional<std::int64_t> offset, const Tensor& image, std::size_t dim,
                                  std::int64_t pixel) {
  if (!offset || pixel < 0 || pixel >= image.shape[dim]) return std::nullopt;
  return *offset + pixel * image.strides[dim];
}

/// In each spatial dimension, pixel p of y and tap t meet pixel p * stride - padding + t * dilation of x. Calls `visit`
/// for each meeting that involves the output element `out`, from dimension `dim` inwards.
template <class Visit>
void for_each_meeting(const plugin::Conv& conv, const Index& out, std::size_t dim, const Meeting& outer, Visit visit) {
  if (dim == conv.w.shape.size()) return visit(outer);
  const std::int64_t stride = conv.stride[dim - 2];
  const auto reach = [&](std::int64_t tap) { return tap * conv.dilation[dim - 2] - conv.padding[dim - 2]; };
  const auto meet = [&](std::int64_t pixel, std::int64_t tap) {
    const Meeting inner{moved(outer.x, conv.x, dim, pixel * stride + reach(tap)), outer.w + tap * conv.w.strides[dim],
                        moved(outer.y, conv.y, dim, pixel)};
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
    } else if (scaled % stride == 0) {
      meet(scaled / stride, tap);
    }
  }
}

Pending start_of(const plugin::Conv& conv, const Index& out) {
  const auto& [x, w, y] = std::tie(conv.x.strides, conv.w.strides, conv.y.strides);
  const std::int64_t channels = conv.w.shape[1];
  const std::int64_t filters = conv.w.shape[0] / conv.groups;
  if (conv.direction == Direction::forward) {
    const Index first{out[0], out[1] / filters * channels};
    return {offset(conv.x, first), out[1] * w[0], conv.x_scale ? offset(*conv.x_scale, first) : 0};
  }
  if (conv.direction == Direction::weight) return {(out[0] / filters * channels + out[1]) * x[1], out[0] * y[1]};
  const std::int64_t filter = out[1] / channels * filters;
  return {out[0] * y[0] + filter * y[1], filter * w[0] + out[1] % channels * w[1]};
}

Pending start_of(const plugin::Gemm& gemm, const Index& out) {
  Index in_a = out;
  Index in_b = out;
  in_a[row_dim(gemm) + 1] = in_b[row_dim(gemm)] = 0;
  return {offset(gemm.a, in_a), offset(gemm.b, in_b)};
}

void add_scaled_products(const plugin::Conv& conv, const Arguments& arguments, std::int64_t pixel, std::int64_t tap,
                         std::span<Pending> block) {
  for (Pending& each : block) {
    for (std::int64_t channel = 0; channel < conv.w.shape[1]; ++channel) {
      const double x = read(conv.x, arguments, each.first + pixel + channel * conv.x.strides[1]);
      const double factor = read(*conv.x_scale, arguments, each.factors + channel * conv.x_scale->strides[1]);
      each.sum.add(rounded_to(conv.x.dtype, x * factor),
                   read(conv.w, arguments, each.second + tap + channel * conv.w.strides[1]));
    }
  }
}

/// `out` is any output of the block.
void add_terms(const plugin::Conv& conv, const Arguments& arguments, const Index& out, std::span<Pending> block) {
  for_each_meeting(conv, out, 2, {0, 0, 0}, [&](const Meeting& at) {
    const auto& [x, w, y] = std::tie(conv.x, conv.w, conv.y);
    if (conv.x_scale && at.x) {
      add_scaled_products(conv, arguments, *at.x, at.w, block);
    } else if (conv.direction == Direction::forward) {
      add_products({x, at.x, x.strides[1]}, {w, at.w, w.strides[1]}, w.shape[1], arguments, block);
    } else if (conv.direction == Direction::data) {
      add_products({y, at.y, y.strides[1]}, {w, at.w, w.strides[0]}, w.shape[0] / conv.groups, arguments, block);
    } else {
      add_products({x, at.x, x.strides[0]}, {y, at.y, y.strides[0]}, x.shape[0], arguments, block);
    }
  });
}

void add_terms(const plugin::Gemm& gemm, const Arguments& arguments, const Index& /*out*/, std::span<Pending> block) {
  const std::size_t row = row_dim(gemm);
  add_products({gemm.a, 0, gemm.a.strides[row + 1]}, {gemm.b, 0, gemm.b.strides[row]}, gemm.k(), arguments, block);
}

Sum scaled_and_biased(const plugin::Epilogue& epilogue, const Arguments& arguments, Sum sum, std::int64_t channel) {
  double factor = epilogue.alpha.value(arguments);
  if (epilogue.scale) factor *= read(*epilogue.scale, arguments, channel * epilogue.scale->strides[0]);
  sum = {sum.value * factor, sum.magnitude * std::abs(factor)};
  if (epilogue.bias) sum.add(read(*epilogue.bias, arguments, channel * epilogue.bias->strides[0]));
  return sum;
}

/// `sums` are those of one output.
Sum finish(const plugin::Epilogue& epilogue, const Arguments& arguments, std::span<const Pending> sums,
           const Index& out, std::int64_t channel, plugin::Tolerance tolerance) {
  if (epilogue.gated) {
    return gated(plugin::op_of(epilogue.activation), epilogue.slope.value(arguments),
                 scaled_and_biased(epilogue, arguments, sums[0].sum, 2 * channel),
                 scaled_and_biased(epilogue, arguments, sums[1].sum, 2 * channel + 1), tolerance);
  }
  Sum sum = scaled_and_biased(epilogue, arguments, sums[0].sum, channel);
  const double beta = epilogue.beta.value(arguments);
  const bool adds = epilogue.addend && !epilogue.program_has_addend && beta != 0;
  const double addend = adds ? beta * read(*epilogue.addend, arguments, offset(*epilogue.addend, out)) : 0;
  if (!epilogue.addend_after_activation) sum.add(addend);
  sum.value = exact(plugin::op_of(epilogue.activation), sum.value, epilogue.slope.value(arguments));
  if (epilogue.addend_after_activation) sum.add(addend);
  return through(epilogue.program, sum, tolerance, [&](unsigned which) {
    const Operand& operand = epilogue.operands[which];
    return read(operand, arguments, operand.shape.size() == 1 ? channel * operand.strides[0] : offset(operand, out));
  });
}

template <class Operation>
class ReferenceKernel final : public plugin::Kernel {
 public:
  ReferenceKernel(const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
      : operation_(problem), sweep_(problem, std::move(machine)) {
    // A block is never interrupted, so deep sums go in smaller ones.
    const std::int64_t size = std::clamp<std::int64_t>(Sweep::slice_cost / cost_of_one(), 1, 256);
    const auto fitting = [&](std::size_t dim, std::int64_t most) {
      return std::max<std::int64_t>(1, std::min(shape()[dim], most));
    };
    block_[row_] = fitting(row_, size / fitting(row_ + 1, 16));
    block_[row_ + 1] = fitting(row_ + 1, size / block_[row_]);
  }

  void run(const Arguments& arguments) const override {
    std::int64_t blocks = 1;
    for (std::size_t dim = 0; dim < block_.size(); ++dim) blocks *= blocks_along(dim);
    sweep_.run(arguments, blocks, block_[row_] * block_[row_ + 1] * cost_of_one(),
               [&](std::int64_t block) { compute(arguments, corner_of(block)); });
  }

 private:
  const Dims& shape() const { return operation_.output().shape; }
  std::int64_t cost_of_one() const { return depth_of(operation_) + Sweep::output_cost; }
  std::int64_t blocks_along(std::size_t dim) const { return ceil_div(shape()[dim], block_[dim]); }

  Index corner_of(std::int64_t block) const {
    Index corner{};
    for (std::size_t dim = block_.size(); dim-- > 0; block /= blocks_along(dim))
      corner[dim] = block % blocks_along(dim) * block_[dim];
    return corner;
  }

  template <class Visit>
  void for_each_output(const Index& corner, Visit visit) const {
    const auto end = [&](std::size_t dim) { return std::min(corner[dim] + block_[dim], shape()[dim]); };
    for (Index out = corner; out[row_] < end(row_); ++out[row_]) {
      for (out[row_ + 1] = corner[row_ + 1]; out[row_ + 1] < end(row_ + 1); ++out[row_ + 1]) visit(out);
    }
  }

  void compute(const Arguments& arguments, const Index& corner) const {
    std::vector<Pending> block;
    const int parts = operation_.epilogue.gated ? 2 : 1;
    block.reserve(block_[row_] * block_[row_ + 1] * parts);
    for_each_output(corner, [&](Index out) {
      out[row_ + 1] *= parts;
      for (int part = 0; part < parts; ++part, ++out[row_ + 1]) block.push_back(start_of(operation_, out));
    });
    add_terms(operation_, arguments, corner, block);
    auto next = block.begin();
    for_each_output(corner, [&](const Index& out) {
      const Sum sum = finish(operation_.epilogue, arguments, std::span(next, parts), out, out[row_ + 1],
                             sweep_.tolerance(arguments));
      next += parts;
      sweep_.store(arguments, offset(operation_.output(), out), sum);
    });
  }

  Operation operation_;
  Sweep sweep_;
  std::size_t row_ = row_dim(operation_);
  Dims block_ = Dims(shape().size(), 1);
};

class Reference final : public ReferenceFamily<CpuFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    if (problem.operation() == "gemm") return std::make_unique<ReferenceKernel<plugin::Gemm>>(problem, machine());
    return std::make_unique<ReferenceKernel<plugin::Conv>>(problem, machine());
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_reference(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_reference",
      .summary = "each output by its definition, in double precision",
      .operations = "conv,conv_transpose,conv_backward_data,conv_backward_weight,gemm",
      .flags = STROP_FAMILY_REFERENCE,
      .understands = "program,gated,x_scale"};
  return std::make_unique<Reference>(std::move(machine), "reference", description);
}

}  // namespace strop::cpu
