"""The options that choose a kernel, and the contexts that they lead to."""

import dataclasses
import functools
from pathlib import Path

from . import _core
from ._settings import member


@dataclasses.dataclass(frozen=True)
class Options:
    """`strop.options` describes the fields."""

    select: str = "auto"
    engines: str = "all"
    kernel: str = ""
    kernel_set: str | None = None  # The file's text.
    tf32: bool = False
    budget_seconds: float | None = None
    budget: int | None = None
    workspace_limit: int | None = None
    allow_nondeterministic: bool = False
    strict_nonfinite: bool = True
    database: Path | None = None
    compile_only: bool = False

    @property
    def context(self) -> _core.Context:
        return _context(self.database)

    def for_plans(self, allow_unstable: bool = False) -> _core.PlanOptions:
        for name in ("budget_seconds", "budget", "workspace_limit"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise ValueError(f"options: {name} is {value}, but cannot be negative")
        options = _core.PlanOptions()
        options.select = member(_core.Select, "options: select", self.select)
        options.engines = member(_core.Engines, "options: engines", self.engines)
        options.kernel = self.kernel
        if self.kernel_set is not None:
            options.keep_to(self.kernel_set)
        options.budget = _core.Budget(self.budget_seconds, self.budget)
        options.allow_nondeterministic = bool(self.allow_nondeterministic)
        options.allow_unstable = allow_unstable
        options.strict_nonfinite = bool(self.strict_nonfinite)
        if self.workspace_limit is not None:
            options.workspace_limit = self.workspace_limit
        return options


@functools.cache
def _context(database: Path | None) -> _core.Context:
    """Contexts are never dropped, since a captured CUDA graph may still launch their kernels."""
    return _core.Context(database)


def devices() -> list[str]:
    """The ids of the devices that Strop can use, such as "cpu" and "cuda:0"."""
    return [device.id for device in Options().context.devices()]


@functools.cache
def serves(platform: str, operation: str) -> bool:
    """Whether Strop has a kernel of its own for an operation on "cpu", "cuda" or "hip". A reference does not count."""
    return any(
        family.platform == platform and family.engine == "native" and operation in family.operations
        for family in Options().context.families
        if not family.name.endswith("_reference")
    )
