"""Spells `nn.MultiheadAttention` as two linears around the attention itself, so that Strop can take them."""

import inspect
import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer

from .._options import serves
from ._nodes import DTYPES, constant, is_plain, value

_SIGNATURE = inspect.signature(F.multi_head_attention_forward)
_ABSENT = ("bias_k", "bias_v", "key_padding_mask", "attn_mask", "static_k", "static_v")
_FALSE = ("add_zero_attn", "need_weights", "use_separate_proj_weight", "is_causal")


def expose_projections(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.target is F.multi_head_attention_forward:
            bound = _SIGNATURE.bind(*node.args, **node.kwargs)
            bound.apply_defaults()
            if (tail := _tail(node)) and _is_plain_self_attention(bound.arguments, value(tail[-1])):
                with graph.inserting_before(node):
                    tail[-1].replace_all_uses_with(_expand(graph, bound.arguments, value(tail[-1])))
                for replaced in reversed([node, *tail]):
                    graph.erase_node(replaced)


def _tail(node: Node) -> list[Node]:
    """The nodes with which a `batch_first` module ends, or none if this is not one."""
    tail: list[Node] = []
    for step in ((operator.getitem, 0), ("transpose", 1, 0), ("contiguous",)):
        user = next(iter(node.users)) if len(node.users) == 1 else None
        if user is None or (user.target, *user.args[1:]) != step or user.kwargs:
            break
        tail.append(node := user)
    return tail if len(tail) >= 2 else []


def _is_plain_self_attention(arguments: dict[str, Any], result: Any) -> bool:
    tensors = [value(argument) for argument in arguments.values() if isinstance(value(argument), torch.Tensor)]
    return (
        arguments["query"] is arguments["key"] is arguments["value"]
        and all(arguments[name] is None for name in _ABSENT)
        and all(arguments[name] is False for name in _FALSE)
        and not (arguments["training"] and constant(arguments["dropout_p"]))
        and all(map(is_plain, (*tensors, result)))
        and result.dim() == 3
        and result.dtype in DTYPES
        and serves(result.device.type, "gemm")
    )


def _expand(graph: Graph, arguments: dict[str, Any], result: Any) -> Node:
    """The batch stays first and the heads are views, so nothing is copied."""
    tracer = GraphAppendingTracer(graph)

    def project(x: Proxy, example: Any, name: str, output: Any) -> Proxy:
        parameters = arguments[f"{name}_proj_weight"], arguments[f"{name}_proj_bias"]
        linear = graph.call_function(F.linear, (x.node, *parameters))
        x.node.meta["example_value"], linear.meta["example_value"] = example, output
        return Proxy(linear, tracer)

    query = arguments["query"]
    packed = result.new_empty(*result.shape[:2], 3 * result.shape[2])
    qkv = project(Proxy(query, tracer).transpose(0, 1), value(query).transpose(0, 1), "in", packed)
    heads = qkv.unflatten(2, (3, constant(arguments["num_heads"]), -1)).permute(2, 0, 3, 1, 4)
    attended = Proxy(
        graph.call_function(F.scaled_dot_product_attention, tuple(heads[i].node for i in range(3))), tracer
    )
    return project(attended.transpose(1, 2).flatten(2), result.new_empty(result.shape), "out", result).node
