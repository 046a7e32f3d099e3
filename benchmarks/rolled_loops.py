"""What a Python loop costs at 100 and at 1,000 steps: to export, to store and to run."""

import io
import time

import onnxruntime as ort
import symport
import torch

BATCH, WIDTH = 8, 256
CELL = torch.nn.GRUCell(WIDTH, WIDTH)


def with_a_list(x):
    h, outputs = x.new_zeros(x.size(0), WIDTH), []
    for t in range(x.size(1)):
        h = CELL(x[:, t], h)
        outputs.append(h)
    return torch.stack(outputs, 1)


def with_a_buffer(x):
    h, out = x.new_zeros(x.size(0), WIDTH), torch.empty_like(x)
    for t in range(x.size(1)):
        out[:, t] = h = CELL(x[:, t], h)
    return out


def best_time(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(function, steps):
    x, file = torch.randn(BATCH, steps, WIDTH), io.BytesIO()

    def export(verify):
        file.seek(0)
        axes = {"x": {0: "batch", 1: "time"}}
        symport.export(function, x, file, dynamic_axes=axes, verify=verify)

    plain, verified = (best_time(lambda: export(verify), 3) for verify in (False, True))  # noqa: B023
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    session = ort.InferenceSession(file.getvalue(), settings)
    runtime = best_time(lambda: session.run(None, {"x": x.numpy()}), 5)
    with torch.no_grad():
        eager = best_time(lambda: function(x), 5)
    return (
        f"| {function.__name__.replace('_', ' ')} | {steps} | {plain:.2f} | {verified:.2f} "
        f"| {file.tell():,} | {runtime * 1000:.0f} | {eager * 1000:.0f} |"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Loop | Steps | Export s | Verified s | Bytes | Run ms | PyTorch ms |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for function in (with_a_list, with_a_buffer):
        for steps in (100, 1000):
            print(row(function, steps), flush=True)
