"""What `dtype`, `quantize` and their kin ask for."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .. import _C
from .._errors import UsageError
from .option_checks import choice

_FLOATS = ("float32", "float16", "bfloat16")
_QUANTIZATIONS = {
    None: _C.Quantization.NONE,
    "int8": _C.Quantization.INT8,
    "int8-static": _C.Quantization.INT8_STATIC,
    "int4": _C.Quantization.INT4,
}


def precision(
    dtype: Any, quantize: Any, calibration: Any, max_kl: Any, min_cosine: Any
) -> "_C.Precision | None":
    """None if the model keeps its own."""
    floats = choice("dtype", str(dtype or "float32").removeprefix("torch."), _FLOATS)
    choice("quantize", quantize, list(_QUANTIZATIONS))
    for option, value, most in (("max_kl", max_kl, math.inf), ("min_cosine", min_cosine, 1)):
        if value is not None and not (isinstance(value, int | float) and 0 <= value <= most):
            raise UsageError(f"{option} is {value!r}, and must be a number from 0 to {most}")
    if floats == "float32" and quantize is None:
        given = {"calibration": calibration, "max_kl": max_kl, "min_cosine": min_cosine}
        for option in (name for name, value in given.items() if value is not None):
            raise UsageError(f"{option} has no use without dtype or quantize")
        return None
    if quantize == "int8-static" and calibration is None:
        raise UsageError("quantize='int8-static' needs calibration: inputs like the real ones")
    if quantize == "int8-static" and floats != "float32":
        raise UsageError("quantize='int8-static' is for float32; leave dtype out")
    return _C.Precision(floats, _QUANTIZATIONS[quantize], max_kl, min_cosine)


def calibration_items(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Mapping | torch.Tensor) or not isinstance(given, Iterable)
    if is_one or not (items := list(given)):
        raise UsageError("calibration must be a list or a loader, with at least one item")
    return items
