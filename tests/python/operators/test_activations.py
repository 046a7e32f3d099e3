"""Activation functions, softmax, and their derivatives."""

import torch
import torch.nn.functional as F
from special_values import INF, each, named
from support import check, floats, ints, row, table, uniform

X = floats("n", 4, "t").map(lambda x: x * 3)
DOUBLES = floats("n", 4, dtype=torch.float64).map(lambda x: x * 3)
PLAIN = "relu relu6 leaky_relu elu selu celu silu mish hardsigmoid hardswish softplus logsigmoid"
aten = torch.ops.aten

WITH_OPTIONS = (
    lambda x: F.leaky_relu(x, 0.3),
    lambda x: F.elu(x, 0.7),
    lambda x: F.celu(x, 2.0),
    lambda x: F.softplus(x, 2, 1),
    lambda x: F.threshold(x, 0.5, -3),
    lambda x: F.hardtanh(x, -0.5, 2),
    lambda x: F.hardshrink(x, 1),
    lambda x: F.softshrink(x, 1),
    lambda x: F.glu(x, 1),
    lambda x: F.gelu(x, approximate="tanh"),
)


def masked_rows(x):
    return aten._safe_softmax(x.masked_fill(x[..., :1] > 0, -INF), -1)


test_forward = table(
    row("plain", named(F, PLAIN + " gelu rrelu"), X),
    row("float64", named(F, PLAIN), DOUBLES, tolerance=1e-12),
    row("options", each(*WITH_OPTIONS), X),
    row("integers", named(F, "relu relu6 hardtanh"), ints("n", 9, low=-9)),
    row("prelu", lambda x, w: (F.prelu(x, w), F.prelu(x[0, 0], w[:1])), X, floats(4)),
    row("softmax", named(F, "softmax log_softmax softmin", dim=1), X),
    row("softmax_dtype", lambda x: x.softmax(-1, torch.float32), ints("n", 4)),
    row("softmax_of_a_scalar", named(F, "softmax log_softmax", dim=0), floats()),
    row("safe_softmax", masked_rows, X),
)


def one_argument_derivatives(grad, x):
    names = ["tanh", "sigmoid", "silu", "mish", "hardsigmoid", "hardswish", "gelu", "logit"]
    return [getattr(aten, name + "_backward")(grad, x) for name in names]


def derivatives_with_options(grad, x):
    return (
        aten.gelu_backward(grad, x, approximate="tanh"),
        aten.threshold_backward(grad, x, 0.5),
        aten.hardtanh_backward(grad, x, -1, 2),
        aten.hardshrink_backward(grad, x, 1),
        aten.softshrink_backward(grad, x, 1),
        aten.leaky_relu_backward(grad, x, 0.2, False),
        aten.elu_backward(grad, 0.7, 1.1, 0.5, False, x),
        aten.elu_backward(grad, 0.7, 1.1, 0.5, True, x),
        aten.softplus_backward(grad, x, 2, 3),
        aten.logit_backward(grad, x, 0.1),
        aten.glu_backward(grad[:, :2], x, 1),
        aten.log_sigmoid_backward(grad, x, aten.log_sigmoid_forward(x)[1]),
        aten._softmax_backward_data(grad, x.softmax(1), 1, x.dtype),
        aten._log_softmax_backward_data(grad, x.log_softmax(2), 2, x.dtype),
        aten._prelu_kernel_backward(grad, x, x[:1, :, :1]),
    )


test_backward = table(
    row("plain", one_argument_derivatives, X, X),
    row("options", derivatives_with_options, X, X),
)


def test_the_logarithm_of_a_sigmoid_far_below_zero():
    check(lambda x: x.sigmoid().log(), uniform("n", "t", low=-60, high=0))
