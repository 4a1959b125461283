"""Seeded random graphs over every kind of node, beside PyTorch in f64."""

import itertools
import math
import operator
import os
from typing import NamedTuple

import numpy as np
import pytest

import strop

torch = pytest.importorskip("torch")
functional = torch.nn.functional

ROUNDS = int(os.environ.get("STROP_TEST_GRAPHS", "0"))


class Value(NamedTuple):
    node: object
    wanted: object

    @property
    def shape(self):
        return tuple(self.wanted.shape)


class RandomGraph:
    """Every value is an image in f32, so that any move can follow any other. Comparisons read the graph's inputs."""

    def __init__(self, seed, device):
        self.rng, self.device, self.graph = np.random.default_rng(seed), device, strop.Graph()
        self.inputs, self.constants = {}, {}
        self.values = [self.given((self.pick(1, 2), self.pick(4, 8), self.pick(2, 4), self.pick(4, 8)), constant=False)]
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for _ in range(self.rng.integers(2, 9)):
            x = self.values[-1] if self.rng.integers(4) else self.pick(*self.values)
            if x.wanted.numel() < 4000:
                self.values.append(Value(*self.pick(*moves)(x)))
        places = {len(self.values) - 1, *self.rng.integers(1, len(self.values), 2).tolist()[: self.pick(0, 1, 2)]}
        self.outputs = {f"y{at}": self.values[at] for at in places}
        for name, value in self.outputs.items():
            self.graph.output(name, value.node, layout=self.pick(None, None, "row_major", "channels_last"))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def declare(self, array, constant):
        name, order = f"t{len(self.inputs) + len(self.constants)}", self.rng.permutation(array.ndim).tolist()
        order = self.pick(order, sorted(order), sorted(order))
        tensor = torch.from_numpy(array.transpose(order).copy()).to(self.device).permute(np.argsort(order).tolist())
        constant = self.pick(True, True, False) if constant is None else constant
        (self.constants if constant else self.inputs)[name] = tensor
        node = (self.graph.constant if constant else self.graph.input)(name, tensor)
        return Value(node, tensor.cpu().double() if tensor.is_floating_point() else tensor.cpu())

    def given(self, shape, scale=1.0, constant=None):
        return self.declare((self.rng.standard_normal(shape) * scale).astype(np.float32), constant)

    def alike(self, x):
        """An earlier value, or a new one that broadcasts."""
        earlier = [each for each in self.values if each.shape == x.shape]
        return self.pick(*earlier) if self.rng.integers(2) else self.given([self.pick(size, 1) for size in x.shape])

    def both(self, step, *values):
        """`step` takes a function that applies any other by its name."""
        theirs = {"select": torch.where, "silu": functional.silu, "gelu": functional.gelu, "equal": torch.eq}
        return (
            step(self.graph.elementwise, *(each.node for each in values)),
            step(
                lambda name, *given: (theirs.get(name) or getattr(torch, name))(*given),
                *(each.wanted for each in values),
            ),
        )

    def move_arithmetic(self, x):
        step = self.pick(
            lambda f, x, y: x + y,
            lambda f, x, y: f("tanh", x) * y,
            lambda f, x, y: f("relu", x) - f("sigmoid", y) / 3,
            lambda f, x, y: f("sin", x) * f("cos", -y) + f("erf", x) * y,
            lambda f, x, y: f("log", x**2 + 0.5) + f("exp", -f("abs", y)),
            lambda f, x, y: f("minimum", f("maximum", x, y), f("sqrt", f("abs", y) + 1)),
            lambda f, x, y: f("clamp", x, -0.5, 2) * f("rsqrt", y * y + 1),
            lambda f, x, y: 0.5 * x * (1 + f("erf", x / math.sqrt(2))) + y,
            lambda f, x, y: x * f("sigmoid", x),
        )
        return self.both(step, x, self.alike(x))

    def move_selection(self, x):
        a, b = (
            self.declare(self.rng.integers(-3, 4, x.shape[-2:]).astype(self.pick("i1", "i8", "f4")), None) for _ in "ab"
        )
        compare = self.pick(operator.lt, operator.le, operator.gt, operator.ge)
        logic, test = self.pick("logical_and", "logical_or", "logical_xor"), self.pick("equal", "not_equal")

        def step(f, x, y, a, b):
            return f("select", f(logic, compare(a, b), f("logical_not", f(test, a * b, a))), x, y + a)

        return self.both(step, x, self.alike(x), a, b)

    def move_positions(self, x):
        flags = self.declare(self.rng.integers(0, 2, x.shape[-1]).astype(bool), None)
        counted = self.graph.cumsum(flags.node) + self.graph.range(x.shape[-1], -4, 3) // 2 % 3
        wanted = flags.wanted.cumsum(0) + (torch.arange(x.shape[-1]) * 3 - 4) // 2 % 3
        return x.node + self.graph.cast(counted, "float32") / 4, x.wanted + wanted / 4

    def move_convolution(self, x):
        taps, filters, pad = self.pick(1, 3), self.pick(4, 8, x.shape[1]), self.pick(0, 1)
        if self.pick(True, False):
            x = Value(*self.pick(self.move_padding, self.move_upsampling, self.move_excitation)(x))
        w, b = (
            self.given((filters, x.shape[1], taps, taps), 1 / taps / math.sqrt(x.shape[1])),
            self.given((filters, 1, 1)),
        )
        if self.pick(True, False, False, False):
            turned = self.graph.transpose(w.node, (1, 0, 2, 3))
            return self.graph.conv_transpose(x.node, turned), functional.conv_transpose2d(
                x.wanted, w.wanted.transpose(0, 1)
            )
        pad = max(pad, taps // 2)
        return self.graph.conv(x.node, w.node, padding=pad) + b.node, functional.conv2d(
            x.wanted, w.wanted, padding=pad
        ) + b.wanted

    def move_second_convolution(self, x):
        self.values.append(x := Value(*self.move_convolution(x)))
        return self.move_convolution(Value(*self.pick(self.move_norm, self.move_arithmetic, self.move_pooling)(x)))

    def move_excitation(self, x):
        mean = self.graph.pool(x.node, "average", size=1)
        return x.node * self.graph.elementwise("sigmoid", mean), x.wanted * x.wanted.mean(
            (2, 3), keepdim=True
        ).sigmoid()

    def linear(self, x, columns):
        w, shape = self.given((x.shape[-1], columns), 1 / math.sqrt(x.shape[-1])), (*x.shape[:-1], columns)
        flat = self.pick(True, False)
        node, wanted = (self.graph.reshape(x.node, (-1, x.shape[-1])) if flat else x.node) @ w.node, x.wanted @ w.wanted
        if self.pick(True, False):
            b = self.given(self.pick((columns,), (1, columns)))
            node, wanted = node + b.node, wanted + b.wanted
        return Value(self.graph.reshape(node, shape) if flat else node, wanted)

    def move_linear(self, x):
        return self.linear(x, self.pick(3, 8, x.shape[-1]))

    def move_gate(self, x):
        columns = self.pick(3, 4, 8)
        if self.pick(True, False):
            halves = [self.linear(x, columns), self.linear(x, columns)]
        else:
            whole = self.linear(x, 2 * columns)
            halves = list(map(Value, self.graph.split(whole.node, (columns, columns), -1), whole.wanted.chunk(2, -1)))
        function = self.pick("silu", "gelu", "relu")
        return self.both(lambda f, a, b: f(function, a) * b, *halves[:: self.pick(1, -1)])

    def move_attention(self, x):
        q, k, v = (self.linear(x, 4) for _ in range(3))
        scores = self.graph.softmax(q.node @ self.graph.transpose(k.node, (0, 1, 3, 2)) / 8)
        return scores @ v.node, (q.wanted @ k.wanted.mT / 8).softmax(-1) @ v.wanted

    def move_norm(self, x):
        groups, w = self.pick(1, x.shape[1], math.gcd(x.shape[1], 2)), self.given(x.shape[-1:])
        scale, bias, mean, spread = (self.given(x.shape[1:2]) for _ in range(4))
        vectors = [scale, bias, mean, Value(spread.node * spread.node + 1, spread.wanted**2 + 1)]
        per_channel = [each.wanted[:, None, None] for each in vectors]
        return self.pick(
            lambda: (
                self.graph.layer_norm(x.node, w.node, eps=0.1),
                functional.layer_norm(x.wanted, w.shape, w.wanted, eps=0.1),
            ),
            lambda: (self.graph.rms_norm(x.node, eps=0.1), functional.rms_norm(x.wanted, w.shape, eps=0.1)),
            lambda: (
                self.graph.group_norm(x.node, groups, eps=0.1),
                torch.group_norm(x.wanted.contiguous(), groups, eps=0.1),
            ),
            lambda: (self.graph.softmax(x.node, 1, log=True), x.wanted.log_softmax(1)),
            lambda: (
                self.graph.batch_norm(x.node, *(each.node for each in vectors), epsilon=0),
                (x.wanted - per_channel[2]) / per_channel[3].sqrt() * per_channel[0] + per_channel[1],
            ),
        )()

    def move_spelt_norm(self, x):
        axes = self.pick((3,), (1,), (2, 3), (1, 2))
        centred = (
            x.node - self.graph.reduce(x.node, "mean", axes, keep_dims=True) if (centres := self.pick(0, 1)) else x.node
        )
        wanted = x.wanted - centres * x.wanted.mean(axes, keepdim=True)
        spread = self.graph.reduce(centred**2, "mean", axes, keep_dims=True) + 0.1
        return centred / self.graph.elementwise("sqrt", spread), wanted / (
            wanted.square().mean(axes, keepdim=True) + 0.1
        ).sqrt()

    def move_reduction(self, x):
        axis = self.pick(0, 1, 2, 3)
        name, theirs = self.pick(("sum", torch.sum), ("max", torch.amax), ("norm", torch.linalg.vector_norm))
        if self.pick(True, False):
            return self.graph.cumsum(x.node, axis) / 2, x.wanted.cumsum(axis) / 2
        return self.graph.reduce(x.node, name, axis, keep_dims=True) / 2, theirs(x.wanted, dim=axis, keepdim=True) / 2

    def move_pooling(self, x):
        if self.pick(True, False):
            return self.graph.resize(x.node, 4, "linear"), functional.interpolate(x.wanted, 4, mode="bilinear")
        return self.graph.pool(x.node, "max", 3, stride=2, padding=1), functional.max_pool2d(x.wanted, 3, 2, 1)

    def move_upsampling(self, x):
        down, across = self.pick(1, 2), self.pick(2, 3)
        node = self.graph.resize(x.node, (x.shape[2] * down, x.shape[3] * across))
        return node, x.wanted.repeat_interleave(down, 2).repeat_interleave(across, 3)

    def move_padding(self, x):
        mode, amounts = (
            self.pick("constant", "constant", "reflect", "edge", "wrap"),
            self.rng.integers(0, 3, (2, 2)).tolist(),
        )
        wanted = np.pad(x.wanted.numpy(), [(0, 0), (0, 0), *zip(*amounts, strict=True)], mode)
        return self.graph.pad(x.node, *amounts, mode=mode), torch.from_numpy(wanted)

    def move_indexing(self, x):
        axis, scores = self.pick(0, 1, 2, 3), self.given(x.shape)
        count = self.pick(1, x.shape[axis])
        rows = self.declare(self.rng.permutation(x.shape[axis])[:count], None)
        updates = self.given([count if dim == axis else size for dim, size in enumerate(x.shape)])
        return self.pick(
            lambda: (self.graph.gather(x.node, rows.node, axis), x.wanted.index_select(axis, rows.wanted)),
            lambda: (
                self.graph.scatter(x.node, rows.node, updates.node, axis),
                x.wanted.index_copy(axis, rows.wanted, updates.wanted),
            ),
            lambda: (
                self.graph.gather(x.node, self.graph.argmax(scores.node, axis, keep_dims=True), axis, elements=True),
                x.wanted.gather(axis, scores.wanted.argmax(axis, keepdim=True)),
            ),
        )()

    def move_view(self, x):
        axis, order, shift = self.pick(0, 1, 2, 3), self.rng.permutation(4).tolist(), self.pick(-9, -1, 0, 2)
        shape, other = [x.shape[dim] for dim in order], self.alike(x)
        return self.pick(
            lambda: (self.graph.transpose(x.node, order), x.wanted.permute(order)),
            lambda: (self.graph.reshape(x.node, shape), x.wanted.reshape(shape)),
            lambda: (self.graph.flip(x.node, axis), x.wanted.flip(axis)),
            lambda: (self.graph.slice(x.node, 3, 0, None, 2), x.wanted[..., ::2]),
            lambda: (self.graph.roll(x.node, (shift, 1), (axis, 3)), x.wanted.roll((shift, 1), (axis, 3))),
            lambda: (self.graph.triangle(x.node, shift), x.wanted.tril(shift)),
            lambda: (self.graph.triangle(x.node, shift, upper=True), x.wanted.triu(shift)),
            lambda: (
                self.graph.concatenate([x.node, self.graph.expand(other.node, x.shape)], axis),
                torch.cat([x.wanted, other.wanted.expand(x.shape)], axis),
            ),
        )()

    move_second_view = move_view


@pytest.mark.parametrize("part", range(4))
def test_random_graphs_agree_with_pytorch_fused_unfused_and_reloaded(device, part, tmp_path):
    for seed in itertools.islice(itertools.count(part, 4), ROUNDS or (100 if device == "cpu" else 3)):
        case = RandomGraph(seed, device)
        plans = [case.graph.build(), case.graph.build(fuse=False)]
        plans[0].save(tmp_path / "plan.json")
        plans.append(strop.GraphPlan.load(tmp_path / "plan.json", device, case.constants))
        assert plans[2].launches == plans[0].launches
        for plan in plans:
            for name, result in plan(**case.inputs).items():
                wanted = case.outputs[name].wanted
                tolerance = 2e-4 * max(1, float(wanted.abs().max()))
                np.testing.assert_allclose(result.cpu(), wanted, atol=tolerance, err_msg=f"{seed} {plan.explain()}")
