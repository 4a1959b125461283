"""The first call of its kind: it is checked, described as a problem, and written down as a recipe for the launcher."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from . import _core
from ._frameworks import Operands, inspect
from ._options import Options
from ._settings import Array

Described: TypeAlias = tuple[_core.Problem, list[_core.Tensor]]

# An operation, and then the arguments of its `describe` that follow the tensors and `tf32`.
Settings: TypeAlias = tuple[Any, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[str, ...]  # The first two are required.
    outputs: tuple[str, ...]
    describe: Callable[..., Described]  # Takes a tensor or None for each input and output, `tf32` and the settings.
    allow_unstable: bool = False


class Call(NamedTuple):
    operands: Operands
    device: _core.Device
    problem: _core.Problem
    outputs: list[_core.Tensor]


def describe(options: Options, arrays: tuple[Array, ...], settings: Settings) -> Call:
    operation, *arguments = settings
    count = len(operation.inputs)
    labels = ["out"] if len(operation.outputs) == 1 else [f"out[{index}]" for index in range(len(operation.outputs))]
    inputs = {name: arrays[slot] for slot, name in enumerate(operation.inputs) if slot < 2 or arrays[slot] is not None}
    given = {label: array for label, array in zip(labels, arrays[count:], strict=True) if array is not None}
    operands = inspect(operation.name, inputs, given)

    tensors = [view.tensor if (view := operands.views.get(name)) else None for name in (*operation.inputs, *labels)]
    problem, outputs = operation.describe(*tensors, options.tf32, *arguments)
    if not operands.framework.has_layouts:
        tensors[count : count + len(outputs)] = [_core.row_major(each.dtype, each.shape) for each in outputs]
        problem, outputs = operation.describe(*tensors, options.tf32, *arguments)
    return Call(operands, options.context.device(operands.device), problem, outputs)


def make_recipe(options: Options, arrays: tuple[Array, ...], settings: Settings) -> _core.Recipe:
    operation = settings[0]
    (framework, _, like, _), device, problem, outputs = describe(options, arrays, settings)
    given = arrays[len(operation.inputs)] is not None
    allocators = [None if given else framework.allocator(tensor, like) for tensor in outputs]
    return _core.Recipe(
        device,
        problem,
        options.for_plans(operation.allow_unstable),
        operands=[name if problem.has(name) else "" for name in operation.inputs + operation.outputs],
        allocators=allocators + [None] * (len(operation.outputs) - len(outputs)),
        workspace=framework.workspace(like),
        stream=framework.stream(like),
        finish=framework.finisher(device, given),
    )


def compile_call(options: Options, arrays: tuple[Array, ...], output_count: int, settings: Settings) -> Any:
    """Stands in for a launch. The outputs are the usual arrays, but nothing is written to them."""
    (framework, _, like, _), device, problem, tensors = describe(options, arrays, settings)
    device.compile(problem, options.for_plans(settings[0].allow_unstable))
    outputs = [
        framework.allocator(tensor, like)() if given is None else given
        for tensor, given in zip(tensors, arrays[-output_count:], strict=False)
    ]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
