"""Decides which of the nodes that Strop could take are better left to Inductor, and groups the others in regions."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

from ._nodes import (
    LAYERS,
    computes,
    example,
    is_attention,
    is_item,
    is_pointwise,
    is_product,
    is_symbolic,
    is_view,
    name_of,
    tensors_of,
)
from ._survey import Survey

aten = torch.ops.aten

_FUSED = "Inductor fuses it with its neighbours"


@dataclasses.dataclass(eq=False)
class Group:
    """The nodes that a region computes. It runs in the place of the last."""

    kind: Any  # All have the same.
    barred: set[Node]  # Free nodes that it takes as inputs, so that its plan does not depend on a symbolic size.
    members: list[Node] = dataclasses.field(default_factory=list)


def leave(found: Survey, node: Node, reason: str) -> None:
    for each in (node, *filter(is_item, node.users)):
        found.steps.pop(each, None)
        found.left[each] = reason


def needs_inductor(found: Survey) -> bool:
    """Views, sizes and other libraries' operators run as well without it."""
    return any(isinstance(node.target, torch._ops.HigherOrderOperator) or _has_kernel(node) for node in found.left)


def _has_kernel(node: Node) -> bool:
    return bool(name_of(node)) and computes(node)


def _base(node: Node) -> Node:
    while is_view(node) or (is_item(node) and is_view(node.args[0])):
        node = node.args[0]
    return node


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        if is_view(user) or is_item(user):
            yield from _readers(user)
        elif user.op == "output" or tensors_of(user):
            yield user


def _riders(found: Survey) -> set[Node]:
    """Elementwise nodes that are free in a product's kernel and leave it no more to write, and weights' casts."""
    riders: set[Node] = set()

    def carries(source: Node, node: Node) -> bool:
        if source not in found.steps or not isinstance(example(source), torch.Tensor):
            return False
        of_gradient = is_item(source) and is_product(source.args[0])
        if not (of_gradient or is_product(source) or source in riders) or set(_readers(source)) != {node}:
            return False
        is_last_cast = name_of(node) == "convert_element_type" and all(each.op == "output" for each in _readers(node))
        return is_last_cast or (not of_gradient and example(node).itemsize <= example(source).itemsize)

    for node in found.steps:
        if node in found.free or not (is_pointwise(node) or name_of(node) == "_native_batch_norm_legit_no_training"):
            continue
        if not is_pointwise(node):
            source = _base(node.args[0])
            if source in found.steps and is_product(source) and set(_readers(source)) == {node}:
                riders.update((node, *node.users))
        elif any(carries(_base(each), node) for each in node.all_input_nodes):
            riders.add(node)
    return riders | {node for node in found.steps if _is_weights_cast(found, node)}


def _is_weights_cast(found: Survey, node: Node) -> bool:
    if name_of(node) not in ("convert_element_type", "_to_copy") or _base(node.args[0]).op != "placeholder":
        return False
    readers = [each for each in _readers(node) if each.op != "output"]
    return bool(readers) and all(is_product(each) and each in found.steps for each in readers)


def share_with_inductor(found: Survey, training: bool) -> None:
    """Inductor keeps what it can fuse for free. In training that is all but the products and what rides on them."""
    if not training and not needs_inductor(found):
        return
    riders = _riders(found)

    def is_loose(node: Node) -> bool:
        return node in found.steps and not (node in found.free or node in riders or is_item(node) or is_product(node))

    if training:
        for node in list(filter(is_loose, found.steps)):
            leave(found, node, "in training, Inductor fuses the norms, the pooling and what lies around them")
    fusing = [node for node in found.left if _has_kernel(node) and not is_product(node) and not is_attention(node)]
    while fusing:
        node = fusing.pop()
        for neighbour in (*map(_base, node.all_input_nodes), *_readers(node)):
            if is_loose(neighbour) and is_pointwise(neighbour):
                leave(found, neighbour, _FUSED)
                fusing.append(neighbour)


def _varies(node: Node) -> bool:
    return is_symbolic(node) or any(map(is_symbolic, node.all_input_nodes))


def group(graph: Graph, found: Survey) -> list[Group]:
    """The model's order is kept. A region ends where another node needs one of its results, or has a side effect.

    While a decoder generates, only its attention sees new sizes. That then gets regions of its own, which all the
    layers share, so that a new length costs one small plan.
    """
    layers = [node for node in found.steps if node.target in LAYERS]
    splits = bool(layers) and not any(map(_varies, layers))
    varying: set[Node] = set()
    for node in found.steps if splits else ():
        if _varies(node) or (node in found.free and not (found.free & varying).isdisjoint(node.all_input_nodes)):
            varying.add(node)
    barred = varying & found.free

    groups: list[Group] = []
    homes: dict[Node, Group] = {}
    awaiting: set[Node] = set()  # The last region's nodes and their views. It is empty once that has ended.
    for node in graph.nodes:
        waits = awaiting.intersection(node.all_input_nodes)
        if node in found.free or (node in found.steps and is_item(node)):
            if node not in found.free:
                homes[node.args[0]].members.append(node)
            if waits:
                awaiting.add(node)
        elif node in found.steps:
            kind = node in varying, tensors_of(node)[0].device, node.meta.get("custom")
            if not awaiting or groups[-1].kind != kind or not groups[-1].barred.isdisjoint(waits):
                groups.append(Group(kind, set() if node in varying else barred))
                awaiting = set()
            homes[node] = groups[-1]
            groups[-1].members.append(node)
            awaiting.add(node)
        elif waits or (isinstance(node.target, torch._ops.OperatorBase) and not _is_pure(node)):
            awaiting = set()
    return groups


def _is_pure(node: Node) -> bool:
    return bool(name_of(node)) and not node.target._schema.is_mutable


def has_products(members: list[Node]) -> bool:
    return any(is_product(node) or is_attention(node) for node in members)


def give_back(found: Survey, groups: list[Group]) -> list[Group]:
    """A region with no product is not worth a break in Inductor's fusion."""
    for each in groups:
        for node in () if has_products(each.members) else each.members:
            leave(found, node, _FUSED)
    return [each for each in groups if has_products(each.members)]
