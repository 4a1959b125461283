"""Whole models under `backend="strop"`, beside `torch.compile`, on a GPU. Both have their default options, but for
inference Inductor's weights are frozen.

Each model has a process of its own, with empty caches. First Strop makes its first call, and Inductor compiles, in
`--jobs` processes at once. Then each process in turn has the device to itself: for the rest of Inductor's first call,
in which it times its kernels' variants, and for the comparison, in which the contenders alternate.

PYTHONPATH=build/python python bench/torch_models.py [--models resnet50] [--jobs 1] [--alone] [--kernels FILE]
"""

import argparse
import contextlib
import copy
import itertools
import json
import multiprocessing
import os
import statistics
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_suite import SUITE, Case

import strop.torch


class HeldError(Exception):
    """Inductor's code was called before its turn."""


class Contender:
    def __init__(self, case: Case, model: nn.Module, inputs: Sequence[Tensor], **compiling: Any) -> None:
        self._case, self._inputs = case, inputs
        self._model = copy.deepcopy(model)
        self._weights = list(self._model.parameters())
        self._call = torch.compile(self._model, fullgraph=True, **compiling) if compiling else self._model
        self.first_call_s = 0.0

    def step(self) -> Any:
        if not self._case.trains:
            return self._call(*self._inputs)
        for weight in self._weights:
            weight.grad = None
        with torch.enable_grad(), torch.autocast("cuda", self._case.dtype, self._case.dtype != torch.float32, False):
            outputs = self._call(*self._inputs)
            outputs.float().square().mean().backward()
        return outputs.detach()

    def first_call(self) -> None:
        start = time.perf_counter()
        with contextlib.suppress(HeldError):
            self.step()
        torch.cuda.synchronize()
        self.first_call_s += time.perf_counter() - start

    def results(self) -> list[Tensor]:
        outputs = self.step()
        gradients = [torch.cat([each.grad.flatten() for each in self._weights])] if self._case.trains else []
        return [*(outputs if isinstance(outputs, tuple) else [outputs]), *gradients]

    def peak_bytes(self) -> int:
        """The weights, and the most that a step adds to them. Inductor's frozen copies are not counted."""
        self._model.zero_grad()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self.step()
        return torch.cuda.max_memory_allocated() - before + sum(each.nbytes for each in self._weights)

    def captured(self) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.step()
        return graph.replay


class Peer(Contender):
    """Inductor. Its first call only compiles, and `release` lets it run, which first times its kernels' variants."""

    def __init__(self, case: Case, model: nn.Module, inputs: Sequence[Tensor], frozen: bool) -> None:
        def holding(module: torch.fx.GraphModule, example_inputs: Sequence[Tensor]) -> Callable[..., Any]:
            compiled = torch._inductor.compile(module, example_inputs)

            def run(*inputs: Tensor) -> Any:
                if self._held:
                    raise HeldError
                return compiled(*inputs)

            return run

        super().__init__(case, model, inputs, backend=holding)
        self._held, self._frozen = True, frozen

    def first_call(self) -> None:
        # Dynamo reads `freezing` too, so it cannot be an option. Both passes are compiled at once.
        with (
            torch._inductor.config.patch(freezing=self._frozen),
            torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        ):
            super().first_call()

    def release(self) -> None:
        self._held = False
        self.first_call()


def time_us(runs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """By the wall clock, until the device has finished."""

    def batch(run: Callable[[], object], count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count * 1e6

    counts = {name: max(5, round(2e4 / batch(run, 5))) for name, run in runs.items()}
    rounds = [{name: batch(run, counts[name]) for name, run in runs.items()} for _ in range(7)]
    return {name: statistics.median(each[name] for each in rounds) for name in runs}


class Comparison:
    """Of one model. Its methods are the stages, in order."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self._name, self._arguments, self._case = name, arguments, SUITE[name]
        self._contenders: dict[str, Contender] = {}

    def prepare(self) -> None:
        case = self._case
        torch.manual_seed(0)
        with torch.device("cuda"):
            model, inputs = case.make()
        stored = torch.float32 if case.trains else case.dtype
        self._model = model.train(case.trains).to(stored)
        self._inputs = [each.to(stored) if each.is_floating_point() else each for each in inputs]
        wide = [each.float() if each.is_floating_point() else each for each in self._inputs]
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            self._exact = Contender(
                Case(case.make, torch.float32, case.trains), copy.deepcopy(model).float(), wide
            ).results()
        self._eager = Contender(case, self._model, self._inputs).results()

    def start_strop(self) -> None:
        options = {"tune": self._arguments.tune, "frozen": self._arguments.frozen}
        self._contenders["strop"] = Contender(self._case, self._model, self._inputs, backend="strop", options=options)
        self._contenders["strop"].first_call()

    def start_inductor(self) -> None:
        if not self._arguments.alone:
            self._contenders["inductor"] = Peer(self._case, self._model, self._inputs, not self._case.trains)
            self._contenders["inductor"].first_call()

    def compare(self) -> dict[str, Any]:
        contenders = self._contenders
        if isinstance(peer := contenders.get("inductor"), Peer):
            peer.release()
        triples = zip(contenders["strop"].results(), self._eager, self._exact, strict=True)
        error = max(float((ours - exact).norm() / (eager - exact).norm()) for ours, eager, exact in triples)
        with torch.compiler.set_stance("fail_on_recompile"):
            row = {
                "first call, s": {name: each.first_call_s for name, each in contenders.items()},
                "plain, µs": time_us({name: each.step for name, each in contenders.items()}),
                "memory, MB": {name: each.peak_bytes() / 1e6 for name, each in contenders.items()},
            }
            self._replays = {name: each.captured() for name, each in contenders.items()}
        row["replay, µs"] = time_us(self._replays)
        figures = "; ".join(f"{kind} {' / '.join(f'{x:.1f}' for x in each.values())}" for kind, each in row.items())
        report = strop.torch.reports()[-1]
        print(f"{self._name}: {figures}; error {error:.2f} of eager's; {report.regions} regions", flush=True)
        return row

    def kernels(self) -> dict[str, list[tuple[str, float]]]:
        """A kernel that starts before the last has ended counts only from that end."""
        launches = {}
        for name, replay in self._replays.items():
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
                replay()
                torch.cuda.synchronize()
            events = [each for each in profile.events() if each.device_type == torch.autograd.DeviceType.CUDA]
            events.sort(key=lambda each: each.time_range.end)
            ends = itertools.pairwise([events[0].time_range.start, *(each.time_range.end for each in events)])
            launches[name] = [(each.name, end - start) for each, (start, end) in zip(events, ends, strict=True)]
        return launches


_comparisons: dict[str, Comparison] = {}  # A worker has one.


def run_stage(stage: str, name: str, arguments: argparse.Namespace, caches: Path) -> Any:
    if name not in _comparisons:
        os.environ.update(STROP_CACHE_DIR=str(caches / "strop"), TORCHINDUCTOR_CACHE_DIR=str(caches / "inductor"))
        _comparisons[name] = Comparison(name, arguments)
    with torch.no_grad():
        return getattr(_comparisons[name], stage)()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SUITE, default=list(SUITE))
    parser.add_argument("--jobs", type=int, default=len(SUITE), help="the processes that compile at once")
    parser.add_argument("--alone", action="store_true", help="leave Inductor out")
    parser.add_argument("--tune", action="store_true", help="tune Strop's kernels; use with --jobs 1")
    parser.add_argument("--frozen", action="store_true", help="freeze Strop's weights too")
    parser.add_argument("--caches", type=Path, help="keep the caches here, so that a second run compiles nothing")
    parser.add_argument("--kernels", type=Path, metavar="FILE", help="write the time of each launch, as JSON")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    threads = 2 * -(-len(os.sched_getaffinity(0)) // min(arguments.jobs, len(arguments.models)))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(threads, len(os.sched_getaffinity(0)))))
    workers = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in arguments.models}
    scratch = tempfile.TemporaryDirectory()

    def run_all(stage: str, jobs: int) -> dict[str, Any]:
        def run(name: str) -> Any:
            try:
                caches = (arguments.caches or Path(scratch.name)) / name
                return workers[name].submit(run_stage, stage, name, arguments, caches).result()
            except Exception:  # It does not cost the others their results.
                traceback.print_exc()
                del workers[name]
                return None

        with ThreadPoolExecutor(jobs) as pool:
            results = dict(zip(list(workers), pool.map(run, list(workers)), strict=True))
        return {name: results[name] for name in workers}

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Each figure is Strop's / Inductor's.")
    run_all("prepare", len(workers))
    run_all("start_strop", arguments.jobs)
    run_all("start_inductor", arguments.jobs)
    rows = list(run_all("compare", 1).values())
    for kind in rows[0] if rows and not arguments.alone else ():
        ratios = [row[kind]["inductor"] / row[kind]["strop"] for row in rows]
        mean, least = statistics.geometric_mean(ratios), min(ratios)
        print(
            f"{kind.partition(',')[0]}, Inductor's over Strop's: geometric mean {mean:.2f}, least {least:.2f}",
            flush=True,
        )
    if arguments.kernels:
        arguments.kernels.write_text(json.dumps(run_all("kernels", 1)))
    raise SystemExit(len(workers) != len(arguments.models))


if __name__ == "__main__":
    main()
