"""What ONNX Runtime would compute otherwise than PyTorch, on inputs that the exporter never saw.

The exports are not verified, so each file has only the forms that are always written.
"""

import math

import onnx
import pytest
import torch
import torch.nn.functional as F
from support import Fn, bools, check, export, floats, ints, op_types, row, table, uniform
from torch import nn


def unverified(name, model, *inputs, **options):
    return row(name, model, *inputs, verify=False, **options)


def masked(x, keep):
    return x.masked_fill(~keep, -math.inf)


WIDE = floats("n", 40).map(lambda x: x * 10)
NEGATIVE = uniform("n", 4, low=-30, high=-15)

test_saturated_gates = table(
    unverified("log_with_epsilon", lambda x: (x.sigmoid() + 1e-12).log(), WIDE),
    unverified("clamped", lambda x: x.sigmoid().flatten().clamp(min=1e-20).log10(), WIDE),
    unverified("divisor", lambda x: 1e-6 / x.sigmoid(), NEGATIVE),
    unverified("shares", lambda x: x.sigmoid() / x.sigmoid().sum(1, keepdim=True), NEGATIVE),
    unverified("root", lambda x: (x.sigmoid() * (x / 2).sigmoid()).sqrt() * 1e6, NEGATIVE),
    unverified("float64", lambda x: (x * 3).sigmoid().log(), NEGATIVE.map(torch.Tensor.double)),
    unverified("tanh", lambda x: (1 - x.tanh() + 1e-9).log(), uniform("n", 40, low=7, high=9)),
)

LONG = ({"n": 2, "t": 3, "h": 3, "w": 4}, {"n": 1, "t": 400_000, "h": 600, "w": 700})


def tenths(*axes):
    return floats(*axes).map(lambda x: torch.full_like(x, 0.1))


test_long_sums = table(
    unverified("sum", lambda x: x.sum(0), tenths("t", 2), sizes=LONG),
    unverified("static", lambda x: x.mean(0) * 10, tenths(300_000, 2), sizes=LONG[:1]),
    unverified("squares", lambda x: x.square().sum(0).sqrt(), tenths("t", 2), sizes=LONG),
    unverified("picture", lambda x: x.mean((1, 2)) * 10, tenths(1, "h", "w", 3), sizes=LONG),
    unverified("pool", nn.AdaptiveAvgPool1d(1), tenths(1, 2, "t").map(lambda x: x * 7), sizes=LONG),
    unverified("phase", lambda x: x.cumsum(0).sin(), tenths("t"), sizes=LONG, tolerance=1e-2),
)

SIGNAL = floats("n", 2, 12)
SPARSE = bools("n", 2, 12).map(lambda keep: keep & keep.roll(1))

test_special_values = table(
    unverified("masked_pool", lambda x, m: F.max_pool1d(masked(x, m), 2), SIGNAL, SPARSE),
    unverified(
        "masked_pool_places",
        lambda x, m: F.max_pool2d(masked(x, m), (1, 3), return_indices=True),
        SIGNAL.map(lambda x: x.where(x < 0.5, math.nan)),
        SPARSE,
    ),
    unverified("padded_pool", lambda x: F.max_pool1d(F.pad(x, (4, 0), value=-math.inf), 3), SIGNAL),
    unverified("erf_of_nan", lambda x: x.log().erf(), SIGNAL),
)

SHORT = ({"n": 3, "t": 5}, {"n": 2, "t": 1}, {"n": 1, "t": 3}, {"n": 1, "t": 1})
FRAMES = floats("n", "t", 4)
LSTM = nn.LSTM(4, 3, batch_first=True)


def after_leaving_garbage(x):
    return x[:, 1:].mT @ x[:, 1:] + (x.mT @ x).exp().sum(1, keepdim=True).sign()


test_empty_inside = table(
    unverified("sum_of_nothing", after_leaving_garbage, FRAMES, sizes=SHORT),
    unverified("broadcast", lambda x: x[0] @ x[1:].mT, FRAMES, sizes=SHORT),
    unverified(
        "reshape", lambda x: x[:, 1:].mT.reshape(len(x), 2, 2, x.size(1) - 1), FRAMES, sizes=SHORT
    ),
    unverified("lstm", Fn(lambda x: LSTM(x[1:])[0], LSTM), FRAMES, sizes=SHORT),
    unverified("einsum", lambda x: torch.einsum("bid,bjd->bij", x[1:], x[1:]), FRAMES, sizes=SHORT),
)

NO_BATCH = ({"n": 3, "t": 5}, {"n": 0, "t": 2})

test_empty_inputs = table(
    unverified("lstm", Fn(lambda x: LSTM(x)[0], LSTM), FRAMES, sizes=NO_BATCH),
    unverified("einsum", lambda x: torch.einsum("bid,bjd->bij", x, x), FRAMES, sizes=NO_BATCH),
    unverified(
        "moved_batch", lambda x: x.transpose(0, 1) @ x.permute(1, 2, 0), FRAMES, sizes=NO_BATCH
    ),
)

GAIN = torch.linspace(0.5, 2, 4)
SQUARE = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
BATCH_NORM = nn.BatchNorm1d(4).eval()
BATCH_NORM.running_var.copy_(GAIN)


def rms(x, power=2, epsilon=1e-5):
    return x / (x.pow(power).mean(-1, keepdim=True) + epsilon).sqrt()


def centered(x):
    return x - x.mean(-1, keepdim=True)


def on_grid(x, scale):
    return torch.fake_quantize_per_tensor_affine(x, scale, 128, 0, 255)


def mean_first(x):
    return rms(x.mean(-1, keepdim=True) - x) * GAIN + GAIN


def epsilon_first(x):
    return x / (torch.tensor(0.5) + x.pow(2).mean(-1, keepdim=True)).sqrt() * GAIN


test_wrong_fusions = table(
    unverified("reversed", lambda x: x[:, torch.arange(x.size(1) - 1, -1, -1)], FRAMES),
    unverified("wrapped", lambda x: x[:, torch.arange(-2, x.size(1) - 2)], FRAMES),
    unverified("relu6_int8", lambda x: x.relu().clamp(1, 6), ints("n", low=-9, dtype=torch.int8)),
    unverified(
        "relu6_float64", lambda x: (x.relu() + 0).clamp(0, 1), floats("n", dtype=torch.float64)
    ),
    unverified(
        "whole_inverse",
        lambda x: torch.div(1, x, rounding_mode="trunc") * (x + 9),
        ints("n", 9, low=1),
    ),
    unverified("inverse_adds_axes", lambda x: torch.ones(1, 1) / x * (x + 1), uniform("n")),
    unverified("sixth_power", lambda x: rms(x, power=6) * GAIN, FRAMES),
    unverified("epsilons", lambda x: rms(centered(x), epsilon=GAIN) * GAIN + GAIN, FRAMES),
    unverified("given_epsilon", lambda x, e: rms(x, epsilon=e) * GAIN, FRAMES, uniform()),
    unverified("epsilon_first", epsilon_first, FRAMES),
    unverified(
        "float64_norm",
        lambda x: rms(x, epsilon=0.5) * GAIN.double(),
        FRAMES.map(torch.Tensor.double),
    ),
    unverified("one_gain", lambda x: rms(x) * GAIN[:1], FRAMES),
    unverified("one_vector", lambda x: GAIN * rms(x), floats(4)),
    unverified("mean_first", mean_first, FRAMES),
    unverified(
        "cast_norm", lambda x: rms(centered(x)).double() * GAIN.double() + GAIN.double(), FRAMES
    ),
    unverified(
        "norm_of_integers", lambda x: F.layer_norm(x.float(), [4], GAIN, GAIN), ints("n", 4)
    ),
    unverified("two_grids", lambda x: on_grid(on_grid(x, 0.5), 0.01), FRAMES),
    unverified(
        "float_weights",
        lambda x: on_grid(F.linear(on_grid(x, 0.02), SQUARE, GAIN), 0.03),
        floats(50, 4),
    ),
    unverified(
        "float64_scale",
        lambda x: (x * 0.1) @ x.mT / 3,
        FRAMES.map(torch.Tensor.double),
        tolerance=1e-13,
    ),
    unverified("moved_columns", Fn(lambda x: BATCH_NORM((x @ SQUARE).T), BATCH_NORM), floats(4, 4)),
)

HALVES = uniform("n", 500, dtype=torch.float16)

test_float16_is_rounded = table(
    unverified("to_integer", lambda x: (x * 100).int(), HALVES, tolerance=0),
    unverified("chain", lambda x: ((x * 100).T + 0.5).floor(), HALVES, tolerance=0),
    unverified("through_float32", lambda x: (x * 100).float().ceil(), HALVES, tolerance=0),
    unverified("comparison", lambda x: x * 3 / 3 == x, HALVES, tolerance=0),
    unverified("overflow", lambda x: (x * 1024 * 128).isinf(), HALVES, tolerance=0),
    unverified("scalar", lambda x: (x[0, 0] + 1024).ceil() - (x[0, 0] + 1024), HALVES, tolerance=0),
)


def test_float64_patches_are_added_in_float64():
    def overlap(x):
        return F.fold(F.unfold(x, (3, 2), (2, 1), 1, 2), x.shape[2:], (3, 2), (2, 1), 1, 2)

    proto = check(overlap, floats("n", 2, "h", "w", dtype=torch.float64), tolerance=1e-14)
    assert "symport.reduced_precision" not in [entry.key for entry in proto.metadata_props]


PATCHES = nn.Conv2d(8, 4, 4, 4)


def attend_to_patches(x):
    tokens = PATCHES(x).flatten(2)
    return tokens @ tokens.mT


MAPS = floats("n", 8, "h", "w")


@pytest.mark.parametrize(
    ("model", "spec"),
    [
        (lambda x: rms(F.silu(x) + x) * GAIN, FRAMES),
        (lambda x: rms(x * x.flip(0).sigmoid()) * GAIN, FRAMES),
        (lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(), MAPS),
        (lambda x: F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-math.inf), 3, 2), MAPS),
        (lambda x: x * 0.5 * (1 + (x / 2**0.5).erf()), FRAMES),
        (lambda x: x[:, torch.arange(0, x.size(1), 2)], FRAMES),
        (Fn(attend_to_patches, PATCHES), MAPS),
    ],
    ids=["swish", "gate", "excitation", "same_padding", "gelu", "rising_range", "patches"],
)
def test_ordinary_layers_pay_nothing(model, spec):
    proto = export(model, spec, opset_version=17, verify=False)
    assert not {"Exp", "IsNaN", "If"} & set(op_types(proto))
    for node in proto.graph.node:
        assert node.op_type != "Concat" or len(node.input) > 1
        assert node.op_type != "Cast" or node.attribute[0].i != onnx.TensorProto.DOUBLE
    assert op_types(proto).count("Pad") <= op_types(proto).count("MaxPool")
