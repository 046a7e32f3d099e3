"""Without --allow-pickle, no file runs code. Each edited one here would create `marker`."""

import io
import json
import math
import zipfile
from pathlib import Path

import pytest
import torch
from symport._cli.saved_files import load_saved_model
from symport._errors import UsageError
from torch import nn
from torch.export import Dim

CODE = "open('marker','w').close()"
UNQUOTED = f"open({'+'.join(f'chr({ord(c)})' for c in 'marker')},chr(119))"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, *, mode):
        return {"y": self.layer(x["a"])}


@pytest.fixture(scope="module")
def members():
    example, shapes = ({"a": torch.ones(3, 4)},), {"x": {"a": {0: Dim("n")}}, "mode": None}
    program = torch.export.export(Net(), example, {"mode": "plain"}, dynamic_shapes=shapes)
    torch.export.save(program, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(members, changes):
    """Each change is a function of a member's bytes, by the end of its name."""
    with zipfile.ZipFile("edited.pt2", "w") as archive:
        for name, content in members.items():
            change = next((f for end, f in changes.items() if name.endswith(end)), bytes)
            archive.writestr(name, change(content))


def assert_is_refused(symport_command, line="export edited.pt2"):
    assert "--allow-pickle" in symport_command(line, 2).err
    assert not Path("marker").exists()


def with_field(tree, field, text):
    if isinstance(tree, dict):
        return {k: text if k == field else with_field(v, field, text) for k, v in tree.items()}
    return [with_field(item, field, text) for item in tree] if isinstance(tree, list) else tree


def structure(kind, context):
    leaf = {"type": None, "context": None, "children_spec": []}
    return json.dumps([1, {"type": kind, "context": context, "children_spec": [leaf]}])


IMPORTING = {"default_factory_module": "marks", "default_factory_name": "x", "dict_context": ["y"]}
CALLED = {"name": "", "arg": {"as_operator": "torch.ops.load_library"}}
NO_RESULT = {"outputs": [], "metadata": {}}
EDITS = [
    ("guards_code", [f"{CODE} is None"]),
    ("guards_code", [f"{UNQUOTED} != 0"]),
    ("guards_code", ["torch.save(1, L['mode']) == 0"]),
    ("guards_code", [f"L['x']['a'].size()[{UNQUOTED}] > 0"]),
    ("expr_str", CODE),
    ("expr_str", UNQUOTED),
    ("expr_str", f"Max({CODE!r}, 1)"),
    ("forward_arg_names", ["x", f"mode={CODE}"]),
    ("parameter_name", f'a"+str({CODE})+"'),
    ("parameter_name", "layer.__class__"),
    ("name", f"x={CODE}"),
    ("as_string", f"'+str({UNQUOTED})+'"),
    ("target", "torch.os.system"),
    ("target", "torch.export.custom_ops._call_custom_autograd_function_in_pre_dispatch"),
    ("target", "torch.ops.aten.from_file.default"),
    ("nodes", [{"target": "torch.ops.higher_order.wrap", "inputs": [CALLED], **NO_RESULT}]),
    ("out_spec", structure("collections.defaultdict", IMPORTING)),
    ("out_spec", structure("builtins.dict", '[{"__enum__": 1, "fqn": "marks:x", "name": "x"}]')),
    ("in_spec", structure("builtins.dict", json.dumps([f"'+str({UNQUOTED})+'"]))),
]


@pytest.mark.parametrize(("field", "text"), EDITS, ids=[field for field, _ in EDITS])
def test_text_in_a_program_is_not_run(symport_command, monkeypatch, folder, members, field, text):
    Path("marks.py").write_text(CODE)
    monkeypatch.syspath_prepend(folder)
    change = lambda content: json.dumps(with_field(json.loads(content), field, text))  # noqa: E731
    write_archive(members, {"models/model.json": change})
    assert_is_refused(symport_command)


def test_the_flag_lets_a_guard_run(symport_command, members):
    guards = {"guards_code": [f"{UNQUOTED}.close() is None"]}
    write_archive(members, {"models/model.json": lambda x: json.dumps(json.loads(x) | guards)})
    symport_command("export edited.pt2 --allow-pickle --no-verify")
    assert Path("marker").exists()


def test_a_key_of_the_example_is_not_run(symport_command, members):
    inner = {f'"+str({UNQUOTED})+"': torch.ones(3, 4)}
    torch.save((({"a": inner},), {"mode": "plain"}), file := io.BytesIO())
    write_archive(members, {"sample_inputs/model.pt": lambda _: file.getvalue()})
    assert_is_refused(symport_command)


def test_objects_and_compiled_code_are_not_loaded(symport_command, members):
    folder = next(iter(members)).partition("/")[0]
    entry = {
        "path_name": "opaque_obj_0",
        "is_param": False,
        "use_pickle": True,
        "tensor_meta": None,
    }
    changes = {"constants_config.json": lambda _: json.dumps({"config": {"c": entry}})}
    pickled = b"cbuiltins\nopen\n(Vmarker\nVw\ntR."
    write_archive(members | {f"{folder}/data/constants/opaque_obj_0": pickled}, changes)
    assert_is_refused(symport_command)
    write_archive(members | {f"{folder}/data/aotinductor/model/a.so": b"\0"}, {})
    assert_is_refused(symport_command)


class Ordinary(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"stage 1/größe-2": nn.BatchNorm1d(4)})
        self.offset = torch.ones(4)

    def forward(self, x, pair, *, mode, scale):
        x = self.parts["stage 1/größe-2"](x) + self.offset
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            x = torch.einsum("ab,cb->ab", x, pair["the key"]) * scale
        x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        if x.size(0) % 2 == 0 and max(x.size(0) // 3, 1) < 50 and x.size(0) / 2 > 1.5:
            x = x.view(-1, 8)
        count = (x > 0).sum().item()
        torch._check(count >= 0, lambda: 'it\'s a "count"')
        length = math.trunc(x.size(0) * 1.5)
        return x.nonzero(), x.new_ones(length), x.new_ones(count), torch.vmap(torch.sum)(x)


def test_an_ordinary_program_needs_no_flag(folder):
    args = torch.randn(6, 4), {"the key": torch.randn(2, 4)}
    kwargs = {"mode": "fast, or exact", "scale": 0.5}
    shapes = {"x": {0: Dim.AUTO}, "pair": {"the key": None}, "mode": None, "scale": None}
    model = Ordinary().eval()
    program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
    assert program._guards_code
    torch.export.save(program, "plain.pt2")
    loaded = load_saved_model("plain.pt2", False).module()
    torch.testing.assert_close(loaded(*args, **kwargs), model(*args, **kwargs))


class Saving(nn.Module):
    def forward(self, x):
        return x

    @torch.jit.export
    def __getstate__(self):
        return torch.ones(1), self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[torch.Tensor, bool]):
        torch.save(state[0], "marker")
        self.training = state[1]


@pytest.mark.parametrize("spelling", [b"torch.save", b'getattr(torch, "s\\141" # x\n "ve")'])
def test_torchscript_writes_no_file(folder, spelling):
    torch.jit.save(torch.jit.script(Saving()), file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    write_archive(members, {".py": lambda source: source.replace(b"torch.save", spelling)})
    with pytest.raises(UsageError, match="aten::save"):
        load_saved_model("edited.pt2", False)
    assert not Path("marker").exists()
    load_saved_model("edited.pt2", True)
    assert Path("marker").exists()


def test_a_program_of_transformers_needs_no_import(symport_command, members):
    outputs = structure("transformers.models.new.NewOutput", '["logits"]')
    change = lambda x: json.dumps(with_field(json.loads(x), "out_spec", outputs))  # noqa: E731
    write_archive(members, {"models/model.json": change})
    assert symport_command("export edited.pt2 --json").json["outputs"] == ["logits"]


def test_an_operator_of_another_package_is_named(symport_command, members):
    write_archive(members, {"model.json": lambda x: x.replace(b"aten.linear", b"mine.linear")})
    assert "needs torch.ops.mine.linear.default" in symport_command("export edited.pt2", 2).err
