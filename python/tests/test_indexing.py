"""Gather, scatter, padding and cumulative sums as calls, and integers and booleans in a graph."""

import numpy as np
import pytest

import strop
from support import normal


def test_each_call_agrees_with_numpy(arrays):
    rng = np.random.default_rng(0)
    x, updates = normal(rng, 3, 7, 4), normal(rng, 3, 2, 4)
    rows, places = np.array([5, -7], np.int32), rng.integers(-7, 7, (3, 5, 1), np.int32)
    given, scattered = arrays.shuffled(rng, x), x.copy()
    scattered[:, rows] = updates
    for ours, theirs in [
        (strop.gather(given, arrays.put(places), 1), np.take(x, places, 1)),
        (strop.gather(given, arrays.put(places), 1, elements=True), np.take_along_axis(x, places, 1)),
        (strop.scatter(given, arrays.put(rows), arrays.put(updates), 1), scattered),
        (strop.pad(given, (9, 1), (0, 2), mode="reflect"), np.pad(x, [(0, 0), (9, 0), (1, 2)], "reflect")),
        (strop.pad(arrays.put(x > 0), 1, value=1), np.pad(x > 0, [(0, 0), (0, 0), (1, 1)], constant_values=True)),
    ]:
        np.testing.assert_array_equal(arrays.get(ours), theirs, strict=True)
    np.testing.assert_allclose(arrays.get(strop.cumsum(given, 1)), x.cumsum(1), atol=1e-6)


def test_a_cache_is_updated_in_place(arrays):
    if arrays.framework == "jax":
        pytest.skip("JAX's arrays never change")
    cache, row, at = (
        arrays.put(each) for each in (np.zeros((3, 2), np.float16), np.ones((1, 2), np.float16), np.array([2]))
    )
    assert strop.scatter(cache, at, row, out=cache) is cache
    graph = strop.Graph()
    graph.output(
        "new", graph.scatter(graph.input("old", cache), graph.input("at", at) - 2, graph.input("row", row) * 3)
    )
    graph.build()(old=cache, at=at, row=row, out={"new": cache})
    assert arrays.get(cache).tolist() == [[3, 3], [0, 0], [1, 1]]


def run(make, **inputs):
    graph = strop.Graph()
    graph.output("y", make(graph, *(graph.input(name, array) for name, array in inputs.items())))
    plan = graph.build()
    return plan(**inputs)["y"], plan.launches


@pytest.mark.parametrize(
    ("first", "second"),
    [("bool", "bool"), ("bool", "int16"), ("uint8", "int8"), ("uint32", "int32"), ("int64", "uint8")],
)
def test_integers_meet_in_numpys_type_and_wrap_around_as_there(first, second):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-(2**40), 2**40, 50) * rng.integers(0, 2, 50) for _ in range(2))
    a, b = a.astype(first), b.astype(second)
    y, launches = run(lambda graph, a, b: graph.elementwise("maximum", a * b + a, b), a=a, b=b)
    np.testing.assert_array_equal(y, np.maximum(a * b + a, b), strict=True)
    assert launches == 1


def test_a_chain_through_several_types_is_one_launch():
    x = np.linspace(-1.2, 1.2, 97, dtype=np.float32)
    y, launches = run(lambda graph, x: graph.cast(graph.elementwise("clamp", x * x + x, 0, 1) * 255, "uint8") // 2, x=x)
    np.testing.assert_array_equal(y, (np.clip(x * x + x, 0, 1) * 255).astype(np.uint8) // 2, strict=True)
    assert launches == 1
    assert run(lambda graph, n: n * 2.0, n=np.arange(3))[0].dtype == np.float32


def test_a_mask_of_infinities_is_saved_with_its_graph(tmp_path):
    x = normal(np.random.default_rng(2), 4, 4)
    graph = strop.Graph()
    graph.output(
        "y", graph.softmax(graph.elementwise("select", graph.triangular_mask(4, 4), graph.input("x", x), -np.inf))
    )
    graph.build().save(tmp_path / "plan.json")
    wanted = np.tril(np.exp(x))
    y = strop.GraphPlan.load(tmp_path / "plan.json", "cpu")(x=x)["y"]
    np.testing.assert_allclose(y, wanted / wanted.sum(1, keepdims=True), rtol=1e-6)


def test_bad_nodes_are_named():
    graph = strop.Graph()
    x, n = graph.input("x", np.ones((2, 3), np.float32)), graph.input("n", np.arange(3))
    for make, words in [
        (lambda: n + (2**24 + 1), "may have been rounded"),
        (lambda: x // 2, "it takes integers, but its values are f32"),
        (lambda: graph.cast(x, "float64"), "its result has type f64"),
        (lambda: graph.split(x, (1, 1), 1), r"sizes \[1, 1\] do not add up"),
        (lambda: graph.roll(x, (1, 2), 0), "2 shifts, but 1 axes"),
        (lambda: graph.triangle(n), "must be rows and columns"),
        (lambda: graph.gather(x, x), "indices has type f32"),
    ]:
        with pytest.raises(ValueError, match=words):
            make()
    with pytest.raises(TypeError, match="neither true nor false"):
        max(x, 0)
