"""The models that torch_models.py times. Their weights are random, and scaled so that the outputs mean something."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


@dataclasses.dataclass(frozen=True)
class Case:
    """`make` gives a model in f32 and its inputs. Images and their models are channels-last unless it differs."""

    make: Callable[[], tuple[nn.Module, tuple[Tensor, ...]]]
    dtype: torch.dtype = torch.float16
    trains: bool = False  # A step is the forward and the backward pass under autocast to `dtype`.


def vision(name: str, batch: int, layout: torch.memory_format = torch.channels_last) -> tuple[nn.Module, tuple[Tensor]]:
    import torchvision

    model = torchvision.models.get_model(name).to(memory_format=layout)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
        if isinstance(module, nn.Linear) and not module.weight.any():
            module.reset_parameters()
        if hasattr(module, "layer_scale"):
            module.layer_scale.fill_(0.5)
    model.train()(torch.randn(8, 3, 224, 224))  # It sets the batch norms' statistics.
    return model, (torch.randn(batch, 3, 224, 224).contiguous(memory_format=layout),)


class Encoder(nn.Module):  # type: ignore[misc]
    """One of Hugging Face's, which gives a plain tensor."""

    def __init__(self, name: str) -> None:
        import transformers

        super().__init__()
        self.model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs).last_hidden_state


def distilbert() -> tuple[nn.Module, tuple[Tensor, Tensor]]:
    padding = torch.arange(128) < torch.randint(64, 129, (32, 1))
    return Encoder("distilbert"), (torch.randint(30000, (32, 128)), padding.long())


class DecodingStep(nn.Module):  # type: ignore[misc]
    """A Llama of 155 million weights, whose cache has 512 tokens. It gives the logits and the longer cache."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16, "num_key_value_heads": 4}
        self.model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=8, **sizes))
        self.cache: Any = transformers.DynamicCache

    def forward(self, token: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = self.cache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.keys, layer.values, layer.is_initialized = keys, values, True
        logits = self.model(token, past_key_values=cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def llama() -> tuple[nn.Module, tuple[Tensor, ...]]:
    return DecodingStep(), (torch.randint(32000, (1, 1)), *(torch.randn(1, 4, 512, 64) for _ in range(16)))


class ResidualBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.main = nn.Sequential(*normed_conv(before, after), *normed_conv(after, after))
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.main(x)


def normed_conv(before: int, after: int) -> list[nn.Module]:
    return [nn.GroupNorm(32, before, 1e-6), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1)]


class PixelAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, channels, 1e-6)
        self.q, self.k, self.v, self.out = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.norm(x).flatten(2).transpose(1, 2).unsqueeze(1)
        mixed = nn.functional.scaled_dot_product_attention(self.q(pixels), self.k(pixels), self.v(pixels))
        return x + self.out(mixed).squeeze(1).transpose(1, 2).reshape(x.shape)


def image_decoder() -> tuple[nn.Module, tuple[Tensor]]:
    """With the sizes of Stable Diffusion's: one image of 512 by 512."""
    model = nn.Sequential(nn.Conv2d(4, 512, 3, padding=1))
    model.extend([ResidualBlock(512, 512), PixelAttention(512), ResidualBlock(512, 512)])
    for before, after in itertools.pairwise((512, 512, 512, 256, 128)):
        model.extend([ResidualBlock(before, after), ResidualBlock(after, after), ResidualBlock(after, after)])
        if after != 128:
            model.extend([nn.Upsample(scale_factor=2), nn.Conv2d(after, after, 3, padding=1)])
    model.extend(normed_conv(128, 3))
    return model.to(memory_format=torch.channels_last), (torch.randn(1, 4, 64, 64),)


class UNet(nn.Module):  # type: ignore[misc]
    """In three dimensions, with nnU-Net's layers."""

    def __init__(self, before: int, width: int, *deeper: int) -> None:
        super().__init__()
        self.down = self.stage(before, width, 1 if before == 1 else 2)
        self.inner = None
        if deeper:
            self.inner = nn.Sequential(UNet(width, *deeper), nn.ConvTranspose3d(deeper[0], width, 2, 2))
            self.up = self.stage(2 * width, width, 1)

    @staticmethod
    def stage(before: int, after: int, stride: int) -> nn.Module:
        convs = nn.Conv3d(before, after, 3, stride, 1), nn.Conv3d(after, after, 3, 1, 1)
        return nn.Sequential(*(nn.Sequential(c, nn.InstanceNorm3d(after, affine=True), nn.LeakyReLU()) for c in convs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return x if self.inner is None else self.up(torch.cat([self.inner(x), x], 1))


def unet() -> tuple[nn.Module, tuple[Tensor]]:
    model = nn.Sequential(UNet(1, 32, 64, 128, 256), nn.Conv3d(32, 4, 1))
    return model.to(memory_format=torch.channels_last_3d), (torch.randn(1, 1, 96, 96, 96),)


SUITE = {
    "resnet50": Case(lambda: vision("resnet50", 32)),
    "resnet50_batch_1": Case(lambda: vision("resnet50", 1)),
    "resnet18_f32": Case(lambda: vision("resnet18", 32, torch.contiguous_format), torch.float32),
    "mobilenet_v3": Case(lambda: vision("mobilenet_v3_large", 32)),
    "convnext_t": Case(lambda: vision("convnext_tiny", 32)),
    "swin_t": Case(lambda: vision("swin_t", 32)),
    "vit_b_16": Case(lambda: vision("vit_b_16", 32)),
    "distilbert": Case(distilbert),
    "wav2vec2": Case(lambda: (Encoder("wav2vec2"), (torch.randn(8, 80000),))),
    "llama_step": Case(llama, torch.bfloat16),
    "image_decoder": Case(image_decoder, torch.bfloat16),
    "unet_3d": Case(unet),
    "resnet50_training": Case(lambda: vision("resnet50", 32), torch.bfloat16, trains=True),
}
