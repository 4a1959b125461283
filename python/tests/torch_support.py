"""For the tests of `torch.compile`."""

import torch
from torch.utils._pytree import tree_leaves

import strop.torch


def compiled(model, **settings):
    return torch.compile(model, backend="strop", fullgraph=True, **settings)


def report():
    return strop.torch.reports()[-1]


def taken():
    return list(report().taken.values())


def plans():
    launchers = [each for region in strop.torch._region.regions.values() for each in region.launchers.values()]
    return [plan for launcher in launchers for plan in launcher.plans()]


def assert_same(actual, expected, rtol=1e-3, atol=1e-4):
    """In values, in strides, and in which results share memory."""
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)

    def layouts(results):
        tensors = [each for each in tree_leaves(results) if isinstance(each, torch.Tensor) and each.numel()]
        storages = [each.untyped_storage().data_ptr() for each in tensors]
        strides = [[stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1] for x in tensors]
        return strides, list(map(storages.index, storages))

    assert layouts(actual) == layouts(expected), (layouts(actual), layouts(expected))
