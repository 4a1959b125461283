"""Strop in PyTorch: operations with autograd, and the backend behind `torch.compile(model, backend="strop")`."""

from . import _autograd  # noqa: F401  It registers the operators' gradients.
from ._backend import backend
from ._functional import conv, conv_transpose, linear
from ._reports import Report, reports

__all__ = ["Report", "backend", "conv", "conv_transpose", "linear", "reports"]
