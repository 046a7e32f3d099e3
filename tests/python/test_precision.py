import io

import onnx
import onnxruntime as ort
import pytest
import symport
import torch
from symport import ExportError, MismatchError
from torch import nn

AXES = {"input": {0: "n"}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network(width=128):
    layers = nn.Linear(width, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 256), nn.Tanh()
    return nn.Sequential(*layers, nn.Linear(256, 32)).eval()


def written(model, example, **options):
    report = symport.export(model, example, file := io.BytesIO(), **options)
    return report, file.getvalue()


def answer(file, *tensors):
    session = ort.InferenceSession(file)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), tensors, strict=True)}
    return torch.tensor(session.run(None, feed)[0])


def cosine(a, b):
    return torch.cosine_similarity(a.double(), b.double(), -1).mean().item()


def operators(file):
    return [node.op_type for node in onnx.load_from_string(file).graph.node]


@pytest.mark.parametrize(
    ("options", "share", "least"),
    [
        ({"dtype": torch.float16}, 0.52, 0.99999),
        ({"dtype": "bfloat16"}, 0.52, 0.9999),
        ({"quantize": "int8"}, 0.29, 0.9998),
        ({"quantize": "int8", "dtype": "float16"}, 0.29, 0.9998),
        ({"quantize": "int8", "target": "onnxruntime"}, 0.29, 0.9998),
        ({"quantize": "int4"}, 0.16, 0.98),
        ({"quantize": "int4", "dtype": "float16"}, 0.15, 0.98),
    ],
)
def test_the_file_is_smaller_and_loses_what_the_report_says(options, share, least):
    model, x, other = network(), torch.randn(16, 128), torch.randn(50, 128)
    report, file = written(model, x, dynamic_axes=AXES, **options)
    assert len(file) < share * len(written(model, x)[1])
    assert report.is_verified and not report.kept_wider
    assert report.losses[0].cosine == pytest.approx(cosine(answer(file, x), model(x)), abs=2e-3)
    assert cosine(answer(file, other), model(other)) > least
    assert "cosine" in str(report) and report.precision.encode() in file


class Tied(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table, self.mix = nn.Embedding(2000, width), nn.Linear(width, width)
        nn.init.normal_(self.table.weight, std=0.3)

    def forward(self, ids):
        return {"logits": self.mix(self.table(ids)) @ self.table.weight.T}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("width", [64, 100])
@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ({"dtype": "float16"}, 16),
        ({"dtype": "bfloat16"}, 16),
        ({"quantize": "int8"}, 9),
        ({"quantize": "int4"}, 6),
    ],
)
def test_a_tied_table_is_lowered_and_stored_once(options, bits, width, optimize):
    model, ids = Tied(width).eval(), torch.randint(2000, (2, 20))
    report, file = written(model, ids, optimize=optimize, **options)
    assert len(file) < 2000 * width * bits / 8 * 1.1 + 4 * width**2
    ours, theirs = answer(file, ids).double().log_softmax(-1), model(ids)["logits"].double()
    divergence = (theirs.softmax(-1) * (theirs.log_softmax(-1) - ours)).sum(-1).mean().item()
    (loss,) = report.losses
    assert loss.kl == pytest.approx(divergence, rel=0.02, abs=1e-5) and divergence < 0.05
    agreement = (ours.argmax(-1) == theirs.argmax(-1)).double().mean().item()
    assert loss.agreement == pytest.approx(agreement, abs=0.03)


@pytest.mark.parametrize("target", [None, "onnxruntime"])
@pytest.mark.parametrize(("quantize", "steps"), [("int4", 8), ("int8", 127)])
def test_looked_up_rows_are_within_a_step_of_the_table(quantize, steps, target):
    table = nn.Embedding(50, 100)
    ids = torch.arange(50).view(2, 25)
    got = answer(written(table, ids, quantize=quantize, target=target)[1], ids)
    assert ((got - table(ids)).abs() <= 1.5 * table(ids).abs().amax(-1, True) / steps).all()


def test_a_layer_that_narrows_its_input_has_longer_blocks():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(128, 256), nn.Linear(256, 128), nn.Linear(128, 128))
    x = torch.randn(8, 128)
    file = written(model, x, quantize="int4")[1]
    nodes = onnx.load_from_string(file).graph.node
    assert [a.i for node in nodes for a in node.attribute if a.name == "block_size"] == [
        64,
        128,
        64,
    ]
    assert torch.cosine_similarity(answer(file, x), model(x)).min() > 0.98


def test_onnx_runtimes_own_quantizer_sees_a_tied_head():
    graph = onnx.load_from_string(written(Tied(64).eval(), torch.randint(2000, (2, 20)))[1]).graph
    weights = {x.name: list(x.dims) for x in graph.initializer}
    assert [64, 2000] in [
        weights.get(node.input[1]) for node in graph.node if node.op_type == "MatMul"
    ]
    assert [2000, 64] not in weights.values()


def test_a_layer_that_would_overflow_stays_float32():
    model = network()
    model[0].weight.data *= 1e5
    x = torch.randn(8, 128)
    assert not model.half()(x.half()).isfinite().all()
    model = network()
    model[0].weight.data *= 1e5
    report, file = written(model, x, dtype="float16")
    assert report.kept_wider == ["0.weight computes in float32, as it would overflow"]
    types = {x.name: x.data_type for x in onnx.load_from_string(file).graph.initializer}
    assert (types["0.weight"], types["3.weight"]) == (
        onnx.TensorProto.FLOAT,
        onnx.TensorProto.FLOAT16,
    )
    assert cosine(answer(file, x), model(x)) > 0.99999


def test_positions_stay_float32_although_the_samples_are_short():
    linear = nn.Linear(16, 16)

    def model(x):
        return linear(x) * torch.arange(x.size(0))[:, None].float().cos()

    _, file = written(model, torch.randn(5, 16), dynamic_axes={"x": [0]}, dtype="float16")
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(file)).graph
    types = {x.name: x.type.tensor_type.elem_type for x in graph.value_info}
    assert [types[x.input[0]] for x in graph.node if x.op_type == "Cos"] == [onnx.TensorProto.FLOAT]


def with_a_fragile_layer():
    """Its large columns meet inputs that are always zero, and take all of each row's steps."""
    model = nn.Sequential(*(nn.Linear(128, 128) for _ in range(5))).eval()
    model[1].weight.data[::16] = model[1].bias.data[::16] = 0
    model[2].weight.data[:, ::16] = 20
    return model


def test_the_layer_that_loses_most_is_kept_wider():
    model, x = with_a_fragile_layer(), torch.randn(32, 128)
    report, file = written(model, x, quantize="int8")
    assert report.kept_wider == ["2.weight is float32"]
    assert cosine(answer(file, x), model(x)) > 0.995
    report, _ = written(model, x, quantize="int8", min_cosine=0.5)
    assert not report.kept_wider and report.losses[0].cosine < 0.995


def test_a_file_past_its_budget_is_refused(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"the old file")
    with pytest.raises(MismatchError, match=r"loses too much in int4.*cosine of 0\.99.*0\.999999"):
        symport.export(network(), torch.randn(4, 128), path, quantize="int4", min_cosine=0.999999)
    assert [x.read_bytes() for x in tmp_path.iterdir()] == [b"the old file"]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, padding=1)
        self.head = nn.Linear(16, 20)

    def forward(self, image):
        x = self.first(image).relu()
        return self.head((x + self.second(x)).relu().mean((2, 3)))


def test_static_int8_runs_in_integer_kernels_on_the_ranges_of_the_calibration(tmp_path):
    model, images = Residual().eval(), 10 * torch.randn(32, 3, 8, 8)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images), 8)
    options = {"dynamic_axes": {"image": [0]}, "quantize": "int8-static", "calibration": loader}
    report, file = written(model, torch.randn(2, 3, 8, 8), **options)
    other = 10 * torch.randn(5, 3, 8, 8)
    assert "4 samples" in report.precision and cosine(answer(file, other), model(other)) > 0.999
    settings = ort.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(tmp_path / "x.onnx"), 4
    ort.InferenceSession(file, settings)
    fused = operators((tmp_path / "x.onnx").read_bytes())
    assert fused.count("QLinearConv") == 2 and "QLinearAdd" in fused


@pytest.mark.parametrize("options", [{"dtype": "float16"}, {"quantize": "int4"}])
def test_layers_in_branches_and_loops(options):
    a, b, cell = nn.Linear(64, 64), nn.Linear(64, 64), nn.LSTM(64, 32)

    def model(x):
        state = a(x[0]) if x.sum() > 0 else b(x[0])
        for row in x:
            state = (a(state) + row).tanh()
        return cell(state[None])[0]

    x = torch.rand(4, 64)
    _, file = written(model, x, dynamic_axes={"x": [0]}, calibration=[x, -x], **options)
    for other in (torch.rand(7, 64), -torch.rand(2, 64)):
        assert cosine(answer(file, other), model(other)) > 0.98


def test_the_result_without_a_file_can_be_run_and_saved(tmp_path):
    model, x = network(), torch.randn(4, 128)
    exported = symport.export(model, x, dtype="float16", verify=False)
    exported.save(tmp_path / "model.onnx")
    assert answer(str(tmp_path / "model.onnx"), x).equal(exported(x)[0])
    assert (tmp_path / "model.onnx").stat().st_size < 230e3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int8"}, "dtype is 'int8'"),
        ({"quantize": "int2"}, "quantize is 'int2'"),
        ({"max_kl": 0.1}, "max_kl has no use"),
        ({"quantize": "int8", "min_cosine": 2}, "min_cosine is 2"),
        ({"quantize": "int8-static"}, "needs calibration"),
        ({"quantize": "int8", "calibration": []}, "at least one item"),
        ({"quantize": "int8", "calibration": [(1, 2)]}, "an item of calibration"),
        ({"quantize": "int8", "calibration": [torch.ones(3, 128)]}, "calibration.*dynamic_axes"),
        ({"dtype": "float16", "export_params": False}, "cannot be inputs"),
        ({"quantize": "int4", "target": "tensorrt"}, "MatMulNBits"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, message):
    with pytest.raises(ExportError, match=message):
        symport.export(network(), torch.randn(4, 128), **options)


def test_a_model_in_another_type_is_told_what_to_do():
    with pytest.raises(ExportError, match=r"call float\(\)"):
        symport.export(network().double(), torch.randn(4, 128).double(), quantize="int8")


def test_a_model_of_tiny_weights_is_told_so():
    with pytest.raises(ExportError, match="none of 64 elements or more"):
        symport.export(nn.Linear(4, 4), torch.randn(2, 4), dtype="float16")
