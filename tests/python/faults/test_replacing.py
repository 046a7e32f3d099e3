"""A graph and its external data take the place of the old ones together."""

import os
import stat
from pathlib import Path

import onnx
import onnxruntime
import pytest
import symport
import torch
from torch import nn

X = torch.linspace(-1, 1, 128).reshape(2, 64)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(path, external_data=True):
    model = nn.Linear(64, 64)
    symport.export(model, X, path, external_data=external_data, verify=False)
    return model


def assert_holds(path, model):
    for source in (path, onnx.load(path, format="protobuf").SerializeToString()):
        (got,) = onnxruntime.InferenceSession(source).run(None, {"input": X.numpy()})
        torch.testing.assert_close(torch.from_numpy(got), model(X))


def listing():
    return sorted(map(str, Path().rglob("*")))


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_both_files_are_replaced_and_data_goes_with_the_need_for_it():
    export("a.onnx")
    assert_holds("a.onnx", export("a.onnx"))
    assert listing() == ["a.onnx", "a.onnx.data"]
    assert_holds("a.onnx", export("a.onnx", external_data=False))
    assert listing() == ["a.onnx"]


def test_data_that_the_old_file_does_not_name_stays():
    first = export("a.onnx")
    os.rename("a.onnx", "kept.onnx")
    for _ in range(2):
        export("a.onnx", external_data=False)
    assert_holds("kept.onnx", first)


def test_data_under_another_files_name_stays():
    first = export("a.onnx")
    Path("copy.onnx").write_bytes(Path("a.onnx").read_bytes())
    export("copy.onnx", external_data=False)
    assert_holds("a.onnx", first)


def test_what_a_killed_export_left_goes_with_the_next():
    export("a.onnx")
    os.renames("a.onnx.data", ".symport-1-0.tmp/a.onnx.data")
    proto = onnx.load("a.onnx", load_external_data=False)
    for tensor in proto.graph.initializer:
        for entry in tensor.external_data:
            entry.value = entry.value.replace("a.onnx", ".symport-1-0.tmp/a.onnx")
    Path("a.onnx").write_bytes(proto.SerializeToString())
    assert_holds("a.onnx", export("a.onnx"))
    assert listing() == ["a.onnx", "a.onnx.data"]


@pytest.mark.parametrize("name", ["a..onnx", "a...b.onnx", "a.", "..a"])
def test_dots_in_a_row(name):
    plain, dotted = export("a.onnx"), export(name)
    assert_holds(name, dotted)
    assert_holds("a.onnx", plain)
    export(name, external_data=False)
    assert listing() == sorted(["a.onnx", "a.onnx.data", name])


@pytest.mark.parametrize("exists", [True, False])
def test_data_goes_beside_the_target_of_a_link(exists):
    os.mkdir("v1")
    if exists:
        export("v1/net.onnx")
    os.symlink("v1/net.onnx", "latest.onnx")
    assert_holds("v1/net.onnx", export("latest.onnx"))
    assert listing() == ["latest.onnx", "v1", "v1/net.onnx", "v1/net.onnx.data"]


def test_a_link_is_refused_where_it_would_be_read_with_other_weights():
    os.mkdir("v1")
    other, old = export("net.onnx"), export("v1/net.onnx")
    os.symlink("v1/net.onnx", "latest.onnx")
    with pytest.raises(symport.ExportError, match=r"latest\.onnx is a link"):
        export("latest.onnx")
    assert_holds("net.onnx", other)
    assert_holds("v1/net.onnx", old)


def test_weights_never_become_more_readable():
    export("a.onnx", external_data=False)
    os.chmod("a.onnx", 0o640)
    export("a.onnx")
    assert (mode("a.onnx"), mode("a.onnx.data")) == (0o640, 0o640)
    os.chmod("a.onnx.data", 0o600)
    export("a.onnx")
    assert (mode("a.onnx"), mode("a.onnx.data")) == (0o640, 0o600)
    export("a.onnx", external_data=False)
    assert mode("a.onnx") == 0o600


def test_a_folder_in_the_place_of_the_data_leaves_the_old_file():
    old = export("a.onnx", external_data=False)
    os.mkdir("a.onnx.data")
    with pytest.raises(IsADirectoryError):
        export("a.onnx")
    assert_holds("a.onnx", old)
    assert listing() == ["a.onnx", "a.onnx.data"]
