"""4-bit weights, and the ways to them from other libraries' packings."""

import dataclasses

from ._frameworks import framework_of
from ._settings import Array


@dataclasses.dataclass(frozen=True)
class Int4Weights:
    """A GEMM's `b`, whose values are `(code - zero) * scale`.

    `packed` is uint8, n by k / 2, with the low nibble first. `scales` and the uint8 `zeros` are n by k / group. Zeros
    are below 128, and by default 8. The experts of a grouped GEMM add a first dimension to each.
    """

    packed: Array
    scales: Array
    zeros: Array | None = None

    @classmethod
    def from_gptq(
        cls, qweight: Array, qzeros: Array, scales: Array, g_idx: Array | None = None, *, version: int = 1
    ) -> "Int4Weights":
        """The format `gptq` stores each zero less one, and `gptq_v2`, which is version 2, as it is."""
        if version not in (1, 2):
            raise ValueError(f"from_gptq: version is {version!r}, but must be 1 or 2")
        _require_words("from_gptq", qweight=qweight, qzeros=qzeros)
        _require_order("from_gptq", g_idx, scales.shape[0])
        zeros = (_nibbles(qzeros) + (version == 1)) & 15
        return cls._checked("from_gptq", _bytes(qweight.T), scales.T, zeros.T)

    @classmethod
    def from_awq(cls, qweight: Array, qzeros: Array, scales: Array) -> "Int4Weights":
        _require_words("from_awq", qweight=qweight, qzeros=qzeros)

        def in_order(words: Array) -> Array:
            rows = words.shape[0]
            return _nibbles(words).reshape(rows, -1, 2, 4).swapaxes(2, 3).reshape(rows, -1).T

        pairs = _viewed(_copied(in_order(qweight)), "int16")
        return cls._checked("from_awq", _copied((pairs | pairs >> 4) & 255, "uint8"), scales.T, in_order(qzeros))

    @classmethod
    def from_compressed_tensors(
        cls,
        weight_packed: Array,
        weight_scale: Array,
        weight_zero_point: Array | None = None,
        weight_g_idx: Array | None = None,
    ) -> "Int4Weights":
        """Zero points may be packed in int32, or signed and one to a byte."""
        name = "from_compressed_tensors"
        _require_words(name, weight_packed=weight_packed)
        _require_order(name, weight_g_idx, weight_scale.shape[-1])
        zeros = weight_zero_point
        if zeros is not None:
            zeros = (
                _nibbles(zeros.T).T[: weight_packed.shape[0]] if zeros.itemsize == 4 else _copied(zeros + 8, "uint8")
            )
        return cls._checked(name, _bytes(weight_packed), weight_scale, zeros)

    @classmethod
    def _checked(cls, name: str, packed: Array, scales: Array, zeros: Array | None) -> "Int4Weights":
        for role, each in {"scales": scales, "zeros": scales if zeros is None else zeros}.items():
            if len(each.shape) != 2 or each.shape[0] != packed.shape[0] or each.shape != scales.shape:
                raise ValueError(
                    f"{name}: the {role} come to shape {tuple(each.shape)}, but 4-bit weights of this shape have "
                    f"{packed.shape[0]} columns, with a scale and a zero for each group"
                )
        return cls(packed, _copied(scales), None if zeros is None or (zeros == 8).all() else _copied(zeros))


def _require_words(name: str, **arrays: Array) -> None:
    for role, array in arrays.items():
        if not str(array.dtype).endswith("int32") or len(array.shape) != 2:
            raise TypeError(
                f"{name}: {role} is {array.dtype} with shape {tuple(array.shape)}, but must be a matrix of int32"
            )


def _require_order(name: str, g_idx: Array | None, groups: int) -> None:
    indices = [] if g_idx is None else g_idx.tolist()
    group = max(indices.count(0), 1)
    if groups > 1 and indices != [at // group for at in range(len(indices))]:
        raise ValueError(f"{name}: g_idx permutes the depth (act-order), which Strop does not take")


def _copied(array: Array, dtype: str | None = None) -> Array:
    return framework_of(array.__class__).row_major(array, dtype)


def _viewed(array: Array, dtype: str) -> Array:
    return framework_of(array.__class__).reinterpreted(array, dtype)


def _bytes(words: Array) -> Array:
    return _viewed(_copied(words), "uint8")


def _nibbles(words: Array) -> Array:
    """Each in a byte of its own, the lowest first."""
    wide = _copied(_bytes(words), "int16")
    return _viewed((wide | wide << 4) & 0x0F0F, "uint8")
