#include "cpu/strips.hpp"

#include "common/arithmetic.hpp"
#include "cpu/program.hpp"

namespace strop::cpu {
namespace {

/// Calls `visit(position, offset, length)` for each line of the elements from `first` on. Positions count from 0.
template <class Visit>
void walk(const Tensor& tensor, std::int64_t first, std::int64_t count, Visit visit) {
  const std::size_t last = tensor.shape.size() - 1;
  std::array<std::int64_t, max_rank> index{};
  std::int64_t offset = 0;
  for (std::size_t dim = last + 1; dim-- > 0; first /= tensor.shape[dim]) {
    index[dim] = first % tensor.shape[dim];
    offset += index[dim] * tensor.strides[dim];
  }
  const std::int64_t step = tensor.strides[last];
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t length = std::min(count - done, tensor.shape[last] - index[last]);
    visit(done, offset, length);
    done += length;
    index[last] += length;
    offset += length * step;
    for (std::size_t dim = last; dim > 0 && index[dim] == tensor.shape[dim]; --dim) {
      offset += tensor.strides[dim - 1] - std::exchange(index[dim], 0) * tensor.strides[dim];
      ++index[dim - 1];
    }
  }
}

}  // namespace

void Strip::gather(const plugin::Operand& from, float* to) const {
  walk(from, first, count, [&](std::int64_t position, std::int64_t offset, std::int64_t length) {
    simd.copy({(source_of(from, arguments) + offset).address(), from.dtype, 0, from.strides.back()},
              {to + position, f32, 0, 1}, 1, length);
  });
}

void Strip::scatter(const float* from, const plugin::Operand& to) const {
  walk(to, first, count, [&](std::int64_t position, std::int64_t offset, std::int64_t length) {
    simd.copy({from + position, f32, 0, 1},
              {Destination{to.address(arguments), to.dtype, offset}.address(), to.dtype, 0, to.strides.back()}, 1,
              length);
  });
}

const float* Strip::line_of(const plugin::Operand& from, float* buffer) const {
  if (is_plain(from)) return static_cast<const float*>(from.address(arguments)) + offset_at(from, first);
  gather(from, buffer);
  return buffer;
}

void Strip::run(const plugin::Program& program, const LeafTensors<4>& operands, const LeafScalars& scalars,
                float* input, const plugin::Operand& out) const {
  const auto most =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(program_values / program.size)));
  alignas(64) std::array<float, program_values> values;
  for (std::int64_t done = 0; done < count; done += most) {
    const Strip part{simd, arguments, first + done, std::min(most, count - done)};
    const std::int64_t vectors = ceil_div(part.count, simd.lanes);
    StepBlocks blocks;
    for (int i = 0; i < program.size; ++i) {
      const plugin::Step& step = program.steps[i];
      const bool given = i == 0 && input != nullptr;
      float* const own = given ? input + done : &values[i * most];
      const bool uniform = step.op == plugin::Op::scalar || step.op == plugin::Op::constant;
      blocks[i] = {own, 0, uniform ? 0 : 1};
      if (uniform) {
        std::fill_n(own, simd.lanes, value_of(step, scalars));
      } else if (arity(step.op) == 0) {
        std::fill(own + part.count, own + vectors * simd.lanes, 0.0F);
        if (!given) part.gather(*operands[step.value], own);
      }
    }
    evaluate(simd, program, ~plugin::StepSet{}, blocks, 1, vectors);
    part.scatter(blocks[program.size - 1].data, out);
  }
}

}  // namespace strop::cpu
