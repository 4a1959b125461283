#include "tune/helpers.hpp"

#include <thread>

namespace strop::test {

bool eventually(const std::function<bool()>& holds) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

}  // namespace strop::test
