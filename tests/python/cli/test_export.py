import json
import os
import pkgutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
import symport
import torch
from safetensors.torch import save_file
from support import declared_shape

X = "--input x:float32[batch=2,4]"
FIVE = torch.linspace(-1, 1, 20).reshape(5, 4)


def inputs_of(path):
    return {value.name: declared_shape(value) for value in onnx.load(path).graph.input}


def assert_is(path, model):
    session = symport.session(path)
    (got,) = session.run(None, {session.get_inputs()[0].name: FIVE.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), model(FIVE))


@pytest.mark.parametrize("source", ["nets.py:Net", "nets:Net", "nets.py:made"])
def test_code_with_a_state_dict(symport_command, net, source):
    torch.save(net.state_dict(), "weights.pt")
    done = symport_command(f"export {source} --weights weights.pt {X} -o out.onnx --json")
    assert_is("out.onnx", net)
    assert done.json["inputs"] == ["x"] and done.json["verified"][1]["inputs"] == "batch=3"


def test_safetensors_and_wrapped_checkpoints(symport_command, net):
    save_file(net.state_dict(), "a.safetensors")
    wrapped = {f"module.{key}": value for key, value in net.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": wrapped}, "b.ckpt")
    for weights in ("a.safetensors", "b.ckpt"):
        symport_command(f"export nets.py:Net --weights {weights} {X}")
        assert_is("nets.onnx", net)


def test_weights_of_another_model_are_refused(symport_command, net):
    torch.save({"first.weight": net.first.weight, "other": net.first.bias}, "w.pt")
    done = symport_command(f"export nets.py:Net --weights w.pt {X}", 2)
    assert "lacks first.bias" in done.err and "has no other" in done.err
    done = symport_command(f"export nets.py:Net --init width=5 --weights w.pt {X}", 2)
    assert "size mismatch for first.weight" in done.err


def test_torchscript_archive(symport_command, net):
    torch.jit.trace(net, FIVE).save("traced.pt")
    symport_command(f"export traced.pt {X}")
    assert_is("traced.onnx", net)


def test_exported_program_brings_its_inputs(symport_command, net):
    shapes = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(net, (FIVE[:3],), dynamic_shapes=shapes), "net.pt2")
    symport_command("export net.pt2")
    assert_is("net.onnx", net)
    symport_command("verify net.onnx net.pt2")


def test_pickled_model_needs_the_flag(symport_command, net):
    torch.save(net, "whole.pt")
    assert "--allow-pickle" in symport_command(f"export whole.pt {X}", 2).err
    assert "--allow-pickle" in symport_command(f"export nets.py:Net --weights whole.pt {X}", 2).err
    symport_command(f"export whole.pt {X} --allow-pickle")
    assert_is("whole.onnx", net)


def test_a_pickled_class_of_another_script_is_named(symport_command, monkeypatch):
    kind = type("Trained", (torch.nn.Identity,), {"__module__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr("__main__.Trained", kind, raising=False)
        torch.save(kind(), "whole.pt")
    error = symport_command(f"export whole.pt {X} --allow-pickle", 2).err
    assert "'Trained'" in error and "state_dict" in error


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_exported_program_is_not_unpickled(symport_command, net):
    program = torch.export.export(net, (FIVE,))
    program.example_inputs = ((FIVE,), {})
    program._example_inputs = ((FIVE,), {"extra": MakesFolder()})
    torch.export.save(program, "net.pt2")
    assert "--allow-pickle" in symport_command("export net.pt2", 2).err
    assert not Path("unpickled").exists()


def test_factory_gives_the_example(symport_command):
    symport_command("export nets.py:with_example --dynamic x:0=n --opset 13 --output-names y")
    model = onnx.load("nets.onnx")
    assert inputs_of("nets.onnx") == {"x": ["n", 4]}
    assert (model.opset_import[0].version, model.graph.output[0].name) == (13, "y")


def test_inputs_go_by_name_and_else_by_position(symport_command):
    feed = {"left": np.float32([5]), "right": np.float32([3])}
    symport_command("export nets.py:difference -i right:float32[1] -i left:float32[1]")
    assert symport.session("nets.onnx").run(None, feed)[0] == 2
    symport_command("export nets.py:difference -i b:float32[1] -i a:float32[1]")
    assert symport.session("nets.onnx").run(None, {"b": feed["left"], "a": feed["right"]})[0] == 2
    done = symport_command("export nets.py:difference -i right:float32[1] -i lfet:float32[1]", 2)
    assert "'lfet'" in done.err


def test_keyword_inputs_and_constants(symport_command):
    ids, mask = "ids:int64[batch=2,length=6]=0..9", "mask:bool[batch=2,length=6]"
    line = f"export nets.py:Text --init words=10 -i {mask} -i {ids} --keyword doubled=true"
    assert symport_command(f"{line} --json").json["outputs"] == ["total", "all"]
    feed = {"ids": np.int64([[1, 2, 3]]), "mask": np.array([[True, False, True]])}
    total, each = symport.session("nets.onnx").run(None, feed)
    np.testing.assert_allclose(total, 2 * (each[:, 0] + each[:, 2]), rtol=1e-6)


def test_integers_are_ones_where_zero_is_rejected(symport_command):
    symport_command("export nets.py:packed -i x:float32[n=8,t=5,3] -i lengths:int64[n=8]")
    feed = {"x": np.ones((2, 4, 3), np.float32), "lengths": np.int64([1, 3])}
    assert symport.session("nets.onnx").run(None, feed)[0].tolist() == [4, 4, 4]


def test_npz(symport_command):
    np.savez("named.npz", right=np.ones((2, 3), ">f4"), left=np.ones((3, 2), np.float32).T)
    np.savez_compressed("bare.npz", np.ones((2, 3), np.float32), np.ones((2, 3), np.float32))
    for name in ("named", "bare"):
        symport_command(
            f"export nets.py:difference -i {name}.npz --dynamic left:-1=k --dynamic right:1=k"
        )
        assert inputs_of("nets.onnx") == {"left": [2, "k"], "right": [2, "k"]}


def test_timm_inputs_are_inferred(symport_command):
    symport_command("export timm:test_resnet --random-weights --init num_classes=5")
    assert inputs_of("test_resnet.onnx") == {"x": ["batch", 3, 160, 160]}
    assert declared_shape(onnx.load("test_resnet.onnx").graph.output[0]) == ["batch", 5]


def test_torchvision_inputs_are_inferred(symport_command):
    symport_command("export torchvision:shufflenet_v2_x0_5 --random-weights --static --no-verify")
    assert inputs_of("shufflenet_v2_x0_5.onnx") == {"x": [2, 3, 224, 224]}


def save_bert(class_name, claimed=None, without=None):
    """To ./tiny, with the class that its settings claim, and without the weights of one prefix."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    model = getattr(transformers, class_name)(config).eval()
    weights = {k: v for k, v in model.state_dict().items() if not k.startswith(without or "?")}
    model.save_pretrained("tiny", state_dict=weights)
    model.config.architectures = [claimed or class_name]
    model.config.save_pretrained("tiny")
    return model


def test_a_head_that_the_checkpoint_lacks_is_left_out(symport_command):
    model = save_bert("BertModel", claimed="BertForMaskedLM")
    answer = symport_command("export hf:./tiny --json").json
    assert answer["outputs"] == ["last_hidden_state", "pooler_output"]
    assert "no weights for the head of BertForMaskedLM" in answer["notes"][-1]
    ids = torch.randint(50, (2, 5))
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    got = symport.session("tiny.onnx").run(None, {k: v.numpy() for k, v in feed.items()})
    torch.testing.assert_close(torch.from_numpy(got[1]), model(**feed).pooler_output)


def test_a_pooler_that_the_checkpoint_lacks_is_left_out(symport_command):
    save_bert("BertForMaskedLM")
    answer = symport_command("export hf:./tiny --hf-class AutoModel --json").json
    assert answer["outputs"] == ["last_hidden_state"]
    assert "no pooler" in answer["notes"][-2] and "cls.predictions" in answer["notes"][-1]


@pytest.mark.parametrize(
    ("option", "without", "named"),
    [
        ("--hf-class BertForQuestionAnswering", None, "qa_outputs.bias"),
        ("", "embeddings.LayerNorm", "embeddings.LayerNorm.bias"),
    ],
)
def test_weights_that_would_be_random_are_refused(symport_command, option, without, named):
    save_bert("BertModel", without=without)
    answer = symport_command(f"export hf:./tiny {option} --json", 2).json
    assert f"no values for {named}" in answer["error"]["message"]
    symport_command(f"export hf:./tiny {option} --random-weights --no-verify")


def test_weights_inside_a_layer_are_not_dropped(symport_command):
    model = save_bert("BertModel")
    model.encoder.layer[0].attention.register_buffer("masked_bias", torch.tensor(-1e9))
    model.save_pretrained("tiny")
    symport_command("export hf:tiny --no-verify")
    model.encoder.layer[0].output.gate = torch.nn.Linear(8, 1)
    model.save_pretrained("tiny")
    assert "encoder.layer.0.output.gate.bias" in symport_command("export hf:tiny", 2).err
    done = symport_command("export hf:tiny --hf-class BertModel --no-verify")
    assert "no place for the checkpoint's encoder.layer.0.output.gate" in done.out


def test_a_checkpoints_own_code_is_named_and_not_run(symport_command, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    model = save_bert("BertLMHeadModel")
    Path("tiny/custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        Path("tiny", name).write_text("open('marker', 'w').close()\n")
    settings = json.loads(Path("tiny/config.json").read_text())
    settings |= {"auto_map": {"AutoModel": "own.Net"}, "_attn_implementation": "some/kernel"}
    Path("tiny/config.json").write_text(json.dumps(settings))
    assert "own.Net, which was not run" in symport_command("export hf:tiny --no-verify").out
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    save_file(weights | {"projection.weight": torch.ones(2)}, "tiny/model.safetensors")
    assert "as own.Net: projection.weight" in symport_command("export hf:tiny", 2).err
    assert not Path("marker").exists()


def test_transformers_inputs_are_inferred(symport_command):
    save_bert("BertForSequenceClassification")
    assert symport_command("export hf:./tiny --json").json["outputs"] == ["logits"]
    names = ("input_ids", "attention_mask", "token_type_ids")
    assert inputs_of("tiny.onnx") == {name: ["batch", "length"] for name in names}
    symport_command("verify tiny.onnx hf:./tiny --sizes batch=5,length=33")


@pytest.mark.parametrize(
    ("line", "code", "kind", "words"),
    [
        (f"export missing.py:Net {X}", 2, "usage", "missing.py: No such file"),
        (f"export nets.py:Nett {X}", 2, "usage", "It defines: Net, Text"),
        (f"export nets.py {X}", 2, "usage", "nets.py:NAME"),
        (f"export no.such:Net {X}", 2, "usage", "'no.such' is not"),
        (f"export nets.py:Text {X}", 2, "usage", "--init"),
        ("export nets.py:Net", 2, "usage", "--input"),
        (f"export nets.py:Net {X} {X}", 2, "usage", "more than one"),
        (f"export nets.py:difference {X}", 2, "usage", "'right'"),
        ("export nets.py:Net -i x:float32[batch,4]", 2, "usage", "batch=2"),
        (f"export nets.py:Net {X} -o nowhere/a.onnx", 2, "usage", "nowhere"),
        (f"export nets.py:Net {X} -o nets.py", 2, "usage", "overwritten"),
        (f"export nets.py:Net {X} --random-weights", 2, "usage", "--random-weights"),
        (f"export nets.py:Net {X} --unknown", 2, "usage", "--unknown"),
        (f"export nets.py:Net {X} --opset 5", 2, "usage", "opset"),
        (f"export nets.py:Net {X} --dynamic y:0=n", 2, "usage", "'y'"),
        ("export nets.py:Net -i x:float32[n=2,n=4]", 2, "usage", "one size"),
        ("export resnet18", 2, "usage", "timm:NAME"),
        (f"export nets.py:Net {X} --no-verify --verify-in-onnxruntime", 2, "usage", "not allowed"),
        ("verify nets.py:Net nets.onnx", 2, "usage", "verify nets.onnx nets.py:Net"),
        ("export timm:no_such_model", 2, "usage", "no_such_model"),
        (f"export nets.py:steps {X}", 1, "refused", "nets.py:"),
        (f"export nets.py:failing {X}", 3, "model", "raised ValueError: from the model"),
        ("export nets.py:Net -i x:float32[2,5]", 3, "model", "nets.py:14"),
    ],
)
def test_mistakes(symport_command, folder, line, code, kind, words):
    done = symport_command(f"{line} --json", code)
    assert done.json["error"]["kind"] == kind
    assert words in done.json["error"]["message"] and words in done.err
    assert not list(folder.glob("*.onnx"))


def test_faults_in_the_users_file_give_its_line(symport_command):
    Path("broken.py").write_text("\ndef model(x:\n")
    assert "broken.py:2 has a syntax error" in symport_command(f"export broken.py:model {X}", 3).err
    Path("scalar.py").write_text("def model(x):\n    return x * x.item()\n")
    assert "scalar.py:2 raised" in symport_command(f"export scalar.py:model {X}", 3).err


def test_a_file_that_the_model_misses_is_the_models_error(symport_command):
    Path("reading.py").write_text("def model(x):\n    open('labels.txt')\n")
    done = symport_command(f"export reading.py:model {X}", 3)
    assert "reading.py:2 raised FileNotFoundError" in done.err


def test_an_onnx_file_is_no_model(symport_command):
    symport_command(f"export nets.py:Net {X}")
    assert "PyTorch model is expected" in symport_command("export nets.onnx", 2).err


def test_names_as_people_type_them(symport_command, net):
    Path("NET.PY").write_bytes(
        Path("nets.py").read_text().replace("\n", "\r\n").encode("utf-8-sig")
    )
    torch.save(net.state_dict(), "W.PTH")
    symport_command("export NET.PY::Net --weights W.PTH -i x:FP32[n=2,4] --custom-ops FORBID")
    assert_is("NET.onnx", net)


def test_untrained_weights_are_pointed_out(symport_command):
    assert "without --weights" in symport_command(f"export nets.py:Net {X}").out
    assert "without --weights" not in symport_command(f"export nets.py:made {X}").out


def test_entry_points_exist():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert callable(pkgutil.resolve_name(project["scripts"]["symport"]))
    assert pkgutil.resolve_name(project["entry-points"]["pytest11"]["symport"]).assert_exports


def test_traceback_on_request(symport_command):
    assert "in failing" in symport_command(f"export nets.py:failing {X} --traceback", 3).err


def test_help_does_not_import_torch():
    code = (
        "import sys, contextlib, _symport_entry.command as c\n"
        "for name in ['export', 'verify', 'inspect', 'ops', 'run']:\n"
        "    with contextlib.suppress(SystemExit): c.main([name, '--help'])\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert done.stdout.count("examples:\n  symport ") == done.stdout.count("exit codes:") == 5


def test_python_m_symport_prints_only_json(folder):
    command = [sys.executable, "-m", "symport", "export", "nets.py:with_example", "--json"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert done.stdout.startswith('{\n  "path": "nets.onnx"') and "importing" in done.stderr
