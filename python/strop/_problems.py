"""How each operation's arrays and settings make a problem."""

import dataclasses
import functools
from typing import TypeAlias

from . import _core
from ._calls import Described, Operation
from ._settings import Ints, Window, activation_of, dtype_of, integers

Tensor: TypeAlias = _core.Tensor


def _layer(
    name: str,
    x: Tensor,
    w: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    out: Tensor | None,
    tf32: bool,
    window: Window,
    activation: str | None,
    slope: float,
    residual_last: bool,
) -> Described:
    epilogue = _core.epilogue(scale, bias, residual, activation_of(name, activation), slope, residual_last)
    return getattr(_core, name)(x, w, out, window.resolve(name, x.shape, w.shape), epilogue, tf32)


def _backward_data(dy: Tensor, w: Tensor, out: Tensor | None, tf32: bool, window: Window, x_shape: Ints) -> Described:
    dx = _gradient("conv_backward_data: x_shape", x_shape, dy, out)
    return _core.conv_backward_data(dy, w, dx, window.resolve("conv_backward_data", dx.shape, w.shape), tf32)


def _backward_weight(dy: Tensor, x: Tensor, out: Tensor | None, tf32: bool, window: Window, w_shape: Ints) -> Described:
    dw = _gradient("conv_backward_weight: w_shape", w_shape, dy, out)
    return _core.conv_backward_weight(dy, x, dw, window.resolve("conv_backward_weight", x.shape, dw.shape), tf32)


def _gradient(role: str, given: Ints, dy: Tensor, out: Tensor | None) -> Tensor:
    """The tensor of a gradient. By default it has the type and the channel order of `dy`."""
    shape = integers(role, given)
    if out is not None and out.shape != shape:
        raise ValueError(f"{role} is {shape}, but out has shape {out.shape}")
    if len(shape) != len(dy.shape):
        raise ValueError(f"{role} is {shape}, but dy has {len(dy.shape)} dimensions")
    pixel_strides = [abs(stride) for size, stride in zip(dy.shape[2:], dy.strides[2:], strict=False) if size > 1]
    channels_last = bool(pixel_strides) and abs(dy.strides[1]) < min(pixel_strides) + (dy.shape[1] == 1)
    return out or (_core.channels_last if channels_last else _core.row_major)(dy.dtype, shape)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    bias: Tensor | None,
    out: Tensor | None,
    tf32: bool,
    alpha: float,
    beta: float | None,
    activation: str | None,
    slope: float,
    out_dtype: object,
) -> Described:
    if beta and c is None:
        raise ValueError(f"gemm: beta is {beta}, but there is no c")
    epilogue = _core.epilogue(None, bias, None, activation_of("gemm", activation), slope, False)
    if out_dtype is not None:
        dtype = dtype_of("gemm: out_dtype", out_dtype)
        if out is None:
            _, (usual,) = _core.gemm(a, b, c, None, alpha, beta, epilogue, tf32)
            out = _core.row_major(dtype, usual.shape)
        elif out.dtype != dtype:
            raise TypeError(f"gemm: out_dtype is {dtype.name}, but out is {out.dtype.name}")
    return _core.gemm(a, b, c, out, alpha, beta, epilogue, tf32)


def _merge(
    keys1: Tensor,
    keys2: Tensor,
    values1: Tensor | None,
    values2: Tensor | None,
    keys: Tensor | None,
    values: Tensor | None,
    _tf32: bool,
    descending: bool,
) -> Described:
    problem = _core.merge(keys1, keys2, values1, values2, keys, values, descending)
    shape = [keys1.shape[0] + keys2.shape[0]]
    return problem, [_core.row_major(column.dtype, shape) for column in (keys1, values1) if column is not None]


_LAYER_INPUTS = ("x", "w", "scale", "bias", "residual")

CONV = Operation("conv", _LAYER_INPUTS, ("y",), functools.partial(_layer, "conv"))
CONV_TRANSPOSE = Operation("conv_transpose", _LAYER_INPUTS, ("y",), functools.partial(_layer, "conv_transpose"))
CONV_BACKWARD_DATA = Operation("conv_backward_data", ("dy", "w"), ("dx",), _backward_data)
CONV_BACKWARD_WEIGHT = Operation("conv_backward_weight", ("dy", "x"), ("dw",), _backward_weight)
GEMM = Operation("gemm", ("a", "b", "c", "bias"), ("d",), _gemm)
MERGE = Operation("merge", ("keys1", "keys2", "values1", "values2"), ("keys", "values"), _merge, differentiable=False)
UNSTABLE_MERGE = dataclasses.replace(MERGE, allow_unstable=True)
