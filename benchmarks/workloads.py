"""The models that are measured. Their weights are random, so nothing is downloaded."""

import dataclasses
from collections.abc import Callable

import torch
from torch import nn


@dataclasses.dataclass
class Workload:
    model: nn.Module
    inputs: dict[str, torch.Tensor]
    axes: dict[int, str]  # the same for each input


class HiddenStates(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.encoder(input_ids=ids, attention_mask=mask, use_cache=False)[0]
        return states


def vision(name: str) -> Workload:
    import torchvision

    images = torch.randn(2, 3, 224, 224)
    return Workload(torchvision.models.get_model(name), {"images": images}, {0: "batch"})


def language(kind: str, **sizes: int) -> Workload:
    import transformers

    encoder = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    inputs = {"ids": torch.randint(1000, (2, 16)), "mask": torch.ones(2, 16, dtype=torch.int64)}
    return Workload(HiddenStates(encoder), inputs, {0: "batch", 1: "length"})


def deep(layers: int) -> Workload:
    blocks = [part for _ in range(layers) for part in (nn.Linear(16, 16), nn.LayerNorm(16))]
    return Workload(nn.Sequential(*blocks), {"x": torch.randn(2, 16)}, {0: "batch"})


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet50": lambda: vision("resnet50"),
    "swin_t": lambda: vision("swin_t"),
    "bert_base": lambda: language("bert"),
    "gpt2": lambda: language("gpt2"),
    "deep_200": lambda: deep(200),
}
