"""Norms, attention, reductions, pooling, resizing and indexing, on the arrays of any framework."""

from ._calls import Operation
from ._operations import pair_of
from ._problems import (
    ARGMAX,
    ATTENTION,
    ATTENTION_AND_LOG_SUM_EXP,
    CUMSUM,
    GATHER,
    GROUP_NORM,
    LAYER_NORM,
    PAD,
    POOL,
    REDUCE,
    RESIZE,
    RMS_NORM,
    RMS_NORM_AND_INVERSE,
    SCATTER,
    SOFTMAX,
)
from ._scope import current
from ._settings import Activation, Array, Causal, Interpolation, Ints, PadMode, Pooling, Reduction, band_of, frozen


def _launch(operation: Operation, *arrays: Array, **settings: object) -> Array:
    return current.get().launch(arrays, 1, (operation, *settings.items()))


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-6,
    return_inverse_deviation: bool = False,
    out: Array | tuple[Array, Array] | None = None,
) -> Array | tuple[Array, Array]:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis, row-major and in the type of `x`. `out` may be `x`.

    With `return_inverse_deviation` the result, and `out`, is a pair. Its second array has `1 / sqrt(mean(x * x) + eps)`
    for each row, by default in float32.
    """
    if not return_inverse_deviation:
        return current.get().launch((x, weight, out), 1, (RMS_NORM, float(eps), False))
    outputs = pair_of(out, "rms_norm: there are two results, so out must be a pair of arrays (y, inverse_deviation)")
    return current.get().launch((x, weight, *outputs), 2, (RMS_NORM_AND_INVERSE, float(eps), True))


def layer_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5, out: Array | None = None
) -> Array:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last axis. `out` may be `x`."""
    return _launch(LAYER_NORM, x, weight, bias, out, eps=float(eps))


def group_norm(
    x: Array,
    groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    activation: Activation | None = None,
    out: Array | None = None,
) -> Array:
    """A layer norm over each image's groups of channels, and then an activation. `x` is N, C, spatial...

    With a group for each channel it is an instance norm. The output has the channel order of `x`, which `out` may be.
    """
    return _launch(GROUP_NORM, x, weight, bias, out, groups=frozen(groups), eps=float(eps), activation=activation)


def softmax(x: Array, axis: int = -1, *, log: bool = False, out: Array | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along one axis, or its logarithm. `out` may be `x`."""
    return _launch(SOFTMAX, x, out, axis=frozen(axis), log=bool(log))


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    *,
    causal: Causal = False,
    scale: float | None = None,
    window: int | None = None,
    lengths: Array | None = None,
    pages: Array | None = None,
    return_log_sum_exp: bool = False,
    out: Array | tuple[Array, Array] | None = None,
) -> Array | tuple[Array, Array]:
    """`softmax(q @ k.mT * scale + mask) @ v` on batch, heads, length, depth, where `k` and `v` may have fewer heads.

    It means what PyTorch's `scaled_dot_product_attention` does. With `causal="bottom_right"` the last query stands at
    the last key. A query sees only keys that are fewer than `window` places away, and within its sequence's `lengths`.
    `pages` lists each sequence's pages, which `k` and `v` then have in place of a batch. With `return_log_sum_exp` the
    result, and `out`, is a pair.
    """
    inputs, settings = (q, k, v, mask, lengths, pages), band_of(causal, scale, window).items()
    if not return_log_sum_exp:
        return current.get().launch((*inputs, out), 1, (ATTENTION, False, *settings))
    outputs = pair_of(out, "attention: there are two results, so out must be a pair of arrays (y, log_sum_exp)")
    return current.get().launch((*inputs, *outputs), 2, (ATTENTION_AND_LOG_SUM_EXP, True, *settings))


def reduce(
    x: Array, function: Reduction, axes: Ints | None = None, *, keep_dims: bool = False, out: Array | None = None
) -> Array:
    """Reduces some axes, by default all. "norm" is the root of the sum of squares."""
    return _launch(REDUCE, x, out, function=function, axes=frozen(axes), keep_dims=bool(keep_dims))


def argmax(x: Array, axis: int = -1, *, keep_dims: bool = False, out: Array | None = None) -> Array:
    """The first index of the largest value, which a NaN is, in int64."""
    return _launch(ARGMAX, x, out, axis=frozen(axis), keep_dims=bool(keep_dims))


def pool(
    x: Array,
    function: Pooling,
    window: Ints | None = None,
    *,
    stride: Ints | None = None,
    padding: Ints | None = None,
    dilation: Ints | None = None,
    ceil_mode: bool = False,
    count_padding: bool = False,
    size: Ints | None = None,
    out: Array | None = None,
) -> Array:
    """Pools N, C, spatial... by a `window`, which by default is also the stride, or adaptively to a `size`.

    With `count_padding` an average counts the padding as zeros, as PyTorch's does by default.
    """
    lists = {"window": window, "stride": stride, "padding": padding, "dilation": dilation, "size": size}
    settings = {name: frozen(value) for name, value in lists.items() if value is not None}
    return _launch(
        POOL, x, out, function=function, ceil_mode=bool(ceil_mode), count_padding=bool(count_padding), **settings
    )


def resize(
    x: Array, size: Ints, mode: Interpolation = "nearest", *, align_corners: bool = False, out: Array | None = None
) -> Array:
    """Resizes the spatial dimensions of N, C, spatial..., as `torch.nn.functional.interpolate` does to a size."""
    return _launch(RESIZE, x, out, size=frozen(size), mode=mode, align_corners=bool(align_corners))


def gather(x: Array, indices: Array, axis: int = 0, *, elements: bool = False, out: Array | None = None) -> Array:
    """As `numpy.take`, or with `elements` as `numpy.take_along_axis`. An index that is out of range gives zeros."""
    return _launch(GATHER, x, indices, out, axis=frozen(axis), elements=bool(elements))


def scatter(x: Array, indices: Array, updates: Array, axis: int = 0, *, out: Array | None = None) -> Array:
    """`x` with `updates` at the `indices` of an axis. With `out=x` it writes nothing else.

    Of equal indices the last wins, and one that is out of range is left out.
    """
    return _launch(SCATTER, x, indices, updates, out, axis=frozen(axis))


def pad(
    x: Array,
    before: Ints,
    after: Ints | None = None,
    *,
    mode: PadMode = "constant",
    value: float = 0,
    out: Array | None = None,
) -> Array:
    """Pads the last dimensions, for which the amounts stand in order. A negative amount cuts."""
    return _launch(PAD, x, out, before=frozen(before), after=frozen(after), mode=mode, value=float(value))


def cumsum(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """The sum up to each element of an axis. Those of integers and booleans are int64."""
    return _launch(CUMSUM, x, out, axis=frozen(axis))
