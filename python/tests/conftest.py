import os
import tempfile

import pytest

# Before the library first reads its settings.
_cache = tempfile.TemporaryDirectory(prefix="strop-")
for _name in ("STROP_DB", "STROP_SITE_DB", "STROP_RECORD"):
    os.environ.pop(_name, None)
os.environ["STROP_CACHE_DIR"] = _cache.name
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(_cache.name, "inductor")
# One thread keeps a busy machine from slowing the tests, and Inductor compiles much sooner without vectors.
os.environ.update(STROP_NUM_THREADS="1", OMP_NUM_THREADS="1", ATEN_CPU_CAPABILITY="default")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import strop  # noqa: E402
from support import Arrays, require_gpu  # noqa: E402


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(params=["numpy-cpu", "torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def arrays(request):
    """Each framework on each of its devices."""
    return Arrays(*request.param.split("-"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        require_gpu()
    return request.param


@pytest.fixture
def leaf(device):
    """Makes random tensors that require gradients."""
    torch = Arrays("torch", device).module
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, device=device, requires_grad=True)


@pytest.fixture
def database(tmp_path):
    """An empty database, which the test's calls use."""
    with strop.options(database=tmp_path / "tuning.db"):
        yield strop.Database()


@pytest.fixture
def fresh_compiler():
    """No earlier test's graphs, regions or reports."""
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    strop.torch._region.regions.clear()
    strop.torch._reports._reports.clear()
    strop.torch._tracing._first_values.clear()


@pytest.fixture
def without_inductor(monkeypatch):
    """PyTorch's own kernels run what Inductor would compile."""
    import torch

    def interpret(module, _inputs, **_settings):
        torch._inductor.fx_passes.post_grad.view_to_reshape(module)
        module.recompile()
        return torch._functorch.aot_autograd.make_boxed_func(module.forward)

    monkeypatch.setattr("strop.torch._inductor.compile_fx_inner", interpret)
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield
