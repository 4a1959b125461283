"""Blocks of real models as graphs, beside `torch.compile` and beside the same graph with nothing fused.

PYTHONPATH=build/python python bench/torch_blocks.py [--tune] [--explain] [NAME...]

It needs a GPU. All is in bf16 with constant weights, which PyTorch freezes, and is timed as in torch_layers.py.
"""

import argparse
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_layers import ROUNDS, timer

import strop
from strop import Graph, Node


class Block(NamedTuple):
    name: str
    x: Tensor
    layers: nn.ModuleList
    theirs: Callable[..., Tensor]  # Takes x and the layers.
    ours: Callable[..., Node]  # Takes the graph, x, and for each layer a function that adds it.


def add_layer(graph: Graph, name: str, layer: nn.Module, x: Node) -> Node:
    weight, *bias = (graph.constant(f"{name}.{role}", values) for role, values in layer.named_parameters())
    if isinstance(layer, nn.GroupNorm):
        return graph.group_norm(x, layer.num_groups, weight, *bias)
    if isinstance(layer, nn.Conv2d):
        return graph.conv(x, weight, padding=layer.padding) + graph.reshape(bias[0], (-1, 1, 1))
    return x @ graph.transpose(weight, (1, 0))


def blocks() -> Iterator[Block]:
    def block(
        name: str, x: Tensor, layers: list[nn.Module], theirs: Callable[..., Tensor], ours: Callable[..., Node]
    ) -> Block:
        on_gpu = nn.ModuleList(layers).to("cuda", torch.bfloat16).requires_grad_(False)
        if x.dim() == 4 and x.stride(1) == 1:
            on_gpu.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Block(name, x.to("cuda", torch.bfloat16), on_gpu, theirs, ours)

    def image(*shape: int) -> Tensor:
        return torch.randn(shape).contiguous(memory_format=torch.channels_last)

    for rows in 1, 16, 2048:
        yield block(
            "gated_mlp",
            torch.randn(rows, 2048),
            [nn.Linear(2048, 5632, False), nn.Linear(2048, 5632, False), nn.Linear(5632, 2048, False)],
            lambda x, gate, up, down: x + down(functional.silu(gate(x)) * up(x)),
            lambda graph, x, gate, up, down: x + down(graph.activation(gate(x), "silu") * up(x)),
        )
    for shape, filters in ((32, 144, 56, 56), 24), ((32, 672, 14, 14), 112):
        yield block(
            "excitation",
            image(*shape),
            [nn.Conv2d(shape[1], 32, 1), nn.Conv2d(32, shape[1], 1), nn.Conv2d(shape[1], filters, 1)],
            lambda x, down, up, out: out(x * up(functional.silu(down(x.mean((2, 3), keepdim=True)))).sigmoid()),
            lambda graph, x, down, up, out: out(
                x * graph.activation(up(graph.activation(down(graph.pool(x, "average", size=1)), "silu")), "sigmoid")
            ),
        )
    yield block(
        "upsampling",
        image(1, 256, 256, 256),
        [nn.Conv2d(256, 256, 3, padding=1)],
        lambda x, conv: conv(functional.interpolate(x, scale_factor=2)),
        lambda graph, x, conv: conv(graph.resize(x, 512)),
    )
    for name, x in (
        ("conv_norm_conv", image(1, 128, 512, 512)),
        ("conv_norm_conv", image(1, 512, 64, 64)),
        ("channels_first", torch.randn(32, 128, 56, 56)),
    ):
        yield block(
            name,
            x,
            [
                nn.Conv2d(x.shape[1], x.shape[1], 3, padding=1),
                nn.GroupNorm(32, x.shape[1]),
                nn.Conv2d(x.shape[1], x.shape[1], 3, padding=1),
            ],
            lambda x, first, norm, second: second(functional.silu(norm(first(x)))),
            lambda graph, x, first, norm, second: second(graph.activation(norm(first(x)), "silu")),
        )


def graph_of(block: Block) -> Graph:
    graph = Graph()
    layers = (functools.partial(add_layer, graph, f"layer{at}", layer) for at, layer in enumerate(block.layers))
    graph.output("y", block.ours(graph, graph.input("x", block.x), *layers))
    return graph


def speed_of(block: Block, explain: bool) -> float:
    fused, unfused = (graph_of(block).build(fuse=fuse) for fuse in (True, False))
    torch._dynamo.reset()
    compiled = torch.compile(lambda x: block.theirs(x, *block.layers), dynamic=False, options={"freezing": True})
    contenders: list[Callable[[Tensor], Tensor]] = [lambda x: fused(x=x)["y"], lambda x: unfused(x=x)["y"], compiled]
    ours, _, theirs = (each(block.x).float() for each in contenders)
    if (error := (ours - theirs).norm() / ours.norm()) > 2 * torch.finfo(torch.bfloat16).eps:
        raise RuntimeError(f"{block.name} differs from PyTorch's by {error:.2g}")
    inputs = [block.x.clone() for _ in range(8)]
    timers = [timer(each, inputs) for each in contenders]
    times = [statistics.median(each) for each in zip(*([run() for run in timers] for _ in range(ROUNDS)), strict=True)]
    shape = "x".join(map(str, block.x.shape))
    print(
        f"{block.name:16}{shape:15}{fused.launches:3}",
        *(f"{us:9.1f}" for us in times),
        f"{times[2] / times[0]:6.2f}x",
        flush=True,
    )
    if explain:
        print(fused.explain())
    return times[2] / times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these blocks")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--explain", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__}; launches; µs fused, unfused and of Inductor; the speed against that")
    with torch.no_grad(), strop.options(select="tune" if options.tune else "auto"):
        speeds = [
            speed_of(block, options.explain) for block in blocks() if block.name in (options.names or [block.name])
        ]
    print(f"{statistics.geometric_mean(speeds):.2f}x over {len(speeds)}, at worst {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
