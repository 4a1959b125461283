"""A call that needs more than a kernel: a gradient recorded, an array copied, or a fault named."""

from typing import Any

from ._calls import Launch, Settings
from ._options import Options
from ._settings import Array


def slow_path(
    options: Options, launch: Launch, arrays: tuple[Array, ...], output_count: int, settings: Settings
) -> Any:
    operation = settings[0]
    operands = operation.inspect(arrays)
    given = [name for name in operation.labels[-output_count:] if name in operands.given]
    if not operation.differentiable:
        operands.refuse_gradient(operation.name, f"{operation.name} has none")
    elif given:
        operands.refuse_gradient(operation.name, "none can be recorded with out=")
    elif operands.needing_gradient():
        from .torch._recording import Recorded

        return Recorded.apply(options, settings, *arrays[:-output_count])

    result = launch(tuple(map(operands.arrays.get, operation.labels)), output_count, settings)
    if not given:
        return result
    operands.write_back(given)
    outputs = tuple(operands.given[name] for name in given)
    return outputs if isinstance(result, tuple) else outputs[0]
