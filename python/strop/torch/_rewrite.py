"""Replaces layers by Strop's operators.

Nothing that derives from a weight outlives a call. Folding, casts and changes of layout are nodes of the graph, which
Inductor fuses, and so no call and no replay of a captured one can see stale values.
"""

from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer

from ._autograd import as_channels_last
from ._layers import Layer
from ._nodes import constant, only_reads, value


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
                seen = result.contiguous() if value(layer.end).is_contiguous() else result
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
        """A scale and a bias in f32 for each norm. As `foreach` operations, all take a few launches together."""
        norms = {layer: layer.norm for layer in self._layers if layer.norm}
        if not norms:
            return {}
        gains, spreads, offsets, shifts = [], [], [], []
        for layer, norm in norms.items():
            mean, variance, gain, offset, bias = (
                None if node is None else self._operand(node).float()
                for node in (
                    norm["running_mean"],
                    norm["running_var"],
                    norm["weight"],
                    norm["bias"],
                    layer.arguments["bias"],
                )
            )
            gains.append(torch.ones_like(mean) if gain is None else gain)
            spreads.append(torch.rsqrt(torch.add(variance, constant(norm["eps"]))))
            offsets.append(torch.zeros_like(mean) if offset is None else offset)
            shifts.append((mean if bias is None else mean - bias) * gains[-1] * spreads[-1])
        scales, biases = torch._foreach_mul(gains, spreads), torch._foreach_sub(offsets, shifts)
        return {layer: (scales[index], biases[index]) for index, layer in enumerate(norms)}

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


def rewrite(graph: Graph, layers: list[Layer], tune: bool) -> None:
    _Rewriter(graph, layers, tune).run()
    graph.lint()
