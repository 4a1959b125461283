"""The results of one search: their metrics and costs, their cache, and what is printed of them."""

import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._search import Config
from .cache import Cache
from .source import evaluated


def is_number(value: object) -> bool:
    """Older caches give a failure the time 1e20."""
    return isinstance(value, numbers.Real) and abs(float(value)) < 1e20


def result_of(config: Config, measurement: _core.Measurement, check: str) -> Config:
    if not measurement.ok:
        kind = "Compilation" if measurement.outcome == "build_failed" else "Runtime"
        return config | {"time": f"{kind}FailedConfig", "outcome": measurement.outcome, "reason": measurement.reason}
    return config | {"time": measurement.us / 1e3, "times": [measurement.us / 1e3], "check": check}


class Results:
    def __init__(self, metrics: Mapping[str, Any], objective: str, maximises: bool, cache: Cache | None) -> None:
        self.metrics, self.objective, self.maximises, self.cache = metrics, objective, maximises, cache
        self.by_config: dict[str, Config] = {}

    def add(self, config: Config, result: Config, is_new: bool) -> float:
        """Gives its cost. It reaches the cache even if a metric raises."""
        self.by_config[repr(config)] = result
        try:
            return self._score(result)
        finally:
            if is_new and self.cache:
                self.cache.put(config, result)

    def _score(self, result: Config) -> float:
        if "__error__" in result or not is_number(result.get("time", result.get(self.objective))):
            result.setdefault("time", result.get("__error__", result.get(self.objective)))
            return math.inf
        for name, metric in self.metrics.items():
            result[name] = evaluated(metric, result)
        if self.objective not in result:
            raise ValueError(f"objective is '{self.objective}', but a result has only {list(result)}")
        return self.cost(result)

    def cost(self, result: Config) -> float:
        if not is_number(result.get("time", 0)) or not is_number(score := result.get(self.objective)):
            return math.inf
        return -float(score) if self.maximises else float(score)  # type: ignore[arg-type]

    def best(self) -> Config | None:
        best = min(self.by_config.values(), key=self.cost, default=None)
        return best if best is not None and self.cost(best) < math.inf else None

    def line(self, names: list[str], result: Config) -> str:
        shown = [name for name in dict.fromkeys([*names, "time", self.objective, *self.metrics]) if name in result]
        values = {name: f"{result[name]:.4g}" if isinstance(result[name], float) else result[name] for name in shown}
        if is_number(result.get("time")):
            values["time"] += " ms"
        return ", ".join(f"{name}={value}" for name, value in values.items())


class Progress:
    """A bar on a terminal's last line."""

    def __init__(self, total: int, quiet: bool) -> None:
        self._total, self._quiet, self._done = max(total, 1), quiet, 0
        self._draws = not quiet and sys.stderr.isatty()

    def print(self, line: str | None, steps: int = 1) -> None:
        self.clear()
        if line is not None and not self._quiet:
            print(line, flush=True)
        self._done += steps
        if self._draws:
            bar = "#" * min(30, 30 * self._done // self._total)
            print(f"[{bar:<30}] {self._done} of {self._total}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._draws:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
