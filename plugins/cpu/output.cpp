#include "cpu/output.hpp"

#include "cpu/machine.hpp"

namespace strop::cpu {
namespace {

/// The distance between a box's points, if it is always the same.
std::optional<std::int64_t> even_pitch(const Quad& size, const Quad& steps) {
  std::int64_t pitch = 0;
  std::int64_t inner = 1;
  for (int dim = 3; dim >= 0; inner *= size[dim--]) {
    if (inner == 1) pitch = steps[dim];
    if (size[dim] > 1 && steps[dim] != inner * pitch) return std::nullopt;
  }
  return pitch;
}

}  // namespace

bool Output::is_fusable(const Nest& nest) {
  const Contraction& problem = nest.problem;
  const plugin::Epilogue& epilogue = problem.epilogue;

  return problem.out.dtype == f32 && problem.columns.out == 1 && nest.rest.empty() && !epilogue.gated &&
         (!epilogue.addend || (epilogue.addend->dtype == f32 && problem.columns.addend == 1));
}

Output::Output(const Simd& simd, const Nest& nest, const plugin::Arguments& arguments, std::int64_t batch,
               Range columns)
    : simd_(simd),
      nest_(nest),
      out_{nest.problem.out.address(arguments), nest.problem.out.dtype, nest.problem.origin.out},
      beta_(nest.problem.epilogue.beta.value(arguments)),
      slope_(nest.problem.epilogue.slope.value(arguments)),
      first_column_(columns.begin) {
  const Contraction& problem = nest.problem;
  const plugin::Epilogue& epilogue = problem.epilogue;
  const Axis start = Contraction::offsets(problem.batch, batch);
  out_ = out_ + start.out;
  if (beta_ != 0) addend_ = source_of(*epilogue.addend, arguments) + problem.origin.addend + start.addend;

  const std::int64_t padded = round_up(columns.size, simd.lanes);
  const auto convert = [&](const plugin::Operand& vector, float* values) {
    const std::int64_t step = vector.strides[0];
    copy(simd, source_of(vector, arguments) + (batch * problem.channels_per_batch + columns.begin) * step, {values},
         one_point, {columns.size, step, 1});
  };
  const float alpha = epilogue.alpha.value(arguments);
  if (epilogue.scale || alpha != 1) scale_ = scratch(Scratch::scale, padded);
  if (epilogue.scale) convert(*epilogue.scale, scale_);
  for (std::int64_t at = 0; alpha != 1 && at < columns.size; ++at)
    scale_[at] = epilogue.scale ? scale_[at] * alpha : alpha;
  if (epilogue.bias) convert(*epilogue.bias, bias_ = scratch(Scratch::bias, padded));

  const plugin::Program& rest = nest.rest;
  if (rest.empty()) return;
  channels_ = {scratch(Scratch::channels, rest.size * padded), padded};
  StepBlocks blocks;
  for (int i = 1; i < rest.size; ++i) {
    const plugin::Step& step = rest.steps[i];
    blocks[i] = {channels_.at(i, 0), 0};
    if (step.op == plugin::Op::vector) convert(*vectors_of(epilogue)[step.value], blocks[i].data);
    if (step.op == plugin::Op::scalar || step.op == plugin::Op::constant)
      std::fill_n(blocks[i].data, padded, value_of(step, scalars_of(epilogue, arguments)));
  }
  evaluate(simd, rest, ~rest.per_element(), blocks, 1, padded / simd.lanes);
}

std::array<Block, 2> Output::in_place(const Box& rows, Range columns) const {
  const auto block = [&](Source corner, const Quad& steps, std::int64_t step) {
    const std::optional<std::int64_t> pitch = even_pitch(rows.size, steps);
    if (corner.data == nullptr || corner.type != f32 || step != 1 || !pitch) return Block{};
    const void* const first = (corner + dot(rows.begin, steps) + columns.begin).address();
    return Block{static_cast<float*>(const_cast<void*>(first)), *pitch};
  };
  if ((columns.size & (simd_.lanes - 1)) != 0 || nest_.problem.epilogue.gated) return {};
  return {block({out_.data, out_.type, out_.offset}, nest_.out_steps, nest_.problem.columns.out),
          block(addend_, nest_.addend_steps, nest_.problem.columns.addend)};
}

Sink Output::sink_for(const Box& rows, Range columns, float* buffer, bool may_finish) const {
  const plugin::Epilogue& epilogue = nest_.problem.epilogue;
  const std::int64_t at = columns.begin - first_column_;
  Sink sink{.out = buffer,
            .pitch = round_up(columns.size, simd_.lanes),
            .scale = scale_ != nullptr ? scale_ + at : nullptr,
            .bias = bias_ != nullptr ? bias_ + at : nullptr,
            .activation = nest_.clamps() ? epilogue.activation : Activation::none,
            .far = in_place(rows, columns)};
  const auto& [out, addend] = sink.far;
  if (may_finish && out.data != nullptr && nest_.rest.empty()) sink.out = out.data, sink.pitch = out.pitch;
  if (beta_ == 0 || epilogue.addend_after_activation || epilogue.program_has_addend) return sink;
  const Block given = addend.data != nullptr ? addend : stage_addend(rows, columns);
  sink.addend = given.data, sink.addend_pitch = given.pitch, sink.beta = beta_;
  return sink;
}

Block Output::stage_addend(const Box& rows, Range columns) const {
  const std::int64_t pitch = round_up(columns.size, simd_.lanes);
  float* const staged = scratch(Scratch::addend, volume(rows.size) * pitch);
  const std::int64_t step = nest_.problem.columns.addend;
  copy(simd_, addend_ + dot(rows.begin, nest_.addend_steps) + columns.begin * step, {staged},
       {rows.size, nest_.addend_steps, packed_steps(rows.size, pitch)}, {columns.size, step, 1});
  return {staged, pitch};
}

void Output::apply_rest(const Box& rows, Range columns, float* buffer, Block addend, const Block& result) const {
  const plugin::Program& rest = nest_.rest;
  const plugin::StepSet varying = rest.per_element();
  const std::int64_t pitch = round_up(columns.size, simd_.lanes);
  const std::int64_t height = std::max<std::int64_t>(1, program_values / (std::popcount(varying) * pitch));
  if (addend.data == nullptr && rest.following(plugin::Op::operand) != 0) addend = stage_addend(rows, columns);
  float* const spare = scratch(Scratch::steps, rest.size * height * pitch);
  StepBlocks blocks;
  for (std::int64_t row = 0; row < volume(rows.size); row += height) {
    for (int i = 1; i < rest.size; ++i) {
      blocks[i] = !plugin::has(varying, i)                  ? Block{channels_.at(i, columns.begin - first_column_), 0}
                  : rest.steps[i].op == plugin::Op::operand ? Block{addend.at(row, 0), addend.pitch}
                                                            : Block{spare + i * height * pitch, pitch};
    }
    blocks[0] = {buffer + row * pitch, pitch};
    blocks[rest.size - 1] = {result.at(row, 0), result.pitch};
    evaluate(simd_, rest, varying | plugin::only(rest.size - 1), blocks, std::min(height, volume(rows.size) - row),
             pitch / simd_.lanes);
  }
}

void Output::gate(std::int64_t rows, std::int64_t columns, float* buffer) const {
  const std::int64_t pitch = round_up(columns, simd_.lanes);
  const std::int64_t pairs = columns / 2;
  const std::int64_t vectors = ceil_div(pairs, simd_.lanes);
  const std::int64_t length = vectors * simd_.lanes;
  float* const spare = scratch(Scratch::steps, 3 * length);
  const Block gates{spare, 0};
  const Block values{spare + length, 0};
  const Block slope{spare + 2 * length, 0, 0};
  std::fill_n(spare, 2 * length, 0.0F);
  std::fill_n(slope.data, simd_.lanes, slope_);
  for (float* row = buffer; row != buffer + rows * pitch; row += pitch) {
    for (std::int64_t at = 0; at < pairs; ++at) gates.data[at] = row[2 * at], values.data[at] = row[2 * at + 1];
    simd_.apply(plugin::op_of(nest_.problem.epilogue.activation), {gates, slope, gates}, gates, 1, vectors);
    simd_.apply(plugin::Op::multiply, {gates, values, gates}, {row, 0}, 1, vectors);
  }
}

void Output::finish(const Box& rows, Range columns, const Sink& sink) const {
  float* const buffer = sink.out;
  const std::int64_t pitch = sink.pitch;
  const auto& [out, addend] = sink.far;
  if (!nest_.rest.empty()) {
    apply_rest(rows, columns, buffer, addend, out.data != nullptr ? out : Block{buffer, pitch});
    if (out.data != nullptr) return;
  }
  if (nest_.problem.epilogue.gated) {
    gate(volume(rows.size), columns.size, buffer);
    columns = {columns.begin / 2, columns.size / 2};
  }
  const std::int64_t step = nest_.problem.columns.out;
  copy(simd_, {buffer}, out_ + dot(rows.begin, nest_.out_steps) + columns.begin * step,
       {rows.size, packed_steps(rows.size, pitch), nest_.out_steps}, {columns.size, 1, step});
}

}  // namespace strop::cpu
