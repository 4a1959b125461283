"""Tunes a merge's block size and items for each thread, for several types of key, and writes the winners as a header.

python examples/search/tune_merge.py merge_config.h
"""

import argparse
from pathlib import Path

import numpy as np

import strop

KEYS = {"int": np.int32, "long": np.int64, "float": np.float32}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("header", type=Path)
parser.add_argument("--size", type=int, default=1 << 20, help="of each input")
parser.add_argument("--budget", type=int, default=16, help="the configs to try for each type")
options = parser.parse_args()

on_gpu = "cuda:0" in strop.devices()
generator = np.random.default_rng(0)
lines = ["#pragma once", "", "template <class Key> struct MergeConfig;"]
for key, dtype in KEYS.items():
    a, b = np.sort(generator.integers(1 << 20, size=(2, options.size)).astype(dtype))
    merged = np.sort(np.concatenate([a, b]))
    _, environment = strop.tune_kernel(
        "merge",
        Path(__file__).with_name("merge.cu"),
        merged.size,
        [np.zeros_like(merged), a, b, np.int32(options.size)],
        {"block_size_x": [64, 128, 256, 512] if on_gpu else [1], "items_per_thread": [1, 3, 7, 11, 15, 23, 63]},
        grid_div_x=["block_size_x", "items_per_thread"],
        restrictions=["block_size_x * items_per_thread <= 8192"],
        answer=[merged, None, None, None],
        lang="CUDA" if on_gpu else "C++",
        compiler_options=[f"-DKEY={key}"],
        metrics={"GB/s": f"2 * {merged.nbytes} / time / 1e6"},
        strategy="bayes_opt",
        strategy_options={"max_fevals": options.budget},
    )
    best = environment["best_config"]
    fields = f"block_size = {best['block_size_x']}, items_per_thread = {best['items_per_thread']}"
    lines.append(f"template <> struct MergeConfig<{key}> {{ static constexpr int {fields}; }};")
options.header.write_text("\n".join(lines) + "\n")
