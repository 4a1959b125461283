"""Python's exit while a daemon thread is in a call."""

import pytest

from support import run_python

PRELUDE = """
import atexit, os, queue, sys, threading, time
import numpy as np

a = np.ones((300, 300), np.float32)

class Dawdler:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # The other threads get to take the GIL after Python has begun to end them.

def keep_calling(call):
    started = threading.Event()
    def loop():
        while True:
            started.set()
            call()
    threading.Thread(target=loop, daemon=True).start()
    started.wait()
    time.sleep(0.05)
    sys.modules["dawdler"] = Dawdler()
"""


@pytest.mark.parametrize(
    "call",
    [
        "strop.gemm(a, a)",
        "plan(a=a)",
        "strop.search({'x': range(9)}, lambda config: time.sleep(0.001))",
        "strop.search({'x': range(9)}, lambda config: time.sleep(1000))",
        "strop.options(select='tune', budget_seconds=1000, database=sys.argv[1])(strop.gemm)(a, a)",
    ],
)
def test_python_exits_well(call, tmp_path):
    program = f"""
import strop
graph = strop.Graph()
node = graph.input("a", a)
graph.output("d", node @ node)
plan = graph.build()
keep_calling(lambda: {call})
"""
    run_python(PRELUDE + program, tmp_path / "tuning.db")


def test_an_exit_handler_can_still_use_a_daemon_thread():
    program = """
results = queue.Queue(1)
atexit.register(lambda: print(sum(results.get(timeout=60) for _ in range(5))))
import strop
keep_calling(lambda: results.put(strop.gemm(a, a)[0, 0]))
"""
    assert run_python(PRELUDE + program) == "1500.0\n"


def test_a_forked_child_does_not_wait_for_its_parents_calls():
    program = """
import signal, strop
inside = threading.Event()

class Slow:
    __dlpack__ = a.__dlpack__
    def __dlpack_device__(self):
        inside.set()
        time.sleep(0.1)
        return a.__dlpack_device__()

threading.Thread(target=strop.gemm, args=(Slow(), a), daemon=True).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(60)
else:
    print(os.wait()[1])
"""
    assert run_python(PRELUDE + program) == "0\n"
