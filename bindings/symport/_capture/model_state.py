"""All that a model holds, at any depth, and putting it back."""

import builtins
import collections
import contextlib
import copy
import dis
import enum
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from .. import _C
from .._patching import patch
from .._scopes import defer, scoped
from .._structure import slots_of
from .frames import Owner, owner_of
from .generators import GENERATORS, SHARED, draw_apart
from .saved import (
    BUFFERS,
    SEQUENCES,
    Change,
    Place,
    Saved,
    SavedBuffer,
    SavedDict,
    SavedGenerator,
    SavedScript,
    SavedSequence,
    SavedSlots,
    join,
)

_TABLES = ("_parameters", "_buffers", "_modules")
_OWN_ATTRIBUTES = frozenset(vars(nn.Module()))
_ATOMS = frozenset({int, float, bool, str, bytes, complex, type(None), torch.dtype, torch.device})
# Queues, loggers, files and the like belong to the process, and other threads use them meanwhile.
_OF_THE_PROCESS = sys.stdlib_module_names - {"__main__", "collections", "types", "argparse"}
# These are large, and a forward does not change them.
_LEFT_ALONE = ("torch.fx.", "torch._", "torch.export", "torch.jit.", "sympy.")
_NO_STATE = (type, types.ModuleType, enum.Enum, Dataset, DataLoader)


def _is_plain_object(kind: type) -> bool:
    home = str(getattr(kind, "__module__", ""))
    is_foreign = home.partition(".")[0] in _OF_THE_PROCESS or home.startswith(_LEFT_ALONE)
    return not is_foreign and not issubclass(kind, _NO_STATE)


def _named_by(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """The modules, tensors, generators and functions that its code takes from around it."""
    code, scope = function.__code__, function.__globals__
    wanted = (nn.Module, torch.Tensor, types.FunctionType, types.MethodType, *GENERATORS)
    found = {name: scope[name] for name in code.co_names if name in scope}
    found = {name: x for name, x in found.items() if issubclass(type(x), wanted)}
    if not all(type(x) is types.FunctionType for x in found.values()):
        # The names of attributes are among them too.
        loaded = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
        found = {name: x for name, x in found.items() if name in loaded}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is empty
            found[name] = cell.cell_contents
    defaults = reversed(function.__defaults__ or ())
    found.update(zip(reversed(code.co_varnames[: code.co_argcount]), defaults, strict=False))
    for name, value in found.items():
        is_helper = type(value) is types.FunctionType and value.__globals__ is scope
        if is_helper or (issubclass(type(value), wanted) and type(value) is not types.FunctionType):
            yield name, value


class ModelState:
    """A model as it was at first: its modules, and each container, object and tensor in them.

    Of what its functions find around them, only modules, tensors and generators are the model's.
    """

    def __init__(self, model: Any) -> None:
        root = module_of(model)
        self.modules = dict(root.named_modules())
        self.weights = dict(weights_in(root))
        self.roots: list[nn.Module] = []  # each module found that no earlier one owns
        self.generators: list[Any] = []
        self.names: dict[int, str] = {}  # of all tensors
        self.stored: dict[int, torch.Tensor] = {}  # the parameters, and buffers of a state dict
        self._model = model
        self._seen: dict[int, Any] = {}
        self._tensors = _C.TensorSnapshot()
        self._classes: dict[int, tuple[Any, type]] = {}
        self._saved: dict[int, Saved] = {}  # where forward may keep state
        self._unreported: dict[int, Saved] = {}
        self._empty: list[Any] = []  # most of a module's tables of hooks

    def copy(self) -> "ModelState":
        """Of a model that has not changed since. It is much faster than another walk."""
        twin = object.__new__(ModelState)
        shared = {"_model": self._model, "_tensors": _C.TensorSnapshot()}
        vars(twin).update(
            {k: copy.copy(x) for k, x in vars(self).items() if k not in shared}, **shared
        )
        return twin

    def begin(self, arguments: Any = None) -> None:
        """The model is put back when the scope ends."""
        defer(self._tensors.end)
        self._tensors.begin()
        for value, kind in self._classes.values():
            if issubclass(kind, torch.Tensor):
                self._tensors.add(value, issubclass(kind, nn.Parameter))
        defer(self.restore)
        self.add(self._model, "")
        self.add(arguments, "", is_reported=False)

    def knows(self, module: nn.Module) -> bool:
        return id(module) in self._seen

    def add(self, value: Any, name: str, is_reported: bool = True) -> None:
        """As it is now, but for the parts that are known already."""
        waiting = collections.deque([(value, Place(name))])
        while waiting:
            value, place = waiting.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                saved = self._saved if is_reported else self._unreported
                waiting.extend(self._visit(value, place, saved))

    def accept(self, module: nn.Module) -> None:
        """Takes a lazy layer as it is, now that it has its weights."""
        path = next((path for path, known in self.modules.items() if known is module), None)
        self.weights.update(weights_in(module, path) if path is not None else ())
        saved = self._saved.get(id(vars(module)))
        name = saved.place.name if saved else ""
        for key in [*vars(module).values(), *module.parameters(False), *module.buffers(False)]:
            if isinstance(key, torch.Tensor):
                self._seen.pop(id(key), None)
        for value, place in self._visit_module(module, name, self._saved):
            self.add(value, place.name)

    def keep(self, container: Any) -> None:
        """From now on, this dict, list or set too gets its present contents back."""
        if id(container) not in self._saved and isinstance(container, dict | list | set):
            kind = SavedDict if isinstance(container, dict) else SavedSequence
            self._saved[id(container)] = kind(container, Place("a table"))

    def _visit(
        self, value: Any, place: Place, saved: dict[int, Saved]
    ) -> Iterator[tuple[Any, Place]]:
        """Saves the value, and gives its parts."""
        kind, name = type(value), place.name
        if issubclass(kind, torch.Tensor):
            self.names.setdefault(id(value), name)
            self._classes[id(value)] = value, kind
            self._tensors.add(value, issubclass(kind, nn.Parameter))
            if issubclass(kind, nn.Parameter):
                self.stored[id(value)] = value
            if kind not in (torch.Tensor, nn.Parameter):  # it may wrap others
                yield from _parts(vars(value), name)
        elif issubclass(kind, nn.Module):
            self.roots.append(value)
            for path, module in value.named_modules(prefix=name):
                if module is value or not self.knows(module):
                    self._seen[id(module)] = module
                    yield from self._visit_module(module, path, saved)
        elif issubclass(kind, GENERATORS):
            if not any(value is shared for shared in (*SHARED, torch.default_generator)):
                self.generators.append(value)
                self._unreported[id(value)] = SavedGenerator(value, place)
        elif issubclass(kind, BUFFERS):
            if _is_own_memory(value):
                saved[id(value)] = SavedBuffer(value, place)
        elif kind is types.FunctionType:
            if owner_of(value.__code__) >= Owner.LIBRARY:
                yield from ((x, Place(key)) for key, x in _named_by(value))
        elif kind is types.MethodType:
            yield from ((x, Place(name)) for x in (value.__self__, value.__func__))
        elif issubclass(kind, functools.partial):
            yield value.func, Place(name)
            yield from _parts(dict(enumerate(value.args)) | value.keywords, name)
        else:
            yield from self._visit_container(value, place, saved)
            if _is_plain_object(kind):
                yield from self._visit_object(value, place, saved)

    def _visit_container(
        self, value: Any, place: Place, saved: dict[int, Saved]
    ) -> Iterator[tuple[Any, Place]]:
        kind = type(value)
        if issubclass(kind, dict):
            saved[id(value)] = table = SavedDict(value, place)
            yield from _parts(table.first, place.name, value)
        elif issubclass(kind, SEQUENCES):
            saved[id(value)] = items = SavedSequence(value, place)
            holder = value if kind is list else None
            yield from _parts(dict(enumerate(items.first)), place.name, holder)
        elif issubclass(kind, tuple | frozenset):
            yield from _parts(dict(enumerate(value)), place.name)
        elif issubclass(kind, getattr(builtins, "frozendict", ())):
            yield from _parts(dict(value), place.name)

    def _visit_object(
        self, value: Any, place: Place, saved: dict[int, Saved]
    ) -> Iterator[tuple[Any, Place]]:
        kind = type(value)
        if kind.__dictoffset__ and type(attributes := getattr(value, "__dict__", None)) is dict:
            self._classes[id(value)] = value, kind
            yield attributes, Place(place.name)
        if names := slots_of(kind):
            saved[~id(value)] = slots = SavedSlots(value, place, names)
            yield from _parts(slots.first, place.name, slots)
        if value is self._model:
            yield getattr(kind, "__call__", None), Place("")  # noqa: B004

    def _visit_module(
        self, module: nn.Module, path: str, saved: dict[int, Saved]
    ) -> Iterator[tuple[Any, Place]]:
        attributes = vars(module)
        self._classes[id(module)] = module, type(module)
        for table in (attributes, *map(attributes.get, _TABLES)):
            if isinstance(table, dict):
                self._seen[id(table)] = table
                saved[id(table)] = SavedDict(table, Place(path))
        for name, weight in [*module._parameters.items(), *module._buffers.items()]:
            if weight is not None:
                if name not in module._non_persistent_buffers_set:
                    self.stored[id(weight)] = weight
                yield weight, Place(join(path, name))
        for name, value in [x for x in attributes.items() if type(x[1]) not in _ATOMS]:
            if name in _TABLES:
                continue
            if name not in _OWN_ATTRIBUTES:
                yield value, Place(join(path, name), attributes, name)
            elif value or id(value) in self._unreported:
                self._seen[id(value)] = value
                yield from self._visit_container(value, Place(path), self._unreported)
            else:
                self._empty.append(value)
        if isinstance(getattr(module, "_c", None), torch._C.ScriptModule):
            self._unreported[id(module)] = script = SavedScript(module, Place(path))
            yield from _parts(script.first, path)
        else:
            yield getattr(type(module), "forward", None), Place("")

    def changed_attributes(self) -> dict[str, Change]:
        """What forward has assigned, by name."""
        changed = (x for x in self._saved.values() if x.is_changed())
        return {name: change for saved in changed for name, change in saved.changes()}

    def restore(self) -> None:
        for value, kind in self._classes.values():
            if type(value) is not kind:
                object.__setattr__(value, "__class__", kind)
        for table in filter(None, self._empty):
            table.clear()
        for saved in (*self._saved.values(), *self._unreported.values()):
            if saved.is_changed():
                saved.restore()
        self._tensors.restore()

    def restore_weights(self) -> None:
        """Puts back the tensors that the model had, and leaves its other attributes changed."""
        for saved in self._saved.values():
            if isinstance(saved, SavedDict) and saved.is_changed():
                for key, value in saved.first.items():
                    if isinstance(value, torch.Tensor):
                        saved.live[key] = value
        self._tensors.restore()


def _parts(items: dict[Any, Any], path: str, table: Any = None) -> Iterator[tuple[Any, Place]]:
    for key, value in list(items.items()):
        if type(value) not in _ATOMS:
            name = key if type(key) in _ATOMS else type(key).__name__
            yield value, Place(join(path, name), table, key)


def _is_own_memory(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return True
    return value.flags.writeable and not value.dtype.hasobject and not isinstance(value, np.memmap)


def weights_in(root: nn.Module, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for path, module in root.named_modules(prefix=prefix):
        for table in (module._parameters, module._buffers, vars(module)):
            for name, value in table.items():
                if isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value):
                    yield join(path, name), value


def module_of(model: object) -> nn.Module:
    """The model itself, the module whose method it is, or else an empty one."""
    owner = model if isinstance(model, nn.Module) else getattr(model, "__self__", None)
    return owner if isinstance(owner, nn.Module) else nn.Module()


def see_exposed_memory() -> None:
    """Until the scope ends, a tensor is saved before NumPy gets its memory to write to."""

    def saving_first(name: str) -> Any:
        original = getattr(torch.Tensor, name)

        def method(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            _C.before_write(tensor)
            return original(tensor, *args, **kwargs)

        return method

    patch((torch.Tensor, name, saving_first(name)) for name in ("numpy", "__dlpack__"))


@scoped
def leaving_no_mark(model: nn.Module) -> None:
    """Afterwards the model and the generators are as they were."""
    draw_apart()
    ModelState(model).begin()
