"""Writes in scripted code to memory that may be shared. No example comes near 40."""

import random

import pytest
import symport
import torch
from support import check, export, floats, ints, run, stock_session
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X = floats("n", "t", 4)


def writes_to_a_branch_result(x):
    a = x.clone()
    y = a if x.max() > 50 else x * 2
    y.add_(1)
    return a + y


def writes_to_a_branch_source(x):
    a = x.clone()
    y = a if x.max() > 50 else x * 2
    a.add_(1)
    return a + y


def writes_to_a_view_from_a_branch(x):
    a = x.clone()
    y = a[0] if x.max() > 50 else x[0] * 2
    y.add_(1)
    return a


def writes_to_a_loop_result(x):
    a = x.clone()
    y = a
    while bool(y.max() < 40):
        y = y + 30
    y.add_(1)
    return a + y


def writes_to_a_carried_value(x):
    a = x.clone()
    y = a
    while bool(y.max() > 40):
        y.sub_(30)
        y = y / 2
    return a + y


def carries_one_tensor_twice(x):
    a = torch.zeros_like(x[:, 0])
    b = a
    while bool(x.max() - a.max() > 40):
        a += 15
        b = b * 2
    return a + b


def writes_to_each_item(x):
    items = [x + 1, x * 2]
    if x.max() > 50:
        for t in items:
            t.mul_(2)
    return items[0] + items[1]


def writes_to_what_it_appended(x):
    a = x.clone()
    items = [x]
    items.append(a)
    if x.max() > 50:
        a.mul_(2)
    return items[1]


def writes_to_a_dict_item(x):
    d = {"a": x + 1}
    if x.max() > 50:
        d["a"].mul_(2)
    return d["a"]


def writes_to_a_tuple_item(x):
    a = x.clone()
    p = (a, 1) if x.max() > 50 else (x * 2, 2)
    p[0].add_(1)
    return a * p[1]


def writes_to_a_piece(x):
    a = x.clone()
    if x.max() > 50:
        a.chunk(2, 2)[1].mul_(2)
    return a


def writes_to_a_conversion(x):
    a = x.clone()
    if x.max() > 50:
        a.to(torch.float32).mul_(2)
    return a


def writes_to_a_reshape(x):
    a = x.clone()
    if x.max() > 50:
        a.transpose(0, 2).reshape(-1).mul_(2)
    return a


def edits_a_branch_result(x):
    a = [x]
    b = a if x.max() > 50 else [x * 2]
    b.append(x + 1)
    return torch.stack(a).sum(0)


def edits_a_list_in_a_dict(x):
    d = {"a": [x]}
    if x.max() > 50:
        d["a"].append(x * 2)
    return torch.stack(d["a"]).sum(0)


def writes_to_an_edited_list_of_pieces(x):
    a = x.clone()
    pieces = list(a.chunk(2, 2))
    pieces.reverse()
    if x.max() > 50:
        pieces[0].add_(1)
    return a


def writes_to_an_item_that_is_there_twice(x):
    items = [x * 2]
    items.append(items[0])
    if x.max() > 50:
        items[0] += 5
    return torch.stack(items)


def writes_in_a_loop_whose_results_are_unused(x):
    a = x.clone()
    y = a
    for _ in range(int(x.max() > 50)):
        y += 1
        y = y * 2
    return a


def writes_to_a_dropout(x):
    a = x.clone()
    if x.max() > 50:
        x = torch.dropout(a, 0.5, False).mul_(2)
    return a + x


@pytest.mark.parametrize(
    "function",
    [
        writes_to_a_branch_result,
        writes_to_a_branch_source,
        writes_to_a_view_from_a_branch,
        writes_to_a_loop_result,
        writes_to_a_carried_value,
        carries_one_tensor_twice,
        writes_to_each_item,
        writes_to_what_it_appended,
        writes_to_a_dict_item,
        writes_to_a_tuple_item,
        writes_to_a_piece,
        writes_to_a_conversion,
        writes_to_a_reshape,
        edits_a_branch_result,
        edits_a_list_in_a_dict,
        writes_to_an_edited_list_of_pieces,
        writes_to_an_item_that_is_there_twice,
        writes_in_a_loop_whose_results_are_unused,
        writes_to_a_dropout,
    ],
)
def test_write_that_only_a_run_can_follow_is_refused(function):
    reason = r"test_sharing.py:\d+: it (writes in place|edits a list)"
    with pytest.raises(symport.UnsupportedError, match=reason):
        export(torch.jit.script(function), X)


def writes_to_a_fixed_item(x):
    a = x.clone()
    items = [a, x * 2]
    if x.max() > 50:
        items[0].add_(1)
    return a + items[0]


def writes_when_the_source_is_dead(x):
    y = x.sin()
    if x.max() > 50:
        y = y * 2
    y += 1
    return y


def swaps_in_a_loop(x):
    a, b = x.clone(), x * 2
    for _ in range(int(x.max() > 50) * 3):
        a.add_(b)
        a, b = b, a
    return a - b


def adds_to_items(x):
    items = [x * i for i in range(1, 4)]
    for i in range(2, 0, -1):
        items[i - 1] += items[i]
    items[0] *= 2
    return torch.stack(items)


def writes_and_then_appends(x):
    outs = []
    h = x[:, 0] * 1
    for t in range(x.size(1)):
        h = (h + x[:, t]).relu_()
        outs.append(h)
    return torch.stack(outs)


def writes_to_one_of_two_items(x):
    items = []
    items.append(x * 2)
    items.append(x * 3)
    a = items[0]
    b = items[1]
    a += b
    return a * b


def reads_the_last_item(x):
    items = [x[:, 0]]
    for _ in range(x.size(1)):
        y = items[-1]
        z = y * 0.5
        z += y
        items.append(z)
        items.append(y + 1)
    return torch.stack(items)


def adds_a_residual(x):
    for t in range(x.size(1)):
        skip = x
        if t % 2 == 0:
            skip = x.cos()
        out = x.sin()
        out += skip
        x = out.relu_()
    return x


def grows_a_list(x):
    items = [x]
    if x.sum() > 0:
        items += [x * 2]
    items.append(x + 1)
    for t in range(x.size(1)):
        items += [x * t]
    return torch.stack(items)


@pytest.mark.parametrize(
    "function",
    [
        writes_to_a_fixed_item,
        writes_when_the_source_is_dead,
        swaps_in_a_loop,
        adds_to_items,
        writes_and_then_appends,
        writes_to_one_of_two_items,
        reads_the_last_item,
        adds_a_residual,
        grows_a_list,
    ],
)
def test_write_that_looks_alike_is_followed(function):
    runtime = stock_session(check(torch.jit.script(function), X))
    x = torch.randn(2, 7, 4) + 60
    torch.testing.assert_close(run(runtime, x), [function(x)])


def test_settings_of_a_module_decide_what_a_dict_holds():
    class Taps(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleDict({"mix": nn.Linear(4, 4), "act": nn.ReLU(inplace=True)})
            self.wanted = ["act"]

        def forward(self, x):
            taps = {}
            for name, layer in self.layers.items():
                x = layer(x)
                if name in self.wanted:
                    taps[name] = x
            return taps

    check(torch.jit.script(Taps()), X)


def random_block(draw, depth):
    """Lines over the tensors a, b and c and the list `items`. The input decides each branch."""
    lines = []
    for _ in range(draw.randint(1, 3)):
        p, q = draw.choice("abc"), draw.choice("abc")
        flag = f"x[{draw.randrange(4)}]"
        simple = [
            f"{p} = {q}",
            f"{p} = {q} * 2",
            f"{p} = {p} + {q}",
            f"{p} = {q}[:]",
            f"{p}.add_(1)",
            f"{p}[0] += 3",
            f"{p}, {q} = {q}, {p}",
            f"{p} = items[{draw.choice([0, -1])}]",
            f"items.append({p})",
            "items[0] += 5",
            f"items = [{p}, {q} + 1]",
        ]
        if depth == 0 or draw.random() < 0.6:
            lines.append(draw.choice(simple))
            continue
        for head in draw.choice([[f"if {flag} > 0:", "else:"], [f"for _ in range(int({flag})):"]]):
            lines += [head, *(f"    {line}" for line in random_block(draw, depth - 1))]
    return lines


@torch.jit.optimized_execution(False)
def test_random_writes_are_followed_or_refused():
    draw, exported = random.Random(0), 0
    for _ in range(300):
        result = " + ".join(draw.sample(["a", "b * 3", "c * 7", "torch.stack(items).sum(0)"], 2))
        lines = ["a, b, c = x + 1, x * 2, x - 3", "items = [x * 5]"]
        lines += [*random_block(draw, 2), *random_block(draw, 1), f"return {result}"]
        source = "\n    ".join(["def f(x):", *lines, ""])
        scripted = torch.jit.CompilationUnit(source).f
        try:
            runtime = stock_session(export(scripted, ints(4, high=3), verify=False))
        except symport.UnsupportedError:
            continue
        exported += 1
        for _ in range(8):
            x = torch.tensor([draw.randrange(3) for _ in range(4)])
            assert torch.equal(run(runtime, x)[0], scripted(x)), source
    assert exported > 100
