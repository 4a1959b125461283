#include "plugins/toys/naive.hpp"

#include <cstring>

#include "common/exact.hpp"
#include "strop/plugin/element.hpp"

namespace strop::test {
namespace {

using plugin::Arguments;
using plugin::load_element;
using plugin::store_element;

/// Of a tensor whose strides are not negative.
std::int64_t end_of(const Tensor& tensor) {
  std::int64_t end = 1;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) end += (tensor.shape[dim] - 1) * tensor.strides[dim];
  return end;
}

class Naive final : public plugin::Kernel {
 public:
  Naive(Contraction problem, std::size_t workspace_bytes, Fault fault)
      : problem_(std::move(problem)), workspace_bytes_(workspace_bytes), fault_(fault) {}

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::size_t prepared_bytes() const override {
    return problem_.b.constant ? end_of(problem_.b) * size_of(problem_.b.dtype) : 0;
  }

  void prepare(const Arguments& arguments) const override {
    std::memcpy(arguments.prepared, problem_.b.address(arguments), prepared_bytes());
  }

  void run(const Arguments& arguments) const override {
    for (std::int64_t batch = 0; batch < problem_.batches(); ++batch) {
      for (std::int64_t row = 0; row < problem_.m() - (fault_ == Fault::missed_edge ? 1 : 0); ++row) {
        for (std::int64_t column = 0; column < problem_.n(); ++column) compute(arguments, batch, row, column);
      }
    }
    const auto scribble = [&](std::int64_t at) {
      store_element(problem_.out.dtype, problem_.out.address(arguments), at, 0);
    };
    if (fault_ == Fault::write_before) scribble(-1);
    if (fault_ == Fault::write_beyond) scribble(end_of(problem_.out));
    if (fault_ == Fault::write_gap) scribble(problem_.n());
    if (fault_ == Fault::write_beyond_workspace) static_cast<char*>(arguments.workspace)[workspace_bytes_] = 0;
  }

 private:
  bool in_padding(std::int64_t row, std::int64_t k) const {
    std::int64_t tap = k / problem_.depth.back().size;
    for (std::size_t dim = problem_.windows.size(); dim-- > 0;) {
      const auto& [input, stride, padding, dilation] = problem_.windows[dim];
      const std::int64_t at =
          row % problem_.rows[dim + 1].size * stride - padding + tap % problem_.depth[dim].size * dilation;
      if (at < 0 || at >= input) return true;
      row /= problem_.rows[dim + 1].size;
      tap /= problem_.depth[dim].size;
    }
    return false;
  }

  void compute(const Arguments& arguments, std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const Axis base = Contraction::offsets(problem_.batch, batch);
    const Axis at = Contraction::offsets(problem_.rows, row);
    const auto read = [&](const plugin::Operand& operand, std::int64_t offset) {
      return load_element(operand.dtype, operand.address(arguments), offset);
    };
    const void* weights = problem_.b.constant ? arguments.prepared : problem_.b.address(arguments);
    float sum = fault_ == Fault::stale_workspace ? *static_cast<float*>(arguments.workspace) : 0;
    if (fault_ == Fault::read_beyond) sum = 0 * read(problem_.a, end_of(problem_.a));
    for (std::int64_t k = 0; k < problem_.k() - (fault_ == Fault::dropped_tap ? 1 : 0); ++k) {
      if (in_padding(row, k)) continue;
      const Axis step = Contraction::offsets(problem_.depth, k);
      sum += read(problem_.a, problem_.a_origin + base.a + at.a + step.a) *
             load_element(problem_.b.dtype, weights, base.b + step.b + column * problem_.columns.b);
      if (fault_ == Fault::narrow_accumulator) sum = static_cast<float>(static_cast<plugin::Half>(sum));
    }
    const plugin::Epilogue& epilogue = problem_.epilogue;
    sum *= epilogue.alpha.value(arguments);
    const std::int64_t channel = batch * problem_.channels_per_batch + column;
    if (epilogue.bias) sum += read(*epilogue.bias, channel * epilogue.bias->strides[0]);
    if (const float beta = epilogue.beta.value(arguments); epilogue.addend && beta != 0) {
      sum += beta * read(*epilogue.addend, base.addend + at.addend + column * problem_.columns.addend);
    }
    store_element(problem_.out.dtype, problem_.out.address(arguments),
                  base.out + at.out + column * problem_.columns.out,
                  static_cast<float>(exact(plugin::op_of(epilogue.activation), sum, epilogue.slope.value(arguments))));
  }

  Contraction problem_;
  std::size_t workspace_bytes_;
  Fault fault_;
};

}  // namespace

std::unique_ptr<plugin::Kernel> make_naive(const plugin::Problem& problem, std::size_t workspace_bytes, Fault fault) {
  return std::make_unique<Naive>(contraction_of(problem), workspace_bytes, fault);
}

}  // namespace strop::test
