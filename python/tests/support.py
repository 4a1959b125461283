"""Arrays of each framework, and references in NumPy's doubles."""

import itertools
import math
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import strop
from strop._options import serves

_erf = np.vectorize(math.erf, otypes=[float])

ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}


def require_gpu():
    if "cuda:0" not in strop.devices():
        pytest.skip("there is no GPU")


def require_served(operation, device):
    if not serves(device, operation):
        pytest.skip(f"{device} has no family for {operation}")


class Arrays:
    """Moves arrays between NumPy and one framework."""

    def __init__(self, framework, device):
        if device == "cuda":
            require_gpu()
        self.module = pytest.importorskip(framework)
        self.framework, self.device = framework, device
        if framework == "torch" and device == "cuda" and not self.module.cuda.is_available():
            pytest.skip("this PyTorch is built for the CPU")
        if framework == "torch":
            self.module.backends.cudnn.allow_tf32 = False

    def put(self, array, order=None):
        """`order` lists the dimensions from the outermost in memory. JAX has only one order."""
        if self.framework == "jax":
            return self.module.device_put(array, self.module.devices(self.device)[0])
        order = range(array.ndim) if order is None else order
        stored, back = array.transpose(order).copy(), np.argsort(order).tolist()
        if self.framework == "torch":
            return self.module.from_numpy(stored).to(self.device).permute(back)
        return self.module.asarray(stored).transpose(back)

    def shuffled(self, rng, array):
        return None if array is None else self.put(array, rng.permutation(array.ndim).tolist())

    def get(self, array):
        if self.framework == "torch":
            return array.detach().cpu().numpy()
        return array.get() if self.framework == "cupy" else np.asarray(array)


def normal(rng, *shape, dtype=np.float32):
    return np.asarray(rng.standard_normal(shape), dtype)


def misaligned(array, offset=2):
    """A copy at an odd offset of its buffer, like a tensor that is mapped from a safetensors file."""
    copy = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + offset, np.uint8), offset)
    copy[...] = array
    return copy


def run_python(program, *arguments):
    """Runs a program in a fresh interpreter, and gives what it prints. It must end well."""
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    tolerance = 2e-3 if actual.dtype == np.float16 else 1e-4
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


class Convolution:
    """A convolution's three directions, one tap at a time."""

    def __init__(self, x_shape, w_shape, stride, padding, dilation, groups):
        self.x_shape, self.w_shape, self.groups = x_shape, w_shape, groups
        self.settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        self.pads = [(0, 0), (0, 0), *padding]
        dimensions = zip(x_shape[2:], w_shape[2:], stride, padding, dilation, strict=True)
        pixels = [(size + sum(pad) - (taps - 1) * d - 1) // s + 1 for size, taps, s, pad, d in dimensions]
        self.y_shape = (x_shape[0], w_shape[0], *pixels)

    @classmethod
    def random(cls, rng):
        rank, groups = rng.integers(1, 4), int(rng.integers(1, 4))
        n, c, k = rng.integers(1, 5, 3).tolist()
        taps, stride, dilation = (rng.integers(1, limit, rank).tolist() for limit in (4, 4, 3))
        pixels = [(t - 1) * d + int(rng.integers(1, 6)) for t, d in zip(taps, dilation, strict=True)]
        padding = rng.integers(0, 3, (rank, 2)).tolist()
        return cls((n, c * groups, *pixels), (k * groups, c, *taps), stride, padding, dilation, groups)

    def forward(self, x, w):
        x, y = np.pad(x.astype(float), self.pads), np.zeros(self.y_shape)
        for window, tap, outputs in self._taps():
            y[outputs] += np.einsum("nc...,kc->nk...", x[window], w[tap])
        return y

    def backward_data(self, dy, w):
        dx = np.pad(np.zeros(self.x_shape), self.pads)
        for window, tap, outputs in self._taps():
            dx[window] += np.einsum("nk...,kc->nc...", dy[outputs].astype(float), w[tap])
        return dx[tuple(slice(pad[0], pad[0] + size) for pad, size in zip(self.pads, self.x_shape, strict=True))]

    def backward_weight(self, dy, x):
        x, dw = np.pad(x.astype(float), self.pads), np.zeros(self.w_shape)
        summed = [0, *range(2, x.ndim)]
        for window, tap, outputs in self._taps():
            dw[tap] = np.tensordot(dy[outputs], x[window], (summed, summed))
        return dw

    def _taps(self):
        k, c = self.w_shape[0] // self.groups, self.w_shape[1]
        for group, *tap in itertools.product(range(self.groups), *map(range, self.w_shape[2:])):
            steps = zip(tap, self.settings["stride"], self.settings["dilation"], self.y_shape[2:], strict=True)
            pixels = [slice(t * d, t * d + (size - 1) * s + 1, s) for t, s, d, size in steps]
            filters, channels = slice(group * k, (group + 1) * k), slice(group * c, (group + 1) * c)
            yield (slice(None), channels, *pixels), (filters, slice(None), *tap), (slice(None), filters)
