"""Streams, allocators, graph capture and TF32. All need a GPU."""

import gc

import numpy as np
import pytest

import strop
from support import Arrays


@pytest.fixture
def torch():
    return Arrays("torch", "cuda").module


def test_pytorchs_stream_and_allocator(torch):
    a = torch.zeros(64, 64, device="cuda")
    strop.gemm(a, a)
    torch.cuda.synchronize()
    gc.collect()  # What earlier tests left must not be freed midway.
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # A kernel on any other stream would still see zeros.
        d = strop.gemm(a.fill_(1), a)
        assert torch.cuda.memory_allocated() == before + d.nbytes
        assert (d == 64).all()


def test_cupys_stream_under_capture():
    cupy = Arrays("cupy", "cuda").module
    a, d = cupy.ones((64, 64), np.float32), cupy.zeros((64, 64), np.float32)
    strop.gemm(a, a)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        strop.gemm(a, a, out=d)
        graph = stream.end_capture()
        assert not d.any()
        graph.launch(stream)
        assert (d == 64).all()


def test_devices_must_agree(torch):
    with pytest.raises(ValueError, match="gemm: b is on cpu, but a is on cuda:0"):
        strop.gemm(torch.ones(2, 2, device="cuda"), torch.ones(2, 2))


def test_a_first_call_under_capture_does_not_tune(torch, database):
    a, graph = torch.ones(48, 48, device="cuda", dtype=torch.float16), torch.cuda.CUDAGraph()
    with strop.options(select="tune"), torch.cuda.graph(graph):
        d = strop.gemm(a, a)
    a.fill_(2)
    graph.replay()
    assert (d == 192).all()
    assert database.histories() == []


def test_operators_follow_the_tf32_flags(torch, database):
    x = torch.ones(64, 64, device="cuda")
    with strop.options(select="tune", engines="native", budget=1):
        for precision, tf32_problems in (("highest", 0), ("high", 1), ("highest", 1)):
            torch.set_float32_matmul_precision(precision)
            strop.torch.linear(x, x)
            assert len(database.histories(problem="tf32")) == tf32_problems


def test_a_replay_sees_new_weights(torch):
    def make():
        model = torch.nn.Sequential(torch.nn.Conv2d(16, 16, 3), torch.nn.BatchNorm2d(16), torch.nn.ReLU())
        model[1].running_mean.normal_()
        return model.cuda().half().eval()

    model, x, graph = make(), torch.randn(2, 16, 8, 8, device="cuda").half(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        compiled = torch.compile(model, backend="strop")
        compiled(x)
        with torch.cuda.graph(graph):
            y = compiled(x)
        model.load_state_dict(make().state_dict())
        graph.replay()
        torch.testing.assert_close(y, model(x), rtol=1e-2, atol=1e-2)


def test_a_network_launches_one_kernel_to_fold_and_one_for_each_layer(torch):
    nn = torch.nn
    layers = [nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()) for _ in range(10)]
    model = nn.Sequential(*layers).to("cuda", torch.float16, memory_format=torch.channels_last).eval()
    x = torch.randn(2, 8, 8, 16, device="cuda").half().permute(0, 3, 1, 2)
    with torch.no_grad(), strop.options(workspace_limit=0):
        compiled = torch.compile(model, backend="strop")
        compiled(x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            y = compiled(x)
            torch.cuda.synchronize()
        torch.testing.assert_close(y, model(x), rtol=1e-2, atol=1e-2)
    events = [event.name for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    assert len([name for name in events if not name.startswith(("##", "Torch-Compiled"))]) == 1 + len(layers), events
