// The child of a `fork` computes, whatever its parent's other threads were doing.
#include <latch>
#include <thread>

#include "tune/clockwork.hpp"

namespace strop::test {
namespace {

class Fork : public ClockworkTest {};

TEST_F(Fork, WhileAnotherThreadPlans) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's own allocator can be left locked";
#endif
  options().record = sandbox().directory() / "calls.json";
  options().log_level = LogLevel::debug;
  options().log = [](LogLevel /*level*/, std::string_view /*text*/) { std::this_thread::yield(); };
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=2000;us=1000");
  device().tune(rows(4));
  const Context context(options());
  const std::jthread other([&](const std::stop_token& stop) {
    for (std::int64_t m = 1; !stop.stop_requested(); ++m) context.device("clockwork").plan(rows(m));
  });
  for (int turn = 0; turn < 50; ++turn) {
    ASSERT_TRUE(holds_in_a_child(
        [&] { return context.device("clockwork").plan(rows(4), {.seed = 1}).source() == Source::database; }));
  }
}

TEST_F(Fork, WhileAnotherThreadTunes) {
  for (const bool isolate : {false, true}) {
    options().isolate = isolate;
    options().read_only = true;
    const Device clock = device();
    std::latch searching(1);
    std::latch forked(1);
    const auto hold = [&](const Progress& progress) {
      if (progress.done == 1 && !searching.try_wait()) searching.count_down();
      if (progress.done == 1) forked.wait();
    };
    const std::jthread other([&] { clock.tune(rows(4), {.budget = {.evaluations = 2}, .progress = hold}); });
    searching.wait();
    EXPECT_TRUE(holds_in_a_child([&] { return clock.tune(rows(8), {.budget = {.evaluations = 2}}).evaluations == 2; }));
    forked.count_down();
  }
}

}  // namespace
}  // namespace strop::test
