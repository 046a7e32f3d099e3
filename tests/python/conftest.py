import importlib
import os
import sys
from pathlib import Path

import pytest
import symport


@pytest.fixture(scope="session")
def native_folder():
    """Where CMake put tests/native: beside the package, unless SYMPORT_NATIVE_TESTS says where."""
    return Path(os.environ.get("SYMPORT_NATIVE_TESTS", Path(symport.__file__).parents[1]))


@pytest.fixture(scope="session")
def run_model(native_folder):
    """examples/cpp/run_model.cpp."""
    if not (native_folder / "run_model").exists():
        pytest.skip("ONNX Runtime's headers were not found; name them in ONNXRUNTIME_INCLUDE_DIR")
    return native_folder / "run_model"


@pytest.fixture(scope="session")
def native(native_folder):
    """The extension that tests/native/kernels.h describes. It also loads torch.ops.native."""
    importlib.import_module("torch")
    sys.path.append(str(native_folder))
    return importlib.import_module("native_kernels")
