"""The `torch.compile` backend: Strop takes the convolutions and linears, and Inductor compiles the rest."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._attention import expose_projections
from ._layers import find_layers
from ._rewrite import rewrite
from ._scopes import keeping_options


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What became of one graph's convolutions and linears, by the names of their nodes."""

    taken: dict[str, str]  # What each was fused with, such as "conv+batch_norm+relu".
    left: dict[str, str]  # Why each was left to Inductor.

    def __repr__(self) -> str:
        lines = [f"Strop took {len(self.taken)} of {len(self.taken) + len(self.left)} convolutions and linears"]
        lines += [f"  {count} x {parts}" for parts, count in collections.Counter(self.taken.values()).items()]
        lines += [f"  left {name}: {reason}" for name, reason in self.left.items()]
        return "\n".join(lines)


_reports: collections.deque[Report] = collections.deque(maxlen=256)


def reports() -> list[Report]:
    """One for each of the graphs that were compiled last, the newest at the end."""
    return list(_reports)


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """`options={"tune": True}` tunes each layer when it first runs. A mode and all other options are Inductor's."""
    settings = {**(torch._inductor.list_mode_options(mode) if mode else {}), **(options or {})}
    tune = bool(settings.pop("tune", False))
    expose_projections(module.graph)
    layers, left = find_layers(module.graph)
    _reports.append(Report({layer.nodes[0].name: "+".join(layer.parts) for layer in layers}, left))
    defaults = rewrite(module.graph, layers, tune)
    module.recompile()
    return keeping_options(torch._inductor.compile(module, example_inputs, defaults | settings))
