"""Exports one graph of a folder."""

from pathlib import Path
from typing import Any

import torch

from .._capture.model_state import ModelState
from .._exporting.export import export
from .._exporting.precision_options import precision
from .._exporting.report import Report
from .._scopes import defer, scoped, set_for_now
from .graph import Call, Graph, Tensors

PRECISION = ("dtype", "quantize", "calibration", "max_kl", "min_cosine")
# Optimum and transformers.js fetch a graph's weights by this name.
DATA_SUFFIX = "_data"


@scoped
def evaluating(model: Any) -> None:
    """Afterwards the model is as it was, whatever its `train` and its `forward` have changed."""
    ModelState(model).begin()
    defer(model.train, model.training)
    model.eval()
    set_for_now(torch.is_grad_enabled, torch._C._set_grad_enabled, False)


def export_graph(model: Any, graph: Graph, path: Path, options: dict[str, Any]) -> Report:
    names = list(graph.example)

    def in_order(items: list[Tensors]) -> list[tuple[torch.Tensor, ...]]:
        return [tuple(inputs[name] for name in names) for inputs in items]

    if graph.samples and lowers_precision(options):
        options = options | {"calibration": in_order(graph.samples(options.get("calibration")))}
    return export(
        Call(model, names, graph.function).eval(),
        tuple(graph.example.values()),
        path,
        input_names=names,
        dynamic_axes=graph.axes,
        verify_inputs=in_order(graph.others) if options.get("verify", True) else None,
        _caches=graph.caches,
        _data_suffix=DATA_SUFFIX,
        **options,
    )


def lowers_precision(options: dict[str, Any]) -> bool:
    return precision(*map(options.get, PRECISION)) is not None
