"""The operators' gradients."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._options import serves
from .._scope import current, entered
from . import _operators as operators
from ._devices import platform_of
from ._gradients import DERIVATIVES, Gradients, as_channels_last, layer_gradients

aten = torch.ops.aten


class _Directions(NamedTuple):
    """The three directions of one forward convolution. PyTorch computes those that the device has no family for."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    channels_last: bool

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        none = [0] * len(self.stride)
        return operators.conv(x, w, None, None, *self[:4], False, none, "none", self.channels_last)

    def data(self, dy: Tensor, w: Tensor, shape: Sequence[int]) -> Tensor:
        if serves(platform_of(dy.device), "conv_backward_data"):
            return operators.conv_backward_data(dy, w, shape, *self)
        return self._by_pytorch(dy, self._stand_in(dy, shape), w, 0)

    def weight(self, dy: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor:
        if serves(platform_of(dy.device), "conv_backward_weight"):
            return operators.conv_backward_weight(dy, x, shape, *self)
        return self._by_pytorch(dy, x, self._stand_in(dy, shape), 1)

    @staticmethod
    def _stand_in(dy: Tensor, shape: Sequence[int]) -> Tensor:
        return dy.new_empty(1).expand(shape)

    def _by_pytorch(self, dy: Tensor, x: Tensor, w: Tensor, which: int) -> Tensor:
        window = self.stride, self.padding, self.dilation, False, [0] * len(self.stride), self.groups
        wanted = [index == which for index in range(3)]
        return aten.convolution_backward(dy, x.to(dy.dtype), w.to(dy.dtype), None, *window, wanted)[which]


def _register(operator: Any, tensor_count: int, gradients: Callable[[Any, Tensor], Gradients]) -> None:
    """The operator's first arguments are tensors, and `gradients` gives theirs."""

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:tensor_count])
        ctx.scope, ctx.settings = current.get(), inputs[tensor_count:]

    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        with entered(ctx.scope):
            return *gradients(ctx, gradient), *[None] * len(ctx.settings)

    operator.register_autograd(backward, setup_context=setup_context)


def _conv_gradients(ctx: Any, dy: Tensor) -> Gradients:
    x, w, *_ = inputs = ctx.saved_tensors
    *window, transposed, output_padding, activation, channels_last = ctx.settings
    directions = _Directions._make((*window, channels_last))

    def again(*addends: Tensor | None) -> Tensor:
        return operators.conv(x, w, *addends, *window, transposed, output_padding, "none", channels_last)

    dy, extra = as_channels_last(dy) if channels_last else dy, output_padding if transposed else None
    return layer_gradients(dy, inputs, ctx.needs_input_grad[:4], directions, extra, again, activation)


def _backward_data_gradients(ctx: Any, ddx: Tensor) -> Gradients:
    dy, w = ctx.saved_tensors
    directions = _Directions(*ctx.settings[1:])
    return directions.forward(ddx, w), directions.weight(dy, ddx, w.shape)


def _backward_weight_gradients(ctx: Any, ddw: Tensor) -> Gradients:
    dy, x = ctx.saved_tensors
    directions = _Directions(*ctx.settings[1:])
    return directions.forward(x, ddw), directions.data(dy, ddw, x.shape)


def _gemm_gradients(ctx: Any, dd: Tensor) -> Gradients:
    a, b, bias, c = ctx.saved_tensors
    (activation,) = ctx.settings
    needs_a, needs_b, needs_bias, needs_c = ctx.needs_input_grad[:4]

    def rows(tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(0).flatten(0, -2)

    if activation != "none":
        dd = DERIVATIVES[activation](dd, operators.gemm(a, b, bias, c, "none"))
    da = operators.gemm(dd, b.t(), None, None, "none") if needs_a else None
    db = operators.gemm(rows(dd).t(), rows(a), None, None, "none").t() if needs_b else None
    return da, db, dd.sum_to_size(bias.shape) if needs_bias else None, dd if needs_c else None


_register(operators.conv, 4, _conv_gradients)
_register(operators.conv_backward_data, 2, _backward_data_gradients)
_register(operators.conv_backward_weight, 2, _backward_weight_gradients)
_register(operators.gemm, 4, _gemm_gradients)
