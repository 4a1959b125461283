"""Strop in PyTorch: operations with autograd, and the backend behind `torch.compile(model, backend="strop")`."""

from ._backend import Report, backend, reports
from ._functional import conv, conv_transpose, linear

__all__ = ["Report", "backend", "conv", "conv_transpose", "linear", "reports"]
