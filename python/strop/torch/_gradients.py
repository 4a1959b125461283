"""The gradients of a fused layer. Its epilogue's are found by computing the sum before it again."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

aten = torch.ops.aten

Gradients: TypeAlias = tuple[Tensor | None, ...]

# Each takes the gradient of the activation's result, its argument and the slope.
DERIVATIVES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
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


def is_channels_last(image: Tensor) -> bool:
    return image.movedim(1, -1).is_contiguous() and not image.is_contiguous()


class Directions(Protocol):
    """The three directions of one forward convolution."""

    @property
    def stride(self) -> Sequence[int]: ...
    def forward(self, x: Tensor, w: Tensor) -> Tensor: ...
    def data(self, dy: Tensor, w: Tensor, shape: Sequence[int]) -> Tensor: ...
    def weight(self, dy: Tensor, x: Tensor, shape: Sequence[int]) -> Tensor: ...


def layer_gradients(
    dy: Tensor,
    inputs: Sequence[Tensor],
    needs: Sequence[bool],
    directions: Directions,
    output_padding: Sequence[int] | None,
    again: Callable[..., Tensor],
    activation: str,
    slope: float,
    residual_last: bool,
) -> Gradients:
    """Only a transposed layer has an `output_padding`.

    `again` takes a scale, a bias and a residual, and computes the layer with those and no activation.
    """
    x, w, scale, bias, residual = inputs
    needs_x, needs_w, needs_scale, needs_bias, needs_residual = needs
    pixels = [0, *range(2, dy.dim())]

    dz = dy
    if activation != "none":
        dz = DERIVATIVES[activation](dy, again(scale, bias, None if residual_last else residual), slope)
    dsum = dz if scale is None else dz * scale.to(dz.dtype).view(-1, *[1] * (dy.dim() - 2))
    if output_padding is None:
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
    return dx, dw, dscale, dbias, dresidual
