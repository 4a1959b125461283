"""The custom operators in `torch.ops.strop`, and the shapes of their results.

Lists have a value for each spatial dimension. An output's layout is an argument, so no compiler has to guess it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._problems import CONV, CONV_BACKWARD_DATA, CONV_BACKWARD_WEIGHT, CONV_TRANSPOSE, GEMM
from .._scope import changed
from .._settings import DEFAULT_SLOPE, Window
from ._scopes import scope_in_force, tf32_in_force


def _launch(arrays: tuple[Tensor | None, ...], settings: tuple[Any, ...], out: Tensor) -> Tensor:
    tf32 = out.is_cuda and ("matmul" if settings[0] is GEMM else "conv") in tf32_in_force()
    return changed(scope_in_force(), tf32=tf32).launch((*arrays, out), 1, settings)


def _empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    order = [0, *range(2, len(shape)), 1] if channels_last else list(range(len(shape)))
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)


@torch.library.custom_op("strop::conv", mutates_args=())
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
    """`activation(convolution(x, w) + bias + residual)`."""
    window = Window(tuple(stride), tuple(padding), tuple(dilation), groups, tuple(output_padding))
    settings = (CONV_TRANSPOSE if transposed else CONV, window, activation, DEFAULT_SLOPE, False)
    y = _empty(x, _shape_of_y(x, w, stride, padding, dilation, groups, transposed, output_padding), channels_last)
    return _launch((x, w, None, bias, residual), settings, y)


@conv.register_fake
def _(x: Tensor, w: Tensor, bias: Any, residual: Any, *settings: Any) -> Tensor:
    *geometry, _activation, channels_last = settings
    return _empty(x, _shape_of_y(x, w, *geometry), channels_last)


def _shape_of_y(
    x: Tensor,
    w: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    output_padding: Sequence[int],
) -> list[int]:
    """Where the arguments are wrong this is any shape, so that the library can say what is wrong with them."""
    pixels = []
    for size, taps, step, pad, gap, extra in zip(
        x.shape[2:], w.shape[2:], stride, padding, dilation, output_padding, strict=False
    ):
        reach = (taps - 1) * gap + 1
        if transposed:
            pixels.append((size - 1) * step + reach + extra - 2 * pad)
        else:
            pixels.append((size + 2 * pad - reach) // max(step, 1) + 1)
    channels = w.shape[1] * max(groups, 1) if transposed else w.shape[0]
    return [x.shape[0], channels, *(size if size > 0 else 0 for size in pixels)]


@torch.library.custom_op("strop::conv_backward_data", mutates_args=())
def conv_backward_data(
    dy: Tensor,
    w: Tensor,
    shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    channels_last: bool,
) -> Tensor:
    settings = (CONV_BACKWARD_DATA, Window(tuple(stride), tuple(padding), tuple(dilation), groups), tuple(shape))
    return _launch((dy, w), settings, _empty(dy, shape, channels_last))


@torch.library.custom_op("strop::conv_backward_weight", mutates_args=())
def conv_backward_weight(
    dy: Tensor,
    x: Tensor,
    shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    channels_last: bool,
) -> Tensor:
    settings = (CONV_BACKWARD_WEIGHT, Window(tuple(stride), tuple(padding), tuple(dilation), groups), tuple(shape))
    return _launch((dy, x), settings, _empty(dy, shape, channels_last))


@conv_backward_data.register_fake
@conv_backward_weight.register_fake
def _(dy: Tensor, other: Tensor, shape: Sequence[int], *settings: Any) -> Tensor:
    *_window, channels_last = settings
    return _empty(dy, shape, channels_last)


@torch.library.custom_op("strop::gemm", mutates_args=())
def gemm(a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, activation: str) -> Tensor:
    """`activation(a @ b + bias + c)`, in which `b` is a matrix and `c` has the result's shape."""
    d = a.new_empty((*a.shape[:-1], b.shape[1]))
    rows = a.shape[:-1].numel()
    addend = None if c is None else c.reshape(rows, c.shape[-1])
    arrays = (a.reshape(rows, a.shape[-1]), b, addend, bias)
    _launch(arrays, (GEMM, 1.0, None, activation, DEFAULT_SLOPE, None), d.view(rows, b.shape[1]))
    return d


@gemm.register_fake
def _(a: Tensor, b: Tensor, *epilogue: Any) -> Tensor:
    return a.new_empty((*a.shape[:-1], b.shape[1]))
