"""Lists, runs and times the kernels for one call."""

import dataclasses
import html
import math
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _core
from ._calls import Call, Settings, describe
from ._errors import Error, UnsupportedError
from ._frameworks import release_caches
from ._scope import Scope, changed, current, entered
from ._settings import Array

TUNED = "tuned"


@dataclasses.dataclass(frozen=True)
class Timing:
    """One row of a profile. A kernel that failed has its reason, and no figures."""

    kernel: str
    us: float | None = None
    tflops: float | None = None
    gbps: float | None = None
    workspace_bytes: int | None = None
    error: float | None = None  # The largest absolute difference from the reference, on the caller's arrays.
    failure: str = ""


class Profile(tuple[Timing, ...]):
    """Timings, the fastest first. It prints as a table, in a terminal or a notebook."""

    def __repr__(self) -> str:
        lines = self._cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join([*map(str.rjust, line[:-1], widths), line[-1]]) for line in lines)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            *figures, name = map(html.escape, cells)
            right = "".join(f"<{tag}>{figure}</{tag}>" for figure in figures)
            return f'<tr>{right}<{tag} style="text-align: left">{name}</{tag}></tr>'

        head, *body = self._cells()
        return (
            f"<table><thead>{row('th', head)}</thead><tbody>{''.join(row('td', each) for each in body)}</tbody></table>"
        )

    def _cells(self) -> list[list[str]]:
        lines = [["µs", "TFLOP/s", "GB/s", "workspace", "error", "kernel"]]
        for row in self:
            figures = [
                (row.us, ".2f"),
                (row.tflops, ".3f"),
                (row.gbps, ".1f"),
                (row.workspace_bytes, ","),
                (row.error, ".1e"),
            ]
            name = f"{row.kernel} failed: {row.failure}" if row.failure else row.kernel
            lines.append([*("-" if value is None else format(value, form) for value, form in figures), name])
        return lines


class Explorer:
    """The kernels for one call, under the options that were in force when `explore` made it.

    Attributes:
        repeats: How often `profile` times each kernel. It reports the median.
    """

    def __init__(self, scope: Scope, arrays: tuple[Array, ...], output_count: int, settings: Settings) -> None:
        self.repeats = 1
        self._scope = scope
        self._arrays = arrays
        self._output_count = output_count
        self._settings = settings
        self._call: Call = describe(scope.options, arrays, settings)
        self._selected: str | None = None

    def __repr__(self) -> str:
        return f"<Explorer of {self._call.problem.key} on {self._call.device.id}>"

    def candidates(self) -> list[str]:
        """Strop's own kernels with the most promising first, then the vendors', and then "tuned"."""
        engines = self._scope.options.engines
        scopes = [changed(self._scope, engines=each) for each in ("native", "vendor") if engines in (each, "all")]
        rankings = [self._call.device.ranking(self._call.problem, self._plan_options(scope)) for scope in scopes]
        return [*(name for ranking in rankings for name in ranking), TUNED]

    def select(self, name: str) -> None:
        """Picks the kernel for `run`: a candidate, a family, or "tuned", which searches if that has not been done."""
        self._plan(name)
        self._selected = name

    @property
    def selected(self) -> str:
        """The name of the candidate that `run` uses."""
        return self._plan(self._selected).kernel

    def run(self) -> Any:
        """Makes the call with the selected kernel, and returns its result."""
        return self._scope_for(self._selected).launch(self._arrays, self._output_count, self._settings)

    def profile(self, names: Iterable[str] | None = None) -> Profile:
        """Checks and times these candidates, by default all. It leaves the call's arrays as they are."""
        if self.repeats < 1:
            raise ValueError(f"explore: repeats is {self.repeats}, but must be at least 1")
        plans, failures = {}, []
        for name in self.candidates() if names is None else [names] if isinstance(names, str) else names:
            try:
                plans[name] = self._plan(name)
            except (Error, UnsupportedError) as error:
                if names is not None:
                    raise
                failures.append(Timing(name, failure=str(error).splitlines()[0]))
        release_caches(self._call.device)
        rounds = [self._call.device.benchmark(list(plans.values())) for _ in range(self.repeats)]
        expected = self._result(changed(self._scope, kernel=self._reference(), engines="all", select="auto"))
        rows = [self._timing(name, [each[index] for each in rounds], expected) for index, name in enumerate(plans)]
        return Profile(sorted(rows + failures, key=lambda row: math.inf if row.us is None else row.us))

    def _scope_for(self, name: str | None) -> Scope:
        if name is None:
            return self._scope
        return (
            changed(self._scope, select="tune") if name == TUNED else changed(self._scope, kernel=name, select="auto")
        )

    def _plan(self, name: str | None) -> _core.Plan:
        scope = self._scope_for(name)
        if scope.options.select == "tune":
            release_caches(self._call.device)
        return self._call.device.plan(self._call.problem, self._plan_options(scope))

    def _plan_options(self, scope: Scope) -> _core.PlanOptions:
        return scope.options.for_plans(self._settings[0].allow_unstable)

    def _reference(self) -> str:
        platform = self._call.device.id.partition(":")[0]
        return next(
            family.name
            for family in self._scope.options.context.families
            if family.name.startswith(platform) and family.name.endswith("_reference")
            if self._call.problem.operation in family.operations
        )

    def _result(self, scope: Scope) -> Array:
        """The first output as NumPy's doubles, computed in memory of its own."""
        framework = self._call.operands.framework
        inputs, given = self._arrays[: -self._output_count], self._arrays[-self._output_count :]
        detached = [None if array is None else framework.detach(array) for array in inputs]
        spares = [None if out is None else framework.empty_like(out) for out in given]
        result = scope.launch((*detached, *spares), self._output_count, self._settings)
        return framework.to_numpy(result[0] if isinstance(result, tuple) else result)

    def _timing(self, name: str, samples: list[_core.Measurement], expected: Array) -> Timing:
        label = f"{TUNED} ({samples[0].kernel})" if name == TUNED else samples[0].kernel
        if failed := next((sample for sample in samples if not sample.ok), None):
            return Timing(label, failure=failed.reason)
        actual = self._result(self._scope_for(name))
        differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
        error = float(np.abs(actual[differs] - expected[differs]).max(initial=0))
        us, problem = statistics.median(sample.us for sample in samples), self._call.problem
        rate = 1 / us if us > 0 else 0
        return Timing(
            label, us, problem.flops * rate / 1e6, problem.least_bytes * rate / 1e3, samples[0].workspace_bytes, error
        )


def explore(operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explorer:
    """Explores the call `operation(*args, **kwargs)`, such as `explore(strop.gemm, a, b.T)`, without making it."""
    scope = current.get()
    with entered(Scope(scope.options, lambda *call: Explorer(scope, *call))):
        explorer = operation(*args, **kwargs)
    if not isinstance(explorer, Explorer):
        raise TypeError(f"explore: {operation!r} is not one of Strop's operations")
    return explorer
