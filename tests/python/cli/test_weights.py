"""Checkpoints as training scripts save them."""

import argparse
import json
from pathlib import Path

import numpy as np
import pytest
import symport
import torch
from safetensors.torch import save_file
from symport._cli.weights import load_weights
from torch import nn

EXPORT = "export nets.py:Net --input x:float32[2,4] --no-verify --weights"


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def doubled(state):
    return {name: value * 2 for name, value in state.items()}


def assert_has_weights_of(net):
    x = torch.linspace(-1, 1, 8).reshape(2, 4)
    (got,) = symport.session("nets.onnx").run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), net(x))


LOSS = {"criterion.weight": torch.ones(3)}
CHECKPOINTS = {
    "stacked prefixes": lambda s: prefixed("_orig_mod.module.", s),
    "a compiled part": lambda s: {k.replace("first.", "first._orig_mod."): v for k, v in s.items()},
    "any key": lambda s: {
        "run": {"best": s},
        "optimizer": {"state": {0: {"step": torch.ones(())}}},
    },
    "a tuple": lambda s: (7, s),
    "a criterion beside": lambda s: {"state_dict": prefixed("classifier.", s) | LOSS},
    "a criterion among": lambda s: s | LOSS | {"epoch": 3},
    "an average": lambda s: prefixed("module.", s) | {"n_averaged": torch.tensor(4)},
    "the usual key first": lambda s: {"ema": doubled(s), "model": s},
    "equal copies": lambda s: {"best": s, "last": dict(s)},
    "one dict for each part": lambda s: {
        part: {kind: s[f"{part}.{kind}"] for kind in ("weight", "bias")}
        for part in ("first", "last")
    },
    "records": lambda s: {
        "net": s,
        "args": argparse.Namespace(data=Path("data")),
        "score": np.float64(0.5),
        "history": np.arange(3),
    },
}


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_the_state_dict_is_found(symport_command, net, kind):
    torch.save(CHECKPOINTS[kind](net.state_dict()), "w.pt")
    symport_command(f"{EXPORT} w.pt")
    assert_has_weights_of(net)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda s: {"teacher": doubled(s), "student": s}, "teacher, student"),
        (lambda s: prefixed("student.", s) | {"head.weight": torch.ones(1)}, "head.weight"),
    ],
)
def test_a_choice_is_the_users(symport_command, net, make, words):
    torch.save(make(net.state_dict()), "w.pt")
    error = symport_command(f"{EXPORT} w.pt", 2).err
    assert words in error and "--weights-key" in error
    assert "nothing under 'pupil'" in symport_command(f"{EXPORT} w.pt --weights-key pupil", 2).err
    symport_command(f"{EXPORT} w.pt --weights-key student")
    assert_has_weights_of(net)


@pytest.mark.parametrize("extra", ["head.weight", "module.first.bias"])
def test_a_weight_that_is_left_over_is_refused(symport_command, net, extra):
    torch.save({"model": net.state_dict() | {extra: torch.ones(4)}}, "w.pt")
    assert f"has no {extra}" in symport_command(f"{EXPORT} w.pt", 2).err


def test_numpy_and_torchscript_hold_weights_too(symport_command, net):
    np.savez("w.npz", **{name: x.double().numpy() for name, x in net.state_dict().items()})
    torch.jit.script(net).save("w.pt")
    for name in ("w.npz", "w.pt"):
        symport_command(f"{EXPORT} {name}")
        assert_has_weights_of(net)


def test_shards(symport_command, net):
    Path("run").mkdir()
    names = {"first": "w-00001-of-00002.safetensors", "last": "w-00002-of-00002.safetensors"}
    for part, name in names.items():
        save_file(prefixed(f"{part}.", getattr(net, part).state_dict()), f"run/{name}")
    places = {key: names[key.partition(".")[0]] for key in net.state_dict()}
    index = Path("run/w.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": places}), "utf-16")
    for given in (index, "run", f"run/{names['last']}"):
        symport_command(f"{EXPORT} {given}")
        assert_has_weights_of(net)
    assert "overwritten" in symport_command(f"{EXPORT} run -o run/{names['last']}", 2).err
    Path("run", names["first"]).rename(names["first"])
    assert f"{names['first']}', which is missing" in symport_command(f"{EXPORT} run", 2).err
    index.write_text(json.dumps({"weight_map": {"a": f"../{names['first']}"}}))
    assert "outside its folder" in symport_command(f"{EXPORT} run", 2).err


def test_versions_and_extra_state_reach_their_modules(folder):
    class Versioned(nn.Linear):
        _version = 5

        def get_extra_state(self):
            return {"labels": ["cat"]}

        def set_extra_state(self, state):
            self.labels = state["labels"]

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.read_version = metadata["version"]
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    wrapped = nn.ModuleDict({"module": nn.Sequential(Versioned(2, 2))})
    torch.save({"weights": wrapped.state_dict()}, "w.pt")
    load_weights(model := nn.Sequential(Versioned(2, 2)), "w.pt", None, False)
    assert (model[0].read_version, model[0].labels) == (5, ["cat"])
