"""Finds out what a graph can express, by lowering each node at the sizes that it was traced with."""

import dataclasses
import functools
import math
import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .. import _core
from .._errors import Error
from .._options import Options
from ._devices import id_of
from ._listing import Step, strides_of
from ._lowering import DTYPES, LOWERINGS, Builder, RefusalError, Value, Varying
from ._nodes import described, example, hint, is_item, is_product, is_view, name_of, order_of, tensors_of

aten = torch.ops.aten

_MOST_KNOWN = 1 << 22  # Elements that are computed on the CPU for each plan.
_MOST_LITERAL = 1 << 12  # Elements that are written into a listing.
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg)


@dataclasses.dataclass
class Survey:
    steps: dict[Node, Step]  # With nodes for their arguments.
    free: set[Node]  # Those of `steps` that launch nothing in a region: views, sizes and what is known.
    left: dict[Node, str]


def survey(module: GraphModule) -> Survey:
    found, builder = Survey({}, set(), {}), Builder()
    values: dict[Node, Any] = {}  # A refusal stands for what no region can read.
    for node in module.graph.nodes:
        if node.op == "call_function":
            try:
                step, values[node] = _attempt(module, node, builder, values)
            except ValueError as refusal:
                found.left[node] = str(refusal).rpartition("): ")[2]
            else:
                found.steps[node] = step
                is_known = isinstance(values[node], Value) and values[node].known is not None
                is_inert = step.known or step.dtype is None or is_known or is_view(node)
                if node.args[0] in found.free if is_item(node) else is_inert:
                    found.free.add(node)
                continue
        values[node] = _as_input(builder, example(node))
    return found


@functools.cache
def obstacle(device: torch.device) -> str | None:
    """Why Strop cannot compile kernels for a device."""
    if device.type not in ("cpu", "cuda"):
        return f"it is on {device}"
    options = Options(select="heuristic", engines="native")
    problem, _ = _core.describe("pointwise", {"x": _core.row_major(_core.DType.f32, [1])}, {})
    try:
        target = options.context.device(id_of(device))
        if not target.can_compile():
            compiler = "hipRTC" if torch.version.hip else "NVRTC"
            return f"{compiler} is missing (STROP_{compiler.upper()} can give its path)"
        target.plan(problem, options.for_plans())
    except (Error, ValueError) as error:
        return str(error)
    return None


def _as_input(builder: Builder, traced: Any) -> Any:
    if isinstance(traced, (int, torch.SymInt)) and not isinstance(traced, bool) and hint(traced) is not None:
        return Varying(hint(traced))
    if not isinstance(traced, Tensor):
        return RefusalError("it reads a number that is known only as the model runs")
    return _fault_of(traced) or builder.input(described(traced))


def _fault_of(tensor: Tensor) -> RefusalError | None:
    if tensor.dtype not in DTYPES:
        return RefusalError(f"it has a tensor of {tensor.dtype}")
    if tensor.layout != torch.strided or tensor.is_neg() or tensor._is_zerotensor():
        return RefusalError("it has a tensor that is sparse or lazy")
    if any(hint(each) is None for each in (*tensor.shape, *tensor.stride())):
        return RefusalError("its sizes depend on a tensor's values")
    return None


def _attempt(module: GraphModule, node: Node, builder: Builder, values: dict[Node, Any]) -> tuple[Step, Any]:
    def fetch(operand: Node) -> Any:
        if isinstance(values[operand], RefusalError):
            raise RefusalError(str(values[operand]))
        return values[operand]

    step = _literal(module, node) or _step(node, {each: fetch(each) for each in node.all_input_nodes})
    try:
        result = step.lower(builder, map_arg(step.args, fetch), map_arg(step.kwargs, fetch))
    except (RuntimeError, IndexError) as error:  # What is known does not compute on the CPU.
        raise RefusalError(str(error)) from None
    if step.dtype is not None and not step.known:
        several = {each: each.args[1] for each in node.users if is_item(each)}
        for user, place in several.items():
            if user.users and (place >= len(result) or result[place] is None):
                raise RefusalError("its further results are needed")
        for traced, value in [(user, result[at]) for user, at in several.items() if user.users] or [(node, result)]:
            _check(example(traced), value, is_view(node) or is_item(node) or _only_values_count(node))
    return step, result


def _literal(module: GraphModule, node: Node) -> Step | None:
    """A `torch.tensor(...)` in the model's code."""
    if node.target is not aten.lift_fresh_copy.default or node.args[0].op != "get_attr":
        return None
    tensor = operator.attrgetter(node.args[0].target)(module)
    if type(tensor) is not Tensor or tensor.is_complex() or tensor.numel() > _MOST_LITERAL or 0 in tensor.shape[:-1]:
        return None
    return Step(torch.tensor, (tensor.tolist(),), {"dtype": tensor.dtype, "device": tensor.device}, tensor.dtype, True)


def _step(node: Node, operands: dict[Node, Any]) -> Step:
    target, results = node.target, tensors_of(node)
    if isinstance(example(node), torch.SymInt) and target in (aten.sym_size.int, *_ARITHMETIC):
        return Step(target, node.args, {}, None, False)
    if is_item(node):
        return Step(target, node.args, {}, None, False)
    if not name_of(node) or not results or target._schema.is_mutable:
        raise RefusalError(f"Strop has no {getattr(target, '__name__', target)}")
    if any(isinstance(each, complex) for each in (*node.args, *node.kwargs.values())):
        raise RefusalError("it has a complex number")
    unknown = [each for each, value in operands.items() if isinstance(value, Value) and value.known is None]
    if not unknown and _is_worth_knowing(node, results):
        return Step(target, node.args, node.kwargs, results[0].dtype, True)
    if target not in LOWERINGS:
        raise RefusalError(f"Strop has no {name_of(node)}")
    if fault := _fault_of(results[0]) or obstacle(results[0].device):
        raise RefusalError(str(fault))
    if any(example(each).device != results[0].device for each in unknown):
        raise RefusalError("its tensors are on several devices")
    if any(hint(size) == 0 for size in results[0].shape) and not is_view(node):
        raise RefusalError("its result is empty")
    return Step(target, node.args, node.kwargs, results[0].dtype, False)


def _is_worth_knowing(node: Node, results: list[Tensor]) -> bool:
    sizes = [[hint(size) for size in result.shape] for result in results]
    return (
        torch.Tag.nondeterministic_seeded not in node.target.tags
        and node.target not in (aten.full.default, aten.full_like.default, aten.as_strided.default)
        and not is_product(node)
        and all(each.layout == torch.strided and not each._is_zerotensor() for each in results)
        and all(None not in shape and (is_view(node) or math.prod(shape) <= _MOST_KNOWN) for shape in sizes)
    )


def _only_values_count(node: Node) -> bool:
    """As of what is assigned to a slice, which is traced with the slice's strides."""
    scatters = (aten.slice_scatter.default, aten.select_scatter.default)
    return all(user.target in scatters and user.args[0] is not node for user in node.users)


def _check(traced: Any, value: Any, may_be_strided: bool) -> None:
    if not isinstance(traced, Tensor):
        return
    tensor = described(traced)
    if (list(value.shape), value.dtype) != (tensor.shape, traced.dtype):
        raise RefusalError(f"a graph would give {value.dtype} with shape {value.shape}")
    strides = zip(tensor.shape, tensor.strides, strides_of(tensor.shape, order_of(traced)), strict=True)
    is_packed = hint(traced.storage_offset()) == 0 and all(
        size == 1 or ours == theirs for size, ours, theirs in strides
    )
    if not is_packed and not may_be_strided:
        raise RefusalError("its result has gaps in memory")
