// The rows of a grouped GEMM's groups. Device code shares this header.
#pragma once

namespace strop::plugin {

/// A group starts where the one before it stops. It is empty if its end falls, and stops at the last row.
constexpr long long stop_of_group(long long start, long long end, long long rows) {
  return end < start ? start : end < rows ? end : rows;
}

}  // namespace strop::plugin
