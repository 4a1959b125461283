"""Options, the database, searches and the explorer."""

import collections
import concurrent.futures
import signal

import numpy as np
import pytest

import strop
from support import assert_close, normal

rng = np.random.default_rng(0)
A, B = normal(rng, 24, 16), normal(rng, 16, 40)


def tune(a, b):
    with strop.options(select="tune", engines="native", budget=2):
        return strop.gemm(a, b)


def test_options_nest_and_stay_in_their_thread():
    with strop.options(kernel="absent"), strop.options(tf32=True):
        with pytest.raises(ValueError, match="absent"):
            strop.gemm(A, B)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert_close(pool.submit(strop.gemm, A, B).result(), A @ B)
    assert_close(strop.gemm(A, B), A @ B)


@pytest.mark.parametrize("bad", [{"select": "best"}, {"engines": "mine"}, {"workspace_limit": -1}])
def test_a_bad_option_is_refused_at_once(bad):
    with pytest.raises(ValueError, match=f"options: {next(iter(bad))} is"), strop.options(**bad):
        pass


def test_tf32_is_part_of_the_problem():
    assert "tf32" not in repr(strop.explore(strop.gemm, A, B))
    with strop.options(tf32=True):
        assert "tf32" in repr(strop.explore(strop.gemm, A, B))


def test_tuning_is_stored_and_then_used(database):
    assert database.histories() == []
    assert_close(tune(A, B), A @ B)
    (history,) = database.histories(problem="gemm")
    assert history.records[0].us > 0
    assert strop.explore(strop.gemm, A, B).selected == history.records[0].kernel
    assert database.histories(problem="conv") == []


def test_tuning_leaves_the_callers_arrays_alone(database):
    c = np.ones((24, 40), np.float32)
    with strop.options(select="tune", budget=2):
        strop.gemm(A, B, c, out=c)
    assert_close(c, A @ B + 1)


def build_a_graph(a, b):
    graph = strop.Graph()
    graph.output("d", graph.input("a", a) @ graph.input("b", b))
    return graph.build()


WAYS_TO_TUNE = {
    "_calls": strop.gemm,
    "_graph": build_a_graph,
    "_explorer": lambda a, b: strop.explore(strop.gemm, a, b).selected,
}


@pytest.mark.parametrize(("module", "call"), WAYS_TO_TUNE.items())
def test_the_frameworks_caches_are_released_before_a_search_alone(database, monkeypatch, module, call):
    stored = []
    monkeypatch.setattr(f"strop.{module}.release_caches", lambda _: stored.append(len(database.histories())))
    call(A, B)
    with strop.options(select="tune", engines="native", budget=1):
        call(A, B)
    assert (stored, len(database.histories())) == ([0], 1)


@pytest.mark.parametrize("call", WAYS_TO_TUNE.values())
def test_a_signal_ends_a_search_and_its_results_are_kept(database, call):
    a, visits = normal(rng, 200, 200), collections.Counter()

    def interrupt(_signal, frame):
        """Only the library can take many signals while Python stays at one instruction."""
        visits[place := (frame, frame.f_lasti)] += 1
        if visits[place] == 5:
            raise InterruptedError

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        with strop.options(select="tune", engines="native"), pytest.raises(InterruptedError):
            call(a, a)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    (history,) = database.histories()
    assert not any(record.finalist for record in history.records)


def test_database_upkeep(database, tmp_path):
    tune(A, B)
    other = strop.Database(tmp_path / "other.db")
    count = other.merge(database)
    assert count == len(database.histories()[0].records)
    assert other.histories() == database.histories()
    assert (other.merge(database.path), other.check()) == (0, [])
    assert other.prune(older_than_days=0) == count
    with pytest.raises((OSError, ValueError), match="absent"):
        other.merge(tmp_path / "absent.db")


def test_search_obeys_functions_and_expressions():
    def objective(config):
        return None if config["x"] == 0 else (config["x"] - 6) ** 2 + config["y"] + (config["kind"] == "b")

    parameters = {"x": np.arange(10), "y": [0.5, 2.0], "kind": ["a", "b"]}
    trials = strop.search(parameters, objective, restrictions=["x < 9", lambda config: config["x"] % 4 == 0])
    assert len(trials) == 12
    assert trials[0].cost == 4.5
    assert (trials[-1].config["x"], trials[-1].cost) == (0, None)


def test_search_keeps_to_its_budget_and_seed():
    def run(seed):
        return strop.search({"x": range(500)}, lambda config: config["x"], strategy="random", budget=9, seed=seed)

    assert len(run(1)) == 9
    assert run(1) == run(1) != run(2)


def test_search_passes_on_exceptions():
    with pytest.raises(KeyError, match="y"):
        strop.search({"x": [1, 2]}, lambda config: config["y"])
    with pytest.raises(KeyError, match="z"):
        strop.search({"x": [1, 2]}, len, restrictions=[lambda config: config["z"]])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_the_explorer_runs_the_candidate_that_is_selected(arrays, layout, dtype):
    a, b = A.astype(dtype), B.astype(dtype)
    orders = [(0, 1) if letter == "n" else (1, 0) for letter in layout]
    explorer = strop.explore(strop.gemm, arrays.put(a, orders[0]), arrays.put(b, orders[1]))
    *names, last = explorer.candidates()
    assert last == "tuned"
    for name in names[0], names[len(names) // 2]:
        explorer.select(name)
        assert explorer.selected == name
        assert_close(arrays.get(explorer.run()), a.astype(float) @ b)


def test_a_profile(database):
    c = np.ones((24, 40), np.float32)
    with strop.options(budget=2):
        explorer = strop.explore(strop.gemm, A, B, c, out=c)
    explorer.repeats = 2
    profile = explorer.profile([*explorer.candidates()[:2], "tuned"])
    assert (c == 1).all()
    assert [row.us for row in profile] == sorted(row.us for row in profile)
    for row in profile:
        assert row.tflops == pytest.approx(2 * 24 * 40 * 16 / row.us / 1e6)
        assert 0 < row.error < 1e-4
    head, *lines = str(profile).splitlines()
    assert head.split() == ["µs", "TFLOP/s", "GB/s", "workspace", "error", "kernel"]
    assert sum("tuned (" in line for line in lines) == 1
    assert profile._repr_html_().count("<tr>") == 4


def test_the_explorer_refuses_what_it_does_not_know():
    with pytest.raises(ValueError, match="absent"):
        strop.explore(strop.gemm, A, B).select("absent")
    with pytest.raises(TypeError, match="not one of Strop's operations"):
        strop.explore(np.matmul, A, B)


def test_compiling_alone_neither_tunes_nor_writes(database):
    a, keys, out = np.ones((4, 4), np.float32), np.arange(3, dtype=np.int32), np.zeros((4, 4), np.float32)
    with strop.options(select="tune", compile_only=True):
        assert strop.gemm(a, a, out=out) is out
        assert strop.gemm(a[:2], a).shape == (2, 4)
        assert strop.merge(keys, keys).shape == (6,)
        assert [each.shape for each in strop.merge(keys, keys, keys, keys)] == [(6,), (6,)]
    assert not out.any()
    assert database.histories() == []


def test_a_kernel_set_narrows_the_choice(tmp_path):
    path = tmp_path / "kernels.json"
    path.write_text('{"format": "strop-kernel-set", "version": 1, "kernels": [{"family": "cpu_reference"}]}')
    with strop.options(kernel_set=path):
        assert strop.explore(strop.gemm, A, B).selected == "cpu_reference"
    path.write_text("{}")
    with pytest.raises(ValueError, match="kernel"), strop.options(kernel_set=path):
        pass
