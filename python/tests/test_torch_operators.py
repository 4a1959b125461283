"""PyTorch's tensors in the operations, and the custom operators."""

import numpy as np
import pytest

import strop
from support import Arrays, Convolution, require_served

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = {
    name: getattr(F, name) for name in ("relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu", "gelu")
}
ACTIVATIONS |= {None: lambda x: x, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh")}


@pytest.fixture
def leaf(device):
    Arrays("torch", device)
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, device=device, requires_grad=True)


def assert_same_with_gradients(actual, expected, leaves):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    seed = torch.randn_like(expected)
    gradients = (torch.autograd.grad(result, leaves, seed) for result in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_operations_take_tensors_that_require_gradients(leaf):
    a, b = leaf(5, 8).bfloat16(), leaf(3, 8).bfloat16()
    d = strop.gemm(a, b.T, out_dtype=torch.float32)
    assert not d.requires_grad
    torch.testing.assert_close(d, a.float() @ b.float().T)


def test_views_with_no_contiguous_dimension(leaf):
    a, c, out = leaf(8, 8)[::2, ::2], leaf(), leaf(4, 8).detach()[:, 1::2]
    torch.testing.assert_close(strop.gemm(a, a, c, out=out), a @ a + c)


def test_autograd_notices_a_write_to_out(leaf):
    a = leaf(4, 4)
    saved = a.exp()
    strop.gemm(a, a, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_tensors_that_cannot_be_taken():
    a = torch.ones(4, 4)
    with pytest.raises(TypeError, match="gemm: b is from NumPy, but a is from PyTorch"):
        strop.gemm(a, a.numpy())
    for other in (a.to("meta"), a.to_sparse(), a.bool(), torch.complex(a, a).conj().imag):
        with pytest.raises((TypeError, ValueError), match="gemm: b "):
            strop.gemm(a, other)


@pytest.mark.parametrize("served", [True, False])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_conv_gradients(leaf, activation, served, monkeypatch):
    if not served:
        monkeypatch.setattr("strop.torch._autograd.serves", lambda *_: False)
    conv = Convolution.random(np.random.default_rng(list(ACTIVATIONS).index(activation)))
    settings = conv.settings | {"padding": [before for before, _ in conv.settings["padding"]]}
    x, w, bias = leaf(*conv.x_shape), leaf(*conv.w_shape), leaf(conv.w_shape[0])
    total = getattr(F, f"conv{x.dim() - 2}d")(x, w, bias, **settings)
    residual = leaf(*total.shape[1:])
    y = strop.torch.conv(x, w, bias, residual=residual, activation=activation, **settings)
    assert_same_with_gradients(y, ACTIVATIONS[activation](total + residual), (x, w, bias, residual))


@pytest.mark.parametrize(
    "settings", [{"stride": 2, "padding": 1, "output_padding": 1}, {"dilation": 2, "output_padding": (1, 0)}]
)
def test_conv_transpose_gradients(leaf, device, settings):
    require_served("conv_transpose", device)
    leaves = leaf(2, 4, 5, 6), leaf(4, 3, 3, 3), leaf(6)
    y = strop.torch.conv_transpose(*leaves, groups=2, **settings)
    assert_same_with_gradients(y, F.conv_transpose2d(*leaves, groups=2, **settings), leaves)


@pytest.mark.parametrize("rows", [(), (0,), (5,), (2, 3)])
def test_linear_gradients(leaf, rows):
    x, w, bias, residual = leaves = leaf(*rows, 8), leaf(6, 8), leaf(6), leaf(6)
    y = strop.torch.linear(x, w, bias, residual=residual, activation="gelu")
    assert_same_with_gradients(y, F.gelu(F.linear(x, w, bias) + residual), leaves)


def test_second_derivatives(leaf):
    x, w = leaves = leaf(2, 3, 6, 6), leaf(4, 3, 3, 3)

    def penalty(conv):
        dx, dw = torch.autograd.grad(conv(x, w, stride=2).sin().sum(), leaves, create_graph=True)
        return dx.square().mean() + dw.square().mean()

    assert_same_with_gradients(penalty(strop.torch.conv), penalty(F.conv2d), leaves)


def test_the_gradient_of_a_scale_and_a_late_residual(leaf):
    x, w, scale, residual = leaves = leaf(2, 3, 6), leaf(4, 3, 1), leaf(4), leaf(2, 4, 6)
    y = strop.torch._operators.conv(
        x, w, scale, None, residual, [1], [0], [1], 1, False, [0], "relu", 0, True, True, False
    )
    assert_same_with_gradients(y, F.relu(F.conv1d(x, w) * scale[:, None]) + residual, leaves)


def test_autocast_and_memory_format(leaf, device):
    x, w = leaf(2, 8, 6, 6).contiguous(memory_format=torch.channels_last), leaf(8, 8, 3, 3)
    with torch.autocast(device, torch.bfloat16):
        y = strop.torch.conv(x, w)
    assert y.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(y, F.conv2d(x.bfloat16().float(), w.bfloat16().float()).bfloat16())


def test_the_library_names_a_bad_shape(leaf):
    with pytest.raises(ValueError, match="the filter reaches over 5"):
        strop.torch.conv(leaf(1, 2, 2), leaf(2, 2, 5))


@pytest.mark.parametrize("name", ["conv", "conv_backward_data", "conv_backward_weight", "gemm"])
def test_opcheck(leaf, device, name):
    require_served(name, device)
    x, w, y, window = leaf(2, 4, 6, 7), leaf(6, 2, 3, 3), leaf(2, 6, 3, 4), ([2, 2], [1, 1], [1, 1], 2)
    arguments = {
        "conv": (x, w, leaf(6), leaf(6), y, *window, False, [0, 0], "silu", 0.0, False, True, False),
        "conv_backward_data": (y, w, list(x.shape), *window, True, False),
        "conv_backward_weight": (y, x, list(w.shape), *window, False, False),
        "gemm": (leaf(2, 3, 8), leaf(8, 5), leaf(5), leaf(2, 3, 5), "gelu", 0.0, False),
    }
    results = torch.library.opcheck(getattr(strop.torch._operators, name), arguments[name])
    assert set(results.values()) == {"SUCCESS"}
