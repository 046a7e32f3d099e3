"""custom_ops="named", and the operator library that `symport kernels` makes for such a file."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import symport
import torch
from _symport_entry import command

pytestmark = pytest.mark.filterwarnings("ignore::symport.ExportWarning")
AXES = {"x": {0: "n", 1: "t"}}


@torch.library.custom_op("edge_test::pool", mutates_args=())
def pool(x: torch.Tensor, window: int, gain: float, label: str) -> torch.Tensor:
    rows = x.numpy()[:, : x.size(1) // window * window]
    return torch.tensor(rows.reshape(len(x), x.size(1) // window, window).sum(2) * gain)


class Positives(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, limits):
        found = x.numpy()[x.numpy() > limits[0]]
        return torch.tensor(found), torch.tensor(np.int64(len(found)))


def model(x):
    return pool(x.sin(), 2, 0.5, 'a "b" \\'), *Positives.apply(x, [0.25, 1.0])


KERNELS = {
    "run_edge_test_pool": """
        if (attr_label != R"(a "b" \\)") throw std::runtime_error("another label");
        const int64_t width = out_0.sizes[1];
        for (int64_t i = 0; i < out_0.sizes[0] * width; ++i) {
          const float* first = in_x.data + i / width * in_x.sizes[1] + i % width * attr_window;
          out_0.data[i] = attr_gain * std::accumulate(first, first + attr_window, 0.0F);
        }""",
    "Positives": """
        std::vector<float> found;
        for (int64_t i = 0; i < in_x.count(); ++i)
          if (in_x.data[i] > attr_limits[0]) found.push_back(in_x.data[i]);
        out_0.allocate({static_cast<int64_t>(found.size())});
        std::copy(found.begin(), found.end(), out_0.data);
        *out_1.data = found.size();""",
}


def export(path, function=model, **options):
    torch.manual_seed(0)
    return symport.export(function, torch.randn(3, 8), path, dynamic_axes=AXES, **options)


def build(project):
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    subprocess.run(
        ["cmake", "-S", project, "-B", project / "build", "-DCMAKE_BUILD_TYPE=Debug"], check=True
    )
    subprocess.run(["cmake", "--build", project / "build"], check=True)
    return project / "build/libkernels.so"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    export(folder / "model.onnx", custom_ops="named")
    assert command.main(["kernels", str(folder / "model.onnx"), str(folder / "project")]) == 0
    for name, body in KERNELS.items():
        (source,) = (folder / "project/kernels").glob(f"*{name}.cpp")
        source.write_text(source.read_text().partition("  throw")[0] + body + "\n}\n")
    build(folder / "project")
    return folder / "project"


def test_a_named_node_has_plain_attributes_and_still_runs_in_python(tmp_path):
    report = export(path := tmp_path / "model.onnx", custom_ops="named")
    first, second = (x for x in onnx.load(path).graph.node if x.domain)
    attributes = {x.name: onnx.helper.get_attribute_value(x) for x in first.attribute}
    assert (first.domain, first.op_type, second.op_type) == ("edge_test", "pool", "Positives")
    assert (attributes["window"], attributes["gain"]) == (2, 0.5)
    assert attributes["symport_output_shapes"] == b"0.0, 0.1 2 /"
    assert "can leave Python and PyTorch" in str(report)
    x = torch.randn(2, 5)
    got = symport.session(path).run(None, {"x": x.numpy()})
    torch.testing.assert_close(list(map(torch.tensor, got)), list(model(x)))


def test_the_warning_says_what_the_file_needs(tmp_path):
    with pytest.warns(symport.ExportWarning, match="cannot leave Python"):
        export(tmp_path / "model.onnx")
    with pytest.warns(symport.ExportWarning, match="can leave Python, but then needs libtorch"):
        export(tmp_path / "model.onnx", lambda x: pool(x, 2, 1.0, ""))


def test_the_library_runs_the_file_in_a_stock_runtime(project):
    options = ort.SessionOptions()
    options.register_custom_ops_library(str(project / "build/libkernels.so"))
    session = ort.InferenceSession(project.with_name("model.onnx"), options)
    for x in (torch.randn(1, 3), torch.randn(5, 20), -torch.ones(2, 2)):
        got = session.run(None, {"x": x.numpy()})
        torch.testing.assert_close(list(map(torch.tensor, got)), list(model(x)))


def test_the_library_is_held_to_eager(project, tmp_path):
    library = project / "build/libkernels.so"
    assert export(tmp_path / "right.onnx", library=library).is_verified

    def other(x):
        return pool(x, 2, 0.5, "not the label")

    with pytest.raises(symport.MismatchError, match=r"(?s)another label.*from edge_test::pool"):
        export(tmp_path / "wrong.onnx", other, library=library)
    with pytest.raises(symport.ExportError, match="is not a file"):
        export(tmp_path / "wrong.onnx", library=tmp_path / "none.so")


def test_verify_takes_the_library(project, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(symport, "named_model", model, raising=False)
    arguments = ["verify", str(project.with_name("model.onnx")), "symport:named_model"]
    arguments += ["-i", "x:float32[3,8]", "--library", str(project / "build/libkernels.so")]
    assert command.main(arguments) == 0
    monkeypatch.setattr(symport, "named_model", lambda x: model(x + 1))
    assert command.main(arguments) == 1


def test_running_it_again_keeps_the_users_code(project):
    own = [project / "CMakeLists.txt", *(project / "kernels").iterdir()]
    own[0].write_text(own[0].read_text() + "# mine\n")
    before = [x.read_text() for x in own]
    (project / "generated/kernels.h").unlink()
    assert command.main(["kernels", str(project.with_name("model.onnx")), str(project)]) == 0
    assert [x.read_text() for x in own] == before and (project / "generated/kernels.h").exists()


def test_names_from_the_file_stay_text(tmp_path):
    export(path := tmp_path / "model.onnx", lambda x: pool(x, 2, 1.0, ""), custom_ops="named")
    proto = onnx.load(path)
    node, name = proto.graph.node[0], '../"); #error \\\n*/ ??/ é'
    node.op_type = node.attribute[0].name = name
    onnx.save(proto, path)
    assert command.main(["kernels", str(path), str(tmp_path / "project")]) == 0
    assert {x.name for x in tmp_path.iterdir()} == {"model.onnx", "project"}
    session = symport.session(path, library=build(tmp_path / "project"))
    with pytest.raises(Exception, match="is still to be written"):
        session.run(None, {"x": np.ones((2, 4), np.float32)})


def test_a_file_without_named_nodes_is_told_how_to_get_them(tmp_path, capsys):
    export(path := tmp_path / "model.onnx")
    assert command.main(["kernels", str(path), str(tmp_path / "project")]) == 2
    assert "--custom-ops named" in capsys.readouterr().err and not (tmp_path / "project").exists()
