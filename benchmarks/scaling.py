"""Shows how an export's time grows with its dynamic axes and with its branches."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import symport
import torch

Job = tuple[Callable[..., Any], tuple[torch.Tensor, ...], dict[str, Any]]


def axes(count: int) -> Job:
    names = [f"x{i}" for i in range(count)]
    options = {"input_names": names, "dynamic_axes": {name: {0: f"{name}_rows"} for name in names}}
    return lambda *xs: torch.cat(xs).relu(), tuple(torch.randn(3, 4) for _ in names), options


def branches_on_data(count: int) -> Job:
    def model(x: torch.Tensor) -> torch.Tensor:
        for _ in range(count):
            x = x.sin() if x.sum() > 0 else x.cos()
        return x

    return model, (torch.randn(3, 4),), {"dynamic_axes": {"x": [0]}}


def branches_on_a_size(count: int) -> Job:
    def model(x: torch.Tensor) -> torch.Tensor:
        for limit in range(count):
            x = x.sin() if x.size(0) > limit + 4 else x.cos()
        return x

    return model, (torch.randn(3, 4),), {"dynamic_axes": {"x": [0]}}


def seconds(job: Job) -> float:
    model, args, options = job
    export = functools.partial(symport.export, model, args, **options)
    return min(timeit.repeat(export, number=1, repeat=3))


if __name__ == "__main__":
    print("| Of | 6 | 60 | Ratio |\n|---|--:|--:|--:|")
    for make in (axes, branches_on_data, branches_on_a_size):
        # A loop of over 64 steps would be rolled.
        few, many = seconds(make(6)), seconds(make(60))
        print(
            f"| {make.__name__.replace('_', ' ')} | {few:.3f} s | {many:.3f} s | {many / few:.0f} |"
        )
