"""Loads saved models and weights, and unpickles objects only when told to."""

import contextlib
import importlib
import json
import os
import pickle
import sys
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import nn

from .. import _C
from .._errors import UsageError, first_line, without_logs
from .._patching import Patch, patched

# Where training frameworks put the state dict in a checkpoint, and what they put before its names.
_STATE_KEYS = ("state_dict", "model_state_dict", "model")
_PREFIXES = ("module.", "_orig_mod.", "model.")


def load_saved_model(path: str, allow_pickle: bool) -> Any:
    members = _members(path)
    if "archive_format" in members:
        with _reading(path, "an ExportedProgram"), patched(_host_in_place_of_a_missing_gpu()):
            return _load_exported_program(path, members, allow_pickle)
    if "constants.pkl" in members:
        deprecation = warnings.catch_warnings(action="ignore", category=FutureWarning)
        with _reading(path, "a TorchScript archive"), deprecation:
            module = torch.jit._serialization.load(path, map_location="cpu")
        _C.move_code_to_host(module._c)
        return module
    refuse_onnx_file(path)
    loaded = _load(path, allow_pickle, "a saved PyTorch model")
    if isinstance(loaded, Mapping):
        loaded = loaded.get("model")
    if not isinstance(loaded, nn.Module):
        raise UsageError(
            f"{path} holds tensors, but no model. Name the model's code too: "
            f"net.py:Net --weights {path}"
        )
    return loaded


def refuse_onnx_file(path: str) -> None:
    if path.endswith(".onnx"):
        raise UsageError(f"{path} stands where the PyTorch model is expected")


def load_weights(model: Any, path: str, allow_pickle: bool) -> None:
    if not isinstance(model, nn.Module):
        raise UsageError(f"--weights needs a module, and the model is {type(model).__name__}")
    state = _load(path, allow_pickle, "a state dict")
    for key in _STATE_KEYS:
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping | nn.Module):
            state = state[key]
    if isinstance(state, nn.Module):
        state = state.state_dict()
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise UsageError(f"{path} holds {type(state).__name__}, not a state dict")
    own = model.state_dict(keep_vars=True)
    for prefix in _PREFIXES:
        if not state.keys() & own.keys() and all(key.startswith(prefix) for key in state):
            state = {key.removeprefix(prefix): value for key, value in state.items()}
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise UsageError(f"{path} does not fit the model. {str(error)[:1000]}") from error
    # safetensors stores tied weights once.
    loaded = {id(own[key]) for key in state if key in own}
    missing = [key for key in missing if id(own.get(key)) not in loaded]
    problems = [
        f"{title} {', '.join(keys[:5])}{f' and {len(keys) - 5} more' if keys[5:] else ''}"
        for title, keys in (("it lacks", missing), ("the model has no", unexpected))
        if keys
    ]
    if problems:
        raise UsageError(f"{path} does not fit the model: {'; '.join(problems)}")


def _members(path: str) -> dict[str, str]:
    """The names in an archive, by what follows their first folder. Any other file has none."""
    with open(path, "rb") as file:
        start = file.read(4)
    if not start:
        raise UsageError(f"{path} is empty")
    if start != b"PK\x03\x04":
        return {}
    with _reading(path, "a PyTorch archive"), zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: name for name in archive.namelist()}


def _load(path: str, allow_pickle: bool, expected: str) -> Any:
    members = _members(path)
    with open(path, "rb") as file:
        start = file.read(9)
    with _reading(path, expected):
        # safetensors has the length of its JSON header first, and a pickle its protocol.
        if start[8:] == b"{" and not members:
            from safetensors.torch import load_file

            return load_file(path)
        if "data.pkl" not in members and not start.startswith(b"\x80"):
            raise UsageError(f"{path} is not {expected}")
        if allow_pickle:
            sys.path.append(os.getcwd())  # for the classes that it names
        return torch.load(path, map_location="cpu", weights_only=not allow_pickle)


def _load_exported_program(path: str, members: Mapping[str, str], allow_pickle: bool) -> Any:
    """torch.export.load unpickles whatever the archive asks it to, and loads compiled code."""
    if allow_pickle:
        return torch.export.load(path)
    with zipfile.ZipFile(path) as archive:
        for name, member in members.items():
            payloads = {}
            if name.endswith("_constants_config.json"):
                payloads = json.loads(archive.read(member))["config"]
            has_objects = any(not x["path_name"].startswith("tensor_") for x in payloads.values())
            if has_objects or name.startswith("data/aotinductor/"):
                raise _needs_pickle(path)
    with mock.patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
        return torch.export.load(path)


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


def _needs_pickle(path: str) -> UsageError:
    return UsageError(
        f"{path} holds pickled objects, and loading those can run any code. "
        "If you trust the file, add --allow-pickle."
    )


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
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise _needs_pickle(path) from error
        cause = first_line(error)[:300]
        if isinstance(error, AttributeError) and "Can't get attribute" in cause:
            raise UsageError(
                f"{path} names a class that only the script that saved it has: "
                f"{cause.partition(' on <')[0]}. Save its state_dict(), and name the model's code "
                "too: net.py:Net --weights FILE"
            ) from error
        raise UsageError(f"{path} is truncated, or is not {expected}: {cause}") from error
