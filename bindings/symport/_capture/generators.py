"""Gives the exporting thread random generators of its own, so that other threads keep theirs."""

import random
import threading
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any

import numpy as np
import torch

from .. import _C
from .._patching import Patch, method_patch, patch
from .._scopes import defer

# What the functions of `random` and `np.random` are methods of. A reference to one of them that
# was taken before the export draws from these.
SHARED: tuple[Any, Any] = (random._inst, np.random.mtrand._rand)
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
PROGRESS_THREAD = "symport progress"

_TORCH_METHODS = ("manual_seed", "seed", "initial_seed", "get_state", "set_state", "clone_state")


def state_of(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return generator.get_state()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return None if isinstance(generator, random.SystemRandom) else generator.getstate()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif state is not None:
        (getattr(generator, "set_state", None) or generator.setstate)(state)


def is_alone() -> bool:
    """Whether there is no other thread that might draw."""
    return sum(thread.name != PROGRESS_THREAD for thread in threading.enumerate()) == 1


def reaches_shared(frame: FrameType) -> bool:
    """Whether its code has a way to the shared generators that leads past their modules."""
    variables = frame.f_locals
    values = [
        *map(frame.f_globals.get, frame.f_code.co_names),
        *variables.values(),
        *getattr(variables.get("self"), "__dict__", {}).values(),
    ]
    methods = {BuiltinMethodType, MethodType, type(SHARED[1].rand)}
    owners = [getattr(x, "__self__", None) if type(x) in methods else x for x in values]
    return any(owner is shared for owner in owners for shared in SHARED)


def keep_shared() -> None:
    """Until the scope ends. Beside other threads, nothing tells whose draws would be undone."""
    for generator in SHARED if is_alone() else ():
        defer(set_state, generator, state_of(generator))


def _module_patches(module: Any, own: Any, owners: set[int]) -> Iterator[Patch]:
    def either(name: str) -> Callable[..., Any]:
        shared = getattr(module, name)

        def function(*args: Any, **kwargs: Any) -> Any:
            is_ours = threading.get_ident() in owners
            return (getattr(own, name) if is_ours else shared)(*args, **kwargs)

        return function

    return ((module, name, either(name)) for name in module.__all__ if hasattr(own, name))


def _method_patch(name: str) -> Patch:
    original = getattr(torch.Generator, name)

    def method(generator: torch.Generator, *args: Any) -> Any:
        result = original(own := _C.own_generator(generator), *args)
        return generator if result is own else result

    return method_patch(torch.Generator, name, method)


def _accelerators() -> list[Any]:
    names = ("cuda", "xpu", torch._C._get_privateuse1_backend_name())
    return [module for name in names if hasattr(module := vars(torch).get(name), "is_initialized")]


def _keep_accelerator(module: Any) -> None:
    """Fused kernels take no generator, so a device's own is seeded, and then put back."""
    states = module.get_rng_state_all() if module.is_initialized() else []
    seed_all = module.manual_seed_all

    def note_start() -> None:
        """Forward may be the first to use the device, whose generators then had only a seed."""
        if not states and module.is_initialized():
            for generator in module.default_generators:
                generator.manual_seed(generator.initial_seed())
            states.extend(module.get_rng_state_all())

    def manual_seed_all(seed: int) -> None:
        note_start()
        seed_all(seed)

    def put_back() -> None:
        note_start()
        module.set_rng_state_all(states)

    defer(put_back)
    patch([(module, "manual_seed_all", manual_seed_all)])


def draw_apart() -> None:
    """Until the scope ends. PyTorch's new generator starts where its default one is."""
    keep_shared()
    if is_alone():  # an extension's kernel may reach it
        defer(set_state, torch.default_generator, state_of(torch.default_generator))
    _C.draw_from(torch.default_generator.clone_state())
    owners = {threading.get_ident()}
    defer(owners.clear)  # a module that is imported meanwhile keeps the patched functions
    patch(map(_method_patch, _TORCH_METHODS))
    patch(_module_patches(random, random.Random(0), owners))
    patch(_module_patches(np.random, np.random.RandomState(0), owners))
    for module in _accelerators():
        _keep_accelerator(module)


def seed_generators(seed: int) -> None:
    """After `draw_apart`."""
    torch.default_generator.manual_seed(seed)
    for module in _accelerators():
        if module.is_initialized():
            module.manual_seed_all(seed)
    random.seed(seed)
    np.random.seed(seed)
