"""Loads saved models and tensors, and runs code from them only when told to."""

import contextlib
import importlib
import json
import os
import pickle
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import UsageError, first_line, without_logs
from .._patching import Patch, patched
from .inert_operators import UnknownOperator, code_in_torchscript
from .input_specs import LARGEST_INPUT

# Training scripts keep their settings and scores beside the weights, in objects of these.
_RECORDS = ("argparse.", "datetime.", "numpy.", "pathlib.", "types.SimpleNamespace")
_SHARD = re.compile(r"(.+)-\d+-of-(\d+)(\.\w+)")


class Unread:
    """Takes the place of a pickled object, so that nothing of its class runs."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def has_suffix(path: str, suffix: str) -> bool:
    return path.lower().endswith(suffix)


def load_saved_model(path: str, allow_pickle: bool) -> Any:
    refuse_onnx_file(path)
    if os.path.isfile(os.path.join(path, "config.json")):
        raise UsageError(f"{path} is a folder. For a model of transformers, write hf:{path}")
    loaded = load_file(path, allow_pickle, "a saved PyTorch model")
    if isinstance(loaded, Mapping):
        models = {key: value for key, value in loaded.items() if isinstance(value, nn.Module)}
        if len(models) > 1 and "model" not in models:
            raise UsageError(
                f"{path} holds several models: {', '.join(map(str, models))}. Save the one to "
                "export by itself."
            )
        loaded = models.get("model", next(iter(models.values()), None))
    if not isinstance(loaded, nn.Module | torch.export.ExportedProgram):
        raise UsageError(
            f"{path} holds tensors, but no model. Name the model's code too: "
            f"net.py:Net --weights {path}"
        )
    return loaded


def refuse_onnx_file(path: str) -> None:
    if has_suffix(path, ".onnx"):
        raise UsageError(f"{path} stands where the PyTorch model is expected")


def checkpoint_files(path: str) -> list[str]:
    """Those that a file, an index of shards, one of the shards or their folder stands for."""
    place = Path(path)
    if place.is_dir():
        return checkpoint_files(_checkpoint_in(place))
    if has_suffix(path, ".json"):
        return _indexed_shards(place)
    if shard := _SHARD.fullmatch(place.name):
        stem, count, suffix = shard.groups()
        names = (f"{stem}-{n + 1:0{len(count)}}-of-{count}{suffix}" for n in range(int(count)))
        return [_shard_beside(place, name) for name in names]
    return [path]


def _checkpoint_in(folder: Path) -> str:
    names = sorted(os.listdir(folder))
    for suffixes in (".safetensors.index.json", ".safetensors", ".index.json", (".bin", ".pt")):
        found = [name for name in names if name.lower().endswith(suffixes)]
        if len({_SHARD.sub(r"\1", name) for name in found}) > 1:
            raise UsageError(f"{folder} holds several checkpoints; name one: {', '.join(found)}")
        if found:
            return str(folder / found[0])
    raise UsageError(f"{folder} is a folder with no checkpoint in it")


def _indexed_shards(index: Path) -> list[str]:
    content = index.read_bytes()
    try:
        names = sorted(set(map(os.fspath, json.loads(content)["weight_map"].values())))
    except ValueError as error:
        raise UsageError(f"{index} is not valid JSON: {error}") from error
    except (LookupError, TypeError, AttributeError):
        raise UsageError(
            f"{index} is no index of shards, whose weight_map gives each weight's file"
        ) from None
    return [_shard_beside(index, name) for name in names]


def _shard_beside(file: Path, name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise UsageError(f"{file} names the shard {name!r}, which is outside its folder")
    if not os.path.isfile(file.parent / name):
        raise UsageError(f"{file} needs the shard {name!r}, which is missing beside it")
    return str(file.parent / name)


def load_file(path: str, allow_pickle: bool, expected: str) -> Any:
    """By its contents, whatever its name is. NumPy's arrays become tensors."""
    with open(path, "rb") as file:
        start = file.read(32)
    if not start:
        raise UsageError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer; fetch the file with `git lfs pull`")
    with _reading(path, expected):
        if start.startswith(b"\x93NUMPY"):
            with open(path, "rb") as file:
                return _read_array(file, path)
        # With that mark, PyTorch would read a flatbuffer, and not the archive that was checked.
        if start.startswith(b"PK\x03\x04") and start[4:8] != b"PTMF":
            return _load_archive(path, allow_pickle, expected)
        # safetensors has the length of its JSON header first, and a pickle its protocol.
        if start[8:9] == b"{":
            return importlib.import_module("safetensors.torch").load_file(path)
        if start.startswith(b"\x80"):
            return _unpickle(path, allow_pickle, is_archive=False)
    raise UsageError(f"{path} is not {expected}")


def _load_archive(path: str, allow_pickle: bool, expected: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if all(name.endswith(".npy") for name in names):
            return {name[:-4]: _read_member(archive, name, path) for name in names}
        texts = (name for name in names if name.endswith((".py", "/model.json")))
        program = b"".join(map(archive.read, texts)).decode(errors="replace")
    if "ops.torchvision." in program:
        importlib.import_module("torchvision")
    members = {name.partition("/")[2] for name in names}
    if "archive_format" in members:
        # To an export, the classes of transformers' results are dicts.
        results = dict.fromkeys(re.findall(r"transformers\.[\w.]+Output\w*", program), dict)
        with (
            patched(_host_in_place_of_a_missing_gpu()),
            mock.patch.dict(pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE, results),
        ):
            return _load_exported_program(path, allow_pickle)
    if "constants.pkl" in members:
        _refuse_code(path, "" if allow_pickle else code_in_torchscript(path))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            module = torch.jit._serialization.load(path, map_location="cpu")
        _C.move_code_to_host(module._c)
        return module
    if "data.pkl" in members:
        return _unpickle(path, allow_pickle, is_archive=True)
    raise UsageError(f"{path} is not {expected}")


def _read_member(archive: zipfile.ZipFile, name: str, path: str) -> torch.Tensor:
    where = f"{name[:-4]!r} in {path}"
    if archive.getinfo(name).file_size > LARGEST_INPUT:
        raise UsageError(f"{where} passes the limit of {LARGEST_INPUT >> 30} GB")
    with archive.open(name) as file:
        return _read_array(file, where)


def _read_array(file: Any, where: str) -> torch.Tensor:
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise UsageError(
            f"{where} holds pickled objects, as NumPy makes of a dict or a ragged list. Save each "
            "array under its own name: np.savez(path, **arrays)"
        ) from None
    if array.dtype.kind not in "biufc":
        raise UsageError(f"{where} has the type {array.dtype}, and a tensor holds only numbers")
    return torch.from_numpy(array.astype(array.dtype.name, order="C"))


def _unpickle(path: str, allow_pickle: bool, is_archive: bool) -> Any:
    if allow_pickle:
        sys.path.append(os.getcwd())  # for the classes that it names
        return torch.load(path, map_location="cpu", weights_only=False)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
    with torch.serialization.safe_globals([(Unread, x) for x in names if x.startswith(_RECORDS)]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _load_exported_program(path: str, allow_pickle: bool) -> torch.export.ExportedProgram:
    # These take a second to import.
    from torch.export.pt2_archive._package import load_pt2

    from .inert_programs import code_in_archive, code_in_example

    _refuse_code(path, "" if allow_pickle else code_in_archive(path))
    settings = {} if allow_pickle else {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1"}
    # torch.export.load would go on to look for an older format, which was not checked.
    with (
        mock.patch.dict(os.environ, settings),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        programs = load_pt2(path).exported_programs
    if "model" not in programs:
        raise UsageError(f"{path} holds no program named 'model', as torch.export.save writes")
    _refuse_code(path, "" if allow_pickle else code_in_example(programs["model"]))
    return programs["model"]


def _host_in_place_of_a_missing_gpu() -> list[Patch]:
    """torch.export.load has no map_location."""
    if torch.accelerator.is_available():
        return []
    readers = ("torch._export.serde.serialize", "torch.export.pt2_archive._package")
    host = torch.device("cpu")
    return [
        (torch.serialization, "default_restore_location", lambda storage, _: storage),
        *((importlib.import_module(x), "deserialize_device", lambda _: host) for x in readers),
    ]


def needs_pickle(path: str, found: str = "pickled objects") -> UsageError:
    return UsageError(
        f"{path} holds {found}. Loading that can run any code; if you trust the file, add "
        "--allow-pickle."
    )


def _refuse_code(path: str, found: str) -> None:
    if found:
        raise needs_pickle(path, found)


@contextlib.contextmanager
def _reading(path: str, expected: str) -> Iterator[None]:
    """PyTorch's readers raise all kinds of errors."""
    try:
        with without_logs():
            yield
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(f"{path} needs a module that is not installed: {error}") from error
    except Exception as error:
        is_refusal = isinstance(error, pickle.UnpicklingError)
        if is_refusal and (named := re.search(r"GLOBAL (\S+)", str(error))):
            raise needs_pickle(path, f"pickled objects, such as {named[1][:100]}") from error
        if is_refusal and "Unsupported operand" in str(error):
            raise needs_pickle(path, "a pickle that is damaged, or of a newer protocol") from error
        cause = first_line(error)[:300]
        if isinstance(error, AttributeError) and "Can't get attribute" in cause:
            raise UsageError(
                f"{path} names a class that only the script that saved it has: "
                f"{cause.partition(' on <')[0]}. Save its state_dict(), and name the model's code "
                "too: net.py:Net --weights FILE"
            ) from error
        unknown = r"(?:Deserializing|We failed to resolve|Unknown builtin op:) ([\w.:]*\w)"
        if (named := re.search(unknown, str(error))) or isinstance(error, UnknownOperator):
            raise UsageError(
                f"{path} needs {named[1] if named else cause}, which another package registers. "
                "Name a function that imports that and returns the loaded file, as in load.py:load"
            ) from error
        raise UsageError(f"{path} is truncated, or is not {expected}: {cause}") from error
