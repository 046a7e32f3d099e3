"""Keeps a count traced where Python or PyTorch would make that many objects at once."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import torch

from .._capture.numbers import is_live, value_of
from .._capture.recording import paused, while_recording
from .._patching import Patch
from .items import counted, operator
from .iteration import consumer_patches
from .lists import traced
from .session import lazy_line
from .steps import Rows, Steps


def _rows(_: Any, original: Any, x: torch.Tensor) -> Any:
    line = x.dim() > 0 and lazy_line()
    return Steps(Rows(x, line)) if line else original(x)


def _unbind(x: torch.Tensor, dim: int = 0) -> Any:
    return "aten::unbind.int", lambda i: x.select(dim, i), {"self": x, "dim": dim}, x.size(dim)


def _cut(x: torch.Tensor, size: Any, dim: int) -> Callable[[Any], torch.Tensor]:
    return lambda i: torch.ops.aten.slice.Tensor(x, dim, i * size, (i + 1) * size)


def _split(x: torch.Tensor, split_size: Any, dim: int = 0) -> Any:
    operands = {"self": x, "split_size": split_size, "dim": dim}
    if not isinstance(split_size, int) or value_of(split_size) <= 0:
        return None
    count = torch.sym_max((x.size(dim) + split_size - 1) // split_size, 1)
    return "aten::split.Tensor", _cut(x, split_size, dim), operands, count


def _chunk(x: torch.Tensor, chunks: Any, dim: int = 0) -> Any:
    # There are two halves at every size but 1, and more runtimes take a check than a Loop.
    if not is_live(chunks) and chunks == 2:
        return None
    size = (x.size(dim) + chunks - 1) // chunks
    return "aten::chunk", _cut(x, size, dim), {"self": x, "chunks": chunks, "dim": dim}, None


def _cutting(owner: Any, name: str, describe: Callable[..., Any]) -> Patch:
    def method(_: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
        line = args and set(kwargs) <= {"dim", "chunks", "split_size"} and lazy_line()
        if not line or not (found := describe(*args, **kwargs)):
            return original(*args, **kwargs)
        with paused():
            hints = original(*map(value_of, args), **{k: value_of(x) for k, x in kwargs.items()})
        name, pick, operands, count = found
        items = counted([operator(name, **operands)], hints, pick=pick, line=line)
        # As arithmetic on sizes, the count shows which inputs have more pieces.
        if count is not None:
            items = dataclasses.replace(items, length=count)
        return traced(tuple, items)

    return while_recording(owner, name, method)


def _progress_patches() -> list[Patch]:
    """A progress bar only watches, and its clock would differ in each step."""

    def start(_: Any, original: Any, bar: Any, *args: Any, **kwargs: Any) -> None:
        original(bar, *args[:2], **{**kwargs, "total": 0, "disable": True})

    bar = getattr(sys.modules.get("tqdm.std"), "tqdm", None)
    if not bar:
        return []
    return [
        while_recording(bar, "__init__", start),
        while_recording(bar, "__iter__", lambda _, __, bar: iter(bar.iterable)),
    ]


def loop_patches() -> list[Patch]:
    cutters: dict[str, Callable[..., Any]] = {"unbind": _unbind, "split": _split, "chunk": _chunk}
    return [
        while_recording(torch.Tensor, "__iter__", _rows),
        *(_cutting(owner, *each) for owner in (torch, torch.Tensor) for each in cutters.items()),
        *consumer_patches(),
        *_progress_patches(),
    ]
