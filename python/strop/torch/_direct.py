"""An operator's call that nothing records, casts or traces skips PyTorch's dispatcher, which would double its cost."""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor
from torch._C import _has_torch_function_variadic, _is_any_autocast_enabled, _len_torch_dispatch_stack

from .. import _core
from .._calls import Launch, Operation, Settings, Tensors, make_recipe
from .._problems import CONV, CONV_TRANSPOSE, GEMM
from .._scope import Scope, changed
from .._settings import DEFAULT_SLOPE, Attributes, Ints, Window
from ._gradients import is_channels_last
from ._scopes import scope_in_force, tf32_in_force


def per_dimension(setting: Ints, rank: int) -> list[int]:
    if isinstance(setting, str):
        raise TypeError(f"conv: {setting!r} is given, but strop.torch takes only integers")
    values = [setting] if isinstance(setting, int) else list(setting)
    return values * rank if len(values) == 1 else values


def check_linear(x_rank: int, w_rank: int) -> None:
    if x_rank < 1 or w_rank != 2:
        raise ValueError(f"linear: x has {x_rank} dimensions and w has {w_rank}, but they need at least 1, and 2")


def check_conv(x_rank: int, w_rank: int) -> None:
    if not 3 <= x_rank == w_rank:
        raise ValueError(f"conv: x has {x_rank} dimensions and w has {w_rank}, but both need 3, 4 or 5")


def _linear(tensors: Tensors, activation: str | None) -> Attributes:
    w = tensors["b"]
    check_linear(len(tensors["a"].shape), len(w.shape))
    tensors["b"] = _core.Tensor(w.dtype, w.shape[::-1], w.strides[::-1], w.alignment)
    return GEMM.attributes(tensors, 1.0, None, activation, DEFAULT_SLOPE, None)


def _conv(operation: Operation, tensors: Tensors, activation: str | None, groups: int, *lists: Ints) -> Attributes:
    x = tensors["x"]
    check_conv(len(x.shape), len(tensors["w"].shape))
    stride, padding, dilation, extra = (per_dimension(each, len(x.shape) - 2) for each in lists)
    window = Window(stride, padding, dilation, groups, extra)
    attributes = operation.attributes(tensors, window, activation, DEFAULT_SLOPE, False)
    _, (y,) = _core.describe(operation.name, tensors, attributes)
    last = is_channels_last(torch.empty_strided(x.shape, x.strides, device="meta"))
    tensors["y"] = (_core.channels_last if last else _core.row_major)(y.dtype, y.shape)
    return attributes


DIRECT_LINEAR = dataclasses.replace(GEMM, attributes=_linear)
DIRECT_CONV = dataclasses.replace(CONV, attributes=functools.partial(_conv, CONV))
DIRECT_CONV_TRANSPOSE = dataclasses.replace(CONV_TRANSPOSE, attributes=functools.partial(_conv, CONV_TRANSPOSE))


def _decline(*_: Any) -> None:
    return None


@functools.lru_cache(maxsize=256)
def _launcher(scope: Scope, tf32: bool) -> Launch:
    options = changed(scope, tf32=tf32).options
    return (
        _decline if options.compile_only else _core.Launcher(functools.partial(make_recipe, options), _decline).launch
    )


def launch_directly(arrays: tuple[Any, ...], settings: Settings, kind: str) -> Tensor | None:
    """None if the call must go through the dispatcher."""
    x = arrays[0]
    if _is_any_autocast_enabled() or _len_torch_dispatch_stack() or _has_torch_function_variadic(x, arrays[1]):
        return None
    return _launcher(scope_in_force(), x.is_cuda and kind in tf32_in_force())(arrays, 1, settings)
