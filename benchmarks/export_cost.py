"""Measures symport and PyTorch's exporters side by side. docs/benchmarks.md has the method."""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import onnx
import onnxruntime
import symport
import torch
from memory import PeakMemory
from workloads import WORKLOADS, Workload

EXPORTERS = ("symport", "symport, verify=False", "legacy", "dynamo")
COLUMNS = ("Seconds", "Extra MB", "Nodes", "Run ms")


def export(exporter: str, work: Workload, path: str) -> None:
    args, names = tuple(work.inputs.values()), list(work.inputs)
    axes = dict.fromkeys(names, work.axes)
    if exporter == "dynamo":
        shapes = [work.axes] * len(names)
        torch.onnx.export(work.model, args, path, input_names=names, dynamic_shapes=shapes)
    elif exporter == "legacy":
        torch.onnx.export(
            work.model,
            args,
            path,
            input_names=names,
            dynamic_axes=axes,
            opset_version=20,
            dynamo=False,
        )
    else:
        verify = exporter == "symport"
        symport.export(work.model, args, path, input_names=names, dynamic_axes=axes, verify=verify)


def fastest_run(work: Workload, path: str, wanted: torch.Tensor) -> float:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    feed = {name: tensor.numpy() for name, tensor in work.inputs.items()}
    times = []
    for _ in range(10):
        start = time.perf_counter()
        got = session.run(None, feed)[0]
        times.append(time.perf_counter() - start)
    torch.testing.assert_close(torch.from_numpy(got), wanted, rtol=1e-3, atol=1e-3)
    return min(times) * 1000


def measure(workload: str, exporter: str) -> list[float]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if exporter == "dynamo":
        importlib.import_module("onnxscript")
    work = WORKLOADS[workload]()
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        wanted = work.model.eval()(*work.inputs.values())
        path = str(Path(folder, "model.onnx"))
        with PeakMemory() as memory:
            start = time.perf_counter()
            export(exporter, work, path)
            seconds = time.perf_counter() - start
        nodes = onnx.load(path, load_external_data=False).graph.node
        count = sum(node.op_type != "Constant" for node in nodes)
        return [
            round(seconds, 2),
            round(memory.extra_mb),
            count,
            round(fastest_run(work, path, wanted), 1),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--only", choices=EXPORTERS, help="measure it in this process, as JSON")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {', '.join(unknown)}")
    workloads = options.workloads or list(WORKLOADS)
    if options.only:
        print(json.dumps(measure(workloads[0], options.only)))
        return

    exporters = [e for e in EXPORTERS if e != "dynamo" or importlib.util.find_spec("onnxscript")]
    print(f"| Model | Exporter | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    for workload in workloads:
        for exporter in exporters:
            command = [sys.executable, __file__, workload, "--only", exporter]
            done = subprocess.run(command, capture_output=True, text=True)
            cells = ["fails"] if done.returncode else json.loads(done.stdout.splitlines()[-1])
            print(f"| {workload} | {exporter} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
