"""What kind of node an ATen graph has, and what it was traced with."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .. import _core
from ._lowering import DTYPES

aten = torch.ops.aten

# Their sizes follow the batch and the sequence, but not the keys that a decoder has cached.
LAYERS = (
    aten.convolution.default,
    aten.convolution_backward.default,
    aten.mm.default,
    aten.addmm.default,
    aten._scaled_mm.default,
    aten._int_mm.default,
)

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot")
_QUANTISED = ("_int_mm", "_scaled_mm", "_grouped_mm", "_scaled_grouped_mm")
_POINTWISE = ("_to_copy", "convert_element_type", "copy", "hardswish", "hardsigmoid", "hardtanh", "leaky_relu", "gelu")


def example(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: Node) -> list[Tensor]:
    value = example(node)
    return [value] if isinstance(value, Tensor) else [each for each in tree_leaves(value) if isinstance(each, Tensor)]


def name_of(node: Node) -> str:
    """Of an operator of PyTorch's own, without its overload. Empty for all else."""
    is_own = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in ("aten", "prims")
    return node.target._opname if is_own or node.target is torch.ops.strop.attention.default else ""


def is_product(node: Node) -> bool:
    return name_of(node) in _PRODUCTS + _QUANTISED or "convolution" in name_of(node)


def is_attention(node: Node) -> bool:
    return "attention" in name_of(node)


def is_view(node: Node) -> bool:
    return bool(name_of(node)) and node.target.is_view


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_pointwise(node: Node) -> bool:
    return name_of(node) in _POINTWISE or (bool(name_of(node)) and torch.Tag.pointwise in node.target.tags)


def computes(node: Node) -> bool:
    """Whether it launches a kernel, other than to write a result back to an input."""
    is_operator = isinstance(node.target, torch._ops.OperatorBase)
    return is_operator and bool(tensors_of(node)) and not is_view(node) and node.target is not aten.copy_.default


def is_symbolic(node: Node) -> bool:
    sizes = [size for tensor in tensors_of(node) for size in tensor.shape]
    return any(isinstance(each, torch.SymInt) and not each.node.expr.is_number for each in (example(node), *sizes))


def hint(size: int | torch.SymInt) -> Any:
    """A size as it was in the first call, which adds no guard. None if it depends on a tensor's values."""
    return size if isinstance(size, int) else size.node.hint


def described(tensor: Tensor, constant: bool = False) -> _core.Tensor:
    shape, strides = ([hint(each) for each in dims] for dims in (tensor.shape, tensor.stride()))
    return _core.Tensor(DTYPES[tensor.dtype], shape, strides, constant=constant)


def order_of(tensor: Tensor) -> list[int]:
    """The dimensions, from the outermost in memory."""
    return sorted(range(tensor.dim()), key=lambda dim: (-hint(tensor.stride(dim)), hint(tensor.shape[dim]) == 1))
