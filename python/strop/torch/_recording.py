"""Autograd for `strop.conv` and the other operations. Each gradient is made of recorded calls, so it has one too."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._calls import Operation, Settings
from .._operations import conv, conv_backward_data, conv_backward_weight, gemm
from .._options import Options
from .._problems import CONV, CONV_BACKWARD_DATA, CONV_BACKWARD_WEIGHT, CONV_TRANSPOSE, GEMM, RMS_NORM
from .._scope import current, entered, scope_for
from .._settings import Activation, Window
from ._direct import per_dimension
from ._gradients import DERIVATIVES, Gradients, as_channels_last, is_channels_last, layer_gradients


class Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, options: Options, settings: Settings, *inputs: Tensor | None) -> Tensor:
        ctx.scope, ctx.settings = scope_for(options), settings
        ctx.save_for_backward(*inputs)
        return ctx.scope.launch((*inputs, None), 1, settings)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        operation, *settings = ctx.settings
        with entered(ctx.scope):
            first, second, *others = ctx.saved_tensors
            # Autograd gives each gradient its input's type.
            dtype = first.dtype if second is None else torch.promote_types(first.dtype, second.dtype)
            inputs = first.to(dtype), None if second is None else second.to(dtype), *others
            return None, None, *_RULES[operation](gradient.to(dtype), inputs, ctx.needs_input_grad[2:], *settings)


class _Directions(NamedTuple):
    """The three directions of one forward convolution."""

    stride: list[int]
    padding: list[list[int]]
    dilation: list[int]
    groups: int

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return conv(x, w, **self._asdict())

    def data(self, dy: Tensor, w: Tensor, shape: Sequence[int]) -> Tensor:
        return conv_backward_data(dy, w, shape, **self._asdict())

    def weight(self, dy: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor:
        return conv_backward_weight(dy, x, shape, **self._asdict())


def _layer(
    operation: Operation,
    dy: Tensor,
    inputs: Sequence[Tensor],
    needs: Sequence[bool],
    window: Window,
    activation: str | None,
    *fixed: object,
) -> Gradients:
    x, w, _scale, bias, residual = inputs
    explicit, rank = window.explicit(operation.name, x.shape, w.shape), x.dim() - 2

    def again(*addends: Tensor | None) -> Tensor:
        return current.get().launch((x, w, None, *addends, None), 1, (operation, window, None, *fixed))

    dy = as_channels_last(dy) if is_channels_last(x) else dy.contiguous()
    output_padding = per_dimension(explicit.output_padding or 0, rank) if operation is CONV_TRANSPOSE else None
    directions = _Directions(per_dimension(explicit.stride or 1, rank), *explicit[1:4])
    operands, wanted = (x, w, bias, residual), (*needs[:2], *needs[3:])
    dx, dw, *others = layer_gradients(dy, operands, wanted, directions, output_padding, again, activation or "none")
    return dx, dw, None, *others


def _backward_data(
    ddx: Tensor, inputs: Sequence[Tensor], needs: Sequence[bool], window: Window, _x_shape: Sequence[int]
) -> Gradients:
    dy, w = inputs
    directions = _Directions(*window.explicit("conv", ddx.shape, w.shape)[:4])
    return directions.forward(ddx, w) if needs[0] else None, directions.weight(dy, ddx, w.shape) if needs[1] else None


def _backward_weight(
    ddw: Tensor, inputs: Sequence[Tensor], needs: Sequence[bool], window: Window, _w_shape: Sequence[int]
) -> Gradients:
    dy, x = inputs
    directions = _Directions(*window.explicit("conv", x.shape, ddw.shape)[:4])
    return directions.forward(x, ddw) if needs[0] else None, directions.data(dy, ddw, x.shape) if needs[1] else None


def _gemm(
    dd: Tensor,
    inputs: Sequence[Tensor],
    needs: Sequence[bool],
    alpha: float,
    beta: float | None,
    activation: Activation | None,
    _slope: float,
    _out_dtype: object,
) -> Gradients:
    a, b, c, bias = inputs
    needs_a, needs_b, needs_c, needs_bias = needs
    if activation not in (None, "none"):
        dd = DERIVATIVES[str(activation)](dd, gemm(a, b, c, alpha=alpha, beta=beta, bias=bias))
    dc = (dd * (1 if beta is None else beta)).sum_to_size(c.shape) if needs_c else None

    # A vector is a matrix of one column on the right, or of one row on the left.
    right, dd = (b.unsqueeze(-1), dd.unsqueeze(-1)) if b.dim() == 1 else (b, dd)
    left, dd = (a.unsqueeze(0), dd.unsqueeze(-2)) if a.dim() == 1 else (a, dd)
    dd = dd.contiguous()
    da = gemm(dd, right.mT, alpha=alpha).sum_to_size(left.shape).reshape(a.shape) if needs_a else None
    if right.dim() == 2:  # One product then sums over the batch too.
        left, dd = left.flatten(0, -2), dd.flatten(0, -2)
    db = gemm(left.mT, dd, alpha=alpha).sum_to_size(right.shape).reshape(b.shape) if needs_b else None
    return da, db, dc, dd.sum_to_size(bias.shape) if needs_bias else None


def _rms_norm(dy: Tensor, inputs: Sequence[Tensor], needs: Sequence[bool], eps: float, _both: bool) -> Gradients:
    x, weight = inputs[0].float(), inputs[1]
    inverse = torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    unit, scaled = x * inverse, dy.float() if weight is None else dy.float() * weight
    dx = (scaled - unit * (scaled * unit).mean(-1, keepdim=True)) * inverse if needs[0] else None
    return dx, (dy * unit).sum_to_size(weight.shape) if needs[1] else None


_RULES: dict[Operation, Callable[..., Gradients]] = {
    CONV: functools.partial(_layer, CONV),
    CONV_TRANSPOSE: functools.partial(_layer, CONV_TRANSPOSE),
    CONV_BACKWARD_DATA: _backward_data,
    CONV_BACKWARD_WEIGHT: _backward_weight,
    GEMM: _gemm,
    RMS_NORM: _rms_norm,
}
