"""Translates ATen's operators to a graph's nodes. Fusion and layouts are the graph's business."""

from . import elementwise, indexing, layers, products, quantised, views  # noqa: F401  They fill the table.
from .builder import DTYPES, LOWERINGS, Builder, RefusalError, Value, Varying

__all__ = ["DTYPES", "LOWERINGS", "Builder", "RefusalError", "Value", "Varying"]
