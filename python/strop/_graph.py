"""Graphs of operations, which are fused, built once and then called with arrays."""

import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from . import _core
from ._frameworks import framework_of, release_caches
from ._operands import Operands, inspect
from ._scope import current
from ._settings import (
    DEFAULT_SLOPE,
    Activation,
    Array,
    Causal,
    Interpolation,
    Ints,
    Padding,
    PadMode,
    Pooling,
    Reduction,
    Window,
    activation_of,
    attributes_of,
    band_of,
    dtype_of,
    integers,
    member,
    type_name,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """A tensor of a graph. Arithmetic, `<` and `>` take numbers too and broadcast as NumPy's do. `@` is a matmul."""

    _graph: "Graph" = dataclasses.field(repr=False)
    _id: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._graph._graph.tensor(self._id).shape)

    def __add__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("add", self, other)

    def __radd__(self, other: float) -> "Node":
        return self._graph.elementwise("add", other, self)

    def __sub__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("subtract", self, other)

    def __rsub__(self, other: float) -> "Node":
        return self._graph.elementwise("subtract", other, self)

    def __mul__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("multiply", self, other)

    def __rmul__(self, other: float) -> "Node":
        return self._graph.elementwise("multiply", other, self)

    def __truediv__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("divide", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return self._graph.elementwise("divide", other, self)

    def __pow__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("power", self, other)

    def __rpow__(self, other: float) -> "Node":
        return self._graph.elementwise("power", other, self)

    def __floordiv__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("floor_divide", self, other)

    def __mod__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("remainder", self, other)

    def __lt__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("less", self, other)

    def __le__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("less_equal", self, other)

    def __gt__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("greater", self, other)

    def __ge__(self, other: "Node | float") -> "Node":
        return self._graph.elementwise("greater_equal", self, other)

    def __bool__(self) -> bool:
        raise TypeError("graph: a node has no value yet, so it is neither true nor false")

    def __neg__(self) -> "Node":
        return self._graph.elementwise("negate", self)

    def __matmul__(self, other: "Node") -> "Node":
        return self._graph._node("matmul", self, other)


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
        arrays = (self._examples | self._constants).values()
        if not all(framework_of(array.__class__).has_layouts for array in arrays):
            layout = layout or "row_major"
        self._graph.output(
            self._own(node),
            name,
            None if dtype is None else dtype_of("graph: dtype", dtype),
            None if layout is None else member(_core.Layout, "graph: layout", layout),
        )

    def conv(
        self, x: Node, w: Node, *, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1
    ) -> Node:
        window = Window(stride, padding, dilation, groups).resolve("conv", self._shape(x), self._shape(w))
        return self._node("conv", x, w, **window)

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
        window = Window(stride, padding, dilation, groups, output_padding)
        return self._node("conv_transpose", x, w, **window.resolve("conv_transpose", self._shape(x), self._shape(w)))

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
        shape = integers("graph: x_shape", x_shape)
        window = Window(stride, padding, dilation, groups).resolve("conv_backward_data", shape, self._shape(w))
        return self._node("conv_backward_data", dy, w, shape=shape, **window)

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
        shape = integers("graph: w_shape", w_shape)
        window = Window(stride, padding, dilation, groups).resolve("conv_backward_weight", self._shape(x), shape)
        return self._node("conv_backward_weight", dy, x, shape=shape, **window)

    def activation(self, x: Node, function: Activation, *, slope: float = DEFAULT_SLOPE) -> Node:
        name = activation_of("graph", function)
        return self._node(name, x, slope=slope) if name == "leaky_relu" else self._node(name, x)

    def elementwise(self, function: str, *operands: Node | float) -> Node:
        """Any elementwise node by its name, such as "exp", "equal" or "select". All operands but one may be numbers."""
        values = list(operands[1:] if function == "select" else operands)
        tensors = [each for each in values if isinstance(each, Node)]
        has_float = any(isinstance(each, numbers.Real) and not isinstance(each, numbers.Integral) for each in values)
        if has_float and not any(self._is_real(each) for each in tensors):  # As in PyTorch, even if it is whole.
            values = [self.cast(each, "float32") if isinstance(each, Node) else each for each in values]
        nodes = [
            self._node("number", value=float(each)) if isinstance(each, numbers.Real) else each
            for each in (*operands[: len(operands) - len(values)], *values)
        ]
        return Node(self, self._graph.elementwise(function, [self._own(node) for node in nodes]))

    def cast(self, x: Node, dtype: object) -> Node:
        """A float becomes an integer by losing its fraction, and a boolean by whether it differs from 0."""
        return self._node("cast", x, to=dtype_of("graph: dtype", dtype).name)

    def batch_norm(
        self, x: Node, scale: Node, bias: Node, mean: Node, variance: Node, *, epsilon: float = 1e-5
    ) -> Node:
        """`(x - mean) / sqrt(variance + epsilon) * scale + bias` for each channel."""
        return self._node("batch_norm", x, scale, bias, mean, variance, epsilon=epsilon)

    def rms_norm(self, x: Node, weight: Node | None = None, *, eps: float = 1e-6) -> Node:
        return self._layer("rms_norm", x, weight, eps=eps)

    def layer_norm(self, x: Node, weight: Node | None = None, bias: Node | None = None, *, eps: float = 1e-5) -> Node:
        return self._layer("layer_norm", x, weight, bias, eps=eps)

    def group_norm(
        self, x: Node, groups: int, weight: Node | None = None, bias: Node | None = None, *, eps: float = 1e-5
    ) -> Node:
        return self._layer("group_norm", x, weight, bias, groups=groups, eps=eps)

    def scaled_matmul(
        self,
        a: Node,
        b: Node,
        *,
        a_scale: Node | None = None,
        b_scale: Node | None = None,
        a_zero: Node | None = None,
        b_zero: Node | None = None,
        packed: bool = False,
        dtype: object = None,
    ) -> Node:
        """As `strop.gemm`. With `packed`, `b` and its scales are the transposes of the arrays of `Int4Weights`."""
        to = type_name("graph: dtype", dtype)
        return self._layer("scaled_matmul", a, b, a_scale, b_scale, a_zero, b_zero, packed=bool(packed), to=to)

    def grouped_matmul(
        self,
        a: Node,
        b: Node,
        ends: Node,
        *,
        rows: Node | None = None,
        activation: Activation | None = None,
        gated: bool = False,
        a_scale: Node | None = None,
        b_scale: Node | None = None,
        b_zero: Node | None = None,
        packed: bool = False,
        dtype: object = None,
    ) -> Node:
        settings = {"activation": activation, "gated": bool(gated), "packed": bool(packed)}
        to = type_name("graph: dtype", dtype)
        return self._layer("grouped_matmul", a, b, ends, rows, a_scale, b_scale, b_zero, to=to, **settings)

    def quantise(
        self, x: Node, dtype: object, *, block: Sequence[int] = (1, 0), scale: Node | None = None
    ) -> tuple[Node, Node]:
        """On a GPU it can be the end of the norm or the product before it."""
        y = self._layer("quantise", x, scale, to=type_name("graph: dtype", dtype), block=block)
        return y, self.result(y, "y_scale") if scale is None else scale

    def softmax(self, x: Node, axis: int = -1, *, log: bool = False) -> Node:
        return self._layer("softmax", x, axis=axis, log=bool(log))

    def attention(
        self,
        q: Node,
        k: Node,
        v: Node,
        mask: Node | None = None,
        *,
        causal: Causal = False,
        scale: float | None = None,
        window: int | None = None,
        lengths: Node | None = None,
        pages: Node | None = None,
    ) -> Node:
        return self._layer("attention", q, k, v, mask, lengths, pages, **band_of(causal, scale, window))

    def reduce(self, x: Node, function: Reduction, axes: Ints | None = None, *, keep_dims: bool = False) -> Node:
        return self._layer("reduce", x, function=function, axes=axes, keep_dims=bool(keep_dims))

    def argmax(self, x: Node, axis: int = -1, *, keep_dims: bool = False) -> Node:
        return self._layer("argmax", x, axis=axis, keep_dims=bool(keep_dims))

    def pool(
        self,
        x: Node,
        function: Pooling,
        window: Ints | None = None,
        *,
        stride: Ints | None = None,
        padding: Ints | None = None,
        dilation: Ints | None = None,
        ceil_mode: bool = False,
        count_padding: bool = False,
        size: Ints | None = None,
    ) -> Node:
        lists = {"window": window, "stride": stride, "padding": padding, "dilation": dilation, "size": size}
        return self._layer(
            "pool", x, function=function, ceil_mode=bool(ceil_mode), count_padding=bool(count_padding), **lists
        )

    def resize(self, x: Node, size: Ints, mode: Interpolation = "nearest", *, align_corners: bool = False) -> Node:
        return self._layer("resize", x, size=size, mode=mode, align_corners=bool(align_corners))

    def gather(self, x: Node, indices: Node, axis: int = 0, *, elements: bool = False) -> Node:
        return self._node("gather", x, indices, **attributes_of("gather", {"axis": axis, "elements": bool(elements)}))

    def scatter(self, x: Node, indices: Node, updates: Node, axis: int = 0) -> Node:
        """If `x` is an input that nothing later reads and the result is an output, `out` may give its array."""
        return self._node("scatter", x, indices, updates, **attributes_of("scatter", {"axis": axis}))

    def pad(
        self, x: Node, before: Ints, after: Ints | None = None, *, mode: PadMode = "constant", value: float = 0
    ) -> Node:
        return self._layer("pad", x, before=before, after=after, mode=mode, value=value)

    def roll(self, x: Node, shifts: Ints, axes: Ints) -> Node:
        return self._layer("roll", x, shifts=shifts, axes=axes)

    def range(self, count: int, start: int = 0, step: int = 1) -> Node:
        """In int64."""
        return self._node("range", **attributes_of("range", {"count": count, "start": start, "step": step}))

    def cumsum(self, x: Node, axis: int = -1) -> Node:
        return self._layer("cumsum", x, axis=axis)

    def triangle(self, x: Node, diagonal: int = 0, *, upper: bool = False) -> Node:
        """As `numpy.tril`, or `numpy.triu`."""
        return self._layer("triangle", x, diagonal=diagonal, upper=bool(upper))

    def triangular_mask(self, rows: int, columns: int, diagonal: int = 0, *, upper: bool = False) -> Node:
        """Booleans, which are true where `triangle` keeps an element."""
        settings = {"shape": (rows, columns), "diagonal": diagonal, "upper": bool(upper)}
        return self._node("triangle", **attributes_of("triangle", settings))

    def result(self, node: Node, output: str) -> Node:
        """A further output of an operation, such as the "inverse_deviation" of an RMS norm."""
        return self._node("result", node, output=output)

    def reshape(self, x: Node, shape: Ints) -> Node:
        """One size may be -1. Like the other views, it launches nothing where strides can express it."""
        return self._node("reshape", x, shape=integers("graph: shape", shape))

    def expand(self, x: Node, shape: Ints) -> Node:
        """Repeats `x` as NumPy broadcasts it."""
        return self._node("expand", x, shape=integers("graph: shape", shape))

    def transpose(self, x: Node, order: Sequence[int]) -> Node:
        return self._node("transpose", x, order=integers("graph: order", order))

    def slice(self, x: Node, axis: int, begin: int = 0, end: int | None = None, step: int = 1) -> Node:
        """`begin:end:step` along one axis, with a step of at least 1."""
        given = {"axis": axis, "begin": begin, "end": () if end is None else end, "step": step}
        return self._node("slice", x, **{name: integers(f"graph: {name}", value) for name, value in given.items()})

    def split(self, x: Node, sizes: Ints, axis: int = 0) -> list[Node]:
        """Slices of these sizes, which add up to the axis."""
        return [Node(self, each) for each in self._graph.split(self._own(x), integers("graph: sizes", sizes), axis)]

    def flip(self, x: Node, axes: Ints) -> Node:
        return self._node("flip", x, axes=integers("graph: axes", axes))

    def concatenate(self, pieces: Sequence[Node], axis: int = 0) -> Node:
        return self._node("concatenate", *pieces, axis=integers("graph: axis", [axis]))

    def build(self, *, fuse: bool = True) -> "GraphPlan":
        """Fuses, selects and builds the kernels under the current options, for the device of the inputs.

        Without `fuse` each node is a step of its own.
        """
        device, options = _prepare_to_build(inspect("graph", self._examples | self._constants, {}).device)
        return GraphPlan(_core.GraphPlan.build(self._graph, device, options, fuse), device, self._constants)

    def _node(self, op: str, *operands: Node, **attributes: str | Sequence[int] | float) -> Node:
        return Node(self, self._graph.node(op, [self._own(operand) for operand in operands], attributes))

    def _layer(self, op: str, x: Node, *others: Node | None, **settings: object) -> Node:
        operands = [self._own(x), *(None if each is None else self._own(each) for each in others)]
        return Node(self, self._graph.node(op, operands, attributes_of(op, settings)))

    def _is_real(self, node: Node) -> bool:
        return self._graph.tensor(self._own(node)).dtype in (_core.DType.f32, _core.DType.f16, _core.DType.bf16)

    def _shape(self, node: Node) -> list[int]:
        return self._graph.tensor(self._own(node)).shape

    def _own(self, node: object) -> int:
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
