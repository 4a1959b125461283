"""ONNX files in f16, untuned and run from C++, beside the same models under `torch.compile`, on a GPU.

Both are replayed as CUDA graphs. Inductor compiles with and without freezing, in a process for each, and then each has
the device to itself in turn.

python bench/onnx_models.py [--models vit] [--batches 1] [--program build/bin/bench_model]
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch_suite
from onnx_suite import SUITE, export
from torch_models import Peer, time_us

LENGTH = 128

_peers: list[Peer] = []  # A worker has one.


def run_ours(program: Path, file: Path, batch: int) -> dict[str, float]:
    command = [program, file, "cuda:0", "f16", str(batch), str(LENGTH)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@torch.no_grad()
def prepare_ours(name: str, file: Path, arguments: argparse.Namespace) -> None:
    export(SUITE[name], SUITE[name].make(False), file, dynamo=False)
    for batch in arguments.batches:
        run_ours(arguments.program, file, batch)  # It fills the compile cache.


@torch.no_grad()
def prepare_peer(name: str, batch: int, frozen: bool) -> None:
    with torch.device("cuda"):
        model = SUITE[name].make(False).eval().to(torch.float16, memory_format=torch.channels_last)
        inputs = SUITE[name].inputs(batch, LENGTH).values()
    narrow = [x.to(torch.float16, memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    _peers.append(Peer(torch_suite.Case(lambda: (model, ())), model, narrow, frozen))
    _peers[0].first_call()


@torch.no_grad()
def time_peer() -> float:
    _peers[0].release()
    return time_us({"peer": _peers[0].captured()})["peer"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SUITE, default=["resnet50", "vit", "minilm"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench_model"))
    arguments, context = parser.parse_args(), multiprocessing.get_context("spawn")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    rows = [(name, batch) for name in arguments.models for batch in arguments.batches]
    peers = {(*row, frozen): ProcessPoolExecutor(1, context) for row in rows for frozen in (False, True)}
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(len(arguments.models), context) as exporters:
        files = {name: Path(folder, f"{name}.onnx") for name in arguments.models}
        jobs = [exporters.submit(prepare_ours, name, file, arguments) for name, file in files.items()]
        for job in jobs + [worker.submit(prepare_peer, *key) for key, worker in peers.items()]:
            job.result()
        speeds = []
        for name, batch in rows:
            plain, frozen = (peers[name, batch, each].submit(time_peer).result() for each in (False, True))
            ours = run_ours(arguments.program, files[name], batch)
            speeds.append((plain / ours["run_us"], frozen / ours["run_us"]))
            print(f"{name} at batch {batch}: {ours}; torch.compile {plain:.0f} µs, frozen {frozen:.0f} µs", flush=True)
    plain, frozen = map(statistics.geometric_mean, zip(*speeds, strict=True))
    print(f"{torch.cuda.get_device_name()}: {plain:.2f}x torch.compile, and {frozen:.2f}x with its freezing")


if __name__ == "__main__":
    main()
