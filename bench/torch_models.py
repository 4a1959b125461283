"""torchvision's models under `backend="strop"`, beside eager mode and Inductor.

On a GPU everything is f16, channels-last and tuned, and is timed by replaying a CUDA graph. The contenders alternate.
Each result is printed as it comes, and Strop's and Inductor's caches let a second run go on where the first stopped.

PYTHONPATH=build/python python bench/torch_models.py [--models resnet50] [--batches 1] [--no-tune]
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import torch
import torchvision
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

import strop

# The first are held against the faster of folded eager mode and Inductor with freezing, the others against Inductor.
CONVOLUTIONAL = ["resnet50", "resnext50_32x4d", "mobilenet_v2"]
OTHERS = ["convnext_tiny", "vit_b_16"]
DEVICE, DTYPE = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.bfloat16)


def make_model(name: str) -> nn.Module:
    """Random weights, with statistics that suit them and a head that is not zero, so that outputs mean something."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name).to(DEVICE, memory_format=torch.channels_last)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
        if isinstance(module, nn.Linear) and not module.weight.any():
            module.reset_parameters()
    model.train()(make_images(8))
    return model.eval()


def make_images(batch: int) -> Tensor:
    return torch.randn(batch, 3, 224, 224, device=DEVICE).contiguous(memory_format=torch.channels_last)


def contenders(name: str, model: nn.Module, tune: bool) -> dict[str, Callable[[Tensor], Tensor]]:
    entries = {"strop": torch.compile(copy.deepcopy(model), backend="strop", dynamic=False, options={"tune": tune})}
    if name in CONVOLUTIONAL:
        entries["folded"] = fuse(model).to(memory_format=torch.channels_last)
        entries["frozen"] = torch.compile(copy.deepcopy(model), dynamic=False)
    else:
        entries["inductor"] = torch.compile(copy.deepcopy(model), dynamic=False)
    return entries


def captured(model: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Callable[[], object], Tensor]:
    """A function that runs the model again, and the output."""
    for _ in range(3):
        y = model(x)
    if DEVICE == "cpu":
        return lambda: model(x), y
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    graph.replay()
    return graph.replay, y


def time_us(run: Callable[[], object], repeats: int) -> float:
    device = torch.get_device_module(DEVICE)
    device.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    device.synchronize()
    return (time.perf_counter() - start) / repeats * 1e6


def compare(name: str, batch: int, tune: bool) -> float:
    """Prints a row, and returns Strop's speed over that of the fastest other."""
    torch.compiler.reset()
    exact, x = make_model(name), make_images(batch).to(DTYPE)
    model, expected = copy.deepcopy(exact).to(DTYPE), exact(x.float())
    entries = contenders(name, model, tune)  # A captured graph does not keep its model's weights alive.
    runs = {}
    for label, entry in entries.items():
        # Dynamo reads this setting too, so it cannot be one of Inductor's options.
        with torch._inductor.config.patch(freezing=label == "frozen"):
            runs[label] = captured(entry, x)
    error = (runs["strop"][1] - expected).norm() / (model(x) - expected).norm()
    rounds = [
        {label: time_us(run, 20 if DEVICE == "cuda" else 1) for label, (run, _) in runs.items()} for _ in range(15)
    ]
    times = {label: statistics.median(each[label] for each in rounds) for label in runs}
    speed = min(us for label, us in times.items() if label != "strop") / times["strop"]
    figures = ", ".join(f"{label} {us:.0f} µs" for label, us in times.items())
    print(f"{name} at batch {batch}: {speed:.2f}x ({figures}); error {error:.2f} of eager's")
    print(strop.torch.reports()[-1], flush=True)
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", default=CONVOLUTIONAL + OTHERS)
    parser.add_argument("--batches", nargs="+", type=int, default=[32, 1])
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--budget-seconds", type=float, help="for each layer's search")
    arguments = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE, DTYPE, "PyTorch", torch.__version__)
    with torch.no_grad(), strop.options(budget_seconds=arguments.budget_seconds):
        rows = [
            (name, compare(name, batch, arguments.tune)) for name in arguments.models for batch in arguments.batches
        ]
    if speeds := [speed for name, speed in rows if name in CONVOLUTIONAL]:
        print(
            f"convolutional models: geometric mean {statistics.geometric_mean(speeds):.2f}x, worst {min(speeds):.2f}x"
        )


if __name__ == "__main__":
    main()
