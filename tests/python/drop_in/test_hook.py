"""torch.onnx.export under the hook, called as PyTorch documents it."""

import inspect
import io
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
import symport
import torch
from support import Fn, declared_shape, op_types
from torch import nn
from torch.onnx import OperatorExportTypes, TrainingMode, export, is_in_onnx_export

X = torch.linspace(-1, 1, 8).reshape(2, 4)


@pytest.fixture(autouse=True)
def hooked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with symport.hook():
        yield


def written(model, args, *positional, **options):
    torch.onnx.export(model, args, "a.onnx", *positional, **options)
    proto = onnx.load("a.onnx")
    assert proto.producer_name == "symport"
    return proto


def answer(*tensors):
    session = symport.session("a.onnx")
    feed = {x.name: t.numpy() for x, t in zip(session.get_inputs(), tensors, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


def names(values):
    return [value.name for value in values]


class Three(nn.Module):
    def forward(self, x, a=None, b=None, gain=1.0):
        return (x + 2 * a - b) * gain


def test_references_from_before_follow_the_hook_in_and_out():
    for function in (export, torch.onnx.utils.export):
        function(nn.Tanh(), (X,), file := io.BytesIO())
        assert onnx.load_from_string(file.getvalue()).producer_name == "symport"
    assert "dynamo" in inspect.signature(export).parameters
    symport.uninstall()
    assert export.__code__.co_name == "export" and "__signature__" not in vars(export)
    assert not any("symport" in name for name in export.__kwdefaults__)


def test_options_by_position():
    kind = OperatorExportTypes.ONNX
    options = (True, False, TrainingMode.EVAL, ["i"], ["o"], kind, 12, True, {"i": {0: "n"}})
    proto = written(nn.Tanh(), X, *options)
    assert (proto.opset_import[0].version, names(proto.graph.output)) == (12, ["o"])
    assert declared_shape(proto.graph.input[0]) == ["n", 4]
    with pytest.raises(symport.ExportError, match="both by position and by name"):
        written(nn.Tanh(), X, True, export_params=True)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"dynamo": False, "input_names": ["p", "q", "r"]}, "ab"),
        ({"dynamic_axes": {"p": [0]}, "input_names": ["p", "q", "r"]}, "ab"),
        ({"input_names": ["p", "q", "r"]}, "ba"),
        ({"input_names": ["x", "a", "b"]}, "ab"),
        ({"dynamo": False, "input_names": ["x", "b", "a"]}, "ba"),
    ],
)
def test_order_of_keyword_tensors(options, order):
    keywords = {"b": X.cos(), "gain": 3.0, "a": X.exp()}
    for args, kwargs in (((X,), keywords), ((X, keywords), None)):
        written(Three(), args, kwargs=kwargs, **options)
        torch.testing.assert_close(answer(X, *map(keywords.get, order)), Three()(X, **keywords))


def test_a_last_dict_that_is_an_argument():
    class Keyed(nn.Module):
        def forward(self, x, parts):
            return x - parts["k"]

    for args in ((X, {"k": X + 1}), (X, {"k": X + 1}, {})):
        assert names(written(Keyed(), args).graph.input) == ["x", "parts_k"]


def test_weights_as_inputs_come_in_the_order_of_the_state_dict():
    second, first = nn.Linear(4, 4), nn.Linear(4, 4)
    first.load_state_dict(second.state_dict())
    model = Fn(lambda x: second(first(x).relu()), second, first)
    proto = written(model, X, export_params=False)
    assert names(proto.graph.input)[1:] == list(model.state_dict()) and not proto.graph.initializer
    torch.testing.assert_close(answer(X, *model.state_dict().values()), model(X))
    proto = written(model, X, keep_initializers_as_inputs=True)
    assert set(names(proto.graph.input)[1:]) == set(names(proto.graph.initializer))
    assert len(proto.graph.initializer) == 4


def test_constant_folding_of_weights():
    model, x = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)).eval(), X[None]
    assert op_types(written(model, x)) == ["Conv"]
    assert op_types(written(model, x, do_constant_folding=False)) == ["Conv", "BatchNormalization"]


@pytest.mark.parametrize(
    ("mode", "was_training", "trains"),
    [
        (TrainingMode.EVAL, True, False),
        (TrainingMode.TRAINING, False, True),
        (TrainingMode.PRESERVE, True, True),
        (TrainingMode.PRESERVE, False, False),
    ],
)
def test_training(mode, was_training, trains):
    model = Fn(lambda x: x + model.training).train(was_training)
    written(model, X, training=mode)
    assert torch.equal(answer(X), X + trains) and model.training == was_training


def test_external_data(tmp_path):
    written(nn.Linear(4, 300), X, external_data=True)
    assert (tmp_path / "a.onnx.data").stat().st_size >= 4 * 300 * 4
    export(nn.Linear(4, 300), (X,), file := io.BytesIO(), external_data=True)
    assert len(file.getvalue()) >= 4 * 300 * 4
    with pytest.raises(symport.ExportError, match="external_data"):
        symport.export(nn.Tanh(), (X,), io.BytesIO(), external_data=True)


def test_an_open_file_is_flushed():
    with open("a.onnx", "wb") as file:
        export(nn.Tanh(), (X,), file)
        assert op_types(onnx.load("a.onnx")) == ["Tanh"]


def test_the_dynamo_style_keeps_each_modules_mode():
    model, ones = nn.Sequential(nn.Dropout()), torch.ones(200)
    written(model, ones, dynamo=False)
    assert answer(ones).min() == 1
    with pytest.warns(symport.ExportWarning, match=r"training mode.*Dropout.*eval\(\)"):
        written(model, ones)
    assert answer(ones).min() == 0
    model.eval()[0].train()
    assert not export(model, (ones,), "a.onnx", dynamo=True).warnings and answer(ones).min() == 0


def test_blocks_of_two_threads_overlap_each_with_its_own_options():
    symport.uninstall()
    with ThreadPoolExecutor(1) as other:
        other.submit((theirs := symport.hook(opset_version=13)).__enter__).result()
        with symport.hook(opset_version=15):
            assert other.submit(export, nn.Tanh(), (X,)).result().opset == 13
            other.submit(theirs.__exit__, None, None, None).result()
            assert export(nn.Tanh(), (X,)).opset == 15
    assert export.__code__.co_name == "export"


@pytest.mark.parametrize(
    ("axes", "label"),
    [({}, "input_dim_0"), ({"y": [0]}, "input_dim_0"), ({"input": {0: "n"}}, "n")],
)
def test_a_program_keeps_its_dynamic_axes(axes, label):
    program = torch.export.export(nn.Tanh(), (X,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    proto = written(program, (), output_names=["y"], dynamic_axes=axes)
    assert declared_shape(proto.graph.input[0]) == [label, 4]


def test_streams():
    class Slow(io.RawIOBase):
        content = b""

        def write(self, content):
            self.content += content[:7]
            return len(content[:7])

    export(model := nn.Linear(4, 4), (X,), stream := Slow())
    assert onnx.load_from_string(stream.content) == export(model, (X,)).model_proto
    with pytest.raises(symport.ExportError, match="binary stream"):
        export(model, (X,), io.StringIO())
    with open(__file__, "rb") as file, pytest.raises(symport.ExportError, match="for reading"):
        export(model, (X,), file)


def test_a_name_for_a_python_number_is_refused_with_the_way_out():
    with pytest.raises(symport.ExportError, match=r"nothing takes 'gain'.*make it a tensor"):
        written(torch.mul, (X, 3), input_names=["x", "gain"], dynamo=False)


def test_result_without_a_file(tmp_path):
    model = nn.Linear(4, 300)
    program = export(model, (X,), dynamic_shapes=({0: "n"},))
    assert not list(tmp_path.iterdir()) and op_types(program.model_proto) == ["Gemm"]
    program.optimize()
    torch.testing.assert_close(program(X[:1]), (model(X[:1]),))
    program.save("a.onnx", external_data=True)
    torch.testing.assert_close(answer(X), model(X))
    program.save("b.onnx", include_initializers=False, keep_initializers_as_inputs=True)
    assert names(onnx.load("b.onnx").graph.input) == ["input", "weight", "bias"]
    with torch.no_grad():
        model.bias += 1
    with pytest.raises(symport.ExportError, match="'bias' has changed"):
        program.save("c.onnx")


def test_result_with_a_file_is_as_each_style_documents():
    assert export(nn.Tanh(), (X,), "a.onnx", dynamo=False) is None
    assert op_types(export(nn.Tanh(), (X,), "a.onnx").model_proto) == ["Tanh"]


def test_verify_and_report(tmp_path):
    result = export(nn.Tanh(), (X,), "a.onnx", verify=True, report=True, artifacts_dir="out")
    assert result.is_verified
    assert "Tanh" in (tmp_path / "out" / "a.onnx.html").read_text()
    assert export(nn.Tanh(), (X,), verify=False).verified


def test_options_of_the_hook_override_the_call():
    with symport.hook(verify=False, opset_version=15):
        result = export(nn.Tanh(), (X,), opset_version=12)
    assert (result.verified, result.opset) == ([], 15)
    assert export(nn.Tanh(), (X,), opset_version=12).opset == 12


def test_the_model_is_told_of_the_export():
    written(Fn(lambda x: x + is_in_onnx_export() + torch.onnx.is_in_onnx_export()), X)
    assert torch.equal(answer(X), X + 1 + 1) and not is_in_onnx_export()


def test_warnings_point_at_the_caller():
    with pytest.warns(symport.ExportWarning) as caught:
        written(Fn(symport.opaque(torch.sin)), X)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("convert", [torch.jit.script, lambda m: torch.jit.trace(m, X)])
def test_script_modules(convert):
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU())
    written(convert(model), X, input_names=["x"], dynamic_axes={"x": [0]})
    torch.testing.assert_close(answer(X[:1]), model(X[:1]))


def test_compiled_module():
    model = nn.Linear(4, 3)
    proto = written(torch.compile(model, backend="eager"), X)
    assert names(proto.graph.initializer) == ["weight", "bias"]
    torch.testing.assert_close(answer(X), model(X))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compiled_parts_run_as_they_are_written(fullgraph):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    part = torch.compile(nn.Tanh(), backend=backend, fullgraph=fullgraph)
    function = torch.compile(lambda x: x.sin(), backend=backend, fullgraph=fullgraph)
    assert op_types(written(Fn(lambda x: function(part(x)), part), X)) == ["Tanh", "Sin"]
    assert not graphs
    function(X)
    assert graphs


def test_exportable_module():
    class Described(torch.onnx.ExportableModule):
        forward = staticmethod(lambda x: x.tanh())
        example_arguments = staticmethod(lambda: ((X,), None))
        input_names = staticmethod(lambda: ("i",))
        output_names = staticmethod(lambda: ("o",))
        dynamic_shapes = staticmethod(lambda: ({0: "n"},))

    (output,) = Described().to_onnx().model_proto.graph.output
    assert (output.name, declared_shape(output)) == ("o", ["n", 4])


@pytest.mark.parametrize(
    "option",
    [
        {"operator_export_type": OperatorExportTypes.ONNX_ATEN},
        {"export_modules_as_functions": True},
        {"autograd_inlining": False},
        {"custom_translation_table": {torch.ops.aten.tanh.default: print}},
        {"profile": True},
        {"dump_exported_program": True},
        {"opset_version": 9},
        {"training": "yes"},
        {"custom_opsets": {"vendor": "one"}},
        {"dynamic_axes": ["input"]},
        {"input_names": 3},
        {"verify_inputs": X},
        {"report": "a.onnx"},
        {"misspelt": 1},
    ],
    ids=lambda option: next(iter(option)),
)
def test_what_is_not_honoured_is_refused_by_name(option, tmp_path):
    with pytest.raises(symport.ExportError, match=next(iter(option))):
        written(nn.Tanh(), X, **option)
    assert not list(tmp_path.iterdir())


def test_every_default_of_this_pytorch_is_accepted():
    parameters = list(inspect.signature(export).parameters.values())[3:]
    assert op_types(written(nn.Tanh(), X, **{p.name: p.default for p in parameters})) == ["Tanh"]


def test_timm_onnx_export():
    timm = pytest.importorskip("timm")
    from timm.utils.onnx import onnx_export

    model = timm.create_model("test_resnet", exportable=True)
    onnx_export(model, "a.onnx", torch.randn(2, 3, 32, 32), check_forward=True, dynamic_size=True)
    x = torch.randn(3, 3, 48, 40)
    torch.testing.assert_close(answer(x), model(x), rtol=1e-4, atol=1e-4)
    assert onnx.load("a.onnx").producer_name == "symport"


def test_the_hook_needs_no_torchscript(monkeypatch, tmp_path):
    symport.uninstall()
    for name in ("trace", "trace_module", "script", "load"):
        monkeypatch.delattr(torch.jit, name)
    with symport.hook():
        torch.onnx.export(torch.nn.ReLU(), (torch.ones(2),), tmp_path / "relu.onnx")
    assert [node.op_type for node in onnx.load(tmp_path / "relu.onnx").graph.node] == ["Relu"]


@pytest.mark.parametrize("export_params", [True, False])
def test_input_names_that_are_left_over_name_the_weights(export_params):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2))
    given = ["x", "learned_0", "learned_1", "learned_2"]
    graph = written(model, X, input_names=given, export_params=export_params, dynamo=False).graph
    assert sorted(names([*graph.input, *graph.initializer])) == ["2.bias", *given[1:], "x"]
    weights = () if export_params else [weight.detach() for weight in model.parameters()]
    torch.testing.assert_close(answer(X, *weights), model(X))
    with pytest.raises(symport.ExportError, match="nothing takes 'b'"):
        written(model, X, input_names=[*given, "a", "b"])


def test_a_question_mark_ties_no_axes_together():
    written(
        Fn(lambda x: x.t() * x.size(1)), X, input_names=["x"], dynamic_axes={"x": {0: "?", 1: "?"}}
    )
    torch.testing.assert_close(answer(torch.ones(3, 7)), torch.full((7, 3), 7.0))
