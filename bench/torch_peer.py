"""Holds the peer of `strop bench` against PyTorch's bare convolutions with `cudnn.benchmark`.

python bench/torch_peer.py WORKLOAD BENCH_JSON [--device DEVICE] [--strop COMMAND]
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
MOST_SETS = 64
SAMPLES = 15

Row = dict[str, Any]
Call = Callable[[], object]


def random(shape: list[int], layout: str, dtype: str, device: torch.device) -> torch.Tensor:
    if not layout.endswith("c"):
        return torch.randn(shape, dtype=DTYPES[dtype], device=device)
    return torch.randn([shape[0], *shape[2:], shape[1]], dtype=DTYPES[dtype], device=device).movedim(-1, 1)


def call_of(row: Row, device: torch.device) -> Call:
    """The row's operation on fresh tensors. One of a single dimension gains a second, to keep its channels last."""
    axes, taps = ("dhw", "trs") if "d" in row else ("hw", "rs")
    stride, pad, dilation, extra = (
        [row.get(f"{column}_{axis}", neutral) for axis in axes]
        for column, neutral in (("stride", 1), ("pad", 0), ("dilation", 1), ("output_pad", 0))
    )
    transposed = row["op"] == "conv_transpose"
    outer, inner = (row["c"], row["k"]) if transposed else (row["k"], row["c"])
    x_shape = [row["n"], row["c"], *(row.get(axis, 1) for axis in axes)]
    w_shape = [outer, inner // row["groups"], *(row.get(tap, 1) for tap in taps)]
    x = random(x_shape, row["layout"], row["dtype"], device)
    w = random(w_shape, row["filter_layout"], row["dtype"], device)
    geometry = (stride, pad, dilation, transposed, extra, row["groups"])
    if "backward" not in row["op"]:
        return lambda: torch.ops.aten.convolution(x, w, None, *geometry)
    windows = zip(x_shape[2:], w_shape[2:], stride, pad, dilation, strict=True)
    pixels = [(size + 2 * p - d * (filter - 1) - 1) // s + 1 for size, filter, s, p, d in windows]
    dy = random([row["n"], row["k"], *pixels], row["out_layout"], row["dtype"], device)
    mask = [row["op"].endswith("data"), row["op"].endswith("weight"), False]
    return lambda: torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, mask)


def host_us(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def replay_us(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # Keeps the device busy while the host queues the rest.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def time_us(row: Row, size: float, device: torch.device) -> float:
    """`size` is the bytes of one set of tensors."""
    torch.backends.cudnn.allow_tf32 = bool(row["tf32"])
    calls = [call_of(row, device)]
    calls[0]()  # Chooses the algorithm.
    if device.type != "cuda":
        return statistics.median(host_us(calls[0]) for _ in range(3))
    sets = int(2 * torch.cuda.get_device_properties(device).L2_cache_size / size) + 1
    calls += [call_of(row, device) for _ in range(min(max(sets, 4), MOST_SETS) - 1)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [call() for call in calls]  # Kept, so that they rotate too.
    return statistics.median(replay_us(graph) for _ in range(SAMPLES)) / len(outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("benchmark", type=Path, help="what `strop bench WORKLOAD --json` printed")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--strop", default=Path(__file__).parents[1] / "build/bin/strop")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    rows = json.loads(subprocess.check_output([options.strop, "list", options.workload, "--json"]))["problems"]
    results = {result["name"]: result for result in json.loads(options.benchmark.read_text())["rows"]}

    print(f"{options.device}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print(f"{'name':32} {'PyTorch µs':>11} {'peer µs':>11} {'ratio':>6}")
    ratios = []
    for row in rows:
        result = results.get(row["name"], {})
        if not result.get("peer_us"):
            print(f"{row['name']:32} has no peer")
            continue
        us = time_us(row, result["bytes"], options.device)
        ratios.append(us / result["peer_us"])
        print(f"{row['name']:32} {us:11.2f} {result['peer_us']:11.2f} {ratios[-1]:6.2f}", flush=True)
    if ratios:
        print(f"PyTorch takes {statistics.geometric_mean(ratios):.3f} of the peer's time over {len(ratios)} rows")


if __name__ == "__main__":
    main()
