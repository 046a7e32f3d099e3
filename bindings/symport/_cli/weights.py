"""Finds a model's weights in a checkpoint, under whatever keys and prefixes they lie."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from .._errors import UsageError
from .saved_files import Unread, checkpoint_files, load_file, needs_pickle

# What torch.compile, DataParallel, FSDP and checkpointing put into a name, at any depth.
_WRAPPERS = ("_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
# Where a checkpoint has its main model.
_USUAL = re.compile(r"((state_dict|model_state_dict|model|net|network)\.)*")
_ONLY_FOR_TRAINING = re.compile(r"(.*[._])?(criteri|loss|metric).*\..*|n_averaged", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class _Entry:
    name: str  # with the keys of the dicts around it
    value: Any
    holder: str  # the start of that name which leads to its own dict


@dataclasses.dataclass(frozen=True)
class _Candidate:
    prefix: str
    entries: dict[str, _Entry]  # by the model's names
    fit: tuple[int, int]  # how many have a weight's name and shape, and how many its name


class _Checkpoint:
    def __init__(self, path: str, allow_pickle: bool) -> None:
        self.versions: dict[str, Any] = {}  # of each module's format, by its prefix
        self.entries = [
            entry
            for file in checkpoint_files(path)
            for entry in self._flatten(load_file(file, allow_pickle, "a state dict"), "", ())
        ]

    def _flatten(self, tree: Any, holder: str, above: tuple[int, ...]) -> Iterator[_Entry]:
        above = (*above, id(tree))
        if isinstance(tree, nn.Module):
            tree = tree.state_dict()
        elif isinstance(tree, torch.export.ExportedProgram):
            tree = tree.state_dict
        elif isinstance(tree, list | tuple):
            tree = dict(enumerate(tree))
        for module, version in getattr(tree, "_metadata", {}).items():
            self.versions[f"{holder}{module}." if module else holder] = version
        for key, value in tree.items() if isinstance(tree, Mapping) else ():
            name = f"{holder}{key}"
            if _has_parts(value) and not name.endswith("_extra_state") and id(value) not in above:
                yield from self._flatten(value, f"{name}.", above)
            else:
                yield _Entry(name, value, holder)


def load_weights(model: Any, path: str, key: str | None, allow_pickle: bool) -> list[str]:
    """Returns notes on what was chosen and left out."""
    if not isinstance(model, nn.Module):
        raise UsageError(f"--weights needs a module, and the model is {type(model).__name__}")
    checkpoint, own = _Checkpoint(path, allow_pickle), model.state_dict(keep_vars=True)
    tensors = [entry for entry in checkpoint.entries if torch.is_tensor(entry.value)]
    if not tensors and own:
        if any(isinstance(entry.value, Unread) for entry in checkpoint.entries):
            raise needs_pickle(path)
        raise UsageError(f"{path} is not a state dict, as it has no tensors with names")
    candidates = _candidates(checkpoint.entries, own)
    chosen, others = _choose(candidates, path, key, tensors)

    # What shares a dict with the weights may be a part of the trained model that this one lacks.
    holders = {entry.holder for name, entry in chosen.entries.items() if name in own}
    state = {
        name: entry
        for name, entry in chosen.entries.items()
        if name in own
        or (
            torch.is_tensor(entry.value)
            and (entry.holder in holders or not holders)
            and not _ONLY_FOR_TRAINING.fullmatch(name)
        )
    }
    _load_state(model, state, _versions(model, checkpoint, chosen.prefix), own, path)

    taken = {entry.name for entry in state.values()}
    rest = [x for x in tensors if x.name not in taken and not x.name.startswith(tuple(others))]
    beside = [x.name for x in rest if x.holder in holders]
    strangers = [name for name in beside if not _ONLY_FOR_TRAINING.fullmatch(name)]
    if strangers and key is None and not _is_usual(chosen.prefix[max(map(len, holders)) :]):
        raise UsageError(
            f"{path} has this model's weights under {_key(chosen.prefix)!r}, as a part of a larger "
            f"one, with {some_of(strangers)}. If that part is meant, add --weights-key "
            f"{_key(chosen.prefix)}."
        )
    notes = []
    if others:
        notes.append(
            f"the weights are those under {_key(chosen.prefix)!r}; --weights-key can choose "
            f"{some_of(map(_key, others))}"
        )
    if rest:
        left_out = (x.name if x.holder in holders else x.name.partition(".")[0] for x in rest)
        notes.append(f"of the checkpoint, the model does not use {some_of(left_out)}")
    return notes


def _has_parts(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, Mapping | nn.Module) for item in items)


def _unwrapped(name: str) -> str:
    *modules, last = name.split(".")
    return ".".join([*(module for module in modules if module not in _WRAPPERS), last])


def _key(prefix: str) -> str:
    return prefix.removesuffix(".")


def _is_usual(prefix: str) -> bool:
    return bool(_USUAL.fullmatch(_unwrapped(prefix)))


def some_of(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    return f"{', '.join(listed[:5])}{f' and {len(listed) - 5} more' if listed[5:] else ''}"


def _candidates(entries: list[_Entry], own: Mapping[str, Any]) -> list[_Candidate]:
    """One for each prefix, the shortest first."""
    own_names = {_unwrapped(name): name for name in own}
    under: dict[str, dict[str, _Entry]] = collections.defaultdict(dict, {"": {}})
    for entry in sorted(entries, key=lambda x: len(x.name)):
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", entry.name))):
            found, name = under[entry.name[:start]], entry.name[start:]
            meant = name if name in own else own_names.get(_unwrapped(name), name)
            # Of two for one weight, the later keeps its own name, and so is seen to be left over.
            found[name if meant in found else meant] = entry

    def fit(found: dict[str, _Entry]) -> tuple[int, int]:
        pairs = [(entry.value, own[name]) for name, entry in found.items() if name in own]
        return sum(_shape(a) == _shape(b) for a, b in pairs), len(pairs)

    return [_Candidate(x, under[x], fit(under[x])) for x in sorted(under, key=len)]


def _shape(value: Any) -> Any:
    return value.shape if torch.is_tensor(value) and not nn.parameter.is_lazy(value) else None


def _choose(
    candidates: list[_Candidate], path: str, key: str | None, tensors: list[_Entry]
) -> tuple[_Candidate, list[str]]:
    """With the prefixes of the other sets of weights that fit as well."""
    if key is not None:
        start = f"{_key(key)}.".removeprefix(".")
        candidates = [x for x in candidates if f".{start}" in f".{x.prefix}"]
        if not candidates:
            keys = some_of(_key(x.holder) or x.name.partition(".")[0] for x in tensors)
            raise UsageError(f"{path} has nothing under {key!r}. Its keys are {keys}.")
    best = max(candidate.fit for candidate in candidates)
    if best == (0, 0):
        return candidates[0], []
    fitting = [x for x in candidates if x.fit == best]
    # A prefix with a wrapper after it gives the same weights as one without.
    fitting = [x for x in fitting if not any(_wraps(x.prefix, y.prefix) for y in fitting)]
    usual = [x for x in fitting if _is_usual(x.prefix) or x.prefix == f"{key}."]
    first, *rivals = usual or fitting
    if not all(_have_same_values(first, x) for x in rivals):
        raise UsageError(
            f"{path} has several sets of weights that fit the model: "
            f"{some_of(_key(x.prefix) for x in fitting)}. Choose one with --weights-key."
        )
    return first, [x.prefix for x in fitting if x is not first]


def _wraps(prefix: str, other: str) -> bool:
    return len(prefix) > len(other) and _unwrapped(prefix) == _unwrapped(other)


def _have_same_values(first: _Candidate, second: _Candidate) -> bool:
    a, b = ({k: x.value for k, x in side.entries.items()} for side in (first, second))
    return a.keys() == b.keys() and all(
        torch.equal(a[k], b[k]) for k in a if torch.is_tensor(a[k]) and torch.is_tensor(b[k])
    )


def _versions(model: nn.Module, checkpoint: _Checkpoint, prefix: str) -> dict[str, Any]:
    stored = {
        _unwrapped(name.removeprefix(prefix)): version
        for name, version in checkpoint.versions.items()
        if name.startswith(prefix)
    }
    modules = (name for name, _ in model.named_modules(remove_duplicate=False))
    return {name: stored.get(_unwrapped(f"{name}." if name else ""), {}) for name in modules}


def _load_state(
    model: nn.Module,
    entries: Mapping[str, _Entry],
    versions: Mapping[str, Any],
    own: Mapping[str, Any],
    path: str,
) -> None:
    state: Any = collections.OrderedDict((name, entry.value) for name, entry in entries.items())
    state._metadata = versions
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except (RuntimeError, KeyError) as error:
        raise UsageError(f"{path} does not fit the model. {str(error)[:1000]}") from error
    # safetensors stores tied weights once.
    loaded = {id(own[name]) for name in state if name in own}
    missing = [name for name in missing if id(own.get(name)) not in loaded]
    problems = [
        f"{title} {some_of(names)}"
        for title, names in (("it lacks", missing), ("the model has no", unexpected))
        if names
    ]
    if problems:
        raise UsageError(f"{path} does not fit the model: {'; '.join(problems)}")
