"""Writes a graph again, with a call in the place of each region."""

import dataclasses
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from ._division import Group
from ._listing import Listing, Output, Place, Step
from ._nodes import example, is_item, is_pointwise, is_symbolic, is_view, name_of, order_of, tensors_of
from ._survey import Survey

aten = torch.ops.aten


@dataclasses.dataclass
class Cut:
    """A region, by the nodes of the old graph."""

    group: Group
    nodes: list[Node]  # Its members, and a copy of each free node that they read.
    tensors: list[Node]
    sizes: list[Node]
    outputs: list[Node] = dataclasses.field(default_factory=list)

    def listing(
        self, found: Survey, frozen: set[Node], options: dict[str, Any], place_output: Callable[[Node], Any]
    ) -> Listing:
        """`place_output` gives an output's order, and the input that it may update."""
        places = {node: index for index, node in enumerate((*self.tensors, *self.sizes, *self.nodes))}

        def placed(step: Step) -> Step:
            args, kwargs = map_arg((step.args, step.kwargs), lambda node: Place(places[node]))
            return step._replace(args=args, kwargs=kwargs)

        outputs = [
            Output(places[node], order, places.get(updated))
            for node in self.outputs
            for order, updated in [place_output(node)]
        ]
        steps = [placed(found.steps[node]) for node in self.nodes]
        constants = [places[node] for node in self.tensors if node in frozen]
        return Listing(self.group.kind[1], len(self.tensors), steps, outputs, constants, options)


def _operands(step: Step) -> list[Node]:
    operands: list[Node] = []
    map_arg((step.args, step.kwargs), operands.append)
    return operands


def _reach(nodes: Iterable[Node], onward: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached, due = set(nodes), list(nodes)
    while due:
        fresh = set(onward(due.pop())) - reached
        reached |= fresh
        due += fresh
    return reached


def cut(graph: Graph, found: Survey, groups: list[Group]) -> list[Cut]:
    """A region gives no views. Whoever needs one takes it of the region's output, so aliases stay aliases."""
    positions = {node: index for index, node in enumerate(graph.nodes)}

    def one(group: Group) -> Cut:
        def absorbed(node: Node) -> list[Node]:
            return [each for each in _operands(found.steps[node]) if each in found.free and each not in group.barred]

        inside = _reach(group.members, absorbed)
        nodes = sorted(inside, key=positions.__getitem__)
        inputs = dict.fromkeys(each for node in nodes for each in _operands(found.steps[node]) if each not in inside)
        tensors = [each for each in inputs if tensors_of(each)]
        return Cut(group, nodes, tensors, [each for each in inputs if not tensors_of(each)])

    cuts = list(map(one, groups))
    read = [each for node in graph.nodes if node not in found.steps for each in node.all_input_nodes]
    read += [node for each in cuts for node in (*each.tensors, *each.sizes)]
    wanted = _reach(read, lambda node: node.all_input_nodes if node in found.free else ())
    for each in cuts:
        each.outputs = [node for node in each.group.members if node in wanted]
    return [each for each in cuts if each.outputs]


def updated_by(node: Node) -> Node | None:
    """The input that a node may write over, as a key cache is: its result goes there, and nothing else reads it."""
    target = node.args[0]
    if node.target is not aten.index_put.default or target.op != "placeholder":
        return None
    others = [user for user in target.users if user is not node and tensors_of(user)]
    is_written_back = len(others) == 1 and others[0].target is aten.copy_.default and others[0].args == (target, node)
    escapes = any(
        user.op == "output" for each in _reach([node], lambda x: filter(is_view, x.users)) for user in each.users
    )
    is_alike = str(example(target).stride()) == str(example(node).stride())
    return target if is_written_back and is_alike and not escapes else None


def with_visible_strides(graph: Graph, found: Survey) -> set[Node]:
    """The nodes whose layout the caller or another library could notice."""
    (output,) = graph.find_nodes(op="output")
    results = output.args[0]
    seen = [results[at] for at in output.meta.get("user_visible_output_idxs", range(len(results)))]
    for node in found.left:
        if not is_item(node) and (not name_of(node) or "stride" in name_of(node) or node.target is aten.view.dtype):
            seen += node.all_input_nodes

    def sources(node: Node) -> list[Node]:
        is_image = any(tensor.dim() > 2 for tensor in tensors_of(node))
        follows = is_image or is_view(node) or is_pointwise(node)
        return node.all_input_nodes if follows and (node in found.free or node not in found.steps) else []

    return _reach([node for node in seen if isinstance(node, Node)], sources)


def best_order(node: Node, group: Group) -> list[int]:
    """For an output whose layout nobody sees. Inductor's kernels follow it, so the next convolution gets it too."""
    tensor = example(node)
    has_images = any("convolution" in name_of(each) for each in group.members)
    if has_images and 3 <= tensor.dim() <= 5 and tensor.dtype.is_floating_point and not is_symbolic(node):
        return [0, *range(2, tensor.dim()), 1] if tensor.is_contiguous() else order_of(tensor)
    return order_of(tensor)


def splice(
    module: GraphModule, found: Survey, cuts: list[Cut], call: Callable[[Graph, int, list[Node], list[Node]], Node]
) -> GraphModule:
    """`call` adds the node for the region with this index, from its tensors and its sizes."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    positions = {node: index for index, node in enumerate(module.graph.nodes)}

    def provide(nodes: list[Node]) -> list[Node]:
        def missing(node: Node) -> list[Node]:
            return [] if node in copies else node.all_input_nodes

        for node in sorted(_reach(nodes, missing).difference(copies), key=positions.__getitem__):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        return [copies[node] for node in nodes]

    ends = {
        next(node for node in reversed(each.group.members) if not is_item(node)): at for at, each in enumerate(cuts)
    }
    for node in module.graph.nodes:
        if node in ends:
            region = cuts[ends[node]]
            results = call(graph, ends[node], provide(region.tensors), provide(region.sizes))
            results.meta = _origin(node) | {"val": list(map(example, region.outputs))}
            for index, output in enumerate(region.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, index))
                copies[output].meta = _origin(node) | {"val": example(output)}
        elif node not in found.steps and node.op != "get_attr":
            provide([node])
    spliced = GraphModule(module, graph)
    spliced.meta.update(module.meta)
    return spliced


def _origin(node: Node) -> dict[str, Any]:
    """Such as its stream, and its line in the model."""
    return {key: node.meta[key] for key in ("custom", "stack_trace", "nn_module_stack") if key in node.meta}
