#include "runtime/held_signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace strop::detail {
namespace {

// A mask would not do: the signal would go to another thread.
std::atomic<int> pending_signal = 0;

}  // namespace

HeldSignals::HeldSignals() {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    held_.push_back(number);
    (void)std::signal(number, [](int caught) { pending_signal = caught; });
  }
}

HeldSignals::~HeldSignals() {
  for (const int number : held_) (void)std::signal(number, SIG_DFL);
  if (!held_.empty() && pending()) kill(getpid(), pending_signal.exchange(0));
}

bool HeldSignals::pending() { return pending_signal != 0; }

}  // namespace strop::detail
