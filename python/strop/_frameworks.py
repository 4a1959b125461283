"""What differs between the frameworks: how their arrays are exported, allocated and ordered in time."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._settings import DTYPE_NAMES, Array

_DLPACK_CPU = 1


class Framework:
    """NumPy, and the defaults for the others. In each method `like` is one of the call's arrays."""

    name = "NumPy"
    exchange_api: object = None  # DLPack's table of C functions, which takes the place of `export`.
    takes_out = True
    has_layouts = True  # Whether an array can be other than row-major.

    def export(self, array: Array) -> object:
        """A DLPack capsule, or an array that gives one."""
        return array

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        return _permuting(functools.partial(np.empty, dtype=self.dtype(np, tensor)), tensor)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        return functools.partial(np.empty, dtype=np.uint8)

    def stream(self, like: Array) -> Callable[[], int] | None:
        """Gives the caller's current stream. None stands for the default one."""
        return None

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        """What to do with each output once its kernel is enqueued. `given` is whether it came as `out`."""
        return None

    def empty_like(self, array: Array) -> Array:
        return np.empty_like(array)  # CuPy answers this call too.

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array, dtype=np.float64)

    def dtype(self, module: Any, tensor: _core.Tensor) -> Any:
        name = DTYPE_NAMES.get(tensor.dtype, tensor.dtype.name)
        if not hasattr(module, name):
            raise TypeError(f"{self.name} has no {name} for the output")
        return getattr(module, name)


class _Torch(Framework):
    name = "PyTorch"

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)

    def export(self, array: Array) -> object:
        if array.is_neg():
            raise ValueError("is negated lazily, which DLPack cannot describe; use resolve_neg()")
        return self._torch.utils.dlpack.to_dlpack(array.detach())

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        layout, dtype = (tuple(tensor.shape), tuple(tensor.strides)), self.dtype(self._torch, tensor)
        # Inductor's way to allocate skips the dispatcher, which on the CPU costs more than a small product does.
        direct = getattr(self._torch._C._dynamo.guards, "_empty_strided_cpu", None)
        if direct is not None and like.is_cpu:
            return functools.partial(direct, *layout, dtype)
        return functools.partial(self._torch.empty_strided, *layout, dtype=dtype, device=like.device)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        return functools.partial(self._torch.empty, dtype=self._torch.uint8, device=like.device)

    def stream(self, like: Array) -> Callable[[], int] | None:
        return functools.partial(self._torch._C._cuda_getCurrentRawStream, like.device.index) if like.is_cuda else None

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        return self._mark_written if given else None

    def empty_like(self, array: Array) -> Array:
        return self._torch.empty_like(array)

    def to_numpy(self, array: Array) -> Array:
        return array.detach().cpu().double().numpy()

    def _mark_written(self, tensor: Array) -> Array:
        """Lets autograd notice that a tensor which it saved has changed."""
        self._torch.autograd.graph.increment_version(tensor)
        return tensor


class _CuPy(Framework):
    name = "CuPy"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def export(self, array: Array) -> object:
        with array.device:
            return array.__dlpack__(stream=-1)  # No wait: the kernel goes on CuPy's own stream.

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        return _permuting(functools.partial(self._empty, like.device.id, self.dtype(self._cupy, tensor)), tensor)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        return functools.partial(self._empty, like.device.id, np.uint8)

    def stream(self, like: Array) -> Callable[[], int] | None:
        ordinal = like.device.id
        return lambda: self._cupy.cuda.get_current_stream(ordinal).ptr

    def to_numpy(self, array: Array) -> Array:
        return array.get().astype(np.float64)

    def _empty(self, ordinal: int, dtype: Any, shape: Any) -> Array:
        with self._cupy.cuda.Device(ordinal):
            return self._cupy.empty(shape, dtype)


class _Jax(Framework):
    """JAX does not show its streams, so a call waits for its inputs and then for its own kernel."""

    name = "JAX"
    takes_out = False
    has_layouts = False

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def export(self, array: Array) -> object:
        if isinstance(array, self._jax.core.Tracer):
            raise TypeError("is being traced by JAX, so it has no memory")
        return array.block_until_ready()

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        dtype = self.dtype(self._jax.numpy, tensor)
        return functools.partial(self._jax.numpy.zeros, tuple(tensor.shape), dtype, device=like.device)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        return functools.partial(self._jax.numpy.zeros, dtype=np.uint8, device=like.device)

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        def wait(array: Array) -> Array:
            device.synchronize()
            return array

        return wait


class _Other(Framework):
    """Any other DLPack array, on the CPU. NumPy allocates the output, and the array's own namespace adopts it."""

    def __init__(self, kind: type) -> None:
        self.name = kind.__module__.partition(".")[0]
        self._adopt: Callable[[Array], Array] | None = None

    def export(self, array: Array) -> object:
        if array.__dlpack_device__()[0] != _DLPACK_CPU:
            raise TypeError("is on a GPU, where Strop knows the streams of PyTorch, CuPy and JAX alone")
        if self._adopt is None and hasattr(array, "__array_namespace__"):
            self._adopt = array.__array_namespace__().from_dlpack
        return array

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        return None if given else self._adopt

    def to_numpy(self, array: Array) -> Array:
        return np.from_dlpack(array).astype(np.float64)


def _permuting(empty: Callable[[list[int]], Array], tensor: _core.Tensor) -> Callable[[], Array]:
    """Allocates a packed tensor of any order, as a transposed view of a row-major one."""
    order = sorted(range(len(tensor.shape)), key=lambda dim: -tensor.strides[dim])
    shape = [tensor.shape[dim] for dim in order]
    if order == sorted(order):
        return functools.partial(empty, shape)
    inverse = [order.index(dim) for dim in range(len(order))]
    return lambda: empty(shape).transpose(inverse)


@functools.cache
def framework_of(kind: type) -> Framework:
    """A framework whose arrays exist has been imported, so none is imported here."""
    if issubclass(kind, np.ndarray):
        return Framework()
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return _Torch(torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return _CuPy(cupy)
    if kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
        return _Jax(sys.modules["jax"])
    if hasattr(kind, "__dlpack__"):
        return _Other(kind)
    raise TypeError(f"is a {kind.__name__}, but must be an array that supports DLPack")


class Operands(NamedTuple):
    """The arrays of one call, which share a framework and a device."""

    framework: Framework
    device: str
    like: Array
    views: dict[str, _core.ArrayView]


def inspect(operation: str, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Operands:
    operands = None
    for name, array in {**inputs, **outputs}.items():
        try:
            framework = framework_of(array.__class__)
            if name in outputs and not framework.takes_out:
                raise TypeError(f"is given, but {framework.name} arrays cannot be written to")
            view = _core.ArrayView(array, written=name in outputs)
            device, _ = view.device, view.tensor
        except (TypeError, ValueError) as error:
            raise type(error)(f"{operation}: {name} {error}") from None
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{operation}: {name} cannot be shared: {str(error).splitlines()[0]}") from error
        operands = operands or Operands(framework, device, array, {})
        operands.views[name] = view
        first = next(iter(operands.views))
        if framework.name != operands.framework.name:
            raise TypeError(
                f"{operation}: {name} is from {framework.name}, but {first} is from {operands.framework.name}"
            )
        if device != operands.device:
            raise ValueError(f"{operation}: {name} is on {device}, but {first} is on {operands.device}")
    if operands is None:
        raise TypeError(f"{operation}: no array is given")
    return operands
