"""Models on a GPU. Each file runs on the host, and is held to eager on the GPU.

Where PyTorch has no CUDA, test_device.py runs these on a simulated one.
"""

import importlib
import io
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import support
import symport
import torch
from _symport_entry import command
from custom_support import check_custom, check_standard, custom_ops, expects_custom_nodes, function
from support import Fn, floats, ints
from symport.testing import assert_exports
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
not_simulated = pytest.mark.skipif(not torch.version.cuda, reason="the simulated GPU lacks this")

ROWS = floats("n", 8).map(torch.Tensor.cuda)
STEPS = floats("n", "t", 16).map(torch.Tensor.cuda)
IMAGE = floats("n", 4, "h", "w").map(torch.Tensor.cuda)
IDS = ints("n", "t").map(torch.Tensor.cuda)


@pytest.fixture(autouse=True)
def exact_and_still_usable():
    torch.manual_seed(0)
    with symport._C.Scope(symport._C.match_host):
        yield
    assert torch.ones(2, device="cuda").sum().item() == 2


@pytest.fixture(scope="module")
def kernels():
    if torch.version.cuda:
        pytest.importorskip("triton")
    return importlib.import_module("device.cuda_kernels")


def convolutions():
    return nn.Sequential(nn.Conv2d(4, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 8, 3))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)


def test_the_file_is_the_one_that_the_host_gives():
    model = nn.Sequential(convolutions(), nn.Flatten(2), nn.AdaptiveAvgPool1d(1))
    on_host = support.export(model, floats("n", 4, "h", "w"))
    assert check_standard(model.cuda(), IMAGE).graph == on_host.graph


def test_channels_last():
    last = {"memory_format": torch.channels_last}
    check_standard(convolutions().to("cuda", **last), IMAGE.map(lambda x: x.contiguous(**last)))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_weights_that_share_one_buffer(kind):
    layer = kind(16, 8, 2, batch_first=True, bidirectional=True).cuda()

    def model(x):
        layer.flatten_parameters()
        return layer(x)

    check_standard(Fn(model, layer), STEPS)


def test_packed_sequences_with_lengths_on_the_host():
    layer = nn.LSTM(16, 8, batch_first=True).cuda()

    def model(x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(layer(packed)[0], batch_first=True)

    check_standard(Fn(model, layer), STEPS, ints("n", low=1, high="t"))


def test_half_precision_attention():
    check_standard(encoder().cuda().half(), STEPS.map(torch.Tensor.half), tolerance=2e-2)


def test_bfloat16():
    model, x = encoder().to("cuda", torch.bfloat16), torch.randn(2, 5, 16).bfloat16().cuda()
    report = symport.export(model, x, dynamic_axes={"src": {0: "n", 1: "t"}})
    torch.testing.assert_close(report(x)[0], model.eval()(x).cpu(), rtol=5e-2, atol=5e-2)


@pytest.mark.parametrize("make", [encoder, lambda: nn.Sequential(nn.Linear(16, 8), nn.GRU(8, 4))])
def test_autocast(make):
    layers = make().cuda()
    check_standard(Fn(torch.autocast("cuda")(layers.forward), layers), STEPS, tolerance=2e-2)


def test_writes_moves_and_branches():
    def model(x):
        y = x + torch.arange(x.size(0), device=x.device)[:, None]
        y[:, 0] = torch.tensor(2.0, device=x.device)
        y = (y.cpu() * torch.arange(8)).to(x.device)
        y.record_stream(torch.Stream(x.device))
        y = y * int(x.size(0)) if x.size(0) > 1 else -y
        return y.sin() if x.sum() > 0 else y.cos()

    check_standard(model, ROWS, verify="onnxruntime")


@not_simulated
def test_pinned_memory_and_streams():
    table = torch.arange(8.0).pin_memory()

    def model(x):
        (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            y = x.cuda(non_blocking=True) + table.to("cuda", non_blocking=True)
        y.record_stream(torch.cuda.current_stream())
        torch.cuda.synchronize()
        return y.cpu() * 2, y.type(torch.cuda.IntTensor)

    check_standard(model, floats("n", 8))


@not_simulated
@pytest.mark.parametrize("wrap", [nn.DataParallel, torch.compile])
def test_wrapped_models(wrap):
    check_standard(wrap(nn.Sequential(nn.Linear(8, 4), nn.GELU()).cuda()), ROWS)


def sampled(image):
    return functional.grid_sample(image, image[:, :2].permute(0, 2, 3, 1), align_corners=True)


# PyTorch has kernels for these that only a GPU uses.
FUSED = {
    "batch_norm": (lambda: nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4)), IMAGE),
    "rms_norm": (lambda: nn.RMSNorm(8), ROWS),
    "attention": (encoder, STEPS),
    "lstm_cell": (lambda: nn.LSTMCell(8, 4), ROWS),
    "gru_cell": (lambda: nn.GRUCell(8, 4), ROWS),
    "lstm": (lambda: nn.LSTM(8, 4), floats(3, "n", 8).map(torch.Tensor.cuda)),
    "gru": (lambda: nn.GRU(8, 4), floats(3, "n", 8).map(torch.Tensor.cuda)),
    "grid_sample": (lambda: Fn(sampled), IMAGE),
}


@pytest.mark.parametrize("name", FUSED)
def test_gradients_in_forward(name):
    make, inputs = FUSED[name]
    layer = make().cuda()

    def forces(x):
        # cuDNN's recurrent layers have a backward pass only in training.
        with (
            torch.enable_grad(),
            torch.backends.cudnn.flags(not isinstance(layer, nn.RNNBase), allow_tf32=False),
        ):
            x = x.detach().requires_grad_()
            return torch.autograd.grad(support.tensors(layer(x))[0].sin().sum(), x)

    check_standard(Fn(forces, layer), inputs)


def test_random_numbers_leave_the_generator_alone():
    x = torch.ones(4, 8, device="cuda")
    before = torch.cuda.get_rng_state()
    report = symport.export(lambda x: functional.dropout(x) + torch.rand_like(x), x)
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert set(report(x)[0].floor().unique().tolist()) == {0, 2}


OUT_OF_RANGE = {
    "embedding": lambda table, k: functional.embedding(k, table),
    "index": lambda table, k: table[k],
    "index_select": lambda table, k: table.index_select(0, k),
    "gather": lambda table, k: table.gather(0, k[:, None]),
    "index_put": lambda table, k: table.clone().index_put_((k,), table[0]),
    "scatter_add": lambda table, k: table.scatter_add(0, k[:, None], k[:, None].float()),
    "one_hot": lambda table, k: functional.one_hot(k, 5),
    "cross_entropy": lambda table, k: functional.cross_entropy(
        table[:1, :5].expand(k.size(0), 5), k
    ),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_a_probe_past_the_end_of_a_table_leaves_the_gpu_usable(name):
    table = torch.randn(5, 8, device="cuda")

    def model(x):
        return OUT_OF_RANGE[name](table, torch.arange(x.size(1), device=x.device))

    check_standard(model, IDS, sizes=[{"n": 2, "t": 5}, {"n": 1, "t": 3}])


def test_the_other_side_of_a_branch_may_index_out_of_range():
    table = torch.randn(10, 4, device="cuda")
    model = Fn(lambda k: table[k - 10] if k.min() >= 10 else table[k] if k.max() < 10 else table)
    check_standard(model, IDS)


@expects_custom_nodes
@pytest.mark.parametrize("name", ["Affine", "affine_operator", "affine_for_any_device", "affine"])
def test_a_gpu_kernel_is_one_custom_node(kernels, name):
    call = getattr(kernels, name)
    call = symport.opaque(call) if name == "affine" else getattr(call, "apply", call)
    assert len(custom_ops(check_custom(lambda x: call(x.sin()) + x * x.size(0) ** 0.5, ROWS))) == 1


def test_a_gpu_kernel_is_replaced_by_its_symbolic(kernels):
    check_standard(kernels.AffineWithSymbolic.apply, ROWS)


def test_a_symbolic_with_constants_on_the_gpu():
    gain, shift = torch.rand(2, 8, device="cuda")
    affine = function(
        lambda x, gain: x * gain + shift,
        lambda g, x, gain: g.op("Add", g.op("Mul", x, gain), g.op("Constant", value_t=shift)),
    )
    check_standard(lambda x: affine.apply(x, gain), ROWS)


@not_simulated
@expects_custom_nodes
def test_a_triton_operator_is_one_custom_node(kernels):
    call = importlib.import_module("device.triton_affine").wrapped_affine
    assert len(custom_ops(check_custom(call, ROWS))) == 1


def test_a_bare_gpu_kernel_is_refused(kernels):
    with pytest.raises(symport.ExportError, match=r"symport\.opaque"):
        support.export(lambda x: kernels.affine(x) + x, ROWS)


@expects_custom_nodes
def test_an_operator_with_an_argument_on_the_host(kernels):
    check_custom(kernels.scaled_rows, ROWS, floats(3))


@expects_custom_nodes
def test_an_operator_that_draws_on_the_gpu(kernels):
    x = torch.zeros(4, 8, device="cuda")
    report = symport.export(kernels.noisy, x, dynamic_axes={"input_0": [0]})
    assert report(x)[0].floor().eq(1).all()


@expects_custom_nodes
def test_torchscript_of_a_gpu_kernel(kernels):
    x = torch.randn(4, 8, device="cuda")
    with pytest.warns(symport.ExportWarning, match="calls Python"):
        traced = symport.trace(lambda x: kernels.Affine.apply(x).relu(), x)
    torch.jit.save(traced, file := io.BytesIO())
    loaded = symport.load_traced(io.BytesIO(file.getvalue()), functions=[kernels.Affine])
    torch.testing.assert_close(loaded(x[:3]), (x[:3] * 3 + 1).relu())


@pytest.mark.parametrize("form", ["script", "program"])
def test_scripted_and_exported_models(form):
    model, x = convolutions().cuda().eval(), torch.randn(2, 4, 8, 8, device="cuda")
    given = torch.jit.script(model) if form == "script" else torch.export.export(model, (x,))
    torch.testing.assert_close(symport.export(given, (x,))(x)[0], model(x).cpu())


def test_the_hook_the_report_and_the_conformance_check(tmp_path):
    model, x = convolutions().cuda(), torch.randn(2, 4, 8, 8, device="cuda")
    with symport.hook(report=tmp_path / "page.html"):
        torch.onnx.export(model, (x,), tmp_path / "model.onnx", verify=True)
    assert "Conv" in (tmp_path / "page.html").read_text()
    assert_exports(model, x, dynamic_axes={"input": {0: "n"}})


class Placed(nn.Linear):
    """Its traces name the GPU in their code."""

    def forward(self, x):
        shift = torch.arange(4, device=x.device) + torch.ones(4).cuda() + torch.ones(4).to("cuda")
        return functional.linear(x, self.weight, self.bias) + shift


def test_the_command_line_takes_a_model_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(
        "from torch import nn\nhost, gpu = nn.Linear(8, 4), nn.Linear(8, 4).cuda()"
    )
    model, x = nn.Linear(8, 4).cuda(), torch.randn(2, 8, device="cuda")
    torch.save(model.state_dict(), "weights.pt")
    for source in ("net.py:host", "net.py:gpu"):
        given = [source, "--weights", "weights.pt", "-i", "in0:float32[2,8]"]
        assert command.main(["export", *given, "-o", "net.onnx"]) == 0
        assert command.main(["verify", "net.onnx", *given]) == 0
        assert_agrees("net.onnx", model, x)


@pytest.mark.parametrize("has_gpu", [True, False])
def test_the_command_line_takes_what_was_saved_on_a_gpu(tmp_path, monkeypatch, has_gpu):
    monkeypatch.chdir(tmp_path)
    model, x = Placed(8, 4).cuda(), torch.randn(2, 8, device="cuda")
    torch.jit.save(torch.jit.trace(model, x), "traced.pt")
    torch.jit.save(torch.jit.script(model), "scripted.pt")
    torch.export.save(torch.export.export(model, (x,)), "program.pt2")
    sources = ["traced.pt", "scripted.pt", "program.pt2"]
    lines = [["export", name, "-i", "in0:float32[2,8]", "-o", f"{name}.onnx"] for name in sources]
    if has_gpu:
        assert not any(map(command.main, lines))
    else:
        script = f"from _symport_entry.command import main\nassert not any(map(main, {lines}))"
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        subprocess.run([sys.executable, "-c", script], env=hidden, check=True)
    for name in sources:
        assert_agrees(f"{name}.onnx", model, x)


def assert_agrees(path, model, x):
    (got,) = support.run(support.stock_session(onnx.load(path)), x)
    torch.testing.assert_close(got, model(x).cpu())
