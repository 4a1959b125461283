import json
import math
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import strop

SAXPY = """
void saxpy(float* y, const float* x, float a, int n) {
  for (int i = 0; i < n; i += unroll)
    for (int j = i; j < i + unroll && j < n; ++j) y[j] += a * x[j];
#if unroll == 3
  y[7] += 1;
#elif unroll == 5
  *(volatile int*)0 = 1;
#elif unroll == 6
#error six
#endif
}
"""


@pytest.fixture(autouse=True)
def own_database(tmp_path):
    with strop.options(database=tmp_path / "tuning.db"):
        yield


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Gives how many there have been. A worker takes the compiler's name when it starts."""
    log, compiler = tmp_path / "compilations", tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) echo >> {log};; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    log.touch()
    monkeypatch.setenv("CXX", str(compiler))
    return lambda: len(log.read_text())


def arguments(n=1000):
    x = np.random.default_rng(0).standard_normal(n, np.float32)
    return [np.ones(n, np.float32), x, np.float32(2), np.int32(n)]


def tune(unroll, **options):
    given = arguments()
    options = {"answer": [1 + 2 * given[1], None, None, None], "quiet": True} | options
    return strop.tune_kernel("saxpy", SAXPY, 1000, given, {"unroll": unroll}, **options)


def passed(results, name="unroll"):
    return sorted(each[name] for each in results if isinstance(each["time"], float))


def test_failures_are_recorded_and_the_search_goes_on():
    results, environment = tune([3, 5, 6, 1, 4])
    assert passed(results) == [1, 4]
    outcomes = {each["unroll"]: each.get("outcome") for each in results}
    assert outcomes == {3: "wrong_result", 5: "crashed", 6: "build_failed", 1: None, 4: None}
    assert "six" in results[2]["reason"]
    best = environment["best_config"]
    assert best["check"] == "verified"
    assert best["time"] == min(each["time"] for each in results if each["unroll"] in (1, 4))
    assert json.loads(json.dumps([results, environment]))[1] == pickle.loads(pickle.dumps(environment))


def test_an_empty_array_is_named():
    with pytest.raises(ValueError, match=r"argument_0 has shape \(0,\)"):
        strop.tune_kernel("saxpy", SAXPY, 1, arguments(0), {"unroll": [1]})


def test_without_an_answer_the_first_config_that_runs_is_the_reference(capsys):
    results, _ = tune([6, 1, 3, 4], answer=None, quiet=False)
    assert passed(results) == [1, 4]
    printed = capsys.readouterr().out
    assert "consistent with the default config" in printed
    assert "verified" not in printed
    assert "answer=[None] * 4" in printed
    results, environment = tune([1, 3], answer=[None] * 4)
    assert passed(results) == [1, 3]
    assert environment["best_config"]["check"] == "unchecked"


def test_the_winner_runs_on_the_callers_arrays():
    _, environment = tune([3, 4])
    y, x, _, n = arguments(50)
    environment.launch(y, x, np.float32(3), n)
    np.testing.assert_allclose(y, 1 + 3 * x, atol=1e-6)
    spaced = np.ones(100, np.float32)
    environment.launch(spaced[::2], x, np.float32(-1), n)
    np.testing.assert_allclose(spaced.reshape(50, 2), np.stack([1 - x, np.ones(50)], 1))
    given = arguments()
    outputs = strop.run_kernel("saxpy", SAXPY, 1000, given, environment["best_config"])
    np.testing.assert_allclose(outputs[0], 1 + 2 * given[1], atol=1e-6)
    assert (given[0] == 1).all()
    with pytest.raises(strop.Error, match="no config has passed"):
        tune([3])[1].launch(*given)


def test_pytorch_arguments():
    torch = pytest.importorskip("torch")
    source = "void flip(unsigned short* y, const unsigned short* x) { for (int i = 0; i < 6; ++i) y[i] = x[i] ^ sign; }"
    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    y = torch.zeros_like(x)
    results, environment = strop.tune_kernel("flip", source, 6, [y, x], {"sign": [0, 0x8000]}, answer=[-x, None])
    assert passed(results, "sign") == [0x8000]
    environment.launch(y, x)
    assert torch.equal(y, -x)


def test_an_exception_loses_no_trial(compilations):
    def fussy(result):
        return 1 / (result["unroll"] - 4)

    with pytest.raises(ZeroDivisionError):
        tune([1, 3, 4], metrics={"fussy": fussy})
    assert compilations() == 3
    assert passed(tune([1, 3, 4])[0]) == [1, 4]
    assert (before := compilations()) <= 5  # Only the finals were left.
    assert len(tune([1, 3, 4], strategy="random_sample", strategy_options={"max_fevals": 2})[0]) == 2
    assert compilations() == before


def test_metrics_and_another_objective():
    metrics = {"size": "unroll * 2", "GB/s": lambda result: -abs(result["size"] - 4)}
    results, environment = tune([1, 2, 3, 4], metrics=metrics, objective="GB/s")
    assert [each.get("GB/s") for each in results] == [-2, 0, None, -4]
    assert environment["best_config"]["unroll"] == 2
    assert tune([1, 2, 4], metrics=metrics, objective="size")[1]["best_config"]["unroll"] == 1
    with pytest.raises(ValueError, match="objective is 'energy'"):
        tune([1], objective="energy")


def test_a_function_verifies():
    def verify(answer, outputs, atol):
        return math.isclose(outputs[0].sum(), answer, abs_tol=atol)

    assert passed(tune([3, 1], answer=(1 + 2 * arguments()[1]).sum(), verify=verify, atol=0.01)[0]) == [1]


@pytest.mark.parametrize(
    "restrictions",
    [["unroll % 2 == 0"], "unroll % 2 == 0", lambda p: p["unroll"] % 2 == 0, [lambda unroll: unroll % 2 == 0]],
)
def test_restrictions(restrictions):
    assert [each["unroll"] for each in tune([1, 2, 3], restrictions=restrictions)[0]] == [2]


def test_generated_source_flags_and_values_of_any_kind():
    def source(config):
        return f"void f(int* y) {{ int v[] = {{list}}; y[0] = v[1] + FLAG + {config['word']} + grid_size_x; }}"

    space = {"list": ["1, 2", "1, 3"], "word": ["10", "20"], "compiler_opt_flag": ["-DFLAG=100 -O1", "-DFLAG=99"]}
    answer = [np.array([112 + 4], np.int32)]
    results, _ = strop.tune_kernel("f", source, 7, [np.zeros(1, np.int32)], space, ["1 + 1"], answer=answer)
    good = [[each[name] for name in space] for each in results if isinstance(each["time"], float)]
    assert sorted(good) == [["1, 2", "10", "-DFLAG=100 -O1"], ["1, 3", "10", "-DFLAG=99"]]


def test_an_edited_source_or_function_is_measured_again(tmp_path):
    def good(source, **options):
        given = [np.zeros(1, np.int32)]
        return passed(strop.tune_kernel("f", source, 1, given, {"p": [1, 2]}, answer=[given[0] + 2], **options)[0], "p")

    (tmp_path / "f.c").write_text('#include "more.h"\nvoid f(int* restrict y) { *y = p + MORE; }')
    for more in (0, 1):
        (tmp_path / "more.h").write_text(f"#define MORE {more}")
        assert good(tmp_path / "f.c") == [2 - more]
    for more in (0, 1):
        assert good("void f(int* y) { *y = Q; }", compiler_options=lambda c, n=more: [f"-DQ={c['p'] + n}"]) == [
            2 - more
        ]


def test_a_cache_is_continued_simulated_and_drawn(tmp_path, compilations):
    cache = tmp_path / "cache.json"
    tune([1, 3, 4], cache=cache)
    document = json.loads(cache.read_text())
    document["cache"]["4"]["time"] = 1e-9
    cache.write_text(json.dumps(document)[:-2] + ',\n"8": {"unr')  # As a search leaves it that is killed.
    before = compilations()
    results, environment = tune([1, 3, 4], cache=cache, simulation_mode=True, lang="HIP")
    assert (passed(results), environment["best_config"]["time"]) == ([1, 4], 1e-9)
    with pytest.raises(ValueError, match=r"lacks \{'unroll': 8\}"):
        tune([1, 8], cache=cache, simulation_mode=True)
    assert compilations() == before
    assert tune([1, 4, 8], cache=cache)[1]["best_config"]["time"] == 1e-9
    assert list(json.loads(cache.read_text())["cache"]) == ["1", "3", "4", "8"]

    page = tmp_path / "search.html"
    command = Path(strop.__file__).parent / "bin/strop"
    subprocess.run([command, "report", cache, "--html", page], check=True)
    assert "saxpy:unroll=4" in page.read_text()


def test_a_cache_is_replayed_by_its_objective(tmp_path):
    cache = tmp_path / "cache.json"
    tune(
        [1, 2, 3, 4],
        cache=cache,
        metrics={"score": "10 - abs(unroll - 2)"},
        objective="score",
        objective_higher_is_better=True,
    )
    command = [Path(strop.__file__).parent / "bin/strop", "search", "--replay", cache, "--json"]
    replay = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert (replay["optimum"], replay["runs"][0]["best_config"]) == (10, {"unroll": 2})


def test_a_file_of_something_else_is_left_alone(tmp_path):
    cache = tmp_path / "notes.json"
    for text, cause in [("[1, 2]", "is no cache"), ('{"kernel_name": "other", "cache": {}}', "kernel_name 'other'")]:
        cache.write_text(text)
        with pytest.raises(ValueError, match=cause):
            tune([1], cache=cache)
        assert cache.read_text() == text


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"observers": [object()]}, "observers"),
        ({"texmem_args": {"t": 1}}, "texmem_args"),
        ({"strategy": "pso"}, "pso"),
        ({"strategy_options": {"popsize": 3}}, "popsize"),
        ({"lang": "OpenCL"}, "OpenCL"),
    ],
)
def test_what_is_lacking_is_refused_by_name(options, name):
    with pytest.raises(strop.UnsupportedError, match=name):
        tune([1], **options)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="argument_1 is a int"):
        strop.tune_kernel("saxpy", SAXPY, 1, [np.ones(1), 3], {"unroll": [1]})
    with pytest.raises(ValueError, match=r"argument_0 has shape \(1000,\), but its answer \(3,\)"):
        tune([1], answer=[np.ones(3), None, None, None])


def test_a_cuda_kernel():
    if "cuda:0" not in strop.devices():
        pytest.skip("there is no GPU")
    source = """
    __constant__ float factor[1];
    template <int tile> __global__ void scale(float* y, int n) {
      #pragma unroll loop_unroll_factor_i
      for (int i = 0; i < tile; ++i)
        if (int at = (blockIdx.x * tile + i) * block_size_x + threadIdx.x; at < n) y[at] *= factor[0];
    }"""
    y = np.arange(5000, dtype=np.float32)
    space = {"block_size_x": [64, 2048], "per_thread": [1, 3], "loop_unroll_factor_i": [0, 1]}
    options = {"cmem_args": {"factor": np.float32([2])}, "answer": [2 * y, None]}
    given = [y, np.int32(y.size)]
    results, environment = strop.tune_kernel(
        "scale<per_thread>", source, y.size, given, space, ["block_size_x", "per_thread"], **options
    )
    assert passed(results, "block_size_x") == [64] * 4
    environment.launch(*given)
    np.testing.assert_array_equal(y, options["answer"][0])


def test_the_example_writes_its_header(tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "examples/search/tune_merge.py"
    header = tmp_path / "merge_config.h"
    monkeypatch.setattr(sys, "argv", [str(script), str(header), "--size", "3001", "--budget", "2"])
    runpy.run_path(str(script), run_name="__main__")
    assert header.read_text().count("struct MergeConfig<") == 3
    subprocess.run(["c++", "-fsyntax-only", "-xc++", header], check=True)
