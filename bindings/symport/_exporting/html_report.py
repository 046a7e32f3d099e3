"""An export's report as one page that needs nothing else."""

import collections
import contextlib
import contextvars
import linecache
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib import resources
from string import Template

import onnx
import onnxruntime
import torch

from .. import _C
from .._files.conformance import comparer
from .._files.file_runner import FileRunner, RuntimeFailure
from .._files.file_summary import FileSummary, format_size, operator_label, summarize
from .._files.layers import LayerError, errors_by_layer, layer_of
from .._files.onnx_file import read_model
from .._inputs.example import Example
from .._protos import all_graphs, metadata_of
from .report import Report

_WIDTH, _HEIGHT = 880, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 24, 28
_ORIGIN_KEYS = ("symport.operator", "symport.source")
# The folders of an absolute path. Before a source line, their names may have spaces.
_FOLDERS = re.compile(
    r"(?<![\w.)\]/])(?:/|[A-Z]:\\)(?=[^\s/])"
    r"(?:(?:[^/\\\n]+[/\\])*?(?=[^/\\\n]*\.\w+:\d)|(?:[^/\\\s]+[/\\])+)"
)

_remarks: contextvars.ContextVar[tuple[str, Sequence[str]]] = contextvars.ContextVar(
    "remarks", default=("", ())
)


@contextlib.contextmanager
def with_remarks(weights: str, notes: Sequence[str]) -> Iterator[None]:
    """Pages made inside this say where the weights come from, which an export cannot know."""
    token = _remarks.set((weights, notes))
    try:
        yield
    finally:
        _remarks.reset(token)


def render(report: Report, exported: "_C.Exported", example: Example) -> str:
    """Called while the example's program is ready."""
    writing = _C.WriteOptions()
    writing.source_locations = True
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        exported.write_to_path(path, writing)
        summary = summarize(path)
        operators, origin_bytes = _operators(path)
        layers = _measured_layers(report, summary, example)
    weights, notes = _remarks.get()
    ports = [("input", port) for port in summary.inputs] + [("output", x) for x in summary.outputs]
    how_to_run = _paragraph(report.needs) if report.custom_nodes else ""
    guards = [
        (_public(x.condition), re.split(r"[/\\]", x.place)[-1], x.ending, _public(x.how))
        for x in report.guards
    ]
    sections = {
        "Warnings": _list(report.warnings),
        "Limits": _limits(report),
        "Kept wider": _list(report.kept_wider),
        "Inputs and outputs": _table(("", "Name and type"), ports),
        "What was compared": _verification(report),
        "Error by layer": layers,
        "Repairs": _list(report.repairs) or _paragraph("None was needed."),
        "Guards": _table(("Assumed", "Line", "Ending", "How"), guards) if guards else "",
        "Custom nodes": (_list(report.custom_nodes) or _paragraph("None.")) + how_to_run,
        "Notes": _list([*report.notes, *notes]),
        "Operators": operators,
    }
    page = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return page.substitute(
        title=escape(os.path.basename(report.path or "Exported model")),
        verdict=_verdict(report, weights),
        facts=escape(
            f"Opset {report.opset} · {summary.nodes:,} nodes · "
            f"{format_size(summary.total_bytes - origin_bytes)}"
        ),
        versions=escape(
            f"{summary.producer} · PyTorch {torch.__version__} · onnx {onnx.__version__} · "
            f"ONNX Runtime {onnxruntime.__version__}"
        ),
        sections="\n".join(f"<h2>{name}</h2>\n{body}" for name, body in sections.items() if body),
    )


def _public(text: str) -> str:
    """The page is meant to be passed on."""
    return _FOLDERS.sub("", text)


def _verdict(report: Report, weights: str) -> str:
    word, kind = ("Verified", "verified") if report.is_verified else ("Not verified", "unverified")
    caveats = {
        "warnings": report.warnings,
        "limits": report.checks,
        "axes that were not varied": report.unverified_axes,
        "assumptions": [x.condition for x in report.guards if x.ending == "vouched"],
    }
    counts = [f"{name} ({len(found)})" for name, found in caveats.items() if found]
    lines = [
        f"The file is for {report.target}." if report.target else "",
        f"In float32: {report.runtime}" if report.precision else report.runtime,
        f"Tolerance: {report.tolerance.removesuffix('.')}." if report.tolerance else "",
        report.precision,
        weights,
        f"See below for {', '.join(counts)}." if counts else "",
    ]
    body = "".join(_paragraph(_public(line)) for line in lines if line)
    return f'<section class="verdict {kind}"><strong>{word}</strong>{body}</section>'


def _limits(report: Report) -> str:
    if not report.checks:
        return ""
    rows = []
    for check in report.checks:
        guard = next((x for x in report.guards if check.endswith(f" ({x.place})")), None)
        file, _, line = guard.place.rpartition(":") if guard else ("", "", "")
        is_source = file.lower().endswith(".py") and line.isdecimal()
        source = linecache.getline(file, int(line)).strip() if is_source else ""
        rows.append((_public(check), _public(source)))
    return _paragraph(
        "The file answers only where these hold, though PyTorch also answers elsewhere. To lift "
        "one, make both sides of its line give results of the same types and axes."
    ) + _table(("The file needs", "Source"), rows)


def _measured_layers(report: Report, summary: FileSummary, example: Example) -> str:
    # This runs in the user's process, which a runtime that failed on the file might end.
    if report.runtime and not report.is_verified:
        return _paragraph("Not measured, as the file was not verified in ONNX Runtime.")
    try:
        return _layers(errors_by_layer(FileRunner(summary, example), comparer(example, None)))
    except RuntimeFailure:  # whose text may quote the example's values
        return _paragraph("Not measured, as ONNX Runtime does not run the file.")


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _list(entries: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(_public(entry))}</li>" for entry in entries)
    return f"<ul>{items}</ul>" if items else ""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{row(heads, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _number(error: float) -> str:
    return "not comparable" if not math.isfinite(error) else f"{error:.1e}" if error else "0"


def _verification(report: Report) -> str:
    if not report.verified:
        return _paragraph("Nothing.")
    axes = ", ".join(report.unverified_axes)
    # The same sizes are run once for each side of a branch.
    runs = collections.defaultdict(list)
    for inputs, error in report.verified:
        runs[inputs].append(error)
    rows = [(inputs, len(errors), _number(max(errors))) for inputs, errors in runs.items()]
    return (
        _paragraph(
            "The file against eager PyTorch. An error is the "
            "largest difference, over the largest magnitude in that output."
        )
        + _table(("Inputs", "Runs", "Largest relative error"), rows)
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


def _operators(path: str) -> tuple[str, int]:
    """With the bytes that the nodes' origins add to this copy of the file."""
    uses: dict[str, collections.Counter[tuple[str, ...]]] = {}
    added = 0
    for node in (node for graph in all_graphs(read_model(path).graph) for node in graph.node):
        operator, source = (metadata_of(node).get(key, "") for key in _ORIGIN_KEYS)
        origin = layer_of(node) or "(top level)", operator, re.split(r"[/\\]", source)[-1]
        uses.setdefault(operator_label(node), collections.Counter())[origin] += 1
        added += sum(x.ByteSize() + 2 for x in node.metadata_props if x.key in _ORIGIN_KEYS)
    ranked = sorted(uses.items(), key=lambda item: -item[1].total())
    parts = [_paragraph("Open one for the layers and lines that it comes from.")] if uses else []
    for name, origins in ranked:
        share = 60 * origins.total() / ranked[0][1].total()
        rows = [(*origin, count) for origin, count in origins.items()]
        parts.append(
            f'<details class="operator"><summary><span>{escape(name)}</span> '
            f'<span>{origins.total()}</span> <span style="width:{share:.1f}%"></span></summary>'
            f"{_table(('Layer', 'PyTorch operator', 'Line', 'Nodes'), rows)}</details>\n"
        )
    return "".join(parts), added
