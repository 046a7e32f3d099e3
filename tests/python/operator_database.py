"""Exports samples from PyTorch's operator database, and holds each file to eager in ONNX Runtime.

Prints a line for each sample that fails, then a count. It runs as a program because importing the
database changes PyTorch's global flags.
"""

import argparse
import functools
import importlib
import random
import re
import sys
import types
import unittest
import warnings

import numpy as np
import onnx
import onnxruntime
import symport
import torch
from support import Input, export, stock_session, tensors
from torch.utils import _pytree as pytree

# These have no one right answer, or no dense one.
SKIPPED = re.compile(
    r"rand.*|normal.*|.*_lowrank|(new_)?empty.*|resize_.*|.*sparse.*|jiterator.*"
    r"|(linalg\.)?(svd|qr|eigh?)|geqrf"
)
# How many tensors these return follows the sizes, so their axes stay static.
PIECEWISE = re.compile(r"(unsafe_)?(chunk|split)|unbind(_copy)?")
DTYPES = ("float32", "int64", "bool", "float16", "float64")


def load_operators():
    # The database wants expecttest for the base class of tests that are not run here.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    database = importlib.import_module("torch.testing._internal.common_methods_invocations")
    # Reseeding around each call would make a random operator look repeatable.
    database.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
    return [op for op in database.op_db if not SKIPPED.fullmatch(op.full_name)]


class Sample:
    """One call of an operator, as a function of its tensors."""

    def __init__(self, op, sample):
        self.op = op
        arguments = (sample.input, *sample.args), sample.kwargs
        self.leaves, self.layout = pytree.tree_flatten(arguments, lambda x: type(x) is torch.Size)
        self.places = [i for i, leaf in enumerate(self.leaves) if torch.is_tensor(leaf)]

    def inputs(self):
        dense = (self.leaves[i].detach().to_dense() for i in self.places)
        return [x.clone(memory_format=torch.contiguous_format) for x in dense]

    def __call__(self, *inputs):
        given = dict(zip(self.places, inputs, strict=True))
        leaves = [given.get(i, leaf) for i, leaf in enumerate(self.leaves)]
        args, kwargs = pytree.tree_unflatten(leaves, self.layout)
        return [x for x in pytree.tree_leaves(self.op.op(*args, **kwargs)) if x is not None]

    @functools.cached_property
    def results(self):
        """Empty unless eager gives real tensors from real tensors, and draws no random numbers."""
        generator = torch.get_rng_state()
        try:
            results = self(*self.inputs())
            arrays = [x.detach().numpy() for x in self.inputs() + results]
        except Exception:
            return []
        is_plain = generator.equal(torch.get_rng_state()) and not any(map(np.iscomplexobj, arrays))
        return tensors(results) if is_plain else []


def choose_samples(op, dtype, count, seed):
    for seed_generator in (torch.manual_seed, random.seed, np.random.seed):
        seed_generator(seed)
    samples = [Sample(op, sample) for sample in op.sample_inputs("cpu", dtype, set_seed=False)]
    numbers = random.Random(f"{op.full_name} {seed}").sample(range(len(samples)), len(samples))
    for number in numbers:
        if count > 0 and samples[number].results:
            count -= 1
            yield number, samples[number]


def as_input(tensor, is_dynamic):
    """Axes of one size share a name, so the exporter's probes keep them equal."""
    axes = tuple(f"size{n}" if is_dynamic and n > 1 else n for n in tensor.shape)
    return Input(axes, lambda *_: tensor)


def check_sample(sample, options):
    is_dynamic = options.dynamic and not PIECEWISE.fullmatch(sample.op.full_name)
    specs = [as_input(x, is_dynamic) for x in sample.inputs()]
    proto = export(
        sample,
        *specs,
        opset_version=options.opset,
        custom_ops="forbid",
        verify="onnxruntime" if options.dynamic else True,
    )
    onnx.checker.check_model(proto, full_check=True)
    feed = {f"in{i}": x.numpy() for i, x in enumerate(sample.inputs())}
    got = stock_session(proto).run(None, feed)
    has_halves = any(x.dtype == torch.float16 for x in sample.inputs() + sample.results)
    for array, wanted in zip(got, sample.results, strict=True):
        # PyTorch does not take ONNX Runtime's spelling of uint64.
        result = torch.tensor(array.view(array.dtype.name))
        rtol = atol = 0
        if wanted.is_floating_point() and wanted.numel() > 0:
            scale = wanted.double().nan_to_num(0, 0, 0).abs().max().item() or 1
            rtol, atol = (1e-2, 1e-2 * scale) if has_halves else (1e-3, 1e-4 * scale)
        torch.testing.assert_close(result, wanted, rtol=rtol, atol=atol, equal_nan=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES[:1])
    parser.add_argument("--names", default=".*", help="a pattern for the operators' whole names")
    parser.add_argument("--share", type=float, default=1, help="of the operators, for each type")
    parser.add_argument("--samples", type=int, default=1, help="for each operator and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--opset", type=int, default=20)
    parser.add_argument("--dynamic", action="store_true", help="make the inputs' axes dynamic")
    options = parser.parse_args()

    operators = [op for op in load_operators() if re.fullmatch(options.names, op.full_name)]
    onnxruntime.set_default_logger_severity(4)
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    tried = failed = 0
    for type_name in options.dtypes:
        dtype = getattr(torch, type_name)
        for op in operators:
            label = f"{op.full_name} {type_name}"
            is_drawn = random.Random(f"{label} {options.seed}").random() < options.share
            if not is_drawn or not op.supports_dtype(dtype, "cpu"):
                continue
            for number, sample in choose_samples(op, dtype, options.samples, options.seed):
                tried += 1
                try:
                    check_sample(sample, options)
                except Exception as error:
                    failed += 1
                    outcome = "refused" if isinstance(error, symport.ExportError) else "FAULTY"
                    print(outcome, label, f"sample {number}:", *str(error).split(), flush=True)
    print(f"{tried - failed} of {tried} samples pass")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
