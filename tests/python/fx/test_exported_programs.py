"""What torch.export makes, as the model to export."""

import io
import math

import onnx
import pytest
import symport
import torch
import torch.nn.functional as F
from support import SIZES, Fn, bools, declared_shape, floats, ints, op_types, run, stock_session
from support import tensors as flat_tensors
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim


def program_of(model, *inputs):
    model = model if isinstance(model, nn.Module) else Fn(model)
    shapes = torch.export.ShapesCollection()
    torch.manual_seed(0)
    args = tuple(spec.tensor(SIZES[0]) for spec in inputs)
    for spec, arg in zip(inputs, args, strict=True):
        shapes[arg] = {i: Dim.DYNAMIC for i, x in enumerate(spec.axes) if isinstance(x, str)}
    return torch.export.export(model.eval(), args, dynamic_shapes=shapes)


def export(program, *args, count=None, **options):
    names = count and [f"in{i}" for i in range(count)]
    file = io.BytesIO()
    report = symport.export(program, args, file, input_names=names, custom_ops="forbid", **options)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    return proto, report


def assert_agrees(proto, model, *args):
    with torch.no_grad():
        wanted = flat_tensors(model(*(arg.clone() for arg in args)))
    torch.testing.assert_close(run(stock_session(proto), *args), wanted, rtol=1e-4, atol=1e-4)


def sizes(x):
    n, t = x.shape
    half, third = math.ceil(t / 2), torch.sym_int(t / 3)
    ramp = torch.arange(n * t).reshape(n, t) * t**-0.5
    return (x + ramp).narrow(1, 0, half), x.new_ones(torch.sym_max(n, third), x.numel() % 4 + 1)


def selected(x, keep):
    rows = x[keep]
    return rows.reshape(rows.shape[0] * 2, 2), keep.nonzero()


def counted(x, lengths):
    count = lengths.max().item()
    torch._check(count >= 0)
    return torch.arange(count) * x.mean().item()


def written(x):
    y = torch.zeros_like(x)
    y[:, 1:] += x[:, :-1]
    x.mul_(2)
    return y + x


def chosen(x):
    by_data = torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x * x.shape[0], (x,))
    return torch.cond(x.shape[0] > 2, torch.exp, torch.neg, (by_data,))


def repeated(x):
    def step(i, y):
        return i + 1, y * 0.5 + x

    return torch.while_loop(lambda i, _: i < x.shape[0], step, (torch.tensor(0), x.clone()))


def scanned(x):
    last, rows = scan(lambda total, row: (total * 0.5 + row, total.tanh()), x[0].clone(), x)
    return last, map_rows(lambda row: row.softmax(0), rows)


@torch.library.custom_op("programs_test::shift", mutates_args=["x"])
def shift(x: torch.Tensor, by: int) -> None:
    x.add_(by)


def shifted(x):
    shift(y := x.clone(), 2)
    return y


def without_gradients(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return x.view(x.shape[0], -1).softmax(1)


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(), nn.Linear(4, 2))


MODELS = {
    "convolutional": lambda: (convolutional(), floats("n", 3, "h", "w")),
    "transformer": lambda: (
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        floats("n", "t", 8),
    ),
    "resize": lambda: (lambda x: F.interpolate(x, scale_factor=1.5), floats("n", 2, "h", "w")),
    "sizes": lambda: (sizes, floats("n", "t")),
    "selected": lambda: (selected, floats("t", 4), bools("t")),
    "counted": lambda: (counted, floats("t"), ints("t")),
    "written": lambda: (written, floats("n", "t")),
    "cond": lambda: (chosen, floats("n", 3)),
    "while_loop": lambda: (repeated, floats("t", 3)),
    "scan": lambda: (scanned, floats("t", "n")),
    "wrapped": lambda: (without_gradients, floats("n", "t", 2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_program_keeps_its_sizes_symbolic(name):
    model, *inputs = MODELS[name]()
    program = program_of(model, *inputs)
    for form in (program, program.run_decompositions()):
        proto, report = export(form, count=len(inputs))
        assert (report.checks, report.unverified_axes) == ([], [])
        assert "fitted" not in {guard.ending for guard in report.guards}
        for other in {"n": 5, "t": 9, "h": 6, "w": 11}, {"n": 7, "t": 13, "h": 9, "w": 7}:
            assert_agrees(proto, model, *(spec.tensor(other) for spec in inputs))


def test_a_custom_operator_that_writes_to_its_argument():
    proto, _ = export(program_of(shifted, floats("t", 3)).run_decompositions(), count=1)
    assert_agrees(proto, shifted, torch.randn(11, 3))


def test_the_graph_is_as_small_as_the_models_own():
    program = program_of(model := convolutional(), floats("n", 3, "h", "w"))
    proto, _ = export(program, check_assertions=False)
    direct, _ = export(model, torch.randn(2, 3, 8, 8), dynamic_axes={"input": [0, 2, 3]})
    assert op_types(proto) == op_types(direct)


def test_the_file_raises_where_a_guard_of_the_program_does():
    def model(x):
        return x.sin() if x.size(0) < 9 else x.cos()

    proto, _ = export(program_of(model, floats("n")), count=1)
    assert_agrees(proto, model, torch.randn(8))
    with pytest.raises(Exception, match=r"This model needs .* <= 8"):
        run(stock_session(proto), torch.randn(9))


class Structured(nn.Module):
    def forward(self, pair, *, extra, factor):
        return {"sum": pair[0] + pair[1][1:] * factor, "extra": extra["b"].sum() - extra["a"]}


@pytest.fixture(scope="module")
def structured():
    n, half = Dim("n", min=3, max=9), Dim("half")
    shapes = {
        "pair": [{0: n}, {0: n + 1}],
        "extra": {"a": None, "b": {0: 2 * half}},
        "factor": None,
    }
    kwargs = {"extra": {"a": torch.randn(2), "b": torch.randn(6)}, "factor": 3}
    pair = [torch.randn(4), torch.randn(5)]
    return torch.export.export(Structured(), (pair,), kwargs, dynamic_shapes=shapes)


def test_structures_ranges_and_derived_sizes_come_from_a_saved_program(structured):
    torch.export.save(structured, archive := io.BytesIO())
    proto, report = export(torch.export.load(archive))
    assert report.inputs == ["pair_0", "pair_1", "extra_a", "extra_b"]
    assert report.outputs == ["sum", "extra"]
    shapes = [declared_shape(x) for x in proto.graph.input]
    assert shapes[:3] == [["pair_0_dim_0"], ["pair_0_dim_0 + 1"], [2]]
    assert report.unverified_axes == []
    assert "<= 9" in str(proto.metadata_props)
    feed = dict(zip(report.inputs, map(torch.ones, (7, 8, 2, 10)), strict=True))
    got = stock_session(proto).run(None, {name: x.numpy() for name, x in feed.items()})
    assert [x.tolist() for x in got] == [[4] * 7, [9] * 2]


def test_other_arguments_may_be_given_in_any_order(structured):
    kwargs = {"factor": 3, "extra": {"b": torch.randn(8), "a": torch.randn(2)}}
    _, report = export(structured, [torch.randn(6), torch.randn(7)], kwargs=kwargs)
    assert "pair_0_dim_0=6" in report.verified[0][0]


def test_arguments_of_another_structure_are_refused(structured):
    with pytest.raises(symport.ExportError, match="structure that the ExportedProgram takes"):
        export(structured, torch.ones(3))


def test_axes_may_be_named():
    proto, _ = export(program_of(nn.Linear(3, 2), floats("n", 3)), dynamic_shapes=[{0: "batch"}])
    assert declared_shape(proto.graph.output[0]) == ["batch", 2]


def test_a_dynamic_python_number_is_refused():
    class Scaled(nn.Module):
        def forward(self, x, count):
            return x * count

    program = torch.export.export(Scaled(), (torch.ones(2), 3), dynamic_shapes=[None, Dim.DYNAMIC])
    with pytest.raises(symport.ExportError, match="'count' is a dynamic Python number"):
        export(program)


def test_a_buffer_that_changes_is_state():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.ones(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    program = torch.export.export(Running(), (torch.ones(2),))
    for form in (program, program.run_decompositions()):
        with pytest.raises(symport.ExportError, match="forward changes 'total'"):
            export(form)
        proto, _ = export(form, state="io")
        feed = {"x": torch.ones(2).numpy(), "total": torch.full([2], 4.0).numpy()}
        assert [x.tolist() for x in stock_session(proto).run(None, feed)] == [[10, 10], [5, 5]]
        assert form.state_dict["total"].tolist() == [1, 1]


def test_a_programs_module_may_be_part_of_a_model():
    inner = program_of(sizes, floats("n", "t")).module()
    model = Fn(lambda x: inner(x.tanh()), inner)
    proto, report = export(model, torch.randn(3, 5), count=1, dynamic_axes={"in0": [0, 1]})
    assert "fitted" not in {guard.ending for guard in report.guards}
    assert_agrees(proto, model, torch.randn(5, 11))


def test_a_probe_that_the_program_rejects_prints_nothing(capfd):
    export(program_of(lambda x: x * x.shape[0] ** -0.5, floats("n")))
    assert capfd.readouterr() == ("", "")


def test_an_error_names_the_line_that_the_program_came_from():
    class Factor(nn.Module):
        def forward(self, x):
            return torch.linalg.qr(x).Q

    line = Factor.forward.__code__.co_firstlineno + 1
    with pytest.raises(symport.UnsupportedError, match=f"test_exported_programs.py:{line}:"):
        export(program_of(Factor(), floats(3, 3)))
