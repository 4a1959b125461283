"""Strop's operators in terms of PyTorch's, which every transform and tracer knows."""

import functools
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .._settings import activation_of

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    **{name: getattr(F, name) for name in ("relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu", "gelu")},
}


def is_transformed() -> bool:
    """By `torch.func` or in forward mode, for which only PyTorch's own operators have rules."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def _finish(operation: str, y: Tensor, addends: Sequence[Tensor | None], activation: str) -> Tensor:
    if activation not in _ACTIVATIONS:
        activation_of(operation, activation)  # It names those that there are.
    return _ACTIVATIONS[activation](sum((each for each in addends if each is not None), y)).to(y.dtype)


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    output_padding: Sequence[int],
    activation: str,
    channels_last: bool,
) -> Tensor:
    y = torch.convolution(x, w.to(x.dtype), None, stride, padding, dilation, transposed, output_padding, groups)
    y = _finish("conv", y, (None if bias is None else bias.reshape(-1, *[1] * (x.dim() - 2)), residual), activation)
    return y.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else y.contiguous()


def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Tensor:
    rows = torch.mm(a.reshape(a.shape[:-1].numel(), a.shape[-1]), b.to(a.dtype))
    return _finish("gemm", rows.view(*a.shape[:-1], b.shape[1]), (bias, c), activation).contiguous()


def linear(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return gemm(x, w.t(), bias, None, "none")
