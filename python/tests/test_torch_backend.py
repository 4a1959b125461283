"""`torch.compile`. Inductor is slow, so most tests have PyTorch's own kernels run what is left to it."""

import copy
import gc
import json
import weakref

import numpy as np
import pytest

import strop
from support import Arrays, run_python

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch_support import assert_same, compiled, plans, report, taken  # noqa: E402

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Net(nn.Module):
    """A residual block with a projection, a depthwise layer and a head."""

    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.Conv2d(8, 16, 1, 2),
            nn.BatchNorm2d(16),
        )
        self.projection = nn.Sequential(nn.Conv2d(3, 16, 1, 2, bias=False), nn.BatchNorm2d(16, affine=False))
        self.depthwise = nn.Sequential(nn.Conv2d(16, 16, 3, padding="same", groups=16), nn.ReLU6(inplace=True))
        self.head = nn.Sequential(nn.Linear(256, 12), nn.GELU(), nn.Dropout(0))
        for name, vector in self.state_dict().items():
            if vector.dim() == 1:
                vector.uniform_(0.5 if name.endswith("var") else -1, 1)

    def forward(self, x):
        y = self.main(x)
        y += self.projection(x)
        y = F.relu(y, inplace=True)
        y = y + self.depthwise(y)
        return self.head(y.reshape(y.shape[0], -1))


FUSED = ["conv+batch_norm+relu", "conv+batch_norm", "conv+batch_norm+add+relu", "conv+relu6+add", "linear+gelu"]


@pytest.fixture
def net(device):
    Arrays("torch", device)
    return Net().to(device).eval()


def images(device, batch=2):
    return torch.randn(batch, 3, 8, 8, device=device)


@torch.no_grad()
def test_inference_follows_the_batch_size_and_the_weights(net, device):
    model = compiled(net, dynamic=True)
    for batch in (2, 5, 7, 5):
        x = images(device, batch)
        assert_same(model(x), net(x))
    assert (taken(), report().left, report().regions, len(plans())) == (FUSED, {}, 1, 3)
    assert "Strop took 5 of 5" in str(report())

    with torch.compiler.set_stance("fail_on_recompile"):
        net.load_state_dict(Net().state_dict())
        assert_same(model(x), net(x))
        net.main[1].running_mean.data += 1  # This leaves no mark on the tensor's version.
        net.head[0].weight.data = net.head[0].weight * 2
        assert_same(model(x), net(x))


@torch.no_grad()
def test_plans_are_bounded(monkeypatch):
    monkeypatch.setattr("strop.torch._region._MOST_PLANS", 0)
    monkeypatch.setattr("strop.torch._region._FEWEST_PLANS", 4)
    layer = nn.Linear(3, 3)
    model = compiled(layer, dynamic=True)
    for rows in (*range(2, 12), 2):
        assert_same(model(x := torch.randn(rows, 3)), layer(x))
    assert len(plans()) == 4


@pytest.mark.parametrize("by", ["option", "inductor"])
@torch.no_grad()
def test_frozen_weights_are_prepared_once_and_go_with_their_model(device, by):
    Arrays("torch", device)
    x = images(device)
    with torch._inductor.config.patch(freezing=by == "inductor"):
        for count in (1, 2):
            nets = [Net().to(device).eval() for _ in range(count)]
            for net in nets:
                assert_same(compiled(net, options={"frozen": True} if by == "option" else None)(x), net(x))
    assert taken() == FUSED
    before = net(x)
    net.main[1].running_var *= 4
    with torch._inductor.config.patch(freezing=by == "inductor"):
        assert_same(compiled(net, options={"frozen": True} if by == "option" else None)(x), before)
    if by == "option":  # Dynamo itself holds a model that Inductor freezes.
        weight = weakref.ref(net.head[0].weight.untyped_storage())
        del net, nets
        gc.collect()
        assert (weight(), plans()) == (None, [])


@torch.no_grad()
def test_a_buffer_that_the_model_writes_is_not_frozen():
    class Counter(nn.Linear):
        def forward(self, x):
            self.total += super().forward(x)
            return self.total * 2

    ours = Counter(3, 3)
    ours.register_buffer("total", torch.zeros(3))
    theirs, model, x = copy.deepcopy(ours), compiled(ours, options={"frozen": True}), torch.randn(3)
    for _ in range(3):
        assert_same(model(x), theirs(x))


@pytest.mark.parametrize("autocast", [False, True])
def test_training(net, device, autocast, request):
    if autocast:
        request.getfixturevalue("without_inductor")
    model, twin, exact, x = net.train(), copy.deepcopy(net), copy.deepcopy(net), images(device, 8).requires_grad_()

    def gradients(call, weights, autocast):
        with torch.autocast(device, torch.bfloat16, autocast):
            loss = call(x).float().square().sum()
        return torch.autograd.grad(loss, [x, *weights.parameters()])

    ours, theirs = gradients(compiled(model), model, autocast), gradients(twin, twin, autocast)
    assert [each.stride() for each in ours[:2]] == [each.stride() for each in theirs[:2]]
    if autocast:
        flat = [torch.cat([x.flatten() for x in each]) for each in (ours, theirs, gradients(exact, exact, False))]
        assert (flat[0] - flat[2]).norm() <= 2 * (flat[1] - flat[2]).norm()
    else:
        torch.testing.assert_close((ours, model.state_dict()), (theirs, twin.state_dict()), rtol=1e-3, atol=1e-3)
    assert report().products_left == []
    assert sum("conv_backward_data" in each and "conv_backward_weight" in each for each in taken()) == 4


@pytest.mark.usefixtures("without_inductor")
def test_hooks_and_distributed_training(tmp_path):
    class Layers(nn.Sequential):
        def forward(self, x):  # Dynamo may pass over PyTorch's own.
            return super().forward(x)

    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        model = Layers(nn.Linear(600, 600), nn.ReLU(), nn.Linear(600, 600), nn.ReLU(), nn.Linear(600, 2))
        model[0].register_forward_hook(lambda _module, _inputs, y: y + 1)
        model[2].weight.register_hook(lambda gradient: gradient * 3)
        x = torch.randn(4, 600)
        expected = torch.autograd.grad(model(x).sum(), model.parameters())
        wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
        torch.compile(wrapped, backend="strop")(x).sum().backward()
        torch.testing.assert_close(tuple(each.grad for each in model.parameters()), expected)
        assert sum(len(each.taken) for each in strop.torch.reports()) == 3 * 3 - 1
    finally:
        torch.distributed.destroy_process_group()


def test_a_second_process_finds_pytorchs_caches_and_the_report(tmp_path):
    program = """
        import json, os, sys
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = sys.argv[1]
        import torch, strop
        layer, x = torch.nn.Linear(4, 4), torch.randn(3, 4)
        model = torch.compile(lambda x: layer(x).atan(), backend="strop")
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), layer.weight) for y in (model(x), layer(x).atan())))
        with torch.no_grad():
            torch.testing.assert_close(model(x), layer(x).atan())
        counters = torch._dynamo.utils.counters
        hits = counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"]["fxgraph_cache_miss"]
        print(json.dumps([hits, [(each.taken, each.left) for each in strop.torch.reports()]]))
    """
    (cold, first), (warm, second) = (json.loads(run_python(program, tmp_path)) for _ in range(2))
    assert (cold, warm) == ([0, 3], [1, 0])
    assert first == second
    assert first[1] == [{"addmm": "linear"}, {"atan": "Strop has no atan"}]


def test_inductor_is_not_started_without_need():
    program = """
        import sys, torch
        with torch.no_grad():
            torch.compile(torch.nn.Linear(4, 4), backend="strop")(torch.ones(4))
        print("torch._inductor.compile_fx" in sys.modules)
    """
    assert run_python(program) == "False\n"


@torch.no_grad()
def test_weights_that_are_mapped_from_a_file_at_an_odd_offset(tmp_path):
    net, x = Net().eval(), images("cpu")
    weights = {name: tensor for name, tensor in net.state_dict().items() if tensor.is_floating_point()}
    path = tmp_path / "weights"
    path.write_bytes(b"{}" + b"".join(tensor.numpy().tobytes() for tensor in weights.values()))
    parts = torch.from_numpy(np.memmap(path, np.float32, "c", offset=2)).split([w.numel() for w in weights.values()])
    mapped = {name: part.view_as(tensor) for (name, tensor), part in zip(weights.items(), parts, strict=True)}
    expected = net(x)
    net.load_state_dict(mapped, strict=False, assign=True)
    assert {parameter.data_ptr() % 4 for parameter in net.parameters()} == {2}
    for frozen in (False, True):
        assert_same(compiled(net, options={"frozen": frozen})(x), expected)
    assert taken() == FUSED


@torch.inference_mode()
def test_autocast(net, device):
    x = images(device, 16)
    exact = net(x)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = compiled(net)(x), net(x)
    assert (ours.dtype, taken(), report().left) == (torch.bfloat16, FUSED, {})
    assert (ours - exact).norm() <= 2 * (theirs - exact).norm()


@torch.no_grad()
def test_options(net, device, tmp_path):
    x, options = images(device), {"tune": True, "budget": 1, "engines": "native", "database": tmp_path / "own.db"}
    assert_same(compiled(net.main, options=options | {"epilogue_fusion": False})(x), net.main(x))
    assert len(strop.Database(tmp_path / "own.db").histories(problem="conv")) == 2
    for wrong, message in (({"engines": "none"}, "engines is 'none'"), ({"tuned": True}, "tuned")):
        with pytest.raises(Exception, match=message):
            compiled(net.main, options=wrong)(x)


@torch.no_grad()
def test_the_options_of_a_call_count(database):
    layer, x = nn.Linear(8, 8), torch.randn(8, 8)
    model = compiled(layer)
    with strop.options(compile_only=True):
        assert model(x).shape == x.shape
    with strop.options(workspace_limit=0):  # It bounds the kernels, and not what lies between them.
        assert_same(compiled(lambda x: layer(layer(x)))(x), layer(layer(x)))
    assert_same(model(x), layer(x))
    assert not database.histories()
    with strop.options(select="tune", budget=1):
        assert_same(model(x), layer(x))
    assert len(database.histories()) == 1


def renormalised_embedding():
    table = nn.Embedding(5, 4, max_norm=0.5)

    def forward(x):
        before = F.linear(x[0, 0], table.weight)
        return before.relu(), table(torch.tensor([1, 3])), F.linear(x[0, 0], table.weight)

    return forward


def updated_statistics():
    mean, variance, w = torch.zeros(4), torch.ones(4), torch.randn(4, 4, 1, 1)

    def forward(x):
        F.instance_norm(x, mean, variance, momentum=0.5)
        return F.batch_norm(F.conv2d(x, w), mean, variance)

    return forward


@pytest.mark.parametrize("make", [renormalised_embedding, updated_statistics])
@pytest.mark.usefixtures("without_inductor")
@torch.no_grad()
def test_writes_inside_other_operators_keep_their_place(make):
    x, functions = torch.randn(2, 4, 3, 4), []
    for _ in range(2):
        torch.manual_seed(1)
        functions.append(make())
    assert_same(compiled(functions[0])(x), functions[1](x))


def input_changes_before_the_activation(x, w):
    y = F.conv2d(x, w)
    x.mul_(2)
    return y.relu()


def result_changes_through_a_view(x, w):
    y = F.conv2d(x, w)
    y[:, 0].zero_()
    return F.conv2d(y, w)


def result_is_added_into_the_input(x, w):
    x += F.conv2d(x, w)
    return x


def results_are_equal_or_overlap(x, w):
    y = F.conv2d(x, w)
    return y, y[1], y.clone(), F.conv2d(x, w), x.clone(), x[0]


def dual_inside(x, w):
    with torch.autograd.forward_ad.dual_level():
        y = F.conv2d(torch.autograd.forward_ad.make_dual(x, x.cos()), w).tanh()
        return tuple(torch.autograd.forward_ad.unpack_dual(y))


@pytest.mark.parametrize(
    "function",
    [
        input_changes_before_the_activation,
        result_changes_through_a_view,
        result_is_added_into_the_input,
        results_are_equal_or_overlap,
        dual_inside,
        lambda x, w: F.batch_norm(F.conv2d(x, w), x[0, 0, 0], x[1, 0, 0].exp(), w[:1], w[1:2]),
        lambda x, w: F.conv2d(x, w[:1]).squeeze_(1),
        lambda x, w: F.conv2d(x, w).transpose_(1, 2).view(2, 3, 2, 2, 4),
        lambda x, w: F.conv2d(x, w).as_strided((5, 5), (1, 7), 3) * 2,
        lambda x, w: torch.func.grad(lambda w: strop.torch.conv(x, w, activation="silu").sum())(w),
        lambda x, w: F.conv2d(x[:0], w),
        lambda x, w: F.conv2d(x[0], w),
        lambda x, w: F.conv2d(torch._neg_view(x), w),
    ],
)
@pytest.mark.usefixtures("without_inductor")
def test_views_and_writes_keep_their_meaning(function):
    ours, w = torch.randn(2, 4, 3, 4), torch.randn(4, 4, 1, 1)
    theirs = ours.clone()
    assert_same((compiled(function)(ours, w), ours), (function(theirs, w), theirs))


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda x, w: torch.addmm(w[0], x[0], w, beta=2, alpha=3), ["linear"]),
        (lambda x, w: F.silu(x + x @ w), ["linear+add+silu"]),
        (lambda x, w: torch.einsum("bij,bkj->bik", x, x), ["matmul"]),
        (lambda x, w: (x @ x.mT / 2).softmax(-1) @ x, ["matmul+divide+softmax+matmul"] * 2),
        (lambda x, w: F.scaled_dot_product_attention(x, x, x[..., :2], is_causal=True), ["attention"]),
        (
            lambda x, w: F.leaky_relu(F.conv_transpose1d(x, w[:3, :, None], stride=2), 0.3),
            ["conv_transpose+leaky_relu"],
        ),
        (lambda x, w: strop.torch.linear(x, w, w[0], activation="gelu") * 2, ["linear+add+gelu+multiply"]),
    ],
)
def test_every_spelling_of_a_product_is_taken(function, kernels):
    x, w = torch.randn(2, 3, 4), torch.randn(4, 4)
    assert_same(compiled(function)(x, w), function(x, w))
    assert (taken(), report().left) == (kernels, {})


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
@torch.no_grad()
def test_pytorchs_own_transformer_is_one_region(device, batch_first, norm_first):
    Arrays("torch", device)
    layer = nn.TransformerEncoderLayer(16, 2, 24, 0, "gelu", batch_first=batch_first, norm_first=norm_first)
    layer, x = layer.to(device).eval(), torch.randn(5, 5, 16, device=device)
    padding = torch.arange(5, device=device) > torch.arange(5, device=device)[:, None]

    def model(x):
        y = layer(layer(x), src_key_padding_mask=padding)
        return [each.contiguous() for each in layer.self_attn(y, y, y, attn_mask=padding)]  # Its paths differ in that.

    assert_same(compiled(model)(x), model(x))
    assert (report().left, report().regions) == ({}, 1)


@torch.no_grad()
def test_an_exported_module():
    net, x = Net().eval(), images("cpu")
    assert_same(compiled(torch.export.export(net, (x,)).module())(x), net(x))
    assert (taken(), report().left) == (FUSED, {})


@pytest.mark.usefixtures("without_inductor")
def test_the_report_names_all_that_is_left():
    def function(x, w):
        return (x.double() @ w.double()).float(), ((x @ w).relu().sort()[0] * 2) @ w

    x, w = torch.randn(2, 4, 4)
    assert_same(compiled(function)(x, w), function(x, w))
    assert (taken(), report().products_left, report().regions) == (["linear+relu", "linear"], ["mm"], 2)
    assert {name: report().left[name] for name in ("mm", "sort", "mul")} == {
        "mm": "it has a tensor of torch.float64",
        "sort": "Strop has no sort",
        "mul": "Inductor fuses it with its neighbours",
    }
    assert "Strop took 2 of 3" in str(report())


@pytest.mark.usefixtures("without_inductor")
@torch.no_grad()
def test_a_device_that_cannot_compile_is_left_alone(monkeypatch):
    monkeypatch.setattr("strop.torch._survey.obstacle", lambda _: "there is no compiler")
    net, x = Net().eval(), images("cpu")
    assert_same(compiled(net)(x), net(x))
    assert (taken(), [report().left[name] for name in report().products_left]) == ([], ["there is no compiler"] * 5)


@torch.no_grad()
def test_a_key_cache_is_updated_in_place(device):
    Arrays("torch", device)

    def step(x, w, cache, place):
        cache.index_copy_(2, place, x @ w)
        return F.scaled_dot_product_attention(x, cache, cache, (torch.arange(9, device=device) <= place)[None])

    x, w, ours = (torch.randn(shape, device=device) for shape in ((1, 2, 1, 8), (8, 8), (1, 2, 9, 8)))
    theirs, model = ours.clone(), compiled(step)
    for place in torch.tensor([[2], [7]], device=device):
        assert_same((model(x, w, ours, place), ours), (step(x, w, theirs, place), theirs))
    (region,) = strop.torch._region.regions.values()
    assert [output.updates is not None for output in region.listing.outputs] == [True, False]


@torch.no_grad()
def test_an_index_out_of_range_is_an_error():
    with pytest.raises(ValueError, match="the index 7 is out of range for a size of 5"):
        compiled(nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 4)))(torch.tensor([1, 7]))
