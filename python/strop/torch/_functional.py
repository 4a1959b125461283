"""The operators, with the arguments of `torch.nn.functional` and an epilogue."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._settings import Activation, Ints, frozen
from . import _composites as composites
from . import _operators as operators
from ._direct import (
    DIRECT_CONV,
    DIRECT_CONV_TRANSPOSE,
    DIRECT_LINEAR,
    check_conv,
    check_linear,
    launch_directly,
    per_dimension,
)
from ._gradients import is_channels_last


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    residual: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """`strop.conv` with autograd. Padding is the same on both sides."""
    if not is_dynamo_compiling():
        settings = DIRECT_CONV, activation, groups, frozen(stride), frozen(padding), frozen(dilation), 0
        if (y := launch_directly((x, w, None, bias, residual, None), settings, "conv")) is not None:
            return y
    return _convolution(x, w, bias, residual, (stride, padding, dilation, 0), groups, False, activation)


def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    activation: Activation | None = None,
) -> Tensor:
    """`strop.conv_transpose` with autograd. Padding is the same on both sides."""
    window = stride, padding, dilation, output_padding
    if not is_dynamo_compiling():
        settings = DIRECT_CONV_TRANSPOSE, activation, groups, *map(frozen, window)
        if (y := launch_directly((x, w, None, bias, None, None), settings, "conv")) is not None:
            return y
    return _convolution(x, w, bias, None, window, groups, True, activation)


def linear(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """`activation(x @ w.T + bias + residual)` with autograd."""
    if not is_dynamo_compiling():
        y = launch_directly((x, w, residual, bias, None), (DIRECT_LINEAR, activation), "matmul")
        if y is not None:
            return y
    check_linear(x.dim(), w.dim())
    addend = None if residual is None else residual.expand(*x.shape[:-1], w.shape[0])
    gemm = composites.gemm if composites.is_transformed() else operators.gemm
    return gemm(_autocast(x), _autocast(w).t(), bias, addend, activation or "none")


def _convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    window: tuple[Ints, ...],
    groups: int,
    transposed: bool,
    activation: str | None,
) -> Tensor:
    check_conv(x.dim(), w.dim())
    stride, padding, dilation, output_padding = (per_dimension(setting, x.dim() - 2) for setting in window)
    geometry = stride, padding, dilation, groups, transposed, output_padding
    convolve = composites.conv if composites.is_transformed() else operators.conv
    return convolve(_autocast(x), _autocast(w), bias, residual, *geometry, activation or "none", is_channels_last(x))


def _autocast(tensor: Tensor) -> Tensor:
    platform = tensor.device.type
    enabled = platform in ("cpu", "cuda") and torch.is_autocast_enabled(platform)
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(platform)) if enabled and is_eligible else tensor
