"""Tests that a model exports. docs/testing.md also describes the pytest plug-in."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from . import _C
from ._errors import ExportError, UsageError
from ._exporting import option_checks
from ._exporting.export import export
from ._exporting.exported_model import Source
from ._exporting.report import Report, report_fields
from ._exporting.runtime_check import runs_in_target
from ._files.conformance import check_file
from ._runtime.targets import runtime_named, target_named

__all__ = ["assert_exports"]


def assert_exports(
    model: Any,
    args: Any = (),
    *,
    opsets: Sequence[int] | None = None,
    sizes: Sequence[Mapping[str, int]] | None = None,
    optional_sizes: Sequence[Mapping[str, int]] = (),
    runtime: str | None = None,
    **options: Any,
) -> list[Report]:
    """Exports the model at each opset, and holds each file to PyTorch in `runtime`.

    That is "onnxruntime", "openvino", "opencv" or "tract". By default it is the `target` among the
    options, if that can be run, and else ONNX Runtime.

    A file runs on the example, on `verify_inputs`, and at each set of `sizes`, by the names of the
    dynamic axes. Without `sizes`, it runs at larger sizes and at 1. `optional_sizes` are further
    ones, of which axes that the file lacks and sizes that the model rejects are left out.

    `options` go to `symport.export`. Returns its reports, or raises AssertionError.
    """
    __tracebackhide__ = True
    if opsets is not None and not (isinstance(opsets, Sequence) and opsets):
        raise UsageError(f"opsets must be like [17, 20], and is {opsets!r}")
    if opsets and "opset_version" in options:
        raise UsageError("give opsets or opset_version, and not both")
    if "f" in options:
        raise UsageError("assert_exports keeps no file, so it takes no f; use symport.export")
    _check_sizes("sizes", () if sizes is None else sizes)
    _check_sizes("optional_sizes", optional_sizes)
    if options.get("quantize") or str(options.get("dtype") or "float32")[-2:] != "32":
        raise UsageError(
            "assert_exports asks for agreement; symport.export holds a lower precision"
        )
    target = options.get("target")
    elsewhere = runtime_named(
        runtime or (target if target and runs_in_target(target_named(target)) else None)
    )
    options = {"source_locations": True, **options}
    only = options.pop("opset_version", None)
    reports = []
    for opset in opsets or [only]:
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.onnx")
            try:
                report: Any = export(
                    model, args, path, opset_version=opset, _keep_graph=True, **options
                )
                problem = _invalidity(path) or _difference(
                    path,
                    report._source,
                    options,
                    elsewhere,
                    sizes=sizes,
                    optional_sizes=optional_sizes,
                )
            except UsageError:
                raise
            except ExportError as error:
                problem = f"the model does not export.\n{error}"
        if problem:
            raise AssertionError(
                f"At {f'opset {opset}' if opset else 'the default opset'}, {problem}"
            )
        reports.append(Report(**report_fields(report) | {"path": None}))
    return reports


def _check_sizes(option: str, given: Any) -> None:
    def is_one_set(sizes: Any) -> bool:
        return isinstance(sizes, Mapping) and all(
            isinstance(size, int) and size >= 0 for size in sizes.values()
        )

    if not isinstance(given, Sequence) or not all(map(is_one_set, given)):
        raise UsageError(
            f"{option} must be like [{{'batch': 1}}, {{'batch': 9}}], and is {given!r}"
        )


def _invalidity(path: str) -> str:
    """The export has run the checker, but not ONNX's own inference of types and shapes."""
    try:
        onnx.shape_inference.infer_shapes_path(path, f"{path}.typed", True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        return f"ONNX's shape inference rejects the file.\n{error}"
    return ""


def _difference(
    path: str, source: Source, options: dict[str, Any], runtime: "_C.Target | None", **sizes: Any
) -> str:
    result = check_file(
        path,
        source.example,
        given=options.get("verify_inputs") or (),
        rules=source.options.axis_rules,
        tolerance=source.options.tolerance,
        training=option_checks.wants_training(options.get("training"), options.get("dynamo")),
        in_onnx_export=options.get("in_onnx_export", False),
        runtime=runtime,
        library=options.get("library"),
        **sizes,
    )
    if result.differs:
        name = runtime.title if runtime else "ONNX Runtime"
        return f"the file differs from PyTorch in {name}.\n{result}"
    if not result.agrees:
        return f"the file is not shown to agree with PyTorch.\n{result}"
    if result.unverified_axes:
        return f"a dynamic axis is untested. Give sizes= that the model takes.\n{result}"
    return ""
