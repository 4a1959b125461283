// The parts of `strop._core`. They mirror the C++ interface; the package around them is what users see.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "problem/description.hpp"
#include "shutdown.hpp"
#include "strop/strop.hpp"

namespace strop::python {

namespace nb = nanobind;
using namespace nb::literals;

struct UnlockedCall {
  CallInFlight call;
  nb::gil_scoped_release unlocked;
};

/// For every call that may wait: a search holds the library's locks while it looks for Ctrl-C.
using WithoutGil = nb::call_guard<UnlockedCall>;

inline void* pointer_at(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

/// Attributes, which are text or integers, and scalars.
using Settings = std::map<std::string, std::variant<std::string, Dims, double>>;

detail::Description description_of(std::string operation, const Settings& settings);

void bind_problems(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_launcher(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_models(nb::module_& module);
void bind_regions(nb::module_& module);
void bind_scripts(nb::module_& module);

}  // namespace strop::python
