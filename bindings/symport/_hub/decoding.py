"""Holds a folder's files to PyTorch as the runtimes use them: step by step, with the cache."""

from pathlib import Path
from typing import Any

import torch

from .. import _C
from .._errors import MismatchError, first_line
from .._exporting.option_checks import tolerance
from .._exporting.progress import progress
from .._exporting.report import Report
from .._files.file_summary import summarize
from .._runtime.session import quiet_options, session
from .._runtime.session_io import run_session
from .decoder import Decoder, Runner
from .encoder_decoder import EncoderDecoder
from .graph import Tensors

# A few steps say less than the samples did, so they only show that nothing is out of order.
_KL_FACTOR, _KL_FLOOR = 10, 0.05
_WAY_OUT = "Export the model to a single file, which has no cache."


def _runner(folder: Path, library: Any) -> Runner:
    files = list(folder.glob("*.onnx"))
    sessions = {x.name: session(x, options=quiet_options(), library=library) for x in files}
    ports = {x.name: summarize(str(x)) for x in files}

    def run(name: str, inputs: Tensors) -> Tensors:
        feed = {x.name: inputs[x.name].to(getattr(torch, x.dtype)) for x in ports[name].inputs}
        try:
            outputs = run_session(sessions[name], feed)
        except Exception as error:
            raise MismatchError(
                f"In decoding with the cache, {name} raises: {first_line(error)} {_WAY_OUT}"
            ) from error
        return dict(zip((x.name for x in ports[name].outputs), outputs, strict=True))

    return run


def decode(
    generator: Decoder | EncoderDecoder, model: Any, folder: Path, report: Report, options: Any
) -> str:
    """Says how it went. The report is that of the decoder's graph."""
    allowed = tolerance(options.get("rtol"), options.get("atol"))
    comparer = _C.Comparer(allowed, lambda: torch.ones(1, dtype=model.dtype) + 1)
    errors = []
    with progress() as show:
        for place, got, wanted in generator.decode(_runner(folder, options.get("library"))):
            show(f"decoding {place}")
            if report.precision:
                errors.append(_divergence(got, wanted.cpu()))
                continue
            error, difference = comparer.compare(got, wanted.cpu())
            if difference:
                raise MismatchError(
                    f"In decoding with the cache, the logits at {place} are not PyTorch's: their "
                    f"tensor {difference}. {_WAY_OUT}"
                )
            errors.append(error)
    if not errors:
        return ""
    steps = f"{len(errors)} steps of decoding a padded batch"
    if not report.precision:
        return f"{steps} agree with PyTorch to {max(errors):.0e}"
    mean = sum(errors) / len(errors)
    if not mean <= _KL_FLOOR + _KL_FACTOR * max(x.kl or 0 for x in report.losses):
        raise MismatchError(
            f"In {steps}, the KL divergence from PyTorch is {mean:.2g}, far above that on the "
            "samples. Choose a wider type, or a tighter budget."
        )
    return f"{steps} have a KL divergence of {mean:.2g} from PyTorch"


def _divergence(got: torch.Tensor, wanted: torch.Tensor) -> float:
    ours, theirs = got.double().log_softmax(-1), wanted.double().log_softmax(-1)
    return float((theirs.exp() * (theirs - ours)).where(theirs.isfinite(), 0).sum(-1).mean())
