"""Reads any ONNX file without its external data, and refuses one that is damaged."""

import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from .._errors import UsageError
from .._protos import text

_LARGEST_FILE = 2**31 - 1  # protobuf's limit


def read_model(path: str) -> onnx.ModelProto:
    if os.path.getsize(path) > _LARGEST_FILE:
        raise UsageError(f"{path} is not an ONNX model, which cannot pass 2 GB")
    with open(path, "rb") as file:
        content = file.read(_LARGEST_FILE)
    if not content:
        raise UsageError(f"{path} is empty")
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    # A file that is cut between two fields still parses.
    if not model.HasField("graph") or not model.opset_import:
        is_pointer = content.startswith(b"version https://git-lfs")
        raise UsageError(
            f"{path} is a Git LFS pointer; fetch the model with `git lfs pull`"
            if is_pointer
            else f"{path} is truncated, nested too deeply, or not an ONNX model"
        )
    external_files(model, path)
    return model


def external_files(model: onnx.ModelProto, path: str) -> dict[str, int]:
    """The size of each file of external data, by the name that the model gives it."""
    # A model in a download cache is a link, and so is its data.
    folders = {Path(path).parent.resolve(), Path(path).resolve().parent}
    sizes: dict[str, int] = {}
    for tensor in _tensors(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        data = Path(path).parent / location
        where = f"{path}: the data of {text(tensor.name)!r} is at {location!r},"
        if location not in sizes:
            is_inside = "\0" not in location and not Path(location).is_absolute()
            real = Path(os.path.realpath(data)) if is_inside else None
            if not real or not any(map(real.is_relative_to, folders)):
                raise UsageError(f"{where} outside the model's folder")
            if not os.path.isfile(data):
                raise UsageError(f"{where} which is missing. It must be moved with the model.")
            sizes[location] = data.stat().st_size
        counts = [entries.get(key, "0") for key in ("offset", "length")]
        are_counts = all(count.isdecimal() and len(count) < 20 for count in counts)
        if not are_counts or sum(map(int, counts)) > sizes[location]:
            raise UsageError(f"{where} which is truncated, or belongs to another model")
    return sizes


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _tensors(part)
