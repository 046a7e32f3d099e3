"""Python loops whose count varies, at 1, 2, a few and many steps."""

import collections
import dataclasses
import io

import pytest
import torch
import torch.nn.functional as F
from support import check, count_of, floats
from torch import cat, nn

LENGTHS = [{"n": n, "t": t} for n, t in [(3, 5), (2, 1), (1, 2), (2, 3), (4, 70)]]
X = floats("n", "t", 4)
WEIGHT = torch.linspace(-0.5, 0.5, 16).reshape(4, 4).flip(0).sin()
ROLLED = {}


def rolled(function):
    ROLLED[function.__name__] = function
    return function


def step(h, x):
    return torch.tanh(h @ WEIGHT + x)


# What is gone through


@rolled
def over_a_range(x):
    h = x.new_zeros(x.size(0), 4)
    for t in range(x.size(1)):
        h = step(h, x[:, t])
    return h


@rolled
def over_a_range_backwards(x):
    h = x[:, -1]
    for t in range(x.size(1) - 2, -1, -1):
        h = step(h, x[:, t]) + t
    return h


@rolled
def over_a_reversed_range(x):
    h = x[:, 0]
    for t in reversed(range(len(x[0]))):
        h = step(h, x[:, t])
    for t in range(1, x.size(1), 2)[::-1]:
        h = step(h, x[:, t])
    return h


@rolled
def over_rows(x):
    total = 0
    for row in x.transpose(0, 1):
        total = total * 0.5 + row
    return total


@rolled
def over_unbound_pieces(x):
    h = x[:, 0]
    for piece in x.unbind(1):
        h = step(h, piece)
    return h


@rolled
def over_splits_with_a_ragged_tail(x):
    return cat([piece.softmax(1) for piece in x.split(3, dim=1)], 1)


@rolled
def over_chunks(x):
    return cat([piece - piece.mean(1, True) for piece in torch.chunk(x, 4, 1)], 1)


@rolled
def over_a_zip(x):
    h = x[:, 0]
    for a, b in zip(x.unbind(1), x[:, 1:].transpose(0, 1), strict=False):
        h = step(h, a * b)
    return h


@rolled
def over_a_strict_zip(x):
    rows = x.transpose(0, 1)
    return torch.stack([a * b for a, b in zip(rows, rows.flip(0), strict=True)])


@rolled
def over_an_enumeration(x):
    h = x[:, 0]
    for i, (a, t) in enumerate(zip(reversed(x.unbind(1)), range(x.size(1)), strict=False), 3):
        h = step(h, a) * i / (t + 4)
    return h


@rolled
def over_numbers_from_a_tensor(x):
    h = x[:, 0]
    for place in x[0].argmax(1).tolist():
        h = step(h, h[:, place, None])
    return h


@rolled
def over_a_generator(x):
    def windows():
        for start in range(0, x.size(1), 2):
            yield x[:, start : start + 2].sum(1)

    h = x[:, 0]
    for window in windows():
        h = step(h, window)
    return h


@rolled
def generator_expressions(x):
    total = sum(x[:, t] * t for t in range(x.size(1)))
    return total, torch.stack(tuple(row.sum(0) for row in x))


@rolled
def over_a_progress_bar(x):
    from tqdm import tqdm

    h = x[:, 0]
    for t in tqdm(range(x.size(1)), file=io.StringIO()):
        h = step(h, x[:, t])
    return h


@rolled
def while_a_counter_is_below_a_size(x):
    t, outputs = 0, []
    while t < x.size(1):
        outputs.append(x[:, t] * t)
        t += 1
    return torch.stack(outputs, 1) + x


@rolled
def while_a_size_halves(x):
    while x.size(1) > 1:
        x = F.pad(x, (0, 0, 0, x.size(1) % 2))
        x = x[:, ::2] + 0.5 * x[:, 1::2]
    return x


@rolled
def while_two_things_hold(x):
    h, steps = x.abs() + 1, 0
    while steps < 20 and h.sum() < 500:
        h, steps = h * 1.5, steps + 1
    return h, steps + x[0, 0]


@rolled
def while_either_holds(x):
    h, steps = x.abs() + 1, 0
    while steps < 2 or h.sum() < 500:
        h, steps = h * 1.5, steps + 1
    return h


@rolled
def while_a_flag_is_unset(x):
    h, is_done = x.abs() + 1, False
    while not is_done:
        h = h * 2
        is_done = bool(h.sum() > 900)
    return h


@rolled
def only_numbers(x):
    size = 1
    while size < x.size(1):
        size *= 2
    return F.pad(x, (0, 0, 0, size - x.size(1)))


# Ways out


@rolled
def breaks_in_the_middle(x):
    h = x[:, 0].abs()
    for t in range(x.size(1)):
        g = h + x[:, t].abs()
        if g.sum() > 40:
            break
        h = g * 1.01
    return h, g


@rolled
def breaks_or_takes_the_else(x):
    for t in range(x.size(1)):
        if x[0, t, 0] > 1:
            found = x[:, t] * 2
            break
    else:
        found = -x[:, 0]
    return found


@rolled
def returns_from_two_places(x):
    h = x[:, 0]
    for t in range(x.size(1)):
        h = h + x[:, t]
        if h[0, 0] > 2:
            return h * 2
        if h[0, 1] > 2:
            return h - t
    return h


@rolled
def breaks_under_two_tests(x):
    h = x[:, 0]
    for t in range(x.size(1)):
        if x[0, t, 0] > 0:
            h = h + 1
            if x[0, t, 1] > 0.8:
                break
            h = h * 0.9
        h = h - x[:, t]
    return h


@rolled
def continues(x):
    h = x[:, 0]
    for t in range(x.size(1)):
        if t % 3 == 1 or x[0, t, 0] > 0.5:
            continue
        h = step(h, x[:, t])
    return h


@rolled
def continues_a_while(x):
    h, t = x[:, 0], 0
    while t < x.size(1):
        t += 1
        if x[0, t - 1, 0] > 0:
            continue
        h = step(h, x[:, t - 1])
    return h


@rolled
def leaves_an_inner_loop_and_both(x):
    h = x[0, 0]
    for rows in x:
        for row in rows:
            if row[0] > 1:
                break
            if row[1] > 2:
                return -h
            h = step(h, row)
    return h


@rolled
def breaks_a_fixed_range(x):
    h, outputs = x.abs().sum(1) + 1, []
    for _ in range(50):
        h = h * 1.3
        outputs.append(h)
        if h.max() > 60:
            break
    return torch.stack(outputs)


# What a step hands on


@rolled
def counters(x):
    h, count, rate = x[:, 0], 0, 1.0
    for t in range(x.size(1)):
        if x[0, t, 0] > 0:
            count += 2
        rate *= 0.9
        h = h + rate * count * x[:, t]
    return h / (count + 1)


@rolled
def a_counter_that_changes_the_body_late(x):
    h, steps = x[:, 0], 0
    for row in x.unbind(1):
        h = step(h, row) if steps < 50 else h + row
        steps += 1  # noqa: SIM113
    return h


@rolled
def a_size_that_grows(x):
    seen = x[:, :0]
    for t in range(x.size(1)):
        seen = cat([seen, x[:, t : t + 1] + seen.sum(1, True) * 0.01], 1)
    return seen * x


@rolled
def a_size_that_grows_on_one_side(x):
    kept = x[0, :0]
    for row in x[0]:
        if row[0] > 1.2:
            kept = cat([kept, row[None]])
    return x[0, 0] if kept.size(0) == 0 else kept.mean(0)


@rolled
def a_buffer(x):
    out, h = torch.zeros_like(x), x[:, 0]
    for t in range(x.size(1)):
        out[:, t] = h = step(h, x[:, t])
    return out


@rolled
def a_buffer_that_is_read(x):
    out = x.clone()
    for t in range(1, x.size(1)):
        out[:, t] += 0.5 * out[:, t - 1]
    return out


@rolled
def a_buffer_written_on_one_side(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        if x[0, t, 0] > 1:
            out[:, t] = x[:, t]
    return out


@rolled
def rows_written_in_place(x):
    x = x.clone()
    for i, row in enumerate(x):
        row *= i
    return x


@rolled
def a_sum_in_place(x):
    total = 0
    for row in x.unbind(1):
        total += row * 2
    return total


@rolled
def values_that_swap(x):
    a, b = x[:, 0], x[:, -1]
    for t in range(x.size(1)):
        a, b = b, step(a, x[:, t])
    return a, b


State = collections.namedtuple("State", "h c")


@dataclasses.dataclass
class Cache:
    keys: torch.Tensor
    seen: int = 0


@rolled
def state_in_objects(x):
    cache, table = Cache(x[:, :1]), {"state": State(x[:, 0], x[:, 0])}
    for t in range(x.size(1)):
        h, c = table["state"]
        cache.keys, cache.seen = cat([cache.keys, h[:, None]], 1), cache.seen + 1
        table["state"] = State(step(h, x[:, t]), c + cache.keys.mean(1) / cache.seen)
    return *table["state"], cache.keys


@rolled
def an_object_that_the_caller_still_has(x):
    def advance(cache):
        for t in range(x.size(1)):
            cache = Cache(cache.keys + x[:, t])
        return cache

    first = Cache(x[:, 0] * 2)
    return advance(first).keys, first.keys


@rolled
def state_in_a_closure(x):
    h = x[:, 0]

    def advance(row):
        nonlocal h
        h = step(h, row)
        return h

    return torch.stack([advance(row) for row in x.unbind(1)], 1), h


@rolled
def a_window_of_the_last_two(x):
    window = collections.deque(maxlen=2)
    for row in x.unbind(1):
        window.append(row + 0.3 * sum(window))
    return window[-1]


@rolled
def a_first_step_that_differs(x):
    best = None
    for row in x.unbind(1):
        best = row if best is None else torch.maximum(best, row) - 0.1
    return best


@rolled
def a_first_step_of_another_shape(x):
    h = x
    for t in range(x.size(1)):
        h = h.sum(1) if t == 0 else step(h, x[:, t])
    return h


# Lists


@rolled
def a_list_read_from_its_end(x):
    levels = [x[:, 0], x[:, 0] * 2]
    for t in range(x.size(1)):
        levels.append(0.5 * levels[-1] - 0.3 * levels[-2] + x[:, t])
    return torch.stack(levels[2:], 1), levels[-1], levels[0]


@rolled
def a_list_indexed_by_the_step(x):
    forward = [x[:, t].cos() for t in range(x.size(1))]
    h = forward[-1]
    for t in range(len(forward)):
        h = step(h, forward[len(forward) - 1 - t])
    return h


@rolled
def a_list_that_each_step_reads_whole(x):
    history = []
    for row in x.unbind(1):
        history.append(row + (torch.stack(history).mean(0) if history else 0))
    return torch.stack(history)


@rolled
def a_list_filled_from_the_front(x):
    returns, total = [], 0
    for row in reversed(x.unbind(1)):
        total = row + 0.9 * total
        returns.insert(0, total)
    return torch.stack(returns, 1)


@rolled
def a_list_filled_on_one_side(x):
    kept = [x[0, 0]]
    for row in x[0]:
        if row[0] > 0:
            kept.append(row)
    return torch.stack(kept) * len(kept)


@rolled
def a_list_filled_by_two_loops(x):
    items = []
    for rows in x:
        for row in rows:
            items += [row, -row]
    items.reverse()
    return torch.vstack(items), sum(items[1:])


@rolled
def a_tuple_that_grows(x):
    states = ()
    for row in x.unbind(1):
        states += (row.sin(),)
    return torch.stack((x[:, 0],) + states), torch.stack([*states, x[:, 0]])  # noqa: RUF005


@rolled
def a_list_of_numbers(x):
    places = []
    for row in x[0]:
        places.append(row.argmax().item())
    return torch.tensor(places), x[..., places[-1]]


@rolled
def a_list_of_pairs(x):
    pairs = [(row.sin(), row.sum(1)) for row in x.unbind(1)]
    sines, sums = zip(*pairs, strict=True)
    return torch.stack(sines), torch.stack(sums), torch.stack([a * b[:, None] for a, b in pairs])


@rolled
def ragged_items_padded(x):
    items = [rows[rows[:, 0] > 0] for rows in x]
    return nn.utils.rnn.pad_sequence(items, batch_first=True), cat(items)


@rolled
def nested_comprehensions(x):
    return torch.stack([torch.stack([a @ b for b in rows]) for rows in x for a in rows[:2]])


@rolled
def branches_before_in_and_after(x):
    h = x[:, 0] * 2 if x.size(0) == 1 else x[:, 0]
    for t in range(x.size(1)):
        h = step(h, x[:, t]) if x.size(0) == 1 else h + x[:, t]
    return h + 1 if x.size(0) == 1 or h.sum() > 0 else h


@pytest.mark.parametrize("example", [5, 1])
@pytest.mark.parametrize("name", ROLLED)
def test_a_loop_is_rolled(name, example):
    sizes = [{"n": 2, "t": example}, *LENGTHS]
    proto = check(ROLLED[name], X, sizes=sizes, custom_ops="forbid")
    assert count_of(proto, "Loop") >= 1
