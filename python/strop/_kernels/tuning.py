"""The calls that a tuning script makes."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _core
from .._errors import Error, UnsupportedError
from .._scope import current
from .._search import Config
from .._settings import Array
from .cache import Cache
from .kernel import Kernel
from .results import Progress, Results
from .search import Check, Search
from .source import Source
from .space import Space

MOST_THREADS = 1024
RESULT_KEYS = {"time", "times", "check", "outcome", "reason"}


class Environment(dict[str, Any]):
    """Where a search ran, and its `best_config` if any passed."""

    def __init__(self, facts: Mapping[str, Any], kernel: Kernel | None = None, config: Config | None = None) -> None:
        super().__init__(facts)
        self._kernel, self._config = kernel, config

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def launch(self, *arguments: Any) -> None:
        """Runs the best config on arguments like those that it was tuned with, and writes into their arrays."""
        if self._kernel is None or self._config is None:
            raise Error("launch: no config has passed" if self._kernel else "launch: a simulation has no kernel")
        self._kernel.launch(self._config, arguments)


def _refuse(**lacking: Any) -> None:
    for name, value in lacking.items():
        if value:
            raise UnsupportedError(f"Strop has nothing like the argument {name}")


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float | None = None,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    *,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Array] | None = None,
    compiler_options: Sequence[str] | Callable[[Config], Sequence[str]] | None = None,
    defines: Mapping[str, Any] | None = None,
    iterations: int | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    seed: int | None = None,
    **lacking: Any,
) -> tuple[list[Config], Environment]:
    """Compiles, checks and times a kernel's configs, and gives a result for each, and the environment.

    The arguments are Kernel Tuner's, and docs/search.md lists them. A result has the config's parameters, its metrics
    and its `time`: milliseconds as a float, or for a failure a word, with an `outcome` and a `reason`.
    """
    _refuse(**lacking)
    del iterations  # The tuner takes as many runs as a steady time needs.
    if not isinstance(objective := objective or "time", str):
        raise UnsupportedError(f"tune_kernel: objective is {objective!r}, but Strop takes a single one")
    if objective_higher_is_better is None:
        objective_higher_is_better = objective == "fitness" or objective.endswith(("/s", "/W", "/J"))
    if reserved := tune_params.keys() & RESULT_KEYS:
        raise ValueError(f"tune_kernel: a parameter cannot be named {min(reserved)}, which a result has too")
    space = Space(tune_params, restrictions)
    if not len(space):
        raise ValueError("tune_kernel: the restrictions leave no config")

    divisors = (grid_div_x, grid_div_y, grid_div_z)
    source = Source(
        kernel_name, kernel_source, problem_size, divisors, lang, smem_args, compiler_options, defines, block_size_names
    )
    kernel = None if simulation_mode else Kernel(source, space[0], device, cmem_args)
    block = [name for name in source.block_names if name in space.parameters]
    if block and (kernel.on_gpu if kernel else "__global__" in source.text(space[0])):
        space = space.restricted(f"{' * '.join(block)} <= {MOST_THREADS}")

    head = {"device_name": kernel.device.model} if kernel else {}
    facts = {"kernel_name": kernel_name, "problem_size": "callable" if callable(problem_size) else problem_size}
    facts |= {"tune_params_keys": list(space.parameters), "tune_params": space.parameters, "objective": objective}
    facts |= {"objective_higher_is_better": objective_higher_is_better}
    stored = Cache(cache, head | facts, current.get().options.context.database_path) if cache else None
    results = Results(metrics or {}, objective, objective_higher_is_better, stored)
    search = Search(space, results, strategy, strategy_options or {}, seed)
    check, progress = Check(answer, atol, verify), Progress(search.evaluations, quiet)
    try:
        if kernel:
            search.run(kernel, arguments, check, progress, verbose)
        elif stored:
            search.simulate(stored, progress, verbose)
        else:
            raise ValueError("tune_kernel: simulation_mode needs a cache")
    finally:
        progress.clear()
        if stored:
            stored.save()

    best, names = results.best(), list(space.parameters)
    if not quiet:
        note = f" ({best['check']})" if best and "check" in best else ""
        print(f"The best by {objective}{note}: {results.line(names, best)}" if best else "No config has passed.")
        outcomes = {each.get("outcome") for each in results.by_config.values()}
        if answer is None and not verify and "wrong_result" in outcomes:
            print(f"Some differ from the default config. If they should, pass answer=[None] * {len(arguments)}.")
    environment = {
        "device_name": (stored.head if stored else head).get("device_name"),
        "strop_version": _core.version(),
    }
    environment |= {"best_config": best} if best else {}
    config = {name: best[name] for name in names} if best else None
    return list(results.by_config.values()), Environment(environment, kernel, config)


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    *,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Array] | None = None,
    compiler_options: Sequence[str] | Callable[[Config], Sequence[str]] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    **lacking: Any,
) -> list[Any]:
    """Runs one config on copies of the arguments, in this process, and gives those back on the host."""
    _refuse(**lacking)
    del quiet  # It prints nothing.
    divisors = (grid_div_x, grid_div_y, grid_div_z)
    source = Source(
        kernel_name, kernel_source, problem_size, divisors, lang, smem_args, compiler_options, defines, block_size_names
    )
    config = {name: value for name, value in params.items() if name.isidentifier() and name not in RESULT_KEYS}
    return Kernel(source, config, device, cmem_args).run_on_copies(config, arguments)
