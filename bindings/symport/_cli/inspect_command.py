"""symport inspect."""

import argparse
import dataclasses

from .._files.file_summary import FileSummary, format_size, summarize
from .._files.objections import Objection, objections
from .._runtime.targets import target_named
from .outcome import Exit, Outcome


def run(arguments: argparse.Namespace) -> Outcome:
    summary = summarize(arguments.file)
    if arguments.target is None:
        return Outcome(dataclasses.asdict(summary), _text(summary))
    target = target_named(arguments.target)
    found = objections(arguments.file, target)
    data = {"target": target.title, "objections": list(map(dataclasses.asdict, found))}
    lines = [f"{target.title} will not take:", *map(_line, found)]
    if not found:
        lines = [f"The table of {target.title} has nothing against the file."]
    return Outcome(
        dataclasses.asdict(summary) | data,
        "\n".join([_text(summary), "", *lines]),
        Exit.REFUSED if found else Exit.DONE,
    )


def _line(objection: Objection) -> str:
    first, more = objection.nodes[:1], len(objection.nodes) - 1
    where = f" ({first[0]}{f', and {more} more' if more else ''})" if first else ""
    return f"  {objection.what}{where}: it {objection.why}"


def _text(summary: FileSummary) -> str:
    lines = [
        f"{summary.path}: {format_size(summary.total_bytes)}, opset {summary.opset}, "
        f"written by {summary.producer or 'an unnamed producer'}",
        f"{summary.nodes:,} nodes, {summary.weight_elements:,} weight elements",
    ]
    sections = {
        "Inputs": list(map(str, summary.inputs)),
        "Outputs": list(map(str, summary.outputs)),
        "External data": summary.external_data,
        "Preconditions": summary.preconditions,
        "The file raises unless": summary.checks,
        "Declared": summary.declared,
        "Assumed": summary.vouched,
        "Custom nodes": _counts(summary.custom_nodes),
        "Operators": _counts(summary.operators),
    }
    for title, entries in sections.items():
        if entries:
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def _counts(counts: dict[str, int]) -> list[str]:
    return [f"{count:>6}  {name}" for name, count in counts.items()]
