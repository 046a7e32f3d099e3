"""The ways in which a flat list of named inputs can be the arguments of forward."""

import dataclasses
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from .._errors import UsageError
from .._inputs import naming
from .._structure import leaves, with_tensors
from .input_specs import HOW_TO_NEST
from .subject import Subject

PASSED_AS = "the inputs are passed as "
_MOST_GROUPED = 8

# A name, which may be empty, and an input's number or a container of such numbers.
_Argument = tuple[str, Any]


@dataclasses.dataclass(frozen=True)
class Layout:
    arguments: tuple[tuple[Any, ...], dict[str, Any]]  # with any tensors in the inputs' places
    order: list[int]  # the input that each of those stands for
    names: list[str]  # in the same order
    note: str = ""

    def filled(self, tensors: Sequence[torch.Tensor]) -> Any:
        return with_tensors(self.arguments, [tensors[index] for index in self.order])


class Layouts:
    def __init__(self, subject: Subject, names: Sequence[str]) -> None:
        self._subject, self._names = subject, list(names)
        self._signature = naming.signature_of(subject.model)
        self._parameters = parameters_of(subject.model)

    def plain(self) -> Layout:
        """Each input is one argument. Raises if forward does not take that."""
        return self._place(self._flat())

    def stated(self) -> list[Layout]:
        """Those that the names or the model's own example call for, the likeliest first."""
        nested, plain = self._fitting([self._nested()]), self._fitting([self._flat()])
        own = list(self._own())
        if isinstance(self._subject.model, torch.export.ExportedProgram):
            return own or plain
        return [*nested, *plain, *own]

    def guessed(self) -> list[Layout]:
        """Inputs that forward has no name for are one argument, or else are not meant for it."""
        found = self._fitting(self._groupings())
        unique = {self._call(layout): layout for layout in found}
        return [dataclasses.replace(x, note=PASSED_AS + call) for call, x in unique.items()]

    def without_extras(self) -> list[Layout]:
        """Such as the labels in a file, once each argument of forward has its input."""
        kept = [pair for pair in self._flat() if pair[0] in self._parameters]
        extras = [name for name in self._names if name not in self._parameters]
        unfilled = set(self._parameters) - set(self._names) - set(self._subject.constants)
        if unfilled or not kept or not extras or not all(extras):
            return []
        note = f"forward has no argument for {', '.join(extras)}, so the file has no such input"
        return [dataclasses.replace(layout, note=note) for layout in self._fitting([kept])]

    def _flat(self) -> list[_Argument]:
        return [(name, index) for index, name in enumerate(self._names)]

    def _nested(self) -> list[_Argument]:
        """By names such as `state.0`, and `state_0`, which an export gives such a tensor."""
        tree: dict[str, Any] = {}
        for name, index in self._flat():
            owners = [x for x in self._parameters if re.match(rf"{x}([._].|$)", name)]
            owner = max(owners, key=len, default=name)
            rest = name[len(owner) :]
            is_indices = re.fullmatch(r"(_\d+)+", rest)
            *above, last = [owner, *filter(None, rest[1:].split("_" if is_indices else "."))]
            place = tree
            for step in above:
                if not isinstance(place := place.setdefault(step, {}), dict):
                    return []
            if not name or last in place:
                return []
            place[last] = index
        is_nested = any(isinstance(value, dict) for value in tree.values())
        is_meant = len(tree) < len(self._names) or any("." in name for name in self._names)
        try:
            return [(k, _with_tuples(v)) for k, v in tree.items()] if is_nested and is_meant else []
        except KeyError:
            return []

    def _own(self) -> Iterator[Layout]:
        try:
            example = self._subject.example() if self._subject.has_example else None
        except UsageError:
            return
        if not example or len(example.names) != len(self._names):
            return
        given = [name.replace(".", "_") for name in self._names]
        order = list(range(len(given)))
        if sorted(given) == sorted(example.names):
            order = list(map(given.index, example.names))
        known = {*example.names, *self._parameters}
        pairs = list(zip(order, example.names, strict=True))
        if all(given[index] == own or given[index] not in known for index, own in pairs):
            yield Layout(example.program.arguments, order, [self._names[i] or x for i, x in pairs])

    def _groupings(self) -> Iterator[list[_Argument]]:
        flat = self._flat()
        known = [pair for pair in flat if pair[0] in self._parameters]
        others = [pair for pair in flat if pair not in known]
        for start, end in itertools.combinations(range(min(len(flat), _MOST_GROUPED) + 1), 2):
            if end - start > 1 and all(pair in others for pair in flat[start:end]):
                yield [*flat[:start], ("", tuple(range(start, end))), *flat[end:]]
        for free in (x for x in self._parameters if x not in self._names and len(others) > 1):
            yield [*known, (free, tuple(index for _, index in others))]
            if all(name for name, _ in others):
                yield [*known, (free, dict(others))]

    def _fitting(self, ways: Iterable[list[_Argument]]) -> list[Layout]:
        layouts = []
        for arguments in filter(None, ways):
            try:
                layouts.append(self._place(arguments))
            except UsageError:
                continue
        return layouts

    def _place(self, given: Sequence[_Argument]) -> Layout:
        """Those that have the names of forward's arguments go to those, and others by position."""
        leading = naming.parameter_names(self._subject.model, len(given))
        names = [name or default for (name, _), default in zip(given, leading, strict=True)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"more than one input is named {repeated[0]!r}")
        by_name = {name: value for name, (_, value) in zip(names, given, strict=True)}
        known = [name for name in names if name in self._parameters]
        parameters = self._signature.parameters if self._signature else {}
        takes_any = any(p.kind == inspect.Parameter.VAR_KEYWORD for p in parameters.values())
        args, kwargs = names, []
        if set(names) == set(leading):
            args = leading
        elif known == names or (known and takes_any):
            args, kwargs = [], names
            if not all(isinstance(value, int) for value in by_name.values()):
                kwargs = [x for x in self._parameters if x in names]  # as the export orders them
                kwargs += [x for x in names if x not in kwargs]
        elif misplaced := [a for a, b in zip(names, leading, strict=True) if a in known and a != b]:
            raise UsageError(
                f"forward has an argument {misplaced[0]!r} in another place, and none called "
                f"{next(name for name in names if name not in known)!r}. Name the inputs after its "
                f"arguments: {', '.join(parameters)}."
            )
        try:
            if self._signature:
                self._signature.bind(*args, **dict.fromkeys(kwargs) | self._subject.constants)
        except TypeError as error:
            listed, hint = ", ".join(parameters), f". {HOW_TO_NEST}" * ("too many" in str(error))
            raise UsageError(f"the inputs do not fit forward({listed}): {error}{hint}") from None
        found = leaves({name: by_name[name] for name in [*args, *kwargs]})
        return Layout(
            _with_places((tuple(by_name[x] for x in args), {x: by_name[x] for x in kwargs})),
            [leaf.value for leaf in found],
            [self._names[leaf.value] or "_".join(map(str, leaf.path)) for leaf in found],
        )

    def _call(self, layout: Layout) -> str:
        names = iter(layout.names)

        def spelled(value: Any) -> str:
            if isinstance(value, dict):
                return f"{{{', '.join(map(spelled, value.values()))}}}"
            return next(names) if torch.is_tensor(value) else f"({joined(value)})"

        def joined(values: Any) -> str:
            return ", ".join(map(spelled, values))

        args, kwargs = layout.arguments
        leading = naming.parameter_names(self._subject.model, len(args))
        pairs = [*zip(leading, args, strict=True), *kwargs.items()]
        return f"forward({', '.join(f'{name}={spelled(value)}' for name, value in pairs)})"


def parameters_of(model: Any) -> list[str]:
    signature = naming.signature_of(model)
    parameters = signature.parameters.values() if signature else ()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _with_tuples(tree: Any) -> Any:
    """Raises KeyError if an index is left out."""
    if not isinstance(tree, dict):
        return tree
    if all(key.isdecimal() for key in tree):
        return tuple(_with_tuples(tree[str(index)]) for index in range(len(tree)))
    return {key: _with_tuples(value) for key, value in tree.items()}


def _with_places(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _with_places(value) for key, value in tree.items()}
    return tuple(map(_with_places, tree)) if isinstance(tree, tuple) else torch.empty(0)
