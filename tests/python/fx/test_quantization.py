"""Quantized and fake-quantized models, as QuantizeLinear and DequantizeLinear."""

import importlib
import io

import onnx
import pytest
import symport
import torch
import torch.nn.functional as F
from support import Fn, check, export, floats, ints, op_types, row, run, stock_session, table
from torch import nn
from torch.ao import quantization as q
from torch.ao.nn import quantized as nnq

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
importlib.import_module("torch.ao.quantization.fx._decomposed")
decomposed = torch.ops.quantized_decomposed

IMAGE = floats("n", 4, "h", "w")
SCALES = torch.tensor([0.011, 0.023, 0.037, 0.019])
ZEROS = torch.tensor([3, 0, -5, 9], dtype=torch.int32)


def calibrated(prepared, *inputs):
    for _ in range(3):
        prepared(*(spec.tensor({"n": 8, "t": 9, "h": 9, "w": 9}) for spec in inputs))
    return prepared


def statically_quantized(spec, *layers, qconfig=None, fuse=None):
    torch.manual_seed(0)
    net = nn.Sequential(q.QuantStub(), *layers, q.DeQuantStub()).eval()
    net.qconfig = qconfig or q.default_qconfig
    net = q.fuse_modules(net, fuse) if fuse else net
    return q.convert(calibrated(q.prepare(net), spec))


def check_steps(model, spec, exact_share=0.8, **options):
    """The output is on a grid. A value midway between two steps may go either way."""
    proto = export(model, spec, custom_ops="forbid", **options)
    onnx.checker.check_model(proto, full_check=True)
    x = spec.tensor({"n": 5, "t": 7, "h": 10, "w": 12})
    (got,), wanted = run(stock_session(proto), x), model(x)
    step = wanted.unique().diff().min()
    assert got.shape == wanted.shape
    assert (got - wanted).abs().max() <= step * 2.01
    assert ((got - wanted).abs() < step / 2).float().mean() > exact_share
    return proto


def weight_types(proto):
    return {x.data_type for x in proto.graph.initializer if len(x.dims) > 1 and min(x.dims) > 1}


class Joined(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1)
        self.add, self.mul, self.cat, self.matmul = (nnq.FloatFunctional() for _ in range(4))

    def forward(self, x):
        y = self.add.add_relu(self.conv(x), x)
        y = self.cat.cat([self.mul.mul(y, x), self.add.mul_scalar(y, -0.5)], 1)
        return self.matmul.matmul(y, y.transpose(2, 3))


STATIC = {
    "linear": lambda: (floats("n", "t", 6), nn.Linear(6, 5), nn.ReLU(inplace=True)),
    "conv1d": lambda: (floats("n", 4, "t"), nn.Conv1d(4, 6, 3, 2, 1, groups=2), nn.MaxPool1d(2)),
    "conv3d": lambda: (floats("n", 2, 3, "h", "w"), nn.Conv3d(2, 3, 2, bias=False)),
    "transposed": lambda: (IMAGE, nn.ConvTranspose2d(4, 3, 3, 2, 1, 1)),
    "pooling": lambda: (IMAGE, nn.MaxPool2d(2), nn.AvgPool2d(3, 1), nn.Flatten()),
    "resampling": lambda: (IMAGE, nn.Upsample(scale_factor=2), nn.ConstantPad2d(1, 0.3)),
    "batch_norm": lambda: (IMAGE, nn.BatchNorm2d(4), nn.Hardswish()),
    "group_norm": lambda: (IMAGE, nn.GroupNorm(2, 4), nn.Sigmoid()),
    "instance_norm": lambda: (IMAGE, nn.InstanceNorm2d(4, affine=True), nn.ReLU6()),
    "layer_norm": lambda: (floats("n", 6), nn.LayerNorm(6), nn.ELU(), nn.LeakyReLU(0.3)),
    "tanh": lambda: (IMAGE, nn.Hardtanh(), nn.Tanh()),
    "arithmetic": lambda: (IMAGE, Joined()),
}


@pytest.mark.parametrize("name", STATIC)
def test_eager_quantization(name):
    spec, *layers = STATIC[name]()
    proto = check_steps(statically_quantized(spec, *layers), spec)
    assert {"QuantizeLinear", "DequantizeLinear"} <= set(op_types(proto))


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_fused_layers_with_a_scale_for_each_channel(opset):
    layers = nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    model = statically_quantized(
        IMAGE,
        *layers,
        nn.Flatten(),
        nn.Linear(6, 5),
        qconfig=q.get_default_qconfig("fbgemm"),
        fuse=["1", "2", "3"],
    )
    proto = check_steps(model, IMAGE, opset_version=opset)
    if opset >= 13:
        assert weight_types(proto) == {onnx.TensorProto.INT8}


def test_the_weight_goes_straight_into_its_operator():
    proto = export(statically_quantized(IMAGE, nn.Conv2d(4, 3, 3)), IMAGE, verify=False)
    q_dq = ["QuantizeLinear", "DequantizeLinear"]
    assert sorted(op_types(proto)) == sorted([*q_dq, "DequantizeLinear", "Conv", *q_dq])


def test_a_scripted_quantized_model():
    model = statically_quantized(IMAGE, nn.Conv2d(4, 3, 3), nn.ReLU(), fuse=["1", "2"])
    check_steps(torch.jit.script(model), IMAGE)


@pytest.mark.parametrize("convert", ["convert_fx", "convert_to_reference_fx"])
def test_fx_quantization(convert):
    quantize_fx = importlib.import_module("torch.ao.quantization.quantize_fx")
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 1)).eval()
    mapping = q.get_default_qconfig_mapping("fbgemm")
    prepared = quantize_fx.prepare_fx(net, mapping, (torch.randn(1, 4, 5, 5),))
    proto = check_steps(getattr(quantize_fx, convert)(calibrated(prepared, IMAGE)), IMAGE)
    assert op_types(proto).count("QuantizeLinear") >= 3


@pytest.mark.parametrize("version", [0, 1])
def test_quantization_aware_training(version):
    torch.manual_seed(0)
    net = nn.Sequential(q.QuantStub(), nn.Conv2d(4, 3, 3), nn.ReLU(), q.DeQuantStub())
    net.qconfig = q.get_default_qat_qconfig("fbgemm", version)
    model = calibrated(q.prepare_qat(net), IMAGE).eval()
    with pytest.raises(symport.ExportError, match=r"disable_observer|forward changes"):
        export(model, IMAGE)
    proto = check_steps(model.apply(q.disable_observer), IMAGE)
    assert op_types(proto).count("QuantizeLinear") == 3
    assert "QuantizeLinear" not in op_types(check(model.apply(q.disable_fake_quant), IMAGE))


def pt2e_per_tensor(x):
    steps = decomposed.quantize_per_tensor(x, 0.021, -3, -127, 127, torch.int8)
    return steps, decomposed.dequantize_per_tensor(steps, 0.021, -3, -127, 127, torch.int8)


def pt2e_per_channel(x):
    grid = SCALES.double(), ZEROS.long(), 1, -128, 127, torch.int8
    return decomposed.dequantize_per_channel(decomposed.quantize_per_channel(x, *grid), *grid)


def pt2e_dynamic(x):
    grid = (*decomposed.choose_qparams.tensor(x, 0, 255, 1e-6, torch.uint8), 0, 255, torch.uint8)
    steps = decomposed.quantize_per_tensor.tensor(x, *grid)
    return decomposed.dequantize_per_tensor.tensor(steps, *grid)


def fake(low, high, zero=2):
    return lambda x: torch.fake_quantize_per_tensor_affine(x, 0.031, zero, low, high)


def learnable(x):
    zero = torch.tensor([7.4])
    return torch._fake_quantize_learnable_per_tensor_affine(x, SCALES[:1], zero, 0, 255)


WEIGHT = torch.quantize_per_channel(torch.randn(4, 4), SCALES, ZEROS, 0, torch.qint8)
X = floats("n", 4)

test_conversions = table(
    row("fake", fake(0, 255), X),
    row("fake_4_bits", fake(-8, 7), X, opsets=[20]),
    row("fake_16_bits", fake(-3000, 3000), X, opsets=[20, 21]),
    row("fake_32_bits", fake(-(2**20), 2**20), X, opsets=[20]),
    row("fake_channels", lambda x: torch.fake_quantize_per_channel_affine(
        x, SCALES, ZEROS, 1, -64, 63), X),
    row("fake_real_zeros", lambda x: torch.fake_quantize_per_channel_affine(
        x, SCALES, ZEROS / 2, 1, -64, 63), X, opsets=[20]),
    row("learnable", learnable, X, opsets=[20]),
    row("integers", lambda x: torch.quantize_per_tensor(x, 0.03, 9, torch.qint8).int_repr(), X),
    row("channels", lambda x: torch.quantize_per_channel(
        x, SCALES, ZEROS, 1, torch.qint8).dequantize(), X, opsets=[20]),
    row("dynamic", lambda x: torch.quantize_per_tensor_dynamic(
        x, torch.quint8, True).relu().dequantize(), X, opsets=[20]),
    row("constant", lambda x: x @ WEIGHT.dequantize(), X, opsets=[20]),
    row("pt2e", pt2e_per_tensor, X),
    row("pt2e_channels", pt2e_per_channel, X, opsets=[20]),
    row("pt2e_dynamic", pt2e_dynamic, X, opsets=[20]),
)  # fmt: skip


def test_a_fusion_that_quantizes_the_other_operand_is_kept_away():
    """ONNX Runtime makes MatMulNBits of this, and by default rounds x to eight bits."""
    weight = torch.linspace(-3, 3, 64 * 32).view(64, 32).sin()

    def model(x):
        return x @ fake(-128, 127, zero=0)(weight)

    x = torch.linspace(-99, 99, 640).view(2, 5, 64).cos()
    result = symport.export(model, x, input_names=["in0"])
    assert "kept from being fused" in result.repairs[0]
    (got,) = run(stock_session(result.model_proto), x)
    torch.testing.assert_close(got, model(x), rtol=1e-4, atol=1e-4)


def test_a_quantized_result_is_written_as_its_real_values():
    session = stock_session(export(lambda x: torch.quantize_per_tensor(x, 0.5, 2, torch.quint8), X))
    assert run(session, torch.tensor([[-3, 0.3, 1.1, 200]]))[0].tolist() == [[-1, 0.5, 1, 126.5]]


def test_a_quantized_input_is_refused():
    x = torch.quantize_per_tensor(torch.ones(2), 0.5, 2, torch.quint8)
    with pytest.raises(symport.ExportError, match="quantize it in forward"):
        symport.export(torch.dequantize, x, io.BytesIO())


DYNAMIC = {
    "linear": lambda: (nn.Linear(6, 5), floats("n", "t", 6)),
    "lstm": lambda: (nn.LSTM(6, 5, 2, bidirectional=True), floats("t", "n", 6)),
    "gru": lambda: (nn.GRU(6, 5, batch_first=True), floats("n", "t", 6)),
    "lstm_cell": lambda: (nn.LSTMCell(6, 5), floats("n", 6)),
    "rnn_cell": lambda: (nn.RNNCell(6, 5), floats("n", 6)),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_quantization(name):
    torch.manual_seed(0)
    layer, spec = DYNAMIC[name]()
    proto = check(q.quantize_dynamic(nn.Sequential(layer)), spec, custom_ops="forbid")
    assert onnx.TensorProto.INT8 in weight_types(proto)


def test_dynamic_quantization_to_16_bit_floats():
    model = q.quantize_dynamic(nn.Sequential(nn.Linear(4, 5)), dtype=torch.float16)
    assert "QuantizeLinear" not in op_types(check(model, X))


@pytest.mark.parametrize("bits", ["", "_4bit"])
def test_embeddings(bits):
    def quantized(layer):
        qconfig = getattr(q, f"float_qparams_weight_only_qconfig{bits}")
        converted = q.quantize_dynamic(nn.Sequential(layer), {type(layer): qconfig})[0]
        converted.dtype = qconfig.weight().dtype  # PyTorch forgets it
        return converted

    single, bag = quantized(nn.Embedding(100, 8)), quantized(nn.EmbeddingBag(100, 8, mode="sum"))
    starts = torch.tensor([0, 1, 1, 3])
    model = Fn(lambda i: (single(i), bag(i, starts)), single, bag)
    weights = check(model, ints("t", high=100)).graph.initializer
    assert {x.data_type for x in weights if x.dims == [100, 8]} == {onnx.TensorProto.UINT8}


def test_a_large_layer_rounds_some_values_the_other_way_and_is_not_refused():
    spec = floats("n", 16, 32, 32)
    model = statically_quantized(spec, nn.Conv2d(16, 32, 3), nn.AvgPool2d(2))
    # The mean of four steps lies midway between two in a quarter of the cases.
    check_steps(model, spec, exact_share=0.7)


def test_an_operator_without_a_translation_is_named():
    def model(x):
        steps = torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
        return torch.ops.quantized.add.out(steps, steps, F.relu(steps)).dequantize()

    with pytest.raises(symport.UnsupportedError, match="quantized::add"):
        export(model, X)
