#include "tune/helpers.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

namespace strop::test {

bool eventually(const std::function<bool()>& holds) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

bool holds_in_a_child(const std::function<bool()>& claim) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    std::_Exit(claim() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace strop::test
