"""The custom operators, and the gradients of those and of the operations."""

import concurrent.futures
import contextvars
import functools
import importlib

import numpy as np
import pytest

import strop
from support import Convolution, require_served

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = {
    name: getattr(F, name) for name in ("relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu", "gelu")
}
ACTIVATIONS |= {None: lambda x: x, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh")}


def assert_same_with_gradients(actual, expected, leaves):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    seed = torch.randn_like(expected)
    gradients = (torch.autograd.grad(result, leaves, seed) for result in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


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


@pytest.mark.parametrize("module", ["strop", "strop.torch"])
def test_second_derivatives(leaf, module):
    x, w = leaves = leaf(2, 3, 6, 6), leaf(4, 3, 3, 3)

    def penalty(conv):
        dx, dw = torch.autograd.grad(conv(x, w, stride=2).sin().sum(), leaves, create_graph=True)
        return dx.square().mean() + dw.square().mean()

    assert_same_with_gradients(penalty(importlib.import_module(module).conv), penalty(F.conv2d), leaves)


def test_the_operators_work_under_torch_func(leaf):
    def results(conv, linear):
        def loss(w, x):
            return linear(conv(x, w), w.flatten(1)[:, :4]).sin().sum()

        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.unpack_dual(loss(torch.autograd.forward_ad.make_dual(w, w.cos()), x))
        each_images = torch.func.vmap(torch.func.grad(loss), (None, 0))(w, x[:, None])
        return *dual, each_images, torch.func.jvp(loss, (w, x), (w.cos(), x.cos())), torch.func.hessian(loss)(w, x)

    x, w = leaf(2, 3, 6, 6).detach(), leaf(2, 3, 3, 3).detach() / 5
    ours = results(functools.partial(strop.torch.conv, activation="silu"), strop.torch.linear)
    torch.testing.assert_close(ours, results(lambda x, w: F.silu(F.conv2d(x, w)), F.linear), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_direct_call_gives_what_the_dispatcher_does(leaf, layout, channels):
    x, w, bias = leaf(2, channels, 6, 3).contiguous(memory_format=layout), leaf(4, channels, 3, 3), leaf(4)

    def results():
        return (
            strop.torch.conv(x, w, bias, stride=[2, 1], padding=1, activation="relu"),
            strop.torch.conv_transpose(x, w.transpose(0, 1), bias, stride=2, output_padding=1),
            strop.torch.linear(x, w[:, 0, 0], bias, residual=bias, activation="gelu"),
        )

    with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        direct = results()
    torch.testing.assert_close(direct, results(), check_stride=True)
    assert not any(event.name.startswith("strop::") for event in profile.events())


def test_autocast_and_memory_format(leaf, device):
    x, w = leaf(2, 8, 6, 6).contiguous(memory_format=torch.channels_last), leaf(8, 8, 3, 3)
    with torch.autocast(device, torch.bfloat16):
        y = strop.torch.conv(x, w)
        assert strop.torch.linear(x.half(), w[0, :, 0].repeat(1, 2).half()).dtype == torch.bfloat16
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
        "conv": (x, w, leaf(6), y, *window, False, [0, 0], "silu", True),
        "conv_backward_data": (y, w, list(x.shape), *window, True),
        "conv_backward_weight": (y, x, list(w.shape), *window, False),
        "gemm": (leaf(2, 3, 8), leaf(8, 5), leaf(5), leaf(2, 3, 5), "gelu"),
    }
    results = torch.library.opcheck(getattr(strop.torch._operators, name), arguments[name])
    assert set(results.values()) == {"SUCCESS"}


def padded(x, pairs, sign=1):
    return F.pad(x, [sign * side for pair in reversed(pairs) for side in pair])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_operations_record_a_convolutions_gradients(leaf, activation):
    conv = Convolution.random(np.random.default_rng(list(ACTIVATIONS).index(activation)))
    settings, rank = conv.settings, len(conv.x_shape) - 2
    x, w, dy, bias = leaves = leaf(*conv.x_shape), leaf(*conv.w_shape), leaf(*conv.y_shape), leaf(conv.w_shape[0])

    def theirs(bias):
        return getattr(F, f"conv{rank}d")(padded(x, settings["padding"]), w, bias, **settings | {"padding": 0})

    y = strop.conv(x, w, bias, residual=dy, activation=activation, **settings)
    assert_same_with_gradients(y, ACTIVATIONS[activation](theirs(bias) + dy), leaves)

    dx, dw = (torch.autograd.grad(theirs(None), each, dy, create_graph=True)[0] for each in (x, w))
    assert_same_with_gradients(strop.conv_backward_data(dy, w, x.shape, **settings), dx, (dy, w))
    assert_same_with_gradients(strop.conv_backward_weight(dy, x, w.shape, **settings), dw, (dy, x))


@pytest.mark.parametrize(
    ("settings", "padding", "pairs"),
    [
        ({"stride": 2}, "same", [(0, 1), (0, 1)]),
        ({"stride": (2, 3), "output_padding": 1}, [(2, 0), (0, 1)], [(2, 0), (0, 1)]),
        ({"dilation": 2, "output_padding": (1, 0)}, "valid", []),
    ],
)
def test_the_operations_record_a_transposed_convolutions_gradients(leaf, settings, padding, pairs):
    leaves = leaf(2, 4, 5, 6), leaf(4, 3, 3, 3), leaf(6)
    y = strop.conv_transpose(*leaves, groups=2, padding=padding, activation="silu", **settings)
    assert_same_with_gradients(y, F.silu(padded(F.conv_transpose2d(*leaves, groups=2, **settings), pairs, -1)), leaves)


@pytest.mark.parametrize("b_shape", [(4,), (4, 5), (2, 4, 5)])
@pytest.mark.parametrize("a_shape", [(4,), (3, 4), (0, 4), (3, 1, 3, 4)])
def test_the_operations_record_a_products_gradients(leaf, a_shape, b_shape):
    a, b = leaf(*a_shape), leaf(*b_shape)
    c, bias = leaf(*(a @ b).shape[-1:]), leaf(5 if b.dim() > 1 else 1)
    d = strop.gemm(a, b, c, alpha=0.5, beta=-2, bias=bias, activation="gelu")
    assert_same_with_gradients(d, F.gelu(0.5 * (a @ b) - 2 * c + bias.squeeze()), (a, b, c, bias))


def test_gradients_have_the_types_of_their_inputs(leaf):
    a, b = leaves = leaf(5, 8).bfloat16(), leaf(3, 8).bfloat16()
    d = strop.gemm(a, b.T, out_dtype=torch.float32)
    torch.testing.assert_close(d, a.float() @ b.float().T)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), leaves) for each in (d, a @ b.T)))

    x, w = torch.full((64, 1), 2048.0, device=a.device).half(), leaf(1, 1)
    assert torch.autograd.grad(strop.gemm(x, w).sum(), w)[0].item() == 64 * 2048  # Beyond f16.


def test_one_recipe_serves_calls_with_and_without_gradients(leaf):
    a = leaf(4, 4)
    assert not strop.gemm(a.detach(), a.detach()).requires_grad
    assert strop.gemm(a.detach(), a).requires_grad
    with torch.no_grad():
        assert not strop.gemm(a, a).requires_grad
        torch.testing.assert_close(strop.gemm(a, a, out=leaf(4, 4)), a @ a)


def test_a_gradient_that_cannot_be_recorded_is_refused(leaf):
    a, plain = leaf(4, 4), leaf(4, 4).detach()
    with pytest.raises(ValueError, match="gemm: b requires a gradient, but none can be recorded with out="):
        strop.gemm(plain, a, out=plain.clone())
    with pytest.raises(ValueError, match="gemm: out requires a gradient"):
        strop.gemm(plain, plain, out=a.exp())
    with pytest.raises(ValueError, match="merge: keys2 requires a gradient, but merge has none"):
        strop.merge(plain[0], a[0])

    graph = strop.Graph()
    graph.output("d", graph.input("a", a) @ graph.constant("b", a))
    with pytest.raises(ValueError, match="graph: a requires a gradient, but a graph has none"):
        graph.build()(a=a)
    torch.testing.assert_close(graph.build()(a=plain)["d"], plain @ a)


def test_tensors_that_require_gradients_can_be_explored(leaf):
    a = leaf(4, 4)
    explorer = strop.explore(strop.gemm, a, a, out=leaf(4, 4).detach())
    assert explorer.profile(explorer.candidates()[0])[0].error < 1e-4
    assert_same_with_gradients(strop.explore(strop.gemm, a, a).run(), a @ a, [a])


def compiled_with_a_view_for_its_output(x, w):
    return torch.compile(lambda x, w: F.conv2d(x, w).flatten(1), backend="strop")(x, w)


@pytest.mark.parametrize("conv", ["operation", "operator", "compiled"])
@pytest.mark.usefixtures("fresh_compiler", "without_inductor")
def test_a_backward_pass_has_the_options_of_its_forward_pass(leaf, conv, tmp_path):
    conv = {"operation": strop.conv, "operator": strop.torch.conv}.get(conv, compiled_with_a_view_for_its_output)
    x, w = leaf(2, 3, 6, 6), leaf(4, 3, 3, 3)
    with strop.options(select="tune", engines="native", budget=1, database=tmp_path / "first.db"):
        first = conv(x, w)
    with strop.options(database=tmp_path / "second.db"):
        second = conv(x, w)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit((first + second).square().sum().backward).result()
    for name, count in (("first.db", 2), ("second.db", 0)):
        assert len(strop.Database(tmp_path / name).histories(problem="conv_backward")) == count


@pytest.mark.skipif(torch.__version__ < "2.13", reason="this PyTorch may not tell its threads the caller's context")
def test_operators_in_a_foreign_backward_pass_have_the_options_of_its_caller(database):
    def as_on_a_gpus_thread(gradient):
        return contextvars.Context().run(strop.torch.linear, gradient, gradient)

    y = torch.ones(4, 4, requires_grad=True) * 2
    y.register_hook(as_on_a_gpus_thread)
    with strop.options(select="tune", engines="native", budget=1):
        y.square().sum().backward()
    assert len(database.histories()) == 1


def test_without_cudnn_a_convolution_is_not_in_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert "conv" in strop.torch._scopes.tf32_in_force()
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    assert "conv" not in strop.torch._scopes.tf32_in_force()
