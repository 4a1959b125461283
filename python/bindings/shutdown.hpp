// Python ends its daemon threads at exit by unwinding them wherever they next take the GIL, which C++ frames do not
// survive. So the exit waits for the calls in flight, and their threads then sleep in place of returning.
#pragma once

#include <nanobind/nanobind.h>

namespace strop::python {

/// Holds off Python's exit while it lives. It is made and destroyed under the GIL, and may nest.
class CallInFlight {
 public:
  CallInFlight();
  CallInFlight(const CallInFlight&) = delete;
  CallInFlight& operator=(const CallInFlight&) = delete;
  ~CallInFlight();
};

/// Throws if a long call must end, because of Ctrl-C or because Python waits to exit. It needs the GIL.
void check_for_interrupt();

/// Calls a user's function. It may take for ever, so the caller must not be in flight.
nanobind::object call_back(nanobind::handle function, nanobind::handle argument);

void watch_for_shutdown();

}  // namespace strop::python
