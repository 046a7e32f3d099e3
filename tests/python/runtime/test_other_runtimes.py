"""Default files and targets in OpenVINO, OpenCV and tract. `make sweep-runtimes` has many more."""

import json

import onnx
import pytest
import symport
import torch
import torchvision
from _symport_entry import command
from portable_models import MODELS, exported
from symport import ExportError, MismatchError, UnsupportedError
from symport._runtime.targets import PACKAGES, answers_in, installed_release, target_named
from symport.testing import assert_exports
from torch import nn

RUNTIMES = pytest.mark.parametrize("runtime", PACKAGES)


def in_runtime(runtime, path, *tensors):
    if not installed_release(runtime):
        pytest.skip(f"{PACKAGES[runtime]} is not installed")
    feed = {f"x{i}": x for i, x in enumerate(tensors)}
    return answers_in(target_named(runtime), str(path), [feed], 100)[0]


@RUNTIMES
@pytest.mark.parametrize("name", ["squeeze and excitation", "gru", "topk", "nearest", "chunks"])
def test_default_files(name, runtime, tmp_path):
    model, make = exported(name, path := tmp_path / "model.onnx")
    _, got, error = in_runtime(runtime, path, *(inputs := make(3)))
    assert not error
    torch.testing.assert_close(got, list(model(*inputs)), rtol=1e-3, atol=1e-4)


@RUNTIMES
def test_packed_sequences_are_right_or_fail_visibly_and_with_a_target_are_right(runtime, tmp_path):
    model, make = exported("packed lstm", path := tmp_path / "model.onnx")
    _, got, error = in_runtime(runtime, path, *(inputs := make(3)))
    if not error and not all(x.isnan().all() for x in got):
        torch.testing.assert_close(got, list(model(*inputs)), rtol=1e-3, atol=1e-4)
    # tract does not sort an axis of unknown length.
    model, make = exported("packed lstm", path, is_static=runtime == "tract", target=runtime)
    _, got, _ = in_runtime(runtime, path, *(inputs := make(2)))
    torch.testing.assert_close(got, list(model(*inputs)), rtol=1e-3, atol=1e-4)


@RUNTIMES
def test_boxes_with_low_scores_are_kept_or_the_runtime_raises(runtime, tmp_path):
    boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6], [8, 8, 9, 9]])
    example, path = (boxes, torch.tensor([0.5, 0.75, 0.25, 1])), tmp_path / "model.onnx"
    symport.export(lambda *x: torchvision.ops.nms(*x, 0.5), example, path, input_names=["x0", "x1"])
    assert in_runtime(runtime, path, *example)[1][0].tolist() == [3, 1, 2]
    scores = torch.tensor([-1, 0, -torch.inf, 1])
    _, got, error = in_runtime(runtime, path, boxes, scores)
    assert error if runtime == "opencv" else got[0].tolist() == [3, 1, 2]
    (kept,) = symport.session(path).run(None, {"x0": boxes.numpy(), "x1": scores.numpy()})
    assert kept.tolist() == [3, 1, 2]


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_stacked_layers_make_up_for_an_empty_batch_once(kind, tmp_path):
    layers, path = kind(4, 6, 3), tmp_path / "model.onnx"
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
    symport.export(lambda x: layers(x)[0], torch.randn(5, 2, 4), path, **options)
    assert [node.op_type for node in onnx.load(path).graph.node].count("Pad") == 1
    for x in (torch.randn(3, batch, 4) for batch in (0, 4)):
        (got,) = symport.session(path).run(None, {"x": x.numpy()})
        torch.testing.assert_close(torch.tensor(got), layers(x)[0])


def test_default_files_say_only_what_is_needed(tmp_path):
    for name in MODELS:
        exported(name, path := tmp_path / "model.onnx", verify=False)
        graph = onnx.load(path).graph
        constants = {x.name for x in graph.initializer}
        for node in graph.node:
            names = {x.name for x in node.attribute}
            assert not (node.op_type == "Shape" and names)
            assert not (node.op_type == "HardSigmoid" and "beta" in names)
            assert not (node.op_type in ("GRU", "LSTM") and not node.input[5])
            assert not (
                node.op_type == "TopK" and name == "topk" and node.input[1] not in constants
            )
        assert not any(x.dim_param for v in graph.value_info for x in v.type.tensor_type.shape.dim)


def test_tensorrt_is_steered_and_only_held_to_its_table():
    model, x = nn.Sequential(nn.LayerNorm(8), nn.GELU()), torch.randn(2, 8)
    old = symport.export(model, x, target="TensorRT 8.5")
    assert not {"Gelu", "LayerNormalization"} & {x.op_type for x in old.model_proto.graph.node}
    assert (old.opset, old.target) == (17, "TensorRT 8.5") and old.is_verified
    assert "only held to the table" in str(old)
    new = symport.export(model, x, target="tensorrt")
    assert [x.op_type for x in new.model_proto.graph.node] == ["LayerNormalization", "Gelu"]


def test_what_cannot_be_steered_round_is_refused_with_its_layer_and_line(tmp_path):
    class Places(nn.Module):
        def forward(self, x):
            return x.nonzero()

    model, message = (
        nn.Sequential(nn.ReLU(), Places()),
        r"(?s)OpenCV 4.*NonZero.* in 1 at .*x\.nonzero",
    )
    with pytest.raises(UnsupportedError, match=message):
        symport.export(model, torch.ones(3), tmp_path / "x.onnx", target="opencv:4.14")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tflite"}, "must be one of onnxruntime, tensorrt"),
        ({"target": "tensorrt:7"}, "begins at 8.5"),
        ({"target": "tensorrt:8.6", "opset_version": 20}, "none above 17"),
    ],
)
def test_bad_targets(options, message):
    with pytest.raises(ExportError, match=message):
        symport.export(nn.ReLU(), torch.ones(2), **options)


def wrong_file(path):
    """That of `net.py`, with a LeakyRelu of another slope in the middle."""
    path.with_name("net.py").write_text(
        "import torch\nfrom torch import nn\n"
        "def net(slope=0.1):\n    torch.manual_seed(0)\n"
        "    layers = nn.Linear(8, 8), nn.LeakyReLU(slope), nn.Linear(8, 4)\n"
        "    return nn.Sequential(*layers), torch.randn(3, 8)\n"
    )
    source = f"{path.with_name('net.py')}:net"
    assert command.main(["export", source, "--init", "slope=0.5", "-o", str(path)]) == 0
    return source


def test_verify_locates_a_difference_in_another_runtime(tmp_path, capsys):
    pytest.importorskip("tract")
    source = wrong_file(path := tmp_path / "net.onnx")
    arguments = ["verify", str(path), source, "--runtime", "tract"]
    assert command.main([*arguments, "--init", "slope=0.5"]) == 0
    assert command.main(arguments) == 1
    assert "in tract" in (said := capsys.readouterr().out) and "diverges is LeakyRelu" in said
    assert command.main([*arguments[:-1], "tensorrt"]) == 2


def test_an_export_is_verified_in_its_target_and_a_fault_there_is_located():
    pytest.importorskip("tract")
    (report,) = assert_exports(nn.Linear(4, 2), torch.randn(3, 4), target="tract")
    assert report.runtime.startswith("tract") and report.is_verified
    model = nn.Sequential(nn.Tanh(), nn.Upsample(size=(6, 7), mode="bilinear"), nn.Sigmoid())
    with pytest.raises(MismatchError, match=r"(?s)^tract.*diverges is Resize.* in 1 at"):
        symport.export(model, torch.randn(2, 3, 4, 4), dynamic_axes={"input": [0]}, target="tract")


def test_inspect_holds_any_file_to_a_table(tmp_path, capsys):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 20, "vendor": 1]>
        main (float[n, 4] x, int64[1] k) => (float[n, m] y) {
            sizes = Shape<start=1>(x)
            top, places = TopK(x, k)
            y = vendor.Mish(top)
        }""")
    onnx.save(model, path := str(tmp_path / "model.onnx"))
    found = {}
    for target in ("tensorrt:8.5", "tensorrt:10.1"):
        assert command.main(["inspect", path, "--target", target, "--json"]) == 1
        found[target] = [x["what"] for x in json.loads(capsys.readouterr().out)["objections"]]
    assert found == {
        "tensorrt:8.5": ["opset 20", "Shape", "TopK", "vendor::Mish"],
        "tensorrt:10.1": ["vendor::Mish"],
    }
