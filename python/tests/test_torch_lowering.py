"""ATen's operators against eager mode: one by one, in random programs, and in pretrained models."""

import random

import pytest

import strop
from support import Arrays

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch_support import assert_same, compiled, plans, report, taken  # noqa: E402

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def assigned(x, where, values):
    x = x.clone()
    x[where] = values
    return x


# Each takes floats of 2 x 4 x 5 x 6, and integers of 2 x 5 from -3 to 3.
OPERATORS = {
    "arithmetic": lambda x, i: (1 - x, 3 / x, x.add(x[0], alpha=-2), x**2, x.abs() ** 1.7, 2**x, x.abs().rsqrt(), -x),
    "functions": lambda x, i: (x.exp(), x.log(), x.tanh(), x.erf(), x.sin(), x.cos(), x.sqrt().isnan(), i.sigmoid()),
    "near zero": lambda x, i: ((x * 1e-6).log1p() * 1e6, (x * 1e-6).expm1() * 1e6, x.log1p(), x.expm1()),
    "activations": lambda x, i: [f(x * 4) for f in (F.elu, F.softplus, F.mish, F.hardsigmoid, F.hardswish, F.glu)],
    "limits": lambda x, i: (
        x.log().clamp(-1, 0.5),
        x.log().maximum(x),
        x.clamp_min(x[0]),
        F.hardtanh(x),
        i.clamp(0, 6),
    ),
    "comparisons": lambda x, i: ((x > 0) & ~(x >= 1) | (x == x[0]), i < 0.5, i != 2, x.half() >= x.half()[0], i.bool()),
    "choices": lambda x, i: (x.masked_fill(x < 0, -torch.inf), torch.where(i > 0, i, 0.5), x.tril(1), x.triu()),
    "integers": lambda x, i: (
        i // 2,
        i % 3,
        i / 2,
        i * 2**40 + 1,
        i.byte() - 1,
        i.cumsum(1),
        (i > 0).sum(1),
        i + x[0, 0, :, 0],
    ),
    "types": lambda x, i: (x.half() + x[0, 0], x.bfloat16() * x[0, 0, 0, 0], (x * 9).int(), x.half() * x.bfloat16()),
    "views": lambda x, i: [each * 2 for each in (x.mT[..., 1::2], x[:, -1, None], *x.split([1, 3], 1), *x.chunk(2, 2))],
    "moves": lambda x, i: (x.flip(1, 3), x.roll((1, -2), (2, 3)), x.roll(7), i.repeat(2, 1, 3), F.pixel_shuffle(x, 2)),
    "joins": lambda x, i: (torch.cat([x, x[:, :0], x.half()], 1), torch.stack([i, i], -1), x.mT.flatten(1)),
    "assignments": lambda x, i: (
        assigned(x, (..., slice(1, 3)), 2),
        assigned(x, 1, x[0]),
        assigned(x, (..., slice(1, None, 2)), x[..., :1]),
        assigned(x, (slice(None), i[0, :1]), 1.5),
    ),
    "lookups": lambda x, i: (
        x[:, i],
        F.embedding(i.abs(), x[0, 0]),
        x.index_select(3, i[0].abs()),
        x[0, 0].gather(1, i.abs()),
        x[[0, 1], [3, -2]],
    ),
    "padding": lambda x, i: (
        [F.pad(x, (1, 2, 0, 3), mode) for mode in ("reflect", "replicate", "circular")] + [F.pad(x, (-1, 2), value=3)]
    ),
    "reductions": lambda x, i: (
        x.sum(),
        x.mean((0, 2)),
        x.amax(1, True),
        x.min(),
        *x.max(-1),
        x.argmax(),
        x.norm(dim=2),
        (x > 1).any(1),
        x.var(1),
        x.std((2, 3), correction=0),
        x.cumsum(2),
    ),
    "norms": lambda x, i: (
        F.layer_norm(x, (5, 6), x[0, 0]),
        F.rms_norm(x, (6,), x[0, 0, 0]),
        F.group_norm(x, 2, x[0, :, 0, 0]),
        F.instance_norm(x, weight=x[0, :, 0, 0], bias=x[1, :, 0, 0]),
        F.normalize(x),
        x.softmax(1),
        x.log_softmax(-1),
    ),
    "pooling": lambda x, i: (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x[0], 2, 1, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (2, 4)),
        F.adaptive_max_pool2d(x, 1),
        F.max_pool1d(x[0], 2),
        F.avg_pool3d(x[None], 2),
    ),
    "resizing": lambda x, i: (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (7, 4), mode="bilinear"),
        F.interpolate(x[0], 9, mode="linear", align_corners=True),
        F.interpolate(x[None], (3, 7, 8), mode="nearest-exact"),
    ),
    "constants": lambda x, i: (
        x + torch.arange(6, device=x.device).sin(),
        x * torch.tensor([2.0], device=x.device),
        torch.ones_like(x) + x,
        x.new_zeros(6) - i[0, 0],
    ),
    "attention": lambda x, i: (
        F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], enable_gqa=True, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, (i > -3)[:, None, None], scale=0.3),
        F.scaled_dot_product_attention(
            x[..., :2, :], x, x, torch.ones(2, 5, dtype=torch.bool, device=x.device).tril(3)
        ),
        F.scaled_dot_product_attention(x[0], x[1], x[1], x[0, ..., :5]),
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(device, name):
    Arrays("torch", device)

    def function(x, i):
        return OPERATORS[name](x, i), x[0, 0] @ x[0, 0].T  # Without a product, the graph would go to Inductor.

    x, i = torch.randn(2, 4, 5, 6, device=device), torch.randint(-3, 4, (2, 5), device=device)
    assert_same(compiled(function)(x, i), function(x, i), rtol=8e-3 if name == "types" else 1e-4, atol=1e-5)
    assert (report().left, report().regions) == ({}, 1)


@pytest.mark.usefixtures("without_inductor")
def test_sizes_that_a_graph_cannot_express_are_left_to_pytorch():
    def function(x, w):
        return F.interpolate(F.conv1d(x, w), scale_factor=1.5)

    model, w = compiled(function, dynamic=True), torch.randn(3, 3, 1)
    for length in (4, 7, 10):
        assert_same(model(x := torch.randn(2, 3, length), w), function(x, w))


@pytest.mark.usefixtures("without_inductor")
def test_a_float_is_a_number_until_it_changes():
    def function(x, factor):
        return (x @ x.T) * factor

    model, x = compiled(function, dynamic=True), torch.randn(3, 4)
    for factor in (0.5, 0.5, 2.5, 3.5, 4.5):
        assert_same(model(x, factor), function(x, factor))
    assert [bool(each.left) for each in strop.torch.reports()] == [False, True]


def test_constants_and_symbolic_sizes_pass_through_inductor(monkeypatch):
    monkeypatch.setattr("strop.torch._survey._MOST_LITERAL", 4)

    def function(x, w):
        y = torch.cat([torch.tensor([]), x @ w]).atan() + torch.tensor([1.0, 2, 3, 4, 5])[:4]
        return (y * torch.tensor([1.0, 2, 3, 4, 5])[1:5]) @ w + x.shape[0]

    model, w = compiled(function, dynamic=True), torch.randn(4, 4)
    for rows in (3, 7):
        assert_same(model(x := torch.randn(rows, 4), w), function(x, w))


# Each keeps the shape 4 x 4 x 4 x 4. `a` and `b` are earlier values, which may share memory.
STATEMENTS = [
    "F.conv2d({a}, w, padding=1)",
    "F.conv2d({a}, w.transpose(0, 1), w[0, :, 0, 0], padding=1).relu_()",
    "F.linear({a}, w[..., 0, 0])",
    "{a} @ {b} / 4",
    "F.batch_norm({a}.contiguous(), w[1, :, 0, 0], w[2, :, 0, 0].exp())",  # Of others, PyTorch traces wrong strides.
    "F.layer_norm({a}, (4,))",
    "{a} + {b}",
    "{a}.atan()",
    "{a}.clone()",
    "{a}.contiguous()",
    "{a}.permute(0, 3, 1, 2)",
    "{a}.mT",
    "{a}.reshape(8, 32).T.reshape(4, 4, 4, 4)",
    "torch.cat([{a}[:, :1], {b}[:, 1:]], 1)",
    "{a}.tanh_()",
    "{a}.add_({b}.clone(), alpha=0.5)",
    "({a}[1:3, :, ::2].mul_(-0.5), {a})[1]",
    "({a}[:, 2].copy_({b}[0].clone()), {b})[1]",
    "(w.mul_(0.9), {a})[1]",
]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.usefixtures("without_inductor")
def test_random_programs(seed):
    dice, lines = random.Random(seed), ["def program(v0, w):"]
    for count in range(1, 13):
        a, b = (f"v{dice.randrange(max(count - 3, 0), count)}" for _ in range(2))
        lines.append(f"    v{count} = {dice.choice(STATEMENTS).format(a=a, b=b)}")
    lines.append(f"    return v{dice.randrange(12)}, v{dice.randrange(12)}, v12")
    exec("\n".join(lines), scope := {"F": F, "torch": torch, "__name__": __name__})
    ours = torch.randn(4, 4, 4, 4).permute(dice.choice([(0, 1, 2, 3), (0, 3, 1, 2)])), torch.randn(4, 4, 3, 3) / 6
    theirs = [each.clone() for each in ours]
    assert_same((compiled(scope["program"])(*ours), *ours), (scope["program"](*theirs), *theirs), atol=1e-3)


def pretrained(kind, name):
    transformers = pytest.importorskip("transformers")
    return getattr(transformers, kind).from_pretrained(name).eval()


@torch.no_grad()
def test_a_pretrained_encoder_is_one_region():
    model = pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
    tokens, mask = torch.randint(1000, 9000, (2, 12)), (torch.arange(12) < torch.tensor([[12], [7]])).long()
    assert_same(compiled(model)(tokens, mask).to_tuple(), model(tokens, mask).to_tuple())
    assert (len(taken()), report().left, report().regions) == (6 * 7 + 1, {}, 1)


@torch.no_grad()
def test_a_pretrained_resnet_is_one_region():
    model, x = pretrained("AutoModelForImageClassification", "microsoft/resnet-50"), torch.randn(1, 3, 96, 96)
    assert_same(compiled(model)(x).logits, model(x).logits)
    assert (len(taken()), report().left, report().regions) == (54, {}, 1)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@torch.no_grad()
def test_a_pretrained_decoder_generates_the_same_text(cache):
    model = pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    del model.transformer.h[2:]
    model.config.n_layer = 2
    prompt = torch.tensor([[464, 3139, 286, 4881, 318]])
    settings = {"max_new_tokens": 12, "cache_implementation": cache, "output_logits": True, "disable_compile": True}

    def generate():
        return model.generate(prompt, return_dict_in_generate=True, pad_token_id=0, **settings).logits

    expected, first = generate(), len(strop.torch.reports())
    model.forward = compiled(model.forward)
    torch.testing.assert_close(generate(), expected, rtol=1e-4, atol=1e-3)
    assert [each.left for each in strop.torch.reports()[first:]] in ([{}] * 2, [{}] * 3)
    assert len(plans()) <= 2 * 12 + 6  # The layers share each length's.
