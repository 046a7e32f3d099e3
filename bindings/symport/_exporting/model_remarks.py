"""What the report says of the model's Python side, of which the exporter knows nothing."""

import linecache
import os
import re

import torch
from torch import nn
from torch.utils import _pytree as pytree

from .._capture.program import Program
from .._errors import UsageError
from .report import Guard

_MOST_SOURCES = 4


def notes(program: Program, in_onnx_export: bool) -> list[str]:
    line = f"the model asked torch.onnx.is_in_onnx_export(), and was told {in_onnx_export}"
    return [line] if program.consulted_export_flag else []


def refuse_packed_weights(program: Program) -> None:
    """Without the parameters. These are no plain tensors, so a file would store them after all."""
    for root in program.as_given.roots:
        for name, entry in root.state_dict().items():
            parts = pytree.tree_leaves(entry)
            if any(type(x) is torch.ScriptObject or getattr(x, "is_quantized", 0) for x in parts):
                raise UsageError(
                    f"export_params=False cannot make an input of {name!r}, which is a quantized "
                    "weight. Export with the parameters."
                )


def repairs(program: Program) -> list[str]:
    return [
        f"a Python number is computed in the graph ({file}:{line})"
        for file, line in sorted(program.followed_at)
    ]


def vouched_guards(program: Program, state_readers: list[str]) -> list[Guard]:
    by_user, by_us = "you vouched for it", "symport trusts a table that forward fills by shape"
    return [
        *(
            Guard("the route for tracing to give the same", f"{file}:{line}", "vouched", how)
            for (file, line), how in program.routes.told_yes.items()
        ),
        *(
            Guard("Python's random numbers to change nothing", f"{file}:{line}", "vouched", by_user)
            for file, line in sorted(program.vouched_draws)
        ),
        *(
            Guard("a cache to hold what forward would compute", f"{file}:{line}", "vouched", by_us)
            for file, line in sorted(program.trusted_caches)
        ),
        *(Guard("Python state to change nothing", x, "vouched", by_user) for x in state_readers),
    ]


def explain_refusal(program: Program, message: str) -> str:
    """With the source of the lines that it names, and any route for tracing that was not taken."""
    for file, line in list(program.routes.told_no)[:1]:
        message += (
            f"\nThe model asks whether it is traced at {file}:{line}, and was told no. If its "
            f'route for tracing gives the same, vouch=["{os.path.basename(file)}:{line}"] takes it.'
        )
    return with_sources(message)


def with_sources(message: str) -> str:
    found = re.findall(r"(?:^|at |\()([^\n]*?\S):(\d+)(?=[:,.)\s]|$)", message, re.M)
    places = [(re.split(r" at | \((?=/)", file)[-1], int(line)) for file, line in found]
    sources = dict.fromkeys(
        f"\n  {os.path.basename(file)}:{line} | {source}"
        for file, line in places
        if (source := linecache.getline(file, line).strip())
    )
    return message + "".join(list(sources)[:_MOST_SOURCES])


def warnings(program: Program, keeps_modes_unasked: bool) -> list[str]:
    """Of a model that may only lack its eval(), as PyTorch warns."""
    if not keeps_modes_unasked or not getattr(program.module, "training", False):
        return []
    kinds = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
    layers = (x for x in program.module.modules() if isinstance(x, kinds) and x.training)
    names = sorted({type(layer).__name__ for layer in layers if getattr(layer, "p", 1) > 0})
    message = (
        f"The model is in training mode, and with dynamo=True so is its {' and '.join(names)} in "
        "the file, as in PyTorch's. For inference, call eval() first."
    )
    return [message] if names else []
