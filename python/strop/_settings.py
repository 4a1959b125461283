"""Turns the spellings that callers use into the library's values."""

import enum
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from . import _core

Array: TypeAlias = Any
Reduction: TypeAlias = Literal["sum", "mean", "min", "max", "norm"]
Pooling: TypeAlias = Literal["max", "average"]
Interpolation: TypeAlias = Literal["nearest", "nearest_exact", "linear"]
Causal: TypeAlias = bool | Literal["top_left", "bottom_right"]
PadMode: TypeAlias = Literal["constant", "reflect", "edge", "wrap"]
Ints: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["same", "valid"]
Activation: TypeAlias = Literal["relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu", "gelu", "gelu_tanh"]

# Of a problem or a node, by name. A float is a scalar.
Attributes: TypeAlias = dict[str, str | Sequence[int] | float]

DEFAULT_SLOPE = 0.01

# What every framework calls them.
DTYPE_NAMES = {_core.DType.f16: "float16", _core.DType.bf16: "bfloat16", _core.DType.f32: "float32"}
DTYPE_NAMES |= {_core.DType.f64: "float64", _core.DType["bool"]: "bool"}
DTYPE_NAMES |= {_core.DType.e4m3: "float8_e4m3fn", _core.DType.e5m2: "float8_e5m2"}
DTYPE_NAMES |= {
    _core.DType[f"{kind[0]}{bits}"]: f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}

_Member = TypeVar("_Member", bound=enum.Enum)


def member(kind: type[_Member], role: str, name: object) -> _Member:
    if isinstance(name, str) and name in kind.__members__:
        return kind[name]
    raise ValueError(f"{role} is {name!r}, but must be one of {', '.join(kind.__members__)}")


def activation_of(operation: str, name: str | None) -> str:
    return member(_core.Activation, f"{operation}: activation", "none" if name is None else name).name


def dtype_of(role: str, given: object) -> _core.DType:
    """Takes a framework's type, its name, or Strop's name for it."""
    name = np.dtype(given).name if isinstance(given, type) else str(given).removeprefix("torch.")
    for dtype, usual in DTYPE_NAMES.items():
        if name in (usual, dtype.name):
            return dtype
    raise TypeError(f"{role} is {given!r}, which names no element type")


def type_name(role: str, given: object) -> str | None:
    return None if given is None else dtype_of(role, given).name


def frozen(value: Any) -> Any:
    """A setting in a form that can be part of a key."""
    if isinstance(value, (int, str)):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, Iterable) else value


def integers(role: str, given: Any) -> list[int]:
    try:
        values = [operator.index(value) for value in (given if isinstance(given, Iterable) else [given])]
    except TypeError:
        raise TypeError(f"{role} is {given!r}, but must be an integer or a sequence of them") from None
    if any(abs(value) >= 2**63 for value in values):
        raise ValueError(f"{role} is {given!r}, which overflows 64 bits")
    return values


def attributes_of(operation: str, settings: Mapping[str, object]) -> Attributes:
    """Words stay, `eps`, `scale` and `value` are scalars, and all else is integers. None is left out."""
    attributes: Attributes = {}
    for name, value in settings.items():
        if value is None:
            continue
        if name in ("eps", "scale", "value"):
            attributes[name] = float(value)  # type: ignore[arg-type]
        elif name in ("activation", "causal", "function", "mode", "to"):
            attributes[name] = str(value)
        else:
            attributes[name] = integers(f"{operation}: {name}", value)
            if not attributes[name]:
                raise ValueError(f"{operation}: {name} is empty")
    return attributes


def band_of(causal: Causal, scale: float | None, window: int | None) -> dict[str, object]:
    """The settings of attention."""
    if window is not None and window < 1:
        raise ValueError(f"attention: window is {window}, but must be at least 1")
    alignment = causal if isinstance(causal, str) else "top_left" if causal else None
    return {"causal": alignment, "scale": None if scale is None else float(scale), "window": frozen(window)}


class Window(NamedTuple):
    """How a convolution's filter moves over its image."""

    stride: Ints = 1
    padding: Padding = 0
    dilation: Ints = 1
    groups: int = 1
    output_padding: Ints = ()

    def explicit(self, operation: str, image: Sequence[int], weights: Sequence[int]) -> "ExplicitWindow":
        stride = integers(f"{operation}: stride", self.stride)
        dilation = integers(f"{operation}: dilation", self.dilation)
        extra = integers(f"{operation}: output_padding", self.output_padding)
        (groups,) = integers(f"{operation}: groups", [self.groups])
        if self.padding == "same":
            dimensions = zip(
                image[2:], weights[2:], _each(stride, 1), _each(dilation, 1), _each(extra, 0), strict=False
            )
            pairs = [_same_padding(operation, *dimension) for dimension in dimensions]
        else:
            pairs = _explicit_padding(f"{operation}: padding", self.padding)
        return ExplicitWindow(stride, pairs, dilation, groups, extra)

    def resolve(self, operation: str, image: Sequence[int], weights: Sequence[int]) -> Attributes:
        stride, pairs, dilation, groups, extra = self.explicit(operation, image, weights)
        before, after = [pair[0] for pair in pairs], [pair[-1] for pair in pairs]
        lists = {"stride": stride, "padding": before, "padding_after": after, "output_padding": extra}
        lists |= {"dilation": dilation, "groups": [] if groups == 1 else [groups]}
        if operation != "conv_transpose":
            del lists["output_padding"]
        return {name: values for name, values in lists.items() if values}


class ExplicitWindow(NamedTuple):
    """A window in plain integers, which means the same in every direction of its convolution."""

    stride: list[int]
    padding: list[list[int]]
    dilation: list[int]
    groups: int
    output_padding: list[int]


def _each(values: list[int], default: int) -> list[int]:
    """At least one value for each dimension. The library refuses a list of the wrong length."""
    return (values or [default]) * 3


def _same_padding(operation: str, size: int, taps: int, stride: int, dilation: int, extra: int) -> list[int]:
    """ONNX's SAME_UPPER: the size is divided by the stride, or in a transposed convolution multiplied by it."""
    reach = (taps - 1) * dilation + 1
    if operation != "conv_transpose":
        total = max(reach - 1 - (size - 1) % max(stride, 1), 0)
    elif (total := reach + extra - stride) < 0:
        raise ValueError(f"{operation}: padding 'same' needs a filter that reaches over the stride of {stride}")
    return [total // 2, total - total // 2]


def _explicit_padding(role: str, padding: Padding) -> list[list[int]]:
    if padding == "valid":
        return []
    if isinstance(padding, str):
        raise ValueError(f"{role} is {padding!r}, but the only words for it are 'same' and 'valid'")
    pairs = [integers(role, entry) for entry in (padding if isinstance(padding, Iterable) else [padding])]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise ValueError(f"{role} is {padding!r}, but each dimension takes an integer or a pair (before, after)")
    return pairs
