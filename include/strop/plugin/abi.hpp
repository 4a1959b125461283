// Conversions that both sides of the C ABI need.
#pragma once

#include <cstdio>
#include <exception>
#include <new>
#include <utility>

#include "strop/candidate.hpp"
#include "strop/plugin.h"
#include "strop/target.hpp"

namespace strop::plugin {

/// Runs `body` on the called side, and turns what it throws into a status.
template <class Body>
strop_status guarded(strop_error* error, Body&& body) noexcept {
  const auto fail = [error](strop_status status, const char* message) {
    (void)std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  try {
    std::forward<Body>(body)();
    return STROP_OK;
  } catch (const Error& failure) {
    return fail(static_cast<strop_status>(failure.code()), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(STROP_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& failure) {
    return fail(STROP_INTERNAL, failure.what());
  } catch (...) {
    return fail(STROP_INTERNAL, "an exception of unknown type");
  }
}

/// Calls across the ABI, and turns a status back into an exception.
template <class Function, class... Parameters>
void call(Function function, Parameters... parameters) {
  strop_error error;
  error.size = sizeof error;
  error.message[0] = '\0';
  if (const strop_status status = function(parameters..., &error); status != STROP_OK) {
    error.message[sizeof error.message - 1] = '\0';
    const bool known = status > STROP_OK && status <= STROP_INTERNAL;
    throw Error(known ? static_cast<ErrorCode>(status) : ErrorCode::internal, error.message);
  }
}

inline Target from_abi(const strop_target& from) {
  return {from.platform,    from.architecture,
          from.model,       from.ordinal,
          from.units,       from.memory_bytes,
          from.cache_bytes, from.shared_bytes,
          from.clock_hz,    from.flops_16bit,
          from.flops_tf32,  from.flops_f32,
          from.bandwidth,   from.size > offsetof(strop_target, untried) && from.untried != 0};
}

/// The result points into `from`.
inline strop_target to_abi(const Target& from) {
  return {sizeof(strop_target), from.platform.c_str(), from.architecture.c_str(),
          from.model.c_str(),   from.ordinal,          from.units,
          from.memory_bytes,    from.cache_bytes,      from.shared_bytes,
          from.clock_hz,        from.flops_16bit,      from.flops_tf32,
          from.flops_f32,       from.bandwidth,        from.untried ? 1 : 0};
}

inline Estimate from_abi(const strop_estimate& from) {
  const auto has = [&](std::uint32_t trait) { return (from.traits & trait) != 0; };
  return {.us = from.us < 0 ? std::nullopt : std::optional(from.us),
          .workspace_bytes = from.workspace_bytes,
          .traits = {has(STROP_TRAIT_NONDETERMINISTIC), has(STROP_TRAIT_NARROW_ACCUMULATOR),
                     has(STROP_TRAIT_SPREADS_NONFINITE), has(STROP_TRAIT_UNSTABLE), has(STROP_TRAIT_DROPS_NAN)},
          .tuned_only = has(STROP_TRAIT_TUNED_ONLY),
          .specialisable = has(STROP_TRAIT_SPECIALISABLE),
          .yields = has(STROP_TRAIT_YIELDS)};
}

/// Fills in the fields one by one, since the caller's struct may be longer than this one.
inline void to_abi(const Estimate& from, strop_estimate& to) {
  const auto bit = [](bool set, std::uint32_t trait) { return set ? trait : 0; };
  to.us = from.us.value_or(-1);
  to.workspace_bytes = from.workspace_bytes;
  to.traits = bit(from.traits.nondeterministic, STROP_TRAIT_NONDETERMINISTIC) |
              bit(from.traits.narrow_accumulator, STROP_TRAIT_NARROW_ACCUMULATOR) |
              bit(from.traits.spreads_nonfinite, STROP_TRAIT_SPREADS_NONFINITE) |
              bit(from.traits.unstable, STROP_TRAIT_UNSTABLE) | bit(from.traits.drops_nan, STROP_TRAIT_DROPS_NAN) |
              bit(from.tuned_only, STROP_TRAIT_TUNED_ONLY) | bit(from.specialisable, STROP_TRAIT_SPECIALISABLE) |
              bit(from.yields, STROP_TRAIT_YIELDS);
}

}  // namespace strop::plugin
