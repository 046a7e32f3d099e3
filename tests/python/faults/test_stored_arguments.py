import json
import random

import pytest
import torch
from symport._calls import FunctionCall, MissingFunction

TAGS = [
    "tensor",
    "complex",
    "number",
    "float",
    "tuple",
    "size",
    "dict",
    "slice",
    "device",
    "torch",
    "object",
    "container",
]
ATOMS = [None, True, 0, -1, 10**30, 0.5, "", "cpu", "inf", "float16", "load"]


def any_json(generator, depth):
    kind = generator.randrange(3) if depth else 0
    if kind == 0:
        return generator.choice(ATOMS)
    if kind == 1:
        return [any_json(generator, depth - 1) for _ in range(generator.randrange(4))]
    return {generator.choice(TAGS): any_json(generator, depth - 1)}


def test_random_arguments_are_restored_or_refused():
    generator, restored = random.Random(0), 0
    for _ in range(5000):
        parts = {"args": [any_json(generator, 3)], "kwargs": {"k": any_json(generator, 2)}}
        parts[generator.choice(["args", "kwargs", *["other"] * 8])] = any_json(generator, 2)
        try:
            call = FunctionCall.restore(print, json.dumps(parts))
        except (ValueError, MissingFunction):
            continue
        restored += 1
        assert call.function is print
    assert restored > 100


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"args": ' + "[" * 100_000], ids=len)
def test_malformed_text_is_refused(text):
    with pytest.raises(ValueError, match="malformed"):
        FunctionCall.restore(torch.sin, text)
