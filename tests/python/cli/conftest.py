import dataclasses
import importlib
import json
import sys
from pathlib import Path

import pytest
import torch
from _symport_entry.command import main

MODELS = """
import torch
from torch import nn

print("importing")


class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.first, self.act, self.last = nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 3)

    def forward(self, x):
        return self.last(self.act(self.first(x)))


class Text(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.table = nn.Embedding(words, 3)

    def forward(self, ids, scale=None, mask=None, doubled=False):
        out = self.table(ids) if mask is None else self.table(ids) * mask[..., None]
        return {"total": out.sum(1) * (2 if doubled else 1), "all": out}


def with_example():
    return Net(), (torch.ones(2, 4),)


def difference(left, right):
    return left - right


def packed(x, lengths):
    return nn.utils.rnn.pack_padded_sequence(x, lengths, True, False).data.sum(0)


def steps(x):
    return x * len({str(i): i for i in range(x.size(0))})


def failing(x):
    raise ValueError("from the model")


made = Net()

if __name__ == "__main__":
    raise SystemExit("this must not run")
"""


@dataclasses.dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, which holds nets.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", sys.argv.copy())
    Path("nets.py").write_text(MODELS)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def net(folder):
    """With other weights than the command line's own Net has."""
    sys.path.insert(0, str(folder))
    torch.manual_seed(7)
    return importlib.import_module("nets").Net().eval()


@pytest.fixture
def symport_command(folder, capfd):
    """Runs a command line in this process, and asserts its exit code."""

    def run(line, code=0):
        capfd.readouterr()
        try:
            got = main(line.split() if isinstance(line, str) else line)
        except SystemExit as request:
            got = request.code
        done = Done(got, *capfd.readouterr())
        assert done.code == code, done
        assert "Traceback" not in done.err or "--traceback" in line
        return done

    return run
