"""Random programs of branches, each run with every combination of its conditions."""

import io
import itertools
import random
import warnings

import onnx
import pytest
import symport
import torch
from support import run, stock_session

CONDITIONS = 4
INPUTS = [
    torch.tensor(signs) * torch.linspace(0.3, 0.9, CONDITIONS)
    for signs in itertools.product((1.0, -1.0), repeat=CONDITIONS)
]
STEPS = (
    "{a} = {b}.sin()",
    "{a} = {a} + {b}",
    "{a} = {a} * factor",
    "{a} = {b}",
    "{a}.mul_(0.5)",
    "{a}[:2] += 1",
    "factor = {number}",
    "count += 1",
    "is_armed = True",
    "is_armed = bool(kept)",
    "{a} = {a} - count",
)


def condition(rng):
    first, second = (f"x[{rng.randrange(CONDITIONS)}] > 0" for _ in range(2))
    forms = [first] * 5 + [f"{first} and {second}", f"{first} or {second}", f"not {first}"]
    return rng.choice([*forms, "kept", "is_armed", f"{first} and is_armed"])


def block(rng, length, depth):
    for _ in range(length):
        if depth < 2 and rng.random() < (0.25 if depth else 0.5):
            for head in [f"if {condition(rng)}:", "else:"][: rng.randint(1, 2)]:
                yield head
                yield from (f"    {line}" for line in block(rng, rng.randint(1, 2), depth + 1))
        elif depth and rng.random() < 0.05:
            yield "return y - z"
        else:
            a, b = rng.choice("yz"), rng.choice("yz")
            yield rng.choice(STEPS).format(a=a, b=b, number=rng.randint(3, 9))


def source_of(seed):
    start = ["y, z, kept = x + 1, x * 2, x[0] > 0", "factor, count, is_armed = 2, 0, False"]
    lines = [*start, *block(random.Random(seed), 6, 0), "return y + 3 * z"]
    return "def model(x):\n" + "".join(f"    {line}\n" for line in lines)


def count_raising(seed):
    """Asserts that no answer is wrong. Gives the number of inputs for which the file has none."""
    source, scope = source_of(seed), {}
    exec(compile(source, f"<program {seed}>", "exec"), scope)
    with warnings.catch_warnings(action="ignore", category=symport.ExportWarning):
        example = INPUTS[seed % len(INPUTS)]
        report = symport.export(scope["model"], example, file := io.BytesIO(), input_names=["in0"])
    session, raising = stock_session(onnx.load_from_string(file.getvalue())), 0
    for x in INPUTS:
        try:
            got = run(session, x)[0]
        except Exception as error:
            assert report.checks and "This model needs" in str(error), source
            raising += 1
        else:
            torch.testing.assert_close(got, scope["model"](x), msg=f"at {x}:\n{source}")
    return raising


@pytest.mark.parametrize("first", range(0, 60, 15))
def test_no_combination_is_wrong(first):
    assert sum(count_raising(seed) > 0 for seed in range(first, first + 15)) <= 1


def row_of_branches(rng, count):
    """Each asks something else, so that one trace turns them all. A few steps mislead its joins."""
    plain = ["y = y.sin()", "y = y * 1.5 + 1", "y = y * kept", "z = z.cos()"]
    misleading = ["y = y + x", "y = z.sin()", "z = z + y", "y.mul_(0.5)", "kept = kept + 1"]
    lines = ["y, z, kept = x + 1, x * 2, x.cos()"]

    def step():
        return rng.choice(misleading if rng.random() < 0.08 else plain)

    for number in range(count):
        lines += [f"if x[{number}] > 0:", f"    {step()}"]
        lines += rng.choice([[], [], ["else:", f"    {step()}"], [step()]])
    return "def model(x):\n" + "".join(f"    {line}\n" for line in [*lines, "return y + 3 * z"])


@pytest.mark.parametrize("seed", range(6))
def test_no_route_through_a_row_of_branches_is_wrong(seed):
    count, rng, scope = 8, random.Random(seed), {}
    exec(compile(source := row_of_branches(rng, count), f"<row {seed}>", "exec"), scope)
    signs = torch.tensor(list(itertools.product((1.0, -1.0), repeat=count)))
    inputs = signs * torch.linspace(0.3, 0.9, count)
    result = symport.export(scope["model"], rng.choice(inputs), input_names=["in0"], verify=False)
    session = stock_session(result.model_proto)
    for x in inputs:
        torch.testing.assert_close(run(session, x)[0], scope["model"](x), msg=f"at {x}:\n{source}")
