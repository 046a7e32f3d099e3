"""What a call of forward can change in a model and around it, and putting it back."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

# A parameter or a larger buffer is saved only once a trace has seen a write to it.
_LARGEST_SAVED_BUFFER = 1 << 20
_TABLES = ("_parameters", "_buffers", "_modules")
_OWN_ATTRIBUTES = frozenset(vars(nn.Module()))


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class Writes:
    """To some tensors, from now on. PyTorch counts those of each."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self._first = {name: (x, x._version) for name, x in tensors.items() if not x.is_inference()}

    def names(self) -> list[str]:
        return [name for name, (x, count) in self._first.items() if x._version != count]


class Change(NamedTuple):
    table: dict[Any, Any]
    key: Any
    value: Any


class ModelState:
    """The attributes and buffers of a model and its submodules, as they were at first."""

    def __init__(self, model: nn.Module, clears_gradients: bool = True) -> None:
        self.modules = dict(model.named_modules())
        self._known = {id(module) for module in self.modules.values()}
        self._adopted: list[ModelState] = []
        self.weights: dict[str, torch.Tensor] = {}
        # Each dict or list that forward may change, with its first contents and its name.
        self._containers: list[tuple[Any, Any, str]] = []
        self._parameters = list(model.parameters()) if clears_gradients else []
        self._contents: dict[str, torch.Tensor] = {}
        for path, module in self.modules.items():
            self._remember(path, module)
        self._writes = Writes(self.weights)
        # `weight.data = ...` gives a tensor other memory.
        self._memory = [(x, x.data, _extent(x)) for x in self.weights.values() if _is_plain(x)]

    def adopt(self, module: nn.Module) -> None:
        """Also looks after a module that forward calls but does not own."""
        if id(module) not in self._known:
            self._adopted.append(adopted := ModelState(module, clears_gradients=False))
            self._known |= adopted._known

    def keep(self, container: Any) -> None:
        """From now on, this dict, list or set too gets its present contents back."""
        is_new = all(container is not known for known, _, _ in self._containers)
        if isinstance(container, dict | list | set) and is_new:
            self._containers.append((container, container.copy(), "a table"))

    def attributes(self) -> Iterator[Any]:
        for _, first, _ in self._containers:
            yield from first.values() if isinstance(first, dict) else ()

    def adopted_modules(self) -> list[nn.Module]:
        return [module for adopted in self._adopted for module in adopted.modules.values()]

    def save_contents(self, names: Iterable[str]) -> None:
        """From now on, these weights too get their present elements back."""
        # The recorder has no name for an adopted module's weight.
        for adopted in self._adopted:
            adopted.save_contents(adopted._writes.names())
        for name in names:
            if name in self.weights and name not in self._contents:
                self._contents[name] = self.weights[name].detach().clone()

    def _remember(self, path: str, module: nn.Module) -> None:
        attributes = vars(module)
        tables = [attributes, *(attributes[name] for name in _TABLES if name in attributes)]
        for table in tables:
            if isinstance(table, dict):
                self._containers.append((table, dict(table), path))
        for name in attributes.keys() - _OWN_ATTRIBUTES:
            if type(attributes[name]) in (list, dict):
                self._containers.append(
                    (attributes[name], attributes[name].copy(), _join(path, name))
                )
        for table in (module._parameters, module._buffers, attributes):
            for name, value in table.items():
                if isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value):
                    self.weights[_join(path, name)] = value
                    if table is not module._parameters and _is_small(value):
                        self.save_contents([_join(path, name)])

    def _changes(self) -> Iterator[tuple[Any, Any, str]]:
        for now, first, path in self._containers:
            pairs = (
                zip(now.values(), first.values(), strict=False)
                if isinstance(now, dict)
                else zip(now, first, strict=False)
            )
            if len(now) != len(first) or any(a is not b for a, b in pairs):
                yield now, first, path

    def changed_attributes(self) -> dict[str, Change]:
        """What forward has assigned, by name."""
        changed = {}
        for now, first, path in self._changes():
            if isinstance(now, list):
                for holder, _, _ in self._containers:
                    for key, held in holder.items() if isinstance(holder, dict) else ():
                        if held is now:
                            changed[path] = Change(holder, key, now)
            elif isinstance(now, dict):
                changed |= {
                    _join(path, str(k)): Change(now, k, v)
                    for k, v in now.items()
                    if first.get(k) is not v
                }
        for adopted in self._adopted:
            owner = type(adopted.modules[""]).__name__
            changed |= {_join(owner, k): v for k, v in adopted.changed_attributes().items()}
        return changed

    def restore(self) -> None:
        for adopted in self._adopted:
            adopted.restore()
        for now, first, _ in list(self._changes()):
            now.clear()
            (now.extend if isinstance(now, list) else now.update)(first)
        self.restore_weights()
        for parameter in self._parameters:
            parameter.grad = None

    def restore_weights(self) -> None:
        """Puts back the tensors that the model had, and leaves its other attributes changed."""
        for now, first, _ in self._changes():
            if isinstance(now, dict):
                now.update({k: v for k, v in first.items() if isinstance(v, torch.Tensor)})
        for weight, memory, extent in self._memory:
            if _extent(weight) != extent:
                weight.data = memory
        for name, first in self._contents.items():
            if not torch.equal(weight := self.weights[name], first):
                weight.data.copy_(first)


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_quantized


def _extent(tensor: torch.Tensor) -> tuple[Any, ...]:
    address = tensor.data_ptr() if type(tensor) in (torch.Tensor, nn.Parameter) else None
    return address, tensor.shape, tensor.stride(), tensor.dtype


def _is_small(tensor: torch.Tensor) -> bool:
    return _is_plain(tensor) and tensor.nbytes <= _LARGEST_SAVED_BUFFER


@contextlib.contextmanager
def training_mode(model: nn.Module, training: bool | None) -> Iterator[None]:
    """None leaves each module's own flag."""
    # A frozen ScriptModule has no flag.
    flags = [(part, part.training) for part in model.modules() if hasattr(part, "training")]
    changes = training is not None and any(flag != training for _, flag in flags)
    try:
        if changes:
            # What torch.export makes refuses, as its graph has one mode for good.
            with contextlib.suppress(NotImplementedError):
                model.train(bool(training))
        yield
    finally:
        for module, flag in flags if changes else ():
            module.training = flag


def module_of(model: object) -> nn.Module:
    """The model itself, the module whose method it is, or else an empty one."""
    owner = model if isinstance(model, nn.Module) else getattr(model, "__self__", None)
    return owner if isinstance(owner, nn.Module) else nn.Module()


@contextlib.contextmanager
def gradients_set_aside(model: nn.Module) -> Iterator[None]:
    """A forward that calls backward() would add to them."""
    gradients = [(parameter, parameter.grad) for parameter in model.parameters()]
    try:
        for parameter, _ in gradients:
            parameter.grad = None
        yield
    finally:
        for parameter, gradient in gradients:
            parameter.grad = gradient


@contextlib.contextmanager
def preserved_generators() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices=devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def leaving_no_mark(model: nn.Module) -> Iterator[None]:
    """Afterwards the model and the generators are as they were."""
    state = ModelState(model)
    try:
        with preserved_generators():
            yield
    finally:
        state.restore()


def seed_generators(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    for module in (random, np.random):
        module.seed(seed)
