"""What an export did, and what it could not establish."""

import collections
import dataclasses
from typing import Any, Literal, NamedTuple

_MOST_SHOWN = 6

_TO_LEAVE_PYTORCH = (
    "To leave PyTorch behind, give standard operators through symport.register_symbolic, or export "
    'with custom_ops="named" and make a library with `symport kernels`.'
)
# By how a custom node's name begins, the most demanding first.
_NEEDS = {
    "ai.symport::Function": "The file calls Python functions, so it cannot leave Python: it runs "
    f"only in symport.session(path). {_TO_LEAVE_PYTORCH}",
    "ai.symport::Operator": "The file calls PyTorch's dispatcher, and runs in symport.session. "
    "It can leave Python, but then needs libtorch, the operators' libraries and "
    f"symport.runtime_library(). {_TO_LEAVE_PYTORCH}",
    "": "The file can leave Python and PyTorch, for a runtime that has those operators or a "
    "plug-in for them. Until then, symport.session(path) runs PyTorch in their place where it can.",
}


class Loss(NamedTuple):
    """What an output loses against float32. A measure that does not apply is None."""

    output: str
    kl: float | None  # in nats, for logits
    agreement: float | None  # the share of equal best classes, or of equal integers
    cosine: float | None


class Guard(NamedTuple):
    """Something that the trace assumed, and what became of it."""

    condition: str
    place: str  # such as "model.py:12"; empty if it belongs to no line
    ending: Literal["proved", "checked", "fitted", "vouched", "unchecked"]
    how: str

    def __str__(self) -> str:
        return f"{self.condition}{f' ({self.place})' if self.place else ''}: {self.how}"


@dataclasses.dataclass(frozen=True)
class Report:
    """The result of `symport.export`. `print(report)` gives it in a few lines."""

    path: str | None
    opset: int
    inputs: list[str]
    outputs: list[str]
    # The inputs on which ONNX Runtime agreed with PyTorch, each with its largest relative error.
    verified: list[tuple[str, float]]
    # Dynamic axes at which no other size could be run.
    unverified_axes: list[str]
    repairs: list[str]
    # PyTorch raises outside these, and so does the file unless `check_assertions` is off.
    preconditions: list[str]
    # The file raises outside these, where PyTorch does something else.
    checks: list[str]
    custom_nodes: list[str]
    notes: list[str]
    warnings: list[str]
    guards: list[Guard]
    # ONNX Runtime ran the file, and agreed with PyTorch.
    is_verified: bool = dataclasses.field(default=False, kw_only=True)
    # A sentence on what ONNX Runtime did with the file, or on why it did not run it.
    runtime: str = dataclasses.field(default="", kw_only=True)
    # In words, how near to PyTorch's an output had to be.
    tolerance: str = dataclasses.field(default="", kw_only=True)
    # The runtime that the file is for, with its release; empty if for none in particular.
    target: str = dataclasses.field(default="", kw_only=True)
    # ONNX Runtime's own operators in the file, with their counts.
    fused: dict[str, int] = dataclasses.field(default_factory=dict, kw_only=True)
    # With `dtype` or `quantize`: a few sentences, the same in numbers, and the layers' exceptions.
    precision: str = dataclasses.field(default="", kw_only=True)
    losses: list[Loss] = dataclasses.field(default_factory=list, kw_only=True)
    kept_wider: list[str] = dataclasses.field(default_factory=list, kw_only=True)

    @property
    def needs(self) -> str:
        """What its custom nodes need in order to run; empty if it has none."""
        starts = (x for x in _NEEDS if any(line.startswith(x) for line in self.custom_nodes))
        return next((_NEEDS[start] for start in starts), "")

    def __str__(self) -> str:
        target = f", for {self.target}" if self.target else ""
        lines = [
            f"Exported {self.path or 'the model'} (opset {self.opset}{target}): "
            f"{_listed(self.inputs)} -> {_listed(self.outputs)}",
            self._verification(),
        ]
        if self.precision:
            lines.append(self.precision)
        if self.fused:
            lines.append(f"Fused: {', '.join(f'{n} {op}' for op, n in self.fused.items())}.")
        if self.unverified_axes:
            axes = ", ".join(self.unverified_axes)
            lines.append(
                f"Unverified: {axes}. No other size could be run; verify_inputs= can give one."
            )
        if counts := collections.Counter(guard.ending for guard in self.guards):
            lines.append(f"Guards: {', '.join(f'{n} {ending}' for ending, n in counts.items())}.")
        sections = {
            "Kept wider": self.kept_wider,
            "Repaired": self.repairs,
            "Precondition": self.preconditions,
            "The file raises unless": self.checks,
            "Fitted": [str(guard) for guard in self.guards if guard.ending == "fitted"],
            "Assumed": [str(guard) for guard in self.guards if guard.ending == "vouched"],
            "Custom node": self.custom_nodes,
            "Note": self.notes,
            "Warning": self.warnings,
        }
        for title, entries in sections.items():
            lines += [f"{title}: {entry}" for entry in entries[:_MOST_SHOWN]]
            if len(entries) > _MOST_SHOWN:
                lines.append(f"{title}: and {len(entries) - _MOST_SHOWN} more")
        if self.custom_nodes:
            lines.append(self.needs)
        return "\n".join(lines)

    def _verification(self) -> str:
        if not self.is_verified:
            return f"Not verified.{self.runtime}" if self.runtime[:1] in ("", " ") else self.runtime
        runs = list(dict.fromkeys(inputs for inputs, _ in self.verified))
        shown = "; ".join(runs[:_MOST_SHOWN])
        more = f"; and {len(runs) - _MOST_SHOWN} more" if len(runs) > _MOST_SHOWN else ""
        before = " in float32" if self.precision else ""
        return f"Verified{before} against PyTorch on {shown}{more}. {self.runtime}"


def _listed(names: list[str]) -> str:
    if len(names) <= 2 * _MOST_SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_SHOWN])} and {len(names) - _MOST_SHOWN} more"


def report_fields(report: Report) -> dict[str, Any]:
    """Without what a subclass adds."""
    return {field.name: getattr(report, field.name) for field in dataclasses.fields(Report)}
