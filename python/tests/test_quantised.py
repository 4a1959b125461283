"""Products in 8 and 4 bits and those of experts, through each door, against NumPy, PyTorch and ONNX Runtime."""

import numpy as np
import pytest

import strop
from support import Arrays, assert_close, normal

torch = pytest.importorskip("torch")

from torch_support import assert_same, compiled, report  # noqa: E402

RNG = np.random.default_rng(0)
FP8 = torch.float8_e4m3fn


def spread(scale, shape, block):
    """Each block's scale, at each of its elements."""
    for dim in (-2, -1):
        scale = scale.double().repeat_interleave(block[dim] or shape[dim], dim).narrow(dim, 0, shape[dim])
    return scale


@pytest.mark.parametrize("dtype", [FP8, torch.float8_e5m2, torch.int8])
@pytest.mark.parametrize(("of_a", "of_w"), [((0, 0), (0, 0)), ((1, 0), (1, 0)), ((1, 128), (128, 128))])
def test_quantised_factors_are_multiplied_by_their_blocks_scales(device, dtype, of_a, of_w):
    x, weights = (Arrays("torch", device).put(normal(RNG, lines, 400)) for lines in (37, 200))
    (a, a_scale), (w, w_scale) = strop.quantise(x, dtype, block=of_a), strop.quantise(weights, dtype, block=of_w)
    quotient = x / spread(a_scale, x.shape, of_a).float()
    assert torch.equal(a.float(), quotient.round() if dtype == torch.int8 else quotient.to(dtype).float())
    assert a.float().abs().max() == (torch.iinfo if dtype == torch.int8 else torch.finfo)(dtype).max
    exact = (a.double() * spread(a_scale, a.shape, of_a)) @ (w.double() * spread(w_scale, w.shape, of_w)).T
    y = strop.gemm(a, w.T, a_scale=a_scale, b_scale=w_scale.T)
    assert y.dtype == torch.float32
    assert (y - exact).norm() <= (1e-6 if dtype == torch.int8 or device == "cpu" else 1e-3) * exact.norm()


def test_integers_are_exact(arrays):
    a, b = RNG.integers(0, 256, (2, 9, 3000), np.uint8), RNG.integers(-128, 128, (3000, 70), np.int8)
    zero = np.array(3, np.uint8)
    np.testing.assert_array_equal(arrays.get(strop.gemm(arrays.put(a), arrays.put(b))), a.astype(int) @ b)
    y = arrays.get(strop.gemm(arrays.put(a), arrays.put(b), a_zero=arrays.put(zero.reshape(1, 1))))
    assert y.dtype == np.int32
    np.testing.assert_array_equal(y, (a.astype(int) - 3) @ b)


def words(codes, order=range(8)):
    """Eight codes of the last dimension in each int32."""
    return sum(codes[:, place::8].astype(np.uint32) << 4 * at for at, place in enumerate(order)).view(np.int32)


def test_each_packing_gives_the_same_weights(arrays):
    codes, zeros = RNG.integers(0, 16, (24, 128)), RNG.integers(0, 16, (24, 4))
    scales, x, awq = normal(RNG, 24, 4), normal(RNG, 5, 128), (0, 2, 4, 6, 1, 3, 5, 7)
    kinds, groups = strop.Int4Weights, np.arange(128, dtype=np.int32) // 32
    packings = [
        (kinds, [(codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8), scales, zeros.astype(np.uint8)]),
        (kinds.from_gptq, [words(codes).T, words((zeros.T - 1) % 16), scales.T, groups]),
        (lambda *parts: kinds.from_gptq(*parts, version=2), [words(codes).T, words(zeros.T), scales.T]),
        (kinds.from_awq, [words(codes.T, awq), words(zeros.T, awq), scales.T]),
        (kinds.from_compressed_tensors, [words(codes), scales, words(zeros.T).T]),
        (kinds.from_compressed_tensors, [words(codes), scales, (zeros - 8).astype(np.int8)]),
    ]
    for convert, parts in packings:
        y = strop.gemm(arrays.put(x), convert(*map(arrays.put, parts)))
        assert_close(arrays.get(y), x @ ((codes - zeros.repeat(32, 1)) * scales.repeat(32, 1)).T)
    y = strop.gemm(arrays.put(x), kinds.from_compressed_tensors(arrays.put(words(codes)), arrays.put(scales)))
    assert_close(arrays.get(y), x @ ((codes - 8) * scales.repeat(32, 1)).T)
    with pytest.raises(ValueError, match="g_idx permutes the depth"):
        kinds.from_gptq(*map(arrays.put, (words(codes).T, words(zeros.T), scales.T, groups[::-1])))
    with pytest.raises(ValueError, match="the scales come to shape"):
        kinds.from_awq(*map(arrays.put, (words(codes.T), words(zeros.T), scales)))


def test_experts_gather_and_gate(arrays):
    a, b, rows = normal(RNG, 20, 32), normal(RNG, 4, 32, 16), RNG.integers(0, 20, 50, np.int32)
    ends = np.array([7, 7, 30, 45], np.int32)
    experts = np.concatenate([b, b[:1] * 0])[ends.searchsorted(np.arange(50), "right")]
    both = np.einsum("mk,mkn->mn", a[rows], experts)
    put = arrays.put
    assert_close(arrays.get(strop.grouped_gemm(put(a[rows]), put(b), put(ends))), both)
    y = strop.grouped_gemm(put(a), put(b), put(ends), rows=put(rows), activation="relu", gated=True)
    assert_close(arrays.get(y), np.maximum(both[:, ::2], 0) * both[:, 1::2])


def test_captured_experts_follow_their_ends_on_cuda():
    put = Arrays("torch", "cuda").put
    a, b = put(normal(RNG, 300, 64)).bfloat16(), put(normal(RNG, 3, 64, 128)).bfloat16()
    ends, graph = put(np.array([100, 200, 300], np.int32)), torch.cuda.CUDAGraph()
    strop.grouped_gemm(a, b, ends)
    with torch.cuda.graph(graph):
        y = strop.grouped_gemm(a, b, ends)
    ends.copy_(torch.tensor([0, 290, 290]))
    graph.replay()
    torch.testing.assert_close(y, torch.cat([a[:290] @ b[1], y.new_zeros(10, 128)]), rtol=2e-2, atol=2e-2)


def test_a_graph_quantises_at_the_end_of_a_norm_and_of_a_product(device):
    put, graph = Arrays("torch", device).put, strop.Graph()
    x = put(normal(RNG, 2048, 256)).bfloat16()
    w, w_scale = strop.quantise(put(normal(RNG, 256, 256)), FP8, block=(128, 128))
    weights = {"b": graph.constant("w", w.T), "b_scale": graph.constant("w_scale", w_scale.T)}
    node, expected = graph.rms_norm(graph.input("x", x)), strop.rms_norm(x.float())
    for _ in range(2):
        a, a_scale = graph.quantise(node, FP8, block=(1, 128))
        node = graph.elementwise("relu", graph.scaled_matmul(a, a_scale=a_scale, **weights))
        a, a_scale = strop.quantise(expected, FP8, block=(1, 128))
        expected = strop.gemm(a, w.T, a_scale=a_scale, b_scale=w_scale.T, activation="relu")
    graph.output("y", node)
    plan = graph.build()
    assert (plan(x=x)["y"] - expected).norm() <= 0.03 * expected.norm()
    fuses = device == "cuda" and torch.cuda.get_device_capability() == (9, 0)
    assert not fuses or ": quantise by" not in plan.explain(), plan.explain()


@pytest.mark.usefixtures("fresh_compiler")
def test_the_backend_takes_pytorchs_quantised_products(device):
    put = Arrays("torch", device).put
    x, w, bias = put(normal(RNG, 32, 64)), put(normal(RNG, 3, 48, 64)), put(normal(RNG, 48)).bfloat16()
    of_rows, of_columns, ends = put(normal(RNG, 32, 1)), put(normal(RNG, 1, 48)), put(np.array([5, 5, 32], np.int32))

    def products(a, b, i, j, half, experts):
        return (
            torch._scaled_mm(a, b.T, of_rows[0, 0], of_columns[0, 0], bias, out_dtype=torch.bfloat16).relu(),
            torch._scaled_mm(a, b.T, of_rows, of_columns, out_dtype=torch.bfloat16),
            torch._int_mm(i, j.T) * of_rows,
            torch._grouped_mm(half, experts.mT, ends),
        )

    given = x.to(FP8), w[0].to(FP8), (x * 30).char(), (w[0] * 30).char(), x.bfloat16(), w.bfloat16()
    with torch.no_grad():
        assert_same(compiled(products)(*given), products(*given), rtol=2e-2, atol=5e-2)
    assert report().left == {}


@pytest.mark.parametrize("zeros", ["none", "codes", "floats"])
@pytest.mark.parametrize(("bits", "k"), [(4, 160), (4, 100), (8, 96)])
def test_matmul_nbits(device, bits, k, zeros, tmp_path):
    onnx = pytest.importorskip("onnx")
    n, blocks = 24, -(-k // 32)
    codes, scales, x = (
        RNG.integers(0, 2**bits, (n, blocks * 32)),
        normal(RNG, n, blocks) / 2**bits,
        normal(RNG, 2, 3, k),
    )
    points = {
        "none": np.full((n, blocks), 2 ** (bits - 1)),
        "codes": codes[:, :blocks],
        "floats": normal(RNG, n, blocks),
    }

    def stored(values):
        even = np.pad(values, [(0, 0), (0, values.shape[1] % 2)])
        return (values if bits == 8 else even[:, ::2] | even[:, 1::2] << 4).astype(np.uint8)

    weights = {"b": stored(codes).reshape(n, blocks, -1), "scales": scales.ravel()}
    weights |= (
        {} if zeros == "none" else {"zeros": stored(points[zeros]).ravel() if zeros == "codes" else points[zeros]}
    )
    settings = {"K": k, "N": n, "bits": bits, "block_size": 32, "domain": "com.microsoft"}
    node = onnx.helper.make_node("MatMulNBits", ["x", *weights], ["y"], **settings)
    ends = [[onnx.helper.make_tensor_value_info(name, 1, [2, 3, size])] for name, size in (("x", k), ("y", n))]
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        onnx.helper.make_model(
            onnx.helper.make_graph([node], "one", *ends, tensors), opset_imports=opsets, ir_version=8
        ),
        tmp_path / "one.onnx",
    )
    expected = x @ ((codes - points[zeros].repeat(32, 1)) * scales.repeat(32, 1))[:, :k].T
    assert_close(strop.Model.load(tmp_path / "one.onnx", device)(x=x)["y"], expected)
    if bits == 4:
        assert_close(
            pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "one.onnx").run(None, {"x": x})[0], expected
        )


def test_a_published_quantised_file_matches_onnx_runtime():
    """A difference in an activation's last bit now and then changes a code, and the next layers spread that."""
    onnxruntime, hub = pytest.importorskip("onnxruntime"), pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    model, session, errors = strop.Model.load(path), onnxruntime.InferenceSession(path), []
    for ids in np.random.default_rng(0).integers(1000, 9000, (7, 1, 4)):
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        (actual,), (wanted,) = model(**inputs).values(), session.run(None, inputs)
        errors.append(np.linalg.norm(actual - wanted) / np.linalg.norm(wanted))
    assert min(errors) < 1e-5, errors
    assert max(errors) < 0.1, errors
    assert model.explain(**inputs).count(": scaled_gemm by") == 36
