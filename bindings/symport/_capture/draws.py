"""Random numbers that do not come from PyTorch's operators, and generators that forward seeds."""

import contextlib
import inspect
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType
from typing import Any

import numpy as np
import torch

from .._patching import Patch, method_patch
from .frames import Owner, owner_of
from .model_state import ModelState
from .recording import active_recorder

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def _state_of(generator: Any) -> bytes:
    if generator is random or generator is np.random:
        return pickle.dumps(random.getstate() if generator is random else np.random.get_state())
    return pickle.dumps(generator) if not isinstance(generator, random.SystemRandom) else b""


def generators_near(model: Any, state: ModelState) -> list[Any]:
    """Those in the model's attributes, and those that the code of a forward names."""
    found = list(state.attributes())
    functions = {
        inspect.getattr_static(x, "forward") for x in set(map(type, state.modules.values()))
    }
    functions.update(x for x in (model, *found) if isinstance(x, FunctionType))
    for function in filter(inspect.isfunction, functions):
        found += map(function.__globals__.get, function.__code__.co_names)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # the cell is empty
                found.append(cell.cell_contents)
    return [x for x in found if issubclass(type(x), _GENERATORS)]


def python_generators() -> list[bytes]:
    """The state of Python's and of NumPy's, to compare."""
    return [_state_of(random), _state_of(np.random)]


class Draws:
    """Those of one run. A uniform number is drawn in the graph; any other is noticed."""

    def __init__(self, own_generators: Iterable[Any]) -> None:
        self._states = {id(x): (x, _state_of(x)) for x in (random, np.random, *own_generators)}
        self._thread = threading.get_ident()
        self._has_drawn = False
        self._saved: dict[int, tuple[torch.Tensor, bool]] = {}

    def has_drawn(self) -> bool:
        return self._has_drawn or any(_state_of(x) != first for x, first in self._states.values())

    def _uniform(self, module: Any, name: str, takes_bounds: bool) -> Patch:
        original = getattr(module, name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            if (
                threading.get_ident() != self._thread
                or kwargs
                or len(args) not in ((0, 2) if takes_bounds else (0,))
                or id(module) not in self._states
            ):
                return original(*args, **kwargs)
            if not all(isinstance(x, int | float) for x in args):
                return original(*args)
            share = torch.rand((), dtype=torch.float32, device="cpu").item()
            return args[0] + (args[1] - args[0]) * share if args else share

        return module, name, draw

    def _seeding(self, module: Any) -> Patch:
        """From then on, its numbers are the same in every call."""

        original = module.seed

        def seed(*args: Any, **kwargs: Any) -> Any:
            self._has_drawn = self.has_drawn() or (*args, *kwargs.values(), None)[0] is None
            self._states.pop(id(module), None)
            return original(*args, **kwargs)

        return module, "seed", seed

    def _making(self) -> Patch:
        original = np.random.default_rng

        def default_rng(seed: Any = None) -> Any:
            self._has_drawn |= seed is None
            return original(seed)

        return np.random, "default_rng", default_rng

    def _from_system(self, name: str) -> Patch:
        """Such a generator has no state that would show a draw."""
        original = getattr(random.SystemRandom, name)

        def draw(*args: Any) -> Any:
            self._has_drawn |= threading.get_ident() == self._thread
            return original(*args)

        return random.SystemRandom, name, draw

    def _generator_patches(self) -> list[Patch]:
        def noting(name: str, is_seeded: Callable[..., bool]) -> Patch:
            original = getattr(torch.Generator, name)

            def method(generator: torch.Generator, *args: Any) -> Any:
                result = original(generator, *args)
                if recorder := active_recorder():
                    recorder.set_seeded(generator, is_seeded(recorder, generator, result, *args))
                return result

            return method_patch(torch.Generator, name, method)

        def save(recorder: Any, generator: Any, state: torch.Tensor) -> bool:
            self._saved[id(state)] = state, recorder.is_seeded(generator)
            return self._saved[id(state)][1]

        return [
            noting("manual_seed", lambda *_: True),
            noting("seed", lambda *_: False),
            noting("get_state", save),
            noting("set_state", lambda *args: self._saved.get(id(args[-1]), (None, True))[1]),
        ]

    def uniform_patches(self) -> list[Patch]:
        """Also for an eager run, so that it draws what a trace does."""
        return [
            self._uniform(random, "random", False),
            self._uniform(np.random, "random", False),
            self._uniform(np.random, "rand", False),
            *(self._uniform(module, "uniform", True) for module in (random, np.random)),
            *map(self._seeding, (random, np.random)),
        ]

    def patches(self) -> list[Patch]:
        return [
            *self.uniform_patches(),
            self._making(),
            *map(self._from_system, ("random", "getrandbits")),
            *self._generator_patches(),
        ]

    @contextlib.contextmanager
    def finding_lines(self) -> Iterator[list[tuple[str, int]]]:
        """Those that draw. It looks at each line of the model, and is slow."""
        found: list[tuple[str, int]] = []
        lines: list[tuple[str, int]] = [("", 0)]

        def look(frame: FrameType, event: str, _: Any) -> Any:
            if owner_of(frame.f_code) < Owner.LIBRARY:
                return None
            if self.has_drawn():
                found.append(lines[-1])
                self._has_drawn = False
                self._states = {key: (x, _state_of(x)) for key, (x, _) in self._states.items()}
            if event == "call":
                lines.append(("", 0))
            lines[-1] = frame.f_code.co_filename, frame.f_lineno
            if event == "return":
                lines.pop()
            return look

        before = sys.gettrace()
        sys.settrace(look)
        try:
            yield found
        finally:
            sys.settrace(before)
