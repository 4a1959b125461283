"""Real models, and their way into ONNX files by either of PyTorch's exporters."""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn


@dataclasses.dataclass(frozen=True)
class Case:
    """`make` takes whether the weights are pretrained, and `inputs` a batch and a length."""

    make: Callable[[bool], nn.Module]
    inputs: Callable[[int, int], dict[str, Tensor]]
    dynamic: tuple[int, ...] = (0,)  # The inputs' dimensions that take any size.


class FirstOutput(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs)[0]


def load(kind: str, name: str, model_type: str, pretrained: bool, **sizes: Any) -> Any:
    maker = getattr(transformers, kind)
    return (
        maker.from_pretrained(name)
        if pretrained
        else maker.from_config(transformers.AutoConfig.for_model(model_type, **sizes))
    )


def classifier(name: str, model_type: str) -> Case:
    return Case(
        lambda pretrained: FirstOutput(
            load("AutoModelForImageClassification", name, model_type, pretrained, num_labels=1000)
        ),
        lambda batch, _: {"pixels": torch.randn(batch, 3, 224, 224)},
    )


def encoder(name: str, **sizes: int) -> Case:
    def inputs(batch: int, length: int) -> dict[str, Tensor]:
        lengths = torch.randint(length // 2, length + 1, (batch, 1))
        return {"ids": torch.randint(1000, 9000, (batch, length)), "mask": (torch.arange(length) < lengths).long()}

    return Case(lambda pretrained: FirstOutput(load("AutoModel", name, "bert", pretrained, **sizes)), inputs, (0, 1))


class Decoder(nn.Module):  # type: ignore[misc]
    """It takes tokens and a cache, and gives the logits and the longer cache."""

    def __init__(self, pretrained: bool, layers: int = 6) -> None:
        super().__init__()
        self.model = load("AutoModelForCausalLM", "distilbert/distilgpt2", "gpt2", pretrained, n_layer=6)
        del self.model.transformer.h[layers:]
        self.model.config.n_layer = layers

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.keys, layer.values, layer.is_initialized = keys, values, True
        positions = torch.arange(ids.shape[1], device=ids.device) + past[0].shape[2]
        seen = torch.arange(ids.shape[1] + past[0].shape[2], device=ids.device) <= positions[:, None]
        logits = self.model(
            ids, past_key_values=cache, position_ids=positions[None], attention_mask=seen[None, None]
        ).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def decoder(layers: int) -> Case:
    def inputs(batch: int, length: int) -> dict[str, Tensor]:
        past = {f"past{index}": torch.randn(batch, 12, length, 64) for index in range(2 * layers)}
        return {"ids": torch.randint(9000, (batch, 3))} | past

    return Case(lambda pretrained: Decoder(pretrained, layers), inputs, (0, 1, 2))


def vision(name: str) -> Case:
    @torch.no_grad()
    def make(_pretrained: bool) -> nn.Module:
        import torch_suite

        return torch_suite.vision(name, 1, torch.contiguous_format)[0]

    return Case(make, lambda batch, _: {"pixels": torch.randn(batch, 3, 224, 224)})


def detector(_pretrained: bool) -> nn.Module:
    """RetinaNet's backbone, pyramid and heads. The choice among its boxes is the caller's."""
    import torchvision

    class Boxes(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            whole = torchvision.models.detection.retinanet_resnet50_fpn_v2(
                weights=None, weights_backbone=None, num_classes=8
            )
            self.backbone, self.head = whole.backbone, whole.head

        def forward(self, x: Tensor) -> tuple[Tensor, ...]:
            return tuple(self.head(list(self.backbone(x).values())).values())

    return Boxes()


def image_decoder(_pretrained: bool) -> nn.Module:
    import torch_suite

    return torch_suite.image_decoder()[0]


MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
SUITE = {
    "resnet50": classifier("microsoft/resnet-50", "resnet"),
    "vit": classifier("google/vit-base-patch16-224", "vit"),
    "minilm": encoder("sentence-transformers/all-MiniLM-L6-v2", **MINILM),
    "bert": encoder("google-bert/bert-base-uncased"),
    "whisper": Case(
        lambda pretrained: FirstOutput(load("AutoModel", "openai/whisper-tiny", "whisper", pretrained).encoder),
        lambda batch, _: {"features": torch.randn(batch, 80, 3000)},
    ),
    "wav2vec2": Case(
        lambda pretrained: FirstOutput(load("AutoModel", "facebook/wav2vec2-base-960h", "wav2vec2", pretrained)),
        lambda batch, length: {"samples": torch.randn(batch, 320 * length)},
        (0, 1),
    ),
    "distilgpt2": decoder(6),
    "mobilenet": vision("mobilenet_v3_large"),
    "mobilenet_v2": vision("mobilenet_v2"),
    "detector": Case(detector, lambda batch, _: {"pixels": torch.randn(batch, 3, 160, 192)}),
    "image_decoder": Case(image_decoder, lambda batch, _: {"latents": torch.randn(batch, 4, 8, 8)}),
}


def export(case: Case, model: nn.Module, path: Path, dynamo: bool) -> None:
    """The newer exporter keeps the weights in a second file."""
    inputs = case.inputs(2, 16)
    axes = {name: [dim for dim in case.dynamic if dim < x.dim() and x.shape[dim] != 12] for name, x in inputs.items()}
    shapes = [dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in axes.values()]
    example = tuple(inputs.values())
    if dynamo:
        by_tensor = torch.export.ShapesCollection()
        for tensor, shape in zip(example, shapes, strict=True):
            by_tensor[tensor] = shape
        sizes = {"dynamic_shapes": by_tensor.dynamic_shapes(model, example)}
    else:
        sizes = {"dynamic_axes": {name: {dim: f"{name}_{dim}" for dim in dims} for name, dims in axes.items()}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), example, path, input_names=list(inputs), dynamo=dynamo, verbose=False, **sizes)
