"""A seeded slice of PyTorch's operator database. operator_database.py runs any other."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("operator_database.py")


@pytest.mark.parametrize(
    ("arguments", "at_least"),
    [
        ("--share 0.5 --dynamic", 250),
        ("--share 0.2 --seed 1 --dtypes int64 bool float16 float64", 300),
    ],
    ids=["float32", "other_types"],
)
def test_samples_agree_with_eager(arguments, at_least):
    command = [sys.executable, PROGRAM, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.splitlines()[-1].split()[0]) >= at_least
