"""Inputs on which a loss of precision is measured: the user's, or else ordinary text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .._errors import UsageError
from .examples import example_for, words
from .graph import Tensors

_TEXT = Path(__file__).with_name("sample_text.txt")
_ROWS, _LENGTH = 4, 128
_LONGEST_TEXT = 512  # in tokens


def _tokenizer(processor: Any) -> Any:
    tokenizer = getattr(processor, "tokenizer", processor)
    return tokenizer if hasattr(tokenizer, "encode") else None


def _limit(model: Any, wanted: int) -> int:
    config = model.config.get_text_config(decoder=True)
    # Some models keep their first positions for other uses.
    positions = getattr(config, "max_position_embeddings", None) or 0
    return min(wanted, positions - 2) if positions > 2 else wanted


def prose(model: Any, processor: Any, batch: int, length: int) -> torch.Tensor:
    """Rows of running text, or random words if there is no tokenizer."""
    if (tokenizer := _tokenizer(processor)) is None:
        return words(model, batch, length)
    passages = _TEXT.read_text("utf-8").split("\n\n")
    rows = [tokenizer.encode(passages[i % len(passages)], verbose=False) for i in range(batch)]
    return torch.tensor([(row * length)[:length] for row in rows], device=model.device)


def _of_tokens(tokens: Mapping[str, torch.Tensor], like: Tensors) -> Tensors:
    ids = tokens["input_ids"]
    usual = {"attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
    return like | {k: x for k, x in (usual | dict(tokens)).items() if k in like}


def _of_item(model: Any, processor: Any, like: Tensors, item: Any) -> Tensors:
    if isinstance(item, str) and "input_ids" in like:
        if (tokenizer := _tokenizer(processor)) is None:
            raise UsageError("calibration has text, and there is no tokenizer; pass processor=")
        longest = _limit(model, _LONGEST_TEXT)
        item = tokenizer(item, truncation=True, max_length=longest, return_tensors="pt")
    needed = like.keys() - {"attention_mask", "token_type_ids"}
    if not isinstance(item, Mapping) or not needed <= item.keys():
        text = "a text, or " if needed == {"input_ids"} else ""
        raise UsageError(f"each item of calibration must be {text}a dict with {sorted(needed)}")
    given = {k: torch.as_tensor(x).to(model.device) for k, x in item.items()}
    given = {k: x.to(like[k].dtype) if k in like else x for k, x in given.items()}
    if "input_ids" in like:
        return _of_tokens(given, like) | {k: given[k] for k in given.keys() & {"attention_mask"}}
    return {name: given[name] for name in like}


def samples_for(
    model: Any, processor: Any, parameters: set[str], calibration: list[Any] | None
) -> list[Tensors]:
    like = example_for(model, processor, parameters)[0]
    if calibration is not None:
        return [_of_item(model, processor, like, item) for item in calibration]
    if "input_ids" not in like:
        return [like]
    return [_of_tokens({"input_ids": prose(model, processor, _ROWS, _limit(model, _LENGTH))}, like)]
