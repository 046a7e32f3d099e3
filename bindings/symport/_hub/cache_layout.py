"""The tensors of a model's cache, as running the model shows them."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
import transformers
from torch import nn
from transformers import cache_utils

from .._errors import UnsupportedError
from .graph import BATCH, Axes, Tensors

PAST, SOURCE = "past_sequence_length", "past_encoder_sequence_length"
Path = tuple[str | int, ...]


class Sizes(NamedTuple):
    batch: int
    past: int
    source: int


# Each pair of sizes tells one kind of axis.
_TRIED = Sizes(2, 4, 6), Sizes(3, 7, 11)
_LABELS: dict[tuple[Any, Any], str] = dict(
    zip(zip(*_TRIED, strict=True), (BATCH, PAST, SOURCE), strict=True)
)
_USUAL_NAMES = {"keys": "key", "values": "value"}
_WITHOUT_WINDOW = {
    "DynamicSlidingWindowLayer": "DynamicLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer": "LinearAttentionAndFullAttentionLayer",
}


def _members(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    is_shared = isinstance(value, torch.Tensor | nn.Module | transformers.PretrainedConfig | type)
    return {} if is_shared or callable(value) else getattr(value, "__dict__", {})


def _parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    for key, member in _members(value).items():
        yield from _parts(member, (*path, key))


def _rebuilt(value: Any, parts: Mapping[Path, Any], path: Path = ()) -> Any:
    """A copy with those parts in it, and with the other tensors shared."""
    if path in parts:
        return parts[path]
    members = {key: _rebuilt(x, parts, (*path, key)) for key, x in _members(value).items()}
    if isinstance(value, list | tuple):
        return type(value)(members.values())
    if isinstance(value, dict):
        return members
    if members:
        value = copy.copy(value)
        vars(value).update(members)
    return value


def windows_of(cache: Any) -> set[int]:
    return {x.sliding_window for _, x in _parts(cache) if getattr(x, "is_sliding", False) is True}


def keep_every_token(cache: Any) -> None:
    """The runtimes expect that of a cache. The model's masks still hide what is past a window."""
    for _, layer in _parts(cache):
        if type(layer).__name__ in _WITHOUT_WINDOW:
            layer.__class__ = getattr(cache_utils, _WITHOUT_WINDOW[type(layer).__name__])


@dataclasses.dataclass
class Slot:
    path: Path
    shape: tuple[int | str, ...]
    dtype: torch.dtype
    past: str  # its name as an input
    present: str  # and as an output

    @property
    def grows(self) -> bool:
        return PAST in self.shape

    @property
    def is_cross(self) -> bool:
        """It follows the encoder's result, and so it is computed once."""
        return SOURCE in self.shape


def _names(path: Path, is_cross: bool, has_encoder: bool) -> tuple[str, str]:
    attribute = next((x for x in reversed(path) if isinstance(x, str)), "state")
    layer, *further = [x for x in path if isinstance(x, int)] or [0]
    if attribute in _USUAL_NAMES:
        side = ("encoder." if is_cross else "decoder.") if has_encoder else ""
        ending = f"{layer}.{side}{_USUAL_NAMES[attribute]}"
        return f"past_key_values.{ending}", f"present.{ending}"
    ending = ".".join(map(str, [attribute.removesuffix("_states"), layer, *filter(None, further)]))
    return f"past_{ending}", f"present_{ending}"


def _length_of(layer: Any) -> Any:
    return layer.keys.size(2)


def _place_in_file(slot: Slot) -> tuple[int, bool]:
    """Optimum pairs inputs and outputs by their order."""
    return next((x for x in slot.path if isinstance(x, int)), 0), slot.is_cross


def _unfollowed(path: Path, first: Any, second: Any) -> UnsupportedError:
    return UnsupportedError(
        f"the cache's {'.'.join(map(str, path))} is {first} after {_TRIED[0].past} tokens in a "
        f"batch of {_TRIED[0].batch}, and {second} after {_TRIED[1].past} in one of "
        f"{_TRIED[1].batch}. The runtimes could not start such a cache. Export the model to a "
        "single file, which has no cache."
    )


class CacheLayout:
    def __init__(self, filled: Callable[[Sizes], Any], has_encoder: bool) -> None:
        """`filled` gives the cache after a run at those sizes."""
        cache, other = map(filled, _TRIED)
        others = dict(_parts(other))
        self.slots: list[Slot] = []
        self._counters: list[Path] = []
        for path, first in _parts(cache):
            second = others.get(path)
            if isinstance(first, torch.Tensor):
                self._add_tensor(path, first, second, has_encoder)
            elif isinstance(first, int | float) and first != second:
                if _LABELS.get((first, second)) != PAST:
                    raise _unfollowed(path, first, second)
                self._counters.append(path)
        self.slots.sort(key=_place_in_file)
        self._template = _rebuilt(cache, {slot.path: None for slot in self.slots})

    def _add_tensor(self, path: Path, first: torch.Tensor, second: Any, has_encoder: bool) -> None:
        if not isinstance(second, torch.Tensor) or first.dim() != second.dim():
            raise _unfollowed(path, list(first.shape), list(getattr(second, "shape", ())))
        if first.shape == second.shape:
            if not torch.equal(first, second):
                raise _unfollowed(path, "one tensor", "another of the same shape")
            return
        pairs = list(zip(first.shape, second.shape, strict=True))
        if any(a != b and (a, b) not in _LABELS for a, b in pairs):
            raise _unfollowed(path, list(first.shape), list(second.shape))
        shape = tuple(_LABELS.get(pair, pair[0]) for pair in pairs)
        self.slots.append(
            Slot(path, shape, first.dtype, *_names(path, SOURCE in shape, has_encoder))
        )

    def cache_of(self, inputs: Tensors, past_length: int) -> Any:
        # A state of fixed size is written to in place.
        parts: dict[Path, Any] = {
            x.path: inputs[x.past] if x.grows or x.is_cross else inputs[x.past].clone()
            for x in self.slots
        }
        cache = _rebuilt(self._template, parts | dict.fromkeys(self._counters, past_length))
        # Its own method first asks whether there is any element, and so puts the masks in an If.
        for _, layer in list(_parts(cache)):
            asks = (
                getattr(type(layer), "get_seq_length", 0) is cache_utils.DynamicLayer.get_seq_length
            )
            if asks and layer.is_initialized and layer.keys.dim() == 4:
                layer.get_seq_length = functools.partial(_length_of, layer)
        return cache

    def outputs(self, cache: Any) -> Tensors:
        parts = dict(_parts(cache))
        return {slot.present: parts[slot.path] for slot in self.slots}

    def handed_on(self, outputs: Tensors) -> Tensors:
        """The next step's inputs."""
        for slot in self.slots:
            sizes = outputs[slot.present].shape
            if any(a != b for a, b in zip(slot.shape, sizes, strict=True) if isinstance(a, int)):
                raise ValueError(f"{slot.past} is {list(slot.shape)}, and then {list(sizes)}")
        return {slot.past: outputs[slot.present] for slot in self.slots}

    def empty(self, batch: int, device: torch.device) -> Tensors:
        """The first step's."""
        sizes = {BATCH: batch, PAST: 0, SOURCE: 0}
        return {
            slot.past: torch.zeros(
                [sizes[x] if isinstance(x, str) else x for x in slot.shape],
                dtype=slot.dtype,
                device=device,
            )
            for slot in self.slots
        }

    @property
    def is_keys_and_values(self) -> bool:
        """With one shape, as ONNX Runtime GenAI keeps them."""
        layers = range(len(self.slots) // 2)
        names = [f"past_key_values.{i}.{part}" for i in layers for part in ("key", "value")]
        shapes = {(len(slot.shape), slot.shape[::2], slot.shape[1::2]) for slot in self.slots}
        is_uniform = len(shapes) == 1 and next(iter(shapes))[:2] == (4, (BATCH, PAST))
        return is_uniform and self.names == names

    @property
    def names(self) -> list[str]:
        return [slot.past for slot in self.slots]

    def past_length(self, inputs: Tensors) -> int | None:
        """None if nothing grows."""
        growing = (slot for slot in self.slots if slot.grows)
        return next((inputs[x.past].size(x.shape.index(PAST)) for x in growing), None)

    def axes(self) -> Axes:
        return {
            slot.past: {i: size for i, size in enumerate(slot.shape) if isinstance(size, str)}
            for slot in self.slots
        }
