"""How each call's settings become the attributes and scalars of its problem."""

import dataclasses
import functools
from typing import Any

from . import _core
from ._calls import Operation, Tensors
from ._settings import (
    DEFAULT_SLOPE,
    Attributes,
    Ints,
    Window,
    activation_of,
    attributes_of,
    dtype_of,
    integers,
    type_name,
)


def _layer(
    name: str, tensors: Tensors, window: Window, activation: str | None, slope: float, residual_last: bool
) -> Attributes:
    return window.resolve(name, tensors["x"].shape, tensors["w"].shape) | {
        "activation": activation_of(name, activation),
        "slope": slope,
        "residual_after_activation": [int(residual_last)],
    }


def _gradient(name: str, of: str, tensors: Tensors, window: Window, given: Ints) -> Attributes:
    role = f"{name}: {of}_shape"
    shape, out, rank = integers(role, given), tensors.get(f"d{of}"), len(tensors["dy"].shape)
    if out is not None and out.shape != shape:
        raise ValueError(f"{role} is {shape}, but out has shape {out.shape}")
    if len(shape) != rank:
        raise ValueError(f"{role} is {shape}, but dy has {rank} dimensions")
    x_shape, w_shape = (shape if operand == of else tensors[operand].shape for operand in "xw")
    return window.resolve(name, x_shape, w_shape) | {"shape": shape}


def _gemm(
    tensors: Tensors, alpha: float, beta: float | None, activation: str | None, slope: float, out_dtype: object
) -> Attributes:
    if beta and "c" not in tensors:
        raise ValueError(f"gemm: beta is {beta}, but there is no c")
    if out_dtype is not None:
        dtype = dtype_of("gemm: out_dtype", out_dtype)
        if "d" not in tensors:
            _, (usual,) = _core.describe("gemm", tensors, {})
            tensors["d"] = _core.row_major(dtype, usual.shape)
        elif tensors["d"].dtype != dtype:
            raise TypeError(f"gemm: out_dtype is {dtype.name}, but out is {tensors['d'].dtype.name}")
    attributes: Attributes = {"alpha": alpha, "activation": activation_of("gemm", activation), "slope": slope}
    return attributes if beta is None else attributes | {"beta": beta}


def _quantised(
    name: str, tensors: Tensors, packed: bool, out_dtype: object, *settings: tuple[str, object]
) -> Attributes:
    """Packed weights come with their depth last, and a problem has that first."""
    for role in ("b", "b_scale", "b_zero") if packed else ():
        if (given := tensors.get(role)) is None:
            continue
        if len(given.shape) < 2:
            raise ValueError(f"{name}: each array of Int4Weights needs two dimensions, but one has shape {given.shape}")
        shape, strides = (
            [*each[:-2], each[-1], each[-2]]
            for each in (given.shape, given.strides or _core.row_major(given.dtype, given.shape).strides)
        )
        tensors[role] = _core.Tensor(given.dtype, shape, strides, given.alignment)
    to = type_name(f"{name}: out_dtype", out_dtype)
    if to and "d" in tensors and tensors["d"].dtype.name != to:
        raise TypeError(f"{name}: out_dtype is {to}, but out is {tensors['d'].dtype.name}")
    return attributes_of(name, {"packed": packed, "to": to, **dict(settings)})


def _scaled_gemm(tensors: Tensors, alpha: float, beta: float | None, activation: str | None, *rest: Any) -> Attributes:
    return _gemm(tensors, alpha, beta, activation, DEFAULT_SLOPE, None) | _quantised("gemm", tensors, *rest)


def _quantise(_tensors: Tensors, dtype: object, block: Ints) -> Attributes:
    return attributes_of("quantise", {"to": type_name("quantise: dtype", dtype), "block": block})


def _merge(_tensors: Tensors, descending: bool) -> Attributes:
    return {"descending": [int(descending)]}


def _rms_norm(tensors: Tensors, eps: float, with_inverse_deviation: bool) -> Attributes:
    if with_inverse_deviation:
        tensors.setdefault("inverse_deviation", True)
    return {"eps": eps}


def _attention(tensors: Tensors, with_log_sum_exp: bool, *settings: tuple[str, object]) -> Attributes:
    if with_log_sum_exp:
        tensors.setdefault("log_sum_exp", True)
    return attributes_of("attention", dict(settings))


def _as_given(name: str, _tensors: Tensors, *settings: tuple[str, object]) -> Attributes:
    return attributes_of(name, dict(settings))


def _layer_without_gradient(name: str, *inputs: str, required: int = 1) -> Operation:
    """Its settings are pairs of a name and a value."""
    attributes = functools.partial(_as_given, name)
    return Operation(
        name, ("x", *inputs), ("y",), attributes, required=required, takes_tf32=False, differentiable=False
    )


def _convolution(name: str) -> Operation:
    return Operation(name, ("x", "w", "scale", "bias", "residual"), ("y",), functools.partial(_layer, name))


def _backward(name: str, other: str, of: str) -> Operation:
    return Operation(name, ("dy", other), (f"d{of}",), functools.partial(_gradient, name, of))


CONV = _convolution("conv")
CONV_TRANSPOSE = _convolution("conv_transpose")
CONV_BACKWARD_DATA = _backward("conv_backward_data", "w", "x")
CONV_BACKWARD_WEIGHT = _backward("conv_backward_weight", "x", "w")
GEMM = Operation("gemm", ("a", "b", "c", "bias"), ("d",), _gemm)
SCALED_GEMM = Operation(
    "gemm",
    (*GEMM.inputs, "a_scale", "b_scale", "a_zero", "b_zero"),
    ("d",),
    _scaled_gemm,
    takes_tf32=False,
    differentiable=False,
)
GROUPED_GEMM = Operation(
    "grouped_gemm",
    ("a", "b", "ends", "rows", "a_scale", "b_scale", "b_zero"),
    ("d",),
    functools.partial(_quantised, "grouped_gemm"),
    required=3,
    takes_tf32=False,
    differentiable=False,
)
QUANTISE = Operation(
    "quantise", ("x",), ("y", "y_scale"), _quantise, required=1, takes_tf32=False, differentiable=False
)
QUANTISE_BY_SCALE = dataclasses.replace(QUANTISE, inputs=("x", "scale"), outputs=("y",), required=2)
MERGE = Operation(
    "merge",
    ("keys1", "keys2", "values1", "values2"),
    ("keys", "values"),
    _merge,
    takes_tf32=False,
    differentiable=False,
)
UNSTABLE_MERGE = dataclasses.replace(MERGE, allow_unstable=True)
RMS_NORM = Operation("rms_norm", ("x", "weight"), ("y",), _rms_norm, required=1, takes_tf32=False)
RMS_NORM_AND_INVERSE = dataclasses.replace(RMS_NORM, outputs=("y", "inverse_deviation"), differentiable=False)
LAYER_NORM = _layer_without_gradient("layer_norm", "weight", "bias")
GROUP_NORM = _layer_without_gradient("group_norm", "weight", "bias")
SOFTMAX = _layer_without_gradient("softmax")
REDUCE = _layer_without_gradient("reduce")
ARGMAX = _layer_without_gradient("argmax")
POOL = _layer_without_gradient("pool")
RESIZE = _layer_without_gradient("resize")
GATHER = _layer_without_gradient("gather", "indices", required=2)
SCATTER = _layer_without_gradient("scatter", "indices", "updates", required=3)
PAD = _layer_without_gradient("pad")
CUMSUM = _layer_without_gradient("cumsum")
ATTENTION = Operation(
    "attention",
    ("q", "k", "v", "mask", "lengths", "pages"),
    ("y",),
    _attention,
    required=3,
    takes_tf32=False,
    differentiable=False,
)
ATTENTION_AND_LOG_SUM_EXP = dataclasses.replace(ATTENTION, outputs=("y", "log_sum_exp"))
