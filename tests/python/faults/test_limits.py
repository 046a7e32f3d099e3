import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import symport
import torch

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


def test_branches_that_are_nested_deeply_are_written_flat():
    def depth(graph):
        bodies = [x.g for node in graph.node for x in node.attribute if x.HasField("g")]
        return max((1 + depth(body) for body in bodies), default=0)

    result = symport.export(lambda y: branches(40, y), torch.tensor([0.5]), verify=False)
    assert depth(result.model_proto.graph) <= 8
    for value in (0.5, 40.5):
        x = torch.tensor([value])
        assert result(x)[0].item() == (value + 1 if value > 40 else -value)
