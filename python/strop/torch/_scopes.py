"""Carries the options of a compiled forward pass to its backward pass, which runs later or on another thread.

There the operators are called by compiled code, so they find the options on the autograd node that is running.
"""

from collections.abc import Callable
from typing import Any

import torch

from .._scope import Scope, current

_KEY = "strop.options"


def scope_in_force() -> Scope:
    node = torch._C._current_autograd_node()
    if node is None:
        return current.get()
    if _KEY in node.metadata:
        return node.metadata[_KEY]
    # Another compiler made this node. PyTorch tells its own threads the context in which `backward` was called.
    caller = torch._C._get_obj_in_tls("context") if torch._C._is_key_in_tls("context") else {}
    return current.get(None) or caller.get(current) or current.get()


def keeping_options(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a compiled graph, so that the autograd nodes that a call makes have the options of that call."""

    def run(*inputs: Any) -> Any:
        first = torch.autograd._get_sequence_nr()
        outputs = compiled(*inputs)
        if made := range(first, torch.autograd._get_sequence_nr()):
            # An output can be a view of what the compiled function gave, and an input can have been written to.
            nodes = [each.grad_fn for each in (*outputs, *inputs) if isinstance(each, torch.Tensor)]
            while nodes:
                node = nodes.pop()
                if node is not None and node._sequence_nr() in made and _KEY not in node.metadata:
                    node.metadata[_KEY] = current.get()
                    nodes += [following for following, _ in node.next_functions]
        return outputs

    return run


_TF32 = [[frozenset(), frozenset({"matmul"})], [frozenset({"conv"}), frozenset({"conv", "matmul"})]]


def tf32_in_force() -> frozenset[str]:
    """The products for which PyTorch's own kernels would use TF32 on a GPU."""
    precision = torch._C._get_fp32_precision_getter
    convolves = torch._C._get_cudnn_enabled() and precision("cuda", "conv") == "tf32"
    return _TF32[convolves][precision("cuda", "matmul") == "tf32"]
