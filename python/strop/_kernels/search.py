"""One search for a kernel's best config: on its device, or in a cache."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._errors import Error, UnsupportedError
from .._frameworks import release_caches
from .._scope import current
from .._search import Config
from .arguments import Argument, arguments_of, on_host
from .cache import Cache
from .kernel import Kernel
from .results import Progress, Results, result_of
from .space import Space

STRATEGIES = {
    "brute_force": "exhaustive",
    "random_sample": "random",
    "bayes_opt": "bayesian",
    "genetic_algorithm": "genetic",
    "dual_annealing": "dual_annealing",
    "simulated_annealing": "dual_annealing",
}
STRATEGIES |= {name: name for name in ("auto", *STRATEGIES.values())}


@dataclasses.dataclass(frozen=True)
class Check:
    """What a config's outputs are held to."""

    answer: Sequence[Any] | None
    atol: float | None
    verify: Callable[..., Any] | None

    @property
    def name(self) -> str:
        if self.verify or (self.answer is not None and any(each is not None for each in self.answer)):
            return "verified"
        return "consistent with the default config" if self.answer is None else "unchecked"

    def fill(self, script: _core.ScriptedKernel, arguments: Sequence[Argument], count: int) -> None:
        if self.answer is not None and not self.verify and len(self.answer) != count:
            raise ValueError(f"answer has {len(self.answer)} items, but there are {count} arguments")
        compares = self.answer is None and not self.verify
        answers = [*(self.answer if self.answer is not None and not self.verify else ()), *[None] * len(arguments)]
        for each, answer in zip(arguments, answers, strict=False):
            if each.is_scalar:
                continue
            data, is_real = each.bytes_of(each.given), "float" in each.type
            if answer is not None:
                atol = self.atol if self.atol is not None else 1e-6 if is_real else 0
                script.fill(each.name, data, each.bytes_of(answer), True, atol, 1e-5 if is_real else 0)
            else:
                has_nan = compares and is_real and bool(np.isnan(on_host(each.given)).any())
                script.fill(each.name, data, None, compares and not has_nan, self.atol, None)

    def passes(self, kernel: Kernel, config: Config, given: Sequence[Any]) -> bool:
        """The worker has run this config already, so it does not crash."""
        if not self.verify:
            return True
        takes_atol = len(inspect.signature(self.verify).parameters) > 2
        atol = {"atol": 1e-6 if self.atol is None else self.atol} if takes_atol else {}
        return bool(self.verify(self.answer, kernel.run_on_copies(config, given), **atol))


class Search:
    def __init__(
        self, space: Space, results: Results, strategy: str | None, options: Mapping[str, Any], seed: int | None
    ) -> None:
        name = "brute_force" if strategy is None else strategy
        if not isinstance(name, str) or name not in STRATEGIES:
            raise UnsupportedError(f"strategy is {strategy!r}, but Strop has {', '.join(STRATEGIES)}")
        if unknown := options.keys() - {"max_fevals", "time_limit", "fraction"}:
            raise UnsupportedError(
                f"strategy_options has {sorted(unknown)}; Strop has max_fevals, time_limit, fraction"
            )
        self._space, self._results, self._strategy, self._seed = space, results, STRATEGIES[name], seed or 0
        usual = len(space) if self._strategy == "exhaustive" or "time_limit" in options else 100
        if "fraction" in options or (name == "random_sample" and "time_limit" not in options):
            usual = math.ceil(len(space) * options.get("fraction", 0.1))
        self.evaluations = min(len(space), int(options.get("max_fevals", usual)))
        if self.evaluations < 1:
            raise ValueError(f"strategy_options allows {self.evaluations} configs, but a search needs at least 1")
        self._seconds: float | None = options.get("time_limit")

    def _add(self, config: Config, result: Config, is_new: bool, progress: Progress, verbose: bool) -> float:
        is_first = repr(config) not in self._results.by_config
        cost = self._results.add(config, result, is_new)
        reason = f": {result['reason']}" if "reason" in result else ""
        if is_first:
            progress.print(self._results.line(list(config), result) + (reason if verbose else reason.split("\n")[0]))
        return cost

    def simulate(self, cache: Cache, progress: Progress, verbose: bool) -> None:
        def cost(tokens: Config) -> float | None:
            config = self._space.config_of(tokens)
            if (result := cache.get(config)) is None:
                raise ValueError(f"{cache.path} lacks {config}, which the simulation needs")
            return value if (value := self._add(config, result, False, progress, verbose)) < math.inf else None

        _core.search(self._space.core, cost, self._strategy, _core.Budget(self._seconds, self.evaluations), self._seed)

    def run(self, kernel: Kernel, given: Sequence[Any], check: Check, progress: Progress, verbose: bool) -> None:
        space, cache, measured = self._space, self._results.cache, set()

        def known(point: int) -> float | None:
            result = cache.get(space[point]) if cache else None
            return None if result is None else self._add(space[point], result, False, progress, verbose)

        def cost(trial: tuple[int, _core.Measurement]) -> float:
            point, measurement = trial
            config = space[point]
            result = result_of(config, measurement, check.name)
            if measurement.ok and not check.passes(kernel, config, given):
                result = config | {"time": "RuntimeFailedConfig", "outcome": "wrong_result", "reason": "fails verify"}
            elif measurement.ok:
                measured.add(point)
            return self._add(config, result, True, progress, verbose)

        arguments = arguments_of(given, kernel.symbols)
        script = kernel.scripted(space, arguments)
        check.fill(script, arguments, len(given))
        options = current.get().options.for_plans()
        options.budget = _core.Budget(self._seconds, self.evaluations)
        is_time = self._results.objective == "time" and not self._results.maximises and not check.verify
        release_caches(kernel.device)
        # The default config is the first of the leading few that runs at all.
        references = range(min(len(space), 16))
        for reference in references:
            try:
                final = script.tune(kernel.device, options, self._strategy, self._seed, reference, known, cost, is_time)
                break
            except Error as error:
                if not str(error).startswith("the reference") or reference == references[-1]:
                    raise
        for point in measured & final.keys():  # The finals have timed the best again.
            self._results.add(space[point], result_of(space[point], final[point], check.name), True)
