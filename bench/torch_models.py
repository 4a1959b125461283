"""torchvision's models under `backend="strop"`, beside eager mode and Inductor.

On a GPU everything is f16, channels-last and tuned, and is timed by replaying a CUDA graph. The contenders alternate.

Each model and batch has a process of its own. All compile at once, and each tunes Strop's layers when it is ready, one
at a time. When all have done so, each in turn has the device to itself: first for the choices that cuDNN and Inductor
make by timing, then for the comparison. Strop's and Inductor's caches let a second run go on where the first stopped.

PYTHONPATH=build/python python bench/torch_models.py [--models resnet50] [--batches 1] [--no-tune] [--kernels]
"""

import argparse
import collections
import contextlib
import copy
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch._inductor.compile_fx import compile_fx
from torch.fx.experimental.optimization import fuse

import strop

# The first are held against the faster of folded eager mode and Inductor with freezing, the others against Inductor.
CONVOLUTIONAL = ["resnet50", "resnext50_32x4d", "mobilenet_v2"]
OTHERS = ["convnext_tiny", "vit_b_16"]


class HeldError(Exception):
    """A compiled model was called before its turn."""


class Compiled:
    """`torch.compile`, with the compiling apart from the first run, in which Inductor times its kernels' variants."""

    def __init__(self, model: nn.Module, backend: Callable[..., Any], freezing: bool = False) -> None:
        self._held = True
        self._freezing = freezing

        def holding(module: torch.fx.GraphModule, example_inputs: Sequence[Tensor]) -> Callable[..., Any]:
            compiled = backend(module, example_inputs)

            def run(*inputs: Tensor) -> Any:
                if not self._held:
                    return compiled(*inputs)
                self.interpret = lambda: module(*inputs)  # The backend's graph, without Inductor.
                raise HeldError

            return run

        self._model = torch.compile(copy.deepcopy(model), backend=holding, dynamic=False, fullgraph=True)

    def compile(self, x: Tensor) -> None:
        with contextlib.suppress(HeldError):
            self(x)
        self._held = False

    def __call__(self, x: Tensor) -> Tensor:
        # Dynamo reads this setting too, so it cannot be one of Inductor's options.
        with torch._inductor.config.patch(freezing=self._freezing):
            return self._model(x)


class Comparison:
    """One model at one batch. Its methods are the stages, in order."""

    def __init__(self, name: str, batch: int, arguments: argparse.Namespace) -> None:
        self._name, self._batch, self._arguments = name, batch, arguments
        self._device, self._dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.bfloat16)

    def compile(self) -> None:
        torch.backends.cudnn.allow_tf32 = False
        exact, self._x = self._make_model(), self._images(self._batch).to(self._dtype)
        self._model, self._expected = copy.deepcopy(exact).to(self._dtype), exact(self._x.float())
        # This loads the vendors' libraries. At the real batch, it would settle cuDNN's choices without timing them.
        self._model(self._images(self._batch + 1).to(self._dtype))

        options = {"tune": self._arguments.tune}
        self._ours = Compiled(self._model, lambda *graph: strop.torch.backend(*graph, options=options))
        self._ours.compile(self._x)
        with strop.options(compile_only=True):
            self._ours.interpret()

        convolutional = self._name in CONVOLUTIONAL
        inductor = Compiled(self._model, compile_fx, freezing=convolutional)
        inductor.compile(self._x)
        self._entries = {"strop": self._ours, "frozen" if convolutional else "inductor": inductor}
        if convolutional:
            self._entries["folded"] = fuse(self._model).to(memory_format=torch.channels_last)

    def tune(self) -> None:
        self._ours.interpret()
        torch.get_device_module(self._device).synchronize()

    def compare(self) -> float:
        """Prints a row, and returns Strop's speed over that of the fastest other."""
        torch.backends.cudnn.benchmark = True
        runs = {label: self._captured(entry) for label, entry in self._entries.items()}
        ours, eager = ((y - self._expected).norm() for y in (runs["strop"][1], self._model(self._x)))
        rounds = [{label: self._time_us(run) for label, (run, _) in runs.items()} for _ in range(15)]
        times = {label: statistics.median(each[label] for each in rounds) for label in runs}
        speed = min(us for label, us in times.items() if label != "strop") / times["strop"]
        figures = ", ".join(f"{label} {us:.0f} µs" for label, us in times.items())
        device = torch.cuda.get_device_name() if self._device == "cuda" else self._device
        print(f"{self._name} at batch {self._batch}: {speed:.2f}x ({figures}); error {ours / eager:.2f} of eager's")
        print(f"  {device}, {self._dtype}, PyTorch {torch.__version__}. {strop.torch.reports()[-1]}", flush=True)
        self._runs = runs
        return speed

    def list_kernels(self) -> None:
        """A kernel that starts before the last has ended counts only from that end."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self._runs["strop"][0]()
            torch.cuda.synchronize()
        kernels = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
        times, last_end = collections.defaultdict(list), None
        for kernel in sorted(kernels, key=lambda event: event.time_range.end):
            times[kernel.name].append(kernel.time_range.end - (last_end or kernel.time_range.start))
            last_end = kernel.time_range.end
        print(f"{self._name} at batch {self._batch}, µs in each launch of Strop's graph:")
        for name, each in times.items():
            print(f"  {sum(each):6.1f} in {name[:48]}: {' '.join(f'{us:.1f}' for us in each)}", flush=True)

    def _make_model(self) -> nn.Module:
        """Random weights, with statistics that suit them and no layer near zero, so that outputs mean something."""
        torch.manual_seed(0)
        with torch.device(self._device):
            model = torchvision.models.get_model(self._name).to(memory_format=torch.channels_last)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = None
            if isinstance(module, nn.Linear) and not module.weight.any():
                module.reset_parameters()
            if hasattr(module, "layer_scale"):
                module.layer_scale.fill_(0.5)
        model.train()(self._images(8))
        return model.eval()

    def _images(self, batch: int) -> Tensor:
        return torch.randn(batch, 3, 224, 224, device=self._device).contiguous(memory_format=torch.channels_last)

    def _captured(self, model: Callable[[Tensor], Tensor]) -> tuple[Callable[[], object], Tensor]:
        """A function that runs the model again, and the output."""
        for _ in range(3):
            y = model(self._x)
        if self._device == "cpu":
            return lambda: model(self._x), y
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model(self._x)
        graph.replay()
        return graph.replay, y

    def _time_us(self, run: Callable[[], object]) -> float:
        device, repeats = torch.get_device_module(self._device), 20 if self._device == "cuda" else 1
        device.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        device.synchronize()
        return (time.perf_counter() - start) / repeats * 1e6


_comparisons: dict[tuple[str, int], Comparison] = {}  # A worker has one.


def run_stage(stage: str, row: tuple[str, int], arguments: argparse.Namespace) -> Any:
    if row not in _comparisons:
        _comparisons[row] = Comparison(*row, arguments)
    options = strop.options(engines=arguments.engines, kernel_set=arguments.kernel_set, budget=arguments.budget)
    with torch.no_grad(), options:
        return getattr(_comparisons[row], stage)()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", default=CONVOLUTIONAL + OTHERS)
    parser.add_argument("--batches", nargs="+", type=int, default=[32, 1])
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--budget", type=int, help="the configs that a layer's search tries in each family")
    parser.add_argument("--engines", choices=["native", "all"], default="native")
    parser.add_argument("--kernel-set", metavar="FILE", help="tune among these kernels alone")
    parser.add_argument("--kernels", action="store_true", help="end with the time of each of Strop's launches on a GPU")
    return parser.parse_args()


def main() -> None:
    arguments, start = parse_arguments(), time.monotonic()
    rows = [(name, batch) for name in arguments.models for batch in arguments.batches]
    cores = len(os.sched_getaffinity(0))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(cores, 2 * -(-cores // len(rows)))))
    context = multiprocessing.get_context("spawn")
    workers = {row: ProcessPoolExecutor(1, context) for row in rows}
    failed = set()

    def begin(stage: str, row: tuple[str, int]) -> Future[Any]:
        return workers[row].submit(run_stage, stage, row, arguments)

    def finish(stage: str, row: tuple[str, int], future: Future[Any] | None = None) -> Any:
        """A row that fails does not cost the others their results."""
        if row in failed:
            return None
        try:
            return (future or begin(stage, row)).result()
        except Exception:
            failed.add(row)
            traceback.print_exc()
            return None
        finally:
            outcome = "failed" if row in failed else "done"
            print(f"[{time.monotonic() - start:3.0f} s] {row[0]} at batch {row[1]}: {stage} {outcome}", file=sys.stderr)

    compilations = {begin("compile", row): row for row in rows}
    for future in as_completed(compilations):
        finish("compile", compilations[future], future)
        finish("tune", compilations[future])
    results = {row: finish("compare", row) for row in rows}
    if speeds := [speed for (name, _), speed in results.items() if speed and name in CONVOLUTIONAL]:
        mean, worst = statistics.geometric_mean(speeds), min(speeds)
        print(f"{len(speeds)} convolutional rows: geometric mean {mean:.2f}x, worst {worst:.2f}x", flush=True)
    for row in rows if arguments.kernels else []:
        finish("list_kernels", row)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
