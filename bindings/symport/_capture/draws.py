"""Random numbers that do not come from PyTorch's operators, and generators that forward seeds."""

import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

import numpy as np
import torch

from .._patching import Patch, method_patch
from .._scopes import defer
from .frames import Owner, owner_of
from .generators import SHARED, is_alone, reaches_shared, state_of
from .recording import active_recorder


def _state_of(generator: Any) -> bytes:
    return pickle.dumps(state_of(generator))


def python_generators() -> list[bytes]:
    """The state of Python's and of NumPy's, to compare."""
    return [_state_of(x) for x in (random, np.random, *(SHARED if is_alone() else ()))]


class Draws:
    """Those of one run. A uniform number is drawn in the graph; any other is noticed."""

    def __init__(self, own_generators: Iterable[Any]) -> None:
        own = [x for x in own_generators if not isinstance(x, torch.Generator)]
        self._states = {id(x): (x, _state_of(x)) for x in (random, np.random, *own)}
        self._shared = list(map(_state_of, SHARED))
        self._is_alone = is_alone()
        self._thread = threading.get_ident()
        self._has_drawn = False
        self._saved: dict[int, tuple[torch.Tensor, bool]] = {}

    def has_drawn(self, counts_shared: bool = False) -> bool:
        """Another thread may be the one to have drawn from the shared generators."""
        if (counts_shared or self._is_alone) and list(map(_state_of, SHARED)) != self._shared:
            return True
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
            if threading.get_ident() != self._thread:
                return original(*args, **kwargs)
            self._has_drawn = self.has_drawn() or (*args, *kwargs.values(), None)[0] is None
            self._states.pop(id(module), None)
            return original(*args, **kwargs)

        return module, "seed", seed

    def _making(self) -> Patch:
        original = np.random.default_rng

        def default_rng(seed: Any = None) -> Any:
            self._has_drawn |= seed is None and threading.get_ident() == self._thread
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

    def find_lines(self) -> list[tuple[str, int]]:
        """Those that draw until the scope ends. It looks at each line of the model, and is slow."""
        found: list[tuple[str, int]] = []
        lines: list[tuple[str, int]] = [("", 0)]
        counts_shared = [False]  # for each of those

        def look(frame: FrameType, event: str, _: Any) -> Any:
            if owner_of(frame.f_code) < Owner.LIBRARY:
                return None
            if self.has_drawn(counts_shared[-1]):
                found.append(lines[-1])
                self._has_drawn = False
                self._states = {key: (x, _state_of(x)) for key, (x, _) in self._states.items()}
            if event == "call":
                lines.append(("", 0))
                counts_shared.append(False)
            lines[-1] = frame.f_code.co_filename, frame.f_lineno
            counts_shared[-1] = self._is_alone or reaches_shared(frame)
            if event == "return":
                lines.pop()
                counts_shared.pop()
            if counts_shared[-1]:
                self._shared = list(map(_state_of, SHARED))
            return look

        defer(sys.settrace, sys.gettrace())
        sys.settrace(look)
        return found
