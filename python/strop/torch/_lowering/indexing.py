"""Lookups, updates and padding. As in PyTorch, an index that is out of range is an error."""

import functools
import math

import torch

from .builder import LOWERINGS, Builder, RefusalError, Value, aten, lowers


@lowers(aten.embedding.default)
def _embedding(b: Builder, table: Value, indices: Value, *_for_gradients: int) -> Value:
    return b.node("gather", table, indices, axis=0, checked=True)


@lowers(aten.index_select.default)
def _index_select(b: Builder, x: Value, dim: int, indices: Value) -> Value:
    return b.node("gather", x, b.reshape(indices, [-1]), axis=dim, checked=True)


@lowers(aten.gather.default)
def _gather(b: Builder, x: Value, dim: int, indices: Value, *, sparse_grad: bool = False) -> Value:
    for other, size in enumerate(indices.shape):
        x = x if other == dim % x.rank else b.slice(x, other, 0, size)
    return b.node("gather", x, indices, axis=dim, elements=True, checked=True)


def _one_axis(b: Builder, x: Value, indices: list[Value | None]) -> tuple[Value, Value, int]:
    """`x` with its indexed dimensions as one, the indices along that, and its place."""
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    first, end = min(given), max(given) + 1
    if any(each.dtype not in (torch.int32, torch.int64) for each in given.values()):
        raise RefusalError("it indexes by a mask")
    if len(given) == 1:
        return x, given[first], first
    known = [each.known for each in given.values() if each.known is not None]
    if len(known) != end - first:
        raise RefusalError("it indexes by several tensors")
    sizes = x.shape[first:end]
    flat = torch.arange(math.prod(sizes), device="cpu").view(sizes)[tuple(known)]
    return b.reshape(x, (*x.shape[:first], -1, *x.shape[end:])), b.constant(flat, varies=True), first


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(b: Builder, x: Value, indices: list[Value | None]) -> Value:
    x, along, axis = _one_axis(b, x, indices)
    return b.node("gather", x, along, axis=axis, checked=True)


@lowers(aten.index_put.default)
def _index_put(b: Builder, x: Value, indices: list[Value | None], updates: Value, accumulate: bool = False) -> Value:
    if accumulate:
        raise RefusalError("it accumulates")
    flat, along, axis = _one_axis(b, x, indices)
    before, after = flat.shape[:axis], flat.shape[axis + 1 :]
    updates = b.reshape(b.expand(b.cast(updates, b.dtype), before + along.shape + after), (*before, -1, *after))
    return b.reshape(b.node("scatter", flat, b.reshape(along, [-1]), updates, axis=axis, checked=True), x.shape)


def _pad(mode: str, b: Builder, x: Value, amounts: list[int], value: float = 0) -> Value:
    if not any(amounts):
        return x
    return b.node("pad", x, before=amounts[-2::-2], after=amounts[::-2], mode=mode, value=float(value))


LOWERINGS[aten.constant_pad_nd.default] = functools.partial(_pad, "constant")
for _rank in (1, 2, 3):
    LOWERINGS[getattr(aten, f"reflection_pad{_rank}d").default] = functools.partial(_pad, "reflect")
    LOWERINGS[getattr(aten, f"replication_pad{_rank}d").default] = functools.partial(_pad, "edge")
