"""Draws benchmarks' speed against the vendor as one SVG chart, for light and dark pages alike.

    strop bench bench/workloads/conv.csv --tune --json > conv.json
    python3 bench/chart.py conv.json gemm.json merge.json > chart.svg

Each file is a suite. A bar is the geometric mean of a suite or of one of its classes, and a dot is a row.
"""

import argparse
import json
import math
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

Row = dict[str, Any]

SUITES = {
    "conv": "Convolution",
    "conv_backward": "Gradients",
    "conv_other": "Other convolutions",
    "conv_wide_images": "Large images",
    "gemm_mid": "Mid-sized GEMM",
    "cpu_conv": "Convolution",
    "cpu_gemm": "GEMM",
    "gemm": "GEMM",
    "merge": "Merge",
}
VENDORS = {"cublas": "cuBLASLt", "cub": "CUB", "cudnn": "cuDNN", "onednn": "oneDNN"}
SMALLEST_CLASS = 3  # The rows of a smaller one show only on their suite's line.

WIDTH, LEFT, RIGHT, TOP = 760, 280, 690, 54
LINE, GAP = 19, 9
INK, FASTER, SLOWER = "#78808b", "#2f81f7", "#d9730d"


@dataclass(frozen=True)
class Line:
    label: str
    ratios: list[float]
    vendor: str = ""  # Only a suite's own line has one.


def shape_of(row: Row, operand: str) -> list[int]:
    """A key reads `gemm a=f16[2,3|3,1]@16 ...`."""
    found = re.search(rf" {operand}=\w+\[([\d,]*)\|", row["key"])
    return [int(size) for size in found[1].split(",")] if found else []


def class_of(row: Row, mixed_types: bool) -> str:
    operation: str = row["op"]
    if operation == "merge":
        return "keys and values" if shape_of(row, "values") else "keys alone"
    if operation == "gemm":
        return "up to 128 rows" if shape_of(row, "d")[-2] <= 128 else "more than 128 rows"
    if operation != "conv":
        names = {"conv_backward_data": "data", "conv_backward_weight": "weights", "conv_transpose": "transposed"}
        return names.get(operation, operation)
    channels = shape_of(row, "x")[1]
    _, group_channels, *taps = shape_of(row, "w")
    if len(taps) != 2:
        return f"{len(taps)}-D"
    if mixed_types and row["dtype"] == "f32":
        return "f32 and TF32"
    if row["layout"] == "nchw":
        return "channels first"
    if group_channels != channels:
        return "grouped and depthwise"
    if channels <= 4:
        return "stems"
    return "1×1" if taps == [1, 1] else "3×3 and larger"


def lines_of(path: Path, benchmark: dict[str, Any]) -> Iterator[Line]:
    classes: dict[str, list[float]] = {}
    vendors: set[str] = set()
    mixed_types = any(row.get("dtype") != "f32" for row in benchmark["rows"])
    for row in benchmark["rows"]:
        if not row.get("verified"):
            sys.exit(f"{path}: {row['name']} is not verified")
        if not row.get("peer_us") or row.get("peer_starved"):
            print(f"{path}: {row['name']} is left out, as it has no vendor's time", file=sys.stderr)
            continue
        classes.setdefault(class_of(row, mixed_types), []).append(row["peer_us"] / row["us"])
        vendors.add(next((name for key, name in VENDORS.items() if row["peer_kernel"].startswith(key)), "the vendor"))
    if not classes:
        sys.exit(f"{path}: no row has a vendor's time")
    suite = Path(benchmark["workload"][0] if len(benchmark["workload"]) == 1 else path).stem
    ratios = [ratio for members in classes.values() for ratio in members]
    yield Line(SUITES.get(suite, suite), ratios, ", ".join(sorted(vendors)))
    for label, members in sorted(classes.items()):
        if SMALLEST_CLASS <= len(members) < len(ratios):
            yield Line(label, members)


def text(x: float, y: float, markup: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}"{attributes}>{markup}</text>'


def draw(lines: Sequence[Line], model: str) -> Iterator[str]:
    logs = [math.log2(ratio) for line in lines for ratio in line.ratios]
    low, high = min(-1, *logs) - 0.08, max(1, *logs) + 0.08
    bottom = TOP + sum(LINE + GAP * bool(line.vendor) for line in lines) + GAP // 2

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    title = escape(f"Strop's own kernels against the vendor's, on {model}")
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + 26}" role="img" '
        f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12.5" fill="{INK}">'
    )
    yield f"<title>{title}</title>"
    yield text(8, 14, title, ' font-size="15" font-weight="600"')
    yield text(8, 35, "Right of 1× is faster. A bar is a geometric mean, and a dot is one problem.")
    for power in range(math.ceil(low), math.floor(high) + 1):
        x = x_of(2.0**power)
        yield f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{INK}" opacity="{0.25 if power else 1}"/>'
        yield text(x, bottom + 11, f"{2.0**power:.3g}×", ' text-anchor="middle"')

    y = TOP - LINE / 2
    for line in lines:
        y += LINE + GAP * bool(line.vendor)
        mean = statistics.geometric_mean(line.ratios)
        weight = ' font-weight="600"' if line.vendor else ""
        against = f' <tspan font-weight="400">vs {escape(line.vendor)}</tspan>' if line.vendor else ""
        yield text(8 if line.vendor else 22, y, escape(line.label) + against, weight)
        yield text(LEFT - 18, y, str(len(line.ratios)), ' text-anchor="end" font-size="11"')
        yield text(WIDTH - 8, y, f"{mean:.2f}×", ' text-anchor="end"' + weight)
        start, end = sorted((x_of(1), x_of(mean)))
        yield (
            f'<rect x="{start:.1f}" y="{y - 7:.1f}" width="{end - start:.1f}" height="14" '
            f'fill="{FASTER if mean >= 1 else SLOWER}" opacity="{0.5 if line.vendor else 0.28}"/>'
        )
        for index, ratio in enumerate(sorted(line.ratios)):
            jitter = 9 * (index * 0.618 % 1 - 0.5)
            colour = FASTER if ratio >= 1 else SLOWER
            yield f'<circle cx="{x_of(ratio):.1f}" cy="{y + jitter:.1f}" r="1.7" fill="{colour}"/>'
    yield text(LEFT - 18, bottom + 11, "problems", ' text-anchor="end" font-size="11"')
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="what `strop bench --json` printed")
    lines: list[Line] = []
    models: set[str] = set()
    for path in parser.parse_args().files:
        try:
            benchmark = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            sys.exit(f"{path}: {error}")
        if not isinstance(benchmark, dict) or benchmark.get("format") != "strop-benchmark":
            sys.exit(f"{path}: it is not the output of `strop bench --json`")
        models.add(benchmark["model"])
        lines += lines_of(path, benchmark)
    if len(models) > 1:
        sys.exit(f"the files are from different devices: {', '.join(sorted(models))}")
    sys.stdout.buffer.write("".join(f"{element}\n" for element in draw(lines, models.pop())).encode())


if __name__ == "__main__":
    main()
