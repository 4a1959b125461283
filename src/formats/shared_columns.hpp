// The columns that several operations have.
#pragma once

#include "formats/cells.hpp"
#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop::formats {

/// Channels last, then channels first, for one to three dimensions.
inline constexpr auto image_layouts = std::to_array<std::string_view>({"nwc", "ncw", "nhwc", "nchw", "ndhwc", "ncdhw"});

std::string read_image_layout(Cells& cells);
Dims read_image_shape(Cells& cells, std::string_view layout);
Tensor packed_image(std::string_view layout, DType dtype, Dims shape);
std::string image_layout(const Tensor& image);

Epilogue read_epilogue(Cells& cells);
/// `addend` is the operand that `add` stands for.
void describe_epilogue(const Problem& problem, std::string_view addend, Cells& cells);

}  // namespace strop::formats
