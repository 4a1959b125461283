"""Graphs of operations, which are fused, built once and then called with arrays."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from . import _core
from ._frameworks import release_caches
from ._operands import Operands, inspect
from ._scope import current
from ._settings import (
    DEFAULT_SLOPE,
    Activation,
    Array,
    Ints,
    Padding,
    Window,
    activation_of,
    dtype_of,
    integers,
    member,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """A tensor of a graph. `+` and `*` broadcast as NumPy's do, and `@` is `numpy.matmul`."""

    _graph: "Graph" = dataclasses.field(repr=False)
    _id: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._graph._graph.tensor(self._id).shape)

    def __add__(self, other: "Node") -> "Node":
        return Node(self._graph, self._graph._graph.add(self._id, self._graph._own(other), ""))

    def __mul__(self, other: "Node") -> "Node":
        return Node(self._graph, self._graph._graph.multiply(self._id, self._graph._own(other), ""))

    def __matmul__(self, other: "Node") -> "Node":
        return Node(self._graph, self._graph._graph.matmul(self._id, self._graph._own(other), ""))


class Graph:
    """Tensors, and the nodes that compute them. Each node is checked as it is added."""

    def __init__(self) -> None:
        self._graph = _core.Graph(current.get().options.tf32)
        self._examples: dict[str, Array] = {}
        self._constants: dict[str, Array] = {}

    def input(self, name: str, like: Array) -> Node:
        """An input that will have the type, shape, strides and alignment of this array."""
        node = Node(self, self._graph.input(name, inspect("graph", {name: like}, {}).views[name].tensor))
        self._examples[name] = like
        return node

    def constant(self, name: str, array: Array) -> Node:
        """An input of which `build` takes a copy. Later changes to the array do not reach that plan."""
        tensor = inspect("graph", {name: array}, {}).views[name].tensor
        declared = _core.Tensor(tensor.dtype, tensor.shape, tensor.strides, constant=True)
        node = Node(self, self._graph.input(name, declared))
        self._constants[name] = array
        return node

    def output(
        self,
        name: str,
        node: Node,
        *,
        dtype: object = None,
        layout: Literal["row_major", "column_major", "channels_last"] | None = None,
    ) -> None:
        """Makes a node's result an output. By default it has the type and the layout of the node's main operand."""
        self._graph.output(
            self._own(node),
            name,
            None if dtype is None else dtype_of("graph: dtype", dtype),
            None if layout is None else member(_core.Layout, "graph: layout", layout),
        )

    def conv(
        self, x: Node, w: Node, *, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1
    ) -> Node:
        ids = self._own(x), self._own(w)
        window = Window(stride, padding, dilation, groups).resolve("conv", x.shape, w.shape)
        return Node(self, self._graph.conv(*ids, window))

    def conv_transpose(
        self,
        x: Node,
        w: Node,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Node:
        ids = self._own(x), self._own(w)
        window = Window(stride, padding, dilation, groups, output_padding).resolve("conv_transpose", x.shape, w.shape)
        return Node(self, self._graph.conv_transpose(*ids, window))

    def conv_backward_data(
        self,
        dy: Node,
        w: Node,
        x_shape: Sequence[int],
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Node:
        ids, shape = (self._own(dy), self._own(w)), integers("graph: x_shape", x_shape)
        window = Window(stride, padding, dilation, groups).resolve("conv_backward_data", shape, w.shape)
        return Node(self, self._graph.conv_backward_data(*ids, shape, window))

    def conv_backward_weight(
        self,
        dy: Node,
        x: Node,
        w_shape: Sequence[int],
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Node:
        ids, shape = (self._own(dy), self._own(x)), integers("graph: w_shape", w_shape)
        window = Window(stride, padding, dilation, groups).resolve("conv_backward_weight", x.shape, shape)
        return Node(self, self._graph.conv_backward_weight(*ids, shape, window))

    def activation(self, x: Node, function: Activation, *, slope: float = DEFAULT_SLOPE) -> Node:
        return Node(self, self._graph.activation(self._own(x), activation_of("graph", function), slope))

    def batch_norm(
        self, x: Node, scale: Node, bias: Node, mean: Node, variance: Node, *, epsilon: float = 1e-5
    ) -> Node:
        """`(x - mean) / sqrt(variance + epsilon) * scale + bias` for each channel."""
        own = self._own
        return Node(self, self._graph.batch_norm(own(x), own(scale), own(bias), own(mean), own(variance), epsilon))

    def build(self) -> "GraphPlan":
        """Fuses, selects and builds the kernels under the current options, for the device of the inputs."""
        device, options = _prepare_to_build(inspect("graph", self._examples | self._constants, {}).device)
        return GraphPlan(_core.GraphPlan.build(self._graph, device, options), device, self._constants)

    def _own(self, node: Node) -> int:
        if not isinstance(node, Node):
            raise TypeError(f"graph: an operand is a {type(node).__name__}, but must be a node")
        if node._graph is not self:
            raise ValueError("graph: an operand is a node of another graph")
        return node._id


class GraphPlan:
    """A built graph. Calling it with its inputs by name gives its outputs by name."""

    def __init__(self, plan: _core.GraphPlan, device: _core.Device, constants: Mapping[str, Array]) -> None:
        graph = plan.graph
        self._device = device
        self._inputs = {graph.name(id): (id, graph.tensor(id)) for id in graph.inputs()}
        self._outputs = {graph.name(id): (id, graph.tensor(id)) for id in graph.outputs()}
        self._constants: dict[str, Array] = {}
        self._constant_addresses: dict[int, int] = {}
        self._plan = plan
        self._require(constants, [name for name, (_, tensor) in self._inputs.items() if tensor.constant], "constants")
        if constants:
            operands = self._inspect(constants, {})
            for name in constants:  # Some kernels read a constant in each run, and others only now.
                operands.use_copy(name)
            self._constants, self._constant_addresses = operands.arrays, self._addresses(operands)
            self._prepared = operands.framework.workspace(operands.like)(plan.prepared_bytes)
            stream = _stream(operands)
            self._plan = plan.prepare(self._constant_addresses, _core.ArrayView(self._prepared).address, stream)
            device.synchronize(stream)  # The plan may be called on any stream.

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str, constants: Mapping[str, Array] | None = None
    ) -> "GraphPlan":
        """Builds a graph file, or restores a saved plan. Its binaries are code: load only files that you trust."""
        target, options = _prepare_to_build(device)
        return cls(_core.GraphPlan.from_json(Path(path).read_text("utf-8"), target, options), target, constants or {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph, its kernels and their binaries, but no array's values. It never replaces a database."""
        _core.write_file(path, self._plan.to_json().encode(), current.get().options.context.database_path)

    @property
    def launches(self) -> int:
        return self._plan.launches

    def explain(self) -> str:
        """What was fused and chosen, a line for each step."""
        return self._plan.explain()

    def __call__(self, /, *, out: Mapping[str, Array] | None = None, **inputs: Array) -> dict[str, Array]:
        self._require(inputs, [name for name in self._inputs if name not in self._constants], "inputs")
        given = dict(out or {})
        self._require(self._outputs | given, list(self._outputs), "outputs")
        operands = self._inspect(inputs or self._constants, given)
        operands.refuse_gradient("graph", "a graph has none")
        framework, like = operands.framework, operands.like
        for name, (_, tensor) in self._outputs.items():
            if name not in given:
                operands.use(name, framework.allocator(tensor, like)())
                _check(name, operands.views[name].tensor, tensor)
        workspace = framework.workspace(like)(self._plan.workspace_bytes)
        addresses = self._constant_addresses | self._addresses(operands)
        self._plan.execute(addresses, _core.ArrayView(workspace).address, _stream(operands))
        operands.write_back(given)
        outputs = {name: given.get(name, operands.arrays[name]) for name in self._outputs}
        for name, array in outputs.items():
            if finish := framework.finisher(self._device, name in given):
                outputs[name] = finish(array)
        return outputs

    def _inspect(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Operands:
        operands = inspect("graph", inputs, outputs)
        if operands.device != self._device.id:
            raise ValueError(f"graph: the arrays are on {operands.device}, but it was built for {self._device.id}")
        for name in operands.given:
            actual, (_, declared) = (
                operands.views[name].tensor,
                (self._inputs if name in inputs else self._outputs)[name],
            )
            _check(name, actual, declared)
            if actual.alignment < declared.alignment:
                operands.use_copy(name)
        return operands

    def _addresses(self, operands: Operands) -> dict[int, int]:
        tensors = self._inputs | self._outputs
        return {tensors[name][0]: view.address for name, view in operands.views.items()}

    @staticmethod
    def _require(given: Mapping[str, object], names: list[str], kind: str) -> None:
        if set(given) != set(names):
            raise TypeError(f"graph: its {kind} are {names}, but it was given {list(given)}")


def _prepare_to_build(device_id: str) -> tuple[_core.Device, _core.PlanOptions]:
    options = current.get().options
    device = options.context.device(device_id)
    if options.select == "tune":
        release_caches(device)
    return device, options.for_plans()


def _stream(operands: Operands) -> int:
    stream = operands.framework.stream(operands.like)
    return stream() if stream else 0


def _check(name: str, actual: _core.Tensor, declared: _core.Tensor) -> None:
    if actual.dtype != declared.dtype:
        raise TypeError(f"graph: {name} is {actual.dtype.name}, but was declared {declared.dtype.name}")
    if actual.shape != declared.shape:
        raise ValueError(f"graph: {name} has shape {actual.shape}, but was declared with {declared.shape}")
    strides = zip(actual.shape, actual.strides, declared.strides, strict=True)
    if all(actual.shape) and any(size > 1 and ours != theirs for size, ours, theirs in strides):
        raise ValueError(f"graph: {name} has strides {actual.strides}, but was declared with {declared.strides}")
