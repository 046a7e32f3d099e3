"""Holds any ONNX file to its model, in a runtime, at several sizes."""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

import torch

from .. import _C
from .._calls import Function
from .._errors import UsageError, first_line
from .._inputs.dynamic_shapes import DynamicAxes, InputAxes, axes_by_name
from .._inputs.example import Example
from .file_runner import FileRunner, RuntimeFailure
from .file_summary import summarize
from .layers import Compare, locate_divergence
from .randomness import random_elements

Sizes = Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class Run:
    inputs: str
    outcome: Literal["agrees", "differs", "skipped"]
    error: float | None = None  # the largest difference, over the output's largest magnitude
    detail: str = ""


@dataclasses.dataclass
class Conformance:
    runs: list[Run] = dataclasses.field(default_factory=list)
    divergence: str = ""  # of the first run that differs
    gap: str = ""  # what keeps runs that do not differ from being an agreement
    unverified_axes: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def differs(self) -> bool:
        return any(run.outcome == "differs" for run in self.runs)

    @property
    def agrees(self) -> bool:
        return not (self.differs or self.gap)

    def __str__(self) -> str:
        lines = []
        for run in self.runs:
            error = "" if run.error is None else f"relative error {run.error:.1e}"
            lines.append(f"  {run.outcome:<8} {run.inputs}: {run.detail or error}".rstrip(": "))
        if self.unverified_axes:
            lines.append(f"No other size could be run of: {', '.join(self.unverified_axes)}.")
        return "\n".join(filter(None, [*lines, self.divergence, self.gap, *self.notes]))


def check_file(
    path: str,
    example: Example,
    *,
    sizes: Sequence[Sizes] | None = None,
    optional_sizes: Sequence[Sizes] = (),
    given: Sequence[Any] = (),
    dynamic_axes: DynamicAxes | None = None,
    rules: Mapping[str, "_C.AxisRule"] | None = None,
    tolerance: "_C.Tolerance | None" = None,
    training: bool | None = False,
    in_onnx_export: bool = False,
    functions: Sequence[Function] = (),
    left_out: Collection[str] = (),
    runtime: "_C.Target | None" = None,
    library: str | None = None,
) -> Conformance:
    """Runs the example, the `given` arguments, and `sizes` or else sizes of its own choice.

    An axis is dynamic if the file or `dynamic_axes` says so. Of `optional_sizes`, it leaves out
    the axes that the file lacks and the sizes that the model rejects. The file must have all of
    the model's outputs but those that are `left_out`.
    """
    if runtime and library:
        raise UsageError(f"a library is for ONNX Runtime, and not for {runtime.title}")
    summary = summarize(path)
    with example.exclusive(training, in_onnx_export):
        runner = FileRunner(summary, example, functions, left_out, runtime=runtime, library=library)
        axes = axes_by_name(dynamic_axes or {}, example.names, example.program.inputs)
        for port, index in runner.inputs:
            axes[index] = port.dynamic_axes() | axes[index]
        tensors = [example.tensors_like(arguments) for arguments in given]
        probes = _C.ProbeMaker(
            InputAxes(axes).specs(example), example.tensors, tensors, dict(rules or {})
        )
        return _Checker(runner, probes, comparer(example, tolerance)).run(sizes, optional_sizes)


def comparer(example: Example, tolerance: "_C.Tolerance | None") -> Compare:
    """By the least precise type in eager's run. The file's own types must not excuse its errors."""
    inputs = [tensor.detach().clone() for tensor in example.tensors]
    return _C.Comparer(tolerance, lambda: example.program.run(inputs, 0)).compare


class _Checker:
    def __init__(self, runner: FileRunner, probes: "_C.ProbeMaker", compare: Compare) -> None:
        self._runner, self._probes, self._compare = runner, probes, compare
        self._base = probes.example_sizes
        self._result = Conformance()
        self._accepted: dict[str, bool] = {}
        self._varied: set[str] = set()
        # By output: whether any element was compared, and whether any was random.
        self._compared: set[str] = set()
        self._random: set[str] = set()

    def run(self, sizes: Sequence[Sizes] | None, optional: Sequence[Sizes]) -> Conformance:
        for probe in (self._probes.example(), *self._probes.given()):
            self._try(probe, is_required=True)
        for chosen in sizes or ():
            if unknown := [axis for axis in chosen if axis not in self._probes.free_axes]:
                raise UsageError(
                    f"{unknown[0]!r} is not among the dynamic axes, {self._probes.free_axes}"
                )
            self._try(self._at(chosen), is_required=True)
        if sizes is None:
            self._try_own_sizes()
            self._result.unverified_axes = sorted(set(self._probes.free_axes) - self._varied)
        for chosen in optional:
            self._try(self._at({k: n for k, n in chosen.items() if k in self._probes.free_axes}))
        self._note_gaps()
        return self._result

    def _note_gaps(self) -> None:
        runner, result = self._runner, self._result
        for name in (port.name for port, _ in runner.outputs):
            if name in self._random:
                part = "only its other elements" if name in self._compared else "none of its values"
                result.notes.append(f"Random numbers reach {name!r}, so {part} were compared.")
            elif name not in self._compared and not result.differs:
                result.notes.append(f"{name!r} was empty or NaN in each run.")
        if unused := runner.lacking_inputs:
            result.notes.append(f"The file does not take the model's {', '.join(unused)}.")
        if lacking := runner.lacking_outputs:
            result.gap = (
                f"The file lacks the model's outputs {', '.join(lacking)}. If that is meant, pass "
                f"--without-outputs {','.join(lacking)}."
            )
        elif not self._compared and not result.differs:
            result.gap = (
                "No value could be compared. Give an example on which the model has results, and "
                "take random numbers as an input."
            )

    def _at(self, sizes: Sizes) -> "_C.Probe":
        moved = self._base
        for axis, size in sizes.items():
            moved = self._probes.moving(moved, axis, size)[0]
        return _C.Probe(moved)

    def _try_own_sizes(self) -> None:
        # Odd rounds keep equal sizes equal, for axes that are tied without saying so.
        for rounds in ((0, 1), (4, 5)):
            self._try_until_accepted(self._probes.moving_all(self._base, x) for x in rounds)
        for axis in self._probes.free_axes:
            size = self._base[axis]
            if axis not in self._varied:
                self._try_until_accepted(self._ways(axis, size + 1, size * 2, size - 1, size // 2))
            self._try_until_accepted(self._ways(axis, 1))
        if not self._varied:
            self._try(_C.Probe(self._base))

    def _ways(self, axis: str, *sizes: int) -> Iterator[dict[str, int]]:
        for size in sizes:
            if size > 0 and size != self._base[axis]:
                yield from self._probes.moving(self._base, axis, size)

    def _try_until_accepted(self, candidates: Iterator[dict[str, int]]) -> None:
        any(self._try(_C.Probe(x)) for x in candidates if self._probes.is_allowed(x))

    def _try(self, probe: "_C.Probe", is_required: bool = False) -> bool:
        """Whether the model takes these inputs."""
        label = self._probes.describe(probe)
        if label in self._accepted:
            return self._accepted[label]
        try:
            inputs = self._probes.inputs(probe)
        except RuntimeError as error:
            raise UsageError(f"no inputs can be made at {label}: {first_line(error)}") from error
        try:
            wanted = self._runner.wanted(inputs)
        except Exception as error:
            if is_required:
                error.add_note(f"PyTorch itself raises this, on {label}.")
                raise
            return self._accepted.setdefault(label, False)
        run = self._run_file(label, inputs, wanted, is_required)
        self._result.runs.append(run)
        if run.outcome != "skipped":
            self._varied.update(k for k, size in probe.sizes.items() if size != self._base[k])
        return self._accepted.setdefault(label, run.outcome != "skipped")

    def _run_file(
        self, label: str, inputs: list[torch.Tensor], wanted: list[torch.Tensor], is_required: bool
    ) -> Run:
        try:
            got = self._runner.run(inputs)
        except RuntimeFailure as failure:
            summary = self._runner.summary
            checks = [text for text in summary.checks if text.split(", ")[0] in str(failure)]
            if checks and not is_required:
                return Run(label, "skipped", detail=f"the file requires {checks[0]}")
            return Run(label, "differs", detail=str(failure))
        wanted = _C.as_stored(wanted)
        masks: list[torch.Tensor | None] = []
        errors = []
        for index, (port, _) in enumerate(self._runner.outputs):
            ours, theirs = got[index], wanted[index]
            error, detail = self._compare(ours, theirs)
            if detail:
                masks = masks or random_elements(lambda seed: self._runner.wanted(inputs, seed))
            if detail and masks and (parts := _without_random(ours, theirs, masks[index])):
                self._random.add(port.name)
                ours, theirs = parts
                error, detail = self._compare(ours, theirs)
            if detail:
                if not any(mask is None or mask.any() for mask in masks):
                    self._locate(inputs, port.name)
                error_or_none = error if math.isfinite(error) else None
                return Run(label, "differs", error_or_none, f"{port.name!r} {detail}")
            if theirs.eq(theirs).any():
                self._compared.add(port.name)
                errors.append(error)
        if not errors:
            return Run(label, "skipped", detail="each output is random, empty or NaN")
        return Run(label, "agrees", max(errors))

    def _locate(self, inputs: list[torch.Tensor], output: str) -> None:
        if not self._result.differs:
            with contextlib.suppress(RuntimeFailure):
                found = locate_divergence(self._runner, inputs, output, self._compare)
                self._result.divergence = found


def _without_random(
    got: torch.Tensor, wanted: torch.Tensor, mask: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor] | None:
    """None where random numbers explain nothing, as they never do a type or a fixed shape."""
    if mask is None:
        return (got.flatten()[:0], wanted.flatten()[:0]) if got.dim() == wanted.dim() else None
    if got.shape == wanted.shape == mask.shape and mask.any():
        return got[~mask], wanted[~mask]
    return None
