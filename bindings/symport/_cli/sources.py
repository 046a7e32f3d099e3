"""Finds the model that a command names."""

import argparse
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from .._errors import UsageError
from . import hubs
from .saved_files import has_suffix, load_saved_model
from .subject import Subject
from .weights import load_weights


def load_subject(arguments: argparse.Namespace) -> Subject:
    """With all that its checkpoint computes."""
    subject = load_bare_subject(arguments)
    if arguments.model.lower().startswith("hf:") and not arguments.hf_class:
        from .._hub.sentences import sentence_hook

        if hook := sentence_hook(subject.model):
            subject.model.register_forward_hook(hook, with_kwargs=True)
    return subject


def load_bare_subject(arguments: argparse.Namespace) -> Subject:
    source: str = arguments.model
    scheme, _, rest = source.partition(":")
    scheme = scheme.lower()
    is_hub = scheme in hubs.LOADERS and bool(rest)
    is_saved = not is_hub and (os.path.exists(source) or not rest) and not _is_code(source)
    for option, is_misplaced in (
        ("--hf-class", arguments.hf_class and scheme != "hf"),
        ("--random-weights", arguments.random_weights and not is_hub),
        ("--init", arguments.init and is_saved),
    ):
        if is_misplaced:
            raise UsageError(f"{option} does not apply to {source}")
    if arguments.weights and arguments.random_weights:
        raise UsageError("--weights and --random-weights contradict each other")
    if arguments.weights_key is not None and not arguments.weights:
        raise UsageError("--weights-key needs --weights")
    if is_saved and not os.path.exists(source):
        raise UsageError(
            f"{source}: No such file. A model is a saved file, or is named like net.py:Net, "
            "package.module:Net, hf:NAME, timm:NAME or torchvision:NAME."
        )
    if arguments.weights:
        os.stat(arguments.weights)
    # A model without stored weights is then the same for `export` and for `verify`.
    torch.manual_seed(0)
    if is_hub:
        subject = hubs.load(scheme, os.path.expanduser(rest), arguments)
        subject.weights = f"The weights are those of {source}."
        if arguments.random_weights:
            subject.weights = "The weights are random, so the file's answers mean nothing."
            subject.notes.append("with --random-weights, the weights are random")
    elif is_saved:
        subject = _subject_of(load_saved_model(source, arguments.allow_pickle), source)
        subject.weights = f"The weights are those of {Path(source).name}."
    else:
        found = _find(source)
        subject = _subject_of(_make(found, source, dict(arguments.init)), source)
        has_weights = isinstance(subject.model, nn.Module) and list(subject.model.parameters())
        if has_weights and not arguments.weights:
            subject.weights = (
                f"No weights were given, so they are random, unless {Path(source).name} loads "
                "its own."
            )
            if inspect.isclass(found):
                subject.notes.append(
                    "without --weights, the weights are random, unless the constructor loads some"
                )
    if arguments.weights:
        subject.notes += load_weights(
            subject.model, arguments.weights, arguments.weights_key, arguments.allow_pickle
        )
        subject.weights = f"The weights are those of {Path(arguments.weights).name}."
    if isinstance(subject.model, nn.Module):
        subject.model.eval()
    return subject


def default_stem(source: str) -> str:
    if os.path.isfile(source):
        return Path(source).stem
    place, _, name = source.rpartition(":")
    return Path(place).stem if _is_code(place.rstrip(":")) else Path(name).name


def _is_code(path: str) -> bool:
    return has_suffix(path, ".py")


def _subject_of(found: Any, source: str) -> Subject:
    if isinstance(found, tuple) and len(found) == 2 and callable(found[0]):
        model, example = found
    else:
        model, example = found, getattr(found, "example_input_array", None)
    if isinstance(model, torch.export.ExportedProgram):
        return Subject(model, carries_example=True)
    if not callable(model):
        raise UsageError(f"{source} gives {type(model).__name__}, not an nn.Module or a function")
    if example is None:
        return Subject(model, carries_example=hasattr(model, "example_arguments"))
    if isinstance(example, dict):
        return Subject(model, kwargs=example)
    return Subject(model, example if type(example) is tuple else (example,))


def _make(found: Any, source: str, settings: dict[str, Any]) -> Any:
    """Calls a class or a factory. A function that still needs arguments is the model itself."""
    if isinstance(found, nn.Module) or not (inspect.isclass(found) or _is_function(found)):
        if settings:
            raise UsageError(f"--init does not apply to {source}, which is made already")
        return found
    try:
        inspect.signature(found).bind(**settings)
    except TypeError as error:
        if inspect.isclass(found) or settings:
            raise UsageError(
                f"{source} cannot be made: {error}. Give its arguments as --init NAME=VALUE."
            ) from None
        return found
    return found(**settings)


def _is_function(found: Any) -> bool:
    return inspect.isfunction(found) or inspect.ismethod(found) or type(found) is functools.partial


def _find(source: str) -> Any:
    place, _, name = (source, "", "") if _is_code(source) else source.rpartition(":")
    place = place.removesuffix(":")  # as pytest names things
    module = _import_file(Path(place)) if _is_code(place) else _import_module(place)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        names = [
            key
            for key, value in vars(module).items()
            if isinstance(value, nn.Module)
            or (callable(value) and getattr(value, "__module__", "") == module.__name__)
        ]
        problem = f"{place} has no {name!r}" if name else f"name the model, as in {place}:NAME"
        raise UsageError(f"{problem}. It defines: {', '.join(names[:20]) or 'no model'}.") from None


def _import_file(path: Path) -> ModuleType:
    """As a module, so that its `__main__` block does not run, and in its package if it has one."""
    os.stat(path)
    root, parts = path.resolve().parent, [path.stem]
    sys.path[:0] = [str(root), os.getcwd()]
    while (root / "__init__.py").exists() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    if len(parts) > 1 and path.suffix == ".py" and all(map(str.isidentifier, parts)):
        sys.path.insert(0, str(root))
        return _import_module(".".join(parts))
    name = path.stem
    while name in sys.modules:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, os.path.abspath(path))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.argv = [str(path)]
    loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    sys.argv = [name]
    try:
        if all(map(str.isidentifier, name.split("."))):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    schemes = ", ".join(f"{scheme}:" for scheme in hubs.LOADERS)
    raise UsageError(f"{name!r} is not a .py file, a module that is installed, or one of {schemes}")
