"""The operators' gradients. A fused epilogue's are found by computing the sum before it again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._options import serves
from . import _operators as operators

aten = torch.ops.aten

# Each takes the gradient of the activation's result, its argument and the slope.
_DERIVATIVES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    "relu": lambda dy, z, _: aten.threshold_backward(dy, z, 0),
    "relu6": lambda dy, z, _: aten.hardtanh_backward(dy, z, 0, 6),
    "leaky_relu": lambda dy, z, slope: aten.leaky_relu_backward(dy, z, slope, False),
    "hardswish": lambda dy, z, _: aten.hardswish_backward(dy, z),
    "sigmoid": lambda dy, z, _: aten.sigmoid_backward(dy, z.sigmoid()),
    "silu": lambda dy, z, _: aten.sigmoid_backward(dy * z, z.sigmoid()) + dy * z.sigmoid(),
    "gelu": lambda dy, z, _: aten.gelu_backward(dy, z),
    "gelu_tanh": lambda dy, z, _: aten.gelu_backward(dy, z, approximate="tanh"),
}


def as_channels_last(image: Tensor) -> Tensor:
    return image.movedim(1, -1).contiguous().movedim(-1, 1)


class _Directions(NamedTuple):
    """The three directions of one forward convolution. PyTorch computes those that the device has no family for."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    channels_last: bool
    tune: bool

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        none = [0] * len(self.stride)
        return operators.conv(x, w, None, None, None, *self[:4], False, none, "none", 0, False, *self[4:])

    def data(self, dy: Tensor, w: Tensor, shape: Sequence[int]) -> Tensor:
        if serves(dy.device.type, "conv_backward_data"):
            return operators.conv_backward_data(dy, w, shape, *self)
        return self._by_pytorch(dy, self._stand_in(dy, shape), w, 0)

    def weight(self, dy: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor:
        if serves(dy.device.type, "conv_backward_weight"):
            return operators.conv_backward_weight(dy, x, shape, *self)
        return self._by_pytorch(dy, x, self._stand_in(dy, shape), 1)

    @staticmethod
    def _stand_in(dy: Tensor, shape: Sequence[int]) -> Tensor:
        return dy.new_empty(1).expand(shape)

    def _by_pytorch(self, dy: Tensor, x: Tensor, w: Tensor, which: int) -> Tensor:
        window = self.stride, self.padding, self.dilation, False, [0] * len(self.stride), self.groups
        wanted = [index == which for index in range(3)]
        return aten.convolution_backward(dy, x.to(dy.dtype), w.to(dy.dtype), None, *window, wanted)[which]


def _saving(tensor_count: int) -> Callable[..., None]:
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:tensor_count])
        ctx.settings = inputs[tensor_count:]

    return setup_context


def _conv_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, w, scale, bias, residual = ctx.saved_tensors
    *window, transposed, output_padding, activation, slope, residual_last, channels_last, tune = ctx.settings
    needs_x, needs_w, needs_scale, needs_bias, needs_residual = ctx.needs_input_grad[:5]
    directions = _Directions._make((*window, channels_last, tune))
    pixels = [0, *range(2, dy.dim())]

    def again(*epilogue: Tensor | None) -> Tensor:
        return operators.conv(
            x, w, *epilogue, *window, transposed, output_padding, "none", 0, False, channels_last, tune
        )

    dz = dy = as_channels_last(dy) if channels_last else dy
    if activation != "none":
        dz = _DERIVATIVES[activation](dy, again(scale, bias, None if residual_last else residual), slope)
    dsum = dz if scale is None else dz * scale.to(dz.dtype).view(-1, *[1] * (dy.dim() - 2))
    if not transposed:
        dx = directions.data(dsum, w, x.shape) if needs_x else None
        dw = directions.weight(dsum, x, w.shape) if needs_w else None
    else:
        # An output padding as large as the stride makes room for pixels that x does not have.
        missing = [extra // step for extra, step in zip(output_padding, directions.stride, strict=True)]
        padding = [side for count in reversed(missing) for side in (0, count)]
        whole = torch.nn.functional.pad(x, padding) if any(missing) else x
        dx = directions.forward(dsum, w)[tuple(map(slice, x.shape))] if needs_x else None
        dw = directions.weight(whole, dsum, w.shape) if needs_w else None
    dscale = (dz * again(None, None, None)).sum(pixels).sum_to_size(scale.shape) if needs_scale else None
    dbias = dz.sum(pixels).sum_to_size(bias.shape) if needs_bias else None
    dresidual = (dy if residual_last else dz).sum_to_size(residual.shape) if needs_residual else None
    return dx, dw, dscale, dbias, dresidual, *[None] * len(ctx.settings)


def _backward_data_gradients(ctx: Any, ddx: Tensor) -> tuple[Tensor | None, ...]:
    dy, w = ctx.saved_tensors
    directions = _Directions(*ctx.settings[1:])
    return directions.forward(ddx, w), directions.weight(dy, ddx, w.shape), *[None] * len(ctx.settings)


def _backward_weight_gradients(ctx: Any, ddw: Tensor) -> tuple[Tensor | None, ...]:
    dy, x = ctx.saved_tensors
    directions = _Directions(*ctx.settings[1:])
    return directions.forward(x, ddw), directions.data(dy, ddw, x.shape), *[None] * len(ctx.settings)


def _gemm_gradients(ctx: Any, dd: Tensor) -> tuple[Tensor | None, ...]:
    a, b, bias, c = ctx.saved_tensors
    activation, slope, tune = ctx.settings
    needs_a, needs_b, needs_bias, needs_c = ctx.needs_input_grad[:4]

    def rows(tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(0).flatten(0, -2)

    if activation != "none":
        dd = _DERIVATIVES[activation](dd, operators.gemm(a, b, bias, c, "none", 0, tune), slope)
    da = operators.gemm(dd, b.t(), None, None, "none", 0, tune) if needs_a else None
    db = operators.gemm(rows(dd).t(), rows(a), None, None, "none", 0, tune).t() if needs_b else None
    return da, db, dd.sum_to_size(bias.shape) if needs_bias else None, dd if needs_c else None, None, None, None


operators.conv.register_autograd(_conv_gradients, setup_context=_saving(5))
operators.conv_backward_data.register_autograd(_backward_data_gradients, setup_context=_saving(2))
operators.conv_backward_weight.register_autograd(_backward_weight_gradients, setup_context=_saving(2))
operators.gemm.register_autograd(_gemm_gradients, setup_context=_saving(4))
