#include "cpu/strips.hpp"

#include "common/arithmetic.hpp"
#include "cpu/program.hpp"

namespace strop::cpu {

void Strip::gather(const plugin::Operand& from, float* to) const {
  walk(from, [&](const Lines& lines) {
    simd.copy({(source_of(from, arguments) + lines.offset).address(), from.dtype, lines.pitch, lines.step},
              {to + lines.position, f32, lines.length, 1}, lines.count, lines.length);
  });
}

void Strip::scatter(const float* from, const plugin::Operand& to) const {
  walk(to, [&](const Lines& lines) {
    simd.copy({from + lines.position, f32, lines.length, 1},
              {Destination{to.address(arguments), to.dtype, lines.offset}.address(), to.dtype, lines.pitch, lines.step},
              lines.count, lines.length);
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
