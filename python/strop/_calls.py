"""The first call of its kind: it is checked, described as a problem, and written down as a recipe for the launcher."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from . import _core
from ._frameworks import release_caches
from ._operands import Operands, inspect
from ._options import Options
from ._settings import Array, Attributes

# By operand. True asks for the usual tensor.
Tensors: TypeAlias = dict[str, Any]

# An operation, and then the arguments of its `attributes` that follow the tensors.
Settings: TypeAlias = tuple[Any, ...]

# Takes the arrays, how many of them are outputs, and the settings.
Launch: TypeAlias = Callable[[tuple[Array, ...], int, Settings], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Callable[..., Attributes]  # Takes the tensors, to which it may add, and the settings.
    required: int = 2  # Of the inputs, from the first on.
    takes_tf32: bool = True
    allow_unstable: bool = False
    differentiable: bool = True

    @property
    def labels(self) -> tuple[str, ...]:
        """What the caller knows each input and output as."""
        count = len(self.outputs)
        return (*self.inputs, *(["out"] if count == 1 else [f"out[{index}]" for index in range(count)]))

    def inspect(self, arrays: tuple[Array, ...]) -> Operands:
        named, count = list(zip(self.labels, arrays, strict=True)), len(self.inputs)
        inputs = dict(named[: self.required]) | {name: array for name, array in named[:count] if array is not None}
        return inspect(self.name, inputs, {name: array for name, array in named[count:] if array is not None})


class Call(NamedTuple):
    operands: Operands
    device: _core.Device
    problem: _core.Problem
    outputs: list[_core.Tensor]


def describe(options: Options, arrays: tuple[Array, ...], settings: Settings) -> Call:
    operation, *arguments = settings
    operands = operation.inspect(arrays)
    names = zip(operation.inputs + operation.outputs, operation.labels, strict=True)
    tensors: Tensors = {name: operands.views[label].tensor for name, label in names if label in operands.views}
    attributes = operation.attributes(tensors, *arguments)
    if options.tf32 and operation.takes_tf32:
        attributes["tf32"] = [1]
    problem, outputs = _core.describe(operation.name, tensors, attributes)
    if not operands.framework.has_layouts:
        packed = [_core.row_major(each.dtype, each.shape) for each in outputs]
        tensors |= zip(operation.outputs, packed, strict=False)
        problem, outputs = _core.describe(operation.name, tensors, attributes)
    return Call(operands, options.context.device(operands.device), problem, outputs)


def make_recipe(options: Options, arrays: tuple[Array, ...], settings: Settings) -> _core.Recipe:
    operation = settings[0]
    operands, device, problem, outputs = describe(options, arrays, settings)
    framework, like = operands.framework, operands.like
    if options.select == "tune":
        release_caches(device)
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
    operands, device, problem, tensors = describe(options, arrays, settings)
    device.compile(problem, options.for_plans(settings[0].allow_unstable))
    outputs = [
        operands.framework.allocator(tensor, operands.like)() if given is None else given
        for tensor, given in zip(tensors, arrays[-output_count:], strict=False)
    ]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
