// An operation's formula and its program as one program.
#pragma once

#include "strop/plugin/norm.hpp"
#include "strop/plugin/operations.hpp"
#include "strop/plugin/pointwise.hpp"

namespace strop {

/// What the leaves of such a program stand for, by their `value`. A tensor that is absent is null.
template <std::size_t count>
using LeafTensors = std::array<const plugin::Operand*, count + plugin::Program::most_operands>;
using LeafScalars = std::array<float, 3>;

/// Where a kernel hands over to the program.
enum class From : char { sum, activation, after_activation };

/// Its input is the sum, and its one operand the addend. If the epilogue is gated, it ends before the activation.
plugin::Program program_of(const plugin::Epilogue& epilogue, From from = From::sum);
LeafTensors<2> vectors_of(const plugin::Epilogue& epilogue);
LeafScalars scalars_of(const plugin::Epilogue& epilogue, const plugin::Arguments& arguments);

/// Its input is x, which is the first of the operands too.
plugin::Program program_of(const plugin::Pointwise& problem);
LeafTensors<4> operands_of(const plugin::Pointwise& problem);
LeafScalars scalars_of(const plugin::Pointwise& problem, const plugin::Arguments& arguments);

/// Its input is what has been normalised. x and the residual are the first two of the operands, which it does not read.
plugin::Program program_of(const plugin::Norm& norm, From from = From::sum);
LeafTensors<4> operands_of(const plugin::Norm& norm);
LeafScalars scalars_of(const plugin::Norm& norm, const plugin::Arguments& arguments);

}  // namespace strop
