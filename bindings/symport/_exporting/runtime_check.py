"""verify="onnxruntime": runs the file there before it is put in place."""

import os
import tempfile

import onnxruntime as ort
import torch

from .. import _C
from .._capture.program import Program
from .._errors import ExportError, MismatchError
from .._runtime.session import quiet_options, session
from .._runtime.session_io import run_session


def verify_in_onnxruntime(
    exported: "_C.Exported", program: Program, options: "_C.ExportOptions"
) -> str:
    """Returns a line for the report."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        exported.write_to_path(path, _C.WriteOptions())
        check = _Check(path, exported, program, options)
        probes = _without_emptied(exported.probes)
        errors = [error for error in map(check.error_on, probes) if error is not None]
    if not exported.is_repeatable:
        return f"the file runs in ONNX Runtime on {len(errors)} inputs; values were not compared"
    largest = max(errors, default=0)
    return f"ONNX Runtime agrees on {len(errors)} inputs, to a relative error of {largest:.1e}"


def _without_emptied(probes: list[list[torch.Tensor]]) -> list[list[torch.Tensor]]:
    """On an empty input, some of ONNX Runtime's kernels hang or end the process."""
    empties = [sum(tensor.numel() == 0 for tensor in inputs) for inputs in probes]
    return [inputs for inputs, count in zip(probes, empties, strict=True) if count == min(empties)]


class _Check:
    def __init__(
        self, path: str, exported: "_C.Exported", program: Program, options: "_C.ExportOptions"
    ) -> None:
        self._path, self._exported, self._program, self._options = path, exported, program, options
        try:
            self._runtime = session(path, options=quiet_options())
        except Exception as error:
            raise ExportError(f"ONNX Runtime does not load the file: {error}") from error

    def error_on(self, inputs: list[torch.Tensor]) -> float | None:
        """None where eager or one of the file's own checks rejects the inputs."""
        sizes = ", ".join(str(list(tensor.shape)) for tensor in inputs)
        try:
            wanted = self._program.run([tensor.clone() for tensor in inputs], 0)
        except Exception:
            return None
        try:
            relative_error, detail = self._compare(self._runtime, inputs, wanted)
        except Exception as error:
            # Outside its checks, another node may raise before the check does.
            if self._exported.report["checks"]:
                return None
            raise MismatchError(
                f"ONNX Runtime raises on inputs of {sizes}: {error}\nNothing was written."
            ) from error
        if not detail or not self._exported.is_repeatable:
            return relative_error
        cause = (
            " It agrees once its graph optimizations are turned off, so one of its own fusions is "
            "the cause; atol= can allow for that."
            if self._agrees_unoptimized(inputs, wanted)
            else ""
        )
        raise MismatchError(
            f"In ONNX Runtime, on inputs of {sizes}, {detail}.{cause} Nothing was written."
        )

    def _agrees_unoptimized(self, inputs: list[torch.Tensor], wanted: list[torch.Tensor]) -> bool:
        options = quiet_options()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return not self._compare(session(self._path, options=options), inputs, wanted)[1]
        except Exception:
            return False

    def _compare(
        self, runtime: ort.InferenceSession, inputs: list[torch.Tensor], wanted: list[torch.Tensor]
    ) -> tuple[float, str]:
        exported = self._exported
        feed = dict(zip(exported.input_names, [*inputs, *exported.initial_state], strict=True))
        return exported.compare(run_session(runtime, feed)[: len(wanted)], wanted, self._options)
