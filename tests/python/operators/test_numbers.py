"""Arithmetic on traced sizes and on TorchScript's numbers, which follows Python."""

import math

import torch
from support import check, declared_shape, floats, row, table


def on_sizes(name, formula):
    """`formula` gives numbers from the two sizes. They come out as float64 tensors."""

    def model(x):
        zero = x.sum().double() * 0
        return [zero + number for number in formula(*x.shape)]

    return row(name, model, floats("h", "w"), tolerance=1e-12)


test_traced = table(
    on_sizes("sums", lambda h, w: (h + w, h - w, 3 - h, -w, h * w, abs(h - w), h + 0.1)),
    on_sizes("floor_division", lambda h, w: (h // 3, (h - w) // 2, (h - 9) % 4, 50 // w, h % -3)),
    on_sizes("true_division", lambda h, w: (h / w, 49 / h, h / 3 // 0.5, h / 3 % 0.5)),
    on_sizes("powers", lambda h, w: (h**2, h**7, 2**w, w**-0.5, w**-1)),
    on_sizes("logic", lambda h, w: (h < w, h >= 8, (h == 8) & (w != 6), (h > 7) | (w <= 6))),
    on_sizes("bits", lambda h, w: (h & w, h | 1, h ^ w, ~h, h >> 1, 1 << w)),
    on_sizes("rounding", lambda h, w: (math.ceil(h / 3), math.floor((h - w) / 4), int(-h / 3))),
)


def test_rounded_quotients_stay_expressions_of_the_sizes():
    def crop(x):
        h, w = x.shape
        return x.new_ones(math.ceil(h / 2), int(w * 0.5), int(h / 3))

    proto = check(crop, floats("h", "w"))
    assert declared_shape(proto.graph.output[0])[2] == "floor(h/3)"
    assert not {"Ceil", "Floor"} & {node.op_type for node in proto.graph.node}


@torch.jit.script
def scripted_numbers(x: torch.Tensor, bias: torch.Tensor | None = None):
    h, w = x.size(0), x.size(1)
    scale = math.sqrt(float(w)) + math.floor(h / 3) + math.ceil(w / 4) + max(h, w) - min([h, w, 7])
    if bias is None and not (h == w or h > 20) and x.size() != [7, 10]:
        scale += (h - w) // 2 + h**2 + abs(h - w) + float(x[0, 0])
    return x * scale, x + float(bool(h % 2))


def test_scripted():
    check(lambda x: scripted_numbers(x), floats("h", "w"))
