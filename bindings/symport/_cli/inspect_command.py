"""symport inspect."""

import argparse
import dataclasses

from .._files.file_summary import FileSummary, format_size, summarize
from .outcome import Outcome


def run(arguments: argparse.Namespace) -> Outcome:
    summary = summarize(arguments.file)
    return Outcome(dataclasses.asdict(summary), _text(summary))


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
