"""symport.register_symbolic."""

import pytest
import symport
import torch
from custom_support import (
    ROWS,
    check_custom,
    check_standard,
    custom_ops,
    expects_custom_nodes,
    function,
    through_numpy,
)
from support import export, op_types, run

pytestmark = expects_custom_nodes


@pytest.fixture
def register():
    targets = []

    def register(target, *args, **kwargs):
        symport.register_symbolic(target, *args, **kwargs)
        targets.append(target)

    yield register
    for target in targets:
        symport.register_symbolic(target, None)


def softsign(g, x, gain):
    return g.op("Mul", g.op("Softsign", x), gain)


def foreign(g, x, *_):
    return g.op("vendor::Node", x)


def test_every_kind_of_target(native, register):
    ops = torch.ops.native
    wrapped, marked = function(native.softsign, foreign), symport.opaque(native.softsign)
    targets = [(wrapped, wrapped.apply), (marked, marked)]
    targets += [(x, ops.softsign) for x in ("native::softsign", ops.softsign, ops.softsign.default)]
    for target, call in targets:
        register(target, softsign, outputs=1)
        proto = check_standard(lambda x, call=call: call(x, 2.0), ROWS)
        assert op_types(proto) == ["Softsign", "Mul"]
        symport.register_symbolic(target, None)
        assert len(custom_ops(export(lambda x, call=call: call(x, 2.0), ROWS))) == 1


def test_one_overload_of_an_operator(register):
    register("aten::max.dim", foreign)
    assert op_types(check_custom(lambda x: x.max(1).values - x.max(), ROWS)).count("Node") == 1


def test_composite_operator_is_not_inlined_once_it_has_a_symbolic(native, register):
    register(torch.ops.native.swish, foreign)
    assert op_types(check_custom(lambda x: torch.ops.native.swish(x, 1.0), ROWS)) == ["Node"]


def test_wrong_count_names_both(register):
    made = function(lambda x: (x + 1, x - 1))
    register(made, foreign, outputs=3)
    with pytest.raises(symport.ExportError, match=r"2 outputs, but .* registered with 3"):
        export(made.apply, ROWS)


def test_kernel_is_held_to_the_call(native, register):
    made = function(native.softsign)
    for target, call in ((made, made.apply), ("native::softsign", torch.ops.native.softsign)):
        register(target, foreign, kernel=lambda x, gain: gain * x / (1 + x.abs()))
        check_custom(lambda x, call=call: call(x, 2.0), ROWS)
        register(target, foreign, kernel=lambda x, gain: gain * x.tanh())
        with pytest.raises(symport.MismatchError):
            export(lambda x, call=call: call(x, 2.0), ROWS)


def test_kernel_runs_in_the_place_of_a_placeholder(register):
    made = function(torch.rand_like)
    register(made, foreign, kernel=torch.cos)
    session = symport.session(export(made.apply, ROWS).SerializeToString())
    x = torch.randn(7, 6)
    torch.testing.assert_close(run(session, x), [x.cos()])


def test_library_operator_may_return_placeholders(register):
    @torch.library.custom_op("registration_test::plugin", mutates_args=())
    def plugin(x: torch.Tensor) -> torch.Tensor:
        return torch.rand_like(through_numpy(x))

    register(plugin, lambda g, x: g.op("Relu", x))
    assert op_types(export(plugin, ROWS)) == ["Relu"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((torch.neg, foreign), TypeError, "symport.opaque"),
        (("gelu", foreign), ValueError, "aten::gelu"),
        (("a::b", "Gelu"), TypeError, "fn must be a function"),
        (("a::b", foreign, 0), ValueError, "outputs must be a positive"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        symport.register_symbolic(*arguments)
