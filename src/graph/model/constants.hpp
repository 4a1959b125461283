// A model's weights on its device, and all that is computed from them. Plans share what they have in common.
#pragma once

#include <map>
#include <mutex>

#include "strop/graph_plan.hpp"

namespace strop::detail {

/// Packed, row-major elements in the host's memory.
struct StoredArray {
  DType dtype = f32;
  Dims shape{};
  std::span<const std::byte> bytes{};
  std::shared_ptr<const void> owner{};
  bool is_mapped = false;  ///< From a file, so its pages can be given back once they are read.
};

/// Hands on an array piece by piece, in its own type or from f32 in 16 bits. A finite value stays finite.
void read_as(const StoredArray& array, DType dtype, const std::function<void(std::span<const std::byte>)>& take);

struct Constant {
  std::string identity;  ///< Equal only for equal values.
  StoredArray array;
  DType dtype;  ///< On the device.
};

class ConstantStore {
 public:
  struct Ready {
    GraphPlan plan;
    Pointers constants;  ///< Those that it reads as they are. It owns them.
  };

  /// Stands for `GraphPlan::prepare`, but does only what no living plan has done. It waits for that work.
  Ready prepare(const GraphPlan& plan, const std::map<TensorId, Constant>& constants);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> shared_;  ///< By a digest of how each came to be.
  std::vector<std::shared_ptr<void>> spared_;          ///< Weights that no plan reads, but that each new size needs.
};

}  // namespace strop::detail
