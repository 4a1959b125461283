// Packing, staging and storing are all this one copy.
#pragma once

#include "cpu/box.hpp"
#include "cpu/simd/simd.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::cpu {

/// An element of an array of any type.
template <class Data>
struct Place {
  Data* data;
  DType type = f32;
  std::int64_t offset = 0;

  Place operator+(std::int64_t more) const { return {data, type, offset + more}; }

  Data* address() const {
    using Byte = std::conditional_t<std::is_const_v<Data>, const std::byte, std::byte>;
    return static_cast<Byte*>(data) + offset * size_of(type);
  }
};

using Source = Place<const void>;
using Destination = Place<void>;

inline Source source_of(const plugin::Operand& operand, const plugin::Arguments& arguments) {
  return {operand.address(arguments), operand.dtype};
}

/// A loop of a copy, with its step on each side.
struct Loop {
  std::int64_t size;
  std::int64_t from;
  std::int64_t to;
};

/// A loop for each dimension of a box.
struct BoxLoops {
  Quad size;
  Quad from;
  Quad to;
};

/// Copies and converts, over a box and up to two loops within it. One of the two types is f32.
void copy(const Simd& simd, Source from, Destination to, const BoxLoops& box, const Loop& outer,
          const Loop& inner = {1, 0, 0});

inline constexpr BoxLoops one_point{{1, 1, 1, 1}, {}, {}};

}  // namespace strop::cpu
