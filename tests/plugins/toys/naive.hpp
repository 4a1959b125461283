// A plain kernel for the tests' plug-ins, which makes one mistake on request.
#pragma once

#include "common/contraction.hpp"
#include "strop/plugin.hpp"

namespace strop::test {

enum class Fault {
  none,
  dropped_tap,         ///< Leaves out the last term of each sum.
  missed_edge,         ///< Leaves out the last row of the output.
  narrow_accumulator,  ///< Rounds each partial sum to f16.
  write_before,
  write_beyond,
  write_gap,  ///< After the first row.
  write_beyond_workspace,
  read_beyond,  ///< Multiplies the element after the input's last by zero.
  stale_workspace,
};

/// It keeps a copy of constant weights as their prepared form.
std::unique_ptr<plugin::Kernel> make_naive(const plugin::Problem& problem, std::size_t workspace_bytes,
                                           Fault fault = Fault::none);

}  // namespace strop::test
