// Places blocks of memory in one buffer, so that those in use at the same time do not overlap.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace strop::detail {

struct Lifetime {
  std::size_t bytes;
  std::size_t first;  ///< The steps that use it, both included.
  std::size_t last;
};

class Arena {
 public:
  /// Sizes are rounded up to this.
  static constexpr std::size_t alignment = 256;

  Arena() = default;
  /// Places the blocks, which come in the order of their first steps. If no more than two are ever in use together,
  /// they take no more than the largest such pair.
  explicit Arena(std::span<const Lifetime> blocks);

  /// Places one more in the lowest gap that holds it, and gives its offset.
  std::size_t add(Lifetime block);

  std::size_t offset(std::size_t block) const { return blocks_[block].offset; }
  std::size_t bytes() const { return bytes_; }

 private:
  struct Placed {
    Lifetime lifetime;
    std::size_t offset;
  };

  void place(std::size_t index, std::size_t ceiling);

  std::vector<Placed> blocks_;
  std::vector<std::size_t> by_offset_;  ///< Those that have been placed.
  std::size_t bytes_ = 0;
};

}  // namespace strop::detail
