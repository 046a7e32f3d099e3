"""Gives a model the example that --input, --dynamic and --keyword describe.

Where the inputs can be read in more than one way, the model decides: by running.
"""

import argparse
import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .._errors import ExportError, UsageError, first_line
from .input_files import file_of, read_inputs
from .input_specs import HOW_TO_NEST, InputSpec, parse_dynamic, parse_input
from .layouts import PASSED_AS, Layout, Layouts, parameters_of
from .subject import Subject

_MOST_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class _Input:
    name: str  # may be empty
    tensor: torch.Tensor
    axes: dict[int, str] = dataclasses.field(default_factory=dict)
    # What to try if the model rejects the tensor. "usual" is the likeliest.
    forms: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)


def apply_inputs(
    subject: Subject, arguments: argparse.Namespace, declared: Sequence[InputSpec] = ()
) -> Subject:
    """`declared` are a file's inputs. They serve where no other example is at hand."""
    subject.constants |= dict(arguments.keyword)
    if arguments.input or (declared and not subject.has_example):
        generator = torch.Generator().manual_seed(0)
        inputs = [
            found
            for text in arguments.input
            for found in _read(text, subject.model, generator, arguments.allow_pickle)
        ]
        inputs = inputs or [_draw(spec, generator) for spec in declared]
        subject = _with_accepted_example(subject, inputs, {spec.dtype for spec in declared})
    elif not subject.has_example:
        raise UsageError(
            f"{arguments.model} has no example input. Give one, such as "
            "--input 'x:float32[batch=2,3,224,224]', or --input example.npz."
        )
    for name, axes in map(parse_dynamic, arguments.dynamic):
        subject.dynamic_axes.setdefault(name, {}).update(axes)
    return subject


def with_example(subject: Subject, specs: Sequence[InputSpec]) -> Subject:
    generator = torch.Generator().manual_seed(0)
    inputs = [_Input(spec.name, spec.draw(generator), spec.axes) for spec in specs]
    layout = Layouts(subject, [spec.name for spec in specs]).plain()
    return _subject_with(subject, layout, inputs, [x.tensor for x in inputs])


@contextlib.contextmanager
def naming_the_example(subject: Subject) -> Iterator[None]:
    """Where forward raises on inputs from the command line, they are the likelier cause."""
    try:
        yield
    except Exception as error:
        if subject.given and not isinstance(error, ExportError):
            dtype = _float_type(subject.model)
            weights = f", and the model's weights are {_type_name(dtype)}" if dtype else ""
            error.add_note(
                f"The example is {subject.given}{weights}. If forward takes other shapes or "
                f"types, change --input. {HOW_TO_NEST}"
            )
        raise


def _read(text: str, model: Any, generator: torch.Generator, allow_pickle: bool) -> list[_Input]:
    if not (file := file_of(text)):
        return [_draw(parse_input(text), generator)]
    return [
        _Input(name, tensor, forms={} if is_typed else _conversions(tensor, _float_type(model)))
        for name, tensor, is_typed in read_inputs(*file, parameters_of(model), allow_pickle)
    ]


def _draw(spec: InputSpec, generator: torch.Generator) -> _Input:
    """Integers without bounds are 0 and 1, or all 1 if the model will not have a 0."""
    tensor = spec.draw(generator)
    forms = {"usual": torch.ones_like(tensor)} if spec.is_integer and not spec.bounds else {}
    return _Input(spec.name, tensor, dict(spec.axes), forms)


def _conversions(tensor: torch.Tensor, float_type: torch.dtype | None) -> dict[str, torch.Tensor]:
    """NumPy chooses its own types. Only a float is rounded, and no value is otherwise changed."""
    if tensor.is_complex():
        return {"usual": tensor.to(torch.complex64)}
    floats, wide = tensor.to(float_type or torch.float32), tensor.double()
    forms = {"float": floats} if floats.isfinite().equal(wide.isfinite()) else {}
    for kind, dtype in (("integer", torch.int64), ("bool", torch.bool)):
        if (converted := tensor.to(dtype)).double().equal(wide):
            forms[kind] = converted
    usual = "float" if tensor.is_floating_point() else "integer" * (tensor.dtype != torch.bool)
    return {"usual": forms.get(usual, tensor), **forms}


def _choices(inputs: Sequence[_Input]) -> Iterator[list[torch.Tensor]]:
    """As given; all in one form; and one in another form than the usual."""
    usual = [x.forms.get("usual", x.tensor) for x in inputs]
    yield [x.tensor for x in inputs]
    yield usual
    for index, one in enumerate(inputs):
        for form in (one.tensor, *one.forms.values()):
            yield [*usual[:index], form, *usual[index + 1 :]]
    for kind in ("float", "integer"):
        yield [x.forms.get(kind, other) for x, other in zip(inputs, usual, strict=True)]


def _with_accepted_example(
    subject: Subject, inputs: Sequence[_Input], preferred: set[torch.dtype]
) -> Subject:
    layouts = Layouts(subject, [x.name for x in inputs])
    stated, guessed = layouts.stated(), layouts.guessed()
    stages = [*([x] for x in stated), guessed, layouts.without_extras()]
    choices = {tuple(map(id, tensors)): tensors for tensors in _choices(inputs)}
    ranked = sorted(choices.values(), key=lambda xs: not {x.dtype for x in xs} <= preferred)
    for tensors, stage in itertools.product(ranked, stages):
        readings = {x.note: _subject_with(subject, x, inputs, tensors) for x in stage}
        accepted = [note for note, reading in readings.items() if not _rejection(reading)]
        if len(accepted) > 1:
            ways = " or ".join(note.removeprefix(PASSED_AS) for note in accepted)
            raise UsageError(f"the inputs may be meant as {ways}. {HOW_TO_NEST}")
        if accepted:
            return readings[accepted[0]]
    # In the usual types, the model's error is about the real cause.
    tensors = [x.forms.get("usual", x.tensor) for x in inputs]
    try:
        return _subject_with(subject, stated[0] if stated else layouts.plain(), inputs, tensors)
    except UsageError as error:
        tried = [
            f"{x.note.removeprefix(PASSED_AS)} raises: "
            + _rejection(_subject_with(subject, x, inputs, tensors))
            for x in guessed[:_MOST_SHOWN]
        ]
        raise UsageError("\n  ".join([str(error), *tried])) from None


def _rejection(subject: Subject) -> str:
    try:
        example = subject.example()
        with example.exclusive(training=False, in_onnx_export=False):
            try:
                example.program.run([tensor.clone() for tensor in example.tensors], 0)
            except RuntimeError as error:
                if not example.program.enable_gradients(error):
                    raise
    except Exception as error:
        return first_line(error)
    return ""


def _subject_with(
    subject: Subject, layout: Layout, inputs: Sequence[_Input], tensors: Sequence[torch.Tensor]
) -> Subject:
    device = next((x.device for x in _weights(subject.model) if not x.is_meta), "cpu")
    args, kwargs = layout.filled([tensor.to(device) for tensor in tensors])
    notes, given, axes = [*subject.notes, *filter(None, [layout.note])], [], {}
    for name, index in zip(layout.names, layout.order, strict=True):
        saved, used = _type_name(inputs[index].tensor.dtype), _type_name(tensors[index].dtype)
        given.append(f"{name}: {used}{list(tensors[index].shape)}")
        if inputs[index].axes:
            axes[name] = dict(inputs[index].axes)
        if saved != used:
            notes.append(f"{name} was saved as {saved}, and is converted to {used}")
        elif inputs[index].forms and saved == "float64" != _type_name(_float_type(subject.model)):
            notes.append(
                f"{name} is float64, as it was saved; --input {name}:float32=FILE converts a "
                "file of one array"
            )
    return Subject(
        subject.model,
        args,
        kwargs,
        layout.names,
        axes,
        subject.constants,
        notes=notes,
        weights=subject.weights,
        given=", ".join(given),
    )


def _weights(model: Any) -> Iterator[torch.Tensor]:
    if isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        yield from itertools.chain(model.parameters(), model.buffers())


def _float_type(model: Any) -> torch.dtype | None:
    counts = collections.Counter(x.dtype for x in _weights(model) if x.is_floating_point())
    return counts.most_common(1)[0][0] if counts else None


def _type_name(dtype: torch.dtype | None) -> str:
    return str(dtype).removeprefix("torch.")
