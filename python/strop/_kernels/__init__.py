"""Tuning a user's own kernel, with the arguments and the results of Kernel Tuner."""

from .tuning import run_kernel, tune_kernel

__all__ = ["run_kernel", "tune_kernel"]
