"""Exports a model whose weights are mapped from disk, and prints the memory that this adds."""

import argparse
import tempfile
import time
from pathlib import Path

import symport
import torch
from memory import PeakMemory
from torch import nn

WIDTH = 4096


def mapped_model(path: Path, gigabytes: int) -> nn.Module:
    count = gigabytes * 2**30 // (4 * WIDTH**2)
    first = torch.randn(WIDTH, WIDTH) / WIDTH**0.5
    with path.open("wb") as file:
        for layer in range(count):
            file.write(first.roll(layer, 0).numpy().data)
    weights = torch.from_file(str(path), size=count * WIDTH**2).view(count, WIDTH, WIDTH)
    layers = []
    for weight in weights:
        linear = nn.Linear(WIDTH, WIDTH, bias=False, device="meta")
        linear.weight = nn.Parameter(weight)
        layers += [linear, nn.LayerNorm(WIDTH)]
    return nn.Sequential(*layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=int, default=8, help="twice as much disk is needed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = mapped_model(Path(folder, "weights"), options.gigabytes)
        example, axes = torch.randn(2, 3, WIDTH), {"input": {0: "batch"}}
        with PeakMemory() as memory:
            start = time.perf_counter()
            path = Path(folder, "model.onnx")
            symport.export(model, example, path, dynamic_axes=axes, verify=False)
            seconds = time.perf_counter() - start
        written = Path(folder, "model.onnx.data").stat().st_size / 2**30
    print(f"Wrote {written:.1f} GB in {seconds:.0f} s: {memory.extra_mb:.0f} MB more")


if __name__ == "__main__":
    main()
