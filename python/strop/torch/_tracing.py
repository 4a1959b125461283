"""How an inference graph is traced: what Strop lowers stays whole, and all else comes down to ATen's core."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp.decompositions import upsample_compute_output_size
from torch._dynamo.symbolic_convert import TensorifyState
from torch._subclasses.functional_tensor import FunctionalTensor

from . import _composites as composites
from ._lowering import LOWERINGS
from ._lowering.layers import RESIZES

aten = torch.ops.aten

_KEYS = torch._C.DispatchKey
_MATH = aten._scaled_dot_product_attention_math.default


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(torch._decomp._core_aten_decompositions_post_autograd())
    table |= torch._decomp.get_decompositions([aten.elu, aten.pixel_shuffle, aten.pixel_unshuffle])
    table[aten._native_multi_head_attention.default] = _multi_head_attention
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    table |= {torch.ops.strop.conv.default: composites.conv, torch.ops.strop.gemm.default: composites.gemm}
    return {operator: rule for operator, rule in table.items() if operator not in LOWERINGS}


@contextlib.contextmanager
def whole_layers() -> Iterator[None]:
    """PyTorch spells out resizing, and attention that its own kernels refuse, before it asks any table."""
    rules: dict[Any, Any] = {packet.default: None for packet in RESIZES}
    rules |= {packet.vec: functools.partial(_resize, packet.default) for packet in RESIZES}
    rules[_MATH] = _attention
    saved = {operator: dict(operator.py_kernels) for operator in rules}

    def install(operator: Any, kernels: dict[Any, Any]) -> None:
        operator.py_kernels.clear()
        operator.py_kernels.update({key: kernel for key, kernel in kernels.items() if kernel is not None})
        operator._dispatch_cache.clear()

    for operator, rule in rules.items():
        install(operator, saved[operator] | dict.fromkeys((_KEYS.Autograd, _KEYS.CompositeImplicitAutograd), rule))
    try:
        yield
    finally:
        for operator, kernels in saved.items():
            install(operator, kernels)


_first_values: dict[tuple[Any, str], float] = {}


@contextlib.contextmanager
def steady_floats(module: torch.fx.GraphModule) -> Iterator[None]:
    """With `dynamic=True` each float, such as a norm's epsilon, becomes a tensor on the CPU, which no region reads.

    Reading one here has Dynamo trace again, with a number and a guard. One that is seen to change stays a tensor.
    """
    compilation = torch._guards.CompileContext.current_compile_id()
    applies = compilation is not None and not torch._dynamo.config.assume_static_by_default
    for node in module.graph.find_nodes(op="call_method", target="item") if applies else ():
        number = node.meta.get("example_value")
        value = number.node.hint if isinstance(number, torch.SymFloat) else None
        if value is not None and _first_values.setdefault((compilation.frame_id, node.args[0].name), value) == value:
            float(number)
    yield
    if applies:  # Dynamo would keep to those numbers in every later compilation.
        TensorifyState.clear()


def _attention(*args: Any, **kwargs: Any) -> Any:
    tensors = [each for each in args if isinstance(each, Tensor)]
    is_plain = all(type(each) is FunctionalTensor and each.dim() <= 4 for each in tensors)
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    has_dropout = any(isinstance(each, float) and each for each in args[4:5])
    if is_plain and not (is_recorded or has_dropout or composites.is_transformed()):
        return torch.ops.strop.attention(*args, **kwargs)
    return _MATH._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)


def _resize(operator: Any, x: Tensor, size: list[int] | None, *rest: Any) -> Tensor:
    *align_corners, factors = rest
    return operator(x, upsample_compute_output_size(x.shape, size, factors), *align_corners, *(factors or ()))


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The fast path of `nn.MultiheadAttention`. A mask hides the keys where it is not zero."""
    if query is key is value:
        projections = composites.linear(query, in_weight, in_bias).split(width, -1)
    else:
        projections = map(composites.linear, (query, key, value), in_weight.split(width), in_bias.split(width))
    q, k, v = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in projections)
    seen = None if mask is None else (mask[:, None, None] if mask_type == 1 and mask.dim() == 2 else mask) == 0
    if need_weights:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        weights = (scores if seen is None else scores.where(seen, -torch.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        mixed, weights = F.scaled_dot_product_attention(q, k, v, seen), query.new_empty(0)
    return composites.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`."""
    in_weight, in_bias, out_weight, out_bias, use_gelu, norm_first, eps = rest[:7]
    norms, mlp, (mask, mask_type) = rest[7:11], rest[11:15], (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        projections = in_weight, in_bias, out_weight, out_bias
        return _multi_head_attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed(x: Tensor) -> Tensor:
        return composites.linear((F.gelu if use_gelu else F.relu)(composites.linear(x, *mlp[:2])), *mlp[2:])

    for block, (weight, bias) in ((attend, norms[:2]), (feed, norms[2:])):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x
