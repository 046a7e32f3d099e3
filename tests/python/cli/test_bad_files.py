"""Damaged and foreign files get a refusal that names them."""

import random
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import symport
import torch
from safetensors.torch import save_file
from symport._cli.input_specs import LARGEST_INPUT, parse_dynamic, parse_input
from symport._errors import UsageError

X = "--input x:float32[batch=2,4]"
COMMANDS = {
    "model.onnx": ["inspect {}", "verify {} nets.py:Net"],
    "model.pt": [f"export {{}} {X}"],
    "model.pt2": ["export {}"],
    "weights.pt": [f"export nets.py:Net {X} --weights {{}}"],
    "weights.safetensors": [f"export nets.py:Net {X} --weights {{}}"],
    "inputs.npz": ["export nets.py:Net --input {}"],
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    model, x = torch.nn.Linear(4, 300), torch.ones(2, 4)
    symport.export(model, x, folder / "model.onnx")
    torch.jit.trace(model, x).save(str(folder / "model.pt"))
    torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")
    torch.save(model.state_dict(), folder / "weights.pt")
    save_file(model.state_dict(), folder / "weights.safetensors")
    np.savez(folder / "inputs.npz", x=x.numpy())
    return {name: (folder / name).read_bytes() for name in COMMANDS}


@pytest.mark.parametrize("name", COMMANDS)
def test_truncated_empty_and_foreign_files(symport_command, samples, name):
    whole = samples[name]
    foreign = [b"", b"some text\n", random.Random(0).randbytes(500), b"\x80\x02", b"PK\x03\x04"]
    foreign.append(samples["model.onnx" if name == "inputs.npz" else "inputs.npz"])
    for content in (*foreign, whole[:20], whole[: len(whole) // 2], whole[:-30]):
        Path(name).write_bytes(content)
        for command in COMMANDS[name]:
            assert name in symport_command(command.format(name), 2).err
    Path(name).unlink()
    Path(name).mkdir()
    assert name in symport_command(COMMANDS[name][0].format(name), 2).err


def test_state_dict_in_place_of_a_model(symport_command, samples):
    Path("weights.pt").write_bytes(samples["weights.pt"])
    assert "--weights weights.pt" in symport_command(f"export weights.pt {X}", 2).err


def test_damaged_onnx_files_are_described_or_refused(folder, samples):
    from _symport_entry.command import main

    generator, whole = random.Random(0), samples["model.onnx"]
    codes = set()
    for _ in range(150):
        content = bytearray(whole)
        for _ in range(generator.randint(1, 3)):
            content[generator.randrange(300)] = generator.randrange(256)
        Path("a.onnx").write_bytes(content)
        codes.add(main(["inspect", "a.onnx", *["--json"] * generator.randrange(2)]))
    assert codes == {0, 2}


@pytest.mark.parametrize("location", ["../outside", "{outside}", "link", "missing", "short"])
def test_external_data_must_be_whole_and_in_the_folder(symport_command, folder, location):
    Path("below").mkdir()
    symport_command(f"export nets.py:Net --init width=300 {X} --external-data -o below/a.onnx")
    outside = Path("below/a.onnx.data").rename("outside").resolve()
    Path("below/link").symlink_to(outside)
    Path("below/short").write_bytes(outside.read_bytes()[:-1])
    model = onnx.load("below/a.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = location.format(outside=outside)
    Path("below/a.onnx").write_bytes(model.SerializeToString())
    words = {"missing": "missing", "short": "truncated"}.get(location, "outside the model's folder")
    for command in COMMANDS["model.onnx"]:
        assert words in symport_command(command.format("below/a.onnx"), 2).err


def test_npz_with_objects_or_a_false_size(symport_command):
    np.savez("objects.npz", x=np.array([{}], dtype=object))
    assert "objects.npz" in symport_command("export nets.py:Net -i objects.npz", 2).err
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "huge.npz" in symport_command("export nets.py:Net -i huge.npz", 2).err


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("ids:int64[batch=2,length=16]", ("ids", torch.int64, (2, 16), {0: "batch", 1: "length"})),
        (" a:0 : torch.Half [ n = 1 , 3, ] ", ("a:0", torch.float16, (1, 3), {0: "n"})),
        ("x:FP32[2]", ("x", torch.float32, (2,), {})),
        ("x:np.int32[2]", ("x", torch.int32, (2,), {})),
        ("bool[]", ("", torch.bool, (), {})),
        ("x:float32[0] = -1.5..2e3", ("x", torch.float32, (0,), {}, (-1.5, 2000))),
        ("x:uint8[1]=7", ("x", torch.uint8, (1,), {}, (7, 7))),
    ],
)
def test_input_spec(text, fields):
    spec = parse_input(text)
    assert spec == type(spec)(*fields)


@pytest.mark.parametrize(
    "text",
    [
        *("", "x", "x[2]", "x:float32[2", "x:float33[2]", "x:float32[-1]", "x:float32[2,,2]"),
        *("x:int8[1]=0..200", "x:int64[1]=0.5..2", "x:float32[1]=2..1", "x:float32[1]=nan"),
        *(f"x:uint8[{LARGEST_INPUT + 1}]", f"x:bool[{'1,' * 33}]", "x:bool[" * 10000),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_spec(text):
    with pytest.raises(UsageError):
        parse_input(text)


def test_mutated_input_specs_are_read_or_refused():
    generator, drawn = random.Random(0), 0
    pieces = [*"[]:=,. -0129\n\0é٣²", "..", "inf", "1e99", "9" * 20, "bool", "uint8", "complex64"]
    for _ in range(5000):
        text = generator.choice(["ids:int64[b=2,5]=0..9", "half[3]=-1..1", "x:0=n,-1=t"])
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(text) + 1)
            text = text[:at] + generator.choice(pieces) + text[at + generator.randrange(3) :]
        try:
            spec = parse_input(text) if "[" in text else parse_dynamic(text)
        except UsageError:
            continue
        if "[" in text and np.prod(spec.sizes) < 1000:
            tensor = spec.draw(torch.Generator())
            assert (tensor.shape, tensor.dtype) == (spec.sizes, spec.dtype)
            drawn += 1
    assert drawn > 100
