"""The `torch.compile` backend. Strop runs whole regions of the ATen graph, and Inductor compiles what is left."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import BufferAOTInput, ParamAOTInput, PlainAOTInput
from torch._inductor import config
from torch.fx import GraphModule, Node

from .. import _scope
from ._partition import Partitioner
from ._reports import Report, publish
from ._scopes import keeping_options
from ._tracing import decompositions, steady_floats, whole_layers


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """`options` takes `tune`, `frozen` and all that `strop.options` does. A mode and the rest are Inductor's."""
    settings = {**(torch._inductor.list_mode_options(mode) if mode else {}), **(options or {})}
    frozen = settings.pop("frozen", settings.get("freezing", config.freezing))
    partitioner = Partitioner(Report(), _take_ours(settings))
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    if _trains(module):
        from ._inductor import compile_for_training

        compiled = keeping_options(compile_for_training(module, example_inputs, settings, partitioner))
    else:
        compiled = _compile_for_inference(module, example_inputs, settings, partitioner, frozen)
    publish(partitioner.report)
    return compiled


def _compile_for_inference(
    module: GraphModule, example_inputs: Sequence[Any], settings: dict[str, Any], partitioner: Partitioner, frozen: bool
) -> Callable[..., Any]:
    with config.patch(settings):  # It refuses an unknown option, even if Inductor is never needed.
        replays = config.triton.cudagraphs
    weights = _weights_among(module, example_inputs) if frozen else None

    def compile_graph(graph: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        has_streams = any("stream" in (node.meta.get("custom") or ()) for node in graph.graph.nodes)
        constants = set() if weights is None else _constants_of(graph, weights)
        rest, for_inductor = partitioner.partition(
            graph, constants, training=False, for_inductor=replays or has_streams
        )
        if not for_inductor:
            return torch._functorch.aot_autograd.make_boxed_func(rest.forward)
        from ._inductor import compile_rest

        return compile_rest(rest, inputs, settings)

    compiler = aot_autograd(
        fw_compiler=compile_graph, decompositions=decompositions(), keep_inference_input_mutations=True
    )
    with whole_layers(), steady_floats(module), torch._functorch.config.patch(unlift_effect_tokens=True):
        return compiler(module, example_inputs)


def _take_ours(settings: dict[str, Any]) -> dict[str, Any]:
    ours = {name: settings.pop(name) for name in inspect.signature(_scope.options).parameters if name in settings}
    ours |= {name: os.path.abspath(ours[name]) for name in ("database", "kernel_set") if ours.get(name) is not None}
    if settings.pop("tune", False):
        ours["select"] = "tune"
    with _scope.options(**ours):  # It refuses a bad value.
        return ours


def _trains(module: GraphModule) -> bool:
    """Whether any result records its gradient. A view of a parameter says that it does even under `no_grad`."""
    (output,) = module.graph.find_nodes(op="output")
    results = [node.meta.get("example_value") for node in output.all_input_nodes]
    return any(isinstance(each, torch.Tensor) and each.requires_grad and each.grad_fn is not None for each in results)


def _weights_among(module: GraphModule, inputs: Sequence[Any]) -> set[int]:
    """The places of the parameters and the buffers, which Dynamo names by their paths."""
    named = zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True)
    return {at for at, (node, x) in enumerate(named) if isinstance(x, torch.nn.Parameter) or "_buffers_" in node.name}


def _constants_of(graph: GraphModule, weights: set[int]) -> set[Node]:
    def is_weight(origin: object) -> bool:
        is_lifted = isinstance(origin, (ParamAOTInput, BufferAOTInput))
        return is_lifted or (isinstance(origin, PlainAOTInput) and origin.idx in weights)

    written = [each.mutates_data for each in torch._guards.TracingContext.get().fw_metadata.input_info]
    inputs = zip(graph.graph.find_nodes(op="placeholder"), written, strict=False)
    return {node for node, is_written in inputs if is_weight(node.meta.get("desc")) and not is_written}
