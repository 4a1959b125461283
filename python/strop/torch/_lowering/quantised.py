"""Products in 8 bits, and those of experts."""

from .builder import DTYPES, Builder, RefusalError, Value, aten, lowers

_BLOCK = 128


def _result_type(b: Builder, scale_result: Value | None = None) -> str:
    if b.dtype.itemsize == 1 or scale_result is not None:
        raise RefusalError("its result is in fp8, or has a scale")
    return DTYPES[b.dtype].name


def _blocks(b: Builder, scale: Value, sizes: tuple[int, ...]) -> tuple[Value, list[int]]:
    """PyTorch has one scale, one for each line, or blocks of 128, of which it may pad the number."""
    if all(count == 1 for count in scale.shape):
        return b.reshape(scale, ()), list(sizes)
    if scale.rank != 2:
        raise RefusalError(f"it has a scale with shape {scale.shape}")
    block = [
        size if count == 1 else 1 if count == size else _BLOCK for count, size in zip(scale.shape, sizes, strict=True)
    ]
    for axis in (0, 1):
        scale = b.slice(scale, axis, 0, -(-sizes[axis] // block[axis]))
    return scale, block


@lowers(aten._scaled_mm.default)
def _scaled_mm(
    b: Builder,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *_settings: object,
    **_named: object,
) -> Value:
    (x_scale, a_block), (y_scale, b_block) = _blocks(b, x_scale, x.shape), _blocks(b, y_scale, y.shape)
    to = _result_type(b, scale_result)
    product = b.node("scaled_matmul", x, y, x_scale, y_scale, a_block=a_block, b_block=b_block, to=to)
    return product if bias is None else b.elementwise("add", product, bias)


@lowers(aten._int_mm.default)
def _int_mm(b: Builder, x: Value, y: Value) -> Value:
    return b.node("scaled_matmul", x, y)


def _require_experts(x: Value, y: Value, ends: Value | None, bias: Value | None) -> None:
    if x.rank != 2 or y.rank != 3 or ends is None or bias is not None:
        raise RefusalError("its groups are not rows of its first operand, or it has a bias")


@lowers(aten._grouped_mm.default)
def _grouped_mm(
    b: Builder,
    x: Value,
    y: Value,
    offs: Value | None = None,
    bias: Value | None = None,
    *_settings: object,
    **_named: object,
) -> Value:
    _require_experts(x, y, offs, bias)
    return b.node("grouped_matmul", x, y, offs, to=_result_type(b))


@lowers(aten._scaled_grouped_mm.default)
def _scaled_grouped_mm(
    b: Builder,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    offs: Value | None = None,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *_settings: object,
    **_named: object,
) -> Value:
    _require_experts(x, y, offs, bias)
    if (x_scale.shape, y_scale.shape) != (x.shape[:1], y.shape[::2]):
        raise RefusalError("its scales are not for rows and columns")
    scales = b.reshape(x_scale, (-1, 1)), b.reshape(y_scale, (y.shape[0], 1, -1))
    return b.node("grouped_matmul", x, y, offs, None, *scales, to=_result_type(b, scale_result))
