"""A model that writes text from images and text: a graph for each, and a decoder of their vectors.

A runtime puts the images' features in the places of the image token.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .._errors import UnsupportedError
from .decoder import Decoder, Runner, Step
from .examples import example_for, words
from .graph import TOKENS, Graph, Tensors
from .samples import samples_for

VISION, EMBEDDING = "vision_encoder.onnx", "embed_tokens.onnx"
_STEPS = 3


def _texts_in(calibration: list[Any] | None) -> list[str] | None:
    return [x for x in calibration or () if isinstance(x, str)] or None


class VisionLanguage(Decoder):
    file = "decoder_model_merged.onnx"
    _MODALITIES = ("input_features", "input_values", "pixel_values_videos")

    def __init__(self, model: Any, processor: Any) -> None:
        self._image_token: Any = getattr(model.config, "image_token_id", None)
        if not hasattr(model, "get_image_features") or self._image_token is None:
            raise UnsupportedError(
                f"{type(model).__name__} does not put an image's features in the places of a "
                "token, as the runtimes do. Export it to a single file."
            )
        super().__init__(model, processor)
        self._image_names = set(inspect.signature(model.get_image_features).parameters)

    @property
    def suits_genai(self) -> bool:
        return False

    def _embed(self, inputs: Tensors) -> Tensors:
        return {"inputs_embeds": self._model.get_input_embeddings()(inputs["input_ids"])}

    def _encode(self, inputs: Tensors) -> Tensors:
        features = self._model.get_image_features(**inputs, return_dict=True).pooler_output
        return {"image_features": features if torch.is_tensor(features) else torch.cat(features)}

    def _tokens(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> Tensors:
        others = super()._tokens(ids, mask)
        return self._embed({"input_ids": others.pop("input_ids")}) | others

    def _image_samples(self, calibration: list[Any] | None) -> list[Tensors]:
        images = [x for x in calibration or () if not isinstance(x, str)]
        return samples_for(self._model, self._processor, self._image_names, images or None)

    def _word_samples(self, calibration: list[Any] | None) -> list[Tensors]:
        return samples_for(self._model, self._processor, {"input_ids"}, _texts_in(calibration))

    def _samples(self, calibration: list[Any] | None) -> list[Tensors]:
        return super()._samples(_texts_in(calibration))

    def graphs(self) -> dict[str, Graph]:
        images, axes = example_for(self._model, self._processor, self._image_names)
        ids = {"input_ids": words(self._model, 2, 5)}
        return {
            VISION: Graph(self._encode, images, axes, samples=self._image_samples),
            EMBEDDING: Graph(self._embed, ids, {"input_ids": TOKENS}, samples=self._word_samples),
            **super().graphs(),
        }

    def decode(self, run: Runner) -> Iterator[Step]:
        """PyTorch's side is the whole model, on all that the processor gives."""
        yield from super().decode(run)
        processor, device = self._processor, self._model.device
        token = processor.tokenizer.convert_ids_to_tokens(self._image_token)
        text = f"{getattr(processor, 'boi_token', None) or token} What is in this picture?"
        image = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
        given = processor(text=[text], images=[[image]], return_tensors="pt")
        given = dict(given.to(device, self._model.dtype))
        features = run(VISION, given)["image_features"]
        ids, mask = given["input_ids"], given["attention_mask"]
        wanted, ours = self._model(**given, use_cache=True), self.layout.empty(1, device)
        vectors = run(EMBEDDING, {"input_ids": ids})["inputs_embeds"]
        vectors = vectors.masked_scatter((ids.cpu() == self._image_token)[..., None], features)
        for step in range(_STEPS):
            got = run(self.file, self._tokens(ids, mask) | {"inputs_embeds": vectors} | ours)
            yield f"token {step + 1} after an image", got["logits"][:, -1], wanted.logits[:, -1]
            ids, ours = words(self._model, 1, 1) + step, self.layout.handed_on(got)
            mask = torch.cat([mask, torch.ones_like(ids)], 1)
            vectors = run(EMBEDDING, {"input_ids": ids})["inputs_embeds"]
            wanted = self._forward(self._tokens(ids, mask), wanted[self._cache_name])
