"""The products and the merge. Each takes the arrays of one framework and device, and gives that kind of array back."""

from collections.abc import Sequence

from ._int4 import Int4Weights
from ._problems import (
    CONV,
    CONV_BACKWARD_DATA,
    CONV_BACKWARD_WEIGHT,
    CONV_TRANSPOSE,
    GEMM,
    GROUPED_GEMM,
    MERGE,
    QUANTISE,
    QUANTISE_BY_SCALE,
    SCALED_GEMM,
    UNSTABLE_MERGE,
)
from ._scope import current
from ._settings import DEFAULT_SLOPE, Activation, Array, Ints, Padding, Window, frozen


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    residual: Array | None = None,
    activation: Activation | None = None,
    out: Array | None = None,
) -> Array:
    """`activation(convolution(x, w) + bias + residual)` in one to three dimensions.

    `x` is N, C, spatial... and `w` is K, C / groups, spatial..., whatever their strides. The output has the type and
    the channel order of `x`. `out` may be the residual.
    """
    window = Window(frozen(stride), frozen(padding), frozen(dilation), groups)
    return current.get().launch((x, w, None, bias, residual, out), 1, (CONV, window, activation, DEFAULT_SLOPE, False))


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    activation: Activation | None = None,
    out: Array | None = None,
) -> Array:
    """Transposed convolution, in which `w` is C, K / groups, spatial..."""
    window = Window(frozen(stride), frozen(padding), frozen(dilation), groups, frozen(output_padding))
    settings = (CONV_TRANSPOSE, window, activation, DEFAULT_SLOPE, False)
    return current.get().launch((x, w, None, bias, None, out), 1, settings)


def conv_backward_data(
    dy: Array,
    w: Array,
    x_shape: Sequence[int],
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of a convolution's input, with the type and the channel order of `dy`."""
    window = Window(frozen(stride), frozen(padding), frozen(dilation), groups)
    return current.get().launch((dy, w, out), 1, (CONV_BACKWARD_DATA, window, frozen(x_shape)))


def conv_backward_weight(
    dy: Array,
    x: Array,
    w_shape: Sequence[int],
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of a convolution's weights, with the type and the channel order of `dy`."""
    window = Window(frozen(stride), frozen(padding), frozen(dilation), groups)
    return current.get().launch((dy, x, out), 1, (CONV_BACKWARD_WEIGHT, window, frozen(w_shape)))


def gemm(
    a: Array,
    b: Array | Int4Weights,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    a_block: Sequence[int] | None = None,
    b_block: Sequence[int] | None = None,
    out_dtype: object = None,
    out: Array | None = None,
) -> Array:
    """`activation(alpha * a @ b + beta * c + bias)`, with shapes as `numpy.matmul` takes them.

    `beta` is 1 by default when `c` is given; with 0, `c` is not read. The output is row-major, by default with the type
    of `a`. `out` may be `c`.

    `a` and `b` may be fp8, int8 or uint8, and stand for `(value - zero) * scale`. A scale's shape gives its blocks:
    `()`; `(m, 1)` and `(1, n)`; or such as `(m, k / 128)` and `(k / 128, n / 128)`. If `a` has 8 bits, the output is by
    default float32, or int32 for a bare product of integers.
    """
    formula = float(alpha), None if beta is None else float(beta), activation
    packed = isinstance(b, Int4Weights)
    if not packed and a_scale is b_scale is a_zero is b_zero is a_block is b_block is None:
        return current.get().launch((a, b, c, bias, out), 1, (GEMM, *formula, DEFAULT_SLOPE, out_dtype))
    b, b_scale, b_zero = _parts_of("gemm", b, b_scale, b_zero)
    settings = (SCALED_GEMM, *formula, packed, out_dtype, ("a_block", frozen(a_block)), ("b_block", frozen(b_block)))
    return current.get().launch((a, b, c, bias, a_scale, b_scale, a_zero, b_zero, out), 1, settings)


def grouped_gemm(
    a: Array,
    b: Array | Int4Weights,
    ends: Array,
    *,
    rows: Array | None = None,
    activation: Activation | None = None,
    gated: bool = False,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    out_dtype: object = None,
    out: Array | None = None,
) -> Array:
    """A product for each expert, in one launch: the rows up to `ends[0]` meet `b[0]`, and so on.

    `a` is rows by k, and `b` groups by k by n. `ends` is int32, and is read on the device; the rows after the last are
    zeros. With `rows`, `a[rows]` stands for `a`. If it is `gated`, the columns come in pairs, and each pair gives
    `activation(first) * second`. Types and scales are as in `gemm`.
    """
    settings = (GROUPED_GEMM, isinstance(b, Int4Weights), out_dtype, ("activation", activation), ("gated", bool(gated)))
    b, b_scale, b_zero = _parts_of("grouped_gemm", b, b_scale, None)
    return current.get().launch((a, b, ends, rows, a_scale, b_scale, b_zero, out), 1, settings)


def _parts_of(name: str, b: Array | Int4Weights, scale: Array | None, zero: Array | None) -> tuple[Array, Array, Array]:
    if not isinstance(b, Int4Weights):
        return b, scale, zero
    if scale is not None or zero is not None:
        raise ValueError(f"{name}: b_scale or b_zero is given, but Int4Weights have their own")
    return b.packed, b.scales, b.zeros


def quantise(
    x: Array,
    dtype: object,
    *,
    block: Sequence[int] = (1, 0),
    scale: Array | None = None,
    out: tuple[Array, Array] | Array | None = None,
) -> tuple[Array, Array]:
    """`x / scale` in fp8 or int8, rounded and saturated, and the scales, as `gemm` takes them.

    `block` is the rows and the columns that share a scale, where 0 stands for all. Unless they are given, the scales
    are float32: each block's largest magnitude over the type's largest value. `out` is the pair, or with `scale` its
    first.
    """
    if scale is not None:
        return current.get().launch((x, scale, out), 1, (QUANTISE_BY_SCALE, dtype, frozen(block))), scale
    outputs = pair_of(out, "quantise: out must be a pair of arrays (values, scales)")
    return current.get().launch((x, *outputs), 2, (QUANTISE, dtype, frozen(block)))


def merge(
    keys1: Array,
    keys2: Array,
    values1: Array | None = None,
    values2: Array | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
    out: Array | tuple[Array, Array] | None = None,
) -> Array | tuple[Array, Array]:
    """Merges two sorted arrays. The result, and `out`, is the keys, or with values the pair `(keys, values)`.

    Among equal keys those of `keys1` come first, unless `stable` is false. NaN is the largest key.
    """
    if values1 is None and values2 is None:
        outputs = (out, None)
    else:
        outputs = pair_of(out, "merge: there are values, so out must be a pair of arrays (keys, values)")
    settings = (MERGE if stable else UNSTABLE_MERGE, bool(descending))
    return current.get().launch((keys1, keys2, values1, values2, *outputs), 2, settings)


def pair_of(out: object, fault: str) -> tuple[Array, Array]:
    if out is None:
        return None, None
    if isinstance(out, (tuple, list)) and len(out) == 2 and all(each is not None for each in out):
        return out[0], out[1]
    raise TypeError(fault)
