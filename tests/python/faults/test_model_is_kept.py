"""Whatever forward and train() change in a model is put back, at any size and depth."""

import array
import collections
import contextlib
import copy
import dataclasses
import functools
import io
import queue
import random
import threading
import types

import numpy as np
import pytest
import symport
import torch
from torch import nn

X = torch.linspace(-1, 1, 12).reshape(3, 4)
ROWS = {"x": [0]}


class Holder(nn.Module):
    """Does something to what it holds on each call."""

    def __init__(self, held, change):
        super().__init__()
        self.held, self.change = held, change

    def forward(self, x):
        self.change(self.held, x)
        return x * 2


class Merging(nn.Linear):
    is_merged = False

    def __init__(self):
        super().__init__(4, 4)
        self.adapter = nn.Parameter(torch.randn(4, 4) * 100)

    def train(self, mode=True):
        if mode == self.is_merged:
            self.weight.data += -self.adapter.data if mode else self.adapter.data
            self.is_merged = not mode
            self.adapter.requires_grad_(mode)
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.is_merged else x @ self.adapter.T)


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda x: net(x)])
def test_what_train_did_is_undone_to_the_bit_and_saved_all_the_same(wrap):
    net = Merging()
    weight = net.weight.detach().clone()
    exported = symport.export(wrap(net), X)
    torch.testing.assert_close(exported(X)[0], net(X), rtol=1e-4, atol=1e-3)
    assert net.training and not net.is_merged and net.adapter.requires_grad
    assert torch.equal(net.weight, weight)


class Overwrite(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        torch.from_dlpack(torch.utils.dlpack.to_dlpack(tensor)).fill_(7)
        return tensor.new_zeros(())


WRITES = {
    "slice": lambda t: t[5:9].fill_(7),
    "data": lambda t: t.data.add_(1),
    "out": lambda t: torch.ones(t.shape, out=t.detach()),
    "list": lambda t: torch._foreach_add_([t], 1),
    "numpy": lambda t: t.detach().numpy().fill(7),
    "function": Overwrite.apply,
    "other memory": lambda t: setattr(t, "data", torch.ones(3, dtype=torch.float64)),
    "resize": lambda t: t.resize_(len(t) * 2).fill_(7),
}


@pytest.mark.parametrize("way", WRITES)
def test_a_large_tensor_that_one_size_writes_is_put_back(way):
    held = torch.zeros(300_000)
    model = Holder([held], lambda held, x: len(x) == 1 and WRITES[way](held[0]) is None)
    with contextlib.suppress(symport.ExportError):
        symport.export(model, X, io.BytesIO(), dynamic_axes=ROWS, verify_inputs=[X[:1]])
    torch.testing.assert_close(held, torch.zeros(300_000), rtol=0, atol=0)


def test_a_backward_pass_may_still_follow_a_forward_that_wrote_and_raised():
    layer = nn.Linear(4, 4)
    weight, loss = layer.weight.detach().clone(), layer(X.clone().requires_grad_()).sum()
    with pytest.raises(ZeroDivisionError):
        symport.export(Holder(layer, lambda held, x: (held.weight.mul_(2), 1 / 0)), X)
    loss.backward()
    assert torch.equal(layer.weight, weight)


@dataclasses.dataclass(slots=True)
class Slotted:
    calls: int = 0


def count(held, _):
    held.calls += 1


CONTAINERS = {
    "deque": (collections.deque([1], 3), lambda held, x: held.append(x)),
    "set": ({1}, lambda held, x: held.add(2)),
    "defaultdict": (collections.defaultdict(list), lambda held, x: held["a"].append(x)),
    "order": (collections.OrderedDict(a=1, b=2), lambda held, x: held.move_to_end("a")),
    "nested": (({"a": [[]]},), lambda held, x: held[0]["a"][0].append(x)),
    "object": (types.SimpleNamespace(calls=0), count),
    "slots": (Slotted(), count),
    "array": (np.zeros(3), lambda held, x: held.__setitem__(0, held[0] + 1)),
    "bytes": (array.array("i", [1]), lambda held, x: held.__setitem__(0, 2)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_log_in_any_container_exports_and_is_put_back(kind):
    held, change = CONTAINERS[kind]
    before = repr(held)
    exported = symport.export(Holder(held, change), X, dynamic_axes=ROWS)
    assert repr(held) == before and torch.equal(exported(X)[0], X * 2)


@pytest.mark.parametrize(
    ("held", "step"),
    [
        (Slotted(), lambda held: count(held, 0) or held.calls),
        (types.SimpleNamespace(calls=0), lambda held: count(held, 0) or held.calls),
        (collections.deque(), lambda held: held.append(1) or len(held)),
        (np.zeros(1), lambda held: held.__setitem__(0, held[0] + 1) or held[0]),
    ],
)
def test_state_at_depth_that_a_much_later_call_reads_is_refused(held, step):
    class Warming(Holder):
        def forward(self, x):
            return x * 2 if step(self.held["deep"]) > 100 else x

    before = repr(held)
    with pytest.raises(symport.ExportError, match=r"forward assigns 'held\.deep"):
        symport.export(Warming({"deep": held}, None), X)
    assert repr(held) == before


def test_an_object_that_is_called_and_an_argument_are_put_back():
    class Pipeline:
        calls = 0

        def __call__(self, x, notes):
            self.calls += 1
            notes.seen = True
            return x + 1

    pipeline, notes = Pipeline(), types.SimpleNamespace(name="a")
    symport.export(pipeline, (X, notes))
    assert (vars(pipeline), vars(notes)) == ({}, {"name": "a"})


def test_a_scripted_modules_attributes_are_put_back():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x + 1

    model = torch.jit.script(Counting())
    with contextlib.suppress(symport.ExportError):
        symport.export(model, X)
    assert model.calls == 0 and model.training


def test_a_queue_keeps_what_another_thread_put_in_it():
    jobs, is_first = queue.Queue(), iter([True])

    def once(held, _):
        if next(is_first, False):
            (thread := threading.Thread(target=held.put, args=["job"])).start()
            thread.join()

    symport.export(Holder(jobs, once), X)
    assert jobs.get_nowait() == "job"


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (torch.Generator(), lambda held, _=0: torch.rand((), generator=held).item()),
        (random.Random(1), lambda held, _=0: held.random()),
        (np.random.default_rng(1), lambda held, _=0: held.random()),
        (np.random.RandomState(1), lambda held, _=0: held.randn()),
    ],
)
def test_the_models_generators_do_not_advance(generator, draw):
    twin = copy.deepcopy(generator)
    with contextlib.suppress(symport.ExportError):
        symport.export(Holder([generator], lambda held, _: draw(held[0])), X)
    assert draw(generator) == draw(twin)


def test_lazy_layers_stay_lazy_and_their_next_call_gives_the_files_weights():
    net = nn.Sequential(nn.LazyLinear(5), nn.LazyBatchNorm1d(), nn.LazyLinear(2))
    exported = symport.export(net, X, dynamic_axes={"input": [0]})
    assert type(net[0]) is nn.LazyLinear and nn.parameter.is_lazy(net[1].running_mean)
    assert "0.bias" in [x.name for x in exported.model_proto.graph.initializer]
    torch.testing.assert_close(net.eval()(X), exported(X)[0])
    assert (type(net[0]), net[0].in_features) == (nn.Linear, 4)


def test_a_module_outside_the_model_is_exported_in_the_mode_that_is_asked_for():
    layers = {"noise": nn.Dropout()}
    for model in (lambda x: layers["noise"](x) + 1, Holder(None, None)):
        if isinstance(model, Holder):
            model.held, model.forward = [layers["noise"]], lambda x: layers["noise"].forward(x) + 1
        assert torch.equal(symport.export(model, X)(X)[0], X + 1) and layers["noise"].training


def test_a_module_that_forward_makes_keeps_its_mode():
    ones = torch.ones(200)
    assert symport.export(lambda x: nn.Dropout()(x), ones)(ones)[0].min() == 0


def test_switches_that_forward_sets_are_put_back():
    def model(x):
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        with torch.backends.cudnn.flags(enabled=False):
            return x + 1

    symport.export(model, X)
    assert not torch.backends.cudnn.benchmark and torch.is_grad_enabled()


def test_precisions_are_full_in_an_export_and_still_inherited_after_it():
    backends, seen = torch.backends, set()
    switches = [backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]

    def model(x):
        seen.update(switch.fp32_precision for switch in switches)
        return x + 1

    with backends.flags(fp32_precision="tf32"):
        symport.export(model, X)
        assert seen == {"ieee"} and {x.fp32_precision for x in switches} == {"tf32"}
    assert {x.fp32_precision for x in switches} == {"none"}


def test_another_thread_draws_the_numbers_that_it_would_without_an_export():
    def seed():
        torch.manual_seed(3), random.seed(3), np.random.seed(3)

    def draw(early=(random.random, np.random.randn)):
        return (
            torch.rand(()).item(),
            random.randint(0, 999),
            np.random.rand(),
            *(x() for x in early),
        )

    turns, drawn = queue.Queue(), []

    def work():
        while turns.get():
            drawn.append(draw())
            turns.task_done()

    def model(x):
        turns.put(True)
        turns.join()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            fixed = torch.rand(4)
        return nn.functional.dropout(x) + torch.randperm(4) + fixed + random.random()

    seed()
    (thread := threading.Thread(target=work)).start()
    try:
        symport.export(model, X)
    finally:
        turns.put(False)
        thread.join()
    drawn.append(draw())
    seed()
    assert len(drawn) > 2 and drawn == [draw() for _ in drawn]


@pytest.mark.parametrize("draw", [random.random, np.random.randn])
def test_a_draw_by_an_earlier_reference_is_refused_beside_other_threads_too(draw):
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        with pytest.raises(symport.ExportError, match="draws random numbers"):
            symport.export(lambda x: x if draw() < 9 else -x, X)
    finally:
        done.set()


def test_an_array_is_no_argument_but_may_be_bound_to_the_model():
    def model(x, table):
        return x + torch.from_numpy(table["rows"][0])

    table = {"rows": [np.arange(4, dtype="float32")]}
    with pytest.raises(symport.ExportError, match=r"'table_rows_0' is a NumPy.*from_numpy"):
        symport.export(model, (X, table))
    assert symport.export(functools.partial(model, table=table), X)(X)[0].equal(model(X, table))
