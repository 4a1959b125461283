"""Convolutions, matrix products and attention."""

import functools
from typing import Any

import torch

from .builder import Builder, RefusalError, Value, aten, lowers
from .elementwise import scaled


def _product(b: Builder, op: str, x: Value, y: Value, **settings: Any) -> Value:
    kind = "matmul" if op == "matmul" else "conv"
    return b.node(op, x, y, tf32=(x.dtype == torch.float32 and kind in b.tf32) or None, **settings)


@lowers(aten.convolution.default)
def _convolution(b: Builder, x: Value, w: Value, bias: Value | None, *settings: Any) -> Value:
    stride, padding, dilation, transposed, extra, groups = settings
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    y = (
        _product(b, "conv_transpose", x, w, output_padding=extra, **window)
        if transposed
        else _product(b, "conv", x, w, **window)
    )
    return y if bias is None else b.elementwise("add", y, b.reshape(bias, (-1, *[1] * (x.rank - 2))))


@lowers(aten.convolution_backward.default)
def _convolution_backward(b: Builder, dy: Value, x: Value, w: Value, _bias_shape: Any, *settings: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups, _wanted = settings
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if not transposed:
        dx = _product(b, "conv_backward_data", dy, w, shape=x.shape, **window)
        dw = _product(b, "conv_backward_weight", dy, x, shape=w.shape, **window)
    elif max(extra) < min(stride):
        dx = _product(b, "conv", dy, w, **window)
        dw = _product(b, "conv_backward_weight", x, dy, shape=w.shape, **window)
    else:
        raise RefusalError("its output padding reaches a whole stride")
    return dx, dw, b.node("reduce", dy, function="sum", axes=[0, *range(2, dy.rank)])


@lowers(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _matmul(b: Builder, x: Value, y: Value) -> Value:
    return _product(b, "matmul", x, y)


@lowers(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_matmul(b: Builder, addend: Value, x: Value, y: Value, *, beta: float = 1, alpha: float = 1) -> Any:
    product = scaled(b, _matmul(b, x, y), alpha)
    return product if beta == 0 else b.elementwise("add", product, scaled(b, addend, beta))


def _simplest(b: Builder, mask: Value, queries: int, keys: int) -> tuple[Value | None, str | None]:
    """A known mask as booleans, as `causal` or as nothing, each of which costs less than the one before."""
    mask = b.unexpanded(mask)
    if mask.known is None:
        return mask, None
    seen = mask.known if mask.dtype == torch.bool else mask.known == 0
    if mask.dtype != torch.bool and not (
        (seen | (mask.known <= torch.finfo(mask.dtype).min)).all() and seen.any(-1).all()
    ):
        return mask, None
    if seen.all():
        return None, None
    for causal, diagonal in (("top_left", 0), ("bottom_right", keys - queries)):
        if (seen == torch.ones(queries, keys, dtype=torch.bool, device="cpu").tril(diagonal)).all():
            return None, causal
    return b.constant(seen, mask.varies), None


def _attention(
    b: Builder, qkv: tuple[Value, Value, Value], mask: Value | None, dropout: float, causal: Any, scale: float | None
) -> tuple[Value]:
    if dropout:
        raise RefusalError("it has dropout")
    q, k, v = qkv
    if mask is not None and not causal:
        mask, causal = _simplest(b, mask, q.shape[-2], k.shape[-2])
    causal = "top_left" if causal is True else causal or None
    return (b.node("attention", q, k, v, mask, causal=causal, scale=None if scale is None else float(scale)),)


@lowers(aten._scaled_dot_product_flash_attention.default)
def _flash(
    b: Builder, q: Value, k: Value, v: Value, dropout: float = 0, causal: bool = False, *_: bool, scale: Any = None
) -> tuple[Value]:
    return _attention(b, (q, k, v), None, dropout, causal and "bottom_right", scale)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _flash_for_cpu(
    b: Builder, q: Value, k: Value, v: Value, dropout: float = 0, causal: bool = False, **given: Any
) -> tuple[Value]:
    return _attention(b, (q, k, v), given.get("attn_mask"), dropout, causal, given.get("scale"))


@lowers(aten._scaled_dot_product_efficient_attention.default, aten._scaled_dot_product_cudnn_attention.default)
def _with_bias(
    b: Builder,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    _log_sum_exp: bool,
    dropout: float = 0,
    causal: bool = False,
    *_: bool,
    scale: float | None = None,
) -> tuple[Value]:
    return _attention(b, (q, k, v), mask, dropout, causal, scale)


# It stands for PyTorch's attention in small steps, which no operator of its own keeps whole.
_MATH = aten._scaled_dot_product_attention_math.default
_library = torch.library.Library("strop", "FRAGMENT")
_library.define("attention(" + str(_MATH._schema).partition("(")[2])
_library.impl(
    "attention",
    functools.partial(_MATH._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd),
    "CompositeExplicitAutograd",
)


@lowers(torch.ops.strop.attention.default)
def _in_small_steps(
    b: Builder,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    dropout: float = 0,
    causal: bool = False,
    dropout_mask: Value | None = None,
    **given: Any,
) -> tuple[Value]:
    if dropout_mask is not None or (mask is not None and mask.dtype == torch.bool):
        raise RefusalError("it has a mask that PyTorch does not use as its other kernels do")
    return _attention(b, (q, k, v), mask, dropout, causal, given.get("scale"))
