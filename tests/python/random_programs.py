"""Random programs of views, writes in place, broadcasts and size arithmetic.

`python tests/python/random_programs.py FIRST COUNT` judges the programs of those seeds.
"""

import collections
import io
import math
import random
import sys
import warnings

import onnxruntime as ort
import symport
import torch

# The exporter sees only the first.
SIZES = ((3, 5), (4, 9), (6, 2), (1, 7), (2, 1), (11, 14))
STATEMENTS = 10

# {a} and {b} are tensors, {i} and {j} axes, {k} a small number and {s} a size expression.
SIZE_EXPRESSIONS = (
    "{a}.size({i})",
    "{a}.shape[{i}] // 2",
    "({a}.shape[{i}] + 1) // 2",
    "{a}.size({i}) - 1",
    "{a}.size({i}) % 3",
    "{a}.size({i}) + {b}.size({j})",
    "len({a})",
    "int({a}.size({i}))",
    "min({a}.size({i}), {k} + 2)",
    "math.ceil({a}.size({i}) / 2)",
)
VIEWS = (
    "{a}.transpose({i}, {j})",
    "{a}.select({i}, -1)",
    "{a}.unsqueeze({i})",
    "{a}.movedim({i}, {j})",
    "{a}.narrow({i}, 0, {s})",
    "{a}.view(-1)",
    "{a}.flatten({i})",
    "{a}.reshape({a}.size(0), -1)",
    "{a}.unflatten(-1, (2, -1))",
    "{a}.diagonal(0, {i}, {j})",
    "{a}.chunk(2, -1)[{k} % 2]",
    "{a}.split([1, {a}.size({i}) - 1], {i})[{k} % 2]",
    "{a}.unbind(-1)[{k}]",
    "{a}.contiguous()",
    "{a}.detach()",
    "{a}.data",
    "{a}[{k}:]",
    "{a}[:, ::2]",
    "{a}[..., 1:-1]",
    "{a}[: {s}]",
    "{a}[:, {s} :]",
    "{a}[0]",
    "{a}[..., None, {k}]",
)
VALUES = (
    "{a} + {b}",
    "{a} * {b}.tanh()",
    "{a} - {b}.sum({j}, keepdim=True)",
    "{a} * {s}",
    "{a} / ({s} + 1)",
    "{a} / math.sqrt({s} + 1)",
    "{a}.clone()",
    "{a}.cumsum({i})",
    "{a}.flip({i})",
    "{a}.expand(2, *{a}.shape) * 0.5",
    "{a} + torch.arange({a}.size(-1))",
    "{a}.new_ones({s}, 4)",
    "torch.zeros_like({a})",
    "torch.cat([{a}, {b}], {i})",
    "torch.where({a} > 0.1, {a}, {b})",
)
# What is written is computed first, since a write from overlapping memory is undefined.
WRITES = (
    "{a}.add_({k} + 1)",
    "{a} *= -0.5",
    "{a} += {b} * 0.5",
    "{a} -= {s}",
    "{a}.clamp_(min=-0.2)",
    "{a}.zero_()",
    "{a}.fill_({k})",
    "{a}.copy_({b}.sin())",
    "{a}.masked_fill_({a} < 0.1, 2.0)",
    "{a}[0] = {b}.sum()",
    "{a}[..., {k}] = {b}.cos()",
    "{a}[:, 1:] = {k}",
    "{a}[: {s}] += 1",
    "{a}[{a} > 0.1] = -1.0",
    "{a}[torch.tensor([0])] = {k} + 0.5",
    "{a}[..., [1, 0]] = {a}[..., :2].clone()",
    "torch.mul({a}.clone(), 2, out={a})",
)


def inputs(n, t, seed):
    random = torch.Generator().manual_seed(seed)
    return torch.randn(n, t, 4, generator=random), torch.randn(t, 4, generator=random)


def compiled(lines, names):
    body = "".join(f"    {line}\n" for line in lines)
    source = f"def program(x, y):\n{body}    return {', '.join(names)},\n"
    scope = {"torch": torch, "math": math}
    exec(compile(source, "<program>", "exec"), scope)
    return source, scope["program"]


def runs_at_every_size(lines, names):
    try:
        _, program = compiled(lines, names)
        results = [tensor for n, t in SIZES for tensor in program(*inputs(n, t, 0))]
    except (RuntimeError, IndexError, TypeError, ValueError):
        return False
    return all(tensor.dim() <= 5 and tensor.numel() < 20_000 for tensor in results)


def generate(seed):
    """The source and the function."""
    draw = random.Random(seed)
    lines, names = [], ["x", "y"]

    def fill(template):
        a, b = draw.choice(names), draw.choice(names)
        i, j, k = draw.randrange(-2, 2), draw.randrange(-2, 2), draw.randrange(3)
        size = f"({fill(draw.choice(SIZE_EXPRESSIONS))})" if "{s}" in template else ""
        return template.format(a=a, b=b, i=i, j=j, k=k, s=size)

    while len(lines) < STATEMENTS:
        kind = draw.choices([VIEWS, VALUES, WRITES], [4, 3, 3])[0]
        line = fill(draw.choice(kind))
        made = [] if kind is WRITES else [f"v{len(lines)}"]
        line = "".join(f"{name} = " for name in made) + line
        if runs_at_every_size([*lines, line], names + made):
            lines.append(line)
            names += made
    return compiled(lines, draw.sample(names, min(len(names), 4)))


def judge(seed):
    """The outcome, which is ok, refused, checked or wrong, and what to show for it."""
    source, program = generate(seed)
    axes = {"x": {0: "n", 1: "t"}, "y": {0: "t"}}
    try:
        with warnings.catch_warnings(action="ignore", category=symport.ExportWarning):
            report = symport.export(
                program, inputs(*SIZES[0], 0), file := io.BytesIO(), dynamic_axes=axes
            )
    except symport.ExportError as error:
        return "refused", f"{source}{error}"
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(file.getvalue(), settings)
    except Exception as error:
        return "wrong", f"{source}{error}"
    outcome = "ok", source
    for n, t in SIZES:
        x, y = inputs(n, t, 1)
        try:
            got = session.run(None, {"x": x.numpy(), "y": y.numpy()})
        except Exception as error:
            # Only a file that said so may raise where PyTorch answers.
            outcome = "checked", f"{source}{report}\nn={n}, t={t}: {error}"
            if report.checks:
                continue
            return "wrong", outcome[1]
        try:
            torch.testing.assert_close(
                [torch.tensor(each) for each in got], list(program(x, y)), rtol=1e-3, atol=1e-3
            )
        except AssertionError as error:
            return "wrong", f"{source}{report}\nn={n}, t={t}: {error}"
    return outcome


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    outcomes = collections.Counter()
    for seed in range(first, first + count):
        outcome, detail = judge(seed)
        outcomes[outcome] += 1
        if outcome != "ok":
            print(f"Seed {seed} is {outcome}:\n{detail}\n", flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["wrong"] > 0)
