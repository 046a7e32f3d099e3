"""Holds what a model does while `torch.onnx.is_in_onnx_export()` to what it does otherwise."""

from collections.abc import Sequence

import torch

from .. import _C
from .._capture.program import Program
from .._errors import MismatchError
from .._patching import patched


def compare_routes(
    program: Program, inputs: Sequence[torch.Tensor], tolerance: "_C.Tolerance | None"
) -> list[str]:
    """A warning if the two differ, as their author may mean them to. A node that the model writes
    stands for PyTorch's code, like a symbolic, so with one the difference is an error."""
    if not (program.export_flag and program.consulted_export_flag) or program.nodes.placeholders:
        return []

    def run(seed: int = 0) -> list[torch.Tensor]:
        return program.run([x.detach().clone() for x in inputs], seed)

    exporting: list[torch.Tensor] = []
    comparer = _C.Comparer(tolerance, lambda: exporting.extend(run()))

    def difference(others: list[torch.Tensor]) -> str:
        for i, (got, wanted) in enumerate(zip(exporting, others, strict=True)):
            if detail := comparer.compare(got, wanted)[1]:
                return f"in result {i}, {detail}"
        return ""

    try:
        with patched([(program, "export_flag", False)]):
            usual = run()
    except Exception:  # the route for export may be there because the other cannot run here
        return []
    if [(x.shape, x.dtype) for x in usual] != [(x.shape, x.dtype) for x in exporting]:
        return []
    # The two routes need not draw the same random numbers.
    if not (found := difference(usual)) or difference(run(seed=1)):
        return []
    text = (
        "The model gives another answer on the example while torch.onnx.is_in_onnx_export() is "
        f"true: {found}."
    )
    if program.nodes.computed:
        raise MismatchError(
            f"{text} Check the {', '.join(sorted(program.nodes.computed))} that it writes with "
            "torch.onnx.ops, or choose the route by a flag of your own. Nothing was written."
        )
    return [f"{text} The file has that answer; in_onnx_export=False gives the usual one."]
