import os
import subprocess
import sys

TESTS = """
import pytest, torch

class Small(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * (2 if len(x) > 30 else 1))
    symbolic = staticmethod(lambda g, x: g.op("Identity", x))

def small(x):
    return Small.apply(x)

OPTIONS = dict(input_names=["x"], dynamic_axes={"x": {0: "n"}})

def test_configured(assert_exports, request):
    (report,) = assert_exports(torch.nn.Tanh(), torch.randn(2, 3), **OPTIONS)
    assert f"opset{report.opset}" in request.node.name

@pytest.mark.symport_opsets(12)
def test_marked(assert_exports):
    assert_exports(small, torch.randn(2, 3), optional_sizes=[{"n": 4}], **OPTIONS)
"""


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-p", "_symport_entry.pytest_plugin", "-v", *options]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_opsets_and_sizes_come_from_the_configuration(tmp_path):
    (tmp_path / "test_models.py").write_text(TESTS)
    (tmp_path / "pytest.ini").write_text("[pytest]\nsymport_opsets = 13, 17\n")
    out = run_pytest(tmp_path, "--symport-sizes", "n=31,other=2", "--strict-markers").stdout
    assert "test_configured[opset13] PASSED" in out and "test_configured[opset17] PASSED" in out
    assert "test_marked[opset12] FAILED" in out and "differs  n=31" in out


def test_opsets_may_be_a_list_in_toml(tmp_path):
    (tmp_path / "test_models.py").write_text(TESTS)
    settings = tmp_path / "pyproject.toml"
    settings.write_text("[tool.pytest.ini_options]\nsymport_opsets = [13, 17]\n")
    assert "test_configured[opset17]" in run_pytest(tmp_path, "--collect-only").stdout
    settings.write_text("[tool.pytest.ini_options]\nsymport_opsets = 'new'\n")
    done = run_pytest(tmp_path, "--collect-only")
    assert "symport_opsets must be like" in done.stdout + done.stderr


def test_other_tests_import_nothing(tmp_path):
    test = "import sys\ndef test(): assert not {'torch', 'symport', 'numpy'} & set(sys.modules)\n"
    (tmp_path / "test_other.py").write_text(test)
    assert "1 passed" in run_pytest(tmp_path).stdout
