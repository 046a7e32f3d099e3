"""Takes a C++ kernel inside an autograd.Function to a program with neither Python nor libtorch.

    python ship.py [RUN_MODEL]

RUN_MODEL is ../cpp/run_model.cpp, built against ONNX Runtime. The last step needs it.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import symport
import torch
from torch.utils import cpp_extension

HERE = Path(__file__).parent
warnings.simplefilter("ignore", symport.ExportWarning)
cpp_extension.load("symport_example_decay", [str(HERE / "extension.cpp")], is_python_module=False)


class Decay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, rate):
        return torch.ops.edge.decay(x, rate)


class Smoother(torch.nn.Module):
    def forward(self, x):
        sums, last = Decay.apply(x.tanh(), 0.75)
        return sums - last[:, None], last


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


model, example = Smoother(), (torch.randn(2, 8),)
axes = {"x": {0: "batch", 1: "time"}}
with tempfile.TemporaryDirectory() as name:
    file, project = Path(name, "smoother.onnx"), Path(name, "project")
    library = project / "build/libkernels.so"

    print("1. Export, with the node under its operator's own name")
    report = symport.export(model, example, file, dynamic_axes=axes, custom_ops="named")
    print("  ", report.custom_nodes[0].partition(" for ")[0])

    print("2. Write the library's project, fill in the kernel, and build it")
    run(sys.executable, "-m", "symport", "kernels", file, project)
    for source in ("run_edge_decay.cpp", "decay.h"):
        shutil.copy(HERE / source, project / "kernels")
    run("cmake", "-S", project, "-B", library.parent)
    run("cmake", "--build", library.parent, "--parallel")

    print("3. Hold the library to PyTorch")
    report = symport.export(model, example, file, dynamic_axes=axes, library=library)
    assert report.is_verified
    print("  ", report.runtime)

    for program in sys.argv[1:]:
        print("4. Run it in C++")
        x = torch.randn(3, 50)
        given = " ".join(map(str, [*x.shape, *x.flatten().tolist()]))
        lines = run(program, library, file, input=given).splitlines()
        for line, wanted in zip(lines, model(x), strict=True):
            torch.testing.assert_close(torch.tensor([*map(float, line.split())]), wanted.flatten())
        needed = run("ldd", program, library)
        assert "torch" not in needed and "libpython" not in needed, needed
        size = sum(Path(part).stat().st_size for part in (program, library, file))
        assert size < 1e6
        print(f"   The program, the library and the model take {size / 1e3:.0f} kB together.")
