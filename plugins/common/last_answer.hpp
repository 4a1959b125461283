// A memory of one answer, for what a family works out from a problem and then needs for each of its configs.
#pragma once

#include <string>
#include <utility>

namespace strop {

/// What `find` returns, unless this thread's last call from the same place had the same key. Threads that plan
/// different problems neither wait for each other nor push out each other's answers.
template <class Find>
auto last_answer(std::string key, Find find) {
  thread_local std::string last_key;
  thread_local decltype(find()) last;
  if (key != last_key) {
    last = find();
    last_key = std::move(key);
  }
  return last;
}

}  // namespace strop
