"""Verification can fail, and says where; and it tells rounding, ties and chance from faults."""

import io
import re

import pytest
import symport
import torch
from support import Fn, Input, check, export, floats, ints
from torch import nn

ROWS = floats("n", 4)


def report_of(model, *args, **options):
    return symport.export(model, args, io.BytesIO(), **options)


def network_around(symbolic):
    """Eight layers, with a Function in the middle."""

    class Centre(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.softmax(1) * x.size(0)

    Centre.symbolic = staticmethod(symbolic)
    before, after = (
        nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.Softsign()) for _ in range(4)))
        for _ in range(2)
    )

    def forward(x):
        x = x + before(x)
        x = Centre.apply(x)
        return x + after(x)

    return Fn(forward, before, after), forward.__code__.co_firstlineno + 2


def softmax_times_rows(g, x, axis=1, factor=1.0):
    rows = g.op("Gather", g.op("Shape", x), g.op("Constant", value_t=torch.tensor(0)))
    scaled = g.op("Mul", g.op("Softmax", x, axis_i=axis), g.op("Cast", rows, to_i=1))
    return g.op("Mul", scaled, g.op("Constant", value_t=torch.tensor(factor)))


FAULTS = {
    "wrong_axis": lambda g, x: softmax_times_rows(g, x, axis=0),
    "baked_size": lambda g, x: g.op(
        "Mul", g.op("Softmax", x, axis_i=1), g.op("Constant", value_t=torch.tensor(3.0))
    ),
    "one_percent": lambda g, x: softmax_times_rows(g, x, factor=1.01),
}


def test_the_right_symbolic_passes():
    check(network_around(softmax_times_rows)[0], ROWS)


@pytest.mark.parametrize("symbolic", FAULTS.values(), ids=FAULTS)
def test_a_faulty_symbolic_is_caught_and_located(symbolic, tmp_path):
    model, line = network_around(symbolic)
    place = rf"first node that diverges is .*Centre at .*test_verification\.py:{line}\b"
    with pytest.raises(symport.MismatchError, match=place):
        symport.export(
            model,
            torch.randn(3, 4),
            tmp_path / "m.onnx",
            input_names=["x"],
            dynamic_axes={"x": [0]},
        )
    assert not list(tmp_path.iterdir())


def test_the_tolerance_is_the_users_to_set():
    model, _ = network_around(FAULTS["one_percent"])
    export(model, ROWS, rtol=0.05, atol=0.05)
    model, _ = network_around(lambda g, x: softmax_times_rows(g, x, factor=1.00005))
    export(model, ROWS)
    with pytest.raises(symport.MismatchError):
        export(model, ROWS, rtol=1e-6, atol=1e-6)


def test_ties_are_no_fault():
    x = torch.tensor([[1.0, 1, 0, 1] * 10] * 3)
    report = report_of(lambda x: (x.topk(5).indices, x.argsort(descending=True)), x)
    assert report.verified and not report.warnings


def miswritten(forward, symbolic):
    methods = {
        "forward": staticmethod(lambda ctx, x: forward(x)),
        "symbolic": staticmethod(symbolic),
    }
    return type("Miswritten", (torch.autograd.Function,), methods).apply


def times(factor):
    return lambda g, x: g.op("Mul", x, g.op("Constant", value_t=torch.tensor(factor)))


@pytest.mark.parametrize("mask", [-1e4, -1e9, torch.finfo(torch.float32).min])
def test_a_masked_logit_widens_only_its_own_tolerance(mask):
    def logits(factor):
        halved = miswritten(lambda x: x / 2, times(factor))
        return lambda x: halved(x).masked_fill(torch.eye(3, 4).bool(), mask)

    assert report_of(logits(0.5), torch.randn(3, 4)).is_verified
    with pytest.raises(symport.MismatchError, match="Miswritten"):
        report_of(logits(0.51), torch.randn(3, 4))


@pytest.mark.parametrize(
    ("operator", "wrong"),
    [
        ("aten::argmax", lambda g, x, *_: g.op("ArgMax", x, keepdims_i=0, select_last_index_i=1)),
        ("aten::argsort", lambda g, x, *_: g.op("Constant", value_t=torch.tensor([0, 3, 1, 2]))),
    ],
)
def test_a_tie_excuses_neither_a_defined_choice_nor_other_elements(operator, wrong):
    symport.register_symbolic(operator, wrong)
    try:
        with pytest.raises(symport.MismatchError, match=operator):
            report_of(lambda x: getattr(x, operator[6:])(0), torch.tensor([2.0, 5, 5, 1]))
    finally:
        symport.register_symbolic(operator, None)


def test_magnified_rounding_is_allowed_as_far_as_it_moves_float64():
    x = torch.rand(64, generator=torch.Generator().manual_seed(0)) + 1

    def phase(factor):
        third = miswritten(lambda x: x / 3, times(factor))
        return lambda x: (third(x) * 1e4).sin()

    assert report_of(phase(1 / 3), x).is_verified
    with pytest.raises(symport.MismatchError, match="rounding does not move a run in float64"):
        report_of(phase(1.0003 / 3), x)


def test_random_operators_are_named_and_the_rest_is_compared():
    report = report_of(lambda x: (x + torch.randn_like(x)).relu(), torch.randn(3, 4))
    assert re.search(r"randn_like at .*test_verification\.py.* draws random", report.notes[0])
    assert report.is_verified


def test_probes_keep_indices_valid_and_shared_axes_together():
    seen = []

    def model(x, rows, mask):
        seen.append((len(x), len(rows), len(mask)))
        return x[rows] * mask[:, None]

    export(model, ROWS, ints("t", high="n"), floats("t"))
    assert all(rows == mask for _, rows, mask in seen)
    assert {0, 1} < {n for n, _, _ in seen} and {0, 1} < {t for _, t, _ in seen}


def test_a_private_kernel_is_not_given_an_empty_tensor():
    attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    check(lambda x: attend(x, x, x)[0], floats("n", 2, "t", 4))


def test_an_axis_that_takes_no_other_size_is_reported_as_unverified():
    def model(x):
        return x.view(-1, 1000).sum(1)

    options = {"dynamic_axes": {"x": {0: "length"}}}
    report = report_of(lambda x: model(x) + torch.ones(3), torch.randn(3000), **options)
    assert report.unverified_axes == ["length"] and "Unverified: length" in str(report)
    report = report_of(model, torch.randn(3000), verify_inputs=[torch.randn(5000)], **options)
    assert not report.unverified_axes and "verify_inputs[0] (length=5000)" in str(report)


def test_verify_inputs_find_what_probes_cannot():
    class Rare(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clamp(max=100))
        symbolic = staticmethod(lambda g, x: g.op("Identity", x))

    model, x = Fn(Rare.apply), torch.randn(3)
    report_of(model, x)
    with pytest.raises(symport.MismatchError, match=r"verify_inputs\[0\]"):
        report_of(model, x, verify_inputs=[x + 1000])


def test_an_empty_batch_does_not_end_the_process():
    check(nn.LSTM(3, 4), floats("t", "n", 3), verify="onnxruntime")


def test_onnx_runtime_can_give_uint64():
    assert report_of(torch.hash_tensor, torch.arange(3)).is_verified


def test_a_model_with_a_route_for_tracing_is_exported_as_it_runs_in_eager():
    result = symport.export(lambda x: x + 1 if torch.jit.is_tracing() else x * 2, torch.ones(1))
    assert result(torch.tensor([5.0]))[0].item() == 10


def test_the_report_is_a_few_lines_and_nothing_else_is_printed(capfd, recwarn):
    def model(x):
        assert x.size(1) > 2
        return x.sum(1) / len(x)

    report = report_of(model, torch.randn(3, 5), dynamic_axes={"x": {0: "batch", 1: "time"}})
    lines = str(report).splitlines()
    assert lines[0] == "Exported the model (opset 20): x -> output"
    assert re.match(
        r"Verified against PyTorch on the example \(batch=3, time=5\); .*error", lines[1]
    )
    assert any(line.startswith("Precondition: time > 2") for line in lines)
    assert any(re.match(r"Repaired: .*test_verification\.py", line) for line in lines)
    assert len(lines) < 6 and capfd.readouterr() == ("", "") and not recwarn


def test_every_unsupported_operator_is_listed_once():
    def model(x):
        return torch.linalg.eig(x)[0].real + torch.geqrf(x)[1] + torch.linalg.eig(x + 1)[0].real

    with pytest.raises(symport.UnsupportedError) as caught:
        report_of(model, torch.randn(3, 3), custom_ops="forbid")
    assert str(caught.value).count("linalg_eig at") == 1


def test_embedding_bag_is_not_probed_without_a_bag():
    def model(table, indices, offsets):
        return torch.nn.functional.embedding_bag(indices, table, offsets, mode="max")

    starts = Input(("n",), lambda shape, _: torch.arange(shape[0]))
    check(model, floats(5, 4), ints("w", high=5), starts)
