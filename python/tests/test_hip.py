"""AMD's GPUs from Python. The tests' emulator is the card, so its memory is the host's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import strop

EMULATOR = Path(strop.__file__).parents[2] / "lib/libstrop_hip_emulator.so"

# As much of CuPy as a call needs, with arrays that DLPack places on ROCm's first device.
CUPY = """
import contextlib, ctypes, sys, types
import numpy as np

class Device(contextlib.nullcontext):
    id = 0

class ndarray:
    device = Device()
    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
    def __dlpack__(self, stream):
        capsule = self.values.__dlpack__()
        read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int.from_address(tensor + 8).value = 10
        return capsule

cupy = sys.modules["cupy"] = types.ModuleType("cupy")
cupy.ndarray, cupy.float16 = ndarray, np.float16
cupy.empty = lambda shape, dtype: ndarray(np.empty(shape, dtype))
cupy.cuda = types.SimpleNamespace(Device=Device, get_current_stream=lambda ordinal: types.SimpleNamespace(ptr=0))
"""


def run_on_card(script):
    if not EMULATOR.exists():
        pytest.skip("needs the emulator that the C++ tests build")
    card = {"STROP_HIP_RUNTIME": str(EMULATOR), "STROP_HIPRTC": str(EMULATOR), "STROP_LOG": "info"}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | card, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_an_array_of_rocms_runs_on_its_card():
    call = """
import strop
a, b = (np.random.default_rng(seed).integers(-3, 4, (48, 48)).astype(np.float16) for seed in (0, 1))
assert (strop.gemm(ndarray(a), ndarray(b)).values == a @ b).all()
"""
    assert "checked hip_matrix_gemm" in run_on_card(CUPY + call)


def test_a_hip_kernel_is_tuned_and_run():
    script = """
import numpy as np
import strop
source = '''
__global__ void twice(float* y, const float* x, int n) {
  const int i = blockIdx.x * block_size_x + threadIdx.x;
  if (i < n) y[i] = (block_size_x == 128 ? 3 : 2) * x[i];
}'''
x = np.arange(300, dtype=np.float32)
arguments = [np.zeros_like(x), x, np.int32(300)]
results, environment = strop.tune_kernel(
    "twice", source, 300, arguments, {"block_size_x": [64, 128]}, answer=[2 * x, None, None], lang="HIP"
)
print(environment)
assert [isinstance(each["time"], float) for each in results] == [True, False], results
assert (strop.run_kernel("twice", source, 300, arguments, {"block_size_x": 64}, lang="HIP")[0] == 2 * x).all()
"""
    assert "Emulated GPU" in run_on_card(script)


def test_the_backend_takes_the_cuda_of_rocms_pytorch_for_hip(monkeypatch):
    torch = pytest.importorskip("torch")
    from strop.torch._devices import id_of

    assert id_of(torch.device("cuda", 1)) == "cuda:1"
    monkeypatch.setattr(torch.version, "hip", "7.1")
    assert [id_of(torch.device("cuda", 1)), id_of(torch.device("cpu"))] == ["hip:1", "cpu"]
