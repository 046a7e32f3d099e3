"""verify, inspect, ops, run and --report."""

import html.parser
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import symport
import torch
from onnx import helper, numpy_helper
from support import Fn

EXPORT = "export nets.py:Net --input x:float32[batch=2,4]"


def rewrite(path, change):
    model = onnx.load(path)
    change(model)
    onnx.save(model, path)


def test_verify_takes_its_inputs_from_the_file(symport_command):
    symport_command(EXPORT)
    result = symport_command("verify nets.onnx nets.py:Net --json").json
    assert result["agrees"] and {"batch=1", "batch=3"} < {run["inputs"] for run in result["runs"]}
    chosen = symport_command("verify nets.onnx nets.py:Net --sizes batch=40 --json").json
    assert [run["inputs"] for run in chosen["runs"]] == ["the example (batch=2)", "batch=40"]
    assert "'rows'" in symport_command("verify nets.onnx nets.py:Net --sizes rows=4", 2).err


def test_verify_says_which_sizes_cannot_be_run(symport_command):
    symport_command("export nets.py:Net --input x:float32[batch=2,width=4]")
    verify = "verify nets.onnx nets.py:Net -i float32[2,4] --sizes"
    assert "on batch=2, width=5" in symport_command(f"{verify} width=5", 3).err
    huge = "batch=99999999999,width=9999"
    assert "no inputs can be made" in symport_command(f"{verify} {huge}", 2).err


def test_verify_names_the_node_that_diverges(symport_command):
    def spoil(model):
        next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Softsign"

    symport_command(f"{EXPORT} --source-locations")
    rewrite("nets.onnx", spoil)
    done = symport_command("verify nets.onnx nets.py:Net", 1)
    assert "differs from" in done.out
    assert "diverges is Softsign 'act/Tanh' for aten::tanh at" in done.out
    assert "nets.py:14" in done.out
    symport_command("verify nets.onnx nets.py:Net --atol 10")


def foreign_difference(path, *nodes, **constants):
    """A file with other names, as another exporter would write."""
    a, b, c = (helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [None, 3]) for x in "abc")
    weights = [numpy_helper.from_array(torch.tensor(v).numpy(), k) for k, v in constants.items()]
    graph = helper.make_graph(list(nodes), "g", [a, b], [c], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )


def test_verify_finds_a_size_that_another_exporter_fixed(symport_command):
    foreign_difference("good.onnx", helper.make_node("Sub", ["a", "b"], ["c"]))
    symport_command("verify good.onnx nets.py:difference")
    nodes = (
        helper.make_node("Sub", ["a", "b"], ["d"]),
        helper.make_node("Reshape", ["d", "s"], ["c"]),
    )
    foreign_difference("fixed.onnx", *nodes, s=[2, 3])
    runs = symport_command("verify fixed.onnx nets.py:difference --json", 1).json["runs"]
    assert runs[0]["outcome"] == "agrees" and "Reshape" in runs[1]["detail"]


def test_verify_refuses_a_file_of_another_model(symport_command):
    symport_command(EXPORT)
    assert (
        "float32[batch, 4]"
        in symport_command("verify nets.onnx nets.py:Net -i float32[2,5]", 2).err
    )
    both = "-i float32[2,4] -i float32[2,4]"
    assert (
        "cannot be paired" in symport_command(f"verify nets.onnx nets.py:difference {both}", 2).err
    )


PARTLY = """
import torch

def noisy(x):
    return x + torch.rand_like(x) / 50

def half_noisy(x):
    return torch.cat([x * 2, torch.randn_like(x)], 1)

def both(x):
    return {"low": x - 1, "high": x + 1}

def nothing(x):
    return x[x > 100]
"""


@pytest.mark.parametrize(
    ("name", "written", "code", "words"),
    [
        ("noisy", lambda x: -x, 1, "No value could be compared"),
        ("nothing", lambda x: x[x > 200], 1, "No value could be compared"),
        ("half_noisy", lambda x: torch.cat([x * 2, x], 1), 0, "only its other elements"),
        ("half_noisy", lambda x: torch.cat([x * 3, x], 1), 1, "differs from"),
        ("half_noisy", lambda x: x * 2, 1, "where PyTorch gives"),
        ("both", lambda x: {"low": x - 1}, 1, "lacks the model's outputs high"),
        ("both --without-outputs high", lambda x: {"low": x - 1}, 0, "agrees with"),
        ("both --without-outputs low", lambda x: x + 1, 0, "agrees with"),
    ],
)
def test_verify_agrees_only_on_what_it_compared(symport_command, name, written, code, words):
    Path("partly.py").write_text(PARTLY)
    symport.export(written, torch.randn(2, 3), "a.onnx", dynamic_axes={"x": [0]}, verify=False)
    assert words in symport_command(f"verify a.onnx partly.py:{name}", code).out


CUSTOM = """
import symport, torch

@symport.opaque
def ranks(x):
    return torch.from_numpy(x.numpy().argsort())

def model(x):
    return ranks(x) + 1

if __name__ == "__main__":
    torch.onnx.export(model, torch.randn(2, 5), "custom.onnx", dynamic_axes={"x": [0]})
"""


def test_verify_runs_custom_nodes_with_the_models_functions(symport_command, monkeypatch):
    Path("custom.py").write_text(CUSTOM)
    symport_command("run custom.py")
    monkeypatch.setattr(symport._calls._memory, "functions", {})  # as in another process
    assert "agrees" in symport_command("verify custom.onnx custom.py:model").out


def test_inspect(symport_command):
    symport_command(f"{EXPORT} --init width=300 --external-data")
    found = symport_command("inspect nets.onnx --json").json
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 4]}]
    assert found["operators"] == {"Gemm": 2, "Tanh": 1}
    assert found["weight_elements"] == 4 * 300 + 300 + 300 * 3 + 3
    assert found["total_bytes"] == sum(path.stat().st_size for path in Path().glob("nets.onnx*"))
    assert "output: float32[batch, 3]" in symport_command("inspect nets.onnx").out


def test_inspect_shows_custom_nodes_and_preconditions(symport_command):
    def model(x):
        assert x.size(0) < 4
        return symport.opaque(torch.sin)(x)

    with pytest.warns(symport.ExportWarning):
        symport.export(
            model, torch.ones(2), "a.onnx", input_names=["\x1b[2Jx"], dynamic_shapes=(("n",),)
        )
    text = symport_command("inspect a.onnx").out
    assert "ai.symport::Function (torch.sin" in text and "Preconditions:\n  n < 4" in text
    assert "\x1b" not in text


def test_ops(symport_command):
    found = symport_command("ops softmax aten::tan* --json").json["operators"]
    assert {"aten::log_softmax", "aten::tanh"} < {name.partition(".")[0] for name in found}
    assert not any("relu" in name for name in found)
    symport_command("ops no_such_operator", 1)


SCRIPT = """
import sys, torch
from torch.onnx import export
from nets import Net

if __name__ == "__main__":
    export(Net(), (torch.ones(2, 4),), sys.argv[2], dynamo=False, opset_version=12)
    sys.exit(int(sys.argv[3]))
"""


def test_run(symport_command):
    Path("convert.py").write_text(SCRIPT)
    done = symport_command("run --json convert.py --json a.onnx 0")
    assert [(x["path"], x["opset"]) for x in done.json["exports"]] == [("a.onnx", 12)]
    assert onnx.load("a.onnx").producer_name == "symport"
    done = symport_command("run --opset 17 -m convert -o b.onnx 7", 7)
    assert "Exported b.onnx (opset 17)" in done.err
    assert "convert.py:8 raised IndexError" in symport_command("run convert.py -o c.onnx", 3).err
    assert "missing.py" in symport_command("run missing.py", 2).err
    assert "missing" in symport_command("run -m missing", 2).err


def test_run_prints_nothing_after_its_json(folder):
    Path("late.py").write_text("import atexit; atexit.register(print, 'bye')")
    command = [sys.executable, "-m", "symport", "run", "--json", "late.py"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert json.loads(done.stdout)["exports"] == [] and "bye" in done.stderr


STATEFUL = """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
    def forward(self, x):
        self.total += x.sum(0)
        return x + self.total
"""


def test_verify_draws_no_input_for_state(symport_command):
    Path("stateful.py").write_text(STATEFUL)
    symport_command("export stateful.py:Net --input x:float32[n=2,4] --state io")
    assert "agrees" in symport_command("verify stateful.onnx stateful.py:Net").out


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_report_plots_each_layer(symport_command):
    symport_command(f"{EXPORT} --report page.html")
    page = Page("page.html")
    assert page.tags.count("circle") == 3
    assert all(words in page.text for words in ("batch=3", "first: ", "act: ", "last: ", "Gemm"))
    assert not {"src", "href"} & page.attributes


def test_report_opens_with_what_a_reader_needs(symport_command):
    answer = symport_command(f"{EXPORT} --report page.html --json").json
    text = Page("page.html").text
    opening = text[: text.index("Inputs and outputs")]
    assert ("Not verified" not in opening) == answer["is_verified"]
    versions = torch.__version__, onnx.__version__, onnxruntime.__version__
    assert all(x in opening for x in (*versions, answer["tolerance"], "they are random"))
    assert "firstaten::linearnets.py:14" in text and "actaten::tanhnets.py:14" in text
    symport_command(f"{EXPORT} --report page.html --no-verify")
    assert "Not verified" in Page("page.html").text


def test_report_names_the_target_and_what_fewer_bits_lose(symport_command):
    options = "--target tensorrt:8.6 --dtype float16 --report page.html --json"
    model = "torch.nn:Linear --init in_features=16 --init out_features=16 -i x:float32[2,16]"
    answer = symport_command(f"export {model} -o linear.onnx {options}").json
    text = Page("page.html").text
    assert "for TensorRT 8.6" in text and "cosine" in answer["precision"]
    assert answer["precision"] in text


LIMITED = """
def model(x, account):
    y = x if x.size(0) > 1 else x[0]
    return y + 1 if account > 0 else y
"""


def test_report_has_no_folder_and_no_value_of_the_example(symport_command, folder):
    place = folder / "my secret (1)" / "at 12:30"
    place.mkdir(parents=True)
    (place / "limited.py").write_text(LIMITED)
    np.savez("example.npz", x=np.full((2, 3), 0.8125, np.float32), account=np.int64(987654321))
    options = ["-i", "example.npz", "--dynamic", "x:0=n", "--report", "page.html"]
    symport_command(["export", f"{place}/limited.py:model", *options])
    text = Page("page.html").text
    assert "limited.py:3" in text and "y = x if x.size(0) > 1 else x[0]" in text
    assert not any(x in text for x in (folder.name, "secret", "12:30", "987654321", "8125"))


def test_report_keeps_names_as_text(folder):
    name = "<script>alert(1)</script>$title\"'"
    model = Fn(lambda x: layers[name](x), layers := torch.nn.ModuleDict({name: torch.nn.Tanh()}))
    names = {"input_names": [name], "dynamic_axes": {name: {0: f"<img {name}"}}}
    symport.export(model, torch.randn(2, 3), "<b>.onnx", report="page.html", **names)
    page = Page("page.html")
    assert not {"script", "img", "b"} & set(page.tags)
    assert page.text.count(name) >= 4 and "<b>.onnx" in page.text
