"""An export's report as one page that needs nothing else."""

import math
import os
import tempfile
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from string import Template

from .. import _C
from .._files.conformance import comparer
from .._files.file_runner import FileRunner, RuntimeFailure
from .._files.file_summary import FileSummary, format_size, summarize
from .._files.layers import LayerError, errors_by_layer
from .._inputs.example import Example
from .report import HOW_TO_RUN_CUSTOM_NODES, Report

_WIDTH, _HEIGHT = 880, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 24, 28


def render(report: Report, exported: "_C.Exported", example: Example) -> str:
    """Called while the example's program is ready."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        exported.write_to_path(path, _C.WriteOptions())
        summary = summarize(path)
        try:
            layers = _layers(errors_by_layer(FileRunner(summary, example), comparer(example, None)))
        except RuntimeFailure as failure:
            layers = _paragraph(f"Not measured. {failure}")
    ports = [("input", port) for port in summary.inputs] + [("output", x) for x in summary.outputs]
    how_to_run = _paragraph(HOW_TO_RUN_CUSTOM_NODES) if report.custom_nodes else ""
    sections = {
        "Warnings": _list(
            [*report.warnings, *(f"The file raises unless {x}" for x in report.checks)]
        ),
        "Inputs and outputs": _table(("", "Name and type"), ports),
        "What was verified": _verification(report),
        "Error by layer": layers,
        "Repairs": _list(report.repairs) or _paragraph("None was needed."),
        "Guards": _table(("Assumed", "Line", "Ending", "How"), report.guards)
        if report.guards
        else "",
        "Custom nodes": (_list(report.custom_nodes) or _paragraph("None.")) + how_to_run,
        "Notes": _list(report.notes),
        "Operators": _operators(summary),
    }
    page = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return page.substitute(
        title=escape(os.path.basename(report.path or "Exported model")),
        facts=escape(
            f"Opset {report.opset} · {summary.nodes:,} nodes · {format_size(summary.total_bytes)}"
            f" · {summary.producer}"
        ),
        sections="\n".join(f"<h2>{name}</h2>\n{body}" for name, body in sections.items() if body),
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _list(entries: Sequence[str]) -> str:
    return (
        f"<ul>{''.join(f'<li>{escape(entry)}</li>' for entry in entries)}</ul>" if entries else ""
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{row(heads, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _number(error: float) -> str:
    return "not comparable" if not math.isfinite(error) else f"{error:.1e}" if error else "0"


def _verification(report: Report) -> str:
    if not report.verified:
        return _paragraph("Nothing: the export ran with verify=False.")
    axes = ", ".join(report.unverified_axes)
    return (
        _paragraph(
            "The graph, in symport's reference kernels, against eager PyTorch. An error is the "
            "largest difference, over the largest magnitude in that output."
        )
        + _table(("Inputs", "Relative error"), ((x, _number(e)) for x, e in report.verified))
        + (_paragraph(f"No other size could be run of: {axes}.") if axes else "")
    )


def _layers(errors: Sequence[LayerError]) -> str:
    if not errors:
        return _paragraph(
            "Not measured: no floating value in the file has a counterpart in PyTorch."
        )
    worst = max(errors, key=lambda layer: layer.error)
    rows = ((layer.layer, layer.operator, _number(layer.error)) for layer in errors)
    return (
        _paragraph(
            "The file in ONNX Runtime against PyTorch, on the example, after each layer. "
            + (f"The largest is {_number(worst.error)}, at {worst.layer}." if worst.error else "")
        )
        + _plot(errors)
        + f"<details><summary>All {len(errors)} layers</summary>"
        + f"{_table(('Layer', 'Last node', 'Relative error'), rows)}</details>"
    )


def _plot(errors: Sequence[LayerError]) -> str:
    """On a logarithmic scale, with a line of its own below it for zero."""
    powers = [math.log10(layer.error) for layer in errors if layer.error] or [-7]
    high = math.ceil(max(powers))
    low = min(math.floor(min(powers)), high - 2)
    bottom = _HEIGHT - _BOTTOM

    def y(power: float) -> float:
        return round(_TOP + (bottom - _TOP) * (high - power) / (high - low + 1), 1)

    def x(index: int) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * (index + 0.5) / len(errors), 1)

    parts = [
        f'<line x1="{_LEFT}" x2="{_WIDTH - _RIGHT}" y1="{y(power)}" y2="{y(power)}"/>'
        f'<text x="{_LEFT - 8}" y="{y(power) + 4}" text-anchor="end">'
        f"{f'1e{power}' if power >= low else 0}</text>"
        for power in range(low - 1, high + 1)
    ]
    points = [
        (x(index), y(math.log10(layer.error) if layer.error else low - 1))
        for index, layer in enumerate(errors)
    ]
    parts.append(f'<polyline points="{" ".join(f"{a},{b}" for a, b in points)}"/>')
    parts += [
        f'<circle cx="{a}" cy="{b}" r="{3.5 if len(errors) < 100 else 2.5}">'
        f"<title>{escape(layer.layer)}: {_number(layer.error)}</title></circle>"
        for (a, b), layer in zip(points, errors, strict=True)
    ]
    for place, anchor, label in (
        (_LEFT, "start", errors[0].layer[-40:]),
        (_WIDTH / 2, "middle", "layers, in the order of execution"),
        (_WIDTH - _RIGHT, "end", errors[-1].layer[-40:]),
    ):
        parts.append(
            f'<text x="{place}" y="{_HEIGHT - 6}" text-anchor="{anchor}">{escape(label)}</text>'
        )
    parts.append('<text x="0" y="12">relative error</text>')
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Relative error by layer"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def _operators(summary: FileSummary) -> str:
    counts = sorted((summary.operators | summary.custom_nodes).items(), key=lambda x: -x[1])
    rows = "".join(
        f"<tr><td>{escape(name)}</td><td>{count}</td>"
        f'<td><div style="width:{100 * count / counts[0][1]:.1f}%"></div></td></tr>\n'
        for name, count in counts
    )
    return f'<table class="counts">{rows}</table>'
