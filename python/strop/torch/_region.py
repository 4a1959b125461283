"""Runs a listing. Each set of sizes and strides gets a plan, which later calls find and run without Python."""

import contextlib
import functools
import logging
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _core
from .._frameworks import framework_of, release_caches
from .._options import Options
from .._scope import Scope, current, entered, options
from ._devices import id_of
from ._listing import Listing, strides_of
from ._lowering import Builder, Value, Varying
from ._scopes import scope_in_force, tf32_in_force

_MOST_PLANS = 2048  # Of a region of one step. A longer one keeps fewer.
_FEWEST_PLANS = 64

_log = logging.getLogger("strop.torch")


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """For the arithmetic that lowering does on the CPU, whatever is tracing or casting the caller's."""
    with torch.utils._python_dispatch._disable_current_modes(), torch._C._DisableAutocast(), torch.no_grad():
        yield


class Lowered(NamedTuple):
    builder: Builder
    inputs: dict[int, int]  # The graph's tensors, by their places among the arguments.
    outputs: list[int]
    updated: list[int | None]  # For each output, the input whose memory it takes.


def lower(listing: Listing, arguments: Sequence[_core.Tensor | int], tf32: frozenset[str]) -> Lowered:
    builder = Builder(tf32)
    inputs = [Varying(each) if isinstance(each, int) else builder.input(each) for each in arguments]
    outputs: list[int] = []
    updated: list[int | None] = []
    for value, output in zip(listing.lower(builder, inputs), listing.outputs, strict=True):
        if value.op in ("", "input") or value.id in outputs:
            value = builder.copy(value)
        outputs.append(builder.graph.output(value.id, strides=strides_of(value.shape, output.order)))
        in_place = output.updates is not None and value.op == "scatter" and value.operands[0] is inputs[output.updates]
        is_aligned = in_place and builder.graph.tensor(value.operands[0].id).alignment == 16
        updated.append(output.updates if is_aligned else None)
    ids = {place: builder.id_of(x) for place, x in enumerate(inputs) if isinstance(x, Value) and x.op == "input"}
    return Lowered(builder, ids, outputs, updated)


class _Kept(NamedTuple):
    """With a plan."""

    storages: list[weakref.ref[Any]]  # Of its frozen weights.
    copies: list[Tensor]  # Of those that were not aligned.
    is_tuned: bool


class Region:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.launchers: dict[Any, _core.RegionLauncher] = {}
        self._may_round = listing.device.type == "cuda" and any(step.dtype == torch.float32 for step in listing.steps)

    def run(self, *arguments: Tensor | int) -> Any:
        """Takes the tensors and then the sizes, and gives a list of tensors."""
        key = scope_in_force(), tf32_in_force() if self._may_round else frozenset()
        launcher = self.launchers.get(key) or self.launchers.setdefault(key, self._launcher(*key))
        return launcher.launch(*arguments)

    def _launcher(self, scope: Scope, tf32: frozenset[str]) -> _core.RegionLauncher:
        with entered(scope), options(**self.listing.options):
            make_plan = functools.partial(self._plan, current.get().options, tf32)
        most = max(_MOST_PLANS * 16 // (15 + len(self.listing.steps)), _FEWEST_PLANS)
        return _core.RegionLauncher(make_plan, self.listing.frozen, most)

    def _forget(self, outdated: Callable[[Any], bool]) -> None:
        for launcher in list(self.launchers.values()):
            for plan in launcher.plans():
                if isinstance(plan, _core.RegionPlan) and outdated(plan):
                    launcher.drop(plan)

    def _forget_orphans(self, _storage: object) -> None:
        """A frozen weight has gone, and another may come to lie where it did."""
        self._forget(lambda plan: any(storage() is None for storage in plan.kept.storages))

    def _plan(self, chosen: Options, tf32: frozenset[str], *given: Any) -> Any:
        listing, framework = self.listing, framework_of(Tensor)
        tensors = [each if _core.ArrayView(each).is_aligned else _aligned(each) for each in given[: listing.tensors]]
        views = [_core.ArrayView(each) for each in tensors]
        described = [_described(view.tensor, place in listing.frozen) for place, view in enumerate(views)]
        try:
            with unobserved():
                builder, ids, outputs, updated = lower(listing, [*described, *given[listing.tensors :]], tf32)
        except ValueError:  # These sizes are beyond what a graph expresses.
            return listing.run

        like, device = torch.empty(0, device=listing.device), chosen.context.device(id_of(listing.device))
        results = zip(map(builder.graph.tensor, outputs), listing.outputs, strict=True)
        allocators = [
            framework.allocator(_core.Tensor(each.dtype, each.shape, strides_of(each.shape, output.order)), like)
            for each, output in results
        ]
        if chosen.compile_only:
            builder.graph.compile(device, chosen.for_plans())
            return lambda *_: [allocate() for allocate in allocators]
        if chosen.select == "tune":
            release_caches(device)
            self._forget(lambda plan: not plan.is_captured and not plan.kept.is_tuned)
        plan = _core.GraphPlan.build_region(builder.graph, device, chosen.for_plans())
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug(plan.explain())

        live = {place: id for place, id in ids.items() if place not in listing.frozen}
        frozen = {id: views[place].address for place, id in ids.items() if place not in live}
        known = {id: (tensor.data_ptr(), tensor.nbytes) for id, tensor in builder.constants.items()}
        stream = framework.stream(like)
        changing = [*live.values(), *outputs]
        runner = _core.GraphRunner.make(device, plan, changing, frozen, known, stream() if stream else 0)
        scratch = _core.Tensor(_core.DType.u8, [plan.workspace_bytes], [1])
        storages = [weakref.ref(given[place].untyped_storage(), self._forget_orphans) for place in listing.frozen]
        copies = [tensors[place] for place in listing.frozen if tensors[place] is not given[place]]
        return _core.RegionPlan(
            runner,
            list(live),
            [allocate if place is None else place for allocate, place in zip(allocators, updated, strict=True)],
            framework.allocator(scratch, like) if plan.workspace_bytes else None,
            stream,
            _aligned,
            _Kept(storages, copies, chosen.select == "tune"),
        )


def _aligned(tensor: Tensor) -> Tensor:
    return framework_of(Tensor).copy(tensor, _core.ArrayView(tensor).tensor)


def _described(tensor: _core.Tensor, constant: bool) -> _core.Tensor:
    return _core.Tensor(tensor.dtype, tensor.shape, tensor.strides, tensor.alignment, constant)


# Equal regions share their plans. None is dropped, since a captured CUDA graph may still read its constants.
regions: dict[str, Region] = {}


def region_for(text: str) -> Region:
    return regions.get(text) or regions.setdefault(text, Region(Listing.parse(text)))


def _run(tensors: list[Tensor], sizes: list[int], text: str) -> list[Tensor]:
    return region_for(text).run(*tensors, *sizes)


def _run_on_fakes(tensors: list[Tensor], sizes: list[int], text: str) -> list[Tensor]:
    return region_for(text).listing.run(*tensors, *sizes)


_library = torch.library.Library("strop", "FRAGMENT")
_library.define("region(Tensor[] tensors, SymInt[] sizes, str listing) -> Tensor[]", tags=[torch.Tag.flexible_layout])
_library.impl("region", _run, "CompositeExplicitAutograd")
_library.impl("region", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("strop::region", _run_on_fakes, lib=_library)
