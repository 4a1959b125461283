"""`torch.compile`. Inductor is slow to start, so most tests run the rewritten graph without it."""

import copy

import numpy as np
import pytest

import strop
from support import Arrays

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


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
        return self.head(y.view(y.shape[0], -1))


FUSED = ["conv+batch_norm+relu", "conv+batch_norm", "conv+batch_norm+add+relu", "conv+relu6+add", "linear+gelu+dropout"]


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def net(device):
    Arrays("torch", device)
    return Net().to(device).eval()


@pytest.fixture
def without_inductor(monkeypatch):
    monkeypatch.setattr("torch._inductor.compile", lambda module, *_: module.forward)


def images(device, batch=2):
    return torch.randn(batch, 3, 8, 8, device=device)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def taken():
    return list(strop.torch.reports()[-1].taken.values())


@torch.no_grad()
def test_inference_follows_the_batch_size_and_the_weights(net, device):
    compiled = torch.compile(net, backend="strop", dynamic=True, fullgraph=True)
    for batch in (2, 5, 7):
        x = images(device, batch)
        assert_close(compiled(x), net(x))
    assert taken() == FUSED
    assert "Strop took 5 of 5" in str(strop.torch.reports()[-1])

    with torch.compiler.set_stance("fail_on_recompile"):
        net.load_state_dict(Net().state_dict())
        assert_close(compiled(x), net(x))
        net.main[1].running_mean.data += 1  # This leaves no mark on the tensor's version.
        assert_close(compiled(x), net(x))


def test_training(net, device):
    model, twin, x = net.train(), copy.deepcopy(net), images(device)
    compiled = torch.compile(model, backend="strop", fullgraph=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled(x).square().sum().backward()
    twin(x).square().sum().backward()
    gradients = ([parameter.grad for parameter in each.parameters()] for each in (model, twin))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
    assert_close(model.state_dict(), twin.state_dict())
    assert taken() == ["conv"] * 4 + ["linear"]
    called = {event.name() for event in profile.profiler.kineto_results.events()}
    for name in ("conv", "conv_backward_data", "conv_backward_weight"):
        assert (f"strop::{name}" in called) == strop._options.serves(device, name)


@pytest.mark.usefixtures("without_inductor")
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
    assert_close(torch.compile(net, backend="strop")(x), expected)
    assert taken() == FUSED


@pytest.mark.usefixtures("without_inductor")
@torch.no_grad()
def test_autocast(net, device):
    x = images(device, 16)
    exact = net(x)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = torch.compile(net, backend="strop")(x), net(x)
    assert (ours.dtype, taken()) == (torch.bfloat16, FUSED)
    assert (ours - exact).norm() <= 2 * (theirs - exact).norm()


@pytest.mark.usefixtures("without_inductor")
@torch.inference_mode()
def test_activations_are_converted_once(net, device):
    compiled, x = torch.compile(net.to(memory_format=torch.channels_last).main, backend="strop"), images(device)
    compiled(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        y = compiled(x)
    assert [event.name for event in profile.events()].count("aten::clone") == 1
    assert_close(y, net.main(x))


@pytest.mark.usefixtures("without_inductor")
@torch.no_grad()
def test_tuning(net, device, database):
    with strop.options(budget=1, engines="native"):
        x = images(device)
        assert_close(torch.compile(net.main, backend="strop", options={"tune": True})(x), net.main(x))
    assert len(database.histories(problem="conv")) == 2


@pytest.mark.usefixtures("without_inductor")
@torch.no_grad()
def test_norms_are_folded_in_groups(monkeypatch):
    monkeypatch.setattr("strop.torch._rewrite._NORMS_PER_KERNEL", 2)
    model, x = nn.Sequential(), images("cpu")
    for channels, eps in enumerate((1e-5, 0.5, 1e-5, 1e-5), 3):
        model.extend([nn.Conv2d(channels, channels + 1, 1), nn.BatchNorm2d(channels + 1, eps, momentum=1)])
    model(x)
    assert_close(torch.compile(model.eval(), backend="strop")(x), model(x))
    assert taken() == ["conv+batch_norm"] * 4


@pytest.mark.parametrize(
    ("batch_first", "arguments", "gradients", "layers"),
    [
        (True, {}, False, ["linear", "linear+add"]),
        (True, {}, True, ["linear", "linear"]),
        (True, {"need_weights": True}, False, []),
        (True, {"attn_mask": torch.eye(5)}, False, []),
        (False, {}, False, []),
    ],
)
@pytest.mark.usefixtures("without_inductor")
def test_attentions_projections(batch_first, arguments, gradients, layers):
    attention, x = nn.MultiheadAttention(12, 3, batch_first=batch_first), torch.randn(2, 5, 12)
    nn.init.normal_(attention.in_proj_bias)

    def block(x):
        return attention(x, x, x, **{"need_weights": False, **arguments})[0] + x

    with torch.set_grad_enabled(gradients):
        actual, expected = torch.compile(block, backend="strop", fullgraph=True, dynamic=True)(x), block(x)
    torch.testing.assert_close(actual, expected, check_stride=True)
    assert taken() == layers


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


def result_is_read_twice(x, w):
    y = F.conv2d(x, w)
    return y.relu(), y + y


@pytest.mark.parametrize(
    ("function", "layers"),
    [
        (input_changes_before_the_activation, ["conv"]),
        (result_changes_through_a_view, ["conv", "conv"]),
        (result_is_added_into_the_input, ["conv"]),
        (result_is_read_twice, ["conv"]),
        (lambda x, w: torch.add(F.conv2d(x, w), x, alpha=2), ["conv"]),
        (lambda x, w: F.conv2d(x, w) + 1, ["conv"]),
        (lambda x, w: F.hardtanh(F.conv2d(x, w)), ["conv"]),
        (lambda x, w: F.leaky_relu(F.conv_transpose2d(x, w, stride=2), 0.3), ["conv_transpose+leaky_relu"]),
        (lambda x, w: F.conv1d(x[:, :, 0], w[:, :, 0]).sigmoid().relu(), ["conv+sigmoid"]),
        (lambda x, w: F.linear(x, w.view(4, 4)).relu() + x, ["linear+relu"]),
        (lambda x, w: F.silu(x + F.linear(x, w.view(4, 4))), ["linear+add+silu"]),
        (lambda x, w: F.conv2d(x.double(), w.double()), []),
        (lambda x, w: F.conv2d(x[0], w), []),
    ],
)
@pytest.mark.usefixtures("without_inductor")
def test_rewriting_keeps_the_meaning(function, layers):
    ours, w = torch.randn(2, 4, 3, 4), torch.randn(4, 4, 1, 1)
    theirs = ours.clone()
    actual, expected = torch.compile(function, backend="strop", fullgraph=True)(ours, w), function(theirs, w)
    torch.testing.assert_close((actual, ours), (expected, theirs), check_stride=True)
    assert taken() == layers


@pytest.mark.usefixtures("without_inductor")
def test_what_a_device_does_not_serve_is_left(monkeypatch):
    monkeypatch.setattr("strop.torch._layers.serves", lambda _, operation: operation != "conv_transpose")
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ConvTranspose2d(4, 4, 3)), images("cpu")
    assert_close(torch.compile(model, backend="strop")(x), model(x))
    assert list(strop.torch.reports()[-1].left.values()) == ["cpu has no family for conv_transpose"]
