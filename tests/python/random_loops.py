"""Random programs with loops, whose rare steps and ways out the example does not take.

`python tests/python/random_loops.py FIRST LAST` judges the programs of those seeds, inclusive.
"""

import functools
import io
import itertools
import linecache
import random
import traceback
import warnings

import onnxruntime as ort
import symport
import torch
from random_guards import main

# The batch, the length, and the seed of the values.
CASES = list(itertools.product((1, 3), (0, 1, 2, 3, 7, 23, 41), (0, 1)))
# All values are whole and stay small, so the arithmetic is exact and needs no tolerance.
START = """\
n, t = x.shape[:2]
h, g = x.sum(1) % 97, x.new_ones(n, 3)
count, is_set, box = 0, False, Box(g * 2, 1)
items, seen, out = {items}, x[:, :0], torch.zeros_like(x)"""
RESULT = (
    "h, g, h * 0 + count + 5 * is_set, box.value + box.count, torch.stack([g, *items]), seen, out"
)
# Each gives an index {i}, and a row {r} of shape [n, 3]. {j} is the row's place, if it has one.
HEADS = (
    ("for {i} in range(t):", "{r} = x[:, {i}]", "{i}"),
    ("for {i} in range(1, t, 2):", "{r} = x[:, {i}] - x[:, {i} - 1]", "{i}"),
    ("for {i} in reversed(range(t)):", "{r} = x[:, {i}]", "{i}"),
    ("for {i}, {r} in enumerate(x.transpose(0, 1)):", "pass", "{i}"),
    ("for {i}, {r} in zip(range(30), x.unbind(1)):", "pass", "{i}"),
    ("for {i}, {r} in enumerate(x.split(3, 1), 2):", "{r} = {r}.sum(1)", None),
    ("for {i} in range(int(x.sum()) % 6):", "{r} = g + {i}", None),
    ("for {i} in range(n):", "{r} = x[{i}].sum(0).expand(n, 3)", None),
    ("for {i} in range(3):", "{r} = g * {i}", None),
    ("{i} = -1\nwhile {i} + 1 < t:", "{i} += 1\n{r} = x[:, {i}]", "{i}"),
    ("{i} = 0\nwhile {i} < 25 and h.sum() % 7 != 3:", "{i} += 1\n{r} = h + {i}", None),
    ("{i} = 0\nwhile True:", "{i} += 2\n{r} = g - {i}\nif {i} > t:\n    break", None),
)
STEPS = (
    "h = (h * 3 + {r}) % 97",
    "h = (h + {r} * {i}) % 97",
    "g = (g + h.flip(1) + count) % 89",
    "h, g = g + 0, h + 0",
    "count += 1",
    "count = (count * 2 + {i}) % 50",
    "count += int({r}[0, 0]) % 3",
    "is_set = True",
    "is_set = bool({r}[0, 1] > 4)",
    "box.value = (box.value + {r}) % 83",
    "box = Box(box.value + 1, box.count + 2)",
    "box.count += 1",
    "items.append({r} + h)",
    "items = items + [g * 1, h * 1]",
    "h = (h + items[-1]) % 97 if items else h",
    "seen = torch.cat([seen, h[:, None]], 1)",
    "g = (g + seen.sum(1)) % 89",
    "out[:, {j}] = h",
    "out[:, {j}] += {r}",
    "out[:, {j}] = out[:, {j} - 1] % 5 + g",
    "out += 1",
)
TESTS = (
    "{r}[0, 0] > 6",
    "{r}.sum() % 2 == 0",
    "h[0, 2] > 90",
    "int(g[0, 0]) % 11 == 0",
    "{i} == 0",
    "{i} == 20",
    "{i} % 7 == 5",
    "count > 12",
    "is_set",
    "len(items) == 9",
    "seen.size(1) > 15",
    "box.count > 30",
    "n == 1",
    "t > 30",
)
LATER_TESTS = [test for test in TESTS if "{" not in test]


class Box:
    def __init__(self, value, count):
        self.value, self.count = value, count


@functools.cache
def inputs(n, t, seed):
    return torch.randint(9, (n, t, 3), generator=torch.Generator().manual_seed(seed))


def indented(lines):
    return [f"    {line}" for line in lines]


class Program:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.verify = draw.random() < 0.5
        self.example = draw.choice((2, 3)), draw.choice((1, 2, 5, 5)), 2
        self.names, self.branches_left = itertools.count(), 3
        body = START.format(items=draw.choice(["[]", "[h + 1]"])).splitlines()
        for _ in range(draw.choice((1, 1, 1, 2))):
            body += self.loop(1)
        if draw.random() < 0.4:
            body += [f"if {draw.choice(LATER_TESTS)}:", "    h = h + 100"]
        self.source = "\n".join(["def program(x):", *indented([*body, f"return {RESULT}"]), ""])
        file, scope = f"<loops {seed}>", {"torch": torch, "Box": Box}
        linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        exec(compile(self.source, file, "exec"), scope)
        self.function = scope["program"]

    def loop(self, depth):
        head, start, place = self.draw.choice(HEADS)
        number = next(self.names)
        names = {"i": f"i{number}", "r": f"row{number}"}
        names["j"] = place and place.format(**names)
        body = start.format(**names).splitlines()
        for _ in range(self.draw.randint(1, 4)):
            body += self.statement(names, depth)
        return [*head.format(**names).splitlines(), *indented(body)]

    def step(self, names):
        steps = [step for step in STEPS if names["j"] or "{j}" not in step]
        return [self.draw.choice(steps).format(**names)]

    def statement(self, names, depth):
        kind = self.draw.random()
        if kind < 0.07 and depth < 2:
            return self.loop(depth + 1)
        if kind > 0.35 or not self.branches_left:
            return self.step(names)
        self.branches_left -= 1
        ending = self.draw.choice([[], [], [], ["break"], ["continue"], [f"return {RESULT}"]])
        inner = self.statement(names, 2) if not ending or self.draw.random() < 0.4 else []
        lines = [f"if {self.draw.choice(TESTS).format(**names)}:", *indented(inner + ending)]
        return lines + (["else:", *indented(self.step(names))] if self.draw.random() < 0.2 else [])


def compare(program, model):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session, outcome = ort.InferenceSession(model, settings), ("ok", "")
    for case in CASES:
        wanted = program.function(inputs(*case))
        try:
            got = session.run(None, {"x": inputs(*case).numpy()})
        except Exception as error:
            outcome = "check", f"At {case}: {error}"
            continue
        for place, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
            if not torch.tensor(ours).equal(theirs):
                return "wrong", f"At {case}, output {place} differs from eager."
    return outcome


def judge(seed):
    """The outcome, which is ok, check, refused, wrong or crash, and what to show for it."""
    program, file = Program(seed), io.BytesIO()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n", 1: "t"}}}
    try:
        with warnings.catch_warnings(action="ignore", category=symport.ExportWarning):
            example = inputs(*program.example)
            symport.export(program.function, (example,), file, verify=program.verify, **options)
        outcome, detail = compare(program, file.getvalue())
    except symport.ExportError as error:
        outcome, detail = "refused", str(error)
    except Exception:
        outcome, detail = "crash", traceback.format_exc()
    setup = f"Example {program.example}, verify={program.verify}"
    return outcome, f"Seed {seed}: {outcome}\n{program.source}{setup}\n{detail}\n"


if __name__ == "__main__":
    main(judge, __doc__)
