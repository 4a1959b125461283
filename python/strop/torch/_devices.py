"""PyTorch's devices by Strop's names. Its build for ROCm calls AMD's GPUs "cuda"."""

import torch


def platform_of(device: torch.device) -> str:
    return "hip" if device.type == "cuda" and torch.version.hip else device.type


def id_of(device: torch.device) -> str:
    return "cpu" if device.type == "cpu" else f"{platform_of(device)}:{device.index}"
