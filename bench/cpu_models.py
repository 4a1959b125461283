"""Whole models in f32 on the CPU, with native kernels, untuned: ONNX files beside ONNX Runtime, and frozen modules
under `backend="strop"` beside `torch.compile` with freezing.

Each contender has a process of its own. They take turns, and each waits until the other's threads have stopped
spinning. Memory is the most that loading and running add to the process.

PYTHONPATH=build/python python bench/cpu_models.py {onnx,torch} [--threads 1 2] [--rows minilm:1x20] [--folder DIR]
"""

import argparse
import functools
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROWS = ["resnet50", "mobilenet_v2", "vit", "whisper", "minilm:1x20", "minilm:8x128"]

Run = Callable[[], Any]
_runs: list[Run] = []  # A worker has one.


def make_files(row: str, folder: Path) -> None:
    import torch
    from onnx_suite import SUITE, export

    name, _, sizes = row.partition(":")
    torch.manual_seed(0)
    if not (folder / f"{name}.onnx").exists():
        model = SUITE[name].make(False).eval()
        export(SUITE[name], model, folder / f"{name}.onnx", dynamo=False)
        torch.save(model.state_dict(), folder / f"{name}.pt")
    inputs = SUITE[name].inputs(*map(int, (sizes or "1x1").split("x")))
    np.savez(folder / f"{row}.npz", **{key: each.numpy() for key, each in inputs.items()})


def strop_model(stem: Path, inputs: dict[str, Any], _threads: int) -> Callable[[], Run]:
    import strop

    def load() -> Run:
        model = strop.Model.load(stem.with_suffix(".onnx"))
        with strop.options(engines="native"):
            model(**inputs)
        return lambda: next(iter(model(**inputs).values()))

    return load


def onnx_runtime(stem: Path, inputs: dict[str, Any], threads: int) -> Callable[[], Run]:
    import onnxruntime

    def load() -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(stem.with_suffix(".onnx"), options)
        return lambda: session.run(None, inputs)[0]

    return load


def compiled(backend: str, stem: Path, inputs: dict[str, Any], threads: int) -> Callable[[], Run]:
    import torch
    import torch._inductor.config
    from onnx_suite import SUITE

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = SUITE[stem.name].make(False).eval()
    model.load_state_dict(torch.load(stem.with_suffix(".pt")))
    tensors = [torch.from_numpy(each) for each in inputs.values()]
    if backend == "strop":
        import strop.torch  # noqa: F401

    def load() -> Run:
        call = torch.compile(model, backend=backend, options={"engines": "native"} if backend == "strop" else None)
        return lambda: call(*tensors).numpy()

    return load


DOORS = {
    "onnx": (strop_model, onnx_runtime),
    "torch": (functools.partial(compiled, "strop"), functools.partial(compiled, "inductor")),
}


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def start(door: str, side: int, row: str, folder: Path, threads: int) -> tuple[Any, float]:
    os.environ["STROP_NUM_THREADS"] = str(threads)
    os.environ["STROP_DB"] = str(folder / "empty.db")
    load = DOORS[door][side](folder / row.partition(":")[0], dict(np.load(folder / f"{row}.npz")), threads)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = megabytes("VmRSS")
    _runs.append(load())
    _runs[0]()
    return _runs[0](), megabytes("VmHWM") - before


def time_ms() -> float:
    time.sleep(0.1)
    marks = [time.perf_counter()]
    while len(marks) < 2 or marks[-1] - marks[0] < 0.25:
        _runs[0]()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks))) * 1e3


def compare(door: str, row: str, folder: Path, threads: int) -> float:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as first, ProcessPoolExecutor(1, context) as second:
        starts = [each.submit(start, door, side, row, folder, threads) for side, each in enumerate((first, second))]
        (ours, our_memory), (theirs, their_memory) = (each.result() for each in starts)
        rounds = [[each.submit(time_ms).result() for each in (first, second)] for _ in range(7)]
    our_ms, their_ms = np.median(rounds, axis=0)
    distance = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(
        f"{row:14} {our_ms:7.2f} / {their_ms:7.2f} ms = {their_ms / our_ms:.2f}x;",
        f"{our_memory:.0f} / {their_memory:.0f} MB; outputs {distance:.0e} apart",
        flush=True,
    )
    return float(their_ms / our_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("door", choices=DOORS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, len(os.sched_getaffinity(0))])
    parser.add_argument("--rows", nargs="+", default=ROWS, help="of onnx_suite.py, with a batch and a length")
    parser.add_argument("--folder", type=Path, help="keep the models' files here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        for row in arguments.rows:
            if not (folder / f"{row}.npz").exists():
                make_files(row, folder)
        for threads in arguments.threads:
            print(f"Threads: {threads}. Each figure is Strop's / the peer's.")
            speeds = [compare(arguments.door, row, folder, threads) for row in arguments.rows]
            print(f"Geometric mean {statistics.geometric_mean(speeds):.2f}x, least {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
