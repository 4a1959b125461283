"""Checks the arrays of one call, and stands a copy in for each that a kernel cannot use where it lies."""

import dataclasses
from collections.abc import Iterable, Mapping

from . import _core
from ._frameworks import Framework, framework_of
from ._settings import Array


@dataclasses.dataclass
class Operands:
    """The arrays of one call by name, which share a framework and a device."""

    framework: Framework
    device: str
    like: Array
    given: dict[str, Array] = dataclasses.field(default_factory=dict)
    arrays: dict[str, Array] = dataclasses.field(default_factory=dict)  # What the kernel gets: as given, or a copy.
    views: dict[str, _core.ArrayView] = dataclasses.field(default_factory=dict)

    def use(self, name: str, array: Array) -> None:
        self.arrays[name], self.views[name] = array, _core.ArrayView(array)

    def use_copy(self, name: str) -> None:
        if self.arrays[name] is self.given[name]:
            array = self.given[name]
            self.use(name, framework_of(array.__class__).copy(array, self.views[name].tensor))

    def write_back(self, outputs: Iterable[str]) -> None:
        for name in outputs:
            if self.arrays[name] is not self.given[name]:
                framework_of(self.given[name].__class__).assign(self.given[name], self.arrays[name])

    def needing_gradient(self) -> str | None:
        """The name of an array whose gradient the framework is recording, if there is one."""
        return next((name for name, array in self.given.items() if self.framework.needs_gradient(array)), None)

    def refuse_gradient(self, operation: str, reason: str) -> None:
        if name := self.needing_gradient():
            raise ValueError(f"{operation}: {name} requires a gradient, but {reason}; use torch.no_grad() or detach()")


def inspect(operation: str, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Operands:
    operands = None
    for name, array in {**inputs, **outputs}.items():
        try:
            framework = framework_of(array.__class__)
            if name in outputs and not framework.takes_out:
                raise TypeError(f"is given, but {framework.name} arrays cannot be written to")
            framework.check(array)
            view = _core.ArrayView(array, written=name in outputs)
            device, _ = view.device, view.tensor
            if not view.is_aligned and device != "cpu":
                raise ValueError("is not aligned to the size of its elements, so a GPU cannot read it")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{operation}: {name} {error}") from None
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{operation}: {name} cannot be shared: {str(error).splitlines()[0]}") from error
        operands = operands or Operands(framework, device, array)
        operands.given[name], operands.arrays[name], operands.views[name] = array, array, view
        first = next(iter(operands.views))
        if framework.name != operands.framework.name:
            raise TypeError(
                f"{operation}: {name} is from {framework.name}, but {first} is from {operands.framework.name}"
            )
        if device != operands.device:
            raise ValueError(f"{operation}: {name} is on {device}, but {first} is on {operands.device}")
        if not view.is_aligned or framework.is_lazy(array):
            operands.use_copy(name)
    if operands is None:
        raise TypeError(f"{operation}: no array is given")
    return operands
