"""Norms, pooling, resizing and indexing beside PyTorch, and an image decoder's block as a graph.

PYTHONPATH=build/python python bench/torch_layers.py [--tune] [--device cpu] [NAME...]

On a GPU the layers are in f16 and the block in bf16. Each contender is a captured graph, whose calls rotate through
inputs and outputs that together are four times the size of L2. On a CPU they are in f32, the peer is eager PyTorch
alone, and the clock times them. Contenders alternate, and a time is the median of the rounds.
"""

import argparse
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import strop

ROUNDS = 15
Layer = Callable[[Tensor], Tensor]


class Row(NamedTuple):
    name: str
    stored_shape: tuple[int, ...]  # An image has its channels last.
    ours: Layer
    theirs: Layer


def layers(device: str, dtype: torch.dtype) -> Iterator[Row]:
    def vectors(size: int) -> tuple[Tensor, Tensor]:
        return torch.randn(size, device=device, dtype=dtype), torch.randn(size, device=device, dtype=dtype)

    def layer_norm(*shape: int) -> Row:
        w, b = vectors(shape[1])
        return Row(
            "layer_norm", shape, lambda x: strop.layer_norm(x, w, b), lambda x: functional.layer_norm(x, w.shape, w, b)
        )

    def rms_norm(*shape: int) -> Row:
        w, _ = vectors(shape[1])
        return Row(
            "rms_norm", shape, lambda x: strop.rms_norm(x, w), lambda x: functional.rms_norm(x, w.shape, w, 1e-6)
        )

    def group_norm(*shape: int) -> Row:
        w, b = vectors(shape[3])
        return Row(
            "group_norm",
            shape,
            lambda x: strop.group_norm(x, 32, w, b, activation="silu"),
            lambda x: functional.silu(functional.group_norm(x, 32, w, b)),
        )

    yield from (
        layer_norm(6304, 768),
        layer_norm(100352, 96),
        layer_norm(197, 768),
        rms_norm(8192, 4096),
        rms_norm(16, 4096),
    )
    for shape in (16384, 1000), (16, 128256):
        yield Row("softmax", shape, strop.softmax, lambda x: x.softmax(-1))
    yield from (group_norm(1, 512, 512, 128), group_norm(1, 128, 128, 512), group_norm(2, 32, 32, 1280))
    yield Row(
        "max_pool",
        (32, 112, 112, 64),
        lambda x: strop.pool(x, "max", 3, stride=2, padding=1),
        lambda x: functional.max_pool2d(x, 3, 2, 1),
    )
    yield Row(
        "global_average_pool",
        (32, 56, 56, 144),
        lambda x: strop.pool(x, "average", size=1),
        lambda x: functional.adaptive_avg_pool2d(x, 1),
    )
    yield Row(
        "nearest",
        (1, 256, 256, 256),
        lambda x: strop.resize(x, 512),
        lambda x: functional.interpolate(x, scale_factor=2),
    )
    yield Row(
        "bilinear",
        (8, 64, 64, 256),
        lambda x: strop.resize(x, 128, "linear"),
        lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
    )


def moves(device: str) -> Iterator[Row]:
    tokens, rows = torch.randint(8192, (4096,), device=device), torch.randperm(2048, device=device)[:512]
    yield Row("embedding", (8192, 1024), lambda x: strop.gather(x, tokens), lambda x: functional.embedding(tokens, x))
    yield Row(
        "scatter",
        (16, 2048, 128),
        lambda x: strop.scatter(x, rows, x[:, :512], 1),
        lambda x: x.index_copy(1, rows, x[:, :512]),
    )
    yield Row(
        "pad",
        (4, 128, 128, 64),
        lambda x: strop.pad(x, (1, 1), mode="reflect"),
        lambda x: functional.pad(x, (1, 1, 1, 1), "reflect"),
    )
    yield Row("roll", (32, 3136, 96), lambda x: strop.pad(x, (3, 0), (-3, 0), mode="wrap"), lambda x: x.roll(3, 1))
    yield Row("cumsum", (2048, 2048), strop.cumsum, lambda x: x.cumsum(-1))

    @functools.cache
    def turning(dtype: torch.dtype) -> strop.GraphPlan:
        graph = strop.Graph()
        graph.output("y", -graph.input("x", image((32, 56, 56, 64), device, dtype)), layout="row_major")
        return graph.build()

    yield Row("channels_first", (32, 56, 56, 64), lambda x: turning(x.dtype)(x=x)["y"], lambda x: x.contiguous().neg_())


def decoder_block(dtype: torch.dtype) -> Row:
    """Twice a group norm, SiLU and a 3x3 convolution, and then the residual."""
    pairs = [(torch.nn.GroupNorm(32, 128), torch.nn.SiLU(), torch.nn.Conv2d(128, 128, 3, padding=1)) for _ in range(2)]
    block = (
        torch.nn.Sequential(*pairs[0], *pairs[1])
        .to("cuda", dtype, memory_format=torch.channels_last)
        .requires_grad_(False)
    )

    @functools.cache
    def plan() -> strop.GraphPlan:
        graph = strop.Graph()
        y = x = graph.input("x", image((1, 512, 512, 128), "cuda", dtype))
        for index, (norm, _, conv) in enumerate(pairs):
            y = graph.group_norm(
                y, 32, graph.constant(f"scale{index}", norm.weight), graph.constant(f"shift{index}", norm.bias)
            )
            y = graph.conv(graph.activation(y, "silu"), graph.constant(f"w{index}", conv.weight), padding=1)
            y += graph.constant(f"bias{index}", conv.bias.view(-1, 1, 1))
        graph.output("y", y + x)
        return graph.build()

    return Row("decoder_block", (1, 512, 512, 128), lambda x: plan()(x=x)["y"], lambda x: x + block(x))


def image(stored_shape: tuple[int, ...], device: str, dtype: torch.dtype) -> Tensor:
    x = torch.randn(stored_shape, device=device, dtype=dtype)
    return x.permute(0, 3, 1, 2) if x.dim() == 4 else x


def timer(layer: Layer, inputs: list[Tensor]) -> Callable[[], float]:
    """Gives microseconds for one call."""

    def by_the_clock() -> float:
        layer(inputs[0])
        start = time.perf_counter()
        layer(inputs[0])
        return (time.perf_counter() - start) * 1e6

    if not inputs[0].is_cuda:
        return by_the_clock
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [layer(x) for x in inputs]

    def by_events() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / len(outputs)

    return by_events


def speed_of(row: Row, device: str, dtype: torch.dtype) -> float:
    x = image(row.stored_shape, device, dtype)
    contenders = [row.ours, row.theirs, *([torch.compile(row.theirs, dynamic=False)] if x.is_cuda else [])]
    ours, *theirs = (layer(x).float() for layer in contenders)
    if (error := (ours - theirs[-1]).norm() / ours.norm()) > 4 * torch.finfo(dtype).eps + 1e-4:
        raise RuntimeError(f"{row.name} differs from PyTorch's by {error:.2g}")
    sets = math.ceil(4 * torch.cuda.get_device_properties().L2_cache_size / x.nbytes) if x.is_cuda else 1
    inputs = [x.clone() for _ in range(min(max(sets, 8), 256) if x.is_cuda else 1)]
    timers = [timer(layer, inputs) for layer in contenders]
    times = [statistics.median(each) for each in zip(*([run() for run in timers] for _ in range(ROUNDS)), strict=True)]
    speed = min(times[1:]) / times[0]
    print(
        f"{row.name:20}{'x'.join(map(str, row.stored_shape)):15}",
        *(f"{us:9.1f}" for us in times),
        f"{speed:6.2f}x",
        flush=True,
    )
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these layers")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 16
    on_gpu = options.device == "cuda"
    dtype = torch.float16 if on_gpu else torch.float32
    moving = list(moves(options.device))
    rows = [(row, dtype) for row in (*layers(options.device, dtype), *moving)] + (
        [(decoder_block(torch.bfloat16), torch.bfloat16)] if on_gpu else []
    )

    peers = "eager and Inductor" if on_gpu else "eager"
    print(f"PyTorch {torch.__version__}; µs of Strop, {peers}, and the speed against the faster")
    classes: dict[str, list[float]] = {}
    with torch.no_grad(), strop.options(select="tune" if options.tune else "auto"):
        for row, its_dtype in rows:
            if row.name in (options.names or [row.name]):
                kind = row.name if row.name in ("group_norm", "decoder_block") else "the others"
                classes.setdefault("indexing" if row in moving else kind, []).append(
                    speed_of(row, options.device, its_dtype)
                )
    for kind, speeds in classes.items():
        print(f"{kind}: {statistics.geometric_mean(speeds):.2f}x over {len(speeds)}, at worst {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
