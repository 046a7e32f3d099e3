"""Gives a model the example that --input, --dynamic and --keyword describe."""

import argparse
import collections
import dataclasses
import inspect
import itertools
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._errors import UsageError
from .._inputs import naming
from .input_specs import LARGEST_INPUT, InputSpec, parse_dynamic, parse_input, refuse_oversized
from .subject import Subject

_Named = tuple[str, torch.Tensor]


def apply_inputs(
    subject: Subject, arguments: argparse.Namespace, fallback: Sequence[InputSpec] = ()
) -> Subject:
    """`fallback` serves where neither the command nor the model has an example."""
    subject.constants |= dict(arguments.keyword)
    if arguments.input or (fallback and not subject.has_example):
        sources = [x if x.lower().endswith(".npz") else parse_input(x) for x in arguments.input]
        subject = _with_accepted_example(subject, sources or fallback)
    elif not subject.has_example:
        raise UsageError(
            f"{arguments.model} has no example input. Give one, such as "
            "--input 'x:float32[batch=2,3,224,224]', or --input example.npz."
        )
    for name, axes in map(parse_dynamic, arguments.dynamic):
        subject.dynamic_axes.setdefault(name, {}).update(axes)
    return subject


def _with_accepted_example(subject: Subject, sources: Sequence[str | InputSpec]) -> Subject:
    """Integers without bounds are 0 and 1, or all 1 if the model will not have a 0."""
    drawn = with_example(subject, sources)
    ones = [
        dataclasses.replace(x, bounds=(1, 1))
        if isinstance(x, InputSpec) and x.is_integer and not x.bounds
        else x
        for x in sources
    ]
    if ones == list(sources) or _accepts(drawn):
        return drawn
    return other if _accepts(other := with_example(subject, ones)) else drawn


def _accepts(subject: Subject) -> bool:
    try:
        example = subject.example()
        with example.exclusive(training=False, in_onnx_export=False):
            example.program.run([tensor.clone() for tensor in example.tensors], 0)
    except Exception:
        return False
    return True


def with_example(subject: Subject, sources: Sequence[str | InputSpec]) -> Subject:
    """Inputs that have the names of forward's arguments go to those, and others go by position."""
    generator = torch.Generator().manual_seed(0)
    tensors: list[_Named] = []
    axes: list[dict[int, str]] = []
    for source in sources:
        if isinstance(source, str):
            tensors += _read_npz(source)
            axes += [{} for _ in tensors[len(axes) :]]
        else:
            tensors.append((source.name, source.draw(generator)))
            axes.append(dict(source.axes))
    leading = naming.parameter_names(subject.model, len(tensors))
    names = [name or default for (name, _), default in zip(tensors, leading, strict=True)]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UsageError(f"more than one input is named {repeated[0]!r}")
    device = _device_of(subject.model)
    by_name = {name: tensor.to(device) for name, (_, tensor) in zip(names, tensors, strict=True)}
    bare = Subject(subject.model, constants=subject.constants, notes=subject.notes)
    bare.dynamic_axes = {name: named for name, named in zip(names, axes, strict=True) if named}

    signature = naming.signature_of(subject.model)
    parameters = signature.parameters if signature else {}
    known = [name for name in names if name in parameters]
    takes_any = any(p.kind == inspect.Parameter.VAR_KEYWORD for p in parameters.values())
    if set(names) == set(leading):
        bare.args, bare.input_names = tuple(by_name[name] for name in leading), leading
    elif known == names or (known and takes_any):
        bare.kwargs = by_name
    elif misplaced := [a for a, b in zip(names, leading, strict=True) if a in known and a != b]:
        raise UsageError(
            f"forward has an argument {misplaced[0]!r} in another place, and none called "
            f"{next(name for name in names if name not in known)!r}. Name the inputs after its "
            f"arguments: {', '.join(parameters)}."
        )
    else:
        bare.args, bare.input_names = tuple(by_name.values()), names
    try:
        if signature:
            signature.bind(*bare.args, **bare.keywords)
    except TypeError as error:
        listed = ", ".join(parameters)
        raise UsageError(f"the inputs do not fit forward({listed}): {error}") from None
    return bare


def _device_of(model: Any) -> torch.device:
    has_weights = isinstance(model, torch.nn.Module | torch.export.ExportedProgram)
    weights = itertools.chain(model.parameters(), model.buffers()) if has_weights else ()
    return next((x.device for x in weights if not x.is_meta), torch.device("cpu"))


def _read_npz(path: str) -> list[_Named]:
    """Arrays that were saved without names are arr_0, arr_1 and so on."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                arrays = [_read_array(archive, member) for member in archive.infolist()]
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"{path} is not an .npz file of numeric arrays: {error}") from error
    if not arrays:
        raise UsageError(f"{path} holds no array")
    return [("" if name == f"arr_{i}" else name, array) for i, (name, array) in enumerate(arrays)]


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Named:
    name = member.filename.removesuffix(".npy")
    if member.file_size > LARGEST_INPUT:
        refuse_oversized(name, (member.file_size,), 1)
    with archive.open(member) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    refuse_oversized(name, array.shape, array.itemsize)
    return name, torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
