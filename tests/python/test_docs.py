"""Each code block of the README and the docs runs, here or elsewhere in CI.

A page's blocks run in order, in one namespace and one empty folder. One whose first line is
`# name.ext` is saved under that name instead, for a later command to use. An excerpt is a block
whose paragraphs all stand in one source file that CI compiles or runs. `text` is for output and
diagrams.
"""

import configparser
import dataclasses
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NOT_RUN_BY_CI = {"benchmarks", "build", "docs"}
SOURCE_PATTERNS = {
    "python": ["*.py"],
    "sh": ["*.sh", "run"],
    "cpp": ["*.cpp", "*.h"],
    "cmake": ["*.cmake", "CMakeLists.txt"],
}
PARSERS = {
    "yaml": yaml.safe_load,
    "toml": tomllib.loads,
    "json": json.loads,
    "ini": lambda code: configparser.ConfigParser().read_string(code),
}
LOOKS_LIKE_CODE = re.compile(
    r"^(\$ |(\S*/)?(symport|python|pytest|pip|make|cmake|git) |(import|def|#include) |\w+ = )"
    r"|[;{}]$|\),$",
    re.MULTILINE,
)


@dataclasses.dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def is_excerpt(self):
        paragraphs = [without_layout(part) for part in self.code.split("\n\n")]
        return any(all(part in source for part in paragraphs) for source in sources(self.language))

    @property
    def make_targets(self):
        """Empty unless make is all that the block runs."""
        commands = [line.partition("#")[0].split() for line in self.code.splitlines()]
        is_make = self.language == "sh" and all(words[:1] == ["make"] for words in commands)
        return {target for words in commands for target in words[1:]} if is_make else set()

    def statements(self):
        """Python that runs the block, unless CI does so elsewhere."""
        if saved := re.match(r"# (\w+\.\w+)\n", self.code):
            yield f"_pathlib.Path({saved[1]!r}).write_text({self.code!r})"
        elif self.language == "python" and not self.is_excerpt:
            yield f"exec(compile({chr(10) * self.line + self.code!r}, {str(self.page)!r}, 'exec'))"
        for command in self.commands():
            yield f"_subprocess.check_call(['bash', '-euo', 'pipefail', '-c', {command!r}])"

    def commands(self):
        if self.language == "yaml":
            jobs = yaml.safe_load(self.code).get("jobs", {}).values()
            return [step["run"] for job in jobs for step in job["steps"] if "run" in step]
        is_run_here = self.language == "sh" and not (self.make_targets or self.is_excerpt)
        return [self.code] if is_run_here else []


def without_layout(code):
    return "\n" + "".join(f"{line.strip()}\n" for line in code.splitlines() if line.strip())


@functools.cache
def sources(language):
    folders = [x for x in ROOT.iterdir() if x.name not in NOT_RUN_BY_CI and x.name[0] != "."]
    patterns = SOURCE_PATTERNS.get(language, ())
    files = [x for folder in (*folders, ROOT / ".ci") for p in patterns for x in folder.rglob(p)]
    return [without_layout(file.read_text()) for file in files]


def blocks(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, found.start(3)), found[2], textwrap.dedent(found[3]))
        for found in FENCE.finditer(text)
    ]


def statements(page):
    return [statement for block in blocks(page) for statement in block.statements()]


def targets_of_ci():
    """With those that they depend on."""
    targets = set(re.search(r"\bmake (.*)", (ROOT / ".ci/run").read_text())[1].split())
    rules = re.findall(r"^(\w+): (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    return targets | {x for target, needed in rules if target in targets for x in needed.split()}


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page)], ids=str)
def test_no_block_escapes(block):
    if block.language == "text":
        assert not LOOKS_LIKE_CODE.search(block.code), "give the block its language"
    elif block.language in PARSERS:
        PARSERS[block.language](block.code)
    elif block.language == "requirements":
        assert block.code.startswith("# requirements.txt\n")
    elif block.language in ("python", "sh"):
        assert block.make_targets <= targets_of_ci()
    else:
        assert block.is_excerpt, "no source file that CI builds has this code"


@pytest.mark.parametrize("page", [*filter(statements, PAGES)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    tools, folder = tmp_path / "bin", tmp_path / "page"
    tools.mkdir()
    folder.mkdir()
    for name in ("python", "symport", "pytest", "pip"):
        arguments = "" if name == "python" else f"-m {name}"
        (tools / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        )
        (tools / name).chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "PIP_NO_INDEX": "1",  # so the tests' environment must meet a page's requirements
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "_symport_entry.pytest_plugin",
    }
    script = ["import pathlib as _pathlib, subprocess as _subprocess", *statements(page)]
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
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
