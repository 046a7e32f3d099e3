"""Files made by hand, to docs/custom-nodes-format.md."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from google.protobuf import json_format
from onnx import helper, numpy_helper
from symport import runtime_library, session

X = np.array([[1, -3], [0.5, 2]], np.float32)
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def model_of(*nodes, outputs=(("y", FLOAT),), weights=()):
    inner = {name for node in nodes for name in node.output} - dict(outputs).keys()
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("x", FLOAT, ["n", "m"])],
        [helper.make_tensor_value_info(name, dtype, None) for name, dtype in outputs],
        weights,
        value_info=[helper.make_tensor_value_info(name, FLOAT, None) for name in sorted(inner)],
    )
    domains = {"": 20} | {node.domain: 1 for node in nodes if node.domain}
    opsets = [helper.make_opsetid(*pair) for pair in domains.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def real(value):
    return numpy_helper.from_array(np.array(value, np.float64))


def operator(name, signature, inputs=("x",), outputs=("y",), **arguments):
    name, _, overload = name.partition(".")
    arguments |= {"operator": name, "overload": overload, "signature": signature}
    return helper.make_node("Operator", inputs, outputs, domain="ai.symport", **arguments)


def function(name, *args, inputs=("x",), outputs=("y",), **attributes):
    tensors = [{"tensor": [i, "cpu"]} for i in range(len(inputs))]
    attributes |= {
        "function": name,
        "arguments": json.dumps({"args": [*tensors, *args], "kwargs": {}}),
    }
    return helper.make_node("Function", inputs, outputs, domain="ai.symport", **attributes)


def written_as(stand_in, *nodes):
    for node in nodes:
        node.metadata_props.add(key="symport.group", value=stand_in.output[0])
    nodes[-1].metadata_props.add(key="symport.stand_in", value=json_format.MessageToJson(stand_in))
    return nodes


def opened(model, *args, **kwargs):
    return session(model.SerializeToString(), *args, **kwargs)


def answers(runner, x=X):
    return [output.tolist() for output in runner.run(None, {"x": x})]


def test_operator_with_results_of_two_types_and_any_size(native):
    node = operator("native::above", "x:tensor threshold:float", outputs="vp", threshold=real(0.7))
    runner = opened(model_of(node, outputs=[("v", FLOAT), ("p", INT64)]))
    assert answers(runner) == [[1, 2], [0, 3]]
    assert answers(runner, X[:0]) == [[], []]


def test_operator_writes_to_a_copy(native):
    clip = operator("native::clip_", "x:tensor limit:int", outputs="c", limit=1)
    runner = opened(model_of(clip, helper.make_node("Sub", "xc", "y")))
    assert answers(runner) == [[[0, -2], [0, 1]]]


def test_operator_without_inputs():
    node = operator("aten::full", "size:ints fill_value:int", inputs=(), size=[2], fill_value=7)
    assert answers(opened(model_of(node, outputs=[("y", INT64)]))) == [[7, 7]]


def test_operator_written_in_python():
    @torch.library.custom_op("session_test::shift", mutates_args=())
    def shift(x: torch.Tensor, by: list[float], how: str) -> torch.Tensor:
        return getattr(torch, how)(x, torch.tensor(by))

    node = operator("session_test::shift", "x:tensor by:floats how:str", by=real([1, 2]), how="add")
    assert answers(opened(model_of(node))) == [[[2, -1], [1.5, 4]]]


@pytest.mark.parametrize(
    ("name", "signature", "message"),
    [
        ("absent::kernel", "x:tensor", "absent::kernel, which this process has not loaded"),
        ("aten::save", "x:tensor", "aten::save"),
        ("aten::from_file", "filename:none", "takes the name of a file"),
        ("aten::_reshape_alias", "self:tensor", "reaches beyond"),
        ("c10d::barrier", "tensor:tensor", "machinery"),
        ("aten::relu", "self:tensor extra:none", "does not fit"),
        ("aten::relu", "self:[tensor", "malformed"),
        ("aten::relu", "self:" + "[" * 10_000, "malformed"),
    ],
    ids=lambda text: text[:20],
)
def test_operator_is_refused_when_the_session_is_created(name, signature, message):
    with pytest.raises(Exception, match=message):
        opened(model_of(operator(name, signature)))


def test_result_of_another_type_than_declared_is_an_error():
    runner = opened(model_of(operator("aten::signbit", "self:tensor")))
    with pytest.raises(Exception, match="output 0 is Bool"):
        answers(runner)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain=2):
        return x.mul_(gain).argmax()


def test_function_is_matched_by_name_and_writes_to_a_copy():
    node = function(f"{__name__}.Double", -1, outputs="iw", written=[0])
    outputs = [("i", INT64), ("y", FLOAT)]
    runner = opened(model_of(node, helper.make_node("Sub", "xw", "y"), outputs=outputs), [Double])
    assert answers(runner) == [1, (2 * X).tolist()]
    runner.set_providers(["CPUExecutionProvider"])
    assert answers(runner) == [1, (2 * X).tolist()]


def test_function_of_a_script_is_matched_once_imported():
    model = model_of(function("__main__.Double"), outputs=[("y", INT64)])
    assert answers(opened(model, [Double])) == [3]


def test_sessions_keep_their_own_functions_across_threads():
    options = ort.SessionOptions()
    model = model_of(function("f"))
    runners = [opened(model, {"f": f}, options=options) for f in (torch.neg, torch.abs)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(answers, runners * 20))
    assert got == [[(-X).tolist()], [abs(X).tolist()]] * 20


def test_missing_function_is_named_and_not_imported():
    with pytest.raises(LookupError, match=r"torch\.neg.*functions="):
        opened(model_of(function("torch.neg")))


def test_one_function_does_not_serve_two_of_its_name():
    name = f"{__name__}.Double"
    nodes = function(name, outputs="a"), function(f"{name}#2", outputs="b")
    with pytest.raises(LookupError, match="more than one"):
        opened(model_of(*nodes, outputs=[("a", INT64), ("b", INT64)]), [Double])


def test_exception_in_a_function_is_an_error_and_the_session_lives():
    runner = opened(model_of(function("f")), {"f": lambda x: x[1]})
    with pytest.raises(Exception, match="IndexError"):
        answers(runner, X[:1])
    assert answers(runner) == [[0.5, 2]]


def test_stand_in_replaces_foreign_nodes_and_external_data_is_found(tmp_path):
    nodes = written_as(
        function("f", inputs="xw"),
        helper.make_node("Quantize", "xw", "q", domain="vendor"),
        helper.make_node("Dequantize", "q", "y", domain="vendor"),
    )
    model = model_of(*nodes, weights=[numpy_helper.from_array(X, "w")])
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert answers(session(path, {"f": torch.mul})) == [(X * X).tolist()]
    with pytest.raises(LookupError, match="Python function f,"):
        session(path)


@pytest.mark.parametrize(("op", "want"), [("Gelu", torch.nn.functional.gelu), ("Other", torch.neg)])
def test_stand_in_is_used_only_for_what_the_runtime_lacks(op, want):
    node = helper.make_node(op, "x", "y", domain="com.microsoft")
    runner = opened(model_of(*written_as(operator("aten::neg", "self:tensor"), node)))
    torch.testing.assert_close(torch.tensor(answers(runner)[0]), want(torch.from_numpy(X)))


def run_without_python(run_model, model, path, *libraries):
    onnx.save(model, path)
    command = [run_model, runtime_library(), path, *libraries]
    return subprocess.run(command, input="2 2 1 -3 0.5 2", capture_output=True, text=True)


def test_operator_runs_without_python(native_folder, run_model, tmp_path):
    model = model_of(operator("native::running_sum", "x:tensor out:tensor", inputs="xx"))
    library = native_folder / "libnative_operators.so"
    done = run_without_python(run_model, model, tmp_path / "model.onnx", library)
    assert (done.returncode, done.stdout.split()) == (0, ["1", "-2", "0.5", "2.5"]), done.stderr


def test_function_without_python_is_named(run_model, tmp_path):
    done = run_without_python(run_model, model_of(function("a.B")), tmp_path / "model.onnx")
    assert done.returncode == 1
    assert "Python function a.B; open it with symport.session" in done.stderr
