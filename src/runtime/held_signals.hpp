#pragma once

#include <vector>

namespace strop::detail {

/// While this lives, a signal that would end the process, such as Ctrl-C's, waits, so that a draft can be removed
/// first. Signals that the program handles or ignores are left to it.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  /// Whether one is waiting.
  static bool pending();

 private:
  std::vector<int> held_;
};

}  // namespace strop::detail
