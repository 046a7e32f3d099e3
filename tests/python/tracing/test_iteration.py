"""Loops that Python's own functions make, and lists that shrink or come from `tolist`."""

import functools
import itertools

import pytest
import torch
import torch.nn.functional as F
from support import check, floats

W = torch.linspace(-0.5, 0.5, 16).reshape(4, 4).flip(0).sin()


def overlapping_tiles(x):
    out, cnt = (torch.zeros_like(x), torch.zeros_like(x))
    for i in range(0, x.size(0), 2):
        for j in range(0, x.size(1), 3):
            out[i : i + 3, j : j + 4] += x[i : i + 3, j : j + 4].softmax(1)
            cnt[i : i + 3, j : j + 4] += 1
    return out / cnt


def over_a_product(x):
    out = torch.zeros_like(x)
    for i, j in itertools.product(range(0, x.size(0), 2), range(0, x.size(1), 3)):
        out[i : i + 2, j : j + 3] = x[i : i + 2, j : j + 3].softmax(1)
    return out


def a_while_that_the_example_soon_leaves(x):
    p = x[0]
    order = p[:, 0].argsort(descending=True)
    keep = []
    while order.numel() > 0:
        i = order[0]
        keep.append(i.item())
        if order.numel() == 1:
            break
        order = order[1:][(p[order[1:]] - p[i]).norm(dim=1) > 2]
    return torch.tensor(keep)


def repeats_dropped_from_a_list(x):
    out, prev = ([], None)
    for k in x[0].argmax(1).tolist():
        if k != prev and k != 0:
            out.append(k)
        prev = k
    return torch.tensor(out, dtype=torch.long)


def over_a_map(x):
    return torch.stack(list(map(torch.sin, x.unbind(1))))


def a_reduce(x):
    return functools.reduce(lambda h, r: (h @ W + r).tanh(), x.unbind(1))


def over_an_accumulation(x):
    return torch.stack(list(itertools.accumulate(x.unbind(1), lambda h, r: (h @ W + r).tanh())))


def over_neighbours(x):
    h = x[:, 0]
    for a, b in itertools.pairwise(x.unbind(1)):
        h = h + a * b
    return h


def over_an_endless_count(x):
    h = x[:, 0]
    for i in itertools.count():
        h = h * 0.5 + x[:, i]
        if i + 1 >= x.size(1):
            return h


def the_greatest_of_a_generator(x):
    return x * max(r.sum() for r in x.unbind(1))


def any_of_a_generator(x):
    return x + 1 if any(r.sum() > 2 for r in x.unbind(1)) else x


def padded_to_the_longest(x):
    items = [r[r[:, 0] > 0] for r in x]
    n = max(len(r) for r in items)
    return torch.stack([F.pad(r, (0, 0, 0, n - len(r))) for r in items])


def a_list_that_is_emptied(x):
    rows = list(x.unbind(1))
    h = rows.pop()
    while rows:
        h = (h @ W + rows.pop()).tanh()
    return h


def a_list_as_an_index(x):
    return x[:, [i for i in range(x.size(1)) if i % 2 == 0]]


def a_first_item_taken_by_hand(x):
    it = iter(x.unbind(1))
    h = next(it)
    for r in it:
        h = (h @ W + r).tanh()
    return h


def over_an_islice(x):
    h = x[:, 0]
    for r in itertools.islice(x.unbind(1), 1, None):
        h = h * 0.5 + r
    return h


def a_fixed_sum_beside_one_that_varies(x):
    return sum(r for r in x.unbind(1)) + sum(k * x[:, 0] for k in (1, 2, 3, 4, 5, 6, 7))


def all_of_a_generator(x):
    return x + 1 if all(r.sum() > -2 for r in x) else x


def built_ins_of_rows(x):
    return (sum(x), max(x[0, :, 0]))


def a_break_that_the_example_does_not_take(x):
    t, h = 0, x[:, 0]
    while t < x.size(1):
        h = h + x[:, t].abs()
        t += 1
        if h.sum() > 100:
            break
    return h


def one_item_of_a_list(x):
    return x * x[0].argmax(1).tolist()[-1]


@pytest.mark.parametrize(
    "function",
    [
        one_item_of_a_list,
        a_break_that_the_example_does_not_take,
        overlapping_tiles,
        over_a_product,
        a_while_that_the_example_soon_leaves,
        repeats_dropped_from_a_list,
        over_a_map,
        a_reduce,
        over_an_accumulation,
        over_neighbours,
        over_an_endless_count,
        the_greatest_of_a_generator,
        any_of_a_generator,
        all_of_a_generator,
        padded_to_the_longest,
        a_list_that_is_emptied,
        a_list_as_an_index,
        a_first_item_taken_by_hand,
        over_an_islice,
        a_fixed_sum_beside_one_that_varies,
        built_ins_of_rows,
    ],
)
def test_the_file_agrees_at_other_counts(function):
    sizes = [{"n": n, "t": t} for n, t in [(2, 5), (1, 1), (3, 2), (4, 13), (2, 40)]]
    check(function, floats("n", "t", 4), sizes=sizes, custom_ops="forbid")


def test_a_first_step_that_the_example_lacks_reads_its_own_piece():
    def function(x):
        total = before = earlier = None
        for piece in x.split(3, 1):
            row = piece.sum(1)
            total = row if total is None else total + row
            total = total if earlier is None else total + earlier
            earlier, before = before, row
        return total

    sizes = [{"n": 2, "t": t} for t in (1, 4, 7, 20)]
    check(function, floats("n", "t", 4), sizes=sizes, verify=False)
