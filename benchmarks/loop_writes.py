"""Run time, in ONNX Runtime on one thread, of loops that write to a buffer in each step."""

import io
import time
import warnings

import onnxruntime as ort
import symport
import torch

BATCH, WIDTH = 8, 256


def column(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        out[:, t] = x[:, t].tanh()
    return out


def row(x):
    out = torch.zeros_like(x)
    for t in range(x.size(0)):
        out[t] = x[t].tanh()
    return out


def added(x):
    out = torch.ones_like(x)
    for t in range(x.size(0)):
        out[t] += x[t].tanh()
    return out


def chunks(x):
    out = torch.zeros_like(x)
    for s in range(0, x.size(1), 4):
        out[:, s : s + 4] = x[:, s : s + 4].tanh()
    return out


def prefixes(x):
    out = torch.zeros_like(x)
    for i in range(x.size(0)):
        k = i % 8 + 1
        out[i, :k] = x[i, :k].tanh()
    return out


def tiles(x):
    out = torch.zeros_like(x)
    for top in range(0, x.size(2), 4):
        for left in range(0, x.size(3), 4):
            tile = x[:, :, top : top + 4, left : left + 4]
            out[:, :, top : top + 4, left : left + 4] = tile.tanh()
    return out


def until_a_break(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        h = x[:, t].tanh()
        if h.min() > 0.5:
            break
        out[:, t] = h
    return out


def overlapped(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        out[:, t : t + 2] += x[:, t : t + 2].tanh()
    return out


# Each function, its dynamic axes, and the shape of an input that takes so many steps.
CASES = [
    (column, [0, 1], lambda n: (BATCH, n, WIDTH)),
    (row, [0, 1], lambda n: (n, BATCH, WIDTH)),
    (added, [0, 1], lambda n: (n, BATCH, WIDTH)),
    (chunks, [0, 1], lambda n: (BATCH, 4 * n - 1, WIDTH)),
    (prefixes, [0], lambda n: (n, BATCH, WIDTH)),
    (tiles, [0, 2, 3], lambda n: (BATCH, 16, 4 * n // 10, 40)),
    (until_a_break, [0, 1], lambda n: (BATCH, n, WIDTH)),
    (overlapped, [0, 1], lambda n: (BATCH, n, WIDTH)),
]


def open_session(function, axes, example, optimize):
    symport.export(
        torch.jit.script(function),
        (example,),
        file := io.BytesIO(),
        input_names=["x"],
        dynamic_axes={"x": {axis: f"axis{axis}" for axis in axes}},
        optimize=optimize,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])


def milliseconds(session, x):
    """The least of up to 20 runs, in processor time."""
    times = []
    while len(times) < 20 and sum(times) < 1:
        start = time.process_time()
        session.run(None, {"x": x.numpy()})
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main():
    warnings.simplefilter("ignore", DeprecationWarning)
    print(f"{'ms':16}{'optimize':>10}{'100 steps':>12}{'1000 steps':>12}")
    for function, axes, shape in CASES:
        for optimize in (False, True):
            session = open_session(function, axes, torch.randn(shape(20)), optimize)
            short, long = (milliseconds(session, torch.randn(shape(n))) for n in (100, 1000))
            print(f"{function.__name__:16}{optimize!s:>10}{short:12.1f}{long:12.1f}")


if __name__ == "__main__":
    main()
