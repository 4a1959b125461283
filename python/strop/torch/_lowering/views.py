"""Operators that only rearrange elements. A copy for the sake of a layout is dropped: the graph chooses its own."""

import itertools
from typing import Any

import torch

from .builder import Builder, Value, aten, lowers


@lowers(aten.clone.default, aten.alias.default, aten.detach.default)
def _same(_b: Builder, x: Value, **_layout: Any) -> Value:
    return x


@lowers(aten.view.default, aten._unsafe_view.default, aten.reshape.default)
def _view(b: Builder, x: Value, shape: list[int]) -> Value:
    return b.reshape(x, shape)


@lowers(aten.permute.default)
def _permute(b: Builder, x: Value, order: list[int]) -> Value:
    return b.permute(x, order)


@lowers(aten.expand.default)
def _expand(b: Builder, x: Value, shape: list[int], *, implicit: bool = False) -> Value:
    return b.expand(x, [x.shape[dim - len(shape)] if size == -1 else size for dim, size in enumerate(shape)])


@lowers(aten.unsqueeze.default)
def _unsqueeze(b: Builder, x: Value, dim: int) -> Value:
    dim %= x.rank + 1
    return b.reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


@lowers(aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(b: Builder, x: Value, dims: int | list[int]) -> Value:
    chosen = {dim % max(x.rank, 1) for dim in ([dims] if isinstance(dims, int) else dims)}
    return b.reshape(x, [size for dim, size in enumerate(x.shape) if size != 1 or dim not in chosen])


@lowers(aten.slice.Tensor)
def _slice(
    b: Builder, x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    return b.slice(x, dim, start, end, step)


@lowers(aten.select.int)
def _select(b: Builder, x: Value, dim: int, index: int) -> Value:
    index %= x.shape[dim]
    return _squeeze(b, b.slice(x, dim, index, index + 1), dim)


@lowers(aten.split_with_sizes.default)
def _split_with_sizes(b: Builder, x: Value, sizes: list[int], dim: int = 0) -> list[Value]:
    return [b.slice(x, dim, begin, end) for begin, end in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@lowers(aten.split.Tensor)
def _split(b: Builder, x: Value, size: int, dim: int = 0) -> list[Value]:
    return [b.slice(x, dim, begin, begin + size) for begin in range(0, x.shape[dim], size)]


@lowers(aten.flip.default)
def _flip(b: Builder, x: Value, dims: list[int]) -> Value:
    return b.node("flip", x, axes=dims) if dims and x.rank else x


@lowers(aten.roll.default)
def _roll(b: Builder, x: Value, shifts: list[int], dims: list[int] | None = None) -> Value:
    return b.reshape(b.node("roll", x if dims else b.reshape(x, [-1]), shifts=shifts, axes=dims or 0), x.shape)


@lowers(aten.repeat.default)
def _repeat(b: Builder, x: Value, repeats: list[int]) -> Value:
    pairs = list(zip(repeats, [1] * (len(repeats) - x.rank) + list(x.shape), strict=True))
    spaced = b.reshape(x, [each for _, size in pairs for each in (1, size)])
    return b.reshape(b.expand(spaced, list(itertools.chain(*pairs))), [count * size for count, size in pairs])


@lowers(aten.cat.default)
def _concatenate(b: Builder, pieces: list[Value], dim: int = 0) -> Value:
    pieces = [b.cast(piece, b.dtype) for piece in pieces if 0 not in piece.shape]
    return pieces[0] if len(pieces) == 1 else b.node("concatenate", *pieces, axis=dim)


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    b: Builder, x: Value, part: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    places = range(x.shape[dim])[start:end:step]
    if step != 1:
        indices = b.constant(torch.tensor(places, device="cpu"), varies=True)
        return b.node("scatter", x, indices, b.cast(part, b.dtype), axis=dim)
    return _concatenate(
        b, [b.slice(x, dim, 0, places.start), part, b.slice(x, dim, max(places.start, places.stop), None)], dim
    )


@lowers(aten.select_scatter.default)
def _select_scatter(b: Builder, x: Value, part: Value, dim: int, index: int) -> Value:
    index %= x.shape[dim]
    return _slice_scatter(b, x, _unsqueeze(b, part, dim), dim, index, index + 1)
