"""A graph under construction, at one set of sizes. What depends on no input is computed on the spot."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from ... import _core
from ..._settings import DTYPE_NAMES

aten = torch.ops.aten

_TORCH_TYPES = {ours: getattr(torch, name) for ours, name in DTYPE_NAMES.items()}
DTYPES = {theirs: ours for ours, theirs in _TORCH_TYPES.items() if ours.name not in ("f64", "u16", "u32", "u64")}

# Each takes a builder and then its operator's arguments. Of several results, those that it lacks are None or missing.
LOWERINGS: dict[Any, Callable[..., Any]] = {}

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])


def lowers(*operators: Any) -> Callable[[_Lowering], _Lowering]:
    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(operators, lowering))
        return lowering

    return register


class RefusalError(ValueError):
    """A graph cannot express this. The message goes to the report."""


class Varying(int):
    """A symbolic size, at its present value. No kernel is compiled for it."""


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    shape: tuple[int, ...]
    dtype: torch.dtype
    id: int | None = None  # A known value enters the graph only when a node reads it.
    op: str = ""
    operands: Sequence[Any] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    known: Tensor | None = None  # On the CPU.
    varies: bool = False  # Whether what is known depends on a symbolic size.

    @property
    def rank(self) -> int:
        return len(self.shape)


def compact(tensor: Tensor) -> Tensor:
    """Without what a broadcast repeats."""
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


class Builder:
    def __init__(self, tf32: frozenset[str] = frozenset()) -> None:
        self.graph = _core.Graph(False)
        self.constants: dict[int, Tensor] = {}
        self.origins: dict[str, tuple[int, str]] = {}  # By each node's name: its step, and its op.
        self.tf32 = tf32  # Of "conv" and "matmul".
        self.step = 0
        self.dtype: Any = None  # Of the first result of the operator that is being lowered.
        self._made: dict[Any, Value] = {}

    def input(self, tensor: _core.Tensor) -> Value:
        shape, dtype = tuple(tensor.shape), _TORCH_TYPES[tensor.dtype]
        if 0 in shape:
            return self.constant(torch.empty(shape, dtype=dtype, device="cpu"))
        return Value(shape, dtype, self.graph.input("", tensor), "input")

    def constant(self, tensor: Tensor, varies: bool = False) -> Value:
        return Value(tuple(tensor.shape), tensor.dtype, known=tensor, varies=varies)

    def filled(self, shape: Sequence[int], number: float, dtype: torch.dtype) -> Value:
        return self.constant(aten.full([], number, dtype=dtype, device="cpu").expand(shape), type(number) is Varying)

    def evaluate(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Runs an operator whose tensors are all known."""
        varies = False

        def on_cpu(argument: Any) -> Any:
            nonlocal varies
            varies |= argument.varies if isinstance(argument, Value) else type(argument) is Varying
            if isinstance(argument, torch.device):
                return torch.device("cpu")
            return argument.known if isinstance(argument, Value) else argument

        results = operator(*map_aggregate(args, on_cpu), **map_aggregate(kwargs, on_cpu))
        return map_aggregate(results, lambda result: self.constant(result, varies))

    def id_of(self, value: Value) -> int:
        if value.id is None:
            if value.dtype not in DTYPES or 0 in value.shape:
                raise RefusalError(f"it reads a tensor of {value.dtype} with shape {value.shape}")
            stored = compact(value.known).contiguous()
            value.id = self.graph.input("", _core.Tensor(DTYPES[value.dtype], stored.shape, constant=True))
            self.constants[value.id] = stored
            if stored.shape != value.shape:
                value.id = self.graph.node("expand", [value.id], {"shape": value.shape})
        return value.id

    def node(self, op: str, *operands: Value | None, **settings: Any) -> Value:
        """A float is a scalar, a string a word, and all else integers. None is left out. Equal nodes are made once."""
        ids = [None if each is None else self.id_of(each) for each in operands]
        settings = {name: _setting(each) for name, each in settings.items() if each is not None}
        key = op, *ids, repr(settings)
        if key not in self._made:
            self._made[key] = Value(*self._add(op, ids, settings), op, operands, settings)
        return self._made[key]

    def copy(self, value: Value) -> Value:
        return Value(*self._add("none", [self.id_of(value)], {}))

    def _add(self, op: str, ids: list[int | None], settings: dict[str, Any]) -> tuple[tuple[int, ...], Any, int]:
        name = f"{op}_{len(self.origins)}"
        id = self.graph.node(op, ids, settings, name)
        self.origins[name] = self.step, op
        tensor = self.graph.tensor(id)
        return tuple(tensor.shape), _TORCH_TYPES[tensor.dtype], id

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.known is not None:
            return self.constant(x.known.reshape(shape), x.varies)
        shape = tuple(size if size != -1 else math.prod(x.shape) // -math.prod(shape) for size in shape)
        if x.op == "reshape":
            (x,) = x.operands
        return x if x.shape == shape else self.node("reshape", x, shape=shape)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        order = [dim % x.rank for dim in order]
        if x.op == "transpose":
            x, order = x.operands[0], [x.settings["order"][dim] for dim in order]
        return x if order == sorted(order) else self.node("transpose", x, order=order)

    def expand(self, x: Value, shape: Sequence[int]) -> Value:
        if x.known is not None:
            return self.constant(x.known.expand(shape), x.varies)
        if math.prod(shape) == math.prod(x.shape):
            return self.reshape(x, shape)
        return self.node("expand", self.unexpanded(x), shape=shape)

    def unexpanded(self, x: Value) -> Value:
        """The least that broadcasts to it."""
        if x.known is not None and x.id is None and 0 in x.known.stride():
            return self.constant(compact(x.known), x.varies)
        return x.operands[0] if x.op == "expand" else x

    def slice(self, x: Value, axis: int, begin: int | None, end: int | None, step: int = 1) -> Value:
        begin, end, step = slice(begin, end, step).indices(x.shape[axis])
        if x.op == "pad" and not any(x.settings["before"]):
            (source,) = x.operands
            shape = [end if dim == axis % x.rank else size for dim, size in enumerate(x.shape)]
            x = source if list(source.shape) == shape else x
        if (begin, end, step) == (0, x.shape[axis], 1):
            return x
        return self.node("slice", x, axis=axis, begin=begin, end=end, step=step)

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        if x.dtype == dtype:
            return x
        if x.known is not None:
            return self.constant(compact(x.known).to(dtype).expand(x.shape), x.varies)
        return self.expand(self.node("cast", self.unexpanded(x), to=DTYPES[dtype].name), x.shape)

    def elementwise(self, op: str, *operands: Value | float, dtype: Any = None, **settings: Any) -> Value:
        """The operands meet in `dtype`, by default the result's."""
        dtype = dtype or self.dtype
        shape = torch.broadcast_shapes(*(each.shape for each in operands if isinstance(each, Value)))
        types = [torch.bool if op == "select" and at == 0 else dtype for at in range(len(operands))]
        values = [self._operand(each, own) for each, own in zip(operands, types, strict=True)]
        if all(each.op == "number" for each in values):
            values[0] = self.filled((), values[0].settings["value"], types[0])
        result = self.node(op, *values, **settings)
        compares = result.dtype == torch.bool and op != "select"
        return self.expand(result if compares else self.cast(result, dtype), shape)

    def _operand(self, given: Value | float, dtype: torch.dtype) -> Value:
        number: Any = given
        if isinstance(given, Value):
            given = self.unexpanded(given)
            if given.known is not None and given.dtype == torch.bool and given.known.all():
                number = True  # So a mask of padding stays a row for each sequence.
            elif given.known is None or given.varies or given.known.numel() != 1:
                return self.cast(given, dtype)
            else:
                number = given.known.item()
        if type(number) is Varying or math.isnan(number) or (not dtype.is_floating_point and abs(number) >= 2**24):
            return self.filled((), number, torch.float32 if dtype.is_floating_point else dtype)
        return self.node("number", value=float(number))


def _setting(given: Any) -> Any:
    if isinstance(given, (str, float)):
        return given
    return [int(given)] if isinstance(given, int) else [int(each) for each in given]
