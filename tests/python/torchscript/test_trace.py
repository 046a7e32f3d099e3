"""symport.trace, and torch.jit.trace under the hook."""

import io
import subprocess
import sys
import warnings
from pathlib import Path

import custom_model
import numpy as np
import pytest
import symport
import torch
from support import Fn
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)

CALL = "symport::call_v1"


def function(body):
    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *args):
            return body(*args)

    return Wrapped.apply


def archive(module):
    torch.jit.save(module, file := io.BytesIO())
    file.seek(0)
    return file


def foreign_operators(module):
    kinds = {node.kind() for node in module.inlined_graph.nodes()}
    return {kind for kind in kinds if not kind.startswith(("aten::", "prim::"))}


def assert_same(module, model):
    torch.manual_seed(1)
    # The profiling executor rewrites the graph after the first calls.
    for rows, scale in ((3, 1), (1, -2), (7, 50), (7, 0.1)):
        x = torch.randn(rows, 4) * scale
        given, kept = x.clone(), x.clone()
        torch.testing.assert_close(module(given), model(kept))
        torch.testing.assert_close(given, kept)


def saved_operators(model):
    """What the archive needs besides PyTorch, once it has been held to the model."""
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", symport.ExportWarning)
        traced = symport.trace(model, torch.randn(3, 4))
    loaded = torch.jit.load(archive(traced))
    assert_same(loaded, model)
    operators = foreign_operators(loaded)
    assert (CALL in operators) == any(w.category is symport.ExportWarning for w in caught)
    return operators


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(x, factor=2.0):
        return x.mul_(factor)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(inputs[0])


@torch.library.custom_op("trace_test::cube", mutates_args=())
def cube(x: torch.Tensor, shift: float) -> torch.Tensor:
    return x**3 + shift


@torch.library.custom_op("trace_test::padded", mutates_args=())
def padded(x: torch.Tensor, rows: int, sizes: list[int]) -> torch.Tensor:
    return torch.from_numpy(np.pad(x.numpy(), [(0, rows), sizes]))


def test_bodies_of_operators_are_inlined(native):
    layer = nn.Linear(4, 4)
    cell = nn.Linear(8, 8)
    inner = function(lambda x: [x.sin(), None, 3])

    def uses_closure(x):
        doubled = x * 2
        return function(lambda y: y + doubled * x.size(0))(x)

    for model in (
        Fn(lambda x: tuple(function(native.gated_cell)(x, x.cos(), cell.weight)), cell),
        function(lambda x: inner(x)[0] * inner(x)[2]),
        function(lambda x: x),
        lambda x: Scale.apply(x) + 1,
        lambda x: function(lambda y, n: y.reshape(n * 2, -1) / n)(x, x.size(0)),
        uses_closure,
        Fn(lambda x: checkpoint(layer, x, use_reentrant=True), layer),
        lambda x: torch.ops.native.swish(x, 1.5),
        function(lambda x: cube(x, 1.0)),
    ):
        assert saved_operators(model) == set()


def test_kernels_that_a_trace_cannot_see_are_called(native):
    def fills_a_buffer(x):
        out = torch.zeros_like(x)
        function(native.running_sum)(x, out)
        return out

    def clips(x):
        function(native.clip_)(x, 10.0)  # which changes nothing in the example
        return x + 1

    def clips_a_copy(x):
        native.clip_(y := x * 2, 10.0)
        return y

    def writes_to_data(x):
        x.data.add_(1)
        return x * 2

    for model in (
        function(lambda x: native.softsign(x, 2.0)),
        function(lambda x: native.above(x, 0.1)),
        lambda x: symport.opaque(native.softsign)(x, gain := 2.0) * gain,
        fills_a_buffer,
        clips,
        function(clips_a_copy),
        function(lambda x: torch.from_numpy(np.sort(x.numpy()))),
        function(lambda x: x / x.abs().max().item()),
        function(lambda x: -x if x.max() > 100 else x * 1),
        function(lambda x: x / len(x)),
        function(lambda x: sum(row for row in x)),
        lambda x: function(lambda y, n: y * float(n))(x, x.size(0) + 1),
    ):
        assert saved_operators(model) == {CALL}
    assert saved_operators(function(writes_to_data)) <= {CALL}


def test_only_the_innermost_function_stays_whole(native):
    inner = function(native.softsign)
    with pytest.warns(symport.ExportWarning, match="outside PyTorch's operators"):
        traced = symport.trace(function(lambda x: inner(x.sin(), 2.0)), torch.randn(3, 4))
    assert traced.inlined_graph.findNode("aten::sin")


def test_operator_with_a_pointer_kernel_stays_a_dispatcher_call(native):
    softsign = function(lambda x: torch.ops.native.softsign(x, 2.0))
    assert saved_operators(softsign) == {"native::softsign"}


def test_sizes_given_to_an_operator_stay_dynamic():
    model = Fn(lambda x: padded(x, x.size(0), [1, x.size(0) * 2]))
    assert saved_operators(model) == {"trace_test::padded"}


def test_packed_sequence():
    lstm = nn.LSTM(4, 5)

    def encode(x, lengths):
        return pad_packed_sequence(lstm(pack_padded_sequence(x, lengths))[0])

    traced = symport.trace(Fn(encode, lstm), (torch.randn(5, 2, 4), torch.tensor([5, 2])))
    other = torch.randn(7, 3, 4), torch.tensor([6, 6, 1])
    torch.testing.assert_close(torch.jit.load(archive(traced))(*other), encode(*other))


def test_keyword_arguments_and_a_dict_result():
    def blend(x, y):
        return {"sum": function(torch.add)(x, y * 2)}

    x, y = torch.randn(2, 3, 4)
    traced = symport.trace(blend, x, kwargs={"y": y})
    torch.testing.assert_close(torch.jit.load(archive(traced))(y, y=x), blend(y, x))


def test_model_and_example_are_left_as_they_were():
    norm, x = nn.BatchNorm1d(4), torch.ones(3, 4)
    symport.trace(Fn(lambda x: checkpoint(norm, Scale.apply(x), use_reentrant=True), norm), x)
    assert norm.num_batches_tracked == 0 and not norm.running_mean.any() and x.eq(1).all()


def test_wrong_trace_is_refused(native):
    def stale_closure(x):
        doubled = x * 2
        return function(lambda y: native.softsign(y + doubled, 1.0))(x)

    for model in (lambda x: native.softsign(x, 2.0), stale_closure):
        with pytest.raises(symport.MismatchError, match=r"symport\.opaque"):
            symport.trace(model, torch.randn(3, 4))


def test_hook_makes_an_unmodified_trace_save(native):
    class Model(nn.Module):
        def forward(self, x):
            return function(native.swish)(x, 2.0)

        def other(self, x):
            return Scale.apply(x + 1)

    model, x = Model(), torch.randn(3, 4)
    with symport.hook():
        assert_same(torch.jit.load(archive(torch.jit.trace(model, x))), model)
        both = torch.jit.trace_module(model, {"forward": x, "other": x})
        assert_same(torch.jit.load(archive(both)).other, model.other)
        plain = torch.jit.trace(lambda x: function(torch.sin)(x), example_inputs=(x,))
        assert_same(torch.jit.load(archive(plain)), torch.sin)
    with pytest.raises(RuntimeError, match="Could not export Python function call"):
        archive(torch.jit.trace(model, x))


def test_inlined_archive_needs_only_torch(native, tmp_path):
    x = torch.randn(5, 4)
    symport.trace(function(lambda x: native.swish(x, 2.0)), x[:2]).save(tmp_path / "model.pt")
    torch.save((x, native.swish(x, 2.0)), tmp_path / "pair.pt")
    code = (
        "import sys, torch; x, y = torch.load('pair.pt');"
        "assert torch.allclose(torch.jit.load('model.pt')(x), y) and 'symport' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_archive_of_format_1_runs(native):
    """The archive stands for those that users have stored, so it is never written anew."""
    path = Path(__file__).with_name("format_1.pt")

    def clip_and_count(x, limit, rows):
        native.clip_(x, limit)
        return x.sum(1) / rows

    with pytest.raises(LookupError, match=r"clip_and_count.*load_traced"):
        symport.load_traced(path)
    loaded = symport.load_traced(path, {"__main__.clip_and_count": clip_and_count})
    assert_same(loaded, lambda x: (clip_and_count(x, 0.5, len(x)), x * 2))


def test_functions_are_matched_by_name(native):
    x = torch.randn(5, 6)
    with pytest.warns(symport.ExportWarning, match="Quantiles"):
        file = archive(symport.trace(custom_model.Model(), x[:3]))
    loaded = symport.load_traced(file, [custom_model.Quantiles])
    torch.testing.assert_close(loaded(x), custom_model.Model()(x))
