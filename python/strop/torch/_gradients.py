"""The gradients of a fused layer. Its epilogue's are found by computing the sum before it again."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from .._settings import DEFAULT_SLOPE

aten = torch.ops.aten

Gradients: TypeAlias = tuple[Tensor | None, ...]

# Each takes the gradient of the activation's result, and its argument.
DERIVATIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda dy, z: aten.threshold_backward(dy, z, 0),
    "relu6": lambda dy, z: aten.hardtanh_backward(dy, z, 0, 6),
    "leaky_relu": lambda dy, z: aten.leaky_relu_backward(dy, z, DEFAULT_SLOPE, False),
    "hardswish": lambda dy, z: aten.hardswish_backward(dy, z),
    "sigmoid": lambda dy, z: aten.sigmoid_backward(dy, z.sigmoid()),
    "silu": lambda dy, z: aten.sigmoid_backward(dy * z, z.sigmoid()) + dy * z.sigmoid(),
    "gelu": lambda dy, z: aten.gelu_backward(dy, z),
    "gelu_tanh": lambda dy, z: aten.gelu_backward(dy, z, approximate="tanh"),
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
) -> Gradients:
    """Only a transposed layer has an `output_padding`.

    `again` takes a bias and a residual, and computes the layer with those and no activation.
    """
    x, w, bias, residual = inputs
    needs_x, needs_w, needs_bias, needs_residual = needs
    pixels = [0, *range(2, dy.dim())]

    dz = dy if activation == "none" else DERIVATIVES[activation](dy, again(bias, residual))
    if output_padding is None:
        dx = directions.data(dz, w, x.shape) if needs_x else None
        dw = directions.weight(dz, x, w.shape) if needs_w else None
    else:
        # An output padding as large as the stride makes room for pixels that x does not have.
        missing = [extra // step for extra, step in zip(output_padding, directions.stride, strict=True)]
        padding = [side for count in reversed(missing) for side in (0, count)]
        whole = torch.nn.functional.pad(x, padding) if any(missing) else x
        dx = directions.forward(dz, w)[tuple(map(slice, x.shape))] if needs_x else None
        dw = directions.weight(whole, dz, w.shape) if needs_w else None
    dbias = dz.sum(pixels).sum_to_size(bias.shape) if needs_bias else None
    dresidual = dz.sum_to_size(residual.shape) if needs_residual else None
    return dx, dw, dbias, dresidual
