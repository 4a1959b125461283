"""A kernel's arguments, from any framework, as the bytes that it sees."""

import dataclasses
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._settings import Array


def is_cupy(array: Array) -> bool:
    """On ROCm, its arrays have no `__cuda_array_interface__`."""
    return (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray)


def on_host(array: Array) -> Array:
    """A NumPy array, which may share its memory. NumPy lacks bfloat16, which becomes its bits."""
    if hasattr(array, "detach"):
        import torch

        array = array.detach().cpu()
        return (array.view(torch.int16) if array.dtype == torch.bfloat16 else array).numpy()
    return array.get() if is_cupy(array) else np.asarray(array)


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    given: Array
    is_symbol: bool = False  # It goes to the `__constant__` variable of its name.

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.given, np.generic)

    @property
    def type(self) -> str:
        """A complex number is two real ones, and a record is bytes."""
        name = str(self.given.dtype).removeprefix("torch.")
        if name.startswith("complex"):
            return f"float{int(name[7:]) // 2}"
        return name if name.removeprefix("b").removeprefix("u").startswith(("int", "float")) else "uint8"

    @property
    def count(self) -> int:
        bits = int(self.type.lstrip("abcdefghijklmnopqrstuvwxyz").partition("_")[0])
        return int(self.given.nbytes) * 8 // bits

    @property
    def is_column_major(self) -> bool:
        return bool(getattr(getattr(self.given, "flags", None), "f_contiguous", False))

    @property
    def is_packed(self) -> bool:
        flags = getattr(self.given, "flags", None)
        return bool(flags.c_contiguous or flags.f_contiguous if flags is not None else self.given.is_contiguous())

    @property
    def is_plain(self) -> bool:
        """Whether its elements are real numbers or integers."""
        return str(self.given.dtype).endswith(self.type)

    def bytes_of(self, array: Array) -> Array:
        """Of this argument, or of one like it, such as its answer."""
        if math.prod(np.shape(array)) != math.prod(self.given.shape):
            raise ValueError(f"{self.name} has shape {tuple(self.given.shape)}, but its answer {np.shape(array)}")
        if array is not self.given and hasattr(self.given, "detach"):
            import torch

            array = torch.as_tensor(array if hasattr(array, "detach") else on_host(array)).to(self.given.dtype)
        elif array is not self.given:
            array = on_host(array).astype(self.given.dtype, copy=False)
        ordered = on_host(array).reshape(tuple(self.given.shape)).ravel("F" if self.is_column_major else "C")
        return ordered.view(np.uint8)

    def array_of(self, data: Array) -> Array:
        """The other way round: a NumPy array, or for a tensor of PyTorch's one on the host."""
        shape = tuple(self.given.shape)
        if hasattr(self.given, "detach"):
            import torch

            return torch.from_numpy(data).view(self.given.dtype).reshape(shape)
        return data.view(self.given.dtype).reshape(shape, order="F" if self.is_column_major else "C")


def arguments_of(given: Sequence[Any], symbols: Mapping[str, Array] | None) -> list[Argument]:
    arguments = [Argument(f"argument_{index}", each) for index, each in enumerate(given)]
    arguments += [Argument(name, np.atleast_1d(on_host(each)), True) for name, each in (symbols or {}).items()]
    for each in arguments:
        if not hasattr(each.given, "dtype"):
            raise TypeError(
                f"{each.name} is a {type(each.given).__name__}, but must be an array of NumPy, PyTorch or CuPy, "
                "or a NumPy scalar such as numpy.int32(3)"
            )
        if not each.count:
            raise ValueError(f"{each.name} has shape {tuple(each.given.shape)}, but an array must not be empty")
        if each.is_scalar and each.given.dtype.kind not in "biuf":
            raise TypeError(f"{each.name} is a scalar of type {each.given.dtype}, which must be passed in an array")
    return arguments
