#pragma once

namespace strop::hip {

/// Of AMD's GPUs, as far as the shapes of their matrix instructions go.
enum class Generation { cdna2, cdna3, cdna4, rdna3, rdna4 };

constexpr int lanes_of(Generation generation) { return generation <= Generation::cdna4 ? 64 : 32; }

/// The depth that a `Factor` spans.
constexpr int depth_of(Generation generation) { return lanes_of(generation) / 2; }

}  // namespace strop::hip
