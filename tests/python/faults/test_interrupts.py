"""An interrupt at any moment leaves the model and the process as they were.

SYMPORT_INTERRUPTS sets how many are tried.
"""

import builtins
import collections
import logging
import math
import os
import random
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import symport
import torch
from torch import nn

COUNT = int(os.environ.get("SYMPORT_INTERRUPTS", 20))
X = torch.linspace(-1, 1, 12).reshape(3, 4)
PATCHED = [
    *(builtins, math, random, np, np.random, warnings, random.SystemRandom),
    *(torch, torch._C, torch._ops, torch.onnx, torch.jit._script, nn.functional),
    *(torch.Tensor, torch.Size, torch.SymInt, torch.SymFloat, torch.Generator, nn.Module),
]


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.register_buffer("last", torch.zeros(4))
        self.log = {"sizes": collections.deque()}
        self.is_merged = False

    def train(self, mode=True):
        if mode == self.is_merged:
            self.layer.weight.data.mul_(1 / 3 if mode else 3)
            self.is_merged = not mode
        return super().train(mode)

    def forward(self, x):
        self.log["sizes"].append(x.size(0))
        self.last.copy_(x.sum(0))
        with torch.enable_grad():
            y = Doubled.apply(self.layer(x)) / math.sqrt(x.size(0) + 1)
        return y.sin() if x.size(0) > 1 else y


def state_of(model):
    plain = (torch.Tensor.__getitem__, torch.onnx.is_in_onnx_export.__code__, int.__call__)
    return {
        **{str(owner): {k: id(x) for k, x in vars(owner).items()} for owner in PATCHED},
        "functions": (plain, torch.onnx.export.__code__, sys.gettrace(), sys.getprofile()),
        "dispatcher": (
            str(torch._C._dispatch_tls_local_include_set()),
            str(torch._C._dispatch_tls_local_exclude_set()),
            torch._C._len_torch_dispatch_stack(),
            torch.is_grad_enabled(),
            torch._C._is_multithreading_enabled(),
        ),
        "switches": (
            torch.backends.mha.get_fastpath_enabled(),
            torch.backends.cudnn.allow_tf32,
            torch._C._get_graph_executor_optimize(),
            list(warnings.filters),
            logging.root.manager.disable,
        ),
        "generators": (torch.get_rng_state().tolist(), random.getstate()),
        "weights": {name: x.tolist() for name, x in model.state_dict().items()},
        "attributes": (model.is_merged, [x.training for x in model.modules()], repr(model.log)),
        "gradient": id(model.layer.bias.grad),
        "files": sorted(os.listdir()),
        "children": Path(f"/proc/self/task/{threading.get_native_id()}/children").read_text(),
        "turn": repr(symport._patching.turn),
    }


def export(model):
    symport.export(model, X, "model.onnx", dynamic_axes={"x": [0]})


def by_signals(model, seconds):
    """A second one follows, as from a key that is held down."""
    is_armed = True

    def interrupt(_, frame):
        while frame and frame.f_code is not export.__code__:
            frame = frame.f_back
        if is_armed and frame:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.002)
    try:
        export(model)
    finally:
        is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def by_steps(model, last):
    """Raises at the start of that line of Python. Without one, it counts them."""
    count = 0

    def step(*_):
        nonlocal count
        if (count := count + 1) == last:
            raise KeyboardInterrupt
        return step

    sys.settrace(step)
    try:
        export(model)
    finally:
        sys.settrace(None)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("interrupted", [by_signals, by_steps])
def test_nothing_is_left_changed(interrupted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, chance = Restless(), random.Random(0)
    model.layer.bias.grad = torch.ones(4)
    export(model)
    start = time.monotonic()
    export(model)
    length = time.monotonic() - start if interrupted is by_signals else by_steps(model, None)
    before, errors = state_of(model), []
    for _ in range(50 * COUNT):
        moment = chance.uniform(1e-4, length)
        try:
            interrupted(model, moment if interrupted is by_signals else int(moment))
        except KeyboardInterrupt as error:
            errors.append(error)  # its frames stay alive, so no finalizer helps out
        assert state_of(model) == before
        if len(errors) == COUNT:
            break
    assert len(errors) == COUNT
    errors.clear()
    assert state_of(model) == before
    assert symport.export(model, X)(X)[0].allclose(model.eval()(X), atol=1e-5)


def test_a_child_that_is_slow_to_end_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, wait = Restless(), os.waitpid
    before = state_of(model)["children"]

    def slow_wait(*args):
        signal.raise_signal(signal.SIGALRM)
        return wait(*args)

    monkeypatch.setattr(os, "waitpid", slow_wait)
    with pytest.raises(KeyboardInterrupt):
        by_signals(model, 1000)
    assert state_of(model)["children"] == before


_library = torch.library.Library("aten", "FRAGMENT")


def test_a_signal_waits_while_pytorch_traces_a_decomposition():
    steps = []

    def decomposition(x):
        if torch.fx._symbolic_trace.is_fx_symbolic_tracing():
            signal.raise_signal(signal.SIGINT)
            steps.append("went on")
        return x.sin()

    _library.define("_test_interrupted(Tensor x) -> Tensor")
    _library.impl("_test_interrupted", decomposition, "CompositeImplicitAutograd")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            symport.export(lambda x: torch.ops.aten._test_interrupted(x), X)
        assert steps and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
