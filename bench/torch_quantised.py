"""Products in 8 and 4 bits, and those of experts, beside PyTorch's on a GPU.

PYTHONPATH=build/python python bench/torch_quantised.py [--tune] [--workload FILE] [PATTERN...]

The peers are `_scaled_mm`, `_int_mm` and `_grouped_mm`, and for 4-bit weights cuBLAS in bf16. The timing is that of
torch_layers.py, over copies of the weights. The difference is that from the peer's result, by their norms.
"""

import argparse
import collections
import csv
import fnmatch
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_layers import ROUNDS, Layer, timer

import strop


class Contest(NamedTuple):
    ours: Layer
    weights: Tensor
    theirs: Layer
    their_weights: Tensor


def normal(*shape: int, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).to(dtype)


def scales(*shape: int) -> Tensor:
    return torch.rand(shape, device="cuda") + 0.5


def fp8(m: int, n: int, k: int, kind: str) -> Contest:
    a, w = normal(m, k, dtype=torch.float8_e4m3fn), normal(n, k, dtype=torch.float8_e4m3fn)
    if kind == "1x128":
        of_a, of_b = scales(m, k // 128), scales(n // 128, k // 128).T
    else:
        of_a, of_b = (scales(m, 1), scales(1, n)) if kind == "row" else (scales(), scales())
    by_columns = of_a.T.contiguous().T if kind == "1x128" else of_a
    return Contest(
        lambda w: strop.gemm(a, w.T, a_scale=of_a, b_scale=of_b, out_dtype=torch.bfloat16),
        w,
        lambda w: torch._scaled_mm(a, w.T, by_columns, of_b, out_dtype=torch.bfloat16),
        w,
    )


def int8(m: int, n: int, k: int) -> Contest:
    a, w = (torch.randint(-128, 128, (lines, k), device="cuda", dtype=torch.int8) for lines in (m, n))
    return Contest(lambda w: strop.gemm(a, w.T), w, lambda w: torch._int_mm(a, w.T), w)


def int4(m: int, n: int, k: int) -> Contest:
    a, of_groups = normal(m, k), scales(n, k // 128).bfloat16()
    packed = torch.randint(0, 256, (n, k // 2), device="cuda", dtype=torch.uint8)
    codes = torch.stack([packed & 15, packed >> 4], -1).view(n, -1, 128)
    whole = ((codes.bfloat16() - 8) * of_groups[..., None]).view(n, k)
    return Contest(lambda w: strop.gemm(a, strop.Int4Weights(w, of_groups)), packed, lambda w: a @ w.T, whole)


def experts(m: int, n: int, k: int, groups: int) -> Contest:
    a, w = normal(m, k), normal(groups, n, k)
    choices = torch.multinomial(torch.rand(groups) ** 2 + 0.05, m, replacement=True)
    ends = choices.bincount(minlength=groups).cumsum(0).int().cuda()
    return Contest(lambda w: strop.grouped_gemm(a, w.mT, ends), w, lambda w: torch._grouped_mm(a, w.mT, ends), w)


def contest_of(cells: dict[str, str]) -> tuple[str, Contest]:
    m, n, k = (int(cells[size]) for size in "mnk")
    if cells["groups"]:
        return "experts", experts(m, n, k, int(cells["groups"]))
    if cells["b_dtype"]:
        return "4 bits, " + ("m <= 16" if m <= 16 else "m >= 1024" if m >= 1024 else "between"), int4(m, n, k)
    return ("int8", int8(m, n, k)) if cells["dtype"] == "i8" else ("fp8", fp8(m, n, k, cells["a_scale"]))


def copies(weights: Tensor) -> list[Tensor]:
    count = math.ceil(4 * torch.cuda.get_device_properties().L2_cache_size / weights.nbytes)
    return [weights.clone() for _ in range(count)] * math.ceil(8 / count)


def measure(name: str, contest: Contest, selects: list[str]) -> dict[str, float]:
    """The peer's time is missing where it takes no such problem."""
    timers, weights = {}, copies(contest.weights)
    for select in selects:
        with strop.options(select=select, engines="native"):
            result = contest.ours(contest.weights).float()
            timers[select] = timer(contest.ours, weights)
    try:
        expected = contest.theirs(contest.their_weights).float()
        timers["peer"] = timer(
            contest.theirs, weights if contest.their_weights is contest.weights else copies(contest.their_weights)
        )
    except (RuntimeError, ValueError):
        expected = result * math.nan
    rounds = ([run() for run in timers.values()] for _ in range(ROUNDS))
    times = dict(zip(timers, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    peer = times.get("peer", math.nan)
    columns = (f"{times[each]:9.1f} {peer / times[each]:5.2f}x" for each in selects)
    print(f"{name:28}{peer:9.1f}", *columns, f"{(result - expected).norm() / expected.norm():9.1e}", flush=True)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="only the rows with these names")
    parser.add_argument("--workload", type=Path, default=Path(__file__).parent / "workloads/gemm_quantised.csv")
    parser.add_argument("--tune", action="store_true", help="also time the tuned kernels")
    options = parser.parse_args()
    selects = ["heuristic", "tune"] if options.tune else ["heuristic"]
    with options.workload.open() as file:
        rows = [
            row for row in csv.DictReader(file) if any(fnmatch.fnmatch(row["name"], each) for each in options.patterns)
        ]

    print(
        f"PyTorch {torch.__version__}; the peer's µs; Strop's µs and speed with {' and '.join(selects)}; the difference"
    )
    torch.manual_seed(0)
    kinds = collections.defaultdict(list)
    for cells in rows:
        kind, contest = contest_of(cells)
        kinds[kind].append(measure(cells["name"], contest, selects))
    for kind, times in kinds.items():
        for select in selects:
            if speeds := [each["peer"] / each[select] for each in times if "peer" in each]:
                mean = statistics.geometric_mean(speeds)
                print(f"{kind}, {select}: {mean:.2f}x over {len(speeds)}, at worst {min(speeds):.2f}x")
        if options.tune:
            share = statistics.geometric_mean(each["tune"] / each["heuristic"] for each in times)
            print(f"{kind}: untuned calls reach {share:.2f} of the tuned speed")


if __name__ == "__main__":
    main()
