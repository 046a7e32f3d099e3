"""A model with the example that it is called on."""

import dataclasses
from typing import Any

from .._inputs.example import Example


@dataclasses.dataclass
class Subject:
    model: Any
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    input_names: list[str] | None = None
    dynamic_axes: dict[str, dict[int, str]] = dataclasses.field(default_factory=dict)
    # Arguments of forward that stay when the example is replaced.
    constants: dict[str, Any] = dataclasses.field(default_factory=dict)
    # An ExportedProgram or an ExportableModule, which gives its example to the export itself.
    carries_example: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)
    weights: str = ""  # where they come from, in a sentence
    given: str = ""  # the types and shapes of an example that the command line made

    @property
    def has_example(self) -> bool:
        return bool(self.args or self.kwargs or self.carries_example)

    @property
    def keywords(self) -> dict[str, Any]:
        return self.kwargs | self.constants

    def example(self) -> Example:
        return Example.of(self.model, self.args, kwargs=self.keywords, input_names=self.input_names)
