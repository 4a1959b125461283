// Places blocks of memory in one buffer, so that those in use at the same time do not overlap.
#pragma once

#include <cstddef>
#include <map>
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

  /// Places the blocks, which come in the order of their first steps. If no more than two are ever in use together,
  /// they take no more than the largest such pair.
  explicit Arena(std::size_t steps, std::span<const Lifetime> blocks = {});

  /// Places one more in the lowest gap that holds it, and gives its offset.
  std::size_t add(Lifetime block) { return place(block, 0); }

  std::size_t offset(std::size_t block) const { return offsets_[block]; }
  std::size_t bytes() const { return bytes_; }

 private:
  /// From the start of each run of bytes to its end. Runs that touch are one.
  using Runs = std::map<std::size_t, std::size_t>;

  /// A node of a binary tree over the steps. A lifetime is a logarithmic number of them.
  struct Period {
    Runs throughout;  ///< Of the blocks whose lifetimes have this node.
    Runs at_times;    ///< Of those that have it or one below it.
  };

  std::size_t place(Lifetime block, std::size_t ceiling);

  std::vector<Period> periods_;
  std::vector<std::size_t> offsets_;
  std::size_t bytes_ = 0;
};

}  // namespace strop::detail
