"""Seeded random calls of every operation, on every framework, against NumPy."""

import numpy as np
import pytest

import strop
from support import ACTIVATIONS, Convolution, assert_close, normal, require_served

SEEDS = range(25)


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def cases():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        yield rng, pick(rng, [np.float32, np.float16])


def test_conv(arrays):
    for rng, dtype in cases():
        conv, activation = Convolution.random(rng), pick(rng, ACTIVATIONS)
        x, w, residual = (normal(rng, *shape, dtype=dtype) for shape in (conv.x_shape, conv.w_shape, conv.y_shape))
        bias = normal(rng, w.shape[0], dtype=dtype)
        given = [arrays.shuffled(rng, each) for each in (x, w, bias, residual)]
        y = strop.conv(*given[:3], residual=given[3], activation=activation, **conv.settings)
        assert type(y) is type(given[0])
        assert y.dtype == given[0].dtype
        total = conv.forward(x, w) + bias.reshape(-1, *[1] * (x.ndim - 2)) + residual
        assert_close(arrays.get(y), ACTIVATIONS[activation](total))


def test_conv_transpose(arrays):
    require_served("conv_transpose", arrays.device)
    for rng, dtype in cases():
        conv = Convolution.random(rng)
        x, w = normal(rng, *conv.y_shape, dtype=dtype), normal(rng, *conv.w_shape, dtype=dtype)
        steps = zip(conv.x_shape[2:], conv.w_shape[2:], *list(conv.settings.values())[:3], strict=True)
        extra = [(size + sum(pad) - (taps - 1) * d - 1) % s for size, taps, s, pad, d in steps]
        y = strop.conv_transpose(
            arrays.shuffled(rng, x), arrays.shuffled(rng, w), output_padding=extra, activation="relu", **conv.settings
        )
        assert_close(arrays.get(y), np.maximum(conv.backward_data(x, w), 0))


def test_conv_backward_data(arrays):
    require_served("conv_backward_data", arrays.device)
    for rng, dtype in cases():
        conv = Convolution.random(rng)
        dy, w = normal(rng, *conv.y_shape, dtype=dtype), normal(rng, *conv.w_shape, dtype=dtype)
        dx = strop.conv_backward_data(arrays.shuffled(rng, dy), arrays.shuffled(rng, w), conv.x_shape, **conv.settings)
        assert_close(arrays.get(dx), conv.backward_data(dy, w))


def test_conv_backward_weight(arrays):
    require_served("conv_backward_weight", arrays.device)
    for rng, dtype in cases():
        conv = Convolution.random(rng)
        dy, x = normal(rng, *conv.y_shape, dtype=dtype), normal(rng, *conv.x_shape, dtype=dtype)
        dw = strop.conv_backward_weight(
            arrays.shuffled(rng, dy), arrays.shuffled(rng, x), conv.w_shape, **conv.settings
        )
        assert_close(arrays.get(dw), conv.backward_weight(dy, x))


def test_gemm(arrays):
    for rng, dtype in cases():
        m, n, k = rng.integers(0, 40, 3)
        a = normal(rng, *pick(rng, [(k,), (m, k), (3, m, k), (2, 1, m, k)]), dtype=dtype)
        b = normal(rng, *pick(rng, [(k,), (k, n), (3, k, n)]), dtype=dtype)
        product, activation = a.astype(float) @ b, pick(rng, ACTIVATIONS)
        c = normal(rng, *product.shape[rng.integers(product.ndim + 1) :], dtype=dtype)
        bias = normal(rng, n, dtype=dtype) if b.ndim > 1 else None
        given = [arrays.shuffled(rng, each) for each in (a, b, c, bias)]
        d = strop.gemm(*given[:3], alpha=0.5, beta=-2, bias=given[3], activation=activation)
        assert_close(arrays.get(d), ACTIVATIONS[activation](0.5 * product - 2.0 * c + (0 if bias is None else bias)))


def test_merge(arrays):
    require_served("merge", arrays.device)
    for rng, _ in cases():
        dtype, descending = pick(rng, [np.uint8, np.int32, np.float16, np.float32]), bool(rng.integers(2))
        sign = -1 if descending else 1
        keys = [np.sort(rng.integers(0, 50, rng.integers(300))).astype(dtype)[::sign] for _ in range(2)]
        joined = np.concatenate(keys)
        order = np.argsort(sign * joined.astype(float), kind="stable")
        given = [
            arrays.put(each) for each in (*keys, *np.split(np.arange(joined.size, dtype=np.int32), [keys[0].size]))
        ]
        merged, positions = strop.merge(*given, descending=descending)
        assert arrays.get(positions).tolist() == order.tolist()
        for result in (merged, strop.merge(*given[:2], descending=descending, stable=False)):
            np.testing.assert_array_equal(arrays.get(result), joined[order], strict=True)


def test_merge_into_out():
    odd, even, out = np.array([1, 3]), np.array([2]), (np.empty(3, int), np.empty(3))
    keys, values = strop.merge(odd, even, odd / 2, even / 2, out=out)
    assert keys is out[0]
    assert values.tolist() == out[1].tolist() == [0.5, 1, 1.5]
    with pytest.raises(TypeError, match="out must be a pair"):
        strop.merge(odd, even, odd, even, out=keys)
    with pytest.raises(ValueError, match="merge: values2 is missing"):
        strop.merge(odd, even, odd)


def test_a_merge_can_be_explored():
    explorer = strop.explore(strop.merge, np.arange(50), np.arange(70), stable=False)
    (row,) = explorer.profile(explorer.candidates()[:1])
    assert row.error == 0


@pytest.mark.parametrize(
    ("padding", "stride", "pairs"),
    [
        (1, 1, [(1, 1), (1, 1)]),
        ((2, 0), 1, [(2, 2), (0, 0)]),
        (np.array([[0, 1], [2, 0]]), 1, [(0, 1), (2, 0)]),
        ("valid", 1, [(0, 0), (0, 0)]),
        ("same", 1, [(1, 2), (1, 1)]),
        ("same", 2, [(1, 2), (0, 1)]),
        ("same", 4, [(0, 1), (0, 0)]),
    ],
)
def test_padding(padding, stride, pairs):
    rng = np.random.default_rng(0)
    x, w = normal(rng, 1, 2, 7, 8), normal(rng, 3, 2, 4, 3)
    expected = Convolution(x.shape, w.shape, [stride] * 2, pairs, [1, 1], 1).forward(x, w)
    assert_close(strop.conv(x, w, stride=stride, padding=padding), expected)


def test_same_padding_multiplies_a_transposed_size_by_the_stride():
    x, w = np.ones((1, 2, 5, 6), np.float32), np.ones((2, 3, 3, 4), np.float32)
    assert strop.conv_transpose(x, w, stride=2, padding="same").shape == (1, 3, 10, 12)


def test_beta_defaults_to_one_and_zero_does_not_read_c():
    a, c = np.ones((2, 2), np.float32), np.full((2, 2), np.nan, np.float32)
    assert strop.gemm(a, a, a).tolist() == [[3, 3], [3, 3]]
    assert strop.gemm(a, a, c, beta=0).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("name", [np.float32, np.dtype("float32"), "float32", "f32"])
def test_out_dtype(name):
    a = np.full((1, 4), 200, np.float16)
    d = strop.gemm(a, a.T, out_dtype=name)
    assert (d.dtype, d.item()) == (np.float32, 160000)


def test_rms_norm(arrays):
    for rng, dtype in cases():
        shape = rng.integers(1, 9, rng.integers(1, 4))
        x, weight = normal(rng, *shape, dtype=dtype), normal(rng, shape[-1], dtype=dtype)
        inverse = 1 / np.sqrt(np.square(x.astype(np.float64)).mean(-1) + 0.25)
        given = arrays.shuffled(rng, x)
        y = strop.rms_norm(given, arrays.put(weight), eps=0.25)
        assert (type(y), y.dtype) == (type(given), given.dtype)
        assert_close(arrays.get(y), x * inverse[..., None] * weight)
        y, second = strop.rms_norm(given, eps=0.25, return_inverse_deviation=True)
        assert_close(arrays.get(y), x * inverse[..., None])
        assert arrays.get(second).dtype == np.float32
        assert_close(arrays.get(second), inverse)


def test_rms_norm_writes_where_it_is_told():
    x, inverse = np.array([[3, -4]], np.float32), np.empty(1, np.float16)
    results = strop.rms_norm(x, eps=3.5, return_inverse_deviation=True, out=(x, inverse))
    assert results[0] is x
    assert (x.tolist(), inverse.tolist()) == ([[0.75, -1]], [0.25])
    with pytest.raises(TypeError, match="a pair"):
        strop.rms_norm(x, return_inverse_deviation=True, out=x)
    with pytest.raises(ValueError, match=r"rms_norm: weight has shape \[3\]"):
        strop.rms_norm(x, np.ones(3, np.float32))


@pytest.mark.parametrize("weighted", [False, True])
def test_rms_norm_has_pytorchs_gradients(leaf, weighted):
    torch = pytest.importorskip("torch")
    inputs, dy = [leaf(2, 3, 8), leaf(8)][: 1 + weighted], leaf(2, 3, 8)
    ours = torch.autograd.grad(strop.rms_norm(*inputs), inputs, dy)
    theirs = torch.autograd.grad(torch.nn.functional.rms_norm(inputs[0], [8], *inputs[1:], eps=1e-6), inputs, dy)
    torch.testing.assert_close(ours, theirs)
