"""A seeded slice of PyTorch's operator database. operator_database.py runs any other."""

import subprocess
import sys
from pathlib import Path


def test_samples_agree_with_eager():
    program = Path(__file__).with_name("operator_database.py")
    arguments = "--share 0.08 --dtypes float32 int64 bool float16 float64"
    done = subprocess.run([sys.executable, program, *arguments.split()], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert int(done.stdout.splitlines()[-1].split()[0]) >= 150
