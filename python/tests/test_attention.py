"""Attention as a call and in a graph, beside PyTorch in f64."""

import numpy as np
import pytest

import strop
from support import Arrays, assert_close, normal

torch = pytest.importorskip("torch")
sdpa = torch.nn.functional.scaled_dot_product_attention


def exact(*tensors, **settings):
    tensors = (each.cpu().double() if each.is_floating_point() else each.cpu() for each in tensors)
    return sdpa(*tensors, enable_gqa=True, **settings)


def test_the_call_takes_each_frameworks_arrays(arrays):
    rng = np.random.default_rng(0)
    given = normal(rng, 2, 4, 5, 8), normal(rng, 2, 2, 9, 8), normal(rng, 2, 2, 9, 3), normal(rng, 5, 9)
    y, logarithms = strop.attention(*(arrays.shuffled(rng, each) for each in given), return_log_sum_exp=True)
    q, k, v, mask = map(torch.from_numpy, given)
    assert_close(arrays.get(y), exact(q, k, v, mask))
    assert_close(arrays.get(logarithms), (q @ k.repeat_interleave(2, 1).mT / 8**0.5 + mask).logsumexp(-1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("causal", [False, True])
def test_heads_are_read_in_place_from_a_projection_and_as_exactly_as_by_pytorch(device, dtype, causal):
    torch = Arrays("torch", device).module
    torch.manual_seed(0)
    q, k, v = torch.randn(2, 197, 3, 4, 72, device=device, dtype=dtype).permute(2, 0, 3, 1, 4)
    y, expected = strop.attention(q, k, v, causal=causal), exact(q, k, v, is_causal=causal)
    assert y.transpose(1, 2).is_contiguous()
    assert (y.cpu() - expected).norm() <= 2 * (sdpa(q, k, v, is_causal=causal).cpu() - expected).norm()


def paged_cache(device):
    torch.manual_seed(0)
    q = torch.randn(2, 8, 1, 64, device=device, dtype=torch.float16)
    k, v = torch.randn(2, 80, 16, 2, 64, device=device, dtype=torch.float16).transpose(2, 3)
    pages = torch.randperm(80, device=device).view(2, 40)

    def expected(lengths):
        keys, values = (each[pages].transpose(1, 2).flatten(2, 3) for each in (k, v))
        return exact(q, keys, values, (torch.arange(640) < torch.tensor(lengths)[:, None]).view(2, 1, 1, 640))

    return (q, k, v), pages, expected


def test_a_graph_reads_a_paged_cache_at_any_length(device):
    Arrays("torch", device)
    (q, k, v), pages, expected = paged_cache(device)
    inputs = {"q": q, "k": k, "v": v, "pages": pages, "lengths": torch.zeros(2, device=device, dtype=torch.int32)}
    graph = strop.Graph()
    graph.output("y", graph.attention(**{name: graph.input(name, each) for name, each in inputs.items()}))
    plan = graph.build()
    for lengths in [1, 640], [333, 17]:
        inputs["lengths"].copy_(torch.tensor(lengths))
        assert_close(plan(**inputs)["y"].cpu().numpy(), expected(lengths))


def test_one_captured_cuda_graph_serves_every_length():
    Arrays("torch", "cuda")
    operands, pages, expected = paged_cache("cuda")
    held, graph = torch.zeros(2, device="cuda", dtype=torch.int32), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = strop.attention(*operands, causal="bottom_right", lengths=held, pages=pages)
    for lengths in [1, 640], [333, 17], [16, 639]:
        held.copy_(torch.tensor(lengths))
        graph.replay()
        assert_close(y.cpu().numpy(), expected(lengths))


def test_bad_settings_are_refused_by_name():
    x = np.ones((4, 8), np.float32)
    with pytest.raises(ValueError, match=r"causal.*upper"):
        strop.attention(x, x, x, causal="upper")
    with pytest.raises(ValueError, match="window"):
        strop.attention(x, x, x, window=-2)
    with pytest.raises((TypeError, ValueError), match="out must be a pair"):
        strop.attention(x, x, x, return_log_sum_exp=True, out=x.copy())
