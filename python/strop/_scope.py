"""The options in force, and the launcher that keeps the recipes made under them."""

import contextlib
import contextvars
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._calls import Launch, compile_call, make_recipe
from ._options import Options
from ._slow_path import slow_path


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Scope:
    options: Options
    launch: Launch


@functools.lru_cache(maxsize=256)
def scope_for(options: Options) -> Scope:
    options.for_plans()  # A bad value is refused where it is given.
    if options.compile_only:
        return Scope(options, functools.partial(slow_path, options, functools.partial(compile_call, options)))
    launcher = _core.Launcher(functools.partial(make_recipe, options), functools.partial(slow_path, options))
    return Scope(options, launcher.launch)


@functools.lru_cache(maxsize=256)
def changed(scope: Scope, **changes: Any) -> Scope:
    return scope_for(dataclasses.replace(scope.options, **changes))


current = contextvars.ContextVar("strop.options", default=scope_for(Options()))  # noqa: B039


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = current.set(scope)
    try:
        yield
    finally:
        current.reset(token)


@contextlib.contextmanager
def options(
    *,
    select: Literal["auto", "heuristic", "priority", "tune"] | None = None,
    engines: Literal["all", "native", "vendor"] | None = None,
    kernel: str | None = None,
    kernel_set: str | os.PathLike[str] | None = None,
    tf32: bool | None = None,
    budget_seconds: float | None = None,
    budget: int | None = None,
    workspace_limit: int | None = None,
    allow_nondeterministic: bool | None = None,
    strict_nonfinite: bool | None = None,
    database: str | os.PathLike[str] | None = None,
    compile_only: bool | None = None,
) -> Iterator[None]:
    """Sets how kernels are chosen, for this thread or task, until the block ends. What is left out stays as it was.

    The options of a forward pass in PyTorch hold for its backward pass too.

    Args:
        select: "auto" takes the database's winner, else the heuristic's; "tune" searches first if need be.
        engines: Whose kernels compete.
        kernel: A candidate's exact name, or a family's.
        kernel_set: A file that declares the only kernels to choose among.
        tf32: Allows f32 inputs to be rounded to TF32.
        budget_seconds: Bounds each search.
        budget: The most configs that a search tries in each family.
        workspace_limit: In bytes.
        allow_nondeterministic: Admits kernels whose bits can differ from run to run.
        strict_nonfinite: Leaves out kernels that can spread a NaN to nearby outputs.
        database: The tuning database, in place of STROP_DB or the default one.
        compile_only: A call only fills the compile cache with what it would run or try, and writes no output.
    """
    given = {
        "select": select,
        "engines": engines,
        "kernel": kernel,
        "kernel_set": None if kernel_set is None else Path(kernel_set).read_text("utf-8"),
        "tf32": None if tf32 is None else bool(tf32),
        "budget_seconds": budget_seconds,
        "budget": budget,
        "workspace_limit": workspace_limit,
        "allow_nondeterministic": allow_nondeterministic,
        "strict_nonfinite": strict_nonfinite,
        "database": None if database is None else Path(database).absolute(),
        "compile_only": compile_only,
    }
    with entered(changed(current.get(), **{name: value for name, value in given.items() if value is not None})):
        yield
