"""An encoder, and one decoder for the first step and for each later one."""

from collections.abc import Iterator
from typing import Any

import torch
import transformers

from .cache_layout import SOURCE, CacheLayout, Sizes, keep_every_token
from .decoder import Runner, Step, pieces, prompt_length
from .examples import example_for, words
from .graph import BATCH, TOKENS, Graph, Tensors
from .samples import samples_for

ENCODER, DECODER = "encoder_model.onnx", "decoder_model_merged.onnx"
_SAMPLED_TOKENS = 24
_ENCODED = {0: BATCH, 1: "encoder_sequence_length"}


class EncoderDecoder:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._is_text = model, model.main_input_name == "input_ids"
        self._processor = processor
        self._source_names = {model.main_input_name, *["attention_mask"] * self._is_text}
        self._source, self._source_axes = example_for(model, processor, self._source_names)
        result = model.get_encoder()(**self._source, return_dict=True)
        self._encoded, self._result_type = result[0], type(result)
        self.layout = CacheLayout(self._filled, has_encoder=True)

    def _encode(self, inputs: Tensors) -> Tensors:
        return {"last_hidden_state": self._model.get_encoder()(**inputs)[0]}

    def _context(self, encoded: torch.Tensor, mask: torch.Tensor | None) -> Tensors:
        masks = {"encoder_attention_mask": mask} if self._is_text and mask is not None else {}
        return masks | {"encoder_hidden_states": encoded}

    def _short_context(self, batch: int, length: int) -> Tensors:
        rows = torch.arange(batch) % self._encoded.size(0)
        columns = torch.linspace(0, self._encoded.size(1) - 1, length).long()
        mask = self._source["attention_mask"][rows][:, columns] if self._is_text else None
        return self._context(self._encoded[rows][:, columns], mask)

    def _forward(self, inputs: Tensors, cache: Any) -> Any:
        masks = {"attention_mask": inputs["encoder_attention_mask"]} if self._is_text else {}
        return self._model(
            decoder_input_ids=inputs["input_ids"],
            encoder_outputs=self._result_type(last_hidden_state=inputs["encoder_hidden_states"]),
            past_key_values=cache,
            use_cache=True,
            return_dict=True,
            **masks,
        )

    def _filled(self, sizes: Sizes) -> Any:
        context, cache = self._short_context(sizes.batch, sizes.source), None
        for ids in words(self._model, sizes.batch, sizes.past).tensor_split([1], 1):
            cache = self._forward({"input_ids": ids} | context, cache).past_key_values
            keep_every_token(cache)
        return cache

    def _step(self, inputs: Tensors) -> Tensors:
        if inputs["use_cache_branch"]:
            cross = next((slot for slot in self.layout.slots if slot.is_cross), None)
            source = inputs["encoder_hidden_states"].size(1)
            if cross and inputs[cross.past].size(cross.shape.index(SOURCE)) != source:
                raise ValueError("the cache is of another encoder's result")
            cache = self.layout.cache_of(inputs, self.layout.past_length(inputs) or 0)
        else:
            cache = transformers.EncoderDecoderCache(
                transformers.DynamicCache(), transformers.DynamicCache()
            )
        result = self._forward(inputs, cache)
        return {"logits": result.logits} | self.layout.outputs(result.past_key_values)

    def _inputs(self, ids: torch.Tensor, context: Tensors, earlier: Tensors | None) -> Tensors:
        """`earlier` are the outputs of the step before."""
        cache = (
            self.layout.handed_on(earlier) if earlier else self.layout.empty(len(ids), ids.device)
        )
        branch = torch.tensor([bool(earlier)], device=ids.device)
        return {"input_ids": ids} | context | cache | {"use_cache_branch": branch}

    def _source_samples(self, calibration: list[Any] | None) -> list[Tensors]:
        return samples_for(self._model, self._processor, self._source_names, calibration)

    def _samples(self, calibration: list[Any] | None) -> list[Tensors]:
        """What the model itself writes: all at once, and its last token with the cache."""
        samples = []
        for source in self._source_samples(calibration):
            encoded = self._encode(source)["last_hidden_state"]
            context = self._context(encoded, source.get("attention_mask"))
            start = self._model.generation_config.decoder_start_token_id
            ids, outputs = [words(self._model, len(encoded), 1).fill_(start or 0)], None
            for _ in range(_SAMPLED_TOKENS):
                outputs = self._step(last := self._inputs(ids[-1], context, outputs))
                ids.append(outputs["logits"].argmax(-1))
            samples += [self._inputs(torch.cat(ids, 1), context, None), last]
        return samples

    def graphs(self) -> dict[str, Graph]:
        context = self._short_context(2, 7)
        first = self._inputs(words(self._model, 2, 4), context, None)
        earlier = self._step(first)
        example, single = (self._inputs(words(self._model, 2, n), context, earlier) for n in (3, 1))
        axes = {"input_ids": TOKENS} | dict.fromkeys(context, _ENCODED) | self.layout.axes()
        return {
            ENCODER: Graph(
                self._encode, self._source, self._source_axes, samples=self._source_samples
            ),
            DECODER: Graph(
                self._step, example, axes, [first, single], self.layout.names, self._samples
            ),
        }

    def decode(self, run: Runner) -> Iterator[Step]:
        """PyTorch's side has its own encoder and the model's own cache."""
        mask = self._source.get("attention_mask")
        our_context = self._context(run(ENCODER, self._source)["last_hidden_state"], mask)
        their_context = self._context(self._encoded, mask)
        batch = len(self._encoded)
        start = self._forward({"input_ids": words(self._model, batch, 1)} | their_context, None)
        steps = list(pieces(prompt_length(self._model, start.past_key_values)))
        ids, got, cache = words(self._model, batch, steps[-1][1]), None, None
        for first, end in steps:
            got = run(DECODER, self._inputs(ids[:, first:end], our_context, got))
            wanted = self._forward({"input_ids": ids[:, first:end]} | their_context, cache)
            cache = wanted.past_key_values
            yield f"token {end} of {ids.size(1)}", got["logits"][:, -1], wanted.logits[:, -1]
