"""Hands a graph to Inductor, with its regions as operators. Importing this starts Inductor."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._inductor import config
from torch._inductor.codecache import write_atomic
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.cudagraph_utils import BoxedDeviceIndex
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.runtime.runtime_utils import cache_dir
from torch._inductor.utils import BoxedBool
from torch._inductor.virtualized import V
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental.proxy_tensor import make_fx

from ._partition import Partitioner
from ._survey import obstacle


def compile_rest(module: GraphModule, inputs: Sequence[Any], settings: dict[str, Any]) -> Callable[..., Any]:
    """For a graph that was traced for Strop, and so has yet to come down to the operators that Inductor takes."""
    context = torch._guards.TracingContext.try_get()
    static = context.fw_metadata.static_input_indices if context and context.fw_metadata else []
    fake_mode = torch._guards.detect_fake_mode(inputs) or torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
    torch._inductor.fx_passes.post_grad.view_to_reshape(module)
    with config.patch(settings), V.set_fake_mode(fake_mode):
        with (
            fake_mode,
            _taking_constants(fake_mode),
            torch._dispatch.python.enable_python_dispatcher(),
            torch.fx.traceback.preserve_node_meta(),
        ):
            rest = make_fx(Interpreter(module).run, select_decomp_table())(*inputs)
        (output,) = rest.graph.find_nodes(op="output")
        output.meta["user_visible_output_idxs"] = [
            at for at, result in enumerate(output.args[0]) if isinstance(result, torch.fx.Node)
        ]
        return compile_fx_inner(
            rest,
            inputs,
            static_input_idxs=static,
            cudagraphs=BoxedBool(config.triton.cudagraphs),
            boxed_forward_device_index=BoxedDeviceIndex(None),
            is_inference=True,
        )


def _taking_constants(fake_mode: Any) -> Any:
    """A graph's own constants are real tensors."""
    return mock.patch.object(fake_mode, "allow_non_fake_inputs", True)


def compile_for_training(
    module: GraphModule, inputs: Sequence[Any], settings: dict[str, Any], partitioner: Partitioner
) -> Callable[..., Any]:
    """Inductor traces both passes and chooses what to keep between them. Then Strop takes its regions of each.

    PyTorch's cache of all that knows nothing of Strop, so it gets a tag, and the report is kept beside it.
    """
    devices = {each.device for each in inputs if isinstance(each, torch.Tensor)}
    tag = _digest(_sources(), partitioner.options, sorted(str(obstacle(device)) for device in devices))
    examples = [node.meta.get("example_value") for node in module.graph.nodes]
    path = Path(cache_dir(), "strop", _digest(tag, module.code, examples, settings) + ".json")
    compiled_anew = False

    def compile_pass(graph: GraphModule, examples: Sequence[Any], **kwargs: Any) -> Any:
        nonlocal compiled_anew
        compiled_anew = True
        prefix = "backward." if kwargs.get("is_backward") else ""
        rest, _ = partitioner.partition(graph, set(), training=True, for_inductor=True, prefix=prefix)
        write_atomic(str(path), json.dumps(dataclasses.asdict(partitioner.report)), make_dirs=True)
        return compile_fx_inner(rest, examples, **kwargs)

    with torch.compiler.config.patch(cache_key_tag=f"{torch.compiler.config.cache_key_tag} strop {tag}"):
        compiled = compile_fx(module, inputs, compile_pass, settings)
    if not compiled_anew and path.exists():
        vars(partitioner.report).update(json.loads(path.read_bytes()))
    return compiled


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _sources() -> str:
    return _digest([path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))])
