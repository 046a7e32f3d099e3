"""TorchScript's lists, of known length and of a length that depends on the input."""

import torch
from support import floats, ints, row, table

X = floats("n", "t")
# Sequences pass through a Loop from opset 13 on.
LOOPS = (13, 20, 23)


def scripted(fn):
    compiled = torch.jit.script(fn)
    return lambda *args: compiled(*args)


def sizes_as_a_list(x):
    one = [1]
    sizes = list(x.shape) + one
    sizes.insert(0, 2)
    sizes[-1] = 3
    sizes.extend(sizes[::-2])
    sizes.reverse()
    return torch.tensor(sizes * 2) + len(sizes)


def sizes_compared(x):
    return torch.tensor([x.shape == [3, 5], x.shape != [2, 8], 4 in x.shape])


def size_picked_at_run_time(x, which):
    sizes = list(x.shape)
    sizes[int(which[0])] = 7
    return torch.tensor([[sizes[int(which[1])], sizes[0]]])


def tensor_picked_at_run_time(x, which):
    return [x, -x][int(which[0])]


def rows_collected(x):
    rows = []
    for i in range(1, x.size(1), 2):
        rows.append(x[:, i] * i)
    return torch.stack(rows, 1), torch.cat(rows), rows[-1] * len(rows)


def columns_edited(x):
    columns = x.unbind(1)
    columns[1] = -columns[0]
    columns.insert(-1, columns[1] * 2)
    return torch.stack(columns[1::2] + columns[:2] + [x[:, 0]])


def pieces_summed(x):
    total = x[:, 0]
    for piece in x.split(3, 1) + x.chunk(3, 1):
        total = total * 2 + piece.sum(1)
    return total


test_lists = table(
    row("sizes_as_a_list", scripted(sizes_as_a_list), X),
    row("sizes_compared", scripted(sizes_compared), X),
    row("size_picked_at_run_time", scripted(size_picked_at_run_time), X, ints(2, low=-2, high=2)),
    row("tensor_picked_at_run_time", scripted(tensor_picked_at_run_time), X, ints(1, high=2)),
    row("rows_collected", scripted(rows_collected), X, opsets=LOOPS),
    row("columns_edited", scripted(columns_edited), X, opsets=LOOPS),
    row("pieces_summed", scripted(pieces_summed), X, opsets=LOOPS),
)
