"""The operators, with the arguments of `torch.nn.functional` and an epilogue."""

import torch
from torch import Tensor

from .._settings import DEFAULT_SLOPE, Activation, Ints
from . import _operators as operators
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
    return _convolution(x, w, bias, None, (stride, padding, dilation, output_padding), groups, True, activation)


def linear(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """`activation(x @ w.T + bias + residual)` with autograd."""
    if x.dim() < 1 or w.dim() != 2:
        raise ValueError(f"linear: x has {x.dim()} dimensions and w has {w.dim()}, but they need at least 1, and 2")
    addend = None if residual is None else residual.expand(*x.shape[:-1], w.shape[0])
    return operators.gemm(_autocast(x), _autocast(w).t(), bias, addend, activation or "none", DEFAULT_SLOPE, False)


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
    if not 3 <= x.dim() == w.dim():
        raise ValueError(f"conv: x has {x.dim()} dimensions and w has {w.dim()}, but both need 3, 4 or 5")
    stride, padding, dilation, output_padding = (per_dimension(setting, x.dim() - 2) for setting in window)
    geometry = stride, padding, dilation, groups, transposed, output_padding
    channels_last = is_channels_last(x)
    epilogue = activation or "none", DEFAULT_SLOPE, False
    return operators.conv(_autocast(x), _autocast(w), None, bias, residual, *geometry, *epilogue, channels_last, False)


def per_dimension(setting: Ints, rank: int) -> list[int]:
    if isinstance(setting, str):
        raise TypeError(f"conv: {setting!r} is given, but strop.torch takes only integers")
    values = [setting] if isinstance(setting, int) else list(setting)
    return values * rank if len(values) == 1 else values


def _autocast(tensor: Tensor) -> Tensor:
    platform = tensor.device.type
    enabled = torch.amp.is_autocast_available(platform) and torch.is_autocast_enabled(platform)
    return tensor.to(torch.get_autocast_dtype(platform)) if enabled and tensor.dtype == torch.float32 else tensor
