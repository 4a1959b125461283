"""Whole networks, from ONNX files or saved models."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from . import _core
from ._frameworks import Framework, release_caches
from ._operands import Operands, inspect
from ._scope import current
from ._settings import DTYPE_NAMES, Array, dtype_of


class ModelTensor(NamedTuple):
    """An input or an output, as the file declares it."""

    dtype: str
    shape: tuple[int | str | None, ...]  # A dimension that takes any size has its name, or None.


def _declared(tensors: list[_core.ModelTensor]) -> dict[str, ModelTensor]:
    def shape(tensor: _core.ModelTensor) -> tuple[int | str | None, ...]:
        pairs = zip(tensor.shape, tensor.dimensions, strict=True)
        return tuple(size if size >= 0 else name or None for size, name in pairs)

    return {tensor.name: ModelTensor(DTYPE_NAMES[tensor.dtype], shape(tensor)) for tensor in tensors}


class Model:
    """Calling it with its inputs by name gives its outputs by name. Threads may share it."""

    def __init__(self, model: _core.Model, device: _core.Device) -> None:
        self._model, self._device = model, device
        self.inputs, self.outputs = _declared(model.inputs), _declared(model.outputs)
        self._steering = [tensor.name for tensor in model.inputs if tensor.steers]

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu", *, dtype: object = None) -> "Model":
        """Its kernels are chosen under the options that hold now. A saved model's binaries are code, so load only those
        that you trust.

        Args:
            path: An ONNX file, or a saved model.
            device: Such as "cpu" or "cuda:0".
            dtype: "float16" or "bfloat16" converts an f32 model. Its outputs stay f32.
        """
        options = current.get().options
        target = options.context.device(device)
        narrow = None if dtype is None else dtype_of("model: dtype", dtype)
        return cls(_core.Model.load(path, target, narrow, options.tf32, options.for_plans()), target)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, with the weights and with the kernels of the sizes that it has run at."""
        self._model.save(path)

    def explain(self, /, **inputs: Array) -> str:
        """What is fused and chosen for inputs like these, a line for each step."""
        return self._plan(self._inspect(inputs)).graph.explain()

    def __call__(self, /, **inputs: Array) -> dict[str, Array]:
        """The outputs are of the inputs' kind. NumPy's arrays are copied to a GPU and back."""
        operands = self._inspect(inputs)
        plan, framework, like = self._plan(operands), operands.framework, operands.like
        if operands.device != self._device.id:
            results = self._model.run_from_host({name: operands.arrays[name] for name in self.inputs})
            return {name: _as_numpy(*results[name]) for name in self.outputs}

        outputs = [framework.allocator(tensor, like)() for tensor in plan.outputs]
        workspace, stream = framework.workspace(like)(plan.workspace_bytes), framework.stream(like)
        views = [*(operands.views[name] for name in self.inputs), *map(_core.ArrayView, outputs)]
        plan.run([view.address for view in views], _core.ArrayView(workspace).address, stream() if stream else 0)
        finish = framework.finisher(self._device, False)
        return dict(zip(self.outputs, map(finish, outputs) if finish else outputs, strict=True))

    def _inspect(self, inputs: Mapping[str, Array]) -> Operands:
        if inputs.keys() != self.inputs.keys():
            raise TypeError(f"model: its inputs are {list(self.inputs)}, but it was given {list(inputs)}")
        arrays = {name: np.asarray(each) if isinstance(each, np.generic) else each for name, each in inputs.items()}
        if self._device.id != "cpu" and all(type(each) is np.ndarray for each in arrays.values()):
            return inspect("model", {name: each.copy() for name, each in arrays.items()} or {"": np.empty(0)}, {})
        operands = inspect("model", arrays or {"": np.empty(0)}, {})
        operands.refuse_gradient("model", "a model has none")
        if operands.device != self._device.id:
            raise ValueError(f"model: the arrays are on {operands.device}, but it was loaded for {self._device.id}")
        return operands

    def _plan(self, operands: Operands) -> _core.ModelPlan:
        options = current.get().options
        if options.select == "tune":
            release_caches(self._device)
        tensors = [operands.views[name].tensor for name in self.inputs]
        steering = {name: _on_host(operands, name) for name in self._steering}
        return self._model.plan(tensors, steering, options.for_plans() if options.select == "tune" else None)


def _on_host(operands: Operands, name: str) -> Array:
    tensor = operands.views[name].tensor
    return np.array(operands.arrays[name].tolist(), Framework().dtype(np, tensor)).reshape(tensor.shape)


def _as_numpy(tensor: _core.Tensor, values: bytearray) -> Array:
    return np.frombuffer(values, Framework().dtype(np, tensor)).reshape(tensor.shape)
