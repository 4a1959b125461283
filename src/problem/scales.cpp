#include "problem/scales.hpp"

#include <bit>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

/// The block of which `size` has `count`, or 0. The last block may be short. 8-bit weights come in blocks of 128, and
/// 4-bit ones in groups that divide the depth.
std::int64_t likeliest_block(std::int64_t size, std::int64_t count, bool packed) {
  if (count <= 1) return std::max<std::int64_t>(size, 1);
  const std::int64_t least = blocks_in(size, count);
  const std::int64_t even = size % count == 0 ? least : 0;
  const auto round = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
  for (const std::int64_t block : {packed ? even : 128, even, round}) {
    if (block != 0 && blocks_in(size, block) == count) return block;
  }
  return 0;
}

}  // namespace

void add_scales(ProblemBuilder& problem, const std::string& name, const Dims& shape) {
  const Description& given = problem.given();
  const std::string& operation = given.operation;
  std::vector<Operand> parts;
  Dims counts{1, 1};
  for (const std::string& role : {name + "_scale", name + "_zero"}) {
    if (!given.has(role)) continue;
    Tensor tensor = given.tensor(role);
    if (tensor.shape.size() == 1 && tensor.shape[0] != 1) {
      reject("{}: {} has shape {}, but needs two dimensions, as (m, 1) or (1, n) has, or none", operation, role,
             tensor.shape);
    }
    for (std::size_t dim = 0; dim < 2 && tensor.shape.size() > 1; ++dim) {
      if (counts[dim] == 1) counts[dim] = tensor.shape[tensor.shape.size() - 2 + dim];
    }
    parts.push_back({role, std::move(tensor)});
  }
  Dims block = given.integers(name + "_block");
  if (parts.empty() && block.empty()) return;
  if (parts.empty()) reject("{}: {}_block is given, but {} has no scale", operation, name, name);
  if (!block.empty() && (block.size() != 2 || std::ranges::min(block) < 1))
    reject("{}: {}_block is {}, but must be two sizes of at least 1", operation, name, block);

  const bool packed = name == "b" && given.flag("packed");
  const std::span sizes = std::span(shape).last(2);
  if (block.empty())
    block = {likeliest_block(sizes[0], counts[0], packed), likeliest_block(sizes[1], counts[1], packed)};
  Dims whole = shape;
  for (std::size_t dim = 0; dim < 2; ++dim) {
    const bool both_empty = counts[dim] == 0 && sizes[dim] == 0;
    if (!both_empty && (block[dim] == 0 || counts[dim] != blocks_in(sizes[dim], block[dim]))) {
      reject("{}: {} has shape {}, which does not divide the {} by {} values of {} into blocks", operation,
             parts[0].name, parts[0].tensor.shape, sizes[0], sizes[1], name);
    }
    block[dim] = std::clamp<std::int64_t>(sizes[dim], 1, block[dim]);
    whole[whole.size() - 2 + dim] = counts[dim];
  }
  const DType type = given.tensor(name).dtype;
  for (auto& [role, tensor, output] : parts) {
    if (role.ends_with("_zero") && (is_real(type) || tensor.dtype != type)) {
      reject("{}: {} has type {}, but a zero point is for i8 or u8, and has the type of {}, which is {}", operation,
             role, name_of(tensor.dtype), name, name_of(type));
    }
    problem.add(role, broadcast(problem.role(role), std::move(tensor), whole));
  }
  problem.attribute(name + "_block", block);
}

void add_output_scale(ProblemBuilder& problem, std::string_view name, const Dims& shape) {
  const Tensor scale = problem.output(name, {f32, shape});
  if (scale.dtype != f32)
    reject("{}: {} has type {}, but must be f32", problem.given().operation, name, name_of(scale.dtype));
  problem.add(name, scale);
}

void require_quantised_type(Role role, DType dtype) {
  if (is_fp8(dtype) || dtype == DType::i8) return;
  reject("{}: {} has type {}, but what is quantised is e4m3, e5m2 or i8", role.operation, role.name, name_of(dtype));
}

}  // namespace strop::detail
