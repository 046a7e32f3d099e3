"""The caller's model for the length of an export, with each module that it turns out to call."""

import contextlib
import threading
import weakref
from typing import Any

import torch
from torch import nn

from .._patching import Patch, patch
from .._scopes import defer, in_own_scope, set_for_now
from .diagonals import diagonals_patch
from .generators import seed_generators
from .model_state import ModelState, see_exposed_memory
from .recording import paused

_Arguments = tuple[Any, ...]


def _train(module: nn.Module, training: bool) -> None:
    # What torch.export makes refuses, as its graph has one mode for good.
    with contextlib.suppress(NotImplementedError):
        module.train(training)


class BorrowedModel:
    """When the scope ends, the model is as it was `given`. Each run starts from `state`.

    A `training` of None leaves each module in its own mode.
    """

    def __init__(self, model: Any, arguments: Any, training: bool | None) -> None:
        self._training = training
        self._switched: list[tuple[nn.Module, bool]] = []
        self._roots_seen = 0
        self._thread = threading.get_ident()
        self._made_here: dict[int, weakref.ref[nn.Module]] = {}
        self._lazy_draws = torch.get_rng_state()
        see_exposed_memory()
        patch([diagonals_patch()])
        self.given = ModelState(model)
        self.given.begin(arguments)
        defer(self._switch_back)
        self._switch_modes()
        self.state = ModelState(model) if self._switched else self.given.copy()
        self.state.begin(arguments)
        patch(
            [self._call_patch(), self._making_patch("__init__"), self._making_patch("__setstate__")]
        )

    def seed(self, seed: int) -> None:
        seed_generators(seed)
        for index, generator in enumerate(self.state.generators):
            if isinstance(generator, torch.Generator):
                generator.manual_seed(seed + (index + 1) * 2**16)

    def _switch_modes(self) -> None:
        roots, self._roots_seen = self.given.roots[self._roots_seen :], len(self.given.roots)
        for root in roots if self._training is not None else ():
            # A frozen ScriptModule has no flag.
            if any(
                getattr(x, "training", self._training) != self._training for x in root.modules()
            ):
                self._switched.append((root, getattr(root, "training", not self._training)))
                _train(root, bool(self._training))

    def _switch_back(self) -> None:
        """A module's own `train` may have changed things that are no part of the model."""
        for root, was_training in reversed(self._switched):
            _train(root, was_training)

    def _adopt(self, module: nn.Module) -> None:
        name = type(module).__name__
        if any(type(root) is type(module) for root in self.state.roots):
            name += f"_{len(self.state.roots)}"
        self.given.add(module, name)
        self._switch_modes()
        self.state.add(module, name)

    @in_own_scope
    def _initialize(self, layer: Any, args: _Arguments, kwargs: dict[str, Any]) -> None:
        """With the numbers that the caller's next call will draw for it."""
        set_for_now(torch.get_rng_state, torch.set_rng_state, self._lazy_draws)
        layer._infer_parameters(layer, args, kwargs)
        self._lazy_draws = torch.get_rng_state()
        self.state.accept(layer)

    def _call_patch(self) -> Patch:
        original: Any = nn.Module._call_impl

        def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            made = self._made_here.get(id(module))
            if threading.get_ident() == self._thread and not (made and made() is module):
                if not self.state.knows(module):
                    with paused():
                        self._adopt(module)
                if "_initialize_hook" in vars(module):
                    with paused():
                        self._initialize(module, args, kwargs)
            return original(module, *args, **kwargs)

        return nn.Module, "_call_impl", call

    def _making_patch(self, name: str) -> Patch:
        """A module that forward makes is none of the caller's, and keeps the mode that it gets."""
        original = getattr(nn.Module, name)

        def make(module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
            if threading.get_ident() == self._thread:
                self._made_here[id(module)] = weakref.ref(module)
            original(module, *args, **kwargs)

        return nn.Module, name, make
