import numpy as np
import pytest

import strop
from support import Convolution, assert_close, misaligned, normal

rng = np.random.default_rng(0)
X, W = normal(rng, 2, 8, 6, 6), normal(rng, 8, 8, 3, 3)
NORM = {"scale": normal(rng, 8), "bias": normal(rng, 8), "mean": normal(rng, 8), "variance": 1 + normal(rng, 8) ** 2}
CONV = Convolution(X.shape, W.shape, [1, 1], [(1, 1), (1, 1)], [1, 1], 1)


def block(put):
    graph = strop.Graph()
    x = graph.input("x", put(X))
    y = graph.conv(x, graph.constant("w", put(W)), padding="same")
    y = graph.batch_norm(y, *(graph.constant(name, put(value)) for name, value in NORM.items()))
    graph.output("y", graph.activation(y + x, "relu"))
    return graph.build()


def expected(x):
    scale, bias, mean, variance = (value[:, None, None] for value in NORM.values())
    return np.maximum((CONV.forward(x, W) - mean) / np.sqrt(variance + 1e-5) * scale + bias + x, 0)


def test_a_block_is_one_launch(arrays):
    plan = block(arrays.put)
    assert plan.launches == 1
    assert "conv by" in plan.explain()
    for x in (X, -X):
        assert_close(arrays.get(plan(x=arrays.put(x))["y"]), expected(x))


def test_a_saved_plan_is_loaded_with_its_constants(tmp_path):
    block(np.array).save(tmp_path / "block.json")
    out = np.empty_like(X)
    strop.GraphPlan.load(tmp_path / "block.json", "cpu", {"w": W, **NORM})(x=X, out={"y": out})
    assert_close(out, expected(X))
    with pytest.raises(TypeError, match="graph: its constants are"):
        strop.GraphPlan.load(tmp_path / "block.json", "cpu")


def test_saving_never_replaces_a_database(database):
    with pytest.raises(ValueError, match="the tuning database"):
        block(np.array).save(database.path)
    database.merge()
    before = database.path.read_bytes()
    with pytest.raises((OSError, ValueError), match="database"):
        block(np.array).save(database.path)
    assert database.path.read_bytes() == before


def test_constants_keep_the_values_that_they_had_when_it_was_built(arrays):
    if arrays.framework == "jax":
        pytest.skip("JAX's arrays do not change")
    values = {"w": W, "scale": normal(rng, 8, 1, 1), "residual": normal(rng, 8, 6, 6), "matrix": normal(rng, 6, 5)}
    graph, constants = strop.Graph(), {name: arrays.put(value) for name, value in values.items()}
    w, scale, residual, matrix = (graph.constant(*item) for item in constants.items())
    graph.output("y", (graph.conv(graph.input("x", arrays.put(X)), w, padding=1) * scale + residual) @ matrix)
    plan = graph.build()
    for array in constants.values():
        array[...] = 0
    y = (CONV.forward(X, W) * values["scale"] + values["residual"]) @ values["matrix"]
    assert_close(arrays.get(plan(x=arrays.put(X))["y"]), y)
    assert not arrays.get(graph.build()(x=arrays.put(X))["y"]).any()


def test_constants_of_any_strides():
    big, a = normal(rng, 20, 20), normal(rng, 3, 6)
    for b in (big[:12:2, 11::-3], np.broadcast_to(big[0, :4], (6, 4)), big[:6, :0]):
        graph = strop.Graph()
        graph.output("d", graph.input("a", a) @ graph.constant("b", b))
        assert_close(graph.build()(a=a)["d"], a @ b)


@pytest.mark.parametrize("offset", [0, 2, 4])
def test_arrays_need_not_be_aligned_like_the_examples(offset):
    for plan in block(np.array), block(misaligned):
        out = misaligned(np.zeros_like(X), offset)
        assert plan(x=misaligned(X, offset), out={"y": out})["y"] is out
        assert_close(out, expected(X))


def test_the_other_nodes():
    graph = strop.Graph()
    x, w = graph.input("x", X), graph.input("w", W)
    graph.output("up", graph.conv_transpose(x, w, padding=1), layout="channels_last")
    graph.output("dx", graph.conv_backward_data(x, w, X.shape, padding=1))
    graph.output("dw", graph.conv_backward_weight(x, x, W.shape, padding=1))
    graph.output("product", (x @ x) * x, dtype=np.float16)
    outputs = graph.build()(x=X, w=W)
    assert outputs["up"].strides[1] == 4
    assert outputs["product"].dtype == np.float16
    assert_close(outputs["up"], CONV.backward_data(X, W))
    assert_close(outputs["dx"], CONV.backward_data(X, W))
    assert_close(outputs["dw"], CONV.backward_weight(X, X))
    assert_close(outputs["product"], (X @ X) * X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, r"graph: its inputs are \['x'\]"),
        ({"x": X[:1]}, ValueError, "graph: x has shape"),
        ({"x": np.asfortranarray(X)}, ValueError, "graph: x has strides"),
        ({"x": X.astype(np.float16)}, TypeError, "graph: x is f16, but was declared f32"),
        ({"x": X, "out": {"y": X[:1].copy()}}, ValueError, "graph: y has shape"),
        ({"x": X, "out": {"z": X.copy()}}, TypeError, "graph: its outputs are"),
    ],
)
def test_arrays_must_be_as_declared(arguments, error, message):
    with pytest.raises(error, match=message):
        block(np.array)(**arguments)


def test_nodes_belong_to_one_graph():
    with pytest.raises(ValueError, match="another graph"):
        strop.Graph().input("a", X) + strop.Graph().input("b", X)


def test_views_a_norm_and_a_gate(arrays):
    x, w, weight = normal(rng, 6, 8), normal(rng, 8, 16), normal(rng, 8)
    graph = strop.Graph()
    norm = graph.rms_norm(graph.input("x", arrays.put(x)), graph.constant("weight", arrays.put(weight)), eps=0.5)
    p = norm @ graph.constant("w", arrays.put(w))
    heads = graph.transpose(graph.reshape(p * graph.activation(p, "sigmoid"), (6, 2, -1)), (1, 0, 2))
    graph.output("y", graph.concatenate([heads, graph.slice(heads, -1, 1, step=2)], axis=-1))
    graph.output("inverse", graph.result(norm, "inverse_deviation"))
    plan = graph.build()
    outputs = plan(x=arrays.put(x))

    inverse = 1 / np.sqrt(np.square(x).mean(-1) + 0.5)
    product = (x * inverse[:, None] * weight) @ w
    gated = (product / (1 + np.exp(-product))).reshape(6, 2, 8).transpose(1, 0, 2)
    assert_close(arrays.get(outputs["y"]), np.concatenate([gated, gated[..., 1::2]], -1))
    assert_close(arrays.get(outputs["inverse"]), inverse)
    assert plan.launches == 4
