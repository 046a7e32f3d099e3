"""Holds any ONNX file to its model, in ONNX Runtime, at several sizes."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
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
    unverified_axes: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return all(run.outcome != "differs" for run in self.runs)

    def __str__(self) -> str:
        lines = []
        for run in self.runs:
            error = "" if run.error is None else f"relative error {run.error:.1e}"
            lines.append(f"  {run.outcome:<8} {run.inputs}: {run.detail or error}".rstrip(": "))
        if self.unverified_axes:
            lines.append(f"No other size could be run of: {', '.join(self.unverified_axes)}.")
        return "\n".join(filter(None, [*lines, self.divergence, *self.notes]))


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
) -> Conformance:
    """Runs the example, the `given` arguments, and `sizes` or else sizes of its own choice.

    An axis is dynamic if the file or `dynamic_axes` says so. Of `optional_sizes`, it leaves out
    the axes that the file lacks and the sizes that the model rejects.
    """
    summary = summarize(path)
    with example.exclusive(training, in_onnx_export):
        runner = FileRunner(summary, example, functions)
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
        first, second = (runner.wanted(runner.example.tensors, seed) for seed in (0, 1))
        pairs = zip(_C.as_stored(first), second, strict=True)
        self._is_random = [bool(compare(a, b)[1]) for a, b in pairs]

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
        for (port, _), is_random in zip(self._runner.outputs, self._is_random, strict=True):
            if is_random:
                self._result.notes.append(f"{port.name!r} is random; its values were not compared.")
        return self._result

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
        largest = 0.0
        for index, (port, _) in enumerate(self._runner.outputs):
            if self._is_random[index]:
                continue
            error, detail = self._compare(got[index], wanted[index])
            if detail:
                self._locate(inputs, port.name)
                error_or_none = error if math.isfinite(error) else None
                return Run(label, "differs", error_or_none, f"{port.name!r} {detail}")
            largest = max(largest, error)
        return Run(label, "agrees", largest)

    def _locate(self, inputs: list[torch.Tensor], output: str) -> None:
        if self._result.agrees:
            with contextlib.suppress(RuntimeFailure):
                found = locate_divergence(self._runner, inputs, output, self._compare)
                self._result.divergence = found
