"""A runtime as the verifier sees it: a file and inputs go in, and answers come out."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnxruntime as ort
import torch

from .. import _C
from .._runtime.child_process import Died, free_memory, in_child
from .._runtime.session import quiet_options, session
from .._runtime.session_io import run_session
from .._runtime.targets import PACKAGES, Answer, Feed, answers_in, installed_release, is_installed

# The runtime has hung if it takes this long, and so many times as long as what came before.
_FIRST_SECONDS = 60
_LATER_SECONDS = 5
_SLOWDOWN = 100
# It holds the weights as they were read, and as its kernels want them.
_COPIES = 2
_OUT_OF_REACH = ("bad_alloc", "Failed to allocate memory", "in forked subprocess")


def runs_in_target(target: "_C.Target | None") -> bool:
    return target is not None and target.key in PACKAGES and is_installed(target)


def runtime_for(
    target: "_C.Target | None", library: str | None, input_names: list[str], seconds_spent: float
) -> "_C.Runtime":
    """The target where it can be run, and else ONNX Runtime, with that library of operators.

    `seconds_spent` on the export so far tell how large the model is.
    """
    other = target if runs_in_target(target) else None

    def run(
        file: Path, inputs: list[list[torch.Tensor]], is_stock: bool, weight_bytes: int
    ) -> list["_C.RuntimeAnswer"]:
        feeds: list[Feed] = [dict(zip(input_names, tensors, strict=True)) for tensors in inputs]
        answers: list[Answer] = []
        if (needed := _COPIES * weight_bytes) > (free := free_memory()):
            why = f"it needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} are free"
            answers = [(_C.Outcome.UNAVAILABLE, [], why)] * len(feeds)
        while len(answers) < len(feeds):
            limit = _FIRST_SECONDS + _SLOWDOWN * seconds_spent
            answers += (
                answers_in(other, str(file), feeds, limit)
                if other
                else _in_a_child(
                    _Opening(str(file), is_stock, library), feeds[len(answers) :], limit
                )
            )
        return [_C.RuntimeAnswer(*answer) for answer in answers]

    name = f"ONNX Runtime {ort.__version__}"
    if other:
        name = f"{other.title.rpartition(' ')[0]} {installed_release(other.key)}"
    return _C.Runtime(name, run, library is not None)


class _Opening(NamedTuple):
    file: str
    is_stock: bool
    library: str | None


def _in_a_child(opening: _Opening, feeds: list[Feed], limit: float) -> list[Answer]:
    """Up to the first feed that the child does not survive."""
    threads = torch.get_num_threads()
    answers: list[Answer] = []
    try:
        with in_child(lambda: _answers(opening, feeds, threads)) as child:
            if failure := child.receive(limit):
                return [failure] * len(feeds)
            start = time.monotonic()
            for _ in feeds:
                answers.append(child.receive(limit))
                limit = _LATER_SECONDS + _SLOWDOWN * (time.monotonic() - start)
    except (Died, OSError) as error:
        if isinstance(error, Died) and error.was_killed:
            why = "its process was killed, as happens when memory runs out"
        elif isinstance(error, Died):
            return [*answers, (_C.Outcome.CRASHED, [], str(error))]
        elif answers:
            return [*answers, (_C.Outcome.HUNG, [], str(error))]
        else:
            why = str(error)
        return [*answers, *[(_C.Outcome.UNAVAILABLE, [], why)] * (len(feeds) - len(answers))]
    return answers


def _answers(opening: _Opening, feeds: list[Feed], threads: int) -> Iterator[Answer | None]:
    """None once the file has loaded, and then an answer for each feed."""
    file, is_stock, library = opening
    options = quiet_options()
    options.intra_op_num_threads = threads
    try:
        runtime = (
            ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
            if is_stock and not library
            else session(file, options=options, library=library)
        )
    except Exception as error:
        yield _failure(_C.Outcome.NOT_LOADED, error, file)
        return
    yield None
    for feed in feeds:
        try:
            yield _C.Outcome.OUTPUTS, run_session(runtime, feed), ""
        except Exception as error:
            yield _failure(_C.Outcome.RAISED, error, file)


def _failure(outcome: "_C.Outcome", error: Exception, file: str) -> Answer:
    message = str(error).strip().replace(file, "the file").rstrip(".") or type(error).__name__
    if isinstance(error, MemoryError) or any(words in message for words in _OUT_OF_REACH):
        outcome = _C.Outcome.UNAVAILABLE
    return outcome, [], message
