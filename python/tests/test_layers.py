"""Norms, reductions, pooling, resizing and elementwise nodes against PyTorch in doubles."""

import numpy as np
import pytest

import strop
from support import normal

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def random_layer(rng, shape):
    """A name, its arguments after x, its keywords, and what PyTorch does for it."""
    rank, pixels = len(shape), shape[2:]
    axis, flag = int(rng.integers(-rank, rank)), bool(rng.integers(2))

    def each(low, high):
        return [int(value) for value in rng.integers(low, high + 1, len(pixels))]

    def vectors(size):
        weight, bias = normal(rng, size), normal(rng, size)
        return (weight, bias), [torch.from_numpy(vector).double() for vector in (weight, bias)]

    match int(rng.integers(9)):
        case 0:
            ours, theirs = vectors(shape[-1])
            return "layer_norm", ours, {"eps": 0.1}, lambda x: functional.layer_norm(x, shape[-1:], *theirs, 0.1)
        case 1:
            ours, theirs = vectors(shape[1])
            groups = int(rng.choice([count for count in range(1, shape[1] + 1) if shape[1] % count == 0]))
            return (
                "group_norm",
                (groups, *ours),
                {"eps": 0.1},
                lambda x: torch.group_norm(x.contiguous(), groups, *theirs, 0.1),
            )
        case 2:
            ours, theirs = vectors(shape[-1])
            return "rms_norm", ours[:1], {"eps": 0.1}, lambda x: functional.rms_norm(x, shape[-1:], theirs[0], 0.1)
        case 3:
            return "softmax", (axis,), {"log": flag}, lambda x: x.log_softmax(axis) if flag else x.softmax(axis)
        case 4:
            known = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}
            name, axes = str(rng.choice([*known, "norm"])), rng.permutation(rank)[: rng.integers(1, 3)].tolist()
            function = known.get(name, torch.linalg.vector_norm)
            return "reduce", (name, axes), {"keep_dims": True}, lambda x: function(x, dim=axes, keepdim=True)
        case 5:
            size, mode = each(1, 9), str(rng.choice(["nearest", "nearest_exact", "linear"]))
            modes = {"nearest_exact": "nearest-exact", "linear": ["linear", "bilinear", "trilinear"][len(size) - 1]}
            corners = {"align_corners": flag} if mode == "linear" else {}
            return (
                "resize",
                (size, mode),
                corners,
                lambda x: functional.interpolate(x, size, mode=modes.get(mode, mode), **corners),
            )
        case 6:
            size, function = each(1, 5), getattr(functional, f"adaptive_{'max' if flag else 'avg'}_pool{len(pixels)}d")
            return "pool", ("max" if flag else "average",), {"size": size}, lambda x: function(x, size)
        case kind:
            window = np.minimum(each(1, 4), pixels).tolist()
            settings = {
                "stride": each(1, 3),
                "padding": [int(rng.integers(taps // 2 + 1)) for taps in window],
                "ceil_mode": flag,
            }
            if kind == 7:
                function = getattr(functional, f"max_pool{len(pixels)}d")
                return "pool", ("max", window), settings, lambda x: function(x, window, **settings)
            function, counts = getattr(functional, f"avg_pool{len(pixels)}d"), bool(rng.integers(2))
            return (
                "pool",
                ("average", window),
                settings | {"count_padding": counts},
                lambda x: function(x, window, count_include_pad=counts, **settings),
            )


def random_image(rng):
    return normal(rng, 2, int(rng.choice([3, 4, 16])), *rng.integers(2, 8, rng.integers(1, 4)))


def test_layers_agree_with_pytorch(arrays):
    rng = np.random.default_rng(3)
    for _ in range(150 if arrays.framework == "numpy" else 12):
        x = random_image(rng)
        name, arguments, keywords, theirs = random_layer(rng, x.shape)
        given = [arrays.put(each) if isinstance(each, np.ndarray) else each for each in arguments]
        y = getattr(strop, name)(arrays.shuffled(rng, x), *given, **keywords)
        wanted = theirs(torch.from_numpy(x).double())
        np.testing.assert_allclose(
            arrays.get(y), wanted, rtol=2e-5, atol=2e-5, err_msg=f"{name} {arguments} {keywords}"
        )


def test_whole_reductions_argmax_and_an_activation(arrays):
    x = np.array([[1, 5, 5], [-2, 0, -4]], np.float32)
    assert arrays.get(strop.reduce(arrays.put(x), "sum")).tolist() == 5
    if arrays.framework == "jax":
        with pytest.raises(TypeError, match="only with jax_enable_x64"):
            strop.argmax(arrays.put(x))
    else:
        indices = arrays.get(strop.argmax(arrays.put(x)))
        assert (indices.dtype, indices.tolist()) == (np.int64, [1, 1])
    y = strop.group_norm(arrays.put(x[None, :, :2]), 2, eps=0, activation="relu")
    np.testing.assert_allclose(arrays.get(y), [[[0, 1], [0, 1]]], atol=1e-6)


def test_bad_settings_are_named():
    x = np.ones((1, 2, 4), np.float32)
    with pytest.raises(ValueError, match="reduce: function is 'median', but must be one of sum"):
        strop.reduce(x, "median")
    with pytest.raises(ValueError, match="reduce: axes is empty"):
        strop.reduce(x, "sum", [])
    with pytest.raises(TypeError, match=r"pool: window is 1\.5"):
        strop.pool(x, "max", 1.5)
    with pytest.raises(ValueError, match="x requires a gradient, but softmax has none"):
        strop.softmax(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize("function", ["exp", "log", "tanh", "erf", "sin", "cos", "sqrt"])
def test_functions_hold_over_the_whole_range(device, function):
    sizes = torch.cat(
        [torch.logspace(-44, 38, 2000), torch.linspace(0, 110, 2000), torch.tensor([torch.inf, torch.nan])]
    )
    x = torch.cat([sizes, -sizes])
    graph = strop.Graph()
    graph.output("y", graph.elementwise(function, graph.input("x", x.to(device))))
    wanted = getattr(torch, function)(x.double()).float()
    near_zero = 5e-7 if function in ("sin", "cos") else 1e-38
    np.testing.assert_allclose(graph.build()(x=x.to(device))["y"].cpu(), wanted, rtol=1e-6, atol=near_zero)


def test_an_expansion_is_read_in_place_and_written_out_whole(arrays):
    x = normal(np.random.default_rng(0), 2, 1, 4)
    graph = strop.Graph()
    wide = graph.expand(graph.input("x", arrays.put(x)), (3, 2, 5, 4))
    graph.output("sum", graph.reduce(wide, "sum", (0, 2)))
    assert graph.build().launches == 1
    graph.output("heads", graph.reshape(wide, (30, 4)))
    graph.output("wide", wide)
    outputs, wanted = graph.build()(x=arrays.put(x)), np.broadcast_to(x, (3, 2, 5, 4))
    np.testing.assert_allclose(arrays.get(outputs["sum"]), 15 * x[:, 0], rtol=1e-6)
    np.testing.assert_array_equal(arrays.get(outputs["wide"]), wanted)
    np.testing.assert_array_equal(arrays.get(outputs["heads"]), wanted.reshape(30, 4))
    with pytest.raises(ValueError, match="does not broadcast"):
        graph.expand(wide, (3, 2, 5, 8))
