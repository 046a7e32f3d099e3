"""What the report says of the model's Python side, of which the exporter knows nothing."""

import linecache
import os
import re

from .._capture.program import Program
from .._inputs import naming
from .._structure import array_leaves
from .report import Guard

_MOST_SOURCES = 4


def notes(program: Program, in_onnx_export: bool) -> list[str]:
    lines = []
    if program.consulted_export_flag:
        lines.append(
            f"the model asked torch.onnx.is_in_onnx_export(), and was told {in_onnx_export}"
        )
    if dropped := naming.default_output_names(program.dropped_outputs):
        lines.append(
            f"results that are Python numbers or arrays are not in the file: {', '.join(dropped)}"
        )
    return lines


def repairs(program: Program) -> list[str]:
    return [
        f"a Python number is computed in the graph ({file}:{line})"
        for file, line in sorted(program.followed_at)
    ]


def vouched_guards(program: Program, state_readers: list[str]) -> list[Guard]:
    by_user, by_us = "you vouched for it", "symport trusts a table that forward fills by shape"
    return [
        *(
            Guard("the route for tracing to give the same", f"{file}:{line}", "vouched", how)
            for (file, line), how in program.routes.told_yes.items()
        ),
        *(
            Guard("Python's random numbers to change nothing", f"{file}:{line}", "vouched", by_user)
            for file, line in sorted(program.vouched_draws)
        ),
        *(
            Guard("a cache to hold what forward would compute", f"{file}:{line}", "vouched", by_us)
            for file, line in sorted(program.trusted_caches)
        ),
        *(Guard("Python state to change nothing", x, "vouched", by_user) for x in state_readers),
    ]


def explain_refusal(program: Program, message: str) -> str:
    """With the source of the lines that it names, and any route for tracing that was not taken."""
    for file, line in list(program.routes.told_no)[:1]:
        message += (
            f"\nThe model asks whether it is traced at {file}:{line}, and was told no. If its "
            f'route for tracing gives the same, vouch=["{os.path.basename(file)}:{line}"] takes it.'
        )
    return with_sources(message)


def with_sources(message: str) -> str:
    found = re.findall(r"(?:^|at |\()([^\n]*?\S):(\d+)(?=[:,.)\s]|$)", message, re.M)
    places = [(re.split(r" at | \((?=/)", file)[-1], int(line)) for file, line in found]
    sources = dict.fromkeys(
        f"\n  {os.path.basename(file)}:{line} | {source}"
        for file, line in places
        if (source := linecache.getline(file, line).strip())
    )
    return message + "".join(list(sources)[:_MOST_SOURCES])


def _fixed_arrays(program: Program) -> list[str]:
    arrays = [leaf for leaf in array_leaves(program.arguments) if len(leaf.path) < 4]
    parameters = naming.parameter_names(program.model, len(program.arguments[0]))
    return [
        f"The argument {name!r} is a NumPy array, so the file has the example's values in its "
        "place. Pass a tensor to make it an input."
        for name in naming.default_input_names(arrays, parameters)
    ]


def warnings(program: Program, in_training: bool | None) -> list[str]:
    lines = _fixed_arrays(program)
    if in_training is False and (kinds := program.adopted_in_training()):
        lines.append(
            f"The file has {' and '.join(kinds)} in training mode, from a module that the model "
            "calls but does not own. Call eval() on that module first."
        )
    return lines
