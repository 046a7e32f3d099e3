"""The runtimes that a file can be for, as this machine has them."""

import contextlib
import functools
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch

from .. import _C
from .._errors import ExportError, UsageError
from .._files.file_summary import Port, summarize

Feed = Mapping[str, torch.Tensor]
Answer = tuple[_C.Outcome, list[torch.Tensor], str]

ONNX_RUNTIME = "onnxruntime"
PACKAGES = {"openvino": "openvino", "opencv": "opencv-python-headless", "tract": "tract"}
_SCRIPT = Path(__file__).with_name("other_runtimes.py")
_SECONDS_TO_IMPORT = 120


def _ask(request: tuple[Any, ...], seconds: float) -> tuple[list[Any], Answer]:
    """The script's replies, and what to say of any that is missing.

    It is a new process, as a fork would lack the threads of a runtime that is already in use.
    """
    with tempfile.TemporaryDirectory(prefix="symport-") as folder:
        (path := Path(folder, "replies")).touch()
        try:
            done = subprocess.run(
                [sys.executable, "-P", _SCRIPT],
                input=pickle.dumps((path, sys.path, *request)),
                capture_output=True,
                timeout=seconds,
                check=False,
            )
            how = signal.strsignal(-done.returncode) if done.returncode < 0 else done.returncode
            missing: Answer = _C.Outcome.CRASHED, [], f"it ends its process ({how})"
        except subprocess.TimeoutExpired:
            missing = _C.Outcome.HUNG, [], f"it gave no answer in {seconds:.0f} seconds"
        replies = []
        with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                replies.append(pickle.load(file))
    return replies, missing


@functools.cache
def installed_release(key: str) -> str | None:
    """Such as "5.1.0"."""
    if key == ONNX_RUNTIME:
        return str(ort.__version__)
    replies = _ask((key, "", [], []), _SECONDS_TO_IMPORT)[0] if key in PACKAGES else []
    return replies[0].partition("-")[0] if replies else None


def target_named(text: Any) -> "_C.Target":
    """A name without a full release stands for the installed one, if the table has that."""
    if not isinstance(text, str):
        raise UsageError(f"the target must be a name such as 'openvino', and is {text!r}")
    try:
        target = _C.Target(text)
    except ExportError as error:
        raise UsageError(str(error)) from None
    given = re.findall(r"\d+", text)
    if len(given) < 2 and (release := installed_release(target.key)):
        with contextlib.suppress(ExportError):
            here = _C.Target(f"{target.key}:{release}")
            target = here if given in ([], [str(here.release[0])]) else target
    return target


def is_installed(target: "_C.Target") -> bool:
    release = installed_release(target.key) or ""
    return tuple(map(int, re.findall(r"\d+", release)[:2])) == target.release


def runtime_named(text: Any) -> "_C.Target | None":
    """One to run a file in; None for ONNX Runtime."""
    if text is None:
        return None
    target = target_named(text)
    if target.key not in (ONNX_RUNTIME, *PACKAGES):
        raise UsageError(
            f"symport cannot run a file in {target.title}. `symport inspect FILE --target "
            f"{target.key}` holds one to its table."
        )
    if not is_installed(target):
        release = installed_release(target.key)
        how = f"this is {release}" if release else f"run pip install {PACKAGES[target.key]}"
        raise UsageError(f"{target.title} is not installed: {how}")
    return None if target.key == ONNX_RUNTIME else target


def answers_in(
    target: "_C.Target", path: str, feeds: Sequence[Feed], seconds: float
) -> list[Answer]:
    """One for each feed. The target is one of `PACKAGES`."""
    summary = summarize(path)
    arrays = [
        {port.name: _C.as_stored([feed[port.name]])[0].numpy() for port in summary.inputs}
        for feed in feeds
    ]
    arrays = [{name: np.array(x, order="C") for name, x in feed.items()} for feed in arrays]
    answers: list[Answer] = []
    while len(answers) < len(feeds):
        request = target.key, path, [x.name for x in summary.outputs], arrays[len(answers) :]
        replies, missing = _ask(request, seconds)
        if replies[1:2] != [None]:
            why = _brief(replies[1], path) if replies[1:] else missing[2]
            return [(_C.Outcome.NOT_LOADED, [], why)] * len(feeds)
        for reply in replies[2:]:
            if isinstance(reply, str):
                answers.append((_C.Outcome.RAISED, [], _brief(reply, path)))
                continue
            if target.key == "opencv":
                sizes = _named_sizes(summary.inputs, arrays[len(answers)])
                reply = [_as_declared(*x, sizes) for x in zip(reply, summary.outputs, strict=True)]
            answers.append((_C.Outcome.OUTPUTS, [torch.tensor(x) for x in reply], ""))
        answers += [missing][: len(feeds) - len(answers)]
    return answers


def _brief(message: str, path: str) -> str:
    text = message.partition("Stack backtrace:")[0].replace(path, "the file")
    return " ".join(text.split())[-600:].rstrip(".")


def _named_sizes(ports: list[Port], arrays: Mapping[str, Any]) -> dict[Any, int]:
    pairs = (zip(x.shape or (), arrays[x.name].shape, strict=False) for x in ports)
    return {label: size for each in pairs for label, size in each if label is not None}


def _as_declared(array: Any, port: Port, sizes: Mapping[Any, int]) -> Any:
    """OpenCV adds and drops axes of size 1, and has few element types."""
    array = np.zeros(0) if array is None else np.asarray(array)
    shape = [x if isinstance(x, int) else sizes.get(x, -1) for x in port.shape or ()]
    with contextlib.suppress(ValueError):
        shaped = array.reshape(array.shape if port.shape is None else shape)
        array = (
            shaped if not array.size or shaped.squeeze().shape == array.squeeze().shape else array
        )
    return array if port.dtype == "unknown" else array.astype(port.dtype)
