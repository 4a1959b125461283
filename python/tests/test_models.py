"""`strop.Model` and the commands, on small files that the tests write and on real models beside ONNX Runtime."""

import concurrent.futures
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import strop
from support import normal, run_python

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
helper, FLOAT = onnx.helper, onnx.TensorProto.FLOAT

PROGRAMS = Path(strop.__file__).parent / "bin"
RNG = np.random.default_rng(0)
W, BIAS = normal(RNG, 96, 80) / 8, normal(RNG, 80)


def network(nodes=None, weights=None, inputs=(("x", FLOAT, ["batch", 96]),), outputs=(("y", FLOAT, ["batch", 80]),)):
    """By default `relu(x @ W + BIAS)`."""
    nodes = nodes or [helper.make_node("Gemm", ["x", "w", "bias"], ["sum"]), helper.make_node("Relu", ["sum"], ["y"])]
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in (weights or {"w": W, "bias": BIAS}).items()]
    declared = ([helper.make_tensor_value_info(*each) for each in side] for side in (inputs, outputs))
    return helper.make_model(
        helper.make_graph(nodes, "test", *declared, tensors), opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    )


def expected(x):
    return np.maximum(x @ W + BIAS, 0)


@pytest.fixture
def file(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def command(*arguments, status=0):
    done = subprocess.run([PROGRAMS / "strop", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def test_any_frameworks_arrays_at_any_size(arrays, file):
    model = strop.Model.load(file, arrays.device)
    assert (model.inputs, model.outputs) == ({"x": ("float32", ("batch", 96))}, {"y": ("float32", ("batch", 80))})
    for batch in (1, 7, 0, 7):
        x = normal(RNG, batch, 96)
        np.testing.assert_allclose(arrays.get(model(x=arrays.put(x, [1, 0]))["y"]), expected(x), 1e-4, 1e-4)
        np.testing.assert_allclose(model(x=x[::-1])["y"], expected(x[::-1]), 1e-4, 1e-4)


def test_threads_share_a_model_through_more_sizes_than_it_keeps(file, device):
    model, inputs = (
        strop.Model.load(file, device),
        [normal(RNG, 1 + n % 80, 96) for n in range(200)],
    )
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(lambda x: model(x=x)["y"], inputs), strict=True):
            np.testing.assert_allclose(y, expected(x), 1e-4, 1e-4)


def test_each_length_takes_its_own_part_of_a_table_of_positions(device, tmp_path):
    table, wide = normal(RNG, 100, 96), normal(RNG, 96, 2000) / 8
    nodes = [
        helper.make_node("Shape", ["x"], ["length"], end=1),
        helper.make_node("Slice", ["table", "zero", "length"], ["positions"]),
        helper.make_node("Tanh", ["positions"], ["bounded"]),
        helper.make_node("Add", ["x", "bounded"], ["placed"]),
        helper.make_node("MatMul", ["placed", "w"], ["y"]),
    ]
    weights = {"table": table, "zero": np.zeros(1, np.int64), "w": wide}
    onnx.save(network(nodes, weights, outputs=[("y", FLOAT, None)]), tmp_path / "model.onnx")
    model = strop.Model.load(tmp_path / "model.onnx", device)
    for length in (60, 90, 70, 100, 60):
        x = normal(RNG, length, 96)
        np.testing.assert_allclose(model(x=x)["y"], (x + np.tanh(table[:length])) @ wide, 1e-4, 1e-4)


def test_wrong_inputs_are_named(file):
    model = strop.Model.load(file)
    with pytest.raises(TypeError, match=r"its inputs are \['x'\], but it was given \['z'\]"):
        model(z=W)
    with pytest.raises(ValueError, match=r"x has shape \[96, 80\], but must have \[batch, 96\]"):
        model(x=W)
    with pytest.raises(ValueError, match="x has type f64, but must be f32"):
        model(x=np.ones((1, 96)))


def test_a_saved_model_needs_nothing_else(file, device, tmp_path, database):
    x = normal(RNG, 5, 96)
    model = strop.Model.load(file, device, dtype="float16")
    with strop.options(select="tune", engines="native", budget=2):
        y = model(x=x)["y"]
    assert len(database.histories(problem="gemm")) == 1
    assert y.dtype == np.float32
    assert 1e-5 < np.linalg.norm(y - expected(x)) / np.linalg.norm(y) < 2e-3
    kernels = [line.split(" by ")[1].split()[0] for line in model.explain(x=x).splitlines() if " by " in line]
    model.save(tmp_path / "saved")
    with pytest.raises(ValueError, match="the model's ONNX file"):
        model.save(file)
    file.unlink()
    np.save(tmp_path / "x.npy", x)
    program = """
        import os, sys
        os.environ.update(STROP_NVRTC="absent", STROP_CACHE_DIR=os.path.join(sys.argv[1], "empty"))
        import numpy as np, strop
        os.chdir(sys.argv[1])
        model = strop.Model.load("saved", sys.argv[2])
        np.save("y.npy", model(x=np.load("x.npy"))["y"])
        model.save("saved")
        print(strop.Model.load("saved", sys.argv[2]).explain(x=np.load("x.npy")))
    """
    explanation = run_python(program, tmp_path, device)
    assert all(f"{kernel} (named" in explanation for kernel in kernels)
    assert np.array_equal(np.load(tmp_path / "y.npy"), y)

    safetensors = pytest.importorskip("safetensors.numpy")
    assert np.array_equal(safetensors.load_file(tmp_path / "saved")["0/w"], W.astype(np.float16))
    with pytest.raises(ValueError, match="it was saved in f16, so it cannot run in bf16"):
        strop.Model.load(tmp_path / "saved", dtype="bfloat16")


def test_a_model_that_was_saved_in_f32_is_planned_afresh_in_16_bits(file, tmp_path):
    model, x = strop.Model.load(file), normal(RNG, 5, 96)
    model(x=x)
    model.save(tmp_path / "saved")
    assert strop.Model.load(tmp_path / "saved", dtype="float16").explain(x=x) == strop.Model.load(
        file, dtype="float16"
    ).explain(x=x)


def test_the_commands(file, tmp_path):
    x, saved = normal(RNG, 3, 96), tmp_path / "model.strop"
    np.save(tmp_path / "x.npy", x)
    files = "--input", f"x={tmp_path}/x.npy", "--output", f"y={tmp_path}/y.npy", "--device", "cpu"
    (output,) = json.loads(command("run", file, *files, "--dtype", "bf16", "--json"))["outputs"]
    error = np.linalg.norm(np.load(tmp_path / "y.npy") - expected(x)) / np.linalg.norm(expected(x))
    assert (output["shape"], output["error_against_f32"]) == ([3, 80], pytest.approx(error, rel=1e-2))

    command(
        "tune",
        file,
        "--shape",
        "x=6x96",
        "--device",
        "cpu",
        "--budget",
        1,
        "--db",
        tmp_path / "own.db",
        "--save",
        saved,
    )
    (step,) = json.loads(command("explain", saved, "--device", "cpu", "--json"))["rows"]
    assert (step["source"], "6x96" in step["key"].replace(",", "x")) == ("named", True)
    command("run", saved, *files)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected(x), 1e-4, 1e-4)
    assert "gemm" in command("compile", file, "--shape", "batch=2", "--device", "cpu")
    report = json.loads(command("bench", saved, "--device", "cpu", "--json", "--html", tmp_path / "report.html"))
    assert "gemm" in json.dumps(report["summary"]["operations"])
    for wrong, message in (("rows=2", "no input and no dimension"), ("x=2y", "must be like"), ("x=2x3", "must have")):
        assert message in command("explain", file, "--shape", wrong, status=2)
    assert "an input" in command("tune", file, "--save", file, status=2)


def test_steering_inputs_branches_and_nodes_in_any_order(tmp_path):
    def branch(op):
        return helper.make_graph(
            [helper.make_node(op, ["flat"], ["part"])], op, [], [helper.make_empty_tensor_value_info("part")]
        )

    nodes = [
        helper.make_node("If", ["flag"], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs")),
        helper.make_node("Reshape", ["x", "shape"], ["flat"]),
    ]
    inputs = ("x", FLOAT, [6]), ("shape", onnx.TensorProto.INT64, [2]), ("flag", onnx.TensorProto.BOOL, [])
    onnx.save(network(nodes, inputs=inputs, outputs=[("y", FLOAT, None)]), tmp_path / "model.onnx")
    strop.Model.load(tmp_path / "model.onnx").save(tmp_path / "saved")
    model, x = strop.Model.load(tmp_path / "saved"), normal(RNG, 6)
    for shape, flag in (((2, 3), True), ((2, 3), False), ((-1, 2), True)):
        assert np.array_equal(
            model(x=x, shape=np.array(shape), flag=np.bool_(flag))["y"], (-x if flag else abs(x)).reshape(shape)
        )


@pytest.mark.parametrize("equation", ["bij,bkj->bki", "abc,dbe->ead", "ijk,ilk->j", "ijk,lmn->nik"])
def test_einsum(tmp_path, equation):
    a, b = normal(RNG, 2, 3, 3, 3)
    nodes = [helper.make_node("Einsum", ["x", "b"], ["y"], equation=equation)]
    onnx.save(network(nodes, {"b": b}, [("x", FLOAT, a.shape)], [("y", FLOAT, None)]), tmp_path / "model.onnx")
    np.testing.assert_allclose(
        strop.Model.load(tmp_path / "model.onnx")(x=a)["y"], np.einsum(equation, a, b), 1e-4, 1e-4
    )


def test_weights_in_another_file_must_lie_beside_the_model(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (links := tmp_path / "links").mkdir()
    onnx.save(network(), blobs / "model.onnx", save_as_external_data=True, location="weights")
    for name in ("model.onnx", "weights"):  # As a download cache has them.
        (links / name).symlink_to(blobs / name)
    np.testing.assert_allclose(strop.Model.load(links / "model.onnx")(x=W.T)["y"], expected(W.T), 1e-4, 1e-4)

    model = onnx.load(blobs / "model.onnx", load_external_data=False)
    location, offset, _ = model.graph.initializer[0].external_data
    (links / "short").write_bytes(b"few")
    for location.value, offset.value, message in (
        ("../blobs/weights", "0", "outside the model's folder"),
        (str(blobs / "weights"), "0", "outside the model's folder"),
        ("weights", "0", "outside the model's folder"),
        ("absent", "0", "its weights in 'absent': it cannot be opened"),
        ("short", "0", "w has the length '30720', but short has 3 bytes"),
        ("short", "-1", "w has the offset '-1'"),
    ):
        (links / "own.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match=message):
            strop.Model.load(links / "own.onnx")


def lying():
    model = network()
    model.graph.initializer[0].dims[0] = 2**40
    return model.SerializeToString()


def serialised(*nodes):
    return network([helper.make_node(*each) for each in nodes]).SerializeToString()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no ONNX file"),
        (b"name,op\nx,gemm\n", "no ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (network().SerializeToString()[:-2000], "cut short"),
        (b"\x02" + bytes(7) + b"{}", "weights but no network"),
        (lying(), r"w has the shape \[1099511627776, 80\] in f32, but 30720 bytes"),
        (serialised(("Add", ["x", "y"], ["z"]), ("Relu", ["z"], ["y"])), "cycle"),
        (serialised(("", ["x"], ["y"])), "one without a name, at y"),
        (serialised(("Relu", ["z"], ["y"])), "the tensor 'z', which nothing gives"),
        (
            serialised(("Det", ["x"], ["a"], "one"), ("Det", ["a"], ["b"], "two"), ("DFT", ["b"], ["y"])),
            "DFT, at y\n  Det, at one, two",
        ),
    ],
    ids=range(10),
)
def test_bad_files_are_refused(tmp_path, contents, message):
    (tmp_path / "bad.onnx").write_bytes(contents)
    with pytest.raises(ValueError, match=f"(?s)bad.onnx: .*{message}"):
        strop.Model.load(tmp_path / "bad.onnx")


@pytest.fixture
def suite(monkeypatch):
    for package in ("torch", "transformers", "onnxscript"):
        pytest.importorskip(package)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return pytest.importorskip("onnx_suite")


def assert_matches(path, device, inputs):
    model = strop.Model.load(path, device)
    ours = model(**inputs)
    for actual, wanted in zip(ours.values(), onnxruntime.InferenceSession(path).run(None, inputs), strict=True):
        assert actual.shape == wanted.shape
        assert np.linalg.norm(actual - wanted) <= 2e-4 * np.linalg.norm(wanted)
    return model


SMALL = ["minilm", "resnet50"]
LARGE = ["vit", "whisper", "wav2vec2", "distilgpt2", "mobilenet", "detector", "image_decoder"]


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_real_models_match_onnx_runtime(suite, name, dynamo, device, tmp_path):
    """Pretrained on the CPU, and random on a GPU."""
    if name in LARGE and not os.environ.get("STROP_TEST_LARGE_MODELS"):
        pytest.skip("STROP_TEST_LARGE_MODELS is not set")
    case, path = suite.SUITE[name], tmp_path / "model.onnx"
    suite.export(case, case.make(device == "cpu"), path, dynamo)
    assert_matches(path, device, {key: x.numpy() for key, x in case.inputs(3, 21).items()})
    if name == "resnet50" and device == "cpu":
        image = RNG.integers(0, 256, (224, 224, 3), np.uint8)
        (tmp_path / "image.ppm").write_bytes(b"P6 224 224 255\n" + image.tobytes())
        pixels = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
        (logits,) = onnxruntime.InferenceSession(path).run(None, {"pixels": pixels.astype(np.float32)})
        said = subprocess.check_output([PROGRAMS / "example_classify", path, tmp_path / "image.ppm"], text=True)
        assert said == f"class {logits.argmax()}\n"


def test_a_published_file_with_its_layers_spelt_out():
    path = pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = RNG.integers(1000, 9000, (2, 19))
    inputs = {"input_ids": ids, "attention_mask": (ids > 2000).astype(np.int64), "token_type_ids": ids * 0}
    steps = assert_matches(path, "cpu", inputs).explain(**inputs)
    assert [steps.count(f": {op} by") for op in ("layer_norm", "attention", "reduce")] == [13, 6, 0]


def test_a_decoder_generates_from_its_cache(suite, tmp_path):
    case, torch = suite.decoder(2), sys.modules["torch"]
    decoder, ids = case.make(True), np.array([[464, 3139, 286, 4881, 318]])
    suite.export(case, decoder, tmp_path / "model.onnx", dynamo=False)
    wanted = decoder.model.generate(torch.from_numpy(ids), max_new_tokens=8, pad_token_id=0)[0, 5:].tolist()
    model, past, text = strop.Model.load(tmp_path / "model.onnx"), [np.zeros((1, 12, 0, 64), np.float32)] * 4, []
    for _ in wanted:
        logits, *past = model(ids=ids, **{f"past{index}": each for index, each in enumerate(past)}).values()
        ids = logits[:, -1:].argmax(-1)
        text.append(ids.item())
    assert text == wanted
