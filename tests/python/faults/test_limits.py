import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import symport
import torch
from support import op_types

X = torch.tensor([1.0, 2.0])


def test_a_long_chain_needs_no_deep_stack():
    def chain(x):
        for _ in range(2500):
            x = (x + X).abs()
        return x

    old = threading.stack_size(512 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(symport.export, chain, X, verify=False).result()
    finally:
        threading.stack_size(old)
    assert torch.equal(result(X)[0], 2501 * X)


def test_arguments_that_are_nested_too_deeply():
    deep = X
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(symport.ExportError, match="100 levels"):
        symport.export(lambda _: X, (deep,))


def test_arguments_that_unfold_without_end():
    shared = []
    for _ in range(60):
        shared = [shared, shared]
    with pytest.raises(symport.ExportError, match="200,000 containers"):
        symport.export(lambda _: X, (shared,))


def branches(depth, x):
    if depth == 0:
        return x + 1
    return torch.cond(x.sum() > depth, lambda y: branches(depth - 1, y), torch.neg, (x,))


def test_branches_that_are_nested_too_deeply():
    x = torch.tensor([0.5])
    assert (
        op_types(symport.export(lambda y: branches(30, y), x, verify=False).model_proto)[-1] == "If"
    )
    with pytest.raises(symport.ExportError, match="30 deep"):
        symport.export(lambda y: branches(31, y), x, io.BytesIO(), verify=False)
