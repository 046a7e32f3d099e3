"""State that forward keeps in Python: in an attribute, or in a number inside an argument."""

import contextlib
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from .. import _C
from .._errors import ExportError, users_line, vouching_hint
from .._structure import leaves
from .model_state import ModelState
from .numbers import is_live, value_of
from .saved import BUFFERS, SEQUENCES, Change
from .tracing_routes import Line, is_among

_Tensors = Sequence[torch.Tensor]


class _Read(BaseException):
    """No handler of the model's catches it."""


def _read(*_: Any, **__: Any) -> NoReturn:
    raise _Read


class _Tripwire:
    """Takes the place of a number or a tensor. It may be added to, and raises on any other use."""

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = lambda self, _: self
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __pow__ = __add__
    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __index__ = __float__ = _read
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _read

    def __format__(self, spec: str) -> str:
        return "?"


class _WrittenArray(_Tripwire):
    """Its elements may be added to."""

    def __getitem__(self, *_: Any, **__: Any) -> Any:
        return self

    def __setitem__(self, *_: Any) -> None:
        pass


class _WrittenList(list[Any]):
    """It may be appended to, also as a deque or a set."""

    __getitem__ = __iter__ = __len__ = __contains__ = __reversed__ = pop = popleft = _read
    appendleft = add = list.append
    extendleft = update = list.extend


def _tripwire_for(value: Any) -> Any:
    if isinstance(value, SEQUENCES):
        return _WrittenList()
    return _WrittenArray() if isinstance(value, BUFFERS) else _Tripwire()


def _line_that_reads(call: Callable[[], Any], tensor_count: int) -> str | None:
    """Runs a model with tripwires in it. None if its results do not depend on them."""
    try:
        count = sum(isinstance(leaf.value, torch.Tensor) for leaf in leaves(call()))
    except (_Read, Exception) as error:
        return users_line(traceback.extract_tb(error.__traceback__))
    return None if count >= tensor_count else ""


def _snapshot(value: Any) -> list[Any]:
    """Its tensors and numbers as they are now."""
    if isinstance(value, BUFFERS):
        return [np.asarray(value).tobytes()]
    if isinstance(value, set):
        return [len(value)]
    return [x.clone() if isinstance(x := leaf.value, torch.Tensor) else x for leaf in leaves(value)]


def _numbers_of(arguments: Any) -> dict[Any, Any]:
    found = {leaf.path: leaf.value for leaf in leaves(arguments)}
    return {k: x for k, x in found.items() if not isinstance(x, torch.Tensor | bool)}


class CarriedState:
    """What follows only sizes and stays as it is on a second call is a cache. The rest is state."""

    def __init__(self, state: ModelState, arguments: Any) -> None:
        self._state = state
        self._numbers = _numbers_of(arguments)
        # For each set of attributes that some trace assigned, that trace's inputs.
        self._assigning: dict[frozenset[str], _Tensors] = {}
        self._following_data: dict[str, Change] = {}

    def note(
        self,
        recorder: "_C.Recorder",
        changes: Mapping[str, Change],
        arguments: Any,
        inputs: _Tensors,
    ) -> None:
        """At the end of a trace."""
        for path, now in _numbers_of(arguments).items() if self._numbers else ():
            if path in self._numbers and value_of(now) != self._numbers[path]:
                name = ".".join(map(str, path[2:]))
                raise ExportError(
                    f"forward changes the Python number {name!r} inside an argument, from "
                    f"{self._numbers[path]} to {value_of(now)}, but in a file that number would "
                    "always be the example's. Export a function that takes tensors, and builds the "
                    "argument with that number computed from their sizes."
                )
        if changes and frozenset(changes) not in self._assigning:
            self._assigning[frozenset(changes)] = [x.detach().clone() for x in inputs]
        for name, change in changes.items():
            values = [leaf.value for leaf in leaves(change.value)]
            if any((is_live(x) or torch.is_tensor(x)) and recorder.follows_data(x) for x in values):
                self._following_data[name] = change._replace(
                    value=[] if isinstance(change.value, SEQUENCES) else None
                )

    def refuse(
        self,
        call: Callable[[Any], Any],
        arguments_with: Callable[[_Tensors], Any],
        example: _Tensors,
        vouched: Sequence[Line],
    ) -> list[str]:
        """Raises if a later call reads state. Gives the lines that do, if they are vouched for."""

        def run(inputs: _Tensors) -> Any:
            return call(arguments_with([x.detach().clone() for x in inputs]))

        lines = []
        for names, inputs in self._assigning.items():
            try:
                found = self._find_reader(run, inputs, example)
                if found is None and not self._answers_alike(run, inputs, example):
                    found = sorted(names), ""
            finally:
                self._state.restore()
            if found is None:
                continue
            file, _, line = found[1].rpartition(":")
            if not line or not is_among((file, int(line)), vouched):
                raise _refusal(*found)
            lines.append(found[1])
        return lines

    def _find_reader(
        self, run: Callable[[_Tensors], Any], inputs: _Tensors, example: _Tensors
    ) -> tuple[list[str], str] | None:
        for later in (example, inputs):
            self._state.restore()
            try:
                run(inputs)
                first = {k: _snapshot(x.value) for k, x in self._state.changed_attributes().items()}
                run(inputs)
                # These inputs may not take the side of a branch that assigns.
                changes = self._following_data | self._state.changed_attributes()
                count = len([x for x in _snapshot(run(later)) if torch.is_tensor(x)])
            except Exception:
                continue  # only a forced answer got the trace through these inputs
            names = [
                name
                for name, change in changes.items()
                if name not in self._state.weights
                and (
                    name in self._following_data
                    or not _are_alike(first.get(name, ()), _snapshot(change.value))
                )
            ]
            for table, key, value in (changes[name] for name in names):
                table[key] = _tripwire_for(value)
            line = _line_that_reads(lambda later=later: run(later), count) if names else None  # type: ignore[misc]
            if line is not None:
                return names, line
        return None

    def _answers_alike(
        self, run: Callable[[_Tensors], Any], inputs: _Tensors, example: _Tensors
    ) -> bool:
        self._state.restore()
        first = _snapshot(run(example))
        # The weights are the recorder's to judge, but a cache goes with the size that it is for.
        for restores_weights in (True, False):
            self._state.restore()
            with contextlib.suppress(Exception):
                run([x * 0.75 if x.is_floating_point() else x for x in inputs])
            if restores_weights:
                self._state.restore_weights()
            with contextlib.suppress(Exception):
                if _are_alike(first, _snapshot(run(example))):
                    return True
        return False


def _refusal(names: Sequence[str], line: str) -> ExportError:
    place = f"{line}: " if line else ""
    reads = "reads that here" if line else "then gives another answer"
    hint = vouching_hint(line) if line else ""
    return ExportError(
        f"{place}forward assigns {', '.join(map(repr, names[:5]))}, and its next call {reads}, but "
        "a file keeps nothing between calls. Keep the state in a buffer and export with "
        f'state="io", or pass it in and out of forward.{hint}'
    )


def _are_alike(first: Iterable[Any], second: Iterable[Any]) -> bool:
    first, second = list(first), list(second)
    return len(first) == len(second) and all(map(_is_same, first, second))


def _is_same(a: Any, b: Any) -> bool:
    if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
        return type(a) is type(b) and a == b
    is_comparable = a.shape == b.shape and a.dtype == b.dtype
    if is_comparable and a.layout == b.layout != torch.strided:
        a, b = a.to_sparse().coalesce(), b.to_sparse().coalesce()
        return torch.equal(a.indices(), b.indices()) and _is_same(a.values(), b.values())
    return is_comparable and torch.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)
