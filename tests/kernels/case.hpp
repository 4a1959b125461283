// A problem with its data: what the conformance suite hands to every family.
#pragma once

#include <map>
#include <optional>

#include "strop/strop.hpp"

namespace strop::test {

enum class Data {
  random,    ///< Signed; results are held to the checking rule.
  integers,  ///< So small that no sum is rounded; results must be exact.
};

/// Values are in row-major order, whatever a tensor's layout.
struct Case {
  Case(Problem given, Data kind);

  Case& assign(const std::string& operand, const std::vector<float>& values);
  Case& fill(const std::string& operand, float value);
  Case& set(const std::string& operand, const Dims& index, float value);
  /// States the result, which otherwise is the CPU reference's.
  Case& expect(float everywhere);
  /// Passes the address of `owner` for `input` too.
  Case& share(const std::string& input, const std::string& owner);

  std::vector<float> values(const std::string& operand) const;
  const Operand& output() const;

  Problem problem;
  Data data;
  HostData inputs;              ///< The bytes between elements are NaN.
  std::vector<Scalar> scalars;  ///< Replace the problem's at run time.
  std::map<std::string, std::string> owners;
  std::optional<std::vector<float>> expected;
  std::string note;  ///< For failure messages, what the key does not say.
};

/// Whether its activation keeps small integers exact.
bool is_piecewise_linear(const Problem& problem);

}  // namespace strop::test
