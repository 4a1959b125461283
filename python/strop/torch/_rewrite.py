"""Replaces layers by Strop's operators.

Nothing that derives from a weight outlives a call. Folding, casts and changes of layout are nodes of the graph, which
Inductor fuses, and so no call and no replay of a captured one can see stale values.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer

from ._gradients import as_channels_last
from ._layers import Layer
from ._nodes import constant, only_reads, order_of, value

_NORMS_PER_KERNEL = 64  # The addresses of their vectors must fit a kernel's 4 KiB of parameters.


class _Rewriter:
    def __init__(self, graph: Graph, layers: list[Layer], tune: bool) -> None:
        self._graph = graph
        self._layers = layers
        self._tune = tune
        self._tracer = GraphAppendingTracer(graph)
        self._results: dict[Node, Proxy] = {}  # What a later layer reads in place of an earlier one's end.

    def run(self) -> None:
        absorbed = {node for layer in self._layers for node in layer.nodes}
        with self._graph.inserting_before(next(node for node in self._graph.nodes if node.op != "placeholder")):
            folded = self._fold_norms()
        replacements = {}
        for layer in self._layers:
            with self._graph.inserting_before(layer.end):
                result = self._linear(layer) if layer.kind == "linear" else self._conv(layer, folded.get(layer))
                # Other nodes see the layout that they were traced with. Inductor fuses that copy away, or drops it.
                seen = _stored_as(result, order_of(value(layer.end)))
            unchanged = all(user in absorbed or only_reads(user) for user in layer.end.users)
            self._results[layer.end] = result if unchanged else seen
            replacements[layer.end] = seen.node
        for end, replacement in replacements.items():
            end.replace_all_uses_with(replacement)
        for node in reversed(list(self._graph.nodes)):
            if node in absorbed:
                self._graph.erase_node(node)

    def _operand(self, node: Node | None) -> Any:
        if node is None:
            return None
        return self._results[node] if node in self._results else Proxy(node, self._tracer)

    def _factors(self, layer: Layer) -> list[Proxy]:
        """The input and the weights, in the type that autocast gave the product."""
        nodes, dtype = (layer.arguments["input"], layer.arguments["weight"]), value(layer.end).dtype
        return [self._operand(node) if value(node).dtype == dtype else self._operand(node).to(dtype) for node in nodes]

    def _fold_norms(self) -> dict[Layer, tuple[Proxy, Proxy]]:
        """A scale and a bias in f32 for each norm."""
        groups = collections.defaultdict(list)
        for layer in self._layers:
            if layer.norm:
                vectors = layer.norm | {"conv_bias": layer.arguments["bias"]}
                groups[constant(layer.norm["eps"]), value(layer.end).device].append((layer, vectors))
        folded: dict[Layer, tuple[Proxy, Proxy]] = {}
        for (eps, _), members in groups.items():
            for first in range(0, len(members), _NORMS_PER_KERNEL):
                layers, norms = zip(*members[first : first + _NORMS_PER_KERNEL], strict=True)
                folded.update(zip(layers, self._fold_together(norms, eps), strict=True))
        return folded

    def _fold_together(self, norms: Sequence[dict[str, Any]], eps: float) -> list[tuple[Proxy, Proxy]]:
        """Inductor makes one kernel of these concatenations and of what follows them."""
        means = [self._operand(norm["running_mean"]).float() for norm in norms]

        def joined(name: str, default: int) -> Any:
            if all(norm[name] is None for norm in norms):
                return default
            parts = [
                torch.full_like(mean, default) if norm[name] is None else self._operand(norm[name]).float()
                for norm, mean in zip(norms, means, strict=True)
            ]
            return torch.cat(parts)

        scale = torch.rsqrt(joined("running_var", 1) + eps) * joined("weight", 1)
        bias = (joined("conv_bias", 0) - torch.cat(means)) * scale + joined("bias", 0)
        sizes = [constant(value(norm["running_mean"]).shape[0]) for norm in norms]
        # Inductor would compute each slice in a launch of its own, but `as_strided` makes it store the whole.
        views = [((size,), (1,), end - size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]
        return [(scale.as_strided(*view), bias.as_strided(*view)) for view in views]

    def _conv(self, layer: Layer, folded: tuple[Proxy, Proxy] | None) -> Proxy:
        x, w = map(as_channels_last, self._factors(layer))
        scale, bias = folded or (None, self._operand(layer.arguments["bias"]))
        residual = None if layer.residual is None else as_channels_last(self._operand(layer.residual))
        epilogue = layer.activation, layer.slope, layer.residual_last
        return torch.ops.strop.conv.default(x, w, scale, bias, residual, *layer.geometry(), *epilogue, True, self._tune)

    def _linear(self, layer: Layer) -> Proxy:
        x, w = self._factors(layer)
        bias, residual = self._operand(layer.arguments["bias"]), self._operand(layer.residual)
        addend = None if residual is None else residual.contiguous()
        return torch.ops.strop.gemm.default(
            x.contiguous(), w.t(), bias, addend, layer.activation, layer.slope, self._tune
        )


def _stored_as(tensor: Proxy, order: list[int] | None) -> Proxy:
    if order is None:
        return tensor
    if order == sorted(order):
        return tensor.contiguous()
    return tensor.permute(order).contiguous().permute([order.index(dim) for dim in range(len(order))])


def rewrite(graph: Graph, layers: list[Layer], tune: bool) -> dict[str, Any]:
    """Returns the options under which Inductor compiles the new graph best."""
    _Rewriter(graph, layers, tune).run()
    graph.lint()
    return {"max_pointwise_cat_inputs": _NORMS_PER_KERNEL} if any(layer.norm for layer in layers) else {}
