"""Reads the files of --calibration."""

import argparse
import copy
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .input_files import read_inputs
from .inputs import apply_inputs
from .layouts import parameters_of
from .saved_files import has_suffix
from .subject import Subject


def _texts(path: str) -> list[str]:
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text; save it so")
    if not (lines := [line.strip() for line in text.split("\n") if line.strip()]):
        raise UsageError(f"{path} has no text")
    return lines


def items_in(arguments: argparse.Namespace, subject: Subject) -> list[Any] | None:
    """For a model of transformers: texts, and tensors by name."""
    if not arguments.calibration:
        return None
    items: list[Any] = []
    for path in arguments.calibration:
        if has_suffix(path, ".txt"):
            items += _texts(path)
        else:
            found = read_inputs("", path, parameters_of(subject.model), arguments.allow_pickle)
            items.append({name or subject.model.main_input_name: x for name, x, _ in found})
    return items


def examples_in(arguments: argparse.Namespace, subject: Subject) -> list[Any] | None:
    """Each is like the subject's example, with a last dict for its keywords."""
    if not arguments.calibration:
        return None
    examples = []
    for path in arguments.calibration:
        if has_suffix(path, ".txt"):
            examples += _tokenized(path, arguments, subject)
            continue
        one = argparse.Namespace(**vars(arguments) | {"input": [path], "dynamic": []})
        found = apply_inputs(copy.copy(subject), one)
        examples.append((*found.args, found.kwargs) if found.kwargs else found.args)
    return examples


def _tokenized(path: str, arguments: argparse.Namespace, subject: Subject) -> list[Any]:
    names = subject.input_names or []
    if not arguments.model.lower().startswith("hf:") or "input_ids" not in names:
        raise UsageError(f"{path} is text, which only an hf: model with a tokenizer takes")
    from .._hub.companions import processor_of
    from .._hub.samples import samples_for

    model = subject.model
    examples: list[Any] = []
    for sample in samples_for(model, processor_of(model), set(names), _texts(path)):
        if lacking := set(names) - sample.keys():
            raise UsageError(f"the tokenizer gives no {min(lacking)}; calibrate with a .npz file")
        args = [sample.pop(name) for name in names[: len(subject.args)]]
        examples.append((*args, sample) if sample else tuple(args))
    return examples
