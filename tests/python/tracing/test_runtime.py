"""The written file is run in ONNX Runtime, made steadier where that disagrees, and else refused."""

import io
import math
import os
import re
import signal

import onnx
import pytest
import symport
import torch
from support import Fn, floats, op_types, run, stock_session
from symport._exporting import runtime_check
from torch import nn

BATCH = {"input_names": ["in0"], "dynamic_axes": {"in0": {0: "batch"}}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def exported(model, *args, **options):
    report = symport.export(
        model, args, file := io.BytesIO(), **{"input_names": ["in0"], **options}
    )
    return report, onnx.load_from_string(file.getvalue())


@pytest.fixture
def runtime_does(monkeypatch):
    """Changes what the runtime gives, as `change(feed, outputs)` says."""

    def install(change):
        plain = runtime_check.run_session
        monkeypatch.setattr(runtime_check, "run_session", lambda s, x: change(x, plain(s, x)))

    return install


def is_empty(feed):
    return any(tensor.numel() == 0 for tensor in feed.values())


def test_the_runtime_is_asked_by_default():
    report, _ = exported(nn.Linear(4, 2), torch.randn(3, 4), **BATCH)
    assert report.is_verified and re.match(r"ONNX Runtime \S+ agrees on 4 inputs", report.runtime)
    assert report.tolerance.startswith("0.0005 of each value, plus 0.0001")
    assert not exported(nn.Linear(4, 2), torch.randn(3, 4), verify=False)[0].is_verified


def test_the_file_that_is_run_is_the_one_that_is_put_in_place(tmp_path, monkeypatch):
    seen, plain = [], runtime_check._in_a_child

    def noted(opening, *rest):
        seen.append((os.stat(opening.file).st_ino, (tmp_path / "m.onnx").read_bytes()))
        return plain(opening, *rest)

    monkeypatch.setattr(runtime_check, "_in_a_child", noted)
    (tmp_path / "m.onnx").write_bytes(b"old")
    symport.export(nn.Linear(4, 2), torch.randn(3, 4), tmp_path / "m.onnx")
    assert seen == [((tmp_path / "m.onnx").stat().st_ino, b"old")]


def test_only_the_node_that_the_runtime_gets_wrong_is_made_steadier():
    first, second = nn.LayerNorm(64), nn.LayerNorm(64)
    model = Fn(lambda x: second(first(x).tanh()), first, second)
    report, proto = exported(model, torch.randn(3, 64) + 1000, **BATCH)
    assert report.is_verified and len(report.repairs) == 1
    assert re.match(r"LayerNormalization at .*test_runtime\.py", report.repairs[0])
    x = torch.randn(5, 64) + 2000
    torch.testing.assert_close(run(stock_session(proto), x)[0], model(x), rtol=0, atol=2e-3)
    plain = exported(model, torch.randn(3, 64), **BATCH)[1]
    assert op_types(plain) == ["LayerNormalization", "Tanh", "LayerNormalization"]


def test_a_random_output_exempts_no_other_number():
    norm = nn.LayerNorm(64)
    model = Fn(lambda x: norm(x) + torch.rand_like(x) * 1e-4, norm)
    x = torch.randn(3, 64) + 1000
    report, proto = exported(model, x)
    assert report.is_verified
    torch.testing.assert_close(run(stock_session(proto), x)[0], norm(x), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda _, y: [y[0] + 1], "differs from PyTorch on the example: output 0 is off by 1"),
        (lambda *_: os.abort(), r"fails on the example: it ends its process \(Aborted\)"),
        (lambda *_: 1 / 0, "raises on the example: division by zero"),
    ],
)
def test_a_fault_that_no_form_mends_is_refused(fault, words, runtime_does, tmp_path):
    runtime_does(fault)
    (path := tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(symport.MismatchError, match=words) as caught:
        symport.export(lambda x: x.sin().cos(), torch.randn(3), path)
    assert re.search(r"diverges is Sin, from aten::sin at .*test_runtime\.py", str(caught.value))
    assert os.listdir(tmp_path) == ["m.onnx"] and path.read_bytes() == b"old"


def test_a_file_that_is_wrong_only_on_an_empty_input_raises_there(runtime_does):
    runtime_does(lambda feed, y: [y[0] + 1] if is_empty(feed) else y)
    with pytest.warns(symport.ExportWarning, match="batch >= 1"):
        report, proto = exported(lambda x: x.sum(0), torch.randn(3, 4), **BATCH)
    assert report.is_verified and "batch=0" not in dict(report.verified)
    with pytest.raises(Exception, match="batch >= 1"):
        run(stock_session(proto), torch.ones(0, 4))


def test_a_size_at_which_the_runtime_raises_is_not_called_verified(runtime_does):
    runtime_does(lambda feed, y: 1 / 0 if is_empty(feed) else y)
    report, _ = exported(torch.relu, torch.randn(3, 4), **BATCH)
    assert "batch=1" in dict(report.verified) and "batch=0" not in dict(report.verified)
    assert report.notes == ["the file raises at batch=0, which PyTorch takes"]


def assert_not_verified(report, words):
    assert not report.is_verified and not report.verified
    assert re.search(f"^Not verified: .*{words}", str(report), re.MULTILINE)


def test_a_file_that_is_too_large_for_memory_is_written_and_not_verified(monkeypatch):
    monkeypatch.setattr(runtime_check, "free_memory", lambda: 100)
    with pytest.warns(symport.ExportWarning, match="of memory"):
        report, proto = exported(nn.Linear(8, 8), torch.randn(3, 8))
    assert_not_verified(report, "of memory")
    assert op_types(proto) == ["Gemm"]


def test_a_runtime_that_is_killed_has_verified_nothing(runtime_does):
    runtime_does(lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.warns(symport.ExportWarning, match="killed"):
        assert_not_verified(exported(torch.relu, torch.randn(3))[0], "killed")


def test_another_vendors_node_is_not_verified():
    class Mish(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: nn.functional.mish(x))
        symbolic = staticmethod(lambda g, x: g.op("vendor::Mish", x))

    with pytest.warns(symport.ExportWarning, match="custom nodes"):
        report, _ = exported(Fn(Mish.apply), torch.randn(3))
    assert_not_verified(report, "does not know vendor::Mish")


@pytest.mark.parametrize("model", [lambda x: x[x > 100], lambda x: (x - 100).sqrt()])
def test_outputs_without_a_number_verify_nothing(model):
    assert_not_verified(exported(model, torch.randn(3))[0], "no number could be compared")


def test_a_page_that_cannot_be_written_leaves_the_old_file(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(OSError):
        symport.export(torch.relu, torch.randn(3), path, report="/dev/full")
    assert os.listdir(tmp_path) == ["m.onnx"] and path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("model", "name"), [("m.onnx", "m.onnx"), ("m.onnx", "m.onnx.data"), ("m.data", "m.data")]
)
def test_the_page_may_not_take_the_place_of_the_model(model, name, tmp_path):
    with pytest.raises(symport.ExportError, match="report"):
        symport.export(torch.relu, torch.randn(3), tmp_path / model, report=tmp_path / name)


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_a_wide_unsigned_input_may_have_a_dynamic_axis(dtype):
    report, proto = exported(
        lambda x: x.float() / 2, torch.tensor([0, 1, 2, 3], dtype=dtype), **BATCH
    )
    assert "batch=1" in dict(report.verified)
    assert run(stock_session(proto), torch.tensor([5], dtype=dtype))[0].tolist() == [2.5]


def test_infinities_must_be_in_the_same_places(runtime_does):
    runtime_does(lambda _, y: [y[0].nan_to_num(neginf=-3e38)])
    with pytest.raises(symport.MismatchError, match="infinity"):
        exported(lambda x: x.masked_fill(x < 0, -math.inf), floats(8).tensor({}))


def test_a_fault_on_a_large_input_is_located_as_on_a_small_one():
    class Tanh(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.tanh())
        symbolic = staticmethod(lambda g, x: g.op("Softsign", x))

    x = torch.randn(1024, 1024)
    assert exported(torch.tanh, x)[0].is_verified
    with pytest.raises(symport.MismatchError, match=r"first node that diverges is \S*Tanh at"):
        exported(Fn(Tanh.apply), x)
