// The merge operation, read from its tensors and attributes into a plain struct.
#pragma once

#include "strop/plugin/order.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::plugin {

/// The stable merge of two arrays that are sorted by `KeyOrder`. Every tensor has one dimension.
struct Merge {
  /// The keys or the values: two inputs and an output of one type.
  struct Column {
    Operand first;
    Operand second;
    Operand out;
  };

  Column keys;
  std::optional<Column> values;
  bool descending;

  explicit Merge(const Problem& problem)
      : keys{problem.operand("keys1"), problem.operand("keys2"), problem.operand("keys")},
        descending(problem.flag("descending")) {
    if (problem.find("values"))
      values = {problem.operand("values1"), problem.operand("values2"), problem.operand("values")};
  }

  std::int64_t size1() const { return keys.first.shape[0]; }
  std::int64_t size2() const { return keys.second.shape[0]; }
  std::int64_t size() const { return keys.out.shape[0]; }

  DType key() const { return keys.out.dtype; }
  int key_bytes() const { return size_of(key()); }
  /// 0 without values.
  int value_bytes() const { return values ? size_of(values->out.dtype) : 0; }

  static bool is_packed(const Tensor& tensor) { return tensor.shape[0] < 2 || tensor.strides[0] == 1; }

  /// Whether no operand has gaps, repeats or runs backwards.
  bool is_packed() const {
    const auto all = [](const Column& column) {
      return is_packed(column.first) && is_packed(column.second) && is_packed(column.out);
    };
    return all(keys) && (!values || all(*values));
  }
};

}  // namespace strop::plugin
