"""Holds the merges of `strop bench` against a device copy of the same bytes, timed as bench/torch_peer.py times.

python bench/merge_copy.py BENCH_JSON
"""

import argparse
import json
import statistics
from pathlib import Path

import torch
from torch_peer import SAMPLES, replay_us

SETS = 4


def copy_us(size: int) -> float:
    """The faster of the driver's copy and a kernel's. In a graph the driver leaves large ones to a slower engine."""
    sources = [torch.randint(1 << 30, (size // 4,), dtype=torch.int32, device="cuda") for _ in range(SETS)]
    targets = [torch.bitwise_not(source) for source in sources]
    times = []
    for copy in (lambda source, out: out.copy_(source), torch.bitwise_not):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for source, target in zip(sources, targets, strict=True):
                copy(source, out=target)
        times.append(statistics.median(replay_us(graph) for _ in range(SAMPLES)))
    return min(times) / SETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path, help="what `strop bench bench/workloads/merge.csv --json` printed")
    rows = json.loads(parser.parse_args().benchmark.read_text())["rows"]
    copies = {size: copy_us(int(size) // 2) for size in {row["bytes"] for row in rows}}  # Half are read, half written.
    ratios = {row["name"]: row["us"] / copies[row["bytes"]] for row in rows}
    print(f"{'name':12} {'merge µs':>9} {'copy µs':>9} {'ratio':>6}")
    for row in rows:
        print(f"{row['name']:12} {row['us']:9.1f} {copies[row['bytes']]:9.1f} {ratios[row['name']]:6.2f}")
    mean = statistics.geometric_mean(ratios.values())
    print(f"merges take {mean:.3f} of a copy's time over {len(rows)} rows, and {max(ratios.values()):.2f} at worst")


if __name__ == "__main__":
    main()
