"""Norms, reductions, pooling and resizing."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from .builder import LOWERINGS, Builder, RefusalError, Value, aten, lowers

Dims = Sequence[int] | int | None


def _flat(b: Builder, x: Value | None) -> Value | None:
    return x and b.reshape(x, [-1])


@lowers(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    b: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    var: Value,
    _momentum: float,
    eps: float,
) -> tuple[Value]:
    weight, bias = weight or b.filled(mean.shape, 1, mean.dtype), bias or b.filled(mean.shape, 0, mean.dtype)
    return (b.node("batch_norm", x, *(_flat(b, each) for each in (weight, bias, mean, var)), epsilon=float(eps)),)


@lowers(aten._native_batch_norm_legit.no_stats)
def _instance_norm(
    b: Builder, x: Value, weight: Value | None, bias: Value | None, _training: bool, _momentum: float, eps: float
) -> tuple[Value]:
    """PyTorch makes one image of the batch, and repeats the vectors. Undoing that keeps the channels where they lie."""
    if x.shape[0] != 1:
        raise RefusalError("it takes statistics over the batch")
    images = x.operands[0] if x.op == "reshape" and x.operands[0].shape[2:] == x.shape[2:] else x
    channels = images.shape[1]

    def unrepeated(vector: Value) -> Value | None:
        source = b.unexpanded(vector.operands[0]) if vector.op == "reshape" else vector
        return b.reshape(source, [-1]) if source.shape in ((channels,), (1, channels)) else None

    if all(each is None or unrepeated(each) for each in (weight, bias)):
        weight, bias = (each and unrepeated(each) for each in (weight, bias))
    else:
        images = x
    norm = b.node("group_norm", images, _flat(b, weight), _flat(b, bias), groups=images.shape[1], eps=float(eps))
    return (b.reshape(norm, x.shape),)


@lowers(aten.native_group_norm.default)
def _group_norm(b: Builder, x: Value, weight: Value | None, bias: Value | None, *settings: Any) -> tuple[Value]:
    batch, channels, pixels, groups, eps = settings
    images = x if 3 <= x.rank <= 5 else b.reshape(x, (batch, channels, pixels))
    return (b.reshape(b.node("group_norm", images, weight, bias, groups=groups, eps=float(eps)), x.shape),)


def _row_norm(op: str, b: Builder, x: Value, row: Sequence[int], *vectors: Value | None, eps: float) -> tuple[Value]:
    rows = b.reshape(x, (*x.shape[: x.rank - len(row)], -1))
    return (b.reshape(b.node(op, rows, *(_flat(b, each) for each in vectors), eps=float(eps)), x.shape),)


@lowers(aten.native_layer_norm.default)
def _layer_norm(b: Builder, x: Value, row: list[int], weight: Value | None, bias: Value | None, eps: float) -> Any:
    return _row_norm("layer_norm", b, x, row, weight, bias, eps=eps)


@lowers(aten._fused_rms_norm.default)
def _rms_norm(b: Builder, x: Value, row: list[int], weight: Value | None, eps: float | None) -> Any:
    return _row_norm("rms_norm", b, x, row, weight, eps=torch.finfo(torch.float32).eps if eps is None else eps)


def _softmax(log: bool, b: Builder, x: Value, dim: int, _half_to_float: bool) -> Value:
    return b.node("softmax", b.cast(x, b.dtype), axis=dim, log=log)


LOWERINGS[aten._softmax.default] = functools.partial(_softmax, False)
LOWERINGS[aten._log_softmax.default] = functools.partial(_softmax, True)


def _axes(x: Value, dims: Dims) -> list[int]:
    return [dims % max(x.rank, 1)] if isinstance(dims, int) else [dim % max(x.rank, 1) for dim in dims or range(x.rank)]


def _reduced(function: str, b: Builder, x: Value, dims: Dims, keep: bool) -> Value:
    return b.node("reduce", x, function=function, axes=_axes(x, dims) or None, keep_dims=keep)


def _reduce(function: str, b: Builder, x: Value, dims: Dims = None, keep: bool = False, *, dtype: Any = None) -> Value:
    if b.dtype.is_floating_point:
        return _reduced(function, b, b.cast(x, b.dtype), dims, keep)
    axes = _axes(x, dims)
    if function != "sum" or len(axes) != 1:
        raise RefusalError("it reduces integers")
    total = b.slice(_cumsum(b, x, axes[0]), axes[0], -1, None)
    return total if keep else b.reshape(total, x.shape[: axes[0]] + x.shape[axes[0] + 1 :])


for _function, _operators in {
    "sum": (aten.sum.default, aten.sum.dim_IntList),
    "mean": (aten.mean.default, aten.mean.dim),
    "max": (aten.max.default, aten.amax.default),
    "min": (aten.min.default, aten.amin.default),
}.items():
    LOWERINGS.update(dict.fromkeys(_operators, functools.partial(_reduce, _function)))


@lowers(aten.linalg_vector_norm.default)
def _norm(b: Builder, x: Value, order: float = 2, dims: Dims = None, keep: bool = False, *, dtype: Any = None) -> Value:
    if order != 2:
        raise RefusalError(f"it is a norm of order {order}")
    return _reduce("norm", b, x, dims, keep)


@lowers(aten.any.default, aten.any.dim)
def _any(b: Builder, x: Value, dim: int | None = None, keep: bool = False) -> Value:
    return b.cast(_reduced("max", b, b.cast(b.cast(x, torch.bool), torch.float16), dim, keep), b.dtype)


@lowers(aten.var_mean.correction)
def _var_mean(b: Builder, x: Value, dims: Dims = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    f32 = functools.partial(b.elementwise, dtype=torch.float32)
    mean = _reduced("mean", b, b.cast(x, torch.float32), dims, True)
    variance = _reduced("mean", b, f32("power", f32("subtract", b.cast(x, torch.float32), mean), 2), dims, keepdim)
    if correction != 0:
        count = torch.tensor(float(math.prod(x.shape) // math.prod(mean.shape)), device="cpu")
        factor = count / (count - (1 if correction is None else correction)).clamp_min(0)
        variance = f32("multiply", variance, b.constant(factor, varies=True))
    return b.cast(variance, b.dtype), b.cast(b.reshape(mean, variance.shape), b.dtype)


@lowers(aten.var.correction)
def _var(b: Builder, *args: Any, **kwargs: Any) -> Value:
    return _var_mean(b, *args, **kwargs)[0]


@lowers(aten.argmax.default)
def _argmax(b: Builder, x: Value, dim: int | None = None, keep: bool = False) -> Value:
    if dim is None:
        return b.reshape(b.node("argmax", b.reshape(x, [-1])), [1] * (x.rank if keep else 0))
    return b.node("argmax", x, axis=dim, keep_dims=keep)


@lowers(aten.max.dim)
def _max(b: Builder, x: Value, dim: int, keep: bool = False) -> tuple[Value, Value]:
    return _reduce("max", b, x, dim, keep), _argmax(b, x, dim, keep)


@lowers(aten.cumsum.default)
def _cumsum(b: Builder, x: Value, dim: int, *, dtype: Any = None) -> Value:
    return b.node("cumsum", b.cast(x, b.dtype), axis=dim)


def _pool(b: Builder, rank: int, x: Value, **settings: Any) -> Value:
    if x.rank == rank + 2:
        return b.node("pool", x, **settings)
    batch = b.node("pool", b.reshape(x, (1, *x.shape)), **settings)
    return b.reshape(batch, batch.shape[1:])


def _max_pool(
    rank: int, b: Builder, x: Value, window: Dims, stride: Dims = (), pad: Dims = 0, gap: Dims = 1, ceil: bool = False
) -> tuple[Value]:
    lists = {"window": window, "stride": stride or None, "padding": pad, "dilation": gap}
    return (_pool(b, rank, x, function="max", ceil_mode=ceil, **lists),)


def _average_pool(
    rank: int,
    b: Builder,
    x: Value,
    window: Dims,
    stride: Dims = (),
    padding: Dims = 0,
    ceil: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    if divisor is not None:
        raise RefusalError("it has a divisor of its own")
    lists = {"window": window, "stride": stride or None, "padding": padding}
    return _pool(b, rank, x, function="average", ceil_mode=ceil, count_padding=count_padding, **lists)


def _adaptive_average_pool(b: Builder, x: Value, size: list[int]) -> Value:
    return _pool(b, len(size), x, function="average", size=size)


def _adaptive_max_pool(b: Builder, x: Value, size: list[int]) -> tuple[Value]:
    return (_pool(b, len(size), x, function="max", size=size),)


for _rank in (2, 3):
    LOWERINGS[getattr(aten, f"max_pool{_rank}d_with_indices").default] = functools.partial(_max_pool, _rank)
    LOWERINGS[getattr(aten, f"avg_pool{_rank}d").default] = functools.partial(_average_pool, _rank)
    LOWERINGS[getattr(aten, f"_adaptive_avg_pool{_rank}d").default] = _adaptive_average_pool
    LOWERINGS[getattr(aten, f"adaptive_max_pool{_rank}d").default] = _adaptive_max_pool


def _resize(mode: str, b: Builder, x: Value, size: list[int], *rest: Any) -> Value:
    corners, *factors = rest if mode == "linear" else (False, *rest)
    sides = list(zip(x.shape[2:], size, strict=True))
    if not corners and any(factor and old * factor != new for (old, new), factor in zip(sides, factors, strict=False)):
        raise RefusalError("its factor does not give a whole size")
    if mode != "linear" and not all(_rounds_exactly(old, new, mode == "nearest_exact") for old, new in sides):
        raise RefusalError("PyTorch's rounding picks other pixels than exact arithmetic does")
    return b.node("resize", x, size=size, mode=mode, align_corners=corners)


def _rounds_exactly(old: int, new: int, centres: bool) -> bool:
    doubled = 2 * torch.arange(new, device="cpu") + centres
    return torch.equal((doubled.float() / 2 * (old / new)).long(), doubled * old // (2 * new))


RESIZES = {getattr(aten, f"upsample_{name}"): "linear" for name in ("linear1d", "bilinear2d", "trilinear3d")}
RESIZES |= {getattr(aten, f"upsample_nearest{rank}d"): "nearest" for rank in (1, 2, 3)}
RESIZES |= {getattr(aten, f"_upsample_nearest_exact{rank}d"): "nearest_exact" for rank in (1, 2, 3)}
LOWERINGS.update({packet.default: functools.partial(_resize, mode) for packet, mode in RESIZES.items()})
