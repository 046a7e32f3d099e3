"""Scripted, traced and loaded modules as the model, or as a part of it."""

import io
from typing import NamedTuple

import pytest
import symport
import torch
from support import Fn, check, export, floats, ints, op_types, run, stock_session
from torch import Tensor, nn
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)

X = floats("n", "t", 4)


def reloaded(module):
    torch.jit.save(module, file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


def session(proto):
    return symport.session(proto.SerializeToString())


def returns_early(x):
    if x.sum() > 1:
        return x.sin()
    if x.size(1) > 6:
        return x * 2
    return x.cos()


def returns_from_a_loop(x):
    for t in range(x.size(1)):
        if x[:, t].max() > 1.5:
            return x[:, t]
    return x.mean(1)


def breaks_and_continues(x):
    total = torch.zeros_like(x[:, 0])
    for t in range(x.size(1)):
        if t % 3 == 1:
            continue
        total = total + x[:, t]
        if total.abs().max() > 3:
            break
    return total


def halves(x):
    steps = 0
    while bool(x.abs().max() > 0.5):
        x, steps = x / 2, steps + 1
    return x * steps


def appends_late(x):
    kept = []
    for t in range(x.size(1)):
        if t % 2 == 1:
            kept.append(x[:, t])
    return torch.stack(kept, 1)


def writes_in_a_loop(x):
    out = torch.zeros_like(x)
    for t in range(1, x.size(1)):
        out[:, t] = out[:, t - 1] * 0.5 + x[:, t]
        out[:, t, :2] *= 2
    return out


def writes_in_a_branch(x):
    y = x.clone()
    first = y[0]
    if x.mean() > 0:
        y.add_(1)
    else:
        first.mul_(3)
    return y, first


def starts_from_none(x):
    state: Tensor | None = None
    for t in range(x.size(1)):
        state = x[:, t] if state is None else (state + x[:, t]).tanh()
    assert state is not None
    return state


def grows_from_empty(x):
    out = torch.empty(0)
    for t in range(x.size(1)):
        out = torch.cat([out, x[:, t] * t])
    return out


def nests_loops(x):
    total = 0.0
    for row in x:
        for step in row.unbind(0):
            total += float(step[0])
    return x + total


def edits_lists(x):
    steps = list(x.unbind(1))
    steps.reverse()
    last = steps.pop()
    steps += [last * 2]
    steps[0] = steps[0] + len(steps)
    return torch.stack(steps[1:] + steps[:1])


def uses_a_dict(x):
    parts = {"a": x.sin()}
    parts["b"] = x * 2
    for key in parts.keys():  # noqa: SIM118
        parts[key] = parts[key] + len(key)
    return {"sum": parts["a"] + parts.get("c", x), "b": parts["b"]}


def changes_shape_in_place(x):
    y = x * 2
    y.unsqueeze_(0)
    with torch.no_grad():
        return y.transpose(0, 1).reshape(list(x.shape)[:-1] + [2, 2])  # noqa: RUF005


def checks_its_input(x):
    if x.dim() != 3:
        raise ValueError(f"it has {x.dim()} axes")
    assert x.size(0) < 100, "too many rows"
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def raises_after_a_write(x):
    y = x.clone()
    if x.sum() > 0:
        y.add_(1)
        if x.max() > 50:
            y.mul_(7)
            raise ValueError("too large")
        y = y * 2
    elif x.min() < -50:
        if x.max() > 0:
            raise ValueError("too wide")
        raise ValueError("too small")
    return y


def raises_unless_it_returns(x):
    for t in range(x.size(1)):
        assert t < 100, f"step {t}"
        if x[:, t].max() > -2:
            return x[:, t]
    raise ValueError("every step is too small")


def raises_in_any_step(x):
    y = x * 2
    for _ in range(100, x.size(1)):
        y = y + 1
        raise ValueError("too long")
    while bool(y.max() > 50):
        y.add_(1)
        raise ValueError("too large")
    return y


def walks_levels_of_several_sizes(x):
    levels = [x, x[:, :, :2], x[:, :, :1]]
    sums = {str(i): level.sum(2) for i, level in enumerate(levels)}
    return sums["0"] * sums["2"]


def unpacks_an_edited_list(x):
    items = [x + 1, x * 2]
    items.reverse()
    first, second = items
    first.add_(1)
    return first - second


class Pair(NamedTuple):
    total: Tensor
    steps: int


def carries_a_tuple(x):
    pair = Pair(x[:, 0], 1)
    for t in range(x.size(1)):
        pair = Pair(pair.total + x[:, t], pair.steps + t)
    return pair.total / pair.steps


@torch.jit.script
class Box:
    def __init__(self, held: Tensor):
        self.held = held

    def scale(self, factor: float):
        self.held = self.held * factor


def uses_an_object(x):
    box = Box(x + 1)
    box.scale(3.0)
    return box.held


@pytest.mark.parametrize(
    "function",
    [
        returns_early,
        returns_from_a_loop,
        breaks_and_continues,
        halves,
        appends_late,
        writes_in_a_loop,
        writes_in_a_branch,
        starts_from_none,
        grows_from_empty,
        nests_loops,
        edits_lists,
        uses_a_dict,
        changes_shape_in_place,
        checks_its_input,
        raises_after_a_write,
        raises_unless_it_returns,
        raises_in_any_step,
        walks_levels_of_several_sizes,
        unpacks_an_edited_list,
        carries_a_tuple,
        uses_an_object,
    ],
)
def test_scripted_function(function):
    scripted = torch.jit.script(function)
    runtime = stock_session(check(scripted, X, custom_ops="forbid"))
    for shift in (-2, 2):
        x = torch.randn(2, 7, 4) + shift
        wanted = torch.utils._pytree.tree_leaves(function(x))
        torch.testing.assert_close(run(runtime, x), wanted)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(True)]
        )
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.register_buffer("shift", torch.randn(4))
        self.scales = [0.5, 2.0]
        self.mode = "sum"

    def forward(self, x):
        y = x.transpose(1, 2)
        for layer in self.layers:
            y = layer(y)
        y = self.encoder(self.lstm(y.transpose(1, 2) + self.shift)[0])
        y[:, :, 0] += self.scales[1]
        return y.sum(1) if self.mode == "sum" else y.mean(1)


@pytest.mark.parametrize("how", ["scripted", "traced", "frozen"])
def test_loaded_module(how):
    model = Network().eval()
    example = torch.randn(2, 6, 4)
    module = symport.trace(model, example) if how == "traced" else torch.jit.script(model)
    proto = check(reloaded(torch.jit.freeze(module) if how == "frozen" else module), X)
    assert not {"If", "Loop"} & set(op_types(proto))
    assert how == "frozen" or "shift" in {weight.name for weight in proto.graph.initializer}


def test_attention_that_asks_whether_its_arguments_are_one_tensor():
    layer = nn.TransformerDecoderLayer(4, 2, 8, batch_first=True)
    check(torch.jit.script(layer.eval()), X, floats("n", "h", 4))


def test_scripted_parts_of_an_eager_model():
    @torch.jit.script_if_tracing
    def repeat(x, times: int):
        for _ in range(times):
            x = x.sin() + 1
        return x

    @torch.jit.script
    def count(x) -> int:
        return x.size(1) * 2

    @torch.jit.script
    def either(x, y):
        return x if x.sum() > 0 else y

    def model(x):
        y = x.abs()
        return repeat(x, x.size(1)), x.reshape(-1, count(x)), either(x, y) + x * y

    check(model, X)


def test_scripted_condition_that_python_branches_on():
    @torch.jit.script
    def is_large(x) -> bool:
        return bool(x.max() > 50)

    runtime = stock_session(check(lambda x: x * 0 if is_large(x) else x + 1, X))
    assert not run(runtime, torch.full((1, 2, 4), 60.0))[0].any()


def test_custom_operators(native):
    def cell(x):
        state = torch.zeros_like(x[:, 0])
        for t in range(x.size(1)):
            state = torch.ops.native.swish(state + x[:, t], 1.5)
        return state

    def opaque(x):
        return torch.ops.native.softsign(x, 2.0), torch.ops.native.softsign(x, float(x.size(0)))

    check(torch.jit.script(cell), X, custom_ops="forbid")
    with pytest.warns(symport.ExportWarning, match="native::softsign"):
        check(torch.jit.script(opaque), X, open_session=session)


def test_python_functions_in_a_traced_module(native):
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return native.swish(x, 2.0)

    x = torch.randn(2, 6, 4)
    check(torch.jit.trace(Fn(Swish.apply), x), X, custom_ops="forbid")
    softsign = symport.opaque(native.softsign)
    with pytest.warns(symport.ExportWarning):
        check(reloaded(symport.trace(lambda x: softsign(x, 2.0), x)), X, open_session=session)


def test_random_numbers_are_no_mismatch():
    def noisy(x):
        return x + torch.rand_like(x)

    proto = export(torch.jit.script(noisy), X)
    noise = run(stock_session(proto), torch.zeros(9, 9, 4))[0]
    assert noise.min() >= 0 and noise.max() < 1 and noise.std() > 0.2


def test_state_is_refused_and_left_as_it_was():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total += x.sum((0, 1))
            return x + self.total

    counter, total = torch.jit.script(Counter()), torch.jit.script(Total())
    with pytest.raises(symport.ExportError, match=r"test_scripted.py:\d+.*'calls'"):
        export(counter, X)
    with pytest.raises(symport.ExportError, match="total"):
        export(total, X)
    assert counter.calls == 0 and not total.total.any()
    assert len(export(total, X, state="io").graph.output) == 2


def test_list_of_numbers_that_grows_is_refused():
    def lengths(x):
        found: list[int] = []
        for t in range(x.size(0)):
            found.append(int(x[t]))
        return torch.tensor(found)

    with pytest.raises(symport.UnsupportedError, match=r"test_scripted.py:\d+.*length of a list"):
        export(torch.jit.script(lengths), ints("n"))


def test_forward_may_call_its_module_by_any_name():
    class Doubling(nn.Module):
        def forward(this, x):
            return x * 2

    exported = symport.export(torch.jit.script(Doubling()), torch.ones(2))
    assert [port.name for port in exported.model_proto.graph.input] == ["x"]
    torch.testing.assert_close(exported(torch.ones(2)), (torch.full((2,), 2.0),))
