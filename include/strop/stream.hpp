#pragma once

namespace strop {

/// The platform's own handle, such as a `cudaStream_t`. Null is the default stream. The CPU has none, and runs at once.
using Stream = void*;

}  // namespace strop
