"""Operators without a symbolic: PyTorch's decompositions, and then the custom node."""

import io
import subprocess
import sys

import pytest
import symport
import torch
from support import bools, check, export, floats, ints, op_types, row, run, stock_session, table

aten = torch.ops.aten
_library = torch.library.Library("aten", "FRAGMENT")


def composite(schema):
    """Defines an ATen operator that symport cannot know, by its decomposition."""

    def define(function):
        _library.define(f"_test_{function.__name__}{schema}")
        _library.impl(f"_test_{function.__name__}", function, "CompositeImplicitAutograd")
        return getattr(aten, f"_test_{function.__name__}")

    return define


@composite("(Tensor x, float by=0.5, *, ScalarType? dtype=None) -> Tensor")
def sized(x, by=0.5, *, dtype=None):
    n, t = x.shape
    ramp = torch.arange(n * t).reshape(n, t) / (t + 1) ** 0.5
    return (x * by + ramp)[:, : torch.sym_max(t // 2, 3)].to(dtype)


@composite("(Tensor x) -> Tensor")
def written(x):
    y = torch.zeros_like(x)
    y[:, 1:].add_(x[:, :-1])
    return torch.mul(y, torch.tensor(2.0), out=y)


@composite("(Tensor(a!) x) -> Tensor(a!)")
def only_in_place_(x):
    return x.mul_(3).tanh_()


@composite("(Tensor[] parts) -> (Tensor, Tensor[])")
def listed(parts):
    return torch.cat(parts), [part.amax(0) for part in parts]


@composite("(Tensor x, Tensor keep) -> Tensor")
def chosen(x, keep):
    rows = x[keep]
    return rows.reshape(rows.shape[0] * 2, 2) + rows.shape[0]


@composite("(Tensor x) -> Tensor")
def by_references(x):
    return torch._refs.var_mean(x, 1, keepdim=True)[0] + torch._refs.flip(x, [1])


@composite("(Tensor x) -> Tensor")
def branching(x):
    return x + 1 if x.shape[0] > 2 else x - 1


@composite("(Tensor x) -> Tensor")
def unrolled(x):
    return sum(x[i] * i for i in range(x.shape[0]))


test_decomposed = table(
    row("table", lambda b, x, w: aten._addmm_activation(b, x, w), floats(4), floats("n", "t"),
        floats("t", 4)),
    row("composite", lambda x: torch.norm_except_dim(x, 2, 1), floats(2, 4, 3), opsets=[20]),
    row("scatter", lambda g, i: aten.cummaxmin_backward(g, g, i, 1), floats("n", "t"),
        ints("n", "t", high="t"), opsets=[20]),
    row("sizes", lambda x: sized(x, dtype=torch.float64), floats("n", "t"), opsets=[11, 20]),
    row("writes", written, floats("n", "t"), opsets=[20]),
    row("in_place", lambda x: only_in_place_(x + 1), floats("n", 2), opsets=[20]),
    row("lists", lambda a, b: listed([a, b]), floats("n", 2), floats("t", 2), opsets=[20]),
    row("data_sizes", chosen, floats("t", 4), bools("t"), opsets=[20]),
    row("data_sized_input", lambda x, k: written(x[k]), floats("t", 4), bools("t"), opsets=[20]),
    row("primitives", by_references, floats("n", "t"), opsets=[20]),
    row("static_loop", unrolled, floats(3, "t"), opsets=[20]),
)  # fmt: skip


def test_an_example_of_size_one_stays_dynamic():
    sizes = [{"n": 1, "t": 1}, {"n": 4, "t": 3}]
    check(by_references, floats("n", 5), sizes=sizes, custom_ops="forbid")


def test_a_branch_on_a_size_becomes_a_check():
    with pytest.warns(symport.ExportWarning, match="n > 2"):
        session = stock_session(export(branching, floats("n"), custom_ops="forbid"))
    assert run(session, torch.zeros(7))[0].tolist() == [1] * 7
    with pytest.raises(Exception, match="n > 2"):
        run(session, torch.zeros(2))


def test_a_decomposition_that_fixes_a_dynamic_size_is_rejected():
    with pytest.raises(symport.UnsupportedError, match="only one value of the dynamic size 'n'"):
        export(unrolled, floats("n", 2), custom_ops="forbid")


def test_equal_calls_are_decomposed_once(monkeypatch):
    from symport._fallback import decompositions

    calls, original = [], decompositions.decompose
    monkeypatch.setattr(decompositions, "decompose", lambda *a: calls.append(a) or original(*a))
    check(lambda x: written(written(x)), floats("n", "t"))
    assert len(calls) == 1


def test_an_ordinary_export_imports_no_compiler():
    script = (
        "import io, sys, torch, symport\n"
        "symport.export(torch.nn.Linear(2, 2), torch.ones(1, 2), io.BytesIO())\n"
        "print([m for m in ('symport._fallback', 'torch._dynamo') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def eigenvalues(x):
    return torch.linalg.eigvals(x + x.mT).real.sort().values


def orthogonal(x):
    return torch.linalg.svd(x + 3 * torch.eye(3))


def projection(x):
    q, r = torch.linalg.qr(x)
    return q @ q.mT, r.abs()


@pytest.mark.parametrize(
    ("model", "name"),
    [(eigenvalues, "linalg_eigvals"), (orthogonal, "linalg_svd"), (projection, "linalg_qr")],
)
def test_the_last_resort_is_a_custom_node_that_runs(model, name):
    def open_session(proto):
        return symport.session(proto.SerializeToString())

    with pytest.warns(symport.ExportWarning, match=f"aten::{name} at .*test_decompositions.py"):
        proto = check(model, floats("n", 3, 3), open_session=open_session, tolerance=1e-3)
    assert [node.domain for node in proto.graph.node if node.domain] == ["ai.symport"]
    assert "Loop" not in op_types(proto)


def test_the_last_resort_is_reported_and_can_be_forbidden(tmp_path):
    with pytest.warns(symport.ExportWarning):
        report = symport.export(orthogonal, torch.randn(3, 3), io.BytesIO())
    assert ["aten::linalg_svd" in line for line in report.custom_nodes] == [True]
    with pytest.raises(symport.UnsupportedError, match=r'linalg_svd at .*custom_ops="forbid"'):
        symport.export(orthogonal, torch.randn(3, 3), tmp_path / "m.onnx", custom_ops="forbid")
    assert not list(tmp_path.iterdir())
