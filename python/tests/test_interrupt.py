"""Ctrl-C during a search."""

import pytest

from support import run_python

# The inputs are small, but the reference would take a quarter of an hour.
PROGRAM = """
    import os, signal, threading
    import numpy as np
    import strop

    signal.signal(signal.SIGINT, signal.default_int_handler)
    a = np.broadcast_to(np.ones(1_000_000, np.float32), (1000, 1_000_000))
    with strop.options(select="tune", engines="native", budget=1):
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            strop.gemm(a, a.T)
        except KeyboardInterrupt:
            print(strop.gemm(a[:2, :8], a[:2, :8].T).sum())
"""


@pytest.mark.parametrize("isolate", ["0", "1"])
def test_ctrl_c_ends_a_search_amid_its_reference_and_the_next_one_works(isolate, monkeypatch):
    monkeypatch.setenv("STROP_ISOLATE", isolate)
    assert run_python(PROGRAM) == "32.0\n"
