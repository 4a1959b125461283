#include "cpu/output.hpp"

#include "cpu/machine.hpp"

namespace strop::cpu {
namespace {

bool is_clamp(Activation activation) {
  return activation == Activation::none || activation == Activation::relu || activation == Activation::relu6;
}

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

  return problem.out.dtype == f32 && problem.columns.out == 1 && is_clamp(epilogue.activation) &&
         (!epilogue.addend ||
          (epilogue.addend->dtype == f32 && problem.columns.addend == 1 && !epilogue.addend_after_activation));
}

Output::Output(const Simd& simd, const Nest& nest, const plugin::Arguments& arguments, std::int64_t batch,
               Range columns)
    : simd_(simd),
      nest_(nest),
      fusable_(is_fusable(nest)),
      out_{nest.problem.out.address(arguments), nest.problem.out.dtype, nest.problem.origin.out},
      beta_(nest.problem.epilogue.beta.value(arguments)),
      slope_(nest.problem.epilogue.slope.value(arguments)),
      first_column_(columns.begin) {
  const Contraction& problem = nest.problem;
  const plugin::Epilogue& epilogue = problem.epilogue;
  const Axis start = Contraction::offsets(problem.batch, batch);
  out_ = out_ + start.out;
  if (beta_ != 0) addend_ = source_of(*epilogue.addend, arguments) + problem.origin.addend + start.addend;

  const auto convert = [&](Scratch use, const std::optional<plugin::Operand>& vector) {
    float* const values = scratch(use, round_up(columns.size, simd.lanes));
    if (!vector) return std::fill_n(values, columns.size, 1.0F) - columns.size;
    const std::int64_t step = vector->strides[0];
    copy(simd, source_of(*vector, arguments) + (batch * problem.channels_per_batch + columns.begin) * step, {values},
         one_point, {columns.size, step, 1});
    return values;
  };
  const float alpha = epilogue.alpha.value(arguments);
  if (epilogue.scale || alpha != 1) scale_ = convert(Scratch::scale, epilogue.scale);
  for (std::int64_t at = 0; alpha != 1 && at < columns.size; ++at) scale_[at] *= alpha;
  if (epilogue.bias) bias_ = convert(Scratch::bias, epilogue.bias);
}

Sink Output::sink_at(float* out, std::int64_t pitch, Range columns) const {
  const std::int64_t at = columns.begin - first_column_;
  const Activation activation = nest_.problem.epilogue.activation;
  return {.out = out,
          .pitch = pitch,
          .scale = scale_ != nullptr ? scale_ + at : nullptr,
          .bias = bias_ != nullptr ? bias_ + at : nullptr,
          .activation = is_clamp(activation) ? activation : Activation::none};
}

std::optional<Sink> Output::fused(const Box& rows, Range columns) const {
  if (!fusable_ || (columns.size & (simd_.lanes - 1)) != 0) return std::nullopt;
  const std::optional<std::int64_t> pitch = even_pitch(rows.size, nest_.out_steps);
  if (!pitch) return std::nullopt;
  Sink sink = sink_at(static_cast<float*>((out_ + dot(rows.begin, nest_.out_steps) + columns.begin).address()), *pitch,
                      columns);
  if (beta_ != 0) {
    const std::optional<std::int64_t> addend_pitch = even_pitch(rows.size, nest_.addend_steps);
    if (!addend_pitch) return std::nullopt;
    sink.addend = static_cast<const float*>((addend_ + dot(rows.begin, nest_.addend_steps) + columns.begin).address());
    sink.addend_pitch = *addend_pitch;
    sink.beta = beta_;
  }
  return sink;
}

void Output::stage_addend(const Box& rows, Range columns, Sink& sink) const {
  float* const staged = scratch(Scratch::addend, volume(rows.size) * sink.pitch);
  const std::int64_t step = nest_.problem.columns.addend;
  copy(simd_, addend_ + dot(rows.begin, nest_.addend_steps) + columns.begin * step, {staged},
       {rows.size, nest_.addend_steps, packed_steps(rows.size, sink.pitch)}, {columns.size, step, 1});
  sink.addend = staged;
  sink.addend_pitch = sink.pitch;
  sink.beta = beta_;
}

Sink Output::buffered(const Box& rows, Range columns, float* buffer) const {
  Sink sink = sink_at(buffer, round_up(columns.size, simd_.lanes), columns);
  if (beta_ != 0 && !nest_.problem.epilogue.addend_after_activation) stage_addend(rows, columns, sink);
  return sink;
}

void Output::finish(const Box& rows, Range columns, float* buffer) const {
  const plugin::Epilogue& epilogue = nest_.problem.epilogue;
  const std::int64_t vectors = ceil_div(columns.size, simd_.lanes);
  Sink last{buffer, vectors * simd_.lanes};
  if (!is_clamp(epilogue.activation)) simd_.activate(epilogue.activation, slope_, buffer, volume(rows.size) * vectors);
  if (epilogue.addend_after_activation) {
    stage_addend(rows, columns, last);
    simd_.drain(last, volume(rows.size), vectors);
  }
  const std::int64_t step = nest_.problem.columns.out;
  copy(simd_, {buffer}, out_ + dot(rows.begin, nest_.out_steps) + columns.begin * step,
       {rows.size, packed_steps(rows.size, last.pitch), nest_.out_steps}, {columns.size, 1, step});
}

}  // namespace strop::cpu
