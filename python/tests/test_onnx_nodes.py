"""The node cases of the `onnx` package's own test suite. Each passes, or is refused by name."""

import concurrent.futures
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import strop

onnx = pytest.importorskip("onnx")


def documented_operators():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    table = page.partition("## Operators")[2].partition("\n## ")[0]
    return {
        name for row in re.findall(r"^\|.*?\|(.*?)\|", table, re.MULTILINE) for name in re.findall(r"[A-Z]\w+", row)
    }


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def is_usable(array):
    return isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1


def outcome(case, device, folder):
    """The word "passed", or why not."""
    path, graph = folder / f"{case.name}.onnx", case.model.graph
    path.write_bytes(case.model.SerializeToString())
    try:
        model = strop.Model.load(path, device)
        for inputs, outputs in case.data_sets:
            given = dict(zip((each.name for each in graph.input), map(as_array, inputs), strict=True))
            if not all(map(is_usable, [*given.values(), *map(as_array, outputs)])):
                return "NumPy lacks its type"
            results = model(**{name: given[name] for name in model.inputs})
            for declared, expected in zip(graph.output, map(as_array, outputs), strict=True):
                rtol, atol = (4e-3, 2e-3) if expected.dtype == np.float16 else (case.rtol, max(case.atol, 2e-6))
                if expected.dtype.kind != "f":
                    np.testing.assert_array_equal(results[declared.name], expected, strict=True)
                np.testing.assert_allclose(results[declared.name], expected, rtol, atol, strict=True)
    except ValueError as error:
        names = (
            [node.op_type for node in graph.node]
            + [each.name for each in (*graph.input, *graph.output)]
            + ["opset", "Strop lacks"]
        )
        return f"refused: {error}" if any(name in str(error) for name in names) else f"WRONG: unnamed in {error}"
    except AssertionError as error:
        return f"WRONG: {error}"
    return "passed"


def test_node_cases(device, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases()
    with concurrent.futures.ThreadPoolExecutor(1 if device == "cpu" else 16) as pool:
        outcomes = list(pool.map(lambda case: outcome(case, device, tmp_path), cases))
    results = dict(zip((case.name for case in cases), outcomes, strict=True))
    print(
        f"{outcomes.count('passed')} of {len(cases)} pass",
        *(f"{name}: {text}" for name, text in results.items() if text != "passed"),
        sep="\n",
    )
    assert {name: text for name, text in results.items() if text.startswith("WRONG")} == {}
    passing = {node.op_type for case in cases if results[case.name] == "passed" for node in case.model.graph.node}
    assert passing <= documented_operators()
    assert documented_operators() - passing <= {
        "Einsum",
        "ReduceLogSumExp",
        "Expm1",
        "Log1p",
        "GlobalLpPool",
        "MatMulNBits",
    }  # No case.


@pytest.mark.parametrize("name", ["Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Asin", "Acos", "Atan", "GlobalLpPool"])
def test_spelt_out_functions_hold_over_their_whole_range(name, device, tmp_path):
    sizes = np.concatenate([np.geomspace(1e-30, 1e38, 400), np.linspace(0, 3, 301), [89, np.inf, np.nan]])
    x = np.stack([sizes, -sizes]).astype(np.float32)
    with np.errstate(all="ignore"):
        if name == "GlobalLpPool":
            x = x[None, :, 400:700]
            expected = np.linalg.norm(x, axis=2, keepdims=True)
        else:
            expected = getattr(np, name.lower().replace("a", "arc", name[0] == "A"))(x.astype(float)).astype(np.float32)
    ends = [[onnx.helper.make_tensor_value_info(each, 1, like.shape)] for each, like in (("x", x), ("y", expected))]
    graph = onnx.helper.make_graph([onnx.helper.make_node(name, ["x"], ["y"])], name, *ends)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), tmp_path / "one.onnx")
    np.testing.assert_allclose(strop.Model.load(tmp_path / "one.onnx", device)(x=x)["y"], expected, 1e-5)
