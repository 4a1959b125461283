"""Turns one ATen graph into regions and a rest, and reports on both."""

import collections
import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .._scope import current, options
from ._devices import id_of
from ._division import give_back, group, has_products, leave, needs_inductor, share_with_inductor
from ._listing import Listing
from ._lowering import Builder
from ._nodes import computes, described, example, hint, is_attention, is_product, order_of
from ._region import lower, region_for, unobserved
from ._reports import Report
from ._scopes import tf32_in_force
from ._splicing import Cut, best_order, cut, splice, updated_by, with_visible_strides
from ._survey import Survey, survey

aten = torch.ops.aten

_compilers = ThreadPoolExecutor(thread_name_prefix="strop")


@dataclasses.dataclass
class Partitioner:
    """Serves the graphs that come of one of Dynamo's: an inference graph, or a forward and a backward one."""

    report: Report
    options: dict[str, Any]  # For `strop.options`.

    def partition(
        self, module: GraphModule, frozen: set[Node], *, training: bool, for_inductor: bool, prefix: str = ""
    ) -> tuple[GraphModule, bool]:
        """Gives the new graph, and whether it is for Inductor. If not, it runs as it is."""
        _tidy(module.graph)
        with unobserved():
            found = survey(module)
            share_with_inductor(found, training)
            groups = group(module.graph, found)
            if not any(has_products(each.members) for each in groups) and not needs_inductor(found):
                self._leave_what_inductor_fuses_better(module.graph, found, cut(module.graph, found, groups))
            if needs_inductor(found):
                groups = give_back(found, groups)
            for_inductor |= needs_inductor(found)
            cuts = cut(module.graph, found, groups)
            visible = with_visible_strides(module.graph, found) if for_inductor else set()

            def listing_of(region: Cut) -> Listing:
                def place_output(node: Node) -> tuple[list[int], Node | None]:
                    if for_inductor:
                        return order_of(example(node)) if node in visible else best_order(node, region.group), None
                    return order_of(example(node)), updated_by(node)

                return region.listing(found, frozen, self.options, place_output)

            listings = list(map(listing_of, cuts))
            for region, listing in zip(cuts, listings, strict=True):
                builder = _as_traced(region, listing)
                self._report_taken(region, builder, prefix)
                if len(cuts) > 1 and listing.device.type != "cpu":
                    self._compile_ahead(builder, listing.device)
        for node in module.graph.nodes:
            if getattr(node.target, "namespace", None) == "strop" and not is_attention(node):  # From `strop.torch`.
                self.report.taken[prefix + node.name] = node.target._opname
            elif node in found.left and computes(node):
                self.report.left[prefix + node.name] = found.left[node]
                self.report.products_left += [prefix + node.name] * is_product(node)

        def call(graph: Graph, index: int, tensors: list[Node], sizes: list[Node]) -> Node:
            text = listings[index].text()
            if for_inductor:
                return graph.call_function(torch.ops.strop.region.default, (tensors, sizes, text))
            return graph.call_function(region_for(text).run, (*tensors, *sizes))

        return splice(module, found, cuts, call), for_inductor

    def _leave_what_inductor_fuses_better(self, graph: Graph, found: Survey, cuts: list[Cut]) -> None:
        """With no product to gain on, Strop keeps a graph only if it needs about a launch for each result."""
        for region in cuts:
            listing = region.listing(found, set(), {}, lambda node: (order_of(example(node)), None))
            if len(_launches(region, _as_traced(region, listing))) > len(region.outputs) + 1:
                for node in region.group.members:
                    leave(found, node, "there is no product, and Inductor fuses the rest into fewer kernels")

    def _compile_ahead(self, builder: Builder, device: torch.device) -> None:
        """Regions first run one after another, but need not compile so. That run will meet any error again."""
        with options(**self.options):
            chosen = dataclasses.replace(current.get().options, select="auto")
        _compilers.submit(builder.graph.compile, chosen.context.device(id_of(device)), chosen.for_plans())

    def _report_taken(self, region: Cut, builder: Builder, prefix: str) -> None:
        kernels = collections.defaultdict(list)
        for launch in _launches(region, builder):
            for node in launch:
                kernels[node].append("+".join(launch.values()))
        for node in region.group.members:
            if is_product(node) or is_attention(node):
                self.report.taken[prefix + node.name] = ", ".join(kernels[node]) or "computed once"
        self.report.regions += 1


def _as_traced(region: Cut, listing: Listing) -> Builder:
    tensors = [described(example(node), at in listing.frozen) for at, node in enumerate(region.tensors)]
    tf32 = tf32_in_force() if listing.device.type == "cuda" else frozenset()
    return lower(listing, tensors + [hint(example(node)) for node in region.sizes], tf32).builder


def _launches(region: Cut, builder: Builder) -> list[dict[Node, str]]:
    """For each, the nodes that it computes, and what the graph calls them."""
    device = current.get().options.context.device(id_of(region.group.kind[1]))
    launches = []
    for names in builder.graph.fused_nodes(device):
        launch: dict[Node, str] = {}
        for step, op in filter(None, map(builder.origins.get, names)):
            node = region.nodes[step]
            is_side_job = is_product(node) and not op.startswith(
                ("conv", "matmul", "scaled_matmul", "grouped_matmul")
            )  # Such as adding its bias.
            if computes(node) and op != "none" and not is_side_job:
                launch.setdefault(node, "linear" if node.target in (aten.mm.default, aten.addmm.default) else op)
        launches.append(launch)
    return launches


def _tidy(graph: Graph) -> None:
    """Removes what only restates the traced strides and types, and would keep a tensor from staying in a region."""
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if _strides(node) == _strides(node.args[0]):
            node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}
    for node in reversed(graph.nodes):
        if not node.users and node.op == "call_function" and not node.is_impure():
            graph.erase_node(node)


def _strides(node: Node) -> str:
    tensor = example(node)
    strides = [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if str(size) != "1"]
    return str((tensor.shape, strides, tensor.storage_offset()))
