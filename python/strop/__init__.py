"""Self-tuning kernels for NumPy, PyTorch, CuPy and JAX arrays.

`strop.torch` and `strop.distributed` need PyTorch and Ray, so they are imported on first use.
"""

import importlib
from types import ModuleType

from . import _core
from ._database import Database, History, Record
from ._errors import Error, UnsupportedError
from ._explorer import Explorer, Profile, Timing, explore
from ._graph import Graph, GraphPlan, Node
from ._int4 import Int4Weights
from ._kernels import run_kernel, tune_kernel
from ._layers import (
    argmax,
    attention,
    cumsum,
    gather,
    group_norm,
    layer_norm,
    pad,
    pool,
    reduce,
    resize,
    rms_norm,
    scatter,
    softmax,
)
from ._model import Model
from ._operations import (
    conv,
    conv_backward_data,
    conv_backward_weight,
    conv_transpose,
    gemm,
    grouped_gemm,
    merge,
    quantise,
)
from ._options import devices
from ._scope import options
from ._search import Trial, search

__version__ = _core.version()

__all__ = [
    "Database",
    "Error",
    "Explorer",
    "Graph",
    "GraphPlan",
    "History",
    "Int4Weights",
    "Model",
    "Node",
    "Profile",
    "Record",
    "Timing",
    "Trial",
    "UnsupportedError",
    "argmax",
    "attention",
    "conv",
    "conv_backward_data",
    "conv_backward_weight",
    "conv_transpose",
    "cumsum",
    "devices",
    "explore",
    "gather",
    "gemm",
    "group_norm",
    "grouped_gemm",
    "layer_norm",
    "merge",
    "options",
    "pad",
    "pool",
    "quantise",
    "reduce",
    "resize",
    "rms_norm",
    "run_kernel",
    "scatter",
    "search",
    "softmax",
    "tune_kernel",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("distributed", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'strop' has no attribute {name!r}")
