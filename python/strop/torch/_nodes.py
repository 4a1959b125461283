"""Reads the nodes of a graph from Dynamo, in which each has a fake tensor as its example value."""

import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef

from .._settings import DEFAULT_SLOPE

DTYPES = (torch.float32, torch.float16, torch.bfloat16)

_CONV = {"input": None, "weight": None, "bias": None, "stride": 1, "padding": 0}
_NORM = {"input": None, "running_mean": None, "running_var": None, "weight": None, "bias": None}

# For each kind of node: its parameters with their defaults, and the functions and methods that spell it.
_KINDS: dict[str, tuple[dict[str, Any], list[Any]]] = {
    "conv": (_CONV | {"dilation": 1, "groups": 1}, [F.conv1d, F.conv2d, F.conv3d]),
    "conv_transpose": (
        _CONV | {"output_padding": 0, "groups": 1, "dilation": 1},
        [F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d],
    ),
    "linear": ({"input": None, "weight": None, "bias": None}, [F.linear]),
    "batch_norm": (_NORM | {"training": False, "momentum": 0.1, "eps": 1e-5}, [F.batch_norm]),
    "dropout": ({"input": None, "p": 0.5, "training": True, "inplace": False}, [F.dropout]),
    "add": ({"input": None, "other": None}, [operator.add, operator.iadd, torch.add, "add", "add_"]),
    "relu": ({"input": None, "inplace": False}, [F.relu, torch.relu, torch.relu_, "relu", "relu_"]),
    "relu6": ({"input": None, "inplace": False}, [F.relu6]),
    "hardtanh": ({"input": None, "min_val": -1.0, "max_val": 1.0, "inplace": False}, [F.hardtanh]),
    "leaky_relu": ({"input": None, "negative_slope": DEFAULT_SLOPE, "inplace": False}, [F.leaky_relu]),
    "hardswish": ({"input": None, "inplace": False}, [F.hardswish]),
    "sigmoid": ({"input": None}, [F.sigmoid, torch.sigmoid, "sigmoid", "sigmoid_"]),
    "silu": ({"input": None, "inplace": False}, [F.silu]),
    "gelu": ({"input": None, "approximate": "none"}, [F.gelu]),
}
_KIND_OF = {target: kind for kind, (_, targets) in _KINDS.items() for target in targets}


def read(node: Node) -> tuple[str, dict[str, Any]]:
    """A node's kind and its arguments by name. The kind is empty if the node or one of its arguments is unknown."""
    kind = _KIND_OF.get(node.target) if node.op in ("call_function", "call_method") else None
    if kind is None:
        return "", {}
    defaults = _KINDS[kind][0]
    if len(node.args) > len(defaults) or not node.kwargs.keys() <= defaults.keys():
        return "", {}
    return kind, defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def value(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def constant(argument: Any) -> Any:
    """A setting as plain numbers. One that Dynamo keeps symbolic is fixed by a guard."""
    setting = value(argument)
    if isinstance(setting, (tuple, list)):
        return [constant(each) for each in setting]
    if isinstance(setting, torch.SymFloat):
        return float(setting)
    return int(setting) if isinstance(setting, torch.SymInt) else setting


def activation(kind: str, arguments: dict[str, Any]) -> str | None:
    """Strop's name for the activation that a node is, if it is one."""
    if kind == "hardtanh":
        return "relu6" if constant([arguments["min_val"], arguments["max_val"]]) == [0, 6] else None
    if kind == "gelu":
        return "gelu_tanh" if arguments["approximate"] == "tanh" else "gelu"
    return kind if kind in ("relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu") else None


def only_reads(node: Node) -> bool:
    """Whether a node surely changes neither its operands nor a mode, and returns no view that a later one could."""
    if node.op in ("placeholder", "get_attr", "output"):
        return True
    kind, arguments = read(node)
    if kind == "batch_norm":
        return not arguments["training"]
    if _may_mutate(node.target):
        return False
    result = value(node)
    if isinstance(result, (torch.SymInt, torch.SymFloat, torch.Size)):
        return True
    operands = {_storage(value(each)) for each in node.all_input_nodes}
    return _storage(result) is not None and _storage(result) not in operands


def _may_mutate(target: Any) -> bool:
    if isinstance(target, torch._ops.OpOverloadPacket):
        return any(_may_mutate(getattr(target, overload)) for overload in target.overloads())
    if isinstance(target, torch._ops.OpOverload):
        return target._schema.is_mutable
    return isinstance(target, torch._ops.HigherOrderOperator)


def is_plain(tensor: Any) -> bool:
    """Not sparse, wrapped by `vmap` or of a subclass."""
    return type(tensor) is torch._subclasses.FakeTensor and tensor.layout == torch.strided


def order_of(tensor: Any) -> list[int] | None:
    """The dimensions from the outermost in memory, if they are row-major, channels-last or sequence-first."""
    dims = list(range(tensor.dim()))
    orders = dims, dims[:1] + dims[2:] + dims[1:2], dims[1:2] + dims[:1] + dims[2:]
    return next((order for order in orders if tensor.permute(order).is_contiguous()), None)


def _storage(tensor: Any) -> StorageWeakRef | None:
    return StorageWeakRef(tensor.untyped_storage()) if is_plain(tensor) else None
