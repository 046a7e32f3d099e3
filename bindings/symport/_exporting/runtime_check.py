"""verify="onnxruntime": runs the file there before it is put in place."""

import os
import tempfile
from typing import Any

import torch

from .. import _C
from .._capture.program import Program
from .._errors import ExportError, MismatchError
from .._runtime.session import session
from .._runtime.session_io import run_session


def verify_in_onnxruntime(
    exported: "_C.Exported", program: Program, options: "_C.ExportOptions"
) -> list[str]:
    """Returns lines for the report."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        exported.write_to_path(path, _C.WriteOptions())
        try:
            runtime = session(path)
        except Exception as error:
            raise ExportError(f"ONNX Runtime does not load the file: {error}") from error
        errors = [_compare(runtime, exported, program, probe, options) for probe in exported.probes]
    found = [error for error in errors if error is not None]
    if not exported.is_repeatable:
        return [f"the file runs in ONNX Runtime on {len(found)} inputs; values were not compared"]
    largest = max(found, default=0)
    return [f"ONNX Runtime agrees on {len(found)} inputs, to a relative error of {largest:.1e}"]


def _compare(
    runtime: Any,
    exported: "_C.Exported",
    program: Program,
    inputs: list[torch.Tensor],
    options: "_C.ExportOptions",
) -> float | None:
    """The error, or None where eager or one of the file's own checks rejects the inputs."""
    sizes = ", ".join(str(list(tensor.shape)) for tensor in inputs)
    try:
        wanted = program.run([tensor.clone() for tensor in inputs], 0)
    except Exception:
        return None
    feed = dict(zip(exported.input_names, [*inputs, *exported.initial_state], strict=True))
    try:
        got = run_session(runtime, feed)[: len(wanted)]
    except Exception as error:
        if exported.report["checks"] or any(0 in tensor.shape for tensor in inputs):
            return None
        raise MismatchError(
            f"ONNX Runtime raises on inputs of {sizes}: {error}\nNothing was written."
        ) from error
    relative_error, detail = exported.compare(got, wanted, options)
    if detail and exported.is_repeatable:
        raise MismatchError(
            f"In ONNX Runtime, on inputs of {sizes}, {detail}. Nothing was written."
        )
    return relative_error
