"""Arithmetic, comparisons, activations and casts."""

import functools
import math
from typing import Any

import torch

from .builder import LOWERINGS, Builder, RefusalError, Value, Varying, aten, lowers

Operand = Value | float


def _overloads(name: str) -> list[Any]:
    """Those that take tensors or numbers, and no more."""
    packet = getattr(aten, name)
    kinds = ("default", "Tensor", "Scalar", "self", "Tensor_Tensor", "Tensor_Scalar")
    return [each for kind in kinds if (each := getattr(packet, kind, None)) and torch.Tag.pointwise in each.tags]


def _rounded(operand: Operand, dtype: torch.dtype) -> Operand:
    """Arithmetic takes a number in f32, but a comparison or a choice takes it in the tensor's type."""
    if isinstance(operand, (Value, Varying)) or not dtype.is_floating_point:
        return operand
    return torch.tensor(operand, dtype=torch.float64, device="cpu").to(dtype).item()


def _plain(op: str, b: Builder, *operands: Operand) -> Value:
    return b.elementwise(op, *operands)


def _compare(op: str, b: Builder, *operands: Operand) -> Value:
    def like(x: Operand) -> Any:
        return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta") if isinstance(x, Value) else x

    dtype = torch.result_type(*map(like, operands))
    if dtype == torch.float64:
        raise RefusalError("it compares in torch.float64")
    return b.elementwise(op, *(_rounded(each, dtype) for each in operands), dtype=dtype)


def _bitwise(op: str, b: Builder, *operands: Operand) -> Value:
    if b.dtype != torch.bool:
        raise RefusalError("it works on the bits of integers")
    return b.elementwise(op, *operands)


_SAME = ("abs", "sqrt", "rsqrt", "exp", "log", "tanh", "erf", "sin", "cos", "sigmoid", "relu", "minimum", "maximum")
_RENAMED = {"neg": "negate", "mul": "multiply", "div": "divide", "clamp_min": "maximum", "clamp_max": "minimum"}
_COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_COMPARISONS |= {"eq": "equal", "ne": "not_equal"}
_LOGIC = ("and", "or", "xor", "not")
for _lowering, _ops in (
    (_plain, {name: name for name in (*_SAME, "remainder", *(f"logical_{each}" for each in _LOGIC))} | _RENAMED),
    (_compare, _COMPARISONS),
    (_bitwise, {f"bitwise_{each}": f"logical_{each}" for each in _LOGIC}),
):
    for _name, _op in _ops.items():
        LOWERINGS.update(dict.fromkeys(_overloads(_name), functools.partial(_lowering, _op)))
for _op in ("silu", "hardswish", "floor_divide"):
    LOWERINGS[getattr(aten, _op).default] = functools.partial(_plain, _op)


def scaled(b: Builder, x: Operand, factor: float) -> Operand:
    return x if factor == 1 and type(factor) is not Varying else b.elementwise("multiply", x, factor)


@lowers(aten.add.Tensor, aten.add.Scalar)
def _add(b: Builder, x: Operand, y: Operand, alpha: float = 1) -> Value:
    return b.elementwise("add", x, scaled(b, y, alpha))


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def _subtract(b: Builder, x: Operand, y: Operand, alpha: float = 1) -> Value:
    return b.elementwise("subtract", x, scaled(b, y, alpha))


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(b: Builder, x: Operand, y: Operand, *, rounding_mode: str | None) -> Value:
    if rounding_mode == "trunc":
        raise RefusalError("it rounds a quotient towards zero")
    return b.elementwise("floor_divide" if rounding_mode else "divide", x, y)


@lowers(aten.reciprocal.default)
def _reciprocal(b: Builder, x: Value) -> Value:
    return b.elementwise("divide", 1, x)


@lowers(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _power(b: Builder, x: Operand, y: Operand) -> Value:
    if not b.dtype.is_floating_point:
        raise RefusalError("it is a power of integers")
    return b.elementwise("power", x, y)


@lowers(aten.isnan.default)
def _is_nan(b: Builder, x: Value) -> Value:
    return _compare("not_equal", b, x, x)


@lowers(aten.where.self)
def _where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.elementwise("select", condition, b.cast(x, b.dtype), b.cast(y, b.dtype))


@lowers(aten.clamp.default, aten.clamp.Tensor)
def _clamp(b: Builder, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    if (low, high) == (0, 6) and b.dtype.is_floating_point:
        return b.elementwise("relu6", x)
    x = x if low is None else b.elementwise("maximum", x, low)
    return x if high is None else b.elementwise("minimum", x, high)


@lowers(aten.hardtanh.default)
def _hardtanh(b: Builder, x: Value, low: float = -1, high: float = 1) -> Value:
    return _clamp(b, x, low, high)


@lowers(aten.hardsigmoid.default)
def _hardsigmoid(b: Builder, x: Value) -> Value:
    return b.elementwise("multiply", b.elementwise("relu6", b.elementwise("add", x, 3)), 1 / 6)


@lowers(aten.leaky_relu.default)
def _leaky_relu(b: Builder, x: Value, slope: float = 0.01) -> Value:
    return b.elementwise("leaky_relu", x, slope=float(slope))


@lowers(aten.gelu.default)
def _gelu(b: Builder, x: Value, *, approximate: str = "none") -> Value:
    return b.elementwise("gelu_tanh" if approximate == "tanh" else "gelu", x)


def _series(b: Builder, x: Value, *coefficients: float) -> Value:
    """In f32, from the constant term on."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = b.elementwise("multiply", x, total, dtype=torch.float32)
        total = b.elementwise("add", total, coefficient, dtype=torch.float32)
    return total


@lowers(aten.log1p.default)
def _log1p(b: Builder, x: Value) -> Value:
    """Near zero it is 2 atanh(x / (2 + x))."""
    f32 = functools.partial(b.elementwise, dtype=torch.float32)
    ratio = f32("divide", x, f32("add", x, 2))
    near = f32("multiply", ratio, _series(b, f32("multiply", ratio, ratio), 2, 2 / 3, 2 / 5))
    return b.cast(f32("select", f32("less", f32("abs", x), 0.15), near, f32("log", f32("add", x, 1))), b.dtype)


@lowers(aten.expm1.default)
def _expm1(b: Builder, x: Value) -> Value:
    f32 = functools.partial(b.elementwise, dtype=torch.float32)
    near = f32("multiply", x, _series(b, x, *(1 / math.factorial(n) for n in range(1, 6))))
    return b.cast(f32("select", f32("less", f32("abs", x), 0.15), near, f32("add", f32("exp", x), -1)), b.dtype)


@lowers(aten._to_copy.default, torch.ops.prims.convert_element_type.default)
def _convert(b: Builder, x: Value, *_dtype: Any, **_placement: Any) -> Value:
    return b.cast(x, b.dtype)


@lowers(aten.copy.default)
def _copy(b: Builder, target: Value, source: Value, _non_blocking: bool = False) -> Value:
    return b.expand(b.cast(source, b.dtype), target.shape)


@lowers(aten.full.default)
def _full(b: Builder, shape: list[int], number: float, **_placement: Any) -> Value:
    return b.filled(shape, number, b.dtype)


@lowers(aten.full_like.default)
def _full_like(b: Builder, x: Value, number: float, **_placement: Any) -> Value:
    return b.filled(x.shape, number, b.dtype)
