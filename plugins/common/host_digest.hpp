#pragma once

#include <string>
#include <string_view>

namespace strop {

/// Covers the compiler, and the host code of one family with all that it includes. Stored measurements carry it, so
/// that they stop counting when the code that was measured changes. The build defines it: see `strop_host_digests`.
std::string host_digest(std::string_view family);

}  // namespace strop
