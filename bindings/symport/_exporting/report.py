"""What an export did, and what it could not establish."""

import collections
import dataclasses
from typing import Any, Literal, NamedTuple

_MOST_SHOWN = 6

HOW_TO_RUN_CUSTOM_NODES = (
    "A stock runtime does not know these nodes. Run the file with symport.session(path), or "
    "replace them with standard operators through symport.register_symbolic."
)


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

    def __str__(self) -> str:
        lines = [
            f"Exported {self.path or 'the model'} (opset {self.opset}): "
            f"{', '.join(self.inputs)} -> {', '.join(self.outputs)}",
            self._verification(),
        ]
        if self.unverified_axes:
            axes = ", ".join(self.unverified_axes)
            lines.append(
                f"Unverified: {axes}. No other size could be run; verify_inputs= can give one."
            )
        if counts := collections.Counter(guard.ending for guard in self.guards):
            lines.append(f"Guards: {', '.join(f'{n} {ending}' for ending, n in counts.items())}.")
        sections = {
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
            lines.append(HOW_TO_RUN_CUSTOM_NODES)
        return "\n".join(lines)

    def _verification(self) -> str:
        if not self.is_verified:
            return self.runtime or "Not verified."
        runs = list(dict.fromkeys(inputs for inputs, _ in self.verified))
        shown = "; ".join(runs[:_MOST_SHOWN])
        more = f"; and {len(runs) - _MOST_SHOWN} more" if len(runs) > _MOST_SHOWN else ""
        return f"Verified against PyTorch on {shown}{more}. {self.runtime}"


def report_fields(report: Report) -> dict[str, Any]:
    """Without what a subclass adds."""
    return {field.name: getattr(report, field.name) for field in dataclasses.fields(Report)}
