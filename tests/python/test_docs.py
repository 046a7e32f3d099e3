"""Runs each page's python and sh blocks in order, in one namespace and one empty folder.

A block whose first line is `# name.py` is also saved under that name. Blocks that install
something or run make are left out: CI is made of those commands.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(
    r"^(make\b|git clone|.*\b(pip|conda|mamba|micromamba) (install|create|wheel))", re.M
)
NOT_CODE = {"text", "yaml", "toml", "ini", "json", "cpp", "cmake"}


def blocks(page):
    text = page.read_text()
    for found in FENCE.finditer(text):
        indent, language, code = found.groups()
        yield (
            language,
            re.sub(f"^{indent}", "", code, flags=re.M),
            text.count("\n", 0, found.start(3)),
        )


def runnable(page):
    return [
        (language, code, line)
        for language, code, line in blocks(page)
        if language == "python" or (language == "sh" and not SET_UP.search(code))
    ]


def script_of(page):
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for language, code, line in runnable(page):
        if language == "sh":
            lines.append(
                f"_subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
            )
            continue
        if saved := re.match(r"# (\w+\.py)\n", code):
            lines.append(f"_pathlib.Path({saved[1]!r}).write_text({code!r})")
        lines.append(f"exec(compile({chr(10) * line + code!r}, {str(page)!r}, 'exec'))")
    return "\n".join(lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_by_its_language(page):
    assert {language for language, _, _ in blocks(page)} <= {"python", "sh", *NOT_CODE}


@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    tools, folder = tmp_path / "bin", tmp_path / "page"
    tools.mkdir()
    folder.mkdir()
    for name, arguments in {"python": "", "symport": "-m symport", "pytest": "-m pytest"}.items():
        (tools / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        )
        (tools / name).chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "_symport_entry.pytest_plugin",
    }
    done = subprocess.run(
        [sys.executable, "-c", script_of(page)],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
