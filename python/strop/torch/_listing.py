"""A region of an ATen graph, as text. It stands in the code that Inductor caches, so it refers to nothing outside."""

import dataclasses
import functools
import importlib
import json
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from ._lowering import LOWERINGS, Builder, Varying

aten = torch.ops.aten


@dataclasses.dataclass(frozen=True)
class Place:
    """Among a region's tensors, then its sizes, and then its steps."""

    index: int


class Step(NamedTuple):
    target: Callable[..., Any]
    args: Any
    kwargs: Any
    dtype: torch.dtype | None  # Of the first result.
    known: bool  # It reads no input's elements, and is computed when a plan is made.

    def lower(self, builder: Builder, args: Any, kwargs: Any) -> Any:
        if self.target is operator.getitem:
            return args[0][args[1]]
        if self.target is aten.sym_size.int:
            return Varying(args[0].shape[args[1]])
        if self.dtype is None:
            return Varying(self.target(*args))
        if self.known:
            return builder.evaluate(self.target, args, kwargs)
        builder.dtype = self.dtype
        return LOWERINGS[self.target](builder, *args, **kwargs)


class Output(NamedTuple):
    place: int
    order: list[int]  # Of its dimensions in memory, from the outermost.
    updates: int | None = None  # An input whose memory it may take.


class Listing(NamedTuple):
    device: torch.device
    tensors: int
    steps: list[Step]
    outputs: list[Output]
    frozen: list[int]
    options: dict[str, Any]  # For `strop.options`.

    def text(self) -> str:
        return json.dumps(self, default=_encode, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "Listing":
        device, tensors, steps, outputs, *rest = json.loads(text, object_hook=_decode)
        return cls(device, tensors, list(map(Step._make, steps)), list(map(Output._make, outputs)), *rest)

    def lower(self, builder: Builder, inputs: Sequence[Any]) -> list[Any]:
        def lower(index: int, step: Step, args: Any, kwargs: Any) -> Any:
            builder.step = index
            return step.lower(builder, args, kwargs)

        return self._follow(inputs, lower)

    def run(self, *inputs: Any) -> list[Tensor]:
        """By PyTorch's own kernels, on real or fake tensors. Strides may differ from those that were traced."""

        def call(_index: int, step: Step, args: Any, kwargs: Any) -> Any:
            is_view = step.target in (aten.view.default, aten._unsafe_view.default)
            return (aten.reshape.default if is_view else step.target)(*args, **kwargs)

        return [
            torch.empty_permuted(x.shape, output.order, dtype=x.dtype, device=x.device).copy_(x)
            for x, output in zip(self._follow(inputs, call), self.outputs, strict=True)
        ]

    def _follow(self, inputs: Sequence[Any], apply: Callable[[int, Step, Any, Any], Any]) -> list[Any]:
        values = list(inputs)

        def fetch(argument: Any) -> Any:
            return values[argument.index] if type(argument) is Place else argument

        for index, step in enumerate(self.steps):
            values.append(apply(index, step, map_aggregate(step.args, fetch), map_aggregate(step.kwargs, fetch)))
        return [values[output.place] for output in self.outputs]


def strides_of(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, stride = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim], stride = stride, stride * max(shape[dim], 1)
    return strides


def _encode(value: Any) -> dict[str, Any]:
    if isinstance(value, Place):
        return {"@": value.index}
    if isinstance(value, torch.device):
        return {"@device": str(value)}
    if isinstance(value, torch._ops.OpOverload):
        return {"@name": f"torch.ops.{value}"}
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return {"@name": str(value)}
    if callable(value):
        return {"@name": f"{value.__module__}.{value.__name__}"}
    raise TypeError(f"a listing cannot hold {value!r}")


def _decode(entry: dict[str, Any]) -> Any:
    if "@name" in entry:
        module, *path = entry["@name"].split(".")
        return functools.reduce(getattr, path, importlib.import_module(module))
    if "@device" in entry:
        return torch.device(entry["@device"])
    return Place(entry["@"]) if "@" in entry else entry
