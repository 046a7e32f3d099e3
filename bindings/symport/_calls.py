"""A call of a Python function, split into the tensors that flow and the structure that is stored.

docs/custom-nodes-format.md defines the stored form.
"""

import contextlib
import dataclasses
import enum
import functools
import inspect
import json
import math
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

# An autograd.Function subclass, or any other callable.
Function = Callable[..., Any]

_TORCH_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
_MOST_LIFTED = 32


class MissingFunction(LookupError):
    """A model calls a Python function, or passes it an object, that this process does not have."""


class _Memory:
    """What this process's exports refer to. Nothing leaves, as a file may be opened at any time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.functions: dict[str, Function] = {}
        self.objects: dict[str, object] = {}
        # Keeps another process's objects from being taken for ours.
        self.token = uuid.uuid4().hex

    def key_of(self, value: object) -> str:
        return f"{self.token}-{id(value):x}"


_memory = _Memory()


def qualified_name(function: Function) -> str:
    function = inspect.unwrap(function)
    named = function if hasattr(function, "__name__") else type(function)
    # pybind11 puts the name of its own ABI into a function's __qualname__.
    name = named.__name__ if inspect.isbuiltin(named) else getattr(named, "__qualname__", None)
    return f"{named.__module__}.{name or named.__name__}"


def remembered_function(name: str) -> Function | None:
    return _memory.functions.get(name)


def remembered_functions() -> list[Function]:
    return list(_memory.functions.values())


def flat_tensors(result: object) -> list[torch.Tensor]:
    """The tensors in nested tuples, lists, mappings and dataclasses, in order."""
    if isinstance(result, torch.Tensor):
        return [result]
    if isinstance(result, Mapping):
        result = list(result.values())
    elif dataclasses.is_dataclass(result) and not isinstance(result, type):
        result = [getattr(result, field.name) for field in dataclasses.fields(result)]
    if isinstance(result, tuple | list):
        return [tensor for item in result for tensor in flat_tensors(item)]
    return []


class _Encoder:
    def __init__(
        self, is_number: Callable[[torch.Tensor], bool], lifts: bool, as_input: Callable[[Any], Any]
    ) -> None:
        self.is_number, self.as_input = is_number, as_input
        self.most_lifted = _MOST_LIFTED if lifts else 0
        self.lifted: list[float] = []
        self.tensors: list[torch.Tensor] = []
        self.positions: dict[int, int] = {}
        self.objects: dict[str, object] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt | torch.SymFloat):
            value = self.as_input(value)
        kind = type(value)
        if isinstance(value, torch.Tensor):
            return self.encode_tensor(value)
        if value is None or kind in (bool, str):
            return value
        if isinstance(value, int | float) and not isinstance(value, enum.Enum):
            return self.encode_number(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, np.bool_ | np.integer | np.float32 | np.float64):
            return self.encode(value.item())
        if kind is list:
            return [self.encode(item) for item in value]
        if kind in (tuple, torch.Size):
            return {"tuple" if kind is tuple else "size": self.encode(list(value))}
        if kind is dict:
            return {"dict": self.encode([list(pair) for pair in value.items()])}
        if kind is slice:
            return {"slice": self.encode([value.start, value.stop, value.step])}
        if kind is torch.device:
            return {"device": str(value)}
        if kind in _TORCH_CONSTANTS:
            return {"torch": str(value).removeprefix("torch.")}
        if isinstance(value, tuple | list | dict) and flat_tensors(value):
            plain = dict(value) if isinstance(value, dict) else list(value)
            return {"container": [self.encode_object(kind), self.encode(plain)]}
        return self.encode_object(value)

    def encode_number(self, number: float) -> Any:
        if isinstance(number, float) and not math.isfinite(number):
            return {"float": str(number)}
        if len(self.lifted) == self.most_lifted or abs(number) > 2**53:
            return number
        self.lifted.append(number)
        return {"lifted": len(self.lifted) - 1}

    def encode_tensor(self, tensor: torch.Tensor) -> dict[str, Any]:
        position = self.positions.setdefault(id(tensor), len(self.tensors))
        if position == len(self.tensors):
            self.tensors.append(tensor)
        if self.is_number(tensor):
            return {"number": position}
        return {"complex" if tensor.is_complex() else "tensor": [position, str(tensor.device)]}

    def encode_object(self, value: object) -> dict[str, Any]:
        self.objects[_memory.key_of(value)] = value
        return {"object": [_memory.key_of(value), type(value).__qualname__]}


# Makes an argument of an input, from its tag, its position and its device.
_Supply = Callable[[str, int, str], Any]


@dataclasses.dataclass(frozen=True)
class FunctionCall:
    """A function, and its arguments other than the tensors."""

    function: Function
    arguments: str  # JSON
    objects: Mapping[str, object]  # the arguments that JSON cannot hold
    kernel: Function | None = None  # what runs, and what a file names, in the function's place
    # Numbers that a trace takes as further inputs, in case they turn out to follow the model's.
    # `arguments` has {"lifted": i} for each until the node is written.
    lifted: Sequence[float] = ()

    @classmethod
    def capture(
        cls,
        function: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        is_number: Callable[[torch.Tensor], bool],
        lifts: bool = False,
        as_input: Callable[[Any], Any] = lambda number: number,
    ) -> tuple["FunctionCall", list[torch.Tensor]]:
        """The call and its tensors. A tensor that is passed twice is listed once.

        `is_number` says whether a tensor stands for a Python number, and `as_input` gives
        such a tensor for a traced number.
        """
        encoder = _Encoder(is_number, lifts, as_input)
        structure = {
            "args": encoder.encode(list(args)),
            "kwargs": {name: encoder.encode(value) for name, value in kwargs.items()},
        }
        call = cls(function, json.dumps(structure), encoder.objects, lifted=encoder.lifted)
        return call, encoder.tensors

    @classmethod
    def restore(cls, function: Function, arguments: str) -> "FunctionCall":
        """The call that a file stores. Raises MissingFunction if it needs another's objects."""
        call = cls(function, arguments, _memory.objects)
        try:
            call._decode_all(lambda *_: 0, builds_containers=False)
        except (
            AttributeError,
            KeyError,
            OverflowError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"the arguments of {call.name} are malformed: {error}") from error
        return call

    @property
    def name(self) -> str:
        return qualified_name(self.function)

    def remember(self) -> str:
        """Lets this process's sessions find the function, by the name that is returned."""
        with _memory.lock:
            _memory.objects.update(self.objects)
            function = self.kernel or self.function
            name, count = qualified_name(function), 1
            while _memory.functions.setdefault(name, function) != function:
                count += 1
                name = f"{qualified_name(function)}#{count}"
            return name

    def bind(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with these very values for the tensors and then the lifted numbers."""
        first = {"lifted": len(values) - len(self.lifted)}
        return self._decode_all(lambda tag, position, _: values[first.get(tag, 0) + position])

    def stored_as(self, arguments: str) -> "FunctionCall":
        return dataclasses.replace(self, arguments=arguments, lifted=())

    def run(self, tensors: Sequence[torch.Tensor], written: Sequence[int]) -> list[torch.Tensor]:
        """The results, flat, and then the new value of each input whose position is `written`.

        The function gets copies of the inputs. A complex input may be given as a real tensor with
        a last axis of 2, and every complex result is returned as one.
        """
        copies: dict[int, torch.Tensor] = {}

        def supply(tag: str, position: int, device: str) -> Any:
            if position not in copies:
                dense = torch.contiguous_format
                place = _usable(device)
                copy = tensors[position].detach().to(place, copy=True, memory_format=dense)
                is_pairs = tag == "complex" and not copy.is_complex()
                copies[position] = torch.view_as_complex(copy) if is_pairs else copy
            return copies[position].item() if tag == "number" else copies[position]

        function = self.kernel or self.function
        if isinstance(function, type) and issubclass(function, torch.autograd.Function):
            function = function.apply
        with torch.no_grad():
            args, kwargs = self._decode_all(supply)
            results = flat_tensors(function(*args, **kwargs)) + [copies[i] for i in written]
            return [_on_host(result) for result in results]

    def _decode_all(
        self, supply: _Supply, builds_containers: bool = True
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def decode(value: Any) -> Any:
            match value:
                case list():
                    return [decode(item) for item in value]
                case {"number": int(position)}:
                    return supply("number", position, "cpu")
                case {"lifted": int(position)} if self.lifted:
                    return supply("lifted", position, "cpu")
                case {"tensor": [position, device]} | {"complex": [position, device]}:
                    return supply(next(iter(value)), position, device)
                case {"object": [key, kind]}:
                    return self._find_object(key, kind)
                case {"container": [kind, items]}:
                    kind, items = decode(kind), decode(items)
                    return getattr(kind, "_make", kind)(items) if builds_containers else None
                case dict() if len(value) == 1:
                    ((tag, content),) = value.items()
                    return _build(tag, decode(content))
                case dict():
                    raise ValueError(f"the arguments of {self.name} are malformed: {value}")
            return value

        structure = json.loads(self.arguments)
        kwargs = {name: decode(value) for name, value in structure["kwargs"].items()}
        return tuple(decode(structure["args"])), kwargs

    def _find_object(self, key: str, kind: str) -> object:
        if key not in self.objects:
            raise MissingFunction(
                f"{self.name} was exported with an argument of type {kind}, which a file cannot "
                "hold, so the model runs only in the process that exported it. Pass tensors, "
                "numbers, strings, or lists and dicts of those, and export again."
            )
        return self.objects[key]


def _build(tag: str, content: Any) -> Any:
    builders: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "tuple": tuple,
        "size": lambda sizes: (torch.Size if all(type(n) is int for n in sizes) else tuple)(sizes),
        "dict": dict,
        "slice": lambda parts: slice(*parts),
        "device": _usable,
    }
    if tag in builders:
        return builders[tag](content)
    # Not getattr, by which a file could make torch import one of its lazy submodules.
    if tag == "torch" and isinstance(vars(torch).get(content), _TORCH_CONSTANTS):
        return vars(torch)[content]
    raise ValueError(f"a Function node has an unknown kind of argument, {tag}: {content!r}")


@functools.cache
def _usable(name: str) -> torch.device:
    """A file that was exported on a GPU may be opened where there is none, or fewer."""
    for device in (torch.device(name), torch.device(torch.device(name).type)):
        # Each backend has its own way to say that it is missing.
        with contextlib.suppress(Exception):
            torch.empty(1, device=device)
            return device
    return torch.device("cpu")


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor
