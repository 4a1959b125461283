"""The tuner, for any space and any objective."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from . import _core

Config: TypeAlias = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Trial:
    config: Config
    cost: float | None  # None if the config failed.


def search(
    parameters: Mapping[str, Iterable[int | float | str]],
    objective: Callable[[Config], float | None],
    *,
    restrictions: Iterable[str | Callable[[Config], object]] = (),
    strategy: Literal["auto", "exhaustive", "random", "dual_annealing", "genetic", "bayesian"] = "auto",
    budget: int | None = None,
    budget_seconds: float | None = None,
    seed: int = 0,
) -> list[Trial]:
    """Looks for the config of the lowest cost, and returns every trial: the best first and failures last.

    Args:
        parameters: The values that each may take.
        objective: Gives a config's cost, or None or NaN if it fails. An exception ends the search.
        restrictions: What a legal config satisfies: expressions over the parameters, or functions of the config.
        strategy: "auto" is exhaustive if the budget allows, else Bayesian.
        budget: The most configs to try; by default 200, or all if the search is exhaustive or has `budget_seconds`.
    """
    trials = []

    def measure(config: Config) -> float | None:
        result = objective(dict(config))
        cost = None if result is None or not math.isfinite(result) else float(result)
        trials.append(Trial(config, cost))
        return cost

    if budget is not None and budget < 0:
        raise ValueError(f"search: budget is {budget}, but cannot be negative")
    values = [(name, [_plain(name, value) for value in choices]) for name, choices in parameters.items()]
    space = _core.space(values, [restrictions] if isinstance(restrictions, str) else list(restrictions))
    _core.search(space, measure, strategy, _core.Budget(budget_seconds, budget), seed)
    return sorted(trials, key=lambda trial: math.inf if trial.cost is None else trial.cost)


def _plain(name: str, value: object) -> int | float | str:
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise TypeError(f"search: {name} has the value {value!r}, but takes only numbers and strings")
