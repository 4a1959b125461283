#pragma once

#include "strop/plugin/family.hpp"

namespace strop {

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
