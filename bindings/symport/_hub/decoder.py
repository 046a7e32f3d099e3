"""A language model as one graph, for the prompt and for each later step."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .cache_layout import CacheLayout, Sizes, keep_every_token, windows_of
from .examples import padded_mask, words
from .graph import BATCH, TOKENS, Graph, Tensors, parameters_of
from .samples import prose, samples_for

FILE = "model.onnx"
# Gives the outputs of the graph with that file name.
Runner = Callable[[str, Tensors], Tensors]
# A description, the files' logits and PyTorch's.
Step = tuple[str, torch.Tensor, torch.Tensor]

_SINGLE_STEPS = 6
_LONGEST_PIECE = 128  # whose logits fit into memory


def pieces(prompt: int) -> Iterator[tuple[int, int]]:
    """The start and the end of the tokens of each step."""
    ends = [
        *range(_LONGEST_PIECE, prompt, _LONGEST_PIECE),
        *range(prompt, prompt + _SINGLE_STEPS + 1),
    ]
    return zip([0, *ends], ends, strict=False)


def prompt_length(model: Any, cache: Any) -> int:
    """So that the single steps pass the end of the longest window."""
    limit = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    windows = [x for x in windows_of(cache) if not limit or x + _SINGLE_STEPS <= limit]
    return max([5, *(window - _SINGLE_STEPS // 2 for window in windows)])


class Decoder:
    file = FILE
    _MODALITIES = ("pixel_values", "input_features", "input_values")

    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor, self._parameters = model, processor, parameters_of(model)
        # Each cache may then be longer than its tokens, so that a runtime can write it in place.
        self.has_buffers = False
        self._cache_name = ""
        first = self._forward(self._tokens(words(model, 1, 1)), None)
        # A model takes its cache by the name that it gives it.
        self._cache_name = next((name for name in first if name in self._parameters), "")
        self._prompt_length = prompt_length(model, first.get(self._cache_name))
        self.layout = CacheLayout(self._filled, has_encoder=False)
        self._starts_without_cache = self._takes_single_steps = False
        self._takes_single_steps = bool(self._cache_name) and not self._takes_several_tokens()
        self._starts_without_cache = (
            self._takes_single_steps or not self._takes_zeros_for_no_state()
        )

    @property
    def inputs_left_out(self) -> list[str]:
        return [name for name in self._MODALITIES if name in self._parameters]

    @property
    def suits_genai(self) -> bool:
        return self.layout.is_keys_and_values

    def _tokens(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> Tensors:
        mask = torch.ones_like(ids) if mask is None else mask
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.size(1) :]
        inputs = {"input_ids": ids, "attention_mask": mask}
        return inputs | ({"position_ids": positions} if "position_ids" in self._parameters else {})

    def _forward(self, inputs: Tensors, cache: Any) -> Any:
        given = {**inputs, self._cache_name: cache, "use_cache": True, "return_dict": True}
        return self._model(**{name: x for name, x in given.items() if name in self._parameters})

    def _filled(self, sizes: Sizes) -> Any:
        if not self._cache_name:
            return ()
        ids, cache = words(self._model, sizes.batch, sizes.past), None
        for end in range(1, sizes.past + 1):
            inputs = self._tokens(ids[:, end - 1 : end], torch.ones_like(ids[:, :end]))
            cache = self._forward(inputs, cache)[self._cache_name]
            keep_every_token(cache)
        return cache

    def _first_inputs(self, batch: int, length: int) -> Tensors:
        mask = padded_mask(self._model, batch, length, on_the_left=True)
        tokens = self._tokens(words(self._model, batch, length), mask)
        return tokens | self.layout.empty(batch, self._model.device)

    def _next_inputs(self, inputs: Tensors, length: int) -> Tensors:
        ids = words(self._model, inputs["attention_mask"].size(0), length)
        mask = torch.cat([inputs["attention_mask"], torch.ones_like(ids)], 1)
        return self._tokens(ids, mask) | self.layout.handed_on(self._step(inputs))

    def _takes_several_tokens(self) -> bool:
        """In a step after the first."""
        try:
            self._step(self._next_inputs(self._first_inputs(2, 5), 3))
        except (RuntimeError, AssertionError, ValueError):
            return False
        return True

    def _takes_zeros_for_no_state(self) -> bool:
        if all(slot.grows for slot in self.layout.slots):
            return True
        inputs = self._first_inputs(2, 5)
        got, wanted = self._step(inputs)["logits"], self._forward(inputs, None).logits
        return bool((got - wanted)[:, -1].abs().max() <= 1e-4 * wanted[:, -1].abs().max())

    def _step(self, inputs: Tensors) -> Tensors:
        new, total = next(iter(inputs.values())).size(1), inputs["attention_mask"].size(1)
        past = self.layout.past_length(inputs)
        if past is None:
            past = total - new if self._cache_name else 0
        if past < 0 or total != past + new:
            raise ValueError("attention_mask must cover the cache's tokens and the new ones")
        if self._takes_single_steps and past > 0 and new != 1:
            raise ValueError("after the first step, the model takes one token at a time")
        is_fresh = not self._cache_name or (self._starts_without_cache and past == 0)
        result = self._forward(inputs, None if is_fresh else self.layout.cache_of(inputs, past))
        return {"logits": result.logits} | self.layout.outputs(result.get(self._cache_name))

    def _buffered_step(self, inputs: Tensors) -> Tensors:
        (batch, new), total = inputs["input_ids"].shape, inputs["attention_mask"].size(1)
        past, room = total - new, inputs[self.layout.names[0]].size(2)
        if min(batch, new, past + 1) > 1:
            raise ValueError("after the first step, only a batch of one takes several tokens")
        if total < new or total > new + room:
            raise ValueError("attention_mask must cover the cache's tokens and the new ones")
        filled = {name: inputs[name].narrow(2, 0, past) for name in self.layout.names}
        outputs = self._step(inputs | filled)
        spare = max(room, total) - total
        return {
            name: x if name == "logits" else nn.functional.pad(x, (0, 0, 0, spare))
            for name, x in outputs.items()
        }

    def _samples(self, calibration: list[Any] | None) -> list[Tensors]:
        return [
            self._tokens(x["input_ids"], x.get("attention_mask"))
            | self.layout.empty(len(x["input_ids"]), self._model.device)
            for x in samples_for(self._model, self._processor, {"input_ids"}, calibration)
        ]

    def graphs(self) -> dict[str, Graph]:
        first = self._first_inputs(2, 5)
        axes = dict.fromkeys(first, TOKENS) | self.layout.axes()
        if not self._cache_name:
            return {self.file: Graph(self._step, first, axes, samples=self._samples)}
        axes["attention_mask"] = {0: BATCH, 1: "total_sequence_length"}
        others = [first, self._next_inputs(first, 1)]
        before = self._first_inputs(1, 5) if self.has_buffers else first
        example = self._next_inputs(before, 1 if self._takes_single_steps else 3)
        if self.has_buffers:
            others.append(self._with_room(others[1], 4))
            example = self._with_room(example, 6)
        step = self._buffered_step if self.has_buffers else self._step
        return {self.file: Graph(step, example, axes, others, self.layout.names, self._samples)}

    def _with_room(self, inputs: Tensors, room: int) -> Tensors:
        names = self.layout.names
        return inputs | {x: nn.functional.pad(inputs[x], (0, 0, 0, room)) for x in names}

    def decode(self, run: Runner) -> Iterator[Step]:
        """PyTorch's side has the model's own cache."""
        steps = list(pieces(self._prompt_length)) if self._cache_name else []
        total = self._prompt_length + _SINGLE_STEPS
        batch = 1 if self.has_buffers and self._prompt_length > _LONGEST_PIECE else 2
        ids = prose(self._model, self._processor, batch, total)
        mask = padded_mask(self._model, batch, total, on_the_left=True)
        ours, theirs = self.layout.empty(batch, self._model.device), None
        if self._takes_single_steps:
            steps = [(0, self._prompt_length), *steps[-_SINGLE_STEPS:]]
        if self.has_buffers:
            ours = self._with_room(ours, total + 1)
        for start, end in steps:
            tokens = self._tokens(ids[:, start:end], mask[:, :end])
            got, wanted = run(self.file, tokens | ours), self._forward(tokens, theirs)
            ours, theirs = self.layout.handed_on(got), wanted[self._cache_name]
            yield f"token {end} of {total}", got["logits"][:, -1], wanted.logits[:, -1]
