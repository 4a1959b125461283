"""Streams, allocators, graph capture and TF32. All need a GPU."""

import gc
import re

import numpy as np
import pytest

import strop
from support import Arrays, run_python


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


def test_without_cudnn_a_convolution_is_in_f32(torch, database, monkeypatch):
    x, w = torch.ones(2, 32, 8, 8, device="cuda"), torch.ones(32, 32, 3, 3, device="cuda")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with strop.options(select="tune", engines="native", budget=1):
        for enabled, tf32_problems in ((False, 0), (True, 1)):
            monkeypatch.setattr(torch.backends.cudnn, "enabled", enabled)
            strop.torch.conv(x, w)
            assert len(database.histories(problem="tf32")) == tf32_problems


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_tuning_while_an_allocator_holds_the_free_memory(framework, database):
    arrays = Arrays(framework, "cuda")
    module, a = arrays.module, arrays.put(np.ones((4096, 4096), np.float16))
    strop.gemm(a, a)
    if framework == "torch":
        module.empty(module.cuda.mem_get_info()[0] - (32 << 20), dtype=module.uint8, device="cuda")
    else:
        module.empty(module.cuda.Device().mem_info[0] - (32 << 20), np.uint8)
    try:
        with strop.options(select="tune", engines="native", budget=1):
            assert (strop.gemm(a, a) == 4096).all()
    finally:
        module.cuda.empty_cache() if framework == "torch" else module.get_default_memory_pool().free_all_blocks()
    assert [history.records[0].us is not None for history in database.histories()] == [True]


@pytest.mark.parametrize("first_call", ["outside", "inside"])
@pytest.mark.usefixtures("torch")
def test_a_call_in_a_green_context_follows_the_work_on_its_stream(first_call):
    program = """
        import sys, torch, strop
        from torch.cuda.green_contexts import GreenContext

        a = torch.zeros(64, 64, device="cuda", dtype=torch.float16)
        d = torch.zeros_like(a)
        if sys.argv[1] == "outside":
            strop.gemm(a, a, out=d)
        green = GreenContext.create(num_sms=16, device_id=0)
        green.set_context()
        for value in (1, 2, 3):  # Loading a kernel waits for the device, so only later rounds can tell.
            torch.cuda._sleep(200_000_000)  # A kernel on any other stream would still see the last value.
            strop.gemm(a.fill_(value), a, out=d)
            print(*d.cpu().float().unique().tolist())
        green.pop_context()
        print(*strop.gemm(a.fill_(4), a).cpu().float().unique().tolist())
    """
    assert run_python(program, first_call).split() == ["64.0", "256.0", "576.0", "1024.0"]


@pytest.mark.usefixtures("torch")
def test_a_first_vendors_call_under_capture_runs_or_says_why_not():
    program = """
        import torch, strop

        x = torch.ones(2, 8, 8, 16, device="cuda", dtype=torch.float16).permute(0, 3, 1, 2)
        w = torch.ones(16, 3, 3, 16, device="cuda", dtype=torch.float16).permute(0, 3, 1, 2)
        graph, y = torch.cuda.CUDAGraph(), None
        with strop.options(engines="vendor"):
            with torch.cuda.graph(graph):
                x.mul_(2)
                try:
                    y = strop.conv(x, w)
                except strop.UnsupportedError as error:
                    assert "cudnn" in str(error).lower(), error
            graph.replay()  # The capture is sound either way,
            assert (x == 2).all() and (y is None or (y == 288).all())
            assert (strop.conv(x, w) == 288).all()  # and a refusal does not outlast it.
    """
    run_python(program)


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


def test_a_network_launches_one_kernel_for_each_layer(torch):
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
    assert len([name for name in events if not name.startswith(("##", "Torch-Compiled"))]) == len(layers), events


def small_mlp(torch):
    layers = [each for _ in range(5) for each in (torch.nn.Linear(64, 64), torch.nn.Tanh())]
    return torch.nn.Sequential(*layers).cuda(), torch.randn(8, 64, device="cuda")


@pytest.mark.usefixtures("fresh_compiler")
def test_repeated_calls_become_one_launch_and_stay_right(torch):
    from torch_support import plans

    model, x = small_mlp(torch)
    compiled, side = torch.compile(model, backend="strop"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.no_grad(), torch.cuda.stream(side):
        for _ in range(12):
            torch.cuda._sleep(2_000_000)  # A kernel on any other stream would see the last values.
            model[0].weight.data.normal_(0, 0.1)
            torch.testing.assert_close(compiled(x.normal_()), model(x), rtol=1e-4, atol=1e-4)
    assert plans()[0].bundled_runs > 0


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("trains", [False, True])
def test_reduce_overhead(torch, trains):
    model, x = small_mlp(torch)
    compiled = torch.compile(model, backend="strop", mode="reduce-overhead")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]

    def results(call):
        with torch.set_grad_enabled(trains):
            y = call(x)
        return [
            each.clone() for each in (y.detach(), *(torch.autograd.grad(y.sum(), model[0].weight) if trains else ()))
        ]

    for _ in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x.normal_()
        torch.testing.assert_close(results(compiled), results(model), rtol=1e-4, atol=1e-4)
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips
    assert torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False).roots


@pytest.mark.usefixtures("torch")
def test_without_nvrtc_the_backend_leaves_all_to_inductor():
    program = """
        import os
        os.environ["STROP_NVRTC"] = "absent"
        import torch, strop

        layer, x = torch.nn.Linear(8, 8).cuda(), torch.ones(8, 8, device="cuda")
        with torch.no_grad():
            torch.testing.assert_close(torch.compile(layer, backend="strop")(x), layer(x))
        print(strop.torch.reports()[-1])
    """
    assert re.search("took 0 of 1.*left addmm: .*NVRTC", run_python(program), re.DOTALL | re.IGNORECASE)


@pytest.mark.usefixtures("torch")
def test_an_index_out_of_range_ends_the_context_as_in_pytorch():
    program = """
        import torch

        model = torch.nn.Sequential(torch.nn.Embedding(5, 8), torch.nn.Linear(8, 8)).cuda()
        try:
            with torch.no_grad():
                torch.compile(model, backend="strop")(torch.tensor([1, 7], device="cuda")).cpu()
        except RuntimeError as error:
            print(error)
    """
    assert "assert" in run_python(program)
