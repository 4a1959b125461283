#pragma once

#include "strop/plugin/family.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop {

/// The tolerance that a reference's results will be held to. It is 0 where the reference runs as a plain kernel.
class GivenTolerance {
 public:
  explicit GivenTolerance(const plugin::Problem& problem)
      : per_magnitude_(problem.scalar("per_magnitude", 0)), absolute_(problem.scalar("absolute", 0)) {}

  plugin::Tolerance value(const plugin::Arguments& arguments) const {
    return {per_magnitude_.value(arguments), absolute_.value(arguments)};
  }

 private:
  plugin::Scalar per_magnitude_;
  plugin::Scalar absolute_;
};

/// What every reference says: it takes any problem, and has one config and no cost model.
template <class Base>
class ReferenceFamily : public Base {
 public:
  using Base::Base;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const final { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const final {
    return {Config{}};
  }

  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/,
                    const Config& /*config*/) const final {
    return {};
  }
};

}  // namespace strop
