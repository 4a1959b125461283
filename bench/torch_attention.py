"""Attention beside the fastest of PyTorch's back ends, on the rows of a workload.

PYTHONPATH=build/python python bench/torch_attention.py [--tune] [--device cpu] [--workload FILE] [NAME...]

On a GPU the peers are cuDNN's, the flash and the efficient back end. On a CPU the peer is PyTorch's own choice, and
the rows are in f32 with a batch of 1. The timing is that of torch_layers.py. The error is the root mean square against
f64 on some of the queries, divided by that of the fastest peer.
"""

import argparse
import contextlib
import csv
import math
import statistics
import warnings
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch_layers import ROUNDS, Layer, timer

import strop

BACK_ENDS = {
    "cuda": {
        "cudnn": SDPBackend.CUDNN_ATTENTION,
        "flash": SDPBackend.FLASH_ATTENTION,
        "efficient": SDPBackend.EFFICIENT_ATTENTION,
    },
    "cpu": {"flash": SDPBackend.FLASH_ATTENTION},
}


class Row:
    """Q, K and V lie one after the other in a flat tensor."""

    def __init__(self, cells: dict[str, str], device: str) -> None:
        self.name, self.causal, self.device = cells["name"], cells["causal"] == "1", device
        self.dtype = {"f16": torch.float16, "bf16": torch.bfloat16}.get(
            cells["dtype"] if device == "cuda" else "", torch.float32
        )
        batch, depth = int(cells["batch"]) if device == "cuda" else 1, int(cells["head_dim"])
        held = (batch, int(cells["kv_heads"]), int(cells["keys"]), depth)
        self.shapes = [(batch, int(cells["heads"]), int(cells["queries"]), depth), held, held]
        self.sizes = [math.prod(shape) for shape in self.shapes]

    def operands(self, flat: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = (part.view(shape) for part, shape in zip(flat.split(self.sizes), self.shapes, strict=True))
        return q, k, v

    def ours(self, select: str) -> Layer:
        def layer(flat: Tensor) -> Tensor:
            with strop.options(select=select):
                return strop.attention(*self.operands(flat), causal=self.causal)

        return layer

    def theirs(self, back_end: SDPBackend) -> Layer:
        def layer(flat: Tensor) -> Tensor:
            q, k, v = self.operands(flat)
            with sdpa_kernel(back_end):
                return scaled_dot_product_attention(q, k, v, is_causal=self.causal, enable_gqa=q.shape[1] != k.shape[1])

        return layer

    def error(self, flat: Tensor, y: Tensor) -> float:
        q, k, v = (each[:4].double() for each in self.operands(flat))
        exact = scaled_dot_product_attention(q[:, :, :512], k, v, is_causal=self.causal, enable_gqa=True)
        return float((y[:4, :, :512] - exact).norm())


def speeds_of(row: Row, selects: list[str]) -> list[float]:
    flat = torch.randn(sum(row.sizes), device=row.device, dtype=row.dtype)
    layers: dict[str, Layer] = {select: row.ours(select) for select in selects}
    errors = {name: row.error(flat, layer(flat)) for name, layer in layers.items()}
    for name, back_end in BACK_ENDS[row.device].items():
        with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):  # It has no such kernel.
            errors[name] = row.error(flat, row.theirs(back_end)(flat))
            layers[name] = row.theirs(back_end)
    sets = math.ceil(4 * torch.cuda.get_device_properties().L2_cache_size / flat.nbytes) if flat.is_cuda else 1
    inputs = [flat.clone() for _ in range(min(max(sets, 8), 256) if flat.is_cuda else 1)]
    timers = [timer(layer, inputs) for layer in layers.values()]
    rounds = ([run() for run in timers] for _ in range(ROUNDS))
    times = dict(zip(layers, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    peer = min(layers.keys() - set(selects), key=times.__getitem__)
    columns = (
        f"{times[each]:9.1f} {times[peer] / times[each]:5.2f}x {errors[each] / errors[peer]:5.2f}" for each in selects
    )
    print(f"{row.name:14}{peer:10}{times[peer]:9.1f}", *columns, flush=True)
    return [times[peer] / times[each] for each in selects]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these rows")
    parser.add_argument("--workload", type=Path, default=Path(__file__).parent / "workloads/attention.csv")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tune", action="store_true", help="also time the tuned kernels")
    options = parser.parse_args()
    selects: list[str] = ["heuristic", "tune"] if options.tune else ["heuristic"]
    with options.workload.open() as file:
        rows = [Row(cells, options.device) for cells in csv.DictReader(file)]

    print(f"PyTorch {torch.__version__}; the peer and its µs; Strop's µs, speed and error with", " and ".join(selects))
    speeds = [speeds_of(row, selects) for row in rows if row.name in (options.names or [row.name])]
    for select, column in zip(selects, zip(*speeds, strict=True), strict=True):
        print(f"{select}: {statistics.geometric_mean(column):.2f}x over {len(column)}, at worst {min(column):.2f}x")


if __name__ == "__main__":
    main()
