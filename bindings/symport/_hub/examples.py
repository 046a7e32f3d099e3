"""Inputs such as a model's tokenizer or processor gives, and which of their axes vary."""

from typing import Any

import numpy as np
import torch

from .._errors import UsageError
from .graph import BATCH, TOKENS, Axes, Tensors

_SOUNDS = ("input_features", "input_values")


def words(model: Any, batch: int, length: int) -> torch.Tensor:
    # The lowest and the highest ids are special, and some models look for them.
    count = model.config.get_text_config(decoder=True).vocab_size
    low, high = min(10, count // 4), min(1000, count * 3 // 4)
    generator = torch.Generator().manual_seed(100 * batch + length)
    return torch.randint(low, high, (batch, length), generator=generator).to(model.device)


def padded_mask(model: Any, batch: int, length: int, on_the_left: bool) -> torch.Tensor:
    """Without padding, a mask that is ignored would go unnoticed."""
    mask = torch.ones(batch, length, dtype=torch.int64, device=model.device)
    mask[-1, : min(2, length - 1)] = 0
    return mask if on_the_left else mask.flip(1)


def _text(model: Any, processor: Any, parameters: set[str]) -> tuple[Tensors, Axes]:
    ids = words(model, 2, 9)
    example = {"input_ids": ids, "attention_mask": padded_mask(model, 2, 9, on_the_left=False)}
    tokenizer = getattr(processor, "tokenizer", processor)
    has_types = getattr(model.config, "type_vocab_size", 0) > 1
    if "token_type_ids" in getattr(tokenizer, "model_input_names", ["token_type_ids"] * has_types):
        example["token_type_ids"] = ids % 2 * has_types
    example = {name: x for name, x in example.items() if name in parameters}
    return example, dict.fromkeys(example, TOKENS)


def _part(processor: Any, name: str, what: str) -> Any:
    if processor is None:
        raise UsageError(
            f"the model takes {what}, and its checkpoint has no processor to say in which form. "
            "Pass one as processor=."
        )
    return getattr(processor, name, processor)


def _images(processor: Any, sizes: list[tuple[int, int]]) -> Any:
    images = [np.random.default_rng(0).integers(0, 256, (*x, 3), np.uint8) for x in sizes]
    return _part(processor, "image_processor", "images")(images=images, return_tensors="pt")


def _sounds(processor: Any, batch: int, seconds: float) -> Any:
    extractor = _part(processor, "feature_extractor", "sound")
    time = np.arange(int(seconds * extractor.sampling_rate)) / extractor.sampling_rate
    sounds = [np.sin(900 * (i + 1) * time**2).astype(np.float32) / 4 for i in range(batch)]
    return extractor(sounds, sampling_rate=extractor.sampling_rate, return_tensors="pt")


def _varying(
    model: Any, runs: list[Any], labels: list[str], parameters: set[str]
) -> tuple[Tensors, Axes]:
    """The first run, with a label for each axis that another has changed. The batch is first."""
    example, axes, known = {}, {}, {}  # type: ignore[var-annotated]
    for name in (name for name in runs[0] if name in parameters):
        tensor = runs[0][name]
        example[name] = tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)
        axes[name] = {}
        for axis, sizes in enumerate(zip(*(run[name].shape for run in runs), strict=True)):
            if len(set(sizes)) > 1:
                label = labels[len(known)] if len(known) < len(labels) else f"{name}_{axis}"
                axes[name][axis] = known.setdefault(sizes, label)
    return example, axes


def example_for(model: Any, processor: Any, parameters: set[str]) -> tuple[Tensors, Axes]:
    """For a forward with those parameters."""
    parts = [_text(model, processor, parameters)] if "input_ids" in parameters else []
    if "pixel_values" in parameters:
        sizes = [[(240, 320), (256, 300)], [(400, 250)], [(200, 500)]]
        labels = [f"image_{BATCH}" if parts else BATCH, "height", "width"]
        parts.append(_varying(model, [_images(processor, x) for x in sizes], labels, parameters))
    if parameters.intersection(_SOUNDS):
        labels = [f"audio_{BATCH}" if parts else BATCH, "audio_length"]
        runs = [_sounds(processor, 2, 1), _sounds(processor, 1, 1.7)]
        parts.append(_varying(model, runs, labels, parameters))
    if not parts:
        raise UsageError(
            f"{type(model).__name__} takes neither text, images nor sound. Export it to a single "
            "file, with an example of your own."
        )
    example, axes = (
        {k: v for x in side for k, v in x.items()} for side in zip(*parts, strict=True)
    )
    return example, axes
