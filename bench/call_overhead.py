"""The host time of a repeated small `strop.gemm` beside that of `torch.mm`.

PYTHONPATH=build/python python bench/call_overhead.py [DEVICE]
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import strop

CALLS = 500  # Few enough that a GPU's queue does not fill.
ROUNDS = 101


def host_us(product: Callable[..., object], a: torch.Tensor, b: torch.Tensor) -> float:
    if a.is_cuda:
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        product(a, b)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu")
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    print(f"{device}, {dtype}, PyTorch {torch.__version__}\nsize  strop.gemm µs  torch.mm µs  ratio")
    for size in (8, 16, 32, 64):
        a, b = torch.randn(2, size, size, device=device, dtype=dtype)
        rounds = [(host_us(strop.gemm, a, b), host_us(torch.mm, a, b)) for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{size:4}  {ours:13.2f}  {theirs:11.2f}  {ours / theirs:5.2f}")


if __name__ == "__main__":
    main()
