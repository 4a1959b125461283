"""What differs between the frameworks: how their arrays are exported, allocated and ordered in time."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._settings import DTYPE_NAMES, Array

_DLPACK_CPU = 1
_FULL_ALIGNMENT = 16


class Framework:
    """NumPy, and the defaults for the others. In each method `like` is one of the call's arrays."""

    name = "NumPy"
    exchange_api: object = None  # DLPack's table of C functions, which takes the place of `export`.
    torch: Any = None  # The module, if the arrays are its tensors.
    takes_out = True
    has_layouts = True  # Whether an array can be other than row-major.

    def export(self, array: Array) -> object:
        """A DLPack capsule, or an array that gives one."""
        return array

    def check(self, array: Array) -> None:
        """Refuses an array that is more than its values."""

    def is_lazy(self, array: Array) -> bool:
        """Whether only a copy of the array would hold its values in memory."""
        return False

    def needs_gradient(self, array: Array) -> bool:
        return False

    def detach(self, array: Array) -> Array:
        return array

    def copy(self, array: Array, tensor: _core.Tensor) -> Array:
        """A fully aligned copy with the same strides. `tensor` describes the array."""
        origin, size = _room_for(tensor)
        copy = np.ndarray(array.shape, array.dtype, np.empty(size, np.uint8), origin, array.strides)
        copy[...] = array
        return copy

    def assign(self, array: Array, values: Array) -> None:
        array[...] = values

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        return _permuting(functools.partial(np.empty, dtype=self.dtype(np, tensor)), tensor)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        def allocate(size: int) -> Array:
            """NumPy's own arrays start within a cache line, so that every other vector would lie in two."""
            room = np.empty(size + 64, np.uint8)
            return room[-_core.ArrayView(room).address % 64 :]

        return allocate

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

    def row_major(self, array: Array, dtype: str | None) -> Array:
        return array.flatten().astype(dtype or array.dtype).reshape(array.shape)

    def reinterpreted(self, array: Array, dtype: str) -> Array:
        """The same bytes."""
        return array.view(dtype)

    def dtype(self, module: Any, tensor: _core.Tensor) -> Any:
        name = DTYPE_NAMES.get(tensor.dtype, tensor.dtype.name)
        if not hasattr(module, name):
            raise TypeError(f"{self.name} has no {name} for the output")
        return getattr(module, name)


class _Torch(Framework):
    name = "PyTorch"

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)

    def export(self, array: Array) -> object:
        return self.torch.utils.dlpack.to_dlpack(array.detach())

    def check(self, array: Array) -> None:
        torch = self.torch
        if torch._C._functorch.is_functorch_wrapped_tensor(array) or torch._is_functional_tensor(array):
            raise TypeError("is wrapped by a transform such as vmap or functionalize, so it has no memory")
        if torch.jit.is_tracing():
            raise TypeError("is being traced by torch.jit, which sees only the operators of strop.torch")
        if torch.autograd.forward_ad.unpack_dual(array).tangent is not None:
            raise TypeError("has a tangent, but Strop has no forward-mode derivatives")
        if array.numel() and not array._is_zerotensor() and not array.untyped_storage().data_ptr():
            raise ValueError("has a storage with no memory")

    def is_lazy(self, array: Array) -> bool:
        return array.is_neg() or array._is_zerotensor()

    def needs_gradient(self, array: Array) -> bool:
        return array.requires_grad and self.torch.is_grad_enabled()

    def detach(self, array: Array) -> Array:
        return array.detach()

    def copy(self, array: Array, tensor: _core.Tensor) -> Array:
        count = tensor.footprint[1] // array.itemsize  # No stride is negative.
        memory = self.torch.empty(count, dtype=array.dtype, device=array.device)
        return memory.copy_(array.detach().as_strided([count], [1])).as_strided(array.shape, array.stride())

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        layout, dtype = (tuple(tensor.shape), tuple(tensor.strides)), self.dtype(self.torch, tensor)
        # Inductor's way to allocate skips the dispatcher, which on the CPU costs more than a small product does.
        # It takes no device, but uses the current one.
        if like.is_cpu or self.torch.cuda.device_count() == 1:
            direct = getattr(self.torch._C._dynamo.guards, f"_empty_strided_{like.device.type}")
            return functools.partial(direct, *layout, dtype)
        return functools.partial(self.torch.empty_strided, *layout, dtype=dtype, device=like.device)

    def workspace(self, like: Array) -> Callable[[int], Array]:
        return functools.partial(self.torch.empty, dtype=self.torch.uint8, device=like.device)

    def stream(self, like: Array) -> Callable[[], int] | None:
        return functools.partial(self.torch._C._cuda_getCurrentRawStream, like.device.index) if like.is_cuda else None

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        return self._mark_written if given else None

    def empty_like(self, array: Array) -> Array:
        return self.torch.empty_like(array)

    def to_numpy(self, array: Array) -> Array:
        return array.detach().cpu().double().numpy()

    def row_major(self, array: Array, dtype: str | None) -> Array:
        return (
            array.detach()
            .to(getattr(self.torch, dtype) if dtype else array.dtype)
            .reshape(-1)
            .contiguous()
            .view(array.shape)
        )

    def reinterpreted(self, array: Array, dtype: str) -> Array:
        return array.view(getattr(self.torch, dtype))

    def _mark_written(self, tensor: Array) -> Array:
        """Lets autograd notice that a tensor which it saved has changed."""
        self.torch.autograd.graph.increment_version(tensor)
        return tensor


class _CuPy(Framework):
    name = "CuPy"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def export(self, array: Array) -> object:
        with array.device:
            return array.__dlpack__(stream=-1)  # No wait: the kernel goes on CuPy's own stream.

    def copy(self, array: Array, tensor: _core.Tensor) -> Array:
        origin, size = _room_for(tensor)
        with array.device:
            copy = self._cupy.ndarray(array.shape, array.dtype, self._cupy.cuda.alloc(size) + origin, array.strides)
        self.assign(copy, array)
        return copy

    def assign(self, array: Array, values: Array) -> None:
        with array.device:
            array[...] = values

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

    def copy(self, array: Array, tensor: _core.Tensor) -> Array:
        return array.copy()

    def allocator(self, tensor: _core.Tensor, like: Array) -> Callable[[], Array]:
        dtype = self.dtype(self._jax.numpy, tensor)
        if self._jax.dtypes.canonicalize_dtype(dtype) != dtype:  # It would give a narrower array.
            raise TypeError(f"the output is {np.dtype(dtype)}, which JAX has only with jax_enable_x64")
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
        if hasattr(kind, "__array_namespace__"):
            self.name = kind.__module__.partition(".")[0]
        self._adopt: Callable[[Array], Array] | None = None

    def export(self, array: Array) -> object:
        if array.__dlpack_device__()[0] != _DLPACK_CPU:
            raise TypeError("is on a GPU, where Strop knows the streams of PyTorch, CuPy and JAX alone")
        if self._adopt is None and hasattr(array, "__array_namespace__"):
            self._adopt = array.__array_namespace__().from_dlpack
        return array

    def copy(self, array: Array, tensor: _core.Tensor) -> Array:
        copy = super().copy(np.from_dlpack(array), tensor)
        return self._adopt(copy) if self._adopt else copy

    def assign(self, array: Array, values: Array) -> None:
        np.from_dlpack(array)[...] = np.from_dlpack(values)

    def finisher(self, device: _core.Device, given: bool) -> Callable[[Array], Array] | None:
        return None if given else self._adopt

    def to_numpy(self, array: Array) -> Array:
        return np.from_dlpack(array).astype(np.float64)


def _room_for(tensor: _core.Tensor) -> tuple[int, int]:
    """The offset of element 0 and the size, in bytes, of a buffer in which the tensor is fully aligned."""
    begin, end = tensor.footprint
    origin = -begin + begin % _FULL_ALIGNMENT
    return origin, origin + end


def _permuting(empty: Callable[[list[int]], Array], tensor: _core.Tensor) -> Callable[[], Array]:
    """Allocates a packed tensor of any order, as a transposed view of a row-major one."""
    order = sorted(range(len(tensor.shape)), key=lambda dim: -tensor.strides[dim])
    shape = [tensor.shape[dim] for dim in order]
    if order == sorted(order):
        return functools.partial(empty, shape)
    inverse = [order.index(dim) for dim in range(len(order))]
    return lambda: empty(shape).transpose(inverse)


@functools.cache
def framework_of(kind: Any) -> Framework:
    """A framework whose arrays exist has been imported, so none is imported here."""
    if (masked := sys.modules.get("numpy.ma")) and issubclass(kind, masked.MaskedArray):
        raise TypeError("has a mask, which no operation heeds; use filled()")
    if issubclass(kind, np.ndarray):
        return Framework()
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"is a {kind.__name__}, which defines __torch_dispatch__ and so is more than its memory")
        return _Torch(torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return _CuPy(cupy)
    if kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
        return _Jax(sys.modules["jax"])
    if hasattr(kind, "__dlpack__"):
        return _Other(kind)
    raise TypeError(f"is a {kind.__name__}, but must be an array that supports DLPack")


def release_caches(device: _core.Device) -> None:
    """Has PyTorch and CuPy give back the memory of a GPU that they hold unused, since measuring needs buffers too."""
    platform, _, ordinal = device.id.partition(":")
    if platform not in ("cuda", "hip"):
        return
    # Freeing would spoil a capture, during which nothing is measured anyway.
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        with torch.cuda.device(int(ordinal)):
            if torch.cuda.is_current_stream_capturing():
                return
    if cupy:
        with cupy.cuda.Device(int(ordinal)):
            if cupy.cuda.get_current_stream().is_capturing():
                return
            cupy.get_default_memory_pool().free_all_blocks()
    if torch:
        torch.cuda.empty_cache()
