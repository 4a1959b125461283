"""Finds the layers that Strop takes: a convolution or a linear, with the nodes after it that its epilogue can hold."""

import dataclasses
from typing import Any

from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .._options import serves
from .._settings import DEFAULT_SLOPE
from ._functional import per_dimension
from ._nodes import DTYPES, activation, constant, is_plain, only_reads, order_of, read, value

_OPERATIONS = {"conv": "conv", "conv_transpose": "conv_transpose", "linear": "gemm"}


@dataclasses.dataclass(eq=False)
class Layer:
    kind: str
    arguments: dict[str, Any]
    nodes: list[Node]
    parts: list[str]  # For the report.
    norm: dict[str, Any] | None = None
    residual: Node | None = None
    residual_last: bool = False
    activation: str = "none"
    slope: float = DEFAULT_SLOPE

    @property
    def end(self) -> Node:
        return self.nodes[-1]

    def geometry(self) -> tuple[Any, ...]:
        """The arguments of `strop::conv` from `stride` to `output_padding`."""
        rank = value(self.end).dim() - 2
        stride, dilation, output_padding = (
            per_dimension(constant(self.arguments.get(name, 0)), rank)
            for name in ("stride", "dilation", "output_padding")
        )
        padding = constant(self.arguments["padding"])
        if isinstance(padding, str):
            padding = [total // 2 if padding == "same" else 0 for total in _same_padding(self.arguments)]
        groups, transposed = constant(self.arguments["groups"]), self.kind == "conv_transpose"
        return stride, per_dimension(padding, rank), dilation, groups, transposed, output_padding

    def absorb(self, node: Node) -> bool:
        """Adds the only reader of the layer's result to its epilogue, if that has a place for it."""
        kind, arguments = read(node)
        if not kind or value(node).requires_grad or value(node).dtype != value(self.end).dtype:
            return False
        if kind == "add":
            taken = self._absorb_add(node, arguments)
        elif arguments["input"] is not self.end:
            taken = False
        elif kind == "batch_norm":
            taken = self._absorb_norm(arguments)
        elif kind == "dropout":
            taken = not arguments["training"]
        elif taken := self.activation == "none" and activation(kind, arguments) is not None:
            self.activation = kind = str(activation(kind, arguments))
            self.slope = constant(arguments.get("negative_slope", DEFAULT_SLOPE))
        if taken:
            self.nodes.append(node)
            self.parts.append(kind)
        return taken

    def _absorb_norm(self, arguments: dict[str, Any]) -> bool:
        if self.kind == "linear" or self.norm or self.residual or self.activation != "none" or arguments["training"]:
            return False
        # All norms are folded together, at the start of the graph.
        vectors = [arguments[name] for name in ("running_mean", "running_var", "weight", "bias")]
        vectors = [vector for vector in (*vectors, self.arguments["bias"]) if vector is not None]
        if not all(vector.op == "placeholder" and all(map(only_reads, vector.users)) for vector in vectors):
            return False
        self.norm = arguments
        return True

    def _absorb_add(self, node: Node, arguments: dict[str, Any]) -> bool:
        first = arguments["input"] is self.end
        other, result = arguments["other" if first else "input"], value(node)
        late = self.activation != "none"
        if self.residual or other is self.end or (late and self.kind == "linear") or not (first or only_reads(node)):
            return False
        if not is_plain(value(other)) or value(other).dtype != result.dtype:
            return False
        if not statically_known_true(sym_eq(value(other).shape, value(self.end).shape)):
            return False
        if order_of(result) is None:
            return False
        self.residual, self.residual_last = other, late
        return True


def find_layers(graph: Graph) -> tuple[list[Layer], dict[str, str]]:
    """The layers in the order of their ends, and by name the reason for each product that is left."""
    nodes = list(graph.nodes)
    position = {node: index for index, node in enumerate(nodes)}
    layers, left = [], {}
    absorbed: set[Node] = set()
    for node in nodes:
        kind, arguments = read(node)
        if kind not in _OPERATIONS:
            continue
        if reason := _refusal(kind, arguments, value(node)):
            left[node.name] = reason
            continue
        layer = Layer(kind, arguments, [node], [kind])
        while len(layer.end.users) == 1 and (user := next(iter(layer.end.users))) not in absorbed:
            # The layer will run in the place of its last node, so its operands must stay as they are until then.
            between = nodes[position[layer.end] + 1 : position[user]]
            if not all(map(only_reads, between)) or not layer.absorb(user):
                break
        absorbed.update(layer.nodes)
        layers.append(layer)
    return sorted(layers, key=lambda layer: position[layer.end]), left


def _refusal(kind: str, arguments: dict[str, Any], result: Any) -> str | None:
    x, w, bias = (value(arguments[name]) for name in ("input", "weight", "bias"))
    if not all(is_plain(tensor) for tensor in (x, w, bias, result) if tensor is not None):
        return "its tensors are not plain dense ones"
    if result.dtype not in DTYPES:
        return f"its type is {result.dtype}"
    if not serves(result.device.type, _OPERATIONS[kind]):
        return f"{result.device.type} has no family for {_OPERATIONS[kind]}"
    if w.dim() != (2 if kind == "linear" else x.dim()) or (bias is not None and bias.dim() != 1):
        return "its operands do not have the usual dimensions"
    if arguments.get("padding") == "same" and any(total % 2 for total in _same_padding(arguments)):
        return "its padding differs from side to side"
    return None


def _same_padding(arguments: dict[str, Any]) -> list[int]:
    taps = constant(list(value(arguments["weight"]).shape[2:]))
    dilation = per_dimension(constant(arguments["dilation"]), len(taps))
    return [(count - 1) * gap for count, gap in zip(taps, dilation, strict=True)]
