"""Random programs whose Python decisions lie far from the example, or are hidden by it.

`python tests/python/random_guards.py FIRST LAST` judges the programs of those seeds, inclusive.
"""

import argparse
import collections
import io
import itertools
import linecache
import random
import sys
import traceback
import warnings

import onnxruntime as ort
import symport
import torch

# An input is described by these knobs: see `inputs`. No condition below holds for these values.
PLAIN = {"n": 2, "t": 5, "peak": 13, "lead": 10, "token": 4, "eos_at": 0, "holes": 0}
NAMES = ("x", "ids", "mask")
FAR = (17, 40, 300, 5000)
COMBINATIONS = 80

# Expressions for the whole number that a knob sets.
READS = {
    "n": ("n", "len(x)", "int(ids.size(0))"),
    "t": ("t", "t", "len(ids[0])", "int(x.size(1))", "mask.shape[-1]"),
    "peak": ("int(x.max())", "int(x[0, 0, 0].item())"),
    "token": ("int(ids[0, 0])", "ids[0, 0].item()", "ids[0].tolist()[0]"),
}
# Each with the values at which it turns. {v} is such an expression and {k} a threshold.
TESTS = (
    ("{v} > {k}", lambda k: [k, k + 1]),
    ("{v} >= {k}", lambda k: [k - 1, k]),
    ("{v} == {k}", lambda k: [k - 1, k, k + 1]),
    ("{v} % {k} == 0", lambda k: [k - 1, k, k + 1, 2 * k]),
    ("{v} // {k} == 1", lambda k: [k - 1, k, 2 * k - 1, 2 * k]),
    ("{k} < {v} < {k} + 3", lambda k: [k, k + 1, k + 2, k + 3]),
)
# All floats stay small multiples of 1/2, so the arithmetic is exact and needs no tolerance.
EFFECTS = ("y = y * 2", "y = 1 - y", "y += 7", "y = y.flip(-1)", "y = y + t")
# These change nothing for the plain input. Each with the knobs that show it.
HIDDEN_EFFECTS = (
    ("y = y * mask[:, : y.size(1), None]", {"holes": [2]}),
    ("y = y.masked_fill(mask[:, : y.size(1), None] == 0, -9.0)", {"holes": [1]}),
    ("y = y.clamp(max=900.0)", {"peak": [6000]}),
    ("y = y[:, :64]", {"t": [64, 65]}),
    ("y[:, 64:] += 3", {"t": [64, 65]}),
)


def inputs(n, t, peak, lead, token, eos_at, holes):
    draw = torch.Generator().manual_seed(0)
    # Odd halves never tie with a threshold, which is whole.
    x = torch.randint(-4, 3, (n, t, 3), generator=draw) + torch.tensor([lead + 0.5, 0.5, 0.5])
    x[0, 0, 0] = peak + 0.5
    ids = torch.randint(3, 10, (n, t), generator=draw)
    ids[-1, eos_at] = 2 if eos_at else 3
    ids[0, 0] = token
    return x, ids, (torch.arange(t) < t - holes).long().repeat(n, 1)


def grid(knobs):
    """Every combination of the knobs' values, the plain ones included."""
    values = [sorted({plain, *knobs.get(name, ())}) for name, plain in PLAIN.items()]
    return list(itertools.product(*values))


class Program:
    """A feature is a method that gives blocks of lines, and notes in `knobs` where they turn."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.has_batch, self.verify = draw.random() < 0.6, draw.random() < 0.75
        self.result = "(y + TILT).argmax(-1)" if draw.random() < 0.15 else "y"
        self.globals, self.closure = [], []
        features = {self.branch: 5, self.hidden: 4, self.key: 4, self.item: 2, self.leave: 2}
        features |= {self.eos: 1, self.flag: 2, self.counter: 1, self.demand: 1.5, self.route: 2}
        features |= {self.chunks: 0.3}
        blocks, cases, every = [], set(), collections.defaultdict(list)
        for index in range(draw.randint(2, 5)):
            self.knobs = collections.defaultdict(list, lead=[] if self.result == "y" else [0])
            place = 0
            # A feature's blocks keep their order, and others may come between them.
            for block in draw.choices(list(features), features.values())[0](index):
                blocks.insert(place := draw.randint(place, len(blocks)), block)
                place += 1
            cases.update(self.some(grid(self.knobs), 4 * COMBINATIONS))
            for name, values in self.knobs.items():
                every[name] += values
        self.cases = sorted(cases.union(self.some(grid(every), COMBINATIONS)))
        body = ["n, t = ids.shape", "y = x + 1", *"\n".join(blocks).splitlines()]
        lines = [
            "from types import SimpleNamespace\n\nimport torch\n",
            "EOS, TILT = 2, torch.tensor([0, 0.125, 0.25])",  # The tilt breaks argmax's ties.
            "config = SimpleNamespace(text=SimpleNamespace())",
            *self.globals,
            "\ndef build():",
            *(f"    {line}" for line in [*self.closure, "def program(x, ids, mask):"]),
            *(f"        {line}" for line in [*body, f"return {self.result}"]),
            "    return program\n",
        ]
        self.source, file, scope = "\n".join(lines), f"<guards {seed}>", {}
        linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        exec(compile(self.source, file, "exec"), scope)
        self.function = scope["build"]()
        # Some examples are on the far side already, so that the usual side is the unseen one.
        far = [case for case in self.cases if case[1] < 400] if draw.random() < 0.2 else []
        accepted = [case for case in far if torch.is_tensor(self.eager(case))]
        self.example = draw.choice(accepted or grid({}))

    def eager(self, case):
        """The answer, or the error with which the program rejects the input."""
        try:
            return self.function(*inputs(*case))
        except (AssertionError, IndexError) as error:
            return error

    def some(self, cases, most):
        return self.draw.sample(cases, min(most, len(cases)))

    def note(self, **knobs):
        for name, values in knobs.items():
            self.knobs[name] += values

    def number(self, knob=None):
        """A knob, an expression that reads it, and a threshold. Only `t` is a long axis."""
        knob = knob or self.draw.choice(["t", "t", "t", "peak", "token", *["n"] * self.has_batch])
        return knob, self.draw.choice(READS[knob]), self.draw.choice((4, 7) if knob == "n" else FAR)

    def test(self, knob=None):
        (knob, v, k), (text, values) = self.number(knob), self.draw.choice(TESTS)
        self.note(**{knob: values(k)})
        return text.format(v=v, k=k)

    def condition(self):
        form, k = self.draw.randrange(12), self.draw.choice(FAR)
        if form < 2:
            return f"{self.test('n' if self.has_batch else 'token')} and {self.test('t')}"
        if form == 2:
            self.note(peak=[k - 1, k])
            return self.draw.choice([f"x.max() > {k}", f"(x > {k}).any()", f"x.max().item() > {k}"])
        if form == 3:
            self.note(holes=[1])
            return self.draw.choice(["not mask.all()", "0 in mask", "int(mask[0].sum()) != t"])
        if form == 4:
            self.note(t=[k, k + 1, 2 * k, 2 * k + 1], n=[1] * self.has_batch)
            return f"n * t > {2 * k}"
        return self.test()

    def effect(self):
        if self.result != "y" and self.draw.random() < 0.7:
            return "y = y + torch.tensor([0.0, 3.0, 0.0])"  # Less than the plain input's lead.
        return self.draw.choice(EFFECTS)

    def keep(self, i, value):
        """Stores a table outside the function, and gives its name."""
        name = self.draw.choice([f"TABLE{i}", f"table{i}", f"config.text.table{i}"])
        (self.closure if name.startswith("table") else self.globals).append(f"{name} = {value}")
        return name

    def branch(self, _):
        otherwise = f"\nelse:\n    {self.effect()}" if self.draw.random() < 0.3 else ""
        yield f"if {self.condition()}:\n    {self.effect()}{otherwise}"

    def hidden(self, _):
        effect, knobs = self.draw.choice(HIDDEN_EFFECTS)
        self.note(**knobs)
        # The example may skip the effect or run it; either way it sees none.
        yield f"if {self.draw.choice(['{}', 'not ({})']).format(self.condition())}:\n    {effect}"

    def key(self, i):
        knob, v, k = self.number()
        self.note(**{knob: [k - 1, k, k + 1]})
        key, rare = self.draw.choice([(v, k), (f'f"at{{{v}}}"', f"at{k}"), (None, None)])
        if not key:
            other, w, j = self.number("token" if knob == "t" else "t")
            self.note(**{other: [j, j + 1]})
            key, rare = f"({v}, {w})", (k, j)
        if self.draw.random() < 0.5:
            yield f"if {key} in {self.keep(i, {rare})}:\n    {self.effect()}"
        else:
            yield f"y[..., 1] += {self.keep(i, {rare: 30})}.get({key}, 1)"

    def item(self, i):
        (knob, v, _), length = self.number(), self.draw.choice([20, 50, 400])
        rare = self.draw.randrange(6, 8) if knob == "n" else self.draw.randrange(15, length)
        self.note(**{knob: [rare - 1, rare, rare + 1] + [rare + length] * (knob != "n")})
        table = self.keep(i, f"[30 if i == {rare} else i % 2 for i in range({length})]")
        index = self.draw.choice([f"{v} % {length}", f"min({v}, {length - 1})"])
        yield f"y[..., 1] += {table}[{v if knob == 'token' and length > 20 else index}]"

    def leave(self, _):
        yield f"if {self.condition()}:\n    {self.effect()}\n    return {self.result}"

    def eos(self, _):
        self.note(eos_at=[1, 2, 3])
        token = self.draw.choice(["ids[-1, step]", "ids[-1, step].item()", "int(ids[-1, step])"])
        yield f"for step in range(1, 4):\n    if {token} == EOS:\n        break\n    y[..., 1] += 4"

    def flag(self, i):
        # Two tests of one knob would often exclude each other.
        first, second = map(self.test, self.draw.sample(["t", "peak", "token"], 2))
        yield f"is_set{i} = False\nif {first}:\n    is_set{i} = True"
        yield f"if {second}:\n    if is_set{i}:\n        {self.effect()}"

    def counter(self, i):
        first, second = map(self.test, self.draw.sample(["t", "peak", "token"], 2))
        yield f"count{i} = 0\nif {first}:\n    count{i} += 1"
        yield f"if {second}:\n    count{i} += 1"
        yield f"if count{i} == {self.draw.randint(1, 2)}:\n    {self.effect()}"

    def demand(self, _):
        yield f"assert not ({self.condition()})"

    def route(self, _):
        k, effect = self.draw.choice(FAR), self.effect()
        self.note(t=[k, k + 1])
        # A model that asks is_tracing() is exported as traced, so both routes mean the same.
        asks = self.draw.choice(["torch.jit.is_tracing()", "not isinstance(t, int)", None])
        if asks:
            traced = f"y = y + 5 * (torch.as_tensor(t) > {k})"
            yield f"if {asks}:\n    {traced}\nelif t > {k}:\n    y = y + 5"
        else:
            yield f"if isinstance(t, int) and t > {k}:\n    {effect}"

    def chunks(self, _):
        k = self.draw.choice(FAR[2:])
        self.note(t=[k, k + 1, 2 * k + 1])
        parts = f"[y[:, i : i + {k}].flip(1) for i in range(0, y.size(1), {k})]"
        yield f"y = torch.cat({parts}, 1)"


def compare(program, model):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session, outcome = ort.InferenceSession(model, settings), ("ok", "")
    for case in program.cases:
        wanted, where = program.eager(case), f"At {dict(zip(PLAIN, case, strict=True))}"
        given = dict(zip(NAMES, inputs(*case), strict=True))
        feed = {each.name: given[each.name].numpy() for each in session.get_inputs()}
        try:
            got = torch.tensor(session.run(None, feed)[0])
        except Exception as error:
            if torch.is_tensor(wanted):
                outcome = "check", f"{where}: {error}"
            continue
        if isinstance(wanted, AssertionError):
            return "wrong", f"{where}, the file answers and the model's assert raises."
        if torch.is_tensor(wanted) and (got.dtype != wanted.dtype or not got.equal(wanted)):
            return "wrong", f"{where}, the file differs from eager."
    return outcome


def judge(seed):
    """The outcome, which is ok, check, refused, wrong or crash, and what to show for it."""
    program, file = Program(seed), io.BytesIO()
    axes = dict.fromkeys(NAMES, {0: "n", 1: "t"} if program.has_batch else {1: "t"})
    options = {"input_names": NAMES, "dynamic_axes": axes, "verify": program.verify}
    try:
        with warnings.catch_warnings(action="ignore", category=symport.ExportWarning):
            symport.export(program.function, inputs(*program.example), file, **options)
        outcome, detail = compare(program, file.getvalue())
    except symport.ExportError as error:
        outcome, detail = "refused", str(error)
    except Exception:
        outcome, detail = "crash", traceback.format_exc()
    example = dict(zip(PLAIN, program.example, strict=True))
    setup = f"Example {example}, axes {axes['x']}, verify={program.verify}"
    return outcome, f"Seed {seed}: {outcome}\n{program.source}{setup}\n{detail}\n"


def main(judge, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("last", type=int, nargs="?", default=59)
    parser.add_argument("--show", type=int, metavar="SEED", help="judge and print one program")
    parser.add_argument("--all", action="store_true", help="print each program that is not ok")
    asked, outcomes = parser.parse_args(), collections.Counter()
    for seed in range(asked.first, asked.last + 1) if asked.show is None else [asked.show]:
        outcome, detail = judge(seed)
        outcomes[outcome] += 1
        if (
            outcome in ("wrong", "crash")
            or asked.show is not None
            or (asked.all and outcome != "ok")
        ):
            print(detail, flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["wrong"] + outcomes["crash"] > 0)


if __name__ == "__main__":
    main(judge, __doc__)
