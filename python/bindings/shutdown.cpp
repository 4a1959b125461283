#include "shutdown.hpp"

#include <pthread.h>

#include <chrono>
#include <optional>
#include <thread>

#include "bindings.hpp"

namespace strop::python {
namespace {

// The GIL guards these.
int threads_in_flight = 0;
bool exit_handlers_ran = false;
std::optional<std::thread::id> exiting_thread;

thread_local int depth = 0;

bool must_stop() { return exiting_thread && exiting_thread != std::this_thread::get_id(); }

[[noreturn]] void sleep_for_ever() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

void stop_if_exiting() {
  if (!must_stop()) return;
  PyEval_SaveThread();
  sleep_for_ever();
}

void wait_for_calls(void* /*unused*/) noexcept {
  if (!exit_handlers_ran) return;  // They were only cleared, as in a child of `multiprocessing`.
  exiting_thread = std::this_thread::get_id();
  while (threads_in_flight > (depth > 0 ? 1 : 0)) {
    const nb::gil_scoped_release unlocked;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

CallInFlight::CallInFlight() {
  if (depth++ > 0) return;
  stop_if_exiting();
  ++threads_in_flight;
}

CallInFlight::~CallInFlight() {
  if (--depth > 0) return;
  --threads_in_flight;
  stop_if_exiting();
}

void check_for_interrupt() {
  if (must_stop()) throw std::runtime_error("Python is exiting");
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::object call_back(nb::handle function, nb::handle argument) {
  PyObject* result = nullptr;
  try {
    result = PyObject_CallOneArg(function.ptr(), argument.ptr());
  } catch (...) {  // Only the end of this thread unwinds through Python.
    sleep_for_ever();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void watch_for_shutdown() {
  // Another exit handler may still need a daemon thread. Their arguments are dropped only when all have run.
  const nb::capsule dropped_last(&threads_in_flight, wait_for_calls);
  const nb::object handler = nb::cpp_function([](nb::handle /*dropped_last*/) { exit_handlers_ran = true; });
  nb::module_::import_("atexit").attr("register")(handler, dropped_last);
  pthread_atfork(nullptr, nullptr, [] { threads_in_flight = depth > 0 ? 1 : 0; });
}

}  // namespace strop::python
