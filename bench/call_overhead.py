"""The host time of a repeated small `strop.gemm`, and of `strop.torch.linear`, beside that of `torch.mm`.

PYTHONPATH=build/python python bench/call_overhead.py [DEVICE]
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import strop.torch

CALLS = 500  # Few enough that a GPU's queue does not fill.
ROUNDS = 101


def host_us(product: Callable[..., object], *tensors: torch.Tensor) -> float:
    if tensors[0].is_cuda:
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        product(*tensors)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu")
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    print(f"{device}, {dtype}, PyTorch {torch.__version__}\nsize  torch.mm µs  strop.gemm  strop.torch.linear")
    for size in (8, 16, 32, 64):
        a, b = torch.randn(2, size, size, device=device, dtype=dtype)
        calls = [(torch.mm, a, b), (strop.gemm, a, b), (strop.torch.linear, a, b.T)]
        rounds = [[host_us(*call) for call in calls] for _ in range(ROUNDS)]
        theirs, gemm, linear = map(statistics.median, zip(*rounds, strict=True))
        print(f"{size:4}  {theirs:11.2f}  {gemm / theirs:9.2f}x  {linear / theirs:17.2f}x")

    if device.type == "cpu":
        model, x = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(40))), torch.randn(8, 32)
        with torch.no_grad():
            models = model, torch.compile(model, backend="strop")
            rounds = [[host_us(each, x) for each in models] for _ in range(11)]
        eager, compiled = map(statistics.median, zip(*rounds, strict=True))
        print(f"40 linears of 32 by 32 on 8 rows: {compiled:.0f} µs compiled by Strop, {eager:.0f} µs in eager mode")


if __name__ == "__main__":
    main()
