"""Examples as people save and type them."""

from pathlib import Path

import numpy as np
import pytest
import symport
import torch
from symport._files.file_summary import summarize

MODELS = """
import torch
from torch import nn

def step(x, state):
    h, c = state
    return x @ h.T - c.sum()

def masked_step(x, state, mask=None):
    return step(x, state) if mask is None else step(x, state) * mask

def keyed(batch):
    return batch["x"] @ batch["h"].T - batch["c"].sum()

def either(left, right):
    return sum(part.sum() for side in (left, right) for part in side)

class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(5, 2), nn.Linear(4, 2)

    def forward(self, x, ids):
        return self.head(x) + self.table(ids)
"""
X, H, C = (np.arange(n * 4, dtype=np.float32).reshape(n, 4) for n in (2, 3, 5))


@pytest.fixture(autouse=True)
def models(folder):
    Path("models.py").write_text(MODELS)


def inputs_of(path):
    return [str(port) for port in summarize(path).inputs]


def assert_is_step(path, names):
    (got,) = symport.session(path).run(None, dict(zip(names, (X, H, C), strict=True)))
    np.testing.assert_array_equal(got, X @ H.T - C.sum())


@pytest.mark.parametrize("dtype", ["float64", ">f8", "float16", "int64", "uint8"])
def test_an_array_gets_the_models_type(symport_command, dtype):
    np.savez("a.npz", x=X.astype(dtype), label=np.arange(2))
    np.save("b.npy", X.astype(dtype))
    Path("b.npy").rename("B.NPY")
    for name in ("a.npz", "B.NPY"):
        assert "converted to float32" in symport_command(f"export nets.py:Net -i {name}").out
        assert inputs_of("nets.onnx") == ["x: float32[2, 4]"]


def test_whole_floats_become_indices(symport_command):
    np.save("ids.npy", np.ones(2))
    np.save("x.npy", X / np.float64(3))
    symport_command("export models.py:Mixed -i ids.npy -i x.npy")
    assert inputs_of("models.onnx") == ["x: float32[2, 4]", "ids: int64[2]"]
    np.save("ids.npy", np.full(2, 1.5))
    error = symport_command("export models.py:Mixed -i ids.npy -i x.npy", 3).err
    assert "The example is x: float32[2, 4], ids: float32[2]" in error


def test_a_type_that_the_model_takes_stays_unless_another_is_asked_for(symport_command):
    np.save("a.npy", X.astype(np.float64))
    symport_command("export nets.py:difference -i a.npy -i a.npy")
    assert inputs_of("nets.onnx") == ["left: float64[2, 4]", "right: float64[2, 4]"]
    symport_command("export nets.py:difference -i right:fp32=a.npy -i left:float32=a.npy")
    assert inputs_of("nets.onnx") == ["left: float32[2, 4]", "right: float32[2, 4]"]
    symport_command("verify nets.onnx nets.py:difference -i a.npy -i a.npy")


@pytest.mark.parametrize(
    ("model", "names"),
    [
        *((model, ("x", "h", "c")) for model in ("step", "masked_step", "keyed")),
        ("masked_step", ("x", "state.0", "state.1")),
        ("step", ("x", "state_0", "state_1")),
        ("keyed", ("batch.x", "batch.h", "batch.c")),
    ],
)
def test_tuples_and_dicts(symport_command, model, names):
    specs = (f"-i {name}:float32[{n},4]" for name, n in zip(names, ("n=2", 3, 5), strict=True))
    symport_command(f"export models.py:{model} {' '.join(specs)}")
    assert_is_step("models.onnx", names)
    assert inputs_of("models.onnx")[0] == f"{names[0]}: float32[n, 4]"
    symport_command(f"verify models.onnx models.py:{model}")


def test_saved_arguments_keep_their_structure(symport_command):
    x, h, c = map(torch.from_numpy, (X, H, C))
    for content in ((x, (h, c)), {"state": [h, c], "x": x}):
        torch.save(content, "example.pt")
        symport_command("export models.py:step -i example.pt")
        assert_is_step("models.onnx", ("x", "state.0", "state.1"))


def test_a_program_keeps_its_own_structure(symport_command):
    class Step(torch.nn.Module):
        def forward(self, x, state):
            return x @ state[0].T - state[1].sum()

    x, h, c = map(torch.from_numpy, (X, H, C))
    torch.export.save(torch.export.export(Step(), (x, (h, c))), "step.pt2")
    np.savez("a.npz", state_1=C, x=X, state_0=H)
    symport_command("export step.pt2 -i a.npz")
    assert_is_step("step.onnx", ("x", "state_0", "state_1"))


def test_a_grouping_that_fails_gives_its_cause(symport_command):
    np.savez("a.npz", x=X, h=H.T, c=C)
    error = symport_command("export models.py:step -i a.npz", 2).err
    assert "state=(h, c)) raises: mat1 and mat2 shapes" in error


def test_an_ambiguous_grouping_is_refused(symport_command):
    np.savez("a.npz", a=X, b=H, c=C)
    error = symport_command("export models.py:either -i a.npz", 2).err
    assert "left=(a, b), right=c" in error and "left=a, right=(b, c)" in error


@pytest.mark.parametrize(
    ("content", "words"), [({"x": X}, "np.savez(path, **arrays)"), (["a"], "only numbers")]
)
def test_an_array_of_other_things_is_named(symport_command, content, words):
    np.save("a.npy", content)
    assert words in symport_command("export nets.py:Net -i a.npy --allow-pickle", 2).err
