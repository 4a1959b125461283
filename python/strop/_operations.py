"""The products and the merge. Each takes the arrays of one framework and device, and gives that kind of array back."""

from collections.abc import Sequence

from ._problems import (
    CONV,
    CONV_BACKWARD_DATA,
    CONV_BACKWARD_WEIGHT,
    CONV_TRANSPOSE,
    GEMM,
    MERGE,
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
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    out_dtype: object = None,
    out: Array | None = None,
) -> Array:
    """`activation(alpha * a @ b + beta * c + bias)`, with shapes as `numpy.matmul` takes them.

    `beta` is 1 by default when `c` is given; with 0, `c` is not read. The output is row-major, by default with the type
    of `a`. `out` may be `c`.
    """
    settings = (GEMM, float(alpha), None if beta is None else float(beta), activation, DEFAULT_SLOPE, out_dtype)
    return current.get().launch((a, b, c, bias, out), 1, settings)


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
